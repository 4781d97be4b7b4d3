//! What a test's engine takes from a recording: the run's starting files, tool results, the operator's messages, and
//! offline the model's window and the outcome of `apply_changes`. The only writes that it sends go to a throwaway copy.

use std::sync::Arc;

use tokio::task::AbortHandle;

use super::{Backends, Context, Input, OutgoingCall, Result, call::results::end_call, refuse, task::create};
use crate::{
    config::Agent,
    drivers::CallEvent,
    executor::{AuthorizedCall, CallOutcome, ToolOutput, execute},
    gate::{Gate, GateDecision, bundled_tool},
    protocol::*,
    recording::{CallKey, Playback, PlayedCall},
    sandbox::can_enforce_read_only,
    shell::SHELL_TOOL,
    state::Call,
};

/// Starts the run of a playback that the test has prepared.
pub fn start_run(cx: &mut Context, key: u64, prompt: &str, agent: String) -> Result<CommandOutput> {
    let Some(playbacks) = cx.playbacks.clone() else { return refuse("only the engine of a test runs recordings") };
    // The playback must be known when the run's first event is made, so this looks ahead at the run's id.
    let run = { cx.ids().task }.advance();
    let Some(playback) = playbacks.assign(key, run) else { return refuse("the test has no such recording") };
    let started = create::start_run(cx, prompt, Some(agent)).inspect_err(|_| playbacks.remove(run))?;
    if let Some(state) = playback.starting_copy {
        cx.emit(run, EventKind::CopyRecorded { task: run, state });
    }
    Ok(started)
}

/// Answers a call from the run's recording, or runs it if the recording says so.
pub fn answer_call(cx: &Context, backends: &Backends, call: &Call, outgoing: OutgoingCall) -> AbortHandle {
    let local = match outgoing {
        OutgoingCall::Tool(authorized, None) => Some(authorized),
        OutgoingCall::Tool(_, Some(_)) | OutgoingCall::Driver { .. } => None,
    };
    let played = PlayedCall {
        task: call.task,
        step: call.step,
        key: CallKey::new(&call.tool, cx.journal.json(&call.arguments).unwrap_or_default()),
        is_read: local.as_ref().is_some_and(|local| !local.target.writes()),
        needed_approval: call.decided_by.is_some(),
        stays_in_copy: local.as_ref().is_some_and(|local| stays_in_copy(cx, backends, call, local)),
    };
    let output = match cx.playbacks.as_ref().and_then(|all| all.get(cx.state.tasks[&call.task].run)) {
        Some(playback) => playback.result(&played),
        None => Some(ToolOutput::error("Not run: this run has no recording.")),
    };
    let (call, host, secrets) = (call.id, backends.executor.host.clone(), cx.secrets.clone());
    cx.spawn(async move {
        let outcome = match (output, local) {
            (None, Some(authorized)) => execute(&host, &secrets, authorized, |_, _| {}).await,
            (output, _) => CallOutcome::Returned(output.unwrap_or_default()),
        };
        Input::Call(CallEvent::Finished { call, outcome })
    })
}

/// Whether the call can reach nothing but a private copy. No person has seen a call that the test approved, so such a
/// call may change a file there, but may not read one or run a command.
fn stays_in_copy(cx: &Context, backends: &Backends, call: &Call, authorized: &AuthorizedCall) -> bool {
    let root = authorized.grant.root.as_deref();
    let is_in_copy = root.is_some_and(|root| backends.executor.copies.owner_of(root).is_some());
    if !is_in_copy || bundled_tool(&call.tool).is_none() || authorized.grant.by_person {
        return false;
    }
    if *call.tool != *SHELL_TOOL {
        return call.decided_by.is_none() || authorized.target.writes();
    }
    let shell = &cx.cluster.shell;
    let asks_for_network = authorized.arguments.get("network").is_some_and(|network| *network == true);
    let has_network = asks_for_network || shell.network || !shell.ports.is_empty();
    call.decided_by.is_none() && can_enforce_read_only() && !(has_network && authorized.target.writes())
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
        if let GateDecision::Refuse(_, reason) = gate.authorize_changes(&cx.state, &cx.state.calls[&id], &changes) {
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
