//! The inbox alone, on a journal in memory.

use serde_json::json;

use super::{Inbox, Resolution, enqueue, outage, raise_unknown};
use crate::{
    engine::{
        Context, Result,
        task::end,
        testing::{context, open_call, start_run},
    },
    protocol::*,
    state::CallPhase,
};

const APPROVE: InboxDecision = InboxDecision::Approve { arguments: None };
const DENY: InboxDecision = InboxDecision::Deny { reason: None };

fn resolution(cx: &Context, item: CallId, decision: InboxDecision) -> Resolution {
    Resolution { item, raised: cx.state.inbox[&item].raised, decision, by_person: true, is_in_flight: false }
}

/// An edit is refused if it has the key `bad`.
fn submit(resolution: Resolution, cx: &mut Context) -> Result<CommandOutput> {
    Inbox::default().resolve(cx, resolution, &mut |_, _, edited| edited.get("bad").map(|_| "it is bad".into()))
}

fn resolve(cx: &mut Context, item: CallId, decision: InboxDecision) -> Result<CommandOutput> {
    submit(resolution(cx, item, decision), cx)
}

fn waiting_approval(cx: &mut Context) -> CallId {
    let task = start_run(cx, "a");
    let call = open_call(cx, task, "files__write", json!({"path": "a"}));
    enqueue(cx, call, task, InboxRequest::human_only(ItemKind::Approval, "it writes"));
    call
}

#[test]
fn an_answer_counts_only_for_the_item_as_it_was_shown() {
    let cx = &mut *context("{ a: {} }");
    let call = waiting_approval(cx);
    let stale = resolution(cx, call, APPROVE);
    raise_unknown(cx, call, "its server died");
    assert!(submit(stale, cx).unwrap_err().to_string().contains("has changed since it was shown"));
    assert_eq!(cx.state.calls[&call].phase, CallPhase::Unknown);
}

#[test]
fn a_script_can_deny_what_needs_a_person_but_not_approve_it() {
    let cx = &mut *context("{ a: {} }");
    let call = waiting_approval(cx);
    assert!(submit(Resolution { by_person: false, ..resolution(cx, call, APPROVE) }, cx).is_err());
    submit(Resolution { by_person: false, ..resolution(cx, call, DENY) }, cx).unwrap();
    assert_eq!((cx.state.calls[&call].state(), cx.state.inbox.len()), (CallState::Denied, 0));
}

#[test]
fn a_refused_edit_leaves_the_item_and_a_good_one_replaces_the_arguments() {
    let cx = &mut *context("{ a: {} }");
    let call = waiting_approval(cx);
    let edit = |arguments| InboxDecision::Approve { arguments: Some(arguments) };
    assert!(resolve(cx, call, edit(json!({"bad": 1}))).unwrap_err().to_string().contains("it is bad"));
    resolve(cx, call, edit(json!({"path": "b"}))).unwrap();
    let call = &cx.state.calls[&call];
    assert_eq!((call.phase, call.arguments.preview()), (CallPhase::Ready, r#"{"path":"b"}"#));
}

#[test]
fn one_item_holds_all_the_tasks_of_a_model_that_is_down() {
    let cx = &mut *context("{ a: {} }");
    let tasks = [(); 2].map(|()| start_run(cx, "a"));
    for task in tasks {
        outage::block(cx, task, "it is down", true);
    }
    let [item] = cx.state.inbox.keys().copied().collect::<Vec<_>>()[..] else { panic!("there is not one item") };
    resolve(cx, item, DENY).unwrap();
    assert_eq!(tasks.map(|task| cx.state.tasks[&task].state()), [TaskState::Failed; 2]);
}

#[test]
fn a_failure_that_no_call_waits_for_is_held_until_it_is_retried_or_accepted() {
    let cx = &mut *context("{ a: { on_failure: hold } }");
    let run = start_run(cx, "a");
    let fail = |cx: &mut Context, task| {
        end::fail(cx, task, FailureCode::Model, "it broke");
        assert!(cx.state.runs[&run].is_open());
        *cx.state.inbox.keys().next().unwrap()
    };
    let item = fail(cx, run);
    let retry = resolve(cx, item, APPROVE).unwrap().task.unwrap();
    assert!(cx.state.inbox.is_empty());
    let item = fail(cx, retry);
    resolve(cx, item, DENY).unwrap();
    assert!(cx.state.inbox.is_empty() && !cx.state.runs[&run].is_open());
}
