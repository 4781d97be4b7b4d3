//! Command lines are judged by the real gate, and those that it allows are run in real Bash with programs that record
//! their calls. An allowed line must start no other program, and write no file.

use std::{os::unix::fs::PermissionsExt, path::Path, process::Command};

use proptest::{collection::vec, prelude::*, sample::select, strategy::ValueTree, test_runner::TestRunner};
use serde_json::{Value, json};

use crate::support::*;

const LINES: usize = 3000;

const CLUSTER: &str = r#"
agents:
  worker: { description: Works., mcp_servers: [workspace] }
policy:
  - { tool: workspace__shell, args: { command: "any *" }, action: allow }
  - { tool: workspace__shell, args: { command: "only this" }, action: allow }
  - { tool: workspace__shell, args: { command: { matches: "^(echo|printf|test) " } }, action: allow }
"#;

/// Pieces that a parser and Bash could read differently.
const ODD_PIECES: &[&str] = &[
    " ", "\t", "\n", "\r", "\\\n", "\\", "\\ ", "#", " #", "'", "\"", "`", "$", "$(", "(", ")", "{", "}", "[", "]",
    ";", "&", "|", "<", ">", "!", "=", "*", "$'", "\\'", "\\\"", "\u{a0}", "\u{b}", "$((", "))", "${", " bad ", "bad",
    "2", "-", "==",
];

fn word(line: BoxedStrategy<String>) -> impl Strategy<Value = String> {
    let plain = select(vec![
        "this",
        "a/b",
        "-v",
        "bad",
        "'a; bad'",
        "\"a $X\"",
        "$_",
        "${X}",
        "\\;",
        "a#b",
        "*",
        "{a,b}",
        "'a[$(bad)]'",
        "$((_))",
        "${_@P}",
        "$'a\\''",
        "\"\\$(bad)\"",
        "PATH",
        "''",
    ]);
    let wrapping = select(vec![
        ("$(", ")"),
        ("\"a$(", ")\""),
        ("`", "`"),
        ("<(", ")"),
        ("'", "'"),
        ("\"", "\""),
        ("${X:-$(", ")}"),
    ]);
    prop_oneof![
        5 => plain.prop_map(String::from),
        2 => (wrapping, line).prop_map(|((open, close), inner)| format!("{open}{inner}{close}")),
    ]
}

fn command(line: BoxedStrategy<String>) -> impl Strategy<Value = String> {
    let common = select(vec!["any", "any", "any", "a\"n\"y", "\\any", "echo", "only this", "printf", "test"]);
    let rare = select(vec!["bad", "only", "X=1 any", "$X", "./any", "'any x'", "time any", "! any"]);
    let harmless = select(vec!["", "", "", "", " 2>&1", " >/dev/null", " </dev/null", " <<< a", " # bad"]);
    let writing = select(vec![
        " > out",
        " >> out",
        " >& out",
        " &> out",
        " <> out",
        " >/dev/null out",
        " {PATH}>/dev/null",
        " <<E\n$(bad)\nE\n",
    ]);
    (prop_oneof![8 => common, 1 => rare], vec(word(line), 0..3), prop_oneof![10 => harmless, 1 => writing]).prop_map(
        |(name, words, redirect)| {
            format!("{name}{}{redirect}", words.iter().map(|word| format!(" {word}")).collect::<String>())
        },
    )
}

fn line() -> impl Strategy<Value = String> {
    let simple = select(vec!["any", "any x", "only this", "bad"]).prop_map(String::from);
    let nested = simple.prop_recursive(3, 12, 3, |inner| {
        let joint = select(vec!["; ", " && ", " || ", " | ", "\n", " & ", " |& "]);
        let group = select(vec![("(", ")"), ("{ ", "; }"), ("if ", "; then any; fi"), ("for x in a; do ", "; done")]);
        prop_oneof![
            4 => command(inner.clone()),
            3 => (command(inner.clone()), joint, command(inner.clone())).prop_map(|(a, joint, b)| format!("{a}{joint}{b}")),
            1 => (group, inner).prop_map(|((open, close), inner)| format!("{open}{inner}{close}")),
        ]
    });
    let insertions = vec((any::<proptest::sample::Index>(), select(ODD_PIECES)), 0..3);
    (nested, insertions).prop_map(|(mut line, insertions)| {
        for (index, piece) in insertions {
            line.insert_str(line.floor_char_boundary(index.index(line.len() + 1)), piece);
        }
        line
    })
}

/// Which of the lines the gate lets run.
fn allowed(lines: &[String]) -> Vec<String> {
    let step = Value::from_iter(lines.iter().map(|line| call("workspace__shell", json!({ "command": line }))));
    let project = Project::with_model(CLUSTER, move |_| step.clone());
    // The calls wait first, and the rules then approve some of them. With no `resume`, none is run here.
    let (agents, rules) = CLUSTER.split_once("policy:").unwrap();
    project.configure(agents);
    project.exits(3, &["run", "go"]);
    project.configure(&format!("{agents}policy:{rules}"));
    project.ok(&["reload"]);
    let waiting: Vec<String> = project.column("inbox", "id");
    let calls = project.list("calls");
    let approved =
        calls.iter().filter(|call| call["state"] == "waiting" && !waiting.iter().any(|id| call["id"] == *id));
    approved.map(|call| call["arguments"]["command"].as_str().unwrap().to_owned()).collect()
}

/// Runs a line, and returns the calls that it made, each as its words between `<` and `>`.
fn run_in_bash(root: &Path, line: &str) -> Vec<String> {
    let log = root.join("log");
    std::fs::write(&log, "").unwrap();
    let mut bash = Command::new("/bin/bash");
    bash.args(["-c", "--", line]).current_dir(root.join("work")).env_clear();
    bash.env("PATH", root.join("bin")).env("BASH_ENV", root.join("env")).env("LOG", &log).env("X", "bad");
    // The pipes close when the last background command has ended.
    bash.stdin(std::process::Stdio::null()).output().unwrap();
    std::fs::read_to_string(log).unwrap().split_terminator('\0').map(String::from).collect()
}

#[test]
fn a_line_that_the_rules_allow_runs_no_other_program_and_writes_no_file() {
    let root = tempfile::tempdir().unwrap();
    let root = root.path();
    for folder in ["bin", "work"] {
        std::fs::create_dir(root.join(folder)).unwrap();
    }
    let record = r#"s=; for w in "$@"; do s="$s<$w>"; done; printf '%s\0' "$s" >> "$LOG""#;
    std::fs::write(root.join("env"), format!("command_not_found_handle() {{ {record}; }}")).unwrap();
    for name in ["any", "only", "bad"] {
        let path = root.join("bin").join(name);
        std::fs::write(&path, format!("#!/bin/bash\nset -- {name} \"$@\"; {record}\n")).unwrap();
        std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o755)).unwrap();
    }
    assert_eq!(run_in_bash(root, "bad 'a b'; missing"), ["<bad><a b>", "<missing>"]);

    let (mut runner, strategy) = (TestRunner::deterministic(), line());
    let count = std::env::var("FLIGHTDECK_TEST_LINES").map_or(LINES, |count| count.parse().unwrap());
    let mut lines: Vec<String> = (0..count).map(|_| strategy.new_tree(&mut runner).unwrap().current()).collect();
    lines.sort();
    lines.dedup();
    let allowed: Vec<String> = lines.chunks(LINES).flat_map(allowed).collect();
    assert!(allowed.len() > lines.len() / 10, "only {} of {} lines were allowed", allowed.len(), lines.len());
    let mut escapes = Vec::new();
    for line in &allowed {
        let mut calls = run_in_bash(root, line);
        calls.retain(|call| !call.starts_with("<any>") && call != "<only><this>");
        for file in std::fs::read_dir(root.join("work")).unwrap() {
            let path = file.unwrap().path();
            std::fs::remove_file(&path).unwrap();
            calls.push(format!("wrote {}", path.display()));
        }
        if !calls.is_empty() {
            escapes.push(format!("{line:?}: {calls:?}"));
        }
    }
    assert!(escapes.is_empty(), "{}", escapes.join("\n"));
}
