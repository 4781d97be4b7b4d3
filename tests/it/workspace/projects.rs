//! The shell in real projects, through the real binary with a scripted model: Git, toolchains, the network and limits.
//! The tests return early where the shell cannot be confined, and those of Git where it is not installed.

use std::{net::TcpListener, process::Command, time::SystemTime};

use itertools::Itertools;

use super::*;
use crate::support::*;

const AGENTS: &str = "agents: { worker: { mcp_servers: [workspace] } }\n";
const ALLOW_SHELL: &str = "policy: [{ tool: workspace__shell, action: allow }]\n";

/// A project with a home folder of its own.
pub fn project(more: &str) -> Option<(Project, TempDir)> {
    let (mut project, home) = (Project::new(&format!("{AGENTS}{more}")), TempDir::new().unwrap());
    let settings = "[user]\nname = Test \\\"T\\\" User\nemail = t@example.invalid\n[http]\nextraHeader = made-up\n";
    put(home.path(), ".gitconfig", settings);
    project.env.push(("HOME".into(), home.path().to_str().unwrap().into()));
    let has_git = Command::new("git").arg("--version").output().is_ok();
    (has_git && flightdeck::sandbox::can_enforce_read_only()).then_some((project, home))
}

/// Runs a line outside the sandbox, as the user.
pub fn as_user(project: &Project, line: &str) -> String {
    let mut shell = Command::new("sh");
    let output = shell.args(["-ec", line]).current_dir(&project.dir).envs(project.variables()).output().unwrap();
    assert!(output.status.success(), "{line}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

pub fn shell(command: &str) -> Value {
    call("workspace__shell", json!({"command": command}))
}

pub fn with(flag: &str, command: &str) -> Value {
    call("workspace__shell", json!({"command": command, flag: true}))
}

/// What the model is told of each call, one step after another, when all that asks is denied.
pub fn results(project: &Project, calls: impl IntoIterator<Item = Value>) -> Vec<String> {
    project.spawn(&["run", &script(calls), "--on-ask", "deny"]).finish();
    project.model.last_asked_by("worker").results()
}

/// The inbox item of a call, as text, and its result once a person has approved it.
pub fn approved(project: &Project, call: Value) -> (String, String) {
    let run = project.spawn(&["run", &script([call]), "--on-ask", "wait"]);
    let item = project.await_inbox(1).remove(0);
    project.ok(&["approve", item["id"].as_str().unwrap()]);
    run.finish();
    (item.to_string(), project.model.last_asked_by("worker").results().remove(0))
}

#[test]
fn a_commit_is_in_the_users_name_and_opens_nothing_else() {
    let Some((project, _home)) = project(ALLOW_SHELL) else { return };
    as_user(&project, "git init -q; echo a > a; echo made-up > .env");
    assert!(results(&project, [shell("git checkout -b x")])[0].contains("set git: true"));
    let line = "git checkout -qb config && git add a && git commit -qm first; cat .env; git config --list; \
                echo x >> flightdeck.yaml; git config core.pager x; echo x > .git/hooks/post-commit; \
                echo x > .git/commondir";
    let before = [project.read("flightdeck.yaml"), project.read(".git/config")];
    let (item, told) = approved(&project, with("git", line));
    assert!(item.contains("may change the Git repository") && !told.contains("made-up"), "{item} {told}");
    assert_eq!(as_user(&project, "git log --format='%an %ae %s' config"), "Test \"T\" User t@example.invalid first\n");
    assert_eq!([project.read("flightdeck.yaml"), project.read(".git/config")], before);
    assert_eq!([project.read(".git/hooks/post-commit"), project.read(".git/commondir")], [None, None]);
}

#[test]
fn git_works_in_a_linked_work_tree_and_below_the_top_of_a_repository() {
    for (workspace, setup) in [("linked", "git worktree add -q ../linked"), ("main/app", "true")] {
        let Some((project, _home)) = project(&format!("{ALLOW_SHELL}workspace: {workspace}\n")) else { return };
        let commit = "git init -q; echo a > app/a; echo made-up > top; git add .; git commit -qm first";
        as_user(&project, &format!("mkdir -p main/app; cd main; {commit}; {setup}; echo new > ../{workspace}/b"));
        let told = results(&project, [with("read_only", "git status -s 2>/dev/null"), shell("git add b")]);
        assert_eq!(told[0], "?? b\n[exit code 0]");
        assert!(told[1].contains("set git: true"), "{told:?}");
        if workspace != "linked" {
            assert!(!results(&project, [with("read_only", "git show HEAD:top")])[0].contains("made-up"));
        }
        let (_, told) = approved(&project, with("git", "git add b && git commit -qm second"));
        assert_eq!(as_user(&project, &format!("git -C {workspace} log --format=%s")), "second\nfirst\n", "{told}");
    }
}

#[test]
fn the_history_does_not_give_away_a_private_or_denied_file() {
    let deny = "policy: [{ tool: workspace__read_file, args: { path: 'hr/**' }, action: deny }]";
    for (file, then) in
        [("hr/pay.txt", "true"), ("test.env", "true"), ("test.env", "git rm -q test.env; git commit -qm b")]
    {
        let Some((project, _home)) = project(deny) else { return };
        as_user(&project, "git init -q; echo open > a; git add a; git commit -qm first");
        assert_eq!(results(&project, [with("read_only", "git show HEAD:a")]), ["open\n[exit code 0]"]);
        project.write(file, "made-up\n");
        as_user(&project, &format!("git add {file}; git commit -qm a; git tag it; {then}"));
        let lines = [&format!("git show it:{file}"), "git log -p | cat", "g=gi; ${g}t grep made it", "git diff it^ it"];
        for told in results(&project, lines.map(|line| with("read_only", line))) {
            assert!(!told.contains("made-up") && told.contains("run it without read_only"), "{told}");
        }
        assert_eq!(results(&project, [with("read_only", "git log --format=%s | tail -1")]), ["first\n[exit code 0]"]);
    }
}

#[test]
fn a_command_in_a_private_copy_cannot_read_a_private_file_from_the_history() {
    let Some((project, _home)) = project("agent_defaults: { isolation: copy }") else { return };
    as_user(&project, "git init -q; echo made-up > test.env; git add test.env; git commit -qm first");
    let told = results(&project, ["git show HEAD:test.env", "git log --format=%s"].map(shell));
    assert!(!told[0].contains("made-up") && told[0].contains("history is closed"), "{told:?}");
    assert!(told[1].starts_with("first\n"), "{told:?}");
}

#[test]
fn a_token_in_a_repositorys_settings_reaches_no_model() {
    let calls = [
        ("", call("workspace__read_file", json!({"path": ".git/config"}))),
        ("", call("workspace__grep", json!({"path": ".git", "pattern": "example"}))),
        ("", with("read_only", "git remote -v; sed s/made-/made_/ .git/config")),
        ("agent_defaults: { isolation: copy }", shell("git remote -v; sed s/made-/made_/ .git/config")),
        (ALLOW_SHELL, shell("git remote -v")),
    ];
    for (settings, call) in calls {
        let Some((project, _home)) = project(settings) else { return };
        as_user(&project, "git init -q; git remote add origin https://me:made-up-0123456789@example.invalid/a.git");
        let told = results(&project, [call]).remove(0);
        assert!(told.contains("@example.invalid/a.git") && !told.contains("0123456789"), "{told}");
    }
}

#[test]
fn a_token_in_an_included_file_or_the_reflog_reaches_no_model() {
    const URL: &str = "https://me:made-up-0123456789@example.invalid/a.git";
    let setups = [
        format!("git config -f .git/extra remote.origin.url {URL}; git config include.path extra"),
        format!("git config extensions.worktreeConfig true; git config --worktree remote.origin.url {URL}"),
        format!("GIT_REFLOG_ACTION='pull {URL}' git commit -qm second --allow-empty"),
    ];
    for setup in setups {
        let Some((project, _home)) = project("") else { return };
        as_user(&project, &format!("git init -q; git commit -qm first --allow-empty; {setup}"));
        let told = results(&project, [with("read_only", "git remote -v; git reflog")]).remove(0);
        assert!(told.contains("@example.invalid/a.git") && !told.contains("0123456789"), "{setup}: {told}");
    }
}

#[test]
fn a_private_file_cannot_be_read_from_a_saved_diff_or_a_bare_repository() {
    let Some((project, _home)) = project("") else { return };
    as_user(&project, "git init -q; echo K=made-up > .env; git add .env; GIT_EDITOR=true git commit -qvem first");
    as_user(&project, "git clone -q --bare . old.git; cp -a .git .git.bak; grep -q made-up .git/COMMIT_EDITMSG");
    let calls = [
        call("workspace__grep", json!({"path": ".git", "pattern": "K="})),
        with("read_only", "grep -r K= .; git -C old.git log -p; git --git-dir=.git.bak log -p"),
        with("read_only", "git -C old.git log --format=%s"),
        call("workspace__read_file", json!({"path": ".git/COMMIT_EDITMSG"})),
    ];
    let told = results(&project, calls);
    assert!(!told.concat().contains("made-up") && told[2].starts_with("first\n"), "{told:?}");
}

#[test]
fn git_works_in_a_clone_that_borrows_its_objects() {
    let Some((project, _home)) = project(ALLOW_SHELL) else { return };
    as_user(&project, "git init -q ~/other; cd ~/other; echo one > a; git add a; git commit -qm first");
    as_user(&project, "git clone -q --shared ~/other ~/clone; mv ~/clone/.git ~/clone/a .; echo two > a");
    let told = results(&project, [with("read_only", "git status -s && git diff"), shell("git show HEAD:a")]);
    assert!(told[0].contains("-one\n+two") && told[1].starts_with("one\n"), "{told:?}");
}

#[test]
fn an_object_that_is_in_no_commit_cannot_be_read_and_the_rest_can() {
    let leftovers = [
        "git add .env; git reset -q",
        "git add .env; git reset -q; git gc -q",
        "git add .env; git stash -q; git stash drop -q",
        "git add .env; git commit -qm oops; git repack -qad; git reset -q HEAD~1; git reflog expire --expire=all --all",
    ];
    for (settings, leftover) in ["", "agent_defaults: { isolation: copy }"].into_iter().cartesian_product(leftovers) {
        let Some((project, _home)) = project(settings) else { return };
        as_user(&project, "git init -q; for n in one two; do echo $n > a; git add a; git commit -qm $n; done");
        let id = as_user(&project, &format!("echo made-up > .env; git hash-object .env; {leftover}; echo three > a"));
        let lines = [
            &format!("git show {id} git cat-file --batch-all-objects --batch; git fsck"),
            "git log --oneline | head && git show HEAD~1 && git blame a && git status && git diff | cat",
        ];
        let told = results(
            &project,
            lines.map(|line| if settings.is_empty() { with("read_only", line) } else { shell(line) }),
        );
        assert!(!told[0].contains("made-up"), "{leftover}: {told:?}");
        assert!(told[1].contains("+one") && told[1].ends_with("+three\n[exit code 0]"), "{leftover}: {told:?}");
        assert!(!told[1].contains("error:") && !told[1].contains("warning:"), "{leftover}: {told:?}");
    }
}

#[test]
fn the_history_of_a_submodule_that_is_not_checked_out_is_closed() {
    let Some((project, _home)) = project("") else { return };
    as_user(&project, "git init -q ../lib; cd ../lib; echo made-up > .env; git add .env; git commit -qm first");
    as_user(&project, "git init -q; git -c protocol.file.allow=always submodule -q add ../lib; git commit -qm first");
    for then in ["true", "git submodule -q deinit lib"] {
        as_user(&project, then);
        let lines = ["git --git-dir=.git/modules/lib show HEAD:.env", "true && git status -s -uno"];
        let told = results(&project, lines.map(|line| with("read_only", line)));
        assert!(!told[0].contains("made-up") && told[1].ends_with("[exit code 0]"), "{then}: {told:?}");
    }
}

#[test]
fn git_works_beside_other_programs_when_the_history_has_a_private_file() {
    for (settings, then) in
        ["", "agent_defaults: { isolation: copy }"].into_iter().cartesian_product(["true", "git gc -q"])
    {
        let Some((project, _home)) = project(settings) else { return };
        as_user(&project, "git init -q; echo a > a; echo made-up 1 > keys; git add a keys; git commit -qm first");
        as_user(&project, "git mv keys test.env; echo made-up 2 > test.env; git commit -qam second; echo b > a");
        as_user(&project, then);
        let lines = [
            "true && git status; git diff --stat && git show HEAD:a && git diff HEAD",
            "git show HEAD~1:keys; git show HEAD:test.env; git cat-file --batch-all-objects --batch",
        ];
        let told = results(
            &project,
            lines.map(|line| if settings.is_empty() { with("read_only", line) } else { shell(line) }),
        );
        assert!(told[0].ends_with("-a\n+b\n[exit code 0]") && !told[0].contains("error:"), "{then}: {told:?}");
        assert!(!told[1].contains("made-up") && told[1].contains("history is closed"), "{then}: {told:?}");
    }
}

#[test]
fn status_and_diff_are_true_when_a_tracked_file_is_private() {
    let Some((project, _home)) = project("") else { return };
    as_user(&project, "git init -q; echo a > a; echo made-up > test.env; git add a test.env; git commit -qm a");
    fs::File::open(project.path("test.env")).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    project.write("a", "changed\n");
    let look =
        || results(&project, ["git status -s -uno", "git diff", "git diff HEAD"].map(|it| with("read_only", it)));
    let told = look();
    assert_eq!(told[0], " M a\n[exit code 0]");
    assert!(told[1..].iter().all(|diff| diff.ends_with("+changed\n[exit code 0]")), "{told:?}");
    let (_, told) = approved(&project, with("git", "git commit -qam b"));
    assert_eq!(told, "[exit code 0]");

    for change in ["echo other >> test.env", "rm test.env"] {
        as_user(&project, change);
        for told in look() {
            assert!(told.contains("[exit code 0]") && told.ends_with("may not read: test.env]"), "{told}");
            assert!(!told.contains("made-up"), "{told}");
        }
    }
    as_user(&project, "git add test.env");
    assert!(!look().concat().contains("made-up"));
    assert_eq!(as_user(&project, "git ls-files -v"), "H a\n");
}

#[test]
fn cargo_builds_with_no_settings_and_sees_no_token() {
    let Some((mut project, home)) = project(ALLOW_SHELL) else { return };
    put(home.path(), ".cargo/credentials.toml", "[registry]\ntoken = 'made-up'\n");
    put(home.path(), ".cargo/config.toml", "[alias]\nmine = 'test -q --lib'\n[registry]\ntoken = 'made-up'\n");
    let cargo_home = home.path().join(".cargo").to_str().unwrap().to_owned();
    project.env.push(("CARGO_HOME".into(), cargo_home));
    project.env.extend(std::env::var("RUSTUP_HOME").map(|folder| ("RUSTUP_HOME".into(), folder)));
    project.write("Cargo.toml", "[package]\nname = 'a'\nedition = '2021'\n[workspace]\n");
    project.write(
        "src/lib.rs",
        "#[test] fn serves() { let to = std::net::TcpListener::bind(\"127.0.0.1:0\").unwrap();
        std::net::TcpStream::connect(to.local_addr().unwrap()).unwrap(); }",
    );
    let told = results(&project, [shell("cargo mine"), shell("cat $CARGO_HOME/{credentials,config}.toml")]);
    assert!(told[0].contains("1 passed"), "{told:?}");
    assert!(told[1].contains("Permission denied") && !told[1].contains("made-up"), "{told:?}");
}

#[test]
fn the_commands_of_a_task_share_a_loopback_that_reaches_nothing_else() {
    let Some((project, _home)) = project(ALLOW_SHELL) else { return };
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    project.write("server.c", &format!("#include <netinet/in.h>\n#include <stdio.h>\n#include <unistd.h>\nint main() {{
        struct sockaddr_in at = {{.sin_family = AF_INET, .sin_port = htons({port})}}; int s = socket(AF_INET, SOCK_STREAM, 0);
        if (bind(s, (void *)&at, sizeof at) || listen(s, 9)) return 1; fopen(\"up\", \"w\"); pause(); }}"));
    as_user(&project, "cc server.c -o server");
    let connect = format!(": < /dev/tcp/127.0.0.1/{port}");
    let once_up = format!("until [ -e up ]; do sleep 0.01; done; {connect}");
    let calls = [shell(&connect), with("background", "./server"), shell(&once_up), with("read_only", &connect)];
    let told = results(&project, calls);
    assert!(told[0].contains("Connection refused") && told[0].contains("Set network: true"), "{told:?}");
    assert_eq!(told[2], "[exit code 0]");
    assert!(told[3].contains("Connection refused"), "{told:?}");
    let (item, told) = approved(&project, with("network", &connect));
    assert!(item.contains("it asks for the network") && told == "[exit code 0]", "{item} {told}");
}

#[test]
fn a_rule_grants_the_network_or_more_time_only_by_name() {
    let rules = "shell: { timeout_seconds: 30 }\npolicy:
  - { tool: workspace__shell, args: { command: 'echo *' }, action: allow }
  - { tool: workspace__shell, args: { command: 'pwd', network: { equals: true } }, action: allow }";
    let Some((project, _home)) = project(rules) else { return };
    let timed = |seconds: u32, command: &str| json!({"command": command, "timeout_seconds": seconds});
    let calls = [
        (json!({"command": "echo", "network": false}), true),
        (timed(30, "echo"), true),
        (json!({"command": "pwd", "network": true}), true),
        (json!({"command": "echo", "network": true}), false),
        (json!({"command": "pwd; echo", "network": true}), false),
        (timed(31, "echo"), false),
        (json!({"command": "echo", "timeout_seconds": 31, "read_only": true}), false),
    ];
    let told = results(&project, [calls.iter().map(|(it, _)| call("workspace__shell", it.clone())).collect()]);
    assert_eq!(Vec::from_iter(told.iter().map(|it| it.contains("[exit code 0]"))), calls.map(|(_, runs)| runs));

    project.configure(&format!("{AGENTS}{ALLOW_SHELL}shell: {{ timeout_seconds: 0.05 }}"));
    let (item, told) = approved(&project, call("workspace__shell", timed(600, "sleep 0.2")));
    assert!(item.contains("a time limit of 600 s") && told == "[exit code 0]", "{item} {told}");
}

#[test]
fn a_command_is_stopped_at_its_limits_on_processes_and_memory() {
    let limits = format!("{ALLOW_SHELL}shell: {{ max_processes: 5, max_memory_mib: 20 }}");
    let Some((project, _home)) = project(&limits) else { return };
    let (many, large) = ("for n in 1 2 3 4 5 6; do sleep 999 & done; wait", "printf -v a %30000000s; sleep 999; :");
    let told = results(&project, [shell(many), shell(large), shell("sleep 0.3")]);
    assert!(told[0].contains("limit of 5 processes") && told[1].contains("memory limit of 20 MiB"), "{told:?}");
    assert_eq!(told[2], "[exit code 0]");
}

#[tokio::test]
async fn an_approved_edit_asks_again_only_if_its_own_lines_changed() {
    let desk = Desk::new().await;
    desk.put("a.py", "def f():\n    return 1\ndef g():\n    return 2\n");
    let edits =
        [edit("a.py", "return 1", "return 3"), edit("a.py", "return 2", "return 4"), edit("a.py", "g():", "h():")];
    let grants = edits.each_ref().map(|it| desk.workspace.preview("edit_file", it).unwrap().unwrap().base);
    let apply =
        |n: usize| desk.call_with(CallGrant { base: grants[n].clone(), ..by_person() }, "edit_file", edits[n].clone());
    apply(0).await.succeeded();
    apply(1).await.succeeded();
    assert_eq!(desk.get("a.py"), "def f():\n    return 3\ndef g():\n    return 4\n");
    desk.put("a.py", "async def g():\n    return 4\n");
    assert!(apply(2).await.receipt.stale);
}

#[test]
fn a_parent_can_continue_a_child_that_has_finished() {
    let project = Project::new("agents: { lead: { subagents: [coder] }, coder: { description: Codes. } }");
    let again = call("subtask", json!({"id": "coder", "action": "message", "text": "One more thing."}));
    project.ok(&["run", &script([delegate("coder", [json!("first"), json!("second")]), again]), "--agent", "lead"]);
    assert_eq!(project.model.last_asked_by("lead").results(), ["first", "second"]);
    let asked = project.model.last_asked_by("coder");
    assert_eq!(asked.messages("assistant"), ["first"]);
    let message = asked.messages("user").pop().unwrap();
    assert!(message.contains("One more thing.") && !message.contains("operator"), "{message}");
}

#[tokio::test]
async fn output_is_reported_while_a_command_runs() {
    use rmcp::{ClientHandler, model::ProgressNotificationParam, service::NotificationContext};

    /// Lets the command end, once it has seen its output.
    struct Watcher(PathBuf);
    impl ClientHandler for Watcher {
        async fn on_progress(&self, progress: ProgressNotificationParam, _: NotificationContext<RoleClient>) {
            put(&self.0, "seen", progress.message.unwrap());
        }
    }
    if !flightdeck::sandbox::can_enforce_read_only() {
        return;
    }
    let desk = Desk::new().await;
    let client = Watcher(desk.root.clone()).serve(desk.workspace.serve()).await.unwrap();
    let mut call = CallToolRequestParams::new("shell");
    let command = "printf 'one\\ntwo\\n'; until grep -qs two seen; do sleep 0.01; done";
    call.arguments = json!({"command": command}).as_object().cloned();
    assert_eq!(client.call_tool(call).await.unwrap().is_error, Some(false));
    assert_eq!(desk.get("seen"), "one\ntwo\n");
}

#[test]
fn a_toolchain_is_found_through_a_link_on_the_path() {
    let Some((mut project, home)) = project(ALLOW_SHELL) else { return };
    put(home.path(), "sdk/go/pkg/tool/compile", "compiled");
    put(
        home.path(),
        "sdk/go/bin/go",
        "#!/bin/sh\ncd $(dirname $(readlink -f $0)); cat ../pkg/tool/compile ../../other",
    );
    put(home.path(), "sdk/other", "made-up");
    as_user(&project, "cd; chmod +x sdk/go/bin/go; mkdir bin; ln -s ../sdk/go/bin/go bin/go");
    project.env.push(("PATH".into(), format!("{}/bin:/usr/bin:/bin", home.path().display())));
    let told = results(&project, [shell("go")]).remove(0);
    assert!(told.contains("compiled") && !told.contains("made-up"), "{told}");
}
