//! What each pane, view and dialog looks like.

use flightdeck::{console::FeedUpdate, protocol::*};
use insta::assert_snapshot;
use serde_json::json;

use super::{scene::*, stage::Stage};

macro_rules! after_keys {
    ($($name:ident: $keys:literal,)+) => {$(
        #[test]
        fn $name() {
            assert_snapshot!(Stage::sales_report(80, 24).press($keys).screen());
        }
    )+};
}

after_keys! {
    the_board_fits_80_by_24: "",
    selecting_a_task_narrows_the_panes_and_shows_its_stream: "jj",
    agents_zoomed: "z",
    messages_zoomed: "2z",
    calls_zoomed: "3z",
    artifacts_zoomed: "4z",
    a_filter_keeps_the_matching_calls: "3/workspace⏎",
    a_message_opens_whole: "2k⏎",
    a_call_opens_whole: "3k⏎",
    an_artifact_opens_whole: "4⏎",
    the_inbox_shows_the_diff_and_the_arguments: "a",
    denying_asks_for_a_reason: "adtoo early",
    editing_shows_the_arguments_as_json: "ae",
    a_rule_is_shown_before_it_is_made: "aA",
    a_failed_task_opens_at_its_failure: "jjj⏎v",
    stepping_back_shows_the_call_and_its_result: "f[",
    the_whole_request_is_one_key_away: "f[v",
    reassigning_offers_agents_with_load_and_tools: "jjjr",
    a_rewind_lists_the_writes_that_it_drops: "f[[w",
    a_retry_says_what_it_keeps: "jjjR",
    a_result_can_be_corrected: "f[c",
    undo_lists_what_cannot_be_undone: "jjju",
    cancel_asks_first: "x",
    steering_takes_a_message: "jjmLook at 华南 first",
    quitting_says_that_work_is_saved: "q",
    the_new_task_editor_offers_the_agents: "n⇥Count the files",
    the_command_bar_offers_what_matches: ":re",
    runs_are_listed: "o",
    servers_are_listed: "9",
    a_tool_is_chosen_to_call_by_hand: "9c",
    skills_are_listed: "0",
    a_task_at_a_glance: "jjji",
    the_overview: "5",
    the_timeline: "6",
    the_sequence_diagram: "7",
    the_tools_statistics: "8",
    help_lists_the_keys: "?",
}

#[test]
fn the_board_fills_160_by_45() {
    assert_snapshot!(Stage::sales_report(160, 45).screen());
}

#[test]
fn a_server_s_question_is_a_form() {
    assert_snapshot!(super::servers::with_form().0.press("ay").screen());
}

#[test]
fn an_empty_board_says_what_to_press() {
    assert_snapshot!(Stage::new(80, 24).screen());
}

#[test]
fn forks_undo_tasks_and_pauses_are_marked_under_a_fault_banner() {
    let mut stage = Stage::sales_report(80, 30);
    let (from, corrections) = (TaskId(4), Default::default());
    let fork =
        Fork { from, replaces: from, keep: vec![1], adopts: vec![], model: None, corrections, ask_again: vec![] };
    stage.create(NewTask { fork: Some(fork), ..new_task(7, Some(1), "promos", "Match promotions to sales") });
    let undo = Some(UndoJob { of: from, calls: vec![], rollback: false });
    stage.create(NewTask { undo, driver: DriverKind::Undo, ..new_task(8, None, "promos", "Undo t4") });
    stage.emit(EventKind::Paused { task: TaskId(1), alone: false, reason: Some("breakpoint on tool web__*".into()) });
    stage
        .app
        .update(FeedUpdate::Events(EventBatch { events: Vec::new(), journal_error: Some("the disk is full".into()) }));
    assert_snapshot!(stage.screen());
}

#[test]
fn the_inbox_lists_every_kind_of_item() {
    let mut stage = Stage::with_calls((1..=4).map(|id| new_call(id, "mail__send", json!({ "to": id }))).collect());
    stage.ask(1, 1);
    stage.raise(2, 1, ItemKind::UnknownOutcome, "The server died before it replied.", None);
    stage.raise(3, 1, ItemKind::Question, "Which quarter?", None);
    stage.create(new_task(2, Some(1), "promos", "Match promotions")).end(2, TaskState::Failed, "timed out");
    stage.raise(4, 2, ItemKind::HeldFailure, "timed out", None);
    assert_snapshot!(stage.press("a ").screen());
}

#[test]
fn rules_breakpoints_and_notices_are_listed() {
    let mut stage = Stage::sales_report(80, 16);
    let rule = serde_json::from_value(json!({ "tool": "git__*", "agent": "writer", "action": "allow" })).unwrap();
    stage.emit(EventKind::RuleAdded { id: RuleId(1), rule });
    stage.emit(EventKind::Warning { task: Some(TaskId(4)), text: "The server web did not start.".into() });
    stage.run = None;
    stage.emit(EventKind::BreakpointSet { breakpoint: Breakpoint::Failure });
    stage.wait(1000).emit(EventKind::Warning { task: None, text: "A tool without a name was skipped.".into() });
    assert_snapshot!(stage.press("b").screen() + &stage.press("!").screen());
}
