//! The real binary in a pseudo-terminal. A scripted model drives the agents, except in the demo.

use std::{
    process::Command,
    time::{Duration, Instant},
};

use flightdeck::{client::Client, console};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::pty::Pty;
use crate::support::*;

const SIZE: (u16, u16) = (80, 24);

pub fn open(project: &Project) -> Pty {
    let mut console = Pty::spawn(&project.command(&[]), SIZE);
    console.sees("? help");
    console
}

pub fn start(console: &mut Pty, prompt: &str) {
    console.press("n").sees("New task").press(&format!("\x1b[200~{prompt}\x1b[201~\r"));
}

pub fn write(path: &str) -> Value {
    call("workspace__write_file", json!({"path": path, "content": "hello\n"}))
}

/// A run that waits for the approval of its one write.
fn parked() -> Project {
    let project = Project::new(TEAM);
    project.exits(3, &["run", &script([delegate("worker", [write("note.txt")])])]);
    project
}

#[test]
fn a_key_draws_the_selected_flow_s_graph() {
    let project = Project::new(TEAM);
    let mut console = Pty::spawn(&project.command(&["demo", "."]), (160, 45));
    console.sees("wants to write").sees("D graph").press("D").sees("Flow of lead t1").sees("publish_artifact");
}

#[test]
fn the_demo_writes_its_report_only_after_approval() {
    let project = Project::new(TEAM);
    project.write("src/main.rs", "// TODO: say hello\n");
    let mut console = Pty::spawn(&project.command(&["demo"]), SIZE);
    for text in ["lead wants to write flightdeck-report.md", "Agents", "Messages", "Calls", "Artifacts", "p95", "flow"]
    {
        console.sees(text);
    }
    console.press("a").sees("y approve");
    assert_eq!(project.read("flightdeck-report.md"), None);
    assert_eq!(console.press("y").sees("t1 completed").press("q").finish(), 0);
    assert!(project.read("flightdeck-report.md").unwrap().contains("say hello"));
}

#[test]
fn a_flows_graph_shows_its_lanes_and_the_state_of_each_node() {
    let project = Project::new(TEAM);
    let mut console = Pty::spawn(&project.command(&["demo"]), SIZE);
    console.sees("lead wants to write flightdeck-report.md").press(":graph t1\r");
    console.sees("│ │ ✓   credentials  ok").sees("✓─┴─┴─╯ publish      ok").sees("◆       write        waiting");
}

#[test]
fn a_rewind_to_the_answer_says_what_a_note_changes() {
    let project = Project::with_model(TEAM, |_| "done".into());
    let mut console = open(&project);
    start(&mut console, "Say done");
    console.sees("t1 completed").press(":rewind t1 1\r").sees("after step 1").sees("Step 1 is its answer.");
}

#[test]
fn a_failure_is_stepped_back_reassigned_and_approved_with_an_edit() {
    let project = Project::with_model(TEAM, |asked| match (asked.agent().as_str(), asked.turn()) {
        ("lead", 0) => call("task", json!({"agent": "worker", "description": "Write the note"})),
        ("lead", _) => format!("The worker said: {}", asked.results().concat()).into(),
        ("worker", 0) => call("test__echo", json!({"text": "kept step"})),
        ("worker", 1) => call("test__echo", json!({"text": "dropped step"})),
        ("worker", _) => http_error(400, "out of ideas"),
        (_, 1) => write("draft"),
        _ => "written".into(),
    });
    let mut console = open(&project);
    start(&mut console, "Get a note written");
    console.sees("t1 completed").press("f").sees("Step 3 of 3").sees("HTTP 400");
    console.press("[").sees("Step 2 of 3").press("[").sees("Step 1 of 3");
    console
        .press("r")
        .sees("▌other")
        .press("\r")
        .sees("It keeps 1 step")
        .sees("run again with the new result")
        .press("\r");
    console.sees("other wants to write draft").press("a").sees("y approve").press("e").sees("Enter approve");
    let edit = json!({"path": "draft", "content": "edited"});
    console
        .press(&format!("\x15{edit}\r"))
        .until("the root to complete", |screen| screen.contains("t1 completed") && screen.contains("Agents"));
    assert_eq!(console.press("q").finish(), 0);

    assert_eq!(project.read("draft").unwrap(), "edited");
    assert_eq!(project.model.asked_by("other")[0].results(), ["kept step"]);
    let root = project.list("tasks").into_iter().rfind(|task| task["agent"] == "lead").unwrap();
    assert_eq!((&root["forked_from"], &root["result"]), (&json!("t1"), &json!("The worker said: written")));
}

#[test]
fn quitting_with_work_in_flight_loses_nothing() {
    let project = Project::new(&format!("{TEAM}policy: [{{ tool: test__append, action: allow }}]\n"));
    let slow = json!({"text": "all done", "after": project.path("go")});
    let mut console = open(&project);
    start(&mut console, &script([delegate("worker", [project.append("once"), slow])]));
    wait_until("the second request", || project.model.asked_by("worker").len() == 2);
    assert_eq!(console.sees("2 working").press("q").sees("It is saved").press("y").finish(), 0);

    project.write("go", "");
    assert_eq!(open(&project).sees("t1 completed").sees("all done").press("q").finish(), 0);
    assert_eq!(project.lines(), ["once"]);
}

#[test]
fn a_resized_terminal_is_drawn_anew() {
    let project = parked();
    let mut console = open(&project);
    assert!(!console.sees("4 Artifacts").resize((40, 10)).sees("1 Agents").sees("? help").screen().contains("Calls"));
    console.resize((160, 45)).sees("4 Artifacts").sees("wants to write note.txt");
}

#[test]
fn a_signal_gives_the_terminal_back_and_keeps_the_inbox() {
    let project = parked();
    for signal in [Signal::TERM, Signal::INT, Signal::HUP] {
        assert_eq!(open(&project).sees("1 needs you").signal(signal).finish(), 128 + signal.as_raw() as u32);
    }
    assert_eq!(project.list("inbox").len(), 1);
}

#[test]
fn the_process_ends_when_its_terminal_goes_away() {
    let project = parked();
    for controlling in [true, false] {
        assert_eq!(Pty::start(&project.command(&[]), SIZE, controlling).sees("1 needs you").hang_up(), 129);
    }
    assert_eq!(project.list("inbox").len(), 1);
}

#[test]
fn a_panic_gives_the_terminal_back_and_is_readable() {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.current_dir(".").args(["--ignored", "--nocapture", "--exact", "console::binary::panicking_console"]);
    let mut console = Pty::spawn(command.env("RUST_BACKTRACE", "0"), (120, 50));
    assert_eq!(console.finish(), 101);
    assert!(String::from_utf8_lossy(&console.output).contains("\x1b[?1049h"), "it never took the terminal");
    assert!(console.screen().contains("on purpose"), "{}", console.screen());
}

#[tokio::test]
#[ignore = "the program that another test runs in a pseudo-terminal"]
async fn panicking_console() {
    let (client, _port) = Client::new("tester");
    let _ = console::run(client, None, async { panic!("on purpose") }).await;
}

#[test]
fn waiting_on_a_model_writes_next_to_nothing_and_rest_writes_nothing() {
    let project = Project::new(TEAM);
    let mut console = open(&project);
    start(&mut console, &script([json!({"text": "all done", "after": project.path("go")})]));
    let before = console.sees("0:01").output.len();
    let began = Instant::now();
    let shows_later = |screen: &str| (3..60).any(|second| screen.contains(&format!("0:{second:02}")));
    let written = console.until("the clock to move", shows_later).output.len() - before;
    assert!(written < 300 * (began.elapsed().as_secs() as usize + 2), "{written} bytes");

    project.write("go", "");
    console.sees("t1 completed").press("?").sees("PgDn ─").sees("j scroll");
    while console.read(Instant::now() + Duration::from_millis(300)).is_ok() {}
    assert!(console.read(Instant::now() + Duration::from_millis(1300)).is_err());
}

#[test]
fn waiting_on_a_tool_writes_next_to_nothing() {
    let project = Project::new(TEAM);
    let mut console = open(&project);
    start(&mut console, &script([delegate("worker", [call("test__wait_for", json!({"path": project.path("go")}))])]));
    let before = console.sees("● c2").sees("0:02").output.len();
    let began = Instant::now();
    let shows_later = |screen: &str| (5..60).any(|second| screen.contains(&format!("0:{second:02}")));
    let written = console.until("the clock to move", shows_later).output.len() - before;
    assert!(written < 400 * (began.elapsed().as_secs() as usize + 2), "{written} bytes");
}

#[test]
fn an_approval_from_the_command_line_s_run_rings_and_an_older_run_can_be_opened() {
    let project = Project::new(TEAM);
    project.ok(&["run", &script([json!("the first answer")])]);
    let mut console = open(&project);
    console.sees("the first answer");
    let run = project.spawn(&["run", "--on-ask", "wait", &script([delegate("worker", [write("note.txt")])])]);
    console.sees("worker wants to write note.txt").sees("run t2");
    assert!(console.output.contains(&0x07));
    console.press("a").sees("y approve").press("y").sees("t2 completed");
    run.exits(0);
    console.press("o").sees("the first answer").press("j\r").sees("t1 completed").sees("lead t1 · result");
    assert_eq!(console.press("q").finish(), 0);
}
