//! What a test's engine takes from a recording, apart from tool results: the run's starting files, the operator's
//! messages, and offline the model's window and the outcome of `apply_changes`.

use std::sync::Arc;

use super::{Result, call::results::end_call, context::Context, refuse, scheduler::RunTracker, task::create};
use crate::{
    config::Agent,
    gate::{Gate, PermissionDecision},
    protocol::*,
    recording::Playback,
};

/// Starts the run of a playback that the test has prepared.
pub fn start_run(
    cx: &mut Context,
    runs: &mut RunTracker,
    key: u64,
    prompt: &str,
    agent: String,
) -> Result<CommandOutput> {
    let Some(playbacks) = cx.playbacks.clone() else { return refuse("only the engine of a test runs recordings") };
    // The playback must be known when the run's first event is made, so this looks ahead at the run's id.
    let run = { cx.ids().task }.advance();
    let Some(playback) = playbacks.assign(key, run) else { return refuse("the test has no such recording") };
    let started = create::start_run(cx, runs, prompt, Some(agent)).inspect_err(|_| playbacks.remove(run))?;
    if let Some(state) = playback.starting_copy {
        cx.emit(run, EventKind::CopyRecorded { task: run, state });
    }
    Ok(started)
}

/// The playback of the task's run, once it has been told which recorded task this one stands for.
fn playback_for(cx: &Context, id: TaskId) -> Option<Arc<Playback>> {
    let task = &cx.state.tasks[&id];
    let playback = cx.playbacks.as_ref()?.get(task.run)?;
    if playback.recorded_task(id).is_none() {
        playback.find_task(id, &task.agent, &cx.journal.text(&task.description).ok()?)?;
    }
    Some(playback)
}

/// Offline, a task has the window that it had in the recording, where the model's server may have been asked for it.
pub fn recorded_window(cx: &Context, id: TaskId) -> Option<u64> {
    if !cx.is_offline_test() {
        return None;
    }
    Some(playback_for(cx, id)?.recorded_task(id)?.step(1)?.window).filter(|window| *window > 0)
}

/// Sends the task what the operator wrote to it at this point of the recording.
pub fn repeat_messages(cx: &mut Context, id: TaskId) {
    let Some(playback) = playback_for(cx, id) else { return };
    let steps = &cx.state.tasks[&id].steps;
    let (next, has_answered) = (steps.len() as u32 + 1, steps.last().is_some_and(|step| step.is_answer()));
    for text in playback.take_messages(id, next, has_answered, cx.is_offline_test()) {
        cx.steer(id, Participant::Operator, &text);
    }
}

/// Offline, no file is touched, so a task's private copy exists only in the journal.
pub fn record_empty_copy(cx: &mut Context, id: TaskId) {
    if !cx.is_offline_test() {
        return;
    }
    let task = &cx.state.tasks[&id];
    if task.is_isolated && task.copy.is_none() {
        let empty = Hash::of(b"");
        cx.emit(id, EventKind::CopyRecorded { task: id, state: CopyState { base: empty, files: empty } });
    }
}

/// Offline, gives a call of `apply_changes` the changes, the check and the outcome that it had in the recording.
pub fn repeat_apply(cx: &mut Context, gate: &mut Gate, agent: &Agent, id: CallId) -> Result {
    let (task, step) = (cx.state.calls[&id].task, cx.state.calls[&id].step);
    cx.emit(task, EventKind::CallStarted { call: id, writes: false });
    let Some(playback) = playback_for(cx, task) else {
        end_call(cx, id, CallState::Error, "The recording has no such task.");
        return Ok(());
    };
    let Some(recorded) = playback.recorded_apply(task, step) else {
        playback.fail(task, step, "it has changes to apply, and had none in the recording".into());
        end_call(cx, id, CallState::Error, "The recording does not have them.");
        return Ok(());
    };
    let text = |payload: &Payload| playback.recording.text(payload);
    if let Some(changes) = &recorded.changes {
        let mut changes = ProposedChanges { patch: cx.journal.store(&text(&changes.patch)?), ..(**changes).clone() };
        if let Some(check) = &mut changes.check {
            check.output = cx.journal.store(&text(&check.output)?);
            if agent.check.as_deref().map(|command| cx.secrets.redact(command)).as_deref() != Some(&check.command) {
                playback.fail(task, step, format!("its check is no longer `{}`", check.command));
            }
        }
        let changes = Arc::new(changes);
        cx.emit(task, EventKind::ChangesProposed { call: id, changes: changes.clone() });
        if let PermissionDecision::Refuse(reason) = gate.authorize_changes(&cx.state, &cx.state.calls[&id], &changes) {
            end_call(cx, id, CallState::Denied, &reason);
            return Ok(());
        }
    }
    for (from, message) in playback.messages_after_apply(task, step) {
        cx.steer(task, from, &message);
    }
    let output = recorded.output.as_ref().map(|output| text(&output.text)).transpose()?;
    end_call(cx, id, recorded.state(), &output.unwrap_or_default());
    Ok(())
}
