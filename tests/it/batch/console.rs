//! A batch started and watched in the console, in a pseudo-terminal.

use super::*;
use crate::console::pty::Pty;

#[test]
fn a_batch_is_started_watched_and_stopped_in_the_console() {
    let project = Project::new(WORKER);
    let slow = vec![json!({"text": "done", "after": project.path("go")})];
    write_lines(&project, [("asks", vec![project.append("once")]), ("slow", slow), ("last", vec![])]);
    let mut console = Pty::spawn(&project.command(&[]), (100, 30));
    console.sees("? help").press(":batch missing.csv out\r").sees("There is no file missing.csv");
    console.press(":batch lines.jsonl out --concurrency 1\r").sees("0 completed, 1 parked, 1 working");
    project.ok(&["approve", "c1"]);
    console.sees("1/3").press("x").sees("batch is stopping");
    project.write("go", "");
    console.sees("2 completed, 1 left").press(":batch lines.jsonl out\r").sees("3 completed (2 done before)");
    assert_eq!(project.lines(), ["once"]);
}
