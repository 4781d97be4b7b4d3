//! A key settles the item that the operator saw, and nothing else.

use crossterm::event::{Event as Input, KeyCode, KeyModifiers};
use flightdeck::protocol::*;
use serde_json::json;

use super::{scene::*, stage::Stage};

fn three_calls() -> Stage {
    Stage::with_calls(
        ["a", "b", "c"].into_iter().zip(1..).map(|(to, id)| new_call(id, "send", json!({ "to": to }))).collect(),
    )
}

fn settle(item: u32, raised: Seq, decision: InboxDecision) -> Command {
    Command::Resolve { item: CallId(item), raised, decision, by_person: true }
}

fn approve(item: u32, raised: Seq) -> Command {
    settle(item, raised, InboxDecision::Approve { arguments: None })
}

#[test]
fn a_then_y_approves_the_first_item() {
    let mut stage = three_calls();
    let first = stage.ask(2, 1);
    stage.ask(1, 1);
    assert_eq!(stage.press("ay").sent(), [approve(2, first)]);
}

#[test]
fn typing_yes_1_when_an_approval_arrives_approves_nothing() {
    for opening in ["", "n", ":", "/", "m", "?", "⏎", "a", "q", "x"] {
        let mut stage = three_calls();
        stage.press(opening).ask(1, 1);
        stage.draw().wait(50).press("yes 1⏎");
        let sent = stage.sent();
        assert!(!sent.iter().any(|command| matches!(command, Command::Resolve { .. })), "after `{opening}`: {sent:?}");
    }
}

#[test]
fn an_approval_leaves_the_editor_its_keys_and_rings() {
    let mut stage = three_calls();
    stage.press("nye").ask(1, 1);
    assert!(stage.app.take_bell());
    let sent = stage.shows("lead wants to call send").press("s 1⏎").sent();
    assert_eq!(sent, [Command::Run { prompt: "yes 1".into(), agent: Some("lead".into()) }]);
}

#[test]
fn a_grandchild_s_approval_shows_at_once_with_its_name_while_its_siblings_work() {
    let mut stage = Stage::sales_report(80, 24);
    stage.end_call(9, CallState::Denied, "no").create(new_task(7, Some(3), "mailer", "Tell the team"));
    stage.step(7, "", vec![new_call(10, "mail__send", json!({}))]).ask(10, 7);
    stage.shows("◆ mailer wants to call mail__send").shows("1 needs you");
    stage.press("a").shows("lead t1 › analyst t3 › mailer t7");
}

#[test]
fn keys_that_arrive_before_the_item_is_drawn_approve_nothing() {
    let mut stage = three_calls();
    stage.ask(1, 1);
    assert_eq!(stage.draw().input(Input::Paste("ay".into())).burst("ay").sent(), []);
}

#[test]
fn words_typed_at_the_wrong_window_approve_nothing() {
    for words in ["okay", "today", "always yes", "i vary a lot yes⏎", "hooray, yay"] {
        let mut stage = three_calls();
        stage.ask(1, 1);
        words.chars().for_each(|key| _ = stage.wait(180).press(&key.to_string()));
        assert!(!stage.sent().iter().any(|command| matches!(command, Command::Resolve { .. })), "{words}");
    }
    let mut stage = three_calls();
    let raised = stage.ask(1, 1);
    assert_eq!(stage.press("jay").shows("looked like typing").wait(600).press("y").sent(), [approve(1, raised)]);
}

#[test]
fn an_item_that_was_replaced_is_not_approved_until_it_has_been_read() {
    let mut stage = three_calls();
    stage.ask(1, 1);
    stage.press("a").wait(5000);
    let again = stage.ask(1, 1);
    assert_eq!(stage.press("y").shows("only just appeared").press("y").sent(), []);
    assert_eq!(stage.wait(300).press("y").sent(), [approve(1, again)]);
}

#[test]
fn a_held_key_does_not_run_on_into_the_next_item() {
    let mut stage = three_calls();
    let (first, second) = (stage.ask(1, 1), stage.ask(2, 1));
    stage.press("ay").emit(EventKind::Approved { call: CallId(1), arguments: None, by_person: true });
    (0..40).for_each(|_| _ = stage.wait(30).press("y"));
    assert_eq!(stage.sent(), [approve(1, first)]);
    assert_eq!(stage.wait(300).press("y").sent(), [approve(2, second)]);
}

#[test]
fn a_yes_for_a_dialog_does_not_fall_through_to_the_inbox() {
    let mut stage = three_calls();
    stage.ask(1, 1);
    assert_eq!(stage.press("a:cancel⏎").wait(2000).press("yy").sent(), [Command::Cancel { task: TaskId(1) }]);
}

#[test]
fn arguments_that_are_still_being_fetched_cannot_be_approved() {
    let mut stage = Stage::new(80, 24);
    let arguments = stage.blob(&json!({ "body": "line\n".repeat(500) + "the last line" }).to_string());
    stage.create(new_task(1, None, "lead", "Mail")).step(
        1,
        "",
        vec![NewCall { arguments, ..new_call(1, "send", json!({})) }],
    );
    stage.ask(1, 1);
    assert_eq!(stage.burst("a").draw().burst("y").sent(), []);
    stage.lacks("the last line").press("G").shows("│ the last line");
}

#[test]
fn each_answer_reaches_its_own_call() {
    let mut stage = three_calls();
    let [a, b, c] = [1, 2, 3].map(|call| stage.ask(call, 1));
    let sent = stage.press("ajjykkdnot now⏎je2⏎").sent();
    let edited = InboxDecision::Approve { arguments: Some(json!({ "to": "b2" })) };
    assert_eq!(
        sent,
        [approve(3, c), settle(1, a, InboxDecision::Deny { reason: Some("not now".into()) }), settle(2, b, edited)]
    );
}

#[test]
fn marked_items_are_settled_together_unless_they_have_changed() {
    let mut stage = three_calls();
    let [a, _, c] = [1, 2, 3].map(|call| stage.ask(call, 1));
    stage.press("a   ").shows("3 of 3 marked").ask(2, 1);
    assert_eq!(stage.shows("2 of 3 marked").wait(300).press("y").sent(), [approve(1, a), approve(3, c)]);
}

#[test]
fn a_bad_or_refused_edit_keeps_what_was_typed() {
    let mut stage = three_calls();
    stage.ask(1, 1);
    assert_eq!(stage.press("ae\"⏎").shows("This is not JSON").sent(), []);
    stage.refusal = Some("`to` must be a number".into());
    stage.chord(KeyModifiers::NONE, KeyCode::Backspace).press("bc⏎").shows("must be a number").shows(r#""to": "abc""#);
}

#[test]
fn an_edit_names_the_item_that_was_opened_not_the_one_that_replaced_it() {
    let mut stage = three_calls();
    let opened = stage.ask(1, 1);
    stage.press("ae").ask(1, 1);
    assert_eq!(stage.press("⏎").sent(), [approve(1, opened)]);
}

#[test]
fn a_question_is_answered_not_approved() {
    let mut stage = three_calls();
    let raised = stage.raise(1, 1, ItemKind::Question, "Which quarter?", None);
    assert_eq!(stage.press("ayQ3⏎").sent(), [settle(1, raised, InboxDecision::Answer { text: "Q3".into() })]);
}

#[test]
fn a_folder_s_name_cannot_widen_the_rule_made_on_it() {
    let mut stage = Stage::with_calls(vec![new_call(1, "write", json!({ "path": "./*/{a,b}/x.md" }))]);
    stage.ask(1, 1);
    let rule = json!({ "tool": "write", "agent": "lead", "args": { "path": "[*]/[{]a,b[}]/**" }, "action": "allow" });
    let rule = serde_json::from_value(rule).unwrap();
    assert_eq!(stage.press("aA⏎").sent(), [Command::AddRule { rule, run: Some(TaskId(1)) }]);
}

#[test]
fn a_call_that_needs_a_person_gets_no_rule() {
    let mut stage = three_calls();
    let ask = Box::new(InboxRequest::human_only(ItemKind::Approval, "It writes .git"));
    stage.emit(EventKind::InboxItemRaised { id: CallId(1), task: TaskId(1), ask });
    stage.press("aA").shows("always needs a person").lacks("Standing rule");
}
