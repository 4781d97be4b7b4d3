//! What the console shows of deep agents: plans, context, budgets, reviews, limits, notes, outages and skills.

use std::sync::Arc;

use flightdeck::protocol::*;
use serde_json::json;

use super::{scene::*, stage::Stage};

fn planned(stage: &mut Stage, done: usize) {
    let status = |index: usize| {
        [TodoStatus::Done, TodoStatus::Doing, TodoStatus::Pending][(index.cmp(&done) as i8 + 1) as usize]
    };
    let todos = ["Read the list", "Write the mail", "Send it"].into_iter().enumerate();
    let todos = todos.map(|(index, text)| Todo { text: text.into(), status: status(index) }).collect();
    stage.emit(EventKind::TodosUpdated { call: CallId(1), todos });
}

#[test]
fn a_to_do_list_is_followed_live() {
    let mut stage = Stage::with_calls(vec![new_call(1, "write_todos", json!({}))]);
    planned(&mut stage, 1);
    stage.shows("lead 1/3").shows("● Write the mail").shows("○ Send it");
    planned(&mut stage, 2);
    stage.shows("lead 2/3").press("i").shows("✓ Write the mail").shows("● Send it");
}

#[test]
fn a_task_s_context_and_spending_are_shown_against_their_limits() {
    let mut stage = Stage::with_calls(Vec::new());
    stage.shows("ctx 9%").press(":task⏎").shows("9%  12.0k of 128.0k tokens");
    stage.shows("13%  1.3k of 10.0k").shows("2%  $0.01 of $0.50").lacks("of budget");
    (0..40).for_each(|_| _ = stage.step(1, "More.", Vec::new()));
    stage.shows("82% of budget");
}

#[test]
fn a_compaction_shows_its_summary_at_the_step_where_it_took_effect() {
    let mut stage = Stage::with_calls(Vec::new());
    let compaction = Compaction { keep_from: 2, summary: Some(text("So far: little.")), pinned: vec![], todos: None };
    stage.emit(EventKind::Compacted { task: TaskId(1), compaction: Arc::new(compaction), usage: Usage::default() });
    stage.step(1, "Second.", Vec::new()).step(1, "Third.", Vec::new());
    stage.press("⏎v").lacks("Compacted").press("[").shows("Compacted").shows("So far: little.");
    stage.press("i").shows("The steps before 2 were summarised");
}

#[test]
fn reviews_and_background_children_are_marked() {
    let mut stage = Stage::with_calls(vec![new_call(1, "task", json!({}))]);
    stage.create(new_task(2, Some(1), "scout", "Look about"));
    stage.emit(EventKind::Delegated { call: CallId(1), child: TaskId(2) });
    stage.press("z").lacks("background").end_call(1, CallState::Ok, "Started t2.").shows("scout background");
    stage.step(1, "My answer.", Vec::new());
    stage.emit(EventKind::ReviewBegun { task: TaskId(1), call: new_call(2, "review", json!({})) });
    stage.create(new_task(3, Some(1), "critic", "Judge"));
    stage.emit(EventKind::Delegated { call: CallId(2), child: TaskId(3) });
    stage.end(3, TaskState::Completed, "No sources.").end_call(2, CallState::Ok, "No sources.");
    stage.shows("critic review").press("⏎v").shows("Review c2").press("i").shows("Review by critic t3: No sources.");
}

#[test]
fn a_limit_and_a_failure_s_code_are_shown() {
    let mut stage = Stage::with_calls(Vec::new());
    stage.emit(EventKind::LimitReached { task: TaskId(1), reason: "out of steps".into() });
    stage.shows("lead at limit").press("⏎v").shows("Limit     out of steps");
    let (error, code) = (Some("it goes in circles".into()), Some(FailureCode::Loop));
    stage.emit(EventKind::TaskEnded {
        cause: None,
        task: TaskId(1),
        state: TaskState::Failed,
        result: None,
        error,
        code,
    });
    stage.shows("loop: it goes in circles");
}

#[test]
fn the_run_s_notes_are_listed() {
    let mut stage = Stage::with_calls(Vec::new());
    stage.press("N").shows("has no notes");
    stage.emit(EventKind::NoteSaved { task: TaskId(1), key: "quarter".into(), text: text("It is Q3.") });
    stage.shows("quarter").shows("lead t1").shows("│ It is Q3.");
}

#[test]
fn a_model_outage_is_one_item_that_lets_its_tasks_go_on_or_fails_them() {
    let held = || {
        let mut stage = Stage::sales_report(80, 24);
        stage.end_call(9, CallState::Denied, "no").app.take_bell();
        let outage = Outage {
            id: CallId(50),
            raised: 7,
            budget: None,
            at: Time(0),
            model: "large".into(),
            reason: "HTTP 402".into(),
            transient: false,
        };
        for task in [3, 6] {
            stage.emit(EventKind::BlockedByOutage { task: TaskId(task), outage: Box::new(outage.clone()) });
        }
        assert!(!stage.wait(1000).settle().app.is_busy());
        stage
            .shows("the model large is unavailable, and holds 2 tasks")
            .press("a")
            .shows("HTTP 402")
            .shows("charts t6");
        stage
    };
    let settle = |decision| [Command::Resolve { item: CallId(50), raised: 7, decision, by_person: true }];
    assert_eq!(held().shows("y go on").press("ey").sent(), settle(InboxDecision::Approve { arguments: None }));
    assert_eq!(
        held().press("d").shows("Fail 2 tasks?").press("y").sent(),
        settle(InboxDecision::Deny { reason: None })
    );
}

#[test]
fn skills_show_who_loaded_them_and_why_one_was_skipped() {
    let mut stage = Stage::with_calls(vec![new_call(1, "load_skill", json!({}))]);
    stage.emit(EventKind::SkillLoaded { call: CallId(1), skill: "charts@2".into() });
    stage.press("0").shows("Skipped   it has no description");
    stage.press("j").shows("✓ 1 load").shows("by lead t1, in step 1 (c1)");
}
