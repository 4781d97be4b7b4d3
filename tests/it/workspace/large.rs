//! Large files, long lines and many calls at once, under a cap on memory.

use std::{io::Write, os::unix::fs::FileExt, process::Command};

use flightdeck::secrets::REDACTION_MARKER;

use super::*;
use crate::support::{BINARY, Project, call, script};

const MIB: usize = 1 << 20;
const AGENT: &str = "agents: { a: { mcp_servers: [workspace] } }\n";

/// Runs one step with 400 MB of data.
fn run_capped(project: &Project, calls: impl IntoIterator<Item = Value>, exit: i32) {
    let mut command = Command::new("sh");
    command.args(["-c", "ulimit -d 400000 && ulimit -c 0 && exec \"$@\"", "sh", BINARY, "--state-dir"]);
    command.arg(&project.state).args(["run", &script([Value::from_iter(calls), "done".into()])]);
    command.current_dir(&project.dir).envs(project.variables());
    project.spawn_command(command).exits(exit);
}

/// Lines of text, then one line of zeros that takes no disk, then `end`.
fn write_sparse(project: &Project, name: &str, size: usize, end: &str) {
    let mut file = fs::File::create(project.path(name)).unwrap();
    file.write_all(String::from_iter((1..=2000).map(|n| format!("line {n}\n"))).as_bytes()).unwrap();
    file.write_all_at(end.as_bytes(), size as u64).unwrap();
}

fn page(path: &str, offset: usize) -> Value {
    call("workspace__read_file", json!({"path": path, "offset": offset, "limit": 10}))
}

#[test]
fn one_step_reads_many_pages_of_large_logs() {
    let project = Project::new(AGENT);
    write_sparse(&project, "49.log", 49 * MIB, "\nend\n");
    write_sparse(&project, "1024.log", 1024 * MIB, "\nend\n");
    let pages = |path, count| (0..count).map(move |n| page(path, 1 + 10 * n));
    run_capped(&project, pages("49.log", 12).chain(pages("1024.log", 40)), 0);
    let results = project.model.last_asked_by("a").results();
    assert!(results[11].ends_with("line 120\n[lines 111-120 of 2002; go on with offset 121]"), "{}", results[11]);
    assert!(results[51].starts_with("391\tline 391\n") && results[51].ends_with("offset 401]"), "{}", results[51]);
}

#[test]
fn one_step_reads_many_images() {
    let project = Project::new(AGENT);
    fs::write(project.path("a.png"), [b"\x89PNG\r\n\x1a\n".as_slice(), &vec![0; 5 * MIB / 2]].concat()).unwrap();
    run_capped(&project, vec![call("workspace__read_file", json!({"path": "a.png"})); 60], 0);
    let asked = project.model.last_asked_by("a");
    assert_eq!(asked.results().iter().filter(|result| result.contains("is not shown")).count(), 56);
}

#[test]
fn commands_do_not_count_against_the_file_calls_that_run_at_once() {
    let rest = "shell: { allow_unconfined: true, timeout_seconds: 60 }\npolicy: [{ tool: '*', action: allow }]\n";
    let project = Project::new(&format!("{AGENT}{rest}"));
    let wait = call("workspace__shell", json!({"command": "until [ -e go ]; do sleep 0.1; done"}));
    let mut calls = vec![wait; 9];
    calls.push(call("workspace__write_file", write("go", "")));
    project.ok(&["run", &script([Value::from(calls)])]);
    assert_eq!(project.column("calls", "state"), ["ok"; 10]);
}

#[test]
fn the_diff_of_a_file_with_millions_of_lines_is_made_in_little_memory() {
    let project = Project::new(AGENT);
    project.write("a", &("\n".repeat(15 * MIB) + "old\n"));
    run_capped(&project, [call("workspace__edit_file", edit("a", "\n", "x\n"))], 0);
    assert!(project.model.last_asked_by("a").results()[0].contains("occurs more than 1000000 times"));
    run_capped(&project, [call("workspace__edit_file", edit("a", "old", "new"))], 3);
    assert_eq!(project.list("inbox").len(), 1);
}

#[tokio::test]
async fn a_long_diff_is_cut_and_says_what_cannot_be_undone() {
    let desk = Desk::new().await;
    desk.put("a", "same line of some length\n".repeat(200_001) + "old\nlast\n");
    let preview = |tool, arguments| desk.workspace.preview(tool, &arguments).unwrap().unwrap();
    let diff = preview("edit_file", edit("a", "old", "new\ner")).diff;
    let undo = "[This cannot be undone: the old content was too large to keep.]\n";
    assert_eq!(diff, format!("--- a/a\n+++ b/a\n@@ -200002,1 +200002,2 @@\n-old\n+new\n+er\n{undo}"));
    let whole = preview("delete_file", json!({"path": "a"}));
    assert!(whole.diff.len() < MIB && whole.diff.contains("more bytes, which are not shown"));
    assert_eq!(whole.removed, 200_003);
}

#[tokio::test]
async fn a_line_too_long_to_hold_is_searched_and_paged_with_its_secrets_redacted() {
    let desk = Desk::new().await;
    // The secret lies across two reads, and `needle` across the end of the first part.
    let mut line = format!("{}{SECRET}", "-".repeat((64 << 10) - 16));
    let shown = line.len() - SECRET.len() + REDACTION_MARKER.len();
    line += &format!("{}needle{}tail", "-".repeat(4 * MIB - shown - 3), "-".repeat(MIB / 4));
    desk.put("a.log", format!("first\n{line}\r\nafter needle\n"));
    let grep = async |arguments| desk.call("grep", arguments).await.succeeded().data;
    let found = grep(json!({"pattern": "needle"})).await;
    assert_eq!([&found["total"], &found["matches"][0]["line"], &found["matches"][1]["line"]], [2, 2, 3]);
    assert!(found["matches"][0]["text"].as_str().unwrap().contains("-needle-"));
    assert_eq!(grep(json!({"pattern": r"sk-t|abcdef|nee$|^-{9}needle"})).await["total"], 0);
    let hidden = grep(json!({"pattern": "redacted", "hide": "tail$"})).await;
    assert_eq!(hidden["matches"], json!([{"path": "a.log", "line": 2, "text": null}]));

    let read = |column| desk.call("read_file", json!({"path": "a.log", "offset": 2, "column": column}));
    let start = read(1).await.text;
    assert!(start.contains(REDACTION_MARKER) && start.contains("go on with column 2097153]\n[lines 2-2 of 3;"));
    let end = read(4 * MIB + 1).await.text;
    assert!(end.starts_with("dle-") && end.ends_with("-tail\r\nafter needle\n"));
    read(9 * MIB).await.failed_with("bytes in line 2");
}

#[tokio::test]
async fn lines_are_numbered_and_matched_alike_in_every_block_and_with_every_ending() {
    let desk = Desk::new().await;
    let text = String::from_iter((1..=30_000).map(|n| format!("line {n}\n{}", if n == 29_000 { "\n" } else { "" })));
    desk.put("crlf", text.replace('\n', "\r\n"));
    desk.put("lf", &text);
    desk.put("latin", b"line \xe9 caf\xe9\n");
    let found = desk.call("grep", json!({"pattern": r"^line (7|20000)$|^$|\d\s|caf.$"})).await.text;
    let each = |name| format!("{name}:7:line 7\n{name}:20000:line 20000\n{name}:29001:\n");
    let latin = "latin:1:line \u{fffd} caf\u{fffd}\n";
    assert_eq!(found, format!("{}{latin}{}[7 lines in 3 of 3 files]", each("crlf"), each("lf")));
    let page = desk.call("read_file", json!({"path": "lf", "offset": 20_000, "limit": 1})).await.text;
    assert_eq!(page, "line 20000\n[lines 20000-20000 of 30001; go on with offset 20001]");
}
