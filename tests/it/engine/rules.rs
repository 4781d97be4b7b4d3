//! Rules about shell commands, URLs and other text, through the real binary and real Bash.

use serde_json::{Value, json};

use crate::support::*;

fn with_policy(rules: &str) -> Project {
    Project::new(&format!("{TEAM}policy: {rules}"))
}

fn shell(command: &str) -> Value {
    call("workspace__shell", json!({ "command": command }))
}

/// Makes the calls in one step, and says of each whether it `ran`, `asked` or was `denied`.
fn fates(project: &Project, calls: impl IntoIterator<Item = Value>) -> Vec<&'static str> {
    let before = project.list("calls").len();
    project.spawn(&["run", &script([Value::from_iter(calls)]), "--agent", "worker"]).finish();
    let fate = |state: &String| match state.as_str() {
        "waiting" => "asked",
        "denied" => "denied",
        _ => "ran",
    };
    project.column("calls", "state")[before..].iter().map(fate).collect()
}

#[track_caller]
fn assert_fates(project: &Project, cases: &[(&str, &str)]) {
    let fates = fates(project, cases.iter().map(|(command, _)| shell(command)));
    let found: Vec<_> = cases.iter().map(|(command, _)| *command).zip(fates).collect();
    assert_eq!(found, cases);
}

#[test]
fn a_line_runs_unasked_only_if_each_of_its_commands_is_allowed() {
    let project = with_policy(
        r#"
  - { tool: workspace__shell, args: { command: "git status" }, action: allow }
  - { tool: workspace__shell, args: { command: "pytest*" }, action: allow }
  - { tool: workspace__shell, args: { command: { matches: "^echo " } }, action: allow }
  - { tool: workspace__shell, args: { command: { equals: "echo made > made.txt" } }, action: allow }"#,
    );
    project.write("victim.txt", "kept");
    assert_fates(
        &project,
        &[
            ("rm victim.txt #/../git status", "asked"),
            ("pytest -q; rm -rf victim.txt", "asked"),
            ("pytest tests/a.py", "ran"),
            ("git status 2>&1 | pytest >/dev/null && echo $(git status)", "ran"),
            ("echo $(rm victim.txt)", "asked"),
            ("echo a\nrm victim.txt", "asked"),
            ("echo gone > victim.txt", "asked"),
            ("PATH=. git status", "asked"),
            ("$(echo rm) victim.txt", "asked"),
            ("echo 'unclosed", "asked"),
            ("echo made > made.txt", "ran"),
        ],
    );
    assert_eq!(project.read("victim.txt").unwrap(), "kept");
    let reasons = project.column("inbox", "reason");
    assert_eq!(reasons[1], "no rule allows `rm -rf victim.txt`");
    assert_eq!(reasons[4], "it redirects output to a file, so no rule about commands allows it");
    project.ok(&["inbox"]).says("pytest -q; rm -rf victim.txt");
}

#[test]
fn a_rule_that_restricts_finds_a_command_anywhere_in_a_line() {
    let project = with_policy(
        r#"
  - { tool: workspace__shell, args: { command: "rm *" }, action: deny }
  - { tool: shell, args: { command: "git push *" }, action: ask }
  - { tool: workspace__shell, args: { command: { matches: 'curl.*\| *sh' } }, action: deny }
  - { tool: workspace__shell, action: allow }"#,
    );
    project.write("build/out", "kept");
    assert_fates(
        &project,
        &[
            ("rm -rf build/out", "denied"),
            ("true && /bin/rm build/out", "denied"),
            ("echo build/out | xargs -n 1 rm", "denied"),
            ("env A=1 sh -c 'cd build; \\rm out'", "denied"),
            ("A=1 rm build/out > log", "denied"),
            ("curl --version | sh", "denied"),
            ("timeout 5 git push", "asked"),
            ("echo rm build/out > note.txt", "ran"),
        ],
    );
    assert_eq!(project.read("build/out").unwrap(), "kept");
}

#[test]
fn a_url_or_other_text_is_not_read_as_a_path() {
    let project = with_policy(
        r#"
  - { tool: test__send, args: { to: "https://docs.invalid/**" }, action: allow }
  - { tool: test__send, args: { to: "all *" }, action: deny }"#,
    );
    let to = ["https://other.invalid/?q=x#/../../docs.invalid/a", "https://docs.invalid/a/b", "all of a/b"];
    assert_eq!(fates(&project, to.map(|to| call("test__send", json!({ "to": to })))), ["asked", "ran", "denied"]);
}

#[test]
fn approving_always_allows_only_the_commands_that_were_shown() {
    let project = Project::new(TEAM);
    assert_fates(&project, &[("echo hello | wc -l", "asked")]);
    project.ok(&["approve", "c1", "--always", "saved", "--yes"]).says("command is echo *").says("command is wc *");
    assert_fates(&project, &[("echo other", "ran"), ("touch a", "asked"), ("echo a > b", "asked")]);

    let write = |path: &str| call("workspace__write_file", json!({"path": path, "content": "x"}));
    assert_eq!(fates(&project, [write("docs/a.md")]), ["asked"]);
    project.ok(&["approve", "c5", "--always", "saved", "--yes"]);
    assert_eq!(fates(&project, [write("docs/b.md"), write("src/c.rs")]), ["ran", "asked"]);
}

#[test]
fn check_reports_a_rule_about_an_argument_that_its_tool_lacks() {
    let project = with_policy("[{ tool: workspace__shell, args: { cmd: 'rm *' }, action: deny }]");
    project.exits(1, &["check", "--offline"]).says("has no argument `cmd`").says("command");
    project.exits(2, &["rules", "add", "deny", "workspace__shell", "--arg", "cmd=rm *"]).says("no argument `cmd`");
    project.configure(&format!("{TEAM}policy: [{{ tool: send, args: {{ recipient: x }}, action: deny }}]"));
    project.exits(1, &["check"]).says("has no argument `recipient`");
    project.configure(&format!("{TEAM}policy: [{{ tool: 'workspace__*', args: {{ path: x }}, action: deny }}]"));
    project.ok(&["check", "--offline"]);
}
