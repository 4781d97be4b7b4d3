//! Ends a task as completed, failed, canceled or stopped. Whatever it leaves open is closed first.

use super::{copies::completion, propagate::notify_parent, summary::partial_result};
use crate::{
    engine::{Context, Result, call::results::end_call, history::undo, inbox},
    protocol::*,
    state::{CallPhase, State},
};

const MAX_ERROR_BYTES: usize = 4000;

pub struct TaskOutcome<'a> {
    pub state: TaskState,
    pub result: Option<Payload>,
    pub error: Option<&'a str>,
    pub code: Option<FailureCode>,
    pub cause: Option<EndCause>,
}

impl<'a> TaskOutcome<'a> {
    pub fn canceled(reason: &'a str) -> Self {
        Self { state: TaskState::Canceled, result: None, error: Some(reason), code: None, cause: None }
    }
}

/// A task with a private copy first applies its changes.
pub fn complete(cx: &mut Context, id: TaskId, result: Payload) {
    if !completion::begin_apply(cx, id, &result) {
        complete_now(cx, id, result);
    }
}

pub fn complete_now(cx: &mut Context, id: TaskId, result: Payload) {
    let state = TaskState::Completed;
    finish(cx, id, TaskOutcome { state, result: Some(result), error: None, code: None, cause: None });
}

pub fn fail(cx: &mut Context, id: TaskId, code: FailureCode, error: &str) {
    fail_with_cause(cx, id, code, error, None);
}

pub fn fail_with_cause(cx: &mut Context, id: TaskId, code: FailureCode, error: &str, cause: Option<EndCause>) {
    let result = partial_result(cx, id);
    finish(cx, id, TaskOutcome { state: TaskState::Failed, result, error: Some(error), code: Some(code), cause });
}

pub fn cancel(cx: &mut Context, id: TaskId, reason: &str) {
    finish(cx, id, TaskOutcome::canceled(reason));
}

/// Ends a task and all below it, and tells its parent.
pub fn finish(cx: &mut Context, id: TaskId, outcome: TaskOutcome) {
    end_subtree(cx, id, outcome, &[]);
    notify_parent(cx, id);
}

pub fn cancel_for_operator(cx: &mut Context, id: TaskId) -> Result<String> {
    cx.load_live_task(id)?;
    for task in std::iter::once(id).chain(cx.state.triggered_by(id)) {
        cancel(cx, task, "the operator canceled it");
    }
    Ok(format!("Canceled {id} and all below it."))
}

pub fn stop(cx: &mut Context, id: TaskId) -> Result<String> {
    cx.load_live_task(id)?;
    let result = partial_result(cx, id).unwrap_or_else(|| cx.store_redacted("It had done nothing yet."));
    let stopped = TaskOutcome::canceled("the operator stopped it, and keeps its partial result");
    finish(cx, id, TaskOutcome { result: Some(result), ..stopped });
    Ok(format!("Stopped {id}; what it had so far is its result."))
}

/// Ends a task and cancels all below it, except `kept_children`. It does not tell the parent.
pub fn end_subtree(cx: &mut Context, id: TaskId, outcome: TaskOutcome, kept_children: &[TaskId]) {
    let reason = format!("{id} above it ended");
    for below in live_subtree(&cx.state, id, kept_children).into_iter().skip(1).rev() {
        end_task(cx, below, TaskOutcome::canceled(&reason));
    }
    end_task(cx, id, outcome);
}

/// The task and the live tasks that would end with it, parents first.
pub fn live_subtree(state: &State, id: TaskId, kept_children: &[TaskId]) -> Vec<TaskId> {
    let is_live = |task: &TaskId| state.tasks[task].is_live();
    let children = state.tasks[&id].children.iter().filter(|child| is_live(child) && !kept_children.contains(child));
    std::iter::once(id).chain(children.flat_map(|child| state.subtree(*child)).filter(is_live)).collect()
}

fn end_task(cx: &mut Context, id: TaskId, TaskOutcome { state, result, error, code, cause }: TaskOutcome) {
    for call in cx.state.tasks[&id].open.all() {
        abandon_call(cx, call);
    }
    // Nobody waits any more for the failures of its background children.
    for child in cx.state.tasks[&id].children.clone() {
        inbox::release_held_failure(cx, child);
    }
    let error = error.map(|error| truncate(&cx.secrets.redact(error), MAX_ERROR_BYTES).into());
    cx.emit(id, EventKind::TaskEnded { task: id, state, result, error, code, cause });
    if cx.state.tasks[&id].undo.is_some() {
        undo::on_undo_ended(cx, id);
    }
}

/// Closes a call whose task is ending. The dispatcher aborts it when it sees the event.
fn abandon_call(cx: &mut Context, id: CallId) {
    let call = &cx.state.calls[&id];
    // A call is sent as soon as its start is committed.
    let is_sent = call.started_seq <= cx.journal.committed();
    let is_external = cx.state.tasks[&call.task].driver.capabilities().is_external;
    let may_have_written = call.was_unknown || (call.phase == CallPhase::Running && call.writes && is_sent);
    let text = match call.phase {
        CallPhase::Unknown | CallPhase::Ready | CallPhase::Running
            if may_have_written && undo::is_confined_to_copy(cx, call) =>
        {
            "Canceled before it finished. It may have changed files, but only in the private copy."
        }
        CallPhase::Unknown | CallPhase::Ended(_) => return,
        CallPhase::Running | CallPhase::Question { .. } if call.writes && is_sent => {
            return inbox::raise_unknown(cx, id, "its task ended while it was running");
        }
        CallPhase::Running if is_sent && is_external => "Canceled. The remote agent is asked to stop.",
        CallPhase::Ready | CallPhase::Running if call.was_unknown => {
            return inbox::raise_unknown(cx, id, "its task ended before it could run again");
        }
        CallPhase::Running if is_sent => "Canceled before it finished.",
        CallPhase::Delegated if call.child.is_some_and(|child| cx.state.tasks[&child].is_live()) => {
            "Its task now works for a fork."
        }
        CallPhase::Delegated => "Canceled before its task gave a result.",
        CallPhase::Ready | CallPhase::Running | CallPhase::AwaitingApproval | CallPhase::Question { .. } => {
            "Canceled. It was not run."
        }
    };
    end_call(cx, id, CallState::Canceled, text);
}
