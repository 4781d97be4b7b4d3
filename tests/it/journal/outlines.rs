//! A long run is read in parts, and what is shown of it is what reading all of it would show.

use std::{collections::BTreeMap, sync::Arc};

use flightdeck::{journal::JournalReader, protocol::*, state::State};
use serde_json::json;

use super::{file_of, past::*};
use crate::{console::pty::Pty, support::*};

/// Just over 40,000 events.
const LONG: Shape = Shape { runs: 1, children: 100, steps: 100 };

/// Folds the outline of each run of `whole`, and then the steps that it leaves out, the last task first.
pub fn assert_parts_fold_to_the_whole(whole: &State, events: &[Arc<Event>]) {
    let events: BTreeMap<Seq, _> = events.iter().map(|event| (event.seq, event)).collect();
    let mut state = State::default();
    for run in whole.runs.values() {
        let entry = whole.outline_entry(run);
        for seq in entry.outline.events.iter().chain(entry.steps.values().rev().flatten()) {
            state.apply(events[seq]).unwrap();
        }
        let folded = &state.runs[&run.id];
        assert_eq!((&folded.messages, &folded.latencies), (&run.messages, &run.latencies));
        assert_eq!((folded.ended, folded.is_open()), (run.ended, false));
    }
    for task in whole.tasks.values() {
        assert_eq!(&state.tasks[&task.id], task);
    }
    for call in whole.calls.values() {
        assert_eq!(&state.calls[&call.id], call);
    }
    assert_eq!(state.inbox, whole.inbox);
}

fn with_long_run() -> Project {
    let project = Project::new(&format!("{TEAM}limits: {{ max_tokens: 100000000 }}"));
    Past::open(&file_of(&project)).add(LONG).close();
    project
}

fn outline(project: &Project) -> Option<RunOutline> {
    JournalReader::open(&file_of(project)).unwrap().outline(TaskId(1), Seq::MAX).unwrap()
}

fn execute(project: &Project, sql: &str) {
    rusqlite::Connection::open(file_of(project)).unwrap().execute_batch(sql).unwrap();
}

fn console(project: &Project) -> Pty {
    let mut console = Pty::spawn(&project.command(&[]), (160, 45));
    console.sees("✓ t1 completed").sees("1/101");
    console
}

/// A frame arrives in pieces. Once text in the command bar shows, the frames before it are complete.
fn whole_screen(console: &mut Pty) -> String {
    let screen = console.press(":zzz").sees(":zzz").screen();
    console.press("\x1b").until("the command bar to close", |screen| !screen.contains(":zzz"));
    screen.lines().take(40).collect::<Vec<_>>().join("\n")
}

#[test]
fn an_outline_leaves_out_workers_and_has_the_files_that_they_changed() {
    let project = Project::new(TEAM);
    let write = call("workspace__write_file", json!({"path": "note.txt", "content": "hello"}));
    project.ok(&["run", "--on-ask", "allow", &script([delegate("worker", [write, project.append("one")])])]);
    let reader = JournalReader::open(&file_of(&project)).unwrap();
    let (mut state, events) = (State::default(), reader.events(EventScope::All, 0, Seq::MAX).unwrap());
    events.iter().for_each(|event| state.apply(event).unwrap());

    let left_out = state.outline_entry(&state.runs[&TaskId(1)]).outline.left_out;
    assert_eq!(Vec::from_iter(left_out.iter().map(|steps| (steps.task, steps.steps_taken))), [(TaskId(2), 3)]);
    assert_eq!(left_out[0].changed_files, ["note.txt"]);
    assert_parts_fold_to_the_whole(&state, &events);
    assert_eq!(outline(&project), None, "a short run is not indexed");
}

#[test]
fn listings_are_the_same_with_and_without_the_outline_which_a_migration_rebuilds_and_pruning_drops() {
    let project = with_long_run();
    let written = outline(&project).unwrap();
    assert_eq!(written.left_out.len(), 100);
    // This falls in the middle of a task.
    let event = JournalReader::open(&file_of(&project)).unwrap().events_by_number(&[40_000]).unwrap().remove(0);
    let since = event.at.timestamp().to_string();
    let list = || {
        ["tasks", "calls", "messages", "artifacts"].map(|what| project.ok(&[what, "--json", "--since", &since]).json())
    };
    let listed = list();
    assert!(listed.iter().all(|rows| !rows.as_array().unwrap().is_empty()));
    execute(&project, "DELETE FROM outlines");
    assert_eq!(list(), listed);

    execute(
        &project,
        "DROP TRIGGER forget_outline; DROP TABLE outlines; DROP TABLE step_events; PRAGMA user_version = 2",
    );
    project.ok(&["run", &script([json!("newer")])]);
    assert_eq!(outline(&project), Some(written));

    project.ok(&["prune", "--older-than", "0"]);
    let journal = rusqlite::Connection::open(file_of(&project)).unwrap();
    let count = "SELECT (SELECT count(*) FROM outlines) + (SELECT count(*) FROM step_events)";
    assert_eq!(journal.query_row(count, [], |row| row.get(0)), Ok(0));
}

#[test]
fn since_lists_a_new_entry_of_an_old_run_and_skips_the_runs_between() {
    let project = Project::new(TEAM);
    project.exits(3, &["run", &script([delegate("worker", [project.append("one")]), delegate("other", [])])]);
    project.ok(&["run", &script([json!("between")])]);
    let since = Time::now().timestamp().to_string();
    project.ok(&["run", &script([json!("new")])]);
    project.ok(&["resume", "--on-ask", "allow"]);
    let ids = |run: &[&str]| {
        let tasks = project.ok(&[&["tasks", "--json", "--since", &since], run].concat()).json();
        Vec::from_iter(tasks.as_array().unwrap().iter().map(|task| task["id"].as_str().unwrap().to_owned()))
    };
    assert_eq!(ids(&[]), ["t4", "t5"]);
    assert_eq!(ids(&["--run", "t1"]), ["t5"]);
    assert!(ids(&["--run", "t3"]).is_empty());
}

#[test]
fn the_console_opens_a_long_run_unasked_and_reads_only_what_is_on_view() {
    let project = with_long_run();
    // Event 20,000 belongs to a task in the middle, so only what reads that task can fail.
    execute(&project, "UPDATE events SET checksum = 0 WHERE seq = 20000");
    let mut console = console(&project);
    console.sees("101 steps").sees("9.5M").sees("This run is long");
    console.press("G").sees("Calls · t101").sees("c10100").sees("9.5M");
    assert!(!console.screen().contains("p95"));
    console.press(":open t3\r").sees("Conversation").sees("orders/300.csv");
    console.press("5").sees("The steps could not be read").sees("checksum");
    console.press("1").press(":rewind t90 102\r").sees("t90 has taken 101 steps");
}

#[test]
fn views_of_a_whole_long_run_show_what_they_show_without_an_outline() {
    let project = with_long_run();
    let screens = || {
        let mut console = console(&project);
        // Tasks are read out of order.
        console.press("G").sees("c10100").press("g").sees("Answer");
        let views = [("8", "server and tool"), ("6", "critical"), ("3", "p95")];
        views.map(|(key, sign)| whole_screen(console.press(key).sees(sign)))
    };
    let from_outline = screens();
    execute(&project, "DELETE FROM outlines");
    assert_eq!(screens(), from_outline);
}

#[test]
fn a_long_run_that_reopens_is_followed_and_gets_a_new_outline() {
    let project = with_long_run();
    let mut console = console(&project);
    console.press("G").sees("c10100").press("g");
    project.ok(&["run", "--continue", &script([json!("the follow-up is done")])]);
    console.sees("2 turns").sees("p95").sees("✓ t1 completed");
    assert!(!console.screen().contains("refers to"));
    let reader = JournalReader::open(&file_of(&project)).unwrap();
    assert_eq!(outline(&project).unwrap().events.len() as u64, reader.event_count(TaskId(1)).unwrap() - 100 * 403);

    project.ok(&["run", &script([json!("the newer run")])]);
    console.sees("t103 completed").press("o").sees("Check the orders").press("j\r").sees("This run is long");
}
