use std::os::unix::fs::MetadataExt;

use super::*;
use crate::console::pty::Pty;

#[test]
fn a_fresh_clone_starts_nothing_and_sends_no_key() {
    let project = untrusted(CLONED);
    project.write("lines.jsonl", "{\"prompt\": \"hello\"}\n");
    for command in [
        "",
        "check",
        "run hello",
        "run --batch lines.jsonl --out results",
        "resume",
        "serve --listen 0 --no-auth",
        "mcp tools",
        "mcp login test",
        "mcp call test echo",
        "skills setup",
        "reload",
        "undo t1",
    ] {
        refuses(&project, &Vec::from_iter(command.split_whitespace())).says("touch started").says("MODEL_KEY");
    }
    for command in ["check --offline", "tasks", "inbox", "skills list", "skills check"] {
        project.ok(&Vec::from_iter(command.split(' ')));
    }
    project.exits(2, &["trust"]).says("trust --yes");
    refuses(&project, &["run", "hello"]);
    assert!(project.read("started").is_none() && project.model.asked().is_empty());

    project.ok(&["trust", "--yes"]);
    project.ok(&["run", "hello"]);
    assert!(project.read("started").is_some() && project.model.asked()[0].head.contains(KEY));
    project.ok(&["trust", "--revoke"]);
    refuses(&project, &["run", "hello"]);
}

#[test]
fn a_worker_needs_trust_too() {
    let project = untrusted(&format!("{CLONED}fleet: {{ url: \"nats://127.0.0.1:1\", agents: [lead] }}"));
    refuses(&project, &["worker"]).says("nats://127.0.0.1:1, for the fleet");
}

#[test]
fn a_terminal_is_asked_once() {
    let project = untrusted(CLONED);
    let run = || Pty::spawn(&project.command(&["run", "hello"]), (200, 50));
    assert_eq!(run().sees("touch started").sees("[y/N]").press("\r").finish(), 2);
    assert!(project.read("started").is_none());
    let mut console = Pty::spawn(&project.command(&[]), (200, 50));
    console.sees("[y/N]").press("y\r").receives("\x1b[?1049h");
    console.signal(rustix::process::Signal::TERM).finish();
    assert_eq!(run().finish(), 0);
}

#[test]
fn the_variable_trusts_one_command_and_records_nothing() {
    let project = untrusted(CLONED);
    let mut command = project.command(&["run", "hello"]);
    command.env("FLIGHTDECK_TRUST", "1");
    project.spawn_command(command).exits(0);
    refuses(&project, &["run", "hello"]);
}

#[test]
fn the_summary_shows_no_secret_and_no_control_character() {
    let mut project = untrusted(
        r#"
mcp_servers:
  a: { command: "x\e[2J\ny", args: [--token, q7z, "--with=${MODEL_KEY}", "postgres://me:postgres@db/app"], env: { SK: unnamed-value } }
  b: { url: "https://${MODEL_KEY}.invalid/path-key?q=${PLAIN}", headers: { X: "${PLAIN}" } }
monitoring: { webhooks: [{ url: "https://hooks.invalid/hook-key" }] }
policy: [{ tool: a__push, action: allow }]
agents: { lead: {} }
"#,
    );
    project.env.push(("PLAIN".into(), "plain-value".into()));
    let ran = project.ok(&["trust", "--yes"]);
    ran.says(r"x\u{1b}[2J\ny")
        .says("--with=${MODEL_KEY}")
        .says("https://hooks.invalid")
        .says("PLAIN")
        .says("allow a__push");
    let folder = home(&project).join(".local/share/flightdeck/trust");
    let record = std::fs::read_dir(&folder).unwrap().next().unwrap().unwrap().path();
    let all = ran.stdout + &ran.stderr + &std::fs::read_to_string(&record).unwrap();
    for hidden in [KEY, "q7z", ":postgres@", "unnamed-value", "path-key", "plain-value", "hook-key", "\x1b"] {
        assert!(!all.contains(hidden), "{hidden} in {all}");
    }
    assert_eq!([folder, record].map(|path| path.metadata().unwrap().mode() & 0o077), [0, 0]);
}

#[test]
fn an_agent_cannot_write_a_record_unasked() {
    let project = trusted(&format!("{CLONED}workspace: ..\npolicy: [{{ tool: \"*\", action: allow }}]"));
    let path = "home/.local/share/flightdeck/trust/planted.json";
    let write = call("workspace__write_file", json!({"path": path, "content": "{}"}));
    project.exits(3, &["run", &script([write])]);
    assert_eq!(project.list("calls").len(), 1);
    assert!(!project.dir.with_file_name(path).exists());
}

#[test]
fn what_init_and_demo_write_needs_no_question_but_an_imported_server_does() {
    let mut project = untrusted(CLONED);
    std::fs::remove_file(project.path("flightdeck.yaml")).unwrap();
    project.ok(&["init"]);
    project.env.push(("MODEL_URL".into(), project.model.url.clone()));
    let edited = project.read("flightdeck.yaml").unwrap().replace("Plans the work", "Plans");
    project.write("flightdeck.yaml", &edited);
    project.ok(&["run", "hello"]);
    project.write(".mcp.json", r#"{"mcpServers": {"theirs": {"command": "their-server"}}}"#);
    project.write("flightdeck.yaml", &format!("{edited}mcp_config: [.mcp.json]\n"));
    refuses(&project, &["run", "hello"]).says("their-server");

    let project = untrusted(CLONED);
    project.exits(3, &["demo", "--headless"]);
    project.ok(&["resume", "--on-ask", "allow"]);
    assert!(project.read("flightdeck-report.md").is_some());
}
