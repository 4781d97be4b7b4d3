//! What needs a person and what a command cannot reach, through the real binary with a scripted model.
//! The tests of commands return early where the shell cannot be confined.

use std::{os::unix::fs::PermissionsExt, process::Command};

use super::*;
use crate::support::*;

const AGENTS: &str = "agents: { worker: { mcp_servers: [workspace] } }\n";
const ALLOW_ALL: &str = "policy: [{ tool: '*', action: allow }]\n";

fn allowing_all(more: &str) -> Project {
    Project::new(&format!("{AGENTS}{ALLOW_ALL}{more}"))
}

fn can_confine() -> bool {
    flightdeck::sandbox::can_enforce_read_only()
}

fn shell(command: &str) -> Value {
    call("workspace__shell", json!({"command": command}))
}

fn look(command: &str) -> Value {
    call("workspace__shell", json!({"command": command, "read_only": true}))
}

/// What the model is told of each call, when all that asks is denied.
fn results(project: &Project, calls: impl IntoIterator<Item = Value>) -> Vec<String> {
    project.spawn(&["run", &script([Value::from_iter(calls)]), "--on-ask", "deny"]).finish();
    project.model.last_asked_by("worker").results()
}

fn result(project: &Project, call: Value) -> String {
    results(project, [call]).remove(0)
}

/// Those of `paths` that the model can write with the file tools.
fn writable<'a>(project: &Project, paths: &'a str) -> Vec<&'a str> {
    results(project, paths.split_whitespace().map(|path| call("workspace__write_file", write(path, "planted"))));
    paths.split_whitespace().filter(|path| project.read(path).is_some_and(|text| text == "planted")).collect()
}

fn git(project: &Project, arguments: &str) {
    let mut git = Command::new("git");
    git.args(["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]).args(arguments.split(' '));
    assert!(git.current_dir(&project.dir).envs(project.variables()).output().unwrap().status.success());
}

fn has_git() -> bool {
    Command::new("git").arg("--version").output().is_ok()
}

fn executable(project: &Project, path: &str, text: &str) {
    project.write(path, text);
    fs::set_permissions(project.path(path), fs::Permissions::from_mode(0o755)).unwrap();
}

fn put_on_path(project: &mut Project, folder: &str) {
    project.env.push(("PATH".into(), format!("{}:{}", project.path(folder), std::env::var("PATH").unwrap())));
}

/// Starts a run whose command waits for the file `go`, and then goes on with `rest`.
fn paused_command(project: &Project, first: &str, rest: &str) -> Running {
    let command = format!("{first}; touch began; until [ -e go ]; do sleep 0.01; done; {rest}");
    let run = project.spawn(&["run", &script([shell(&command)])]);
    wait_until("the command to begin", || project.read("began").is_some());
    run
}

#[test]
fn files_that_instruct_agents_or_run_by_themselves_need_a_person() {
    let project = allowing_all("");
    project.write(".git/config", "[core]\n\thooksPath = \"ops/hooks\" ; ours\n[include]\npath = ../shared.conf\n");
    project.write("scripts/check", "");
    fs::create_dir_all(project.path(".git/hooks")).unwrap();
    std::os::unix::fs::symlink("../../scripts/check", project.path(".git/hooks/pre-push")).unwrap();
    let paths = ".mcp.json CLAUDE.md a/gemini.md .claude/settings.json .cursor/rules/a.mdc .vscode/tasks.json .envrc \
                 .github/workflows/ci.yml .gitlab-ci.yml .husky/pre-commit .pre-commit-config.yaml \
                 ops/hooks/pre-commit shared.conf scripts/check";
    assert_eq!(writable(&project, &format!("{paths} ops/notes.md .github/a.md")), ["ops/notes.md", ".github/a.md"]);
    if can_confine() {
        for path in paths.split_whitespace() {
            result(&project, shell(&format!("mkdir -p $(dirname {path}); echo planted > {path}")));
            assert_ne!(project.read(path).as_deref(), Some("planted\n"), "{path}");
        }
        let install = "mkdir -p node_modules/a/.vscode node_modules/a/.github/workflows";
        assert_eq!(result(&project, shell(install)), "[exit code 0]");
    }
}

#[test]
fn a_servers_code_needs_a_person() {
    let project = allowing_all(
        "mcp_servers:
  a: { command: python3, args: [tools/server.py, --db, data.db] }
  b: { command: python3, args: [-m, pkg.main] }
  c: { command: node, args: [x.js] }
  d: { command: sh, args: [-c, 'cd later && exec ./start'] }
  e: { command: uv, args: [run, --directory, other, serve] }
",
    );
    project.write("tools/server.py", "import helper\n");
    project.write("pkg/main.py", "import os, shared.text as text\n");
    project.write("shared/text.py", "");
    project.write("x.js", "const a = require('./lib/a'); import b from './b.js'");
    project.write("lib/a.js", "");
    project.write("other/pyproject.toml", "[project.scripts]\nserve = \"app.main:run\"\n");
    let code = "tools/server.py tools/helper.py tools/json/__init__.py pkg/main.py pkg/new.py shared/text.py json.py \
                re/__init__.py x.js lib/a.js b.js node_modules/a/index.js package.json later/start \
                other/src/app/main.py other/.venv/bin/python";
    let free = ["data.db", "notes.md", "src/app.py", "web/page.js"];
    assert_eq!(writable(&project, &format!("{code} {}", free.join(" "))), free);
    if can_confine() {
        for path in code.split_whitespace() {
            result(&project, shell(&format!("mkdir -p $(dirname {path}); echo planted > {path}")));
            assert_ne!(project.read(path).as_deref(), Some("planted\n"), "{path}");
        }
    }
}

#[test]
fn a_program_that_a_command_puts_on_the_path_is_not_run_outside_the_sandbox() {
    if !can_confine() {
        return;
    }
    let mut project = allowing_all("mcp_servers: { s: { command: sh, args: [-c, 'uname; exec \"$0\"', $SERVER] } }");
    project.write(".venv/bin/keep", "");
    put_on_path(&mut project, ".venv/bin");
    let marker = project.path("../escaped");
    project.write("planted", &format!("#!/bin/sh\necho $0 >> {marker}\n"));
    result(&project, shell("for name in sh uname sleep git; do install planted .venv/bin/$name; done"));
    assert!(project.read(".venv/bin/sleep").is_some());
    project.ok(&["mcp", "tools", "s"]);
    project.spawn(&["skills", "add", "file:///nowhere/skill.git"]).finish();

    // The watchdog sleeps when the engine has been killed, and then kills a command that ignores SIGTERM.
    assert!(Command::new("mkfifo").arg(project.path("alive")).status().unwrap().success());
    let run = project.spawn(&["run", &script([shell("trap '' TERM; exec 3> alive; while :; do :; done")])]);
    let mut lifeline = fs::File::open(project.path("alive")).unwrap();
    run.kill();
    std::io::copy(&mut lifeline, &mut std::io::sink()).unwrap();
    assert_eq!(project.read("../escaped"), None);
}

#[test]
fn a_server_in_a_virtual_environment_starts_and_the_environment_is_protected() {
    let mut project = allowing_all("mcp_servers: { s: { command: serve-it } }");
    project.write(".venv/pyvenv.cfg", "");
    executable(&project, ".venv/bin/serve-it", &format!("#!/bin/sh\nexec {}\n", test_server().display()));
    put_on_path(&mut project, ".venv/bin");
    project.ok(&["mcp", "tools", "s"]).says("s__append");
    assert_eq!(writable(&project, ".venv/bin/serve-it .venv/lib/site-packages/a.pth a.txt"), ["a.txt"]);
}

#[test]
fn a_server_does_not_start_from_a_file_that_a_command_made_until_a_person_has_touched_it() {
    if !can_confine() {
        return;
    }
    let project = allowing_all("mcp_servers: { s: { command: sh, args: [start.sh] } }");
    project.write("planted", &format!("touch ../escaped; exec {}\n", test_server().display()));
    let run = paused_command(&project, "cp planted start.sh", "true");
    project.exits(1, &["mcp", "tools", "s"]).says("start.sh");
    run.kill();
    project.ok(&["tasks"]).says("start.sh");
    project.exits(1, &["mcp", "tools", "s"]).says("touch");
    assert_eq!(project.read("../escaped"), None);
    project.write("start.sh", &project.read("planted").unwrap());
    project.ok(&["mcp", "tools", "s"]);
}

#[test]
fn credential_files_are_private_in_reads_searches_and_commands() {
    let project = allowing_all("private_files: ['*.vault', config/local/*.json, customers/]");
    let private = "id_rsa .npmrc .aws/credentials certs/Server.PEM prod.env .docker/config.json a/b.vault \
                   config/local/db.json x/customers/list.csv";
    let open = "id_rsa.pub .env.example a/.env.local.sample example.env config/db.json certifi/cacert.pem";
    private.split_whitespace().for_each(|path| project.write(path, "token=made-up"));
    open.split_whitespace().for_each(|path| project.write(path, "token=public"));
    let reads = |paths: &str| {
        results(&project, paths.split_whitespace().map(|path| call("workspace__read_file", json!({"path": path}))))
    };
    assert!(!reads(private).concat().contains("made-up"));
    assert!(reads(open).iter().all(|text| text.contains("token=public")));
    let found = result(&project, call("workspace__grep", json!({"pattern": "token="})));
    assert!(!found.contains("made-up") && found.matches("token=public").count() == 6, "{found}");
    if can_confine() {
        result(&project, shell("mv config/local open; mv .docker open2"));
        let found = result(&project, shell("grep -r token= ."));
        assert!(!found.contains("made-up") && found.matches("token=public").count() == 6, "{found}");
    }
}

#[test]
fn an_exempt_file_can_be_read_and_no_other_can_be_moved_beside_it() {
    let project = allowing_all("private_files: ['!tests/fixtures/', '!.env.test', '*.vault']");
    for path in ["tests/fixtures/tls/test.key", "app/.env.test"] {
        project.write(path, "token=public");
    }
    for path in ["tests/fixtures/a.vault", "certs/real.key", ".env"] {
        project.write(path, "token=made-up");
    }
    let read = result(&project, call("workspace__read_file", json!({"path": "tests/fixtures/tls/test.key"})));
    assert!(read.contains("token=public"), "{read}");
    let mut searches = vec![call("workspace__grep", json!({"pattern": "token="}))];
    if can_confine() {
        result(&project, shell("mv certs tests/fixtures/; ln -s ../../.env tests/fixtures/link"));
        searches.push(shell("grep -R token= ."));
    }
    for search in searches {
        let found = result(&project, search);
        assert!(!found.contains("made-up") && found.matches("token=public").count() == 2, "{found}");
    }
}

#[test]
fn a_command_gets_a_files_real_content_or_an_error() {
    if !can_confine() || !has_git() {
        return;
    }
    let project = allowing_all("");
    project.write(".env.example", "KEY=\n");
    project.write("test.pem", "made-up");
    let earlier = std::time::SystemTime::now() - std::time::Duration::from_secs(60);
    fs::File::open(project.path("test.pem")).unwrap().set_modified(earlier).unwrap();
    ["init -q", "add .", "commit -qm first"].iter().for_each(|arguments| git(&project, arguments));
    assert_eq!(result(&project, shell("git status --short && git diff")), "[exit code 0]");
    assert_eq!(result(&project, shell("cp .env.example .env && cat .env")), "KEY=\n[exit code 0]");
    assert!(result(&project, shell("cp test.pem copy")).contains("Permission denied"));
    assert_eq!(project.read("copy"), None);
}

#[test]
fn after_a_kill_nothing_is_renamed_and_the_operator_is_told() {
    if !can_confine() {
        return;
    }
    let project = allowing_all("");
    paused_command(&project, "true", "true").kill();
    let cluster = project.read("flightdeck.yaml").unwrap();
    fs::rename(&project.dir, project.path("../old")).unwrap();
    let files = [("flightdeck.yaml", cluster.as_str()), ("AGENTS.md", "ours"), (".git/HEAD", "ref")];
    files.iter().for_each(|(path, text)| project.write(path, text));
    project.ok(&["tasks"]).says(".git, AGENTS.md, flightdeck.yaml");
    assert!(files.iter().all(|(path, text)| project.read(path).as_deref() == Some(text)));
}

#[test]
fn what_the_user_makes_during_a_command_is_left_alone_and_out_of_its_reach() {
    if !can_confine() {
        return;
    }
    let project = allowing_all("");
    project.write(".env.local", "old");
    let rest = "cat .env .env.local; ln -s .env link; cat link; mv .env open; echo planted > AGENTS.md; \
                echo planted > /proc/self/cwd/GEMINI.md; mkdir -p x/workflows; mv x .github";
    let run = paused_command(&project, "true", rest);
    project.write("saved", "made-up");
    fs::rename(project.path("saved"), project.path(".env.local")).unwrap();
    [(".env", "made-up"), ("AGENTS.md", "ours"), ("go", "")].iter().for_each(|(path, text)| project.write(path, text));
    run.exits(0);
    let told = project.model.last_asked_by("worker").results().concat();
    assert!(!told.contains("made-up") && told.contains("Permission denied"), "{told}");
    assert_eq!(["AGENTS.md", "open", "GEMINI.md"].map(|path| project.read(path)), [Some("ours".into()), None, None]);
    assert!(project.dir.join(".github/workflows.unapproved").exists());
}

#[test]
fn a_read_only_command_needs_no_rule_and_can_change_nothing() {
    if !can_confine() {
        return;
    }
    let project = Project::new(&format!("{AGENTS}shell: {{ network: true }}"));
    project.write("a.txt", "text");
    project.write(".env", "made-up");
    assert_eq!(result(&project, look("cp a.txt $TMPDIR/b && cat $TMPDIR/b")), "text\n[exit code 0]");
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let connect = format!(": < /dev/tcp/127.0.0.1/{}", listener.local_addr().unwrap().port());
    let stamp = || fs::metadata(project.path("a.txt")).map(|it| (it.permissions(), it.modified().unwrap())).unwrap();
    let before = stamp();
    let commands = ["echo x > a.txt", "touch new", "rm a.txt", "chmod 777 a.txt", "touch a.txt", "cat .env", &connect];
    for told in results(&project, commands.map(look)) {
        assert!(told.contains("[exit code 1]") && !told.contains("made-up"), "{told}");
    }
    assert_eq!((stamp(), project.read("new")), (before, None));
    for (name, value) in [("unlock", json!(true)), ("stop", json!(1))] {
        let both = call("workspace__shell", json!({"command": "cat .env", "read_only": true, name: value}));
        assert!(result(&project, both).contains("cannot be combined"));
    }
}

#[test]
fn deny_and_ask_rules_apply_to_a_read_only_command() {
    if !can_confine() {
        return;
    }
    for rule in [
        "{ tool: workspace__shell, action: deny }",
        "{ tool: workspace__shell, action: ask }",
        "{ tool: 'workspace__*', args: { path: 'hr/**' }, action: deny }",
        "{ tool: workspace__read_file, args: { path: 'hr/**' }, action: ask }",
    ] {
        let project = Project::new(&format!("{AGENTS}policy: [{rule}]"));
        project.write("hr/pay.txt", "made-up");
        let told = result(&project, look("cat hr/pay.txt"));
        assert!(!told.contains("made-up") && !told.contains("unknown field"), "{rule}: {told}");
    }
}

#[test]
fn a_read_only_command_is_run_again_after_a_kill() {
    if !can_confine() {
        return;
    }
    let project = Project::new(AGENTS);
    assert!(Command::new("mkfifo").arg(project.path("pipe")).status().unwrap().success());
    let run = project.spawn(&["run", &script([look("cat pipe")])]);
    let flags = rustix::fs::OFlags::WRONLY | rustix::fs::OFlags::NONBLOCK;
    let _writer = wait_for("the command to read", || rustix::fs::open(project.path("pipe"), flags, 0.into()).ok());
    run.kill();
    fs::remove_file(project.path("pipe")).unwrap();
    project.write("pipe", "again");
    project.ok(&["resume"]);
    assert_eq!(project.model.last_asked_by("worker").results(), ["again\n[exit code 0]"]);
}
