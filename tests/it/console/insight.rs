//! The views that explain a run: sorted calls, tools' statistics, the timeline, the overview, and finding one's way.

use crossterm::event::{Event as Input, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use flightdeck::{console::TerminalAction, protocol::*};
use serde_json::json;

use super::{scene::*, stage::Stage};

fn mouse(stage: &mut Stage, kind: MouseEventKind, on: &str) {
    let screen = stage.screen();
    let (row, line) = screen.lines().enumerate().find(|(_, line)| line.contains(on)).unwrap();
    let column = line.split(on).next().unwrap().chars().count() as u16;
    stage.input(Input::Mouse(MouseEvent { kind, column, row: row as u16, modifiers: KeyModifiers::NONE })).settle();
}

#[test]
fn calls_are_sorted_and_the_selected_one_opens() {
    let mut stage = Stage::sales_report(80, 24);
    stage.press("S").shows("by latency").shows("▌✓ c6").press("j⏎").shows("Call c8");
    stage.press(":sort wait⏎").shows("▌◆ c9").shows("7.0 s").press(":sort size⏎").shows("Sort by one of");
}

#[test]
fn a_tool_s_queue_approval_and_run_times_are_kept_apart() {
    let mut stage = Stage::with_calls((1..=4).map(|id| new_call(id, "db__query", json!({}))).collect());
    stage.wait(2).ask(1, 1);
    stage.wait(8000).emit(EventKind::Approved { call: CallId(1), arguments: None, by_person: true });
    stage.wait(3).run_call(1, 40, CallState::Ok, "").press("8");
    stage.shows("Run       p50 40 ms").shows("Approval  p50 8.0 s").shows("Queue     p50 5.0 ms");
    stage.run_call(2, 20, CallState::Ok, "").run_call(3, 2000, CallState::Error, "").end_call(4, CallState::Denied, "");
    stage.shows("db · 4 calls, 1 failed").shows("25%").shows("p50 40 ms     p95 2.0 s");
    stage.press("j⏎").shows("3 Calls").shows("/db__query");
}

#[test]
fn the_critical_path_goes_through_the_child_that_ended_last() {
    let mut stage = Stage::with_calls((1..=2).map(|id| new_call(id, "task", json!({}))).collect());
    for (task, agent) in [(2, "quick"), (3, "slow")] {
        stage.create(new_task(task, Some(1), agent, "Work"));
        stage.emit(EventKind::Delegated { call: CallId(task - 1), child: TaskId(task) });
    }
    stage.step(2, "Done.", vec![]).end(2, TaskState::Completed, "").end_call(1, CallState::Ok, "");
    stage.step(3, "", vec![new_call(3, "db__write", json!({}))]).ask(3, 3);
    stage.wait(6000).emit(EventKind::Approved { call: CallId(3), arguments: None, by_person: true });
    stage.run_call(3, 700, CallState::Ok, "").end(3, TaskState::Completed, "").end_call(2, CallState::Ok, "");
    let screen = stage.end(1, TaskState::Completed, "").press("6").screen();
    let marked = |agent| screen.lines().find(|line| line.contains(agent)).unwrap().contains('»');
    assert_eq!(["lead t1", "quick t2", "slow t3"].map(marked), [true, false, true]);
    stage.shows("model 3.0 s  ▃ tool 700 ms  ░ operator 6.0 s  · queue 1.5 s").press("jj⏎").shows("lead t1 › slow t3");
}

#[test]
fn the_overview_has_the_run_s_rates_and_hints_at_what_is_stuck_or_looping() {
    let mut stage = Stage::sales_report(160, 45);
    let screen = stage.press("5").shows("No task is stuck").wait(1000).screen();
    let words = screen.split_whitespace().collect::<Vec<_>>().join(" ");
    for figure in ["Working 3", "Queued 1", "Completed 50%", "MCP success 67%", "Tokens 5.1k", "Cost $0.04"] {
        assert!(words.contains(figure), "no `{figure}` in\n{screen}");
    }
    stage.wait(60_000).shows("no response from its model for 1:").shows("21.0 MB");
    for id in 20..23 {
        stage.step(6, "", vec![new_call(id, "db__query", json!({ "sql": 1 }))]).run_call(id, 1, CallState::Ok, "");
    }
    stage
        .shows("looping  charts t6")
        .press("j")
        .shows("the same call of db__query")
        .press("⏎")
        .shows("lead t1 › charts t6");
}

#[test]
fn figures_that_were_out_of_date_are_drawn_again_though_the_run_has_ended() {
    let mut stage = Stage::with_calls(Vec::new());
    stage.press("6").wait(1000).settle().wait(1000).settle();
    stage.create(new_task(2, Some(1), "late", "Work")).end(2, TaskState::Completed, "").end(
        1,
        TaskState::Completed,
        "",
    );
    assert!(stage.settle().app.needs_ticks());
    assert!(!stage.wait(1000).shows("late t2").app.needs_ticks());
}

#[test]
fn faults_only_keeps_what_went_wrong() {
    let mut stage = Stage::sales_report(160, 45);
    stage.press("F").shows("failures only").shows("promos").shows("c8").lacks("c7").lacks("analyst");
    stage.press("o").shows("t20").lacks("● working").press("⎋⎋").shows("analyst");
}

#[test]
fn follow_mode_selects_the_task_that_begins_a_step_until_the_operator_moves() {
    let mut stage = Stage::sales_report(80, 24);
    stage.press("W").shows("following").step(6, "Drawing.", vec![]).shows("charts t6 · last said");
    stage.press("k").lacks("following").step(6, "Again.", vec![]).shows("writer t5 ·");
}

#[test]
fn commands_and_their_arguments_are_completed_loosely_but_run_only_by_a_sure_name() {
    let mut stage = Stage::sales_report(80, 24);
    assert_eq!(stage.press(":rld⏎").shows("There is no command").sent(), []);
    assert_eq!(stage.press("⇥⏎").sent(), [Command::Reload]);
    let call = Command::CallTool { server: "db".into(), tool: "db__query".into(), arguments: json!({}) };
    assert_eq!(stage.press(":call d⇥qry⇥⏎").sent(), [call]);
}

#[test]
fn the_mouse_selects_opens_and_scrolls_but_settles_nothing() {
    let (mut stage, click) = (Stage::sales_report(80, 24), MouseEventKind::Down(MouseButton::Left));
    mouse(&mut stage, click, "web__fetch");
    mouse(stage.shows("▌✕ c8"), MouseEventKind::ScrollUp, "web__fetch");
    mouse(stage.shows("▌✓ c7"), click, "read_file");
    mouse(stage.shows("Call c7").press("⎋"), click, "● analyst");
    stage.shows("analyst t3 · writing").press("a").wait(1000);
    (0..2).for_each(|_| mouse(&mut stage, click, "wants to write"));
    assert_eq!(stage.sent(), []);
}

#[test]
fn copying_takes_the_selected_text_without_its_control_codes() {
    let mut stage = Stage::with_calls(vec![new_call(1, "shell", json!({}))]);
    stage.run_call(1, 1, CallState::Ok, "a\tb\n\x1b[201~你好");
    assert_eq!(
        stage.press("Y3:copy⏎").app.take_terminal_actions(),
        ["Sending now.", "a\tb\n�[201~你好"].map(|text| TerminalAction::Copy(text.into()))
    );
    stage.press("4Y").shows("no text to copy");
}
