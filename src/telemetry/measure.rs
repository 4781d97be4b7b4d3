//! What one event adds to the figures that metrics and alerts share. `state` has the event in it.

use std::time::Duration;

use crate::{
    protocol::*,
    state::{Call, State, Task},
};

/// The prefix of a tool that is named `server__tool`.
pub fn server_of(call: &Call) -> Option<&str> {
    call.tool.split_once("__").map(|(server, _)| server).filter(|_| call.child.is_none())
}

/// A call that was sent to a server and has come back, or been lost; with its server and its state.
pub fn server_outcome<'a>(state: &'a State, event: &Event) -> Option<(&'a Call, &'a str, CallState)> {
    let (id, outcome) = match &event.kind {
        EventKind::CallEnded { call, state: outcome @ (CallState::Ok | CallState::Error), .. } => (call, *outcome),
        EventKind::InboxItemRaised { id, ask, .. } if ask.kind == ItemKind::UnknownOutcome => (id, CallState::Unknown),
        _ => return None,
    };
    let call = state.calls.get(id).filter(|call| call.started.is_some())?;
    Some((call, server_of(call)?, outcome))
}

pub fn spending<'a>(state: &'a State, event: &Event) -> Option<(&'a Task, Usage)> {
    match &event.kind {
        EventKind::Replied { task, usage, .. } | EventKind::Compacted { task, usage, .. } => {
            Some((state.tasks.get(task)?, *usage))
        }
        _ => None,
    }
}

/// In each of its own steps, the model's time and the longest tool's. Waits for a slot, a child or the operator
/// are not the agent's doing.
pub fn working_time(state: &State, task: &Task) -> Duration {
    let steps = task.steps.iter().skip(task.kept_steps()).map(|step| {
        let calls = step.calls.iter().filter_map(|id| state.calls.get(id)).filter(|call| call.child.is_none());
        let model = step.reply.as_ref().map(|reply| reply.at.since(step.began));
        model.unwrap_or_default() + calls.filter_map(Call::latency).max().unwrap_or_default()
    });
    steps.sum()
}
