//! Keys and `:` commands become the commands that they name.

use flightdeck::protocol::*;
use serde_json::json;

use super::{scene::*, stage::Stage};

fn fork(spec: ForkSpec, confirmed: &[u32], undo: bool) -> Command {
    Command::Fork { spec, confirmed: confirmed.iter().copied().map(CallId).collect(), undo }
}

#[test]
fn each_key_and_command_sends_what_it_says() {
    let (t1, t3, t4) = (TaskId(1), TaskId(3), TaskId(4));
    let spec = ForkSpec { task: t4, ..ForkSpec::default() };
    let rule: Rule = serde_json::from_value(json!({ "tool": "git__*", "action": "deny" })).unwrap();
    let cases = [
        ("p", Command::Pause { task: Some(t1) }),
        ("P", Command::Pause { task: None }),
        ("jjs", Command::Step { task: t3 }),
        ("jjmhurry⏎", Command::Steer { task: t3, text: "hurry".into() }),
        ("jjxy", Command::Cancel { task: t3 }),
        ("jjXy", Command::Stop { task: t3 }),
        ("jjjuy", Command::Undo { task: t4 }),
        ("jjjR⏎", fork(spec.clone(), &[], false)),
        (
            "jjjRslowly⇥⇥→→⏎",
            fork(ForkSpec { note: Some("slowly".into()), model: Some("large".into()), ..spec.clone() }, &[], false),
        ),
        ("f[[w⇥⇥⇥→⏎", fork(ForkSpec { at: Some(1), ..spec.clone() }, &[31, 30], true)),
        ("f[rj⏎⏎", fork(ForkSpec { at: Some(2), agent: Some("writer".into()), ..spec.clone() }, &[31, 30], false)),
        (
            "f[c!⏎⏎",
            fork(
                ForkSpec { at: Some(2), results: [(CallId(8), "connection refused!".into())].into(), ..spec.clone() },
                &[31, 30],
                false,
            ),
        ),
        ("n⇥count⏎", Command::Run { prompt: "count".into(), agent: Some("collector".into()) }),
        (":run count the files⏎", Command::Run { prompt: "count the files".into(), agent: None }),
        (":pause all⏎", Command::Pause { task: None }),
        (":cont⇥T3⏎", Command::Continue { task: Some(t3) }),
        (":steer t3 look again⏎", Command::Steer { task: t3, text: "look again".into() }),
        (":rewind t4 0⏎⏎", fork(ForkSpec { at: Some(0), ..spec.clone() }, &[31, 30], false)),
        (":reassign t4 writer⏎⏎", fork(ForkSpec { agent: Some("writer".into()), ..spec }, &[], false)),
        (":break tool git__*⏎", Command::SetBreakpoint(Breakpoint::Tool("git__*".into()))),
        (":unbreak failure⏎", Command::ClearBreakpoint(Breakpoint::Failure)),
        (":rule deny git__* saved⏎y", Command::AddRule { rule, run: None }),
        (":resume⏎", Command::Resume { run: None }),
        (":reload⏎", Command::Reload),
    ];
    for (keys, command) in cases {
        assert_eq!(Stage::sales_report(80, 24).press(keys).sent(), [command], "{keys}");
    }
}

#[test]
fn a_mistyped_command_says_what_is_wrong_and_sends_nothing() {
    for (line, complaint) in [
        ("frobnicate", "There is no command `frobnicate`"),
        ("st", "`st` could be step, steer, stop"),
        ("cancel t99", "t99 is not in an open run"),
        ("cancel 3", "no use for `3`"),
        ("rewind t4 9", "t4 has taken 2 steps"),
        ("deny c1", "c1 is not in the inbox"),
        ("break", "A breakpoint is"),
    ] {
        assert_eq!(Stage::sales_report(80, 24).press(&format!(":{line}⏎")).shows(complaint).sent(), []);
    }
}

#[test]
fn the_pause_key_continues_a_paused_task() {
    let mut stage = Stage::sales_report(80, 24);
    stage.emit(EventKind::Paused { task: TaskId(1), alone: false, reason: None });
    assert_eq!(
        stage.shows("pausing").shows("p continue").press("p").sent(),
        [Command::Continue { task: Some(TaskId(1)) }]
    );
}

#[test]
fn a_rule_is_removed_from_its_list() {
    let mut stage = Stage::sales_report(80, 24);
    let rule = serde_json::from_value(json!({ "tool": "git__*", "action": "allow" })).unwrap();
    stage.emit(EventKind::RuleAdded { id: RuleId(4), rule });
    assert_eq!(stage.press("bdy").sent(), [Command::RemoveRule { id: RuleId(4) }]);
}

#[test]
fn quitting_asks_only_with_work_in_flight() {
    let mut stage = Stage::with_calls(Vec::new());
    assert!(stage.press("qn").app.quit.is_none());
    assert!(stage.end(1, TaskState::Completed, "Sent.").press("q").app.quit.is_some());
    assert!(Stage::with_calls(Vec::new()).press("qy").app.quit.is_some());
}

#[test]
fn the_failure_key_goes_round_failed_tasks_and_calls() {
    let mut stage = Stage::sales_report(80, 24);
    stage.press("f").shows("Step 3 of 3").press("f").shows("Step 2 of 3").press("f").shows("Step 3 of 3");
}

#[test]
fn a_filter_follows_a_call_whose_state_changes() {
    let mut stage = Stage::with_calls(vec![new_call(1, "send", json!({}))]);
    stage.press("3/error⏎").shows("No calls match").run_call(1, 5, CallState::Error, "no").shows("c1 send");
}

#[test]
fn a_filter_that_is_typed_on_and_taken_back_keeps_the_right_calls() {
    let mut stage = Stage::with_calls(
        ["send", "seal", "read"].into_iter().zip(1..).map(|(tool, id)| new_call(id, tool, json!({}))).collect(),
    );
    stage.run_call(2, 5, CallState::Ok, "").press("3/se").shows("c1 send").shows("c2 seal").lacks("c3 read");
    stage.press(" ok").lacks("c1 send").shows("c2 seal").run_call(1, 5, CallState::Ok, "").shows("c1 send");
    stage.press("⎋/ea").shows("c2 seal").shows("c3 read");
}

#[test]
fn a_task_is_moved_in_its_queue_by_a_key() {
    let moved = |priority| Command::Prioritise { what: QueueEntry::Task(TaskId(6)), priority };
    let mut stage = Stage::sales_report(120, 24);
    assert_eq!(stage.press("G").shows("+ sooner").press("+-").sent(), [moved(1), moved(-1)]);
}

#[test]
fn a_folded_task_hides_its_children() {
    let mut stage = Stage::sales_report(80, 24);
    stage.press("zh").shows("lead +5").lacks("analyst").press("l").shows("analyst");
}

#[test]
fn a_new_task_that_was_closed_or_refused_is_not_lost() {
    let mut stage = Stage::new(80, 24);
    stage.refusal = Some("the cluster is shutting down".into());
    stage.press("nmy long prompt⎋n⏎").shows("shutting down").shows("my long prompt");
}

#[test]
fn the_clock_ticks_only_while_a_model_or_a_tool_works() {
    let mut stage = Stage::with_calls(vec![new_call(1, "send", json!({}))]);
    stage.ask(1, 1);
    assert!(!stage.app.is_busy());
    stage.emit(EventKind::CallStarted { call: CallId(1), writes: true });
    assert!(stage.app.is_busy());
    assert!(!stage.end_call(1, CallState::Ok, "sent").app.is_busy());
}
