//! Takes an ended task's outcome to its parent, or does with a failure what `on_failure` says.

use std::fmt::Write;

use super::summary::status_line;
use crate::{
    config::{OnFailure, OnLimit},
    engine::{Context, call::results::finish_call, history::undo, inbox},
    executor::ToolOutput,
    protocol::*,
    state::{CallPhase, State, Task},
};

const LISTED_ARTIFACTS: usize = 30;
/// A failure travels up as a code and a summary. The rest stays with the task.
const FAILURE_BYTES: usize = 2000;

pub fn notify_parent(cx: &mut Context, id: TaskId) {
    let task = &cx.state.tasks[&id];
    let has_failed = task.state() == TaskState::Failed && task.undo.is_none();
    let on_failure = cx.cluster.agents.get(&*task.agent).map_or(OnFailure::Report, |agent| agent.on_failure);
    if has_failed && on_failure == OnFailure::Rollback && undo::roll_back(cx, id) {
        return;
    }
    let task = &cx.state.tasks[&id];
    // A flow cannot decide on an escalation, so the operator does.
    let parent_can_decide =
        task.parent.is_none_or(|parent| cx.state.tasks[&parent].driver.capabilities().takes_messages);
    let is_held = on_failure == OnFailure::Hold
        || cx.state.breakpoints.contains(&Breakpoint::Failure)
        || (has_escalated(cx, task) && !parent_can_decide);
    match waiting_call(&cx.state, task) {
        Some(call) if has_failed && is_held => inbox::hold_failure(cx, id, Some(call)),
        Some(call) => complete_delegation(cx, id, call),
        None if has_failed && on_failure == OnFailure::Hold => inbox::hold_failure(cx, id, None),
        None => notify_parent_of_background_task(cx, id),
    }
}

pub fn notify_parent_of_background_task(cx: &mut Context, id: TaskId) {
    let Some(parent) = cx.state.tasks[&id].parent.map(|parent| &cx.state.tasks[&cx.state.latest_fork(parent)]) else {
        return;
    };
    if parent.is_live() && parent.driver.capabilities().takes_messages {
        let line = format!("{}. Use subtask to wait for its result.", status_line(&cx.state, id));
        cx.steer(parent.id, Participant::Task(id), &line);
    }
}

/// Whether the task stopped at a limit, and its parent is to decide whether it goes on.
pub fn has_escalated(cx: &Context, task: &Task) -> bool {
    let is_at_limit = task.end.as_ref().and_then(|end| end.code).is_some_and(FailureCode::is_limit);
    is_at_limit && cx.cluster.agents.get(&*task.agent).is_some_and(|agent| agent.on_limit == OnLimit::Escalate)
}

/// The parent's call that waits for this task's result.
pub fn waiting_call(state: &State, task: &Task) -> Option<CallId> {
    task.call.filter(|call| state.calls[call].phase == CallPhase::Delegated && state.calls[call].child == Some(task.id))
}

/// Ends `call` with the outcome of a task that has ended.
pub fn complete_delegation(cx: &mut Context, id: TaskId, call: CallId) {
    let task = &cx.state.tasks[&id];
    let Some(end) = &task.end else { return };
    // A failed read has stopped the journal already.
    let Ok(result) = end.result.as_ref().map(|result| cx.journal.text(result)).transpose() else { return };
    // A stopped task's partial result is what the operator wants its parent to have.
    let failed = end.state == TaskState::Failed || result.is_none();
    let said = end.error.as_deref().into_iter().chain(result.as_deref()).collect::<Vec<_>>().join("\n");
    let mut text = match end.state {
        TaskState::Completed => said,
        TaskState::Canceled => format!("Task {id} was canceled: {said}"),
        _ => {
            let code = end.code.map_or_else(|| "error".into(), |code| code.to_string());
            format!("Task {id} failed ({code}): {}", truncate(&said, FAILURE_BYTES))
        }
    };
    if cx.state.tasks[&cx.state.calls[&call].task].driver.capabilities().takes_messages {
        list_artifacts(&mut text, &cx.state.outputs(id));
        if has_escalated(cx, task) {
            text +=
                &format!("\nYou decide: to have it go on with fresh limits, use subtask (id {id}, action message).");
        }
    }
    if let Some(rollback) = undo::rollback_of(&cx.state, id).and_then(|undo| undo.end.as_ref()) {
        let outcome = rollback.error.as_deref().unwrap_or("All of them were undone.");
        text += &format!("\nIts writes were rolled back. {outcome}");
    }
    finish_call(cx, call, ToolOutput { failed, ..ToolOutput::ok(text) });
}

fn list_artifacts(text: &mut String, artifacts: &[&Artifact]) {
    if !artifacts.is_empty() {
        *text += "\n\nArtifacts (read one with read_artifact):";
    }
    for artifact in artifacts.iter().take(LISTED_ARTIFACTS) {
        let _ = write!(text, "\n- {} {}: {}", artifact.id, artifact.name, artifact.summary);
    }
    if artifacts.len() > LISTED_ARTIFACTS {
        let _ = write!(text, "\n- and {} more", artifacts.len() - LISTED_ARTIFACTS);
    }
}
