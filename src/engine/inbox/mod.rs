//! All that waits for the operator: how an item gets there, and what each answer to it does.

pub mod deadlines;
mod elicitation;
pub mod outage;
mod resolve;
pub mod rules;
#[cfg(test)]
mod tests;

use std::collections::HashMap;

pub use resolve::Resolution;
use serde_json::{Map, Value};
use tokio::sync::oneshot;

use super::Context;
use crate::protocol::*;

/// The items themselves are in the state. This holds only what cannot be journalled.
#[derive(Default)]
pub struct Inbox {
    /// The servers that wait for the answer to their form.
    forms: HashMap<CallId, oneshot::Sender<Option<Map<String, Value>>>>,
}

pub fn approval(reason: &str, needs_person: bool) -> InboxRequest {
    InboxRequest { needs_person, ..InboxRequest::human_only(ItemKind::Approval, reason) }
}

pub fn enqueue(cx: &mut Context, id: CallId, task: TaskId, request: InboxRequest) {
    cx.commit_soon();
    cx.emit(task, EventKind::InboxItemRaised { id, task, ask: Box::new(request) });
}

pub fn raise_unknown(cx: &mut Context, call: CallId, reason: &str) {
    let task = cx.state.calls[&call].task;
    enqueue(cx, call, task, InboxRequest::human_only(ItemKind::UnknownOutcome, reason));
}

/// Puts back in the inbox the unknown writes of an ended task that the operator asked to run again.
pub fn raise_not_run_again(cx: &mut Context, task: TaskId, error: &str) {
    for call in cx.state.tasks[&task].open.ready.clone() {
        raise_unknown(cx, call, &format!("it could not be run again: {error}"));
    }
}

/// Puts a failed task in the inbox. The item is the call that waits for the task, if there is one.
pub fn hold_failure(cx: &mut Context, task: TaskId, waiting_call: Option<CallId>) {
    let error = cx.state.tasks[&task].end.as_ref().and_then(|end| end.error.clone()).unwrap_or_default();
    release_held_failure(cx, task);
    let id = waiting_call.unwrap_or_else(|| cx.ids().call.advance());
    enqueue(cx, id, task, InboxRequest::human_only(ItemKind::HeldFailure, &error));
}

/// Takes a failed task that no call waits for out of the inbox, if it is there.
pub fn release_held_failure(cx: &mut Context, task: TaskId) {
    if cx.state.tasks[&task].held_failure.is_some() {
        cx.emit(task, EventKind::FailureReleased { task });
    }
}
