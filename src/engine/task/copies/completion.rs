//! A task with a private copy completes only after its call of `apply_changes`. This opens that call, and acts on its end.

use crate::{
    engine::{
        Context,
        call::results::{NewArtifact, end_call, publish},
        step::new_call,
        task::end,
    },
    protocol::*,
    state::{Call, State, Task},
};

/// Opens the call for a task that is about to complete. False if it should complete now.
pub fn begin_apply(cx: &mut Context, id: TaskId, result: &Payload) -> bool {
    let task = &cx.state.tasks[&id];
    // A task may have worked in its copy before the first snapshot was done, unless it is a fork.
    if !task.is_isolated || (task.copy.is_none() && task.fork.is_some()) {
        return false;
    }
    // A background command or an external agent may have written since the copy was last recorded.
    if task.copy.is_none_or(|copy| copy.base == copy.files)
        && !task.driver.capabilities().has_own_model
        && !cx.state.calls_under(task.calls()).iter().any(|call| cx.state.calls[call].writes)
    {
        return false;
    }
    let has_finished =
        task.steps.last().is_some_and(|step| step.is_answer() || (step.node.is_some() && task.limit.is_none()));
    if !has_finished || !task.open.is_empty() {
        cx.warn(id, &format!("It was cut short, so its changes were not applied. `flightdeck diff {id}` prints them."));
        return false;
    }
    let call = new_call(cx, APPLY_CHANGES, "{}");
    cx.emit(id, EventKind::ApplyBegun { task: id, call, result: result.clone() });
    true
}

/// Whether the engine made this call. A model or a flow that names the tool is refused like any unknown tool.
pub fn is_engine_call(state: &State, call: &Call) -> bool {
    let is_latest = state.tasks[&call.task].applying.as_ref().is_some_and(|applying| applying.0 == call.id);
    is_latest || (call.applies_changes() && call.undoes.is_some())
}

pub fn can_send_back(task: &Task) -> bool {
    task.driver.capabilities().takes_messages && task.limit.is_none() && task.is_live()
}

/// Ends the call unapplied, and has its agent go on with this message.
pub fn send_back(cx: &mut Context, call: CallId, state: CallState, from: Participant, text: &str) {
    cx.steer(cx.state.calls[&call].task, from, text);
    end_call(cx, call, state, text);
}

pub(super) fn on_apply_ended(cx: &mut Context, id: CallId) {
    let call = &cx.state.calls[&id];
    let task = &cx.state.tasks[&call.task];
    let Some((_, result)) = task.applying.as_deref().filter(|applying| applying.0 == id && task.is_live()).cloned()
    else {
        return;
    };
    if !call.succeeded() && can_send_back(task) && !task.pending_messages.is_empty() {
        return;
    }
    let Some(Ok(text)) = call.output.as_ref().map(|output| cx.journal.text(&output.text)) else { return };
    let (task_id, state, changes) = (task.id, call.state(), call.changes.clone());
    let failed_check = changes.as_ref().and_then(|changes| changes.check.as_ref()).filter(|check| !check.passed);
    let note = match (state, failed_check) {
        (CallState::Ok, Some(check)) => Some(format!("{text} The check `{}` failed.", check.command)),
        (CallState::Ok, None) => call.proposed.as_ref().map(|_| text.to_string()),
        _ => Some(format!("The changes were not applied: {text} `flightdeck diff {task_id}` prints them.")),
    };
    let takes_note = task.driver.capabilities().takes_messages
        && cx.cluster.agents.get(&*task.agent).is_some_and(|agent| !agent.has_json_output());
    // What a parent has taken into its own copy is in the parent's patch.
    if (!call.succeeded() || cx.state.copy_for(call).is_none())
        && let Some(changes) = &changes
        && !(call.succeeded() && changes.paths.is_empty())
    {
        let (name, summary) = (&format!("changes-{task_id}.patch"), &describe(changes));
        let content = changes.patch.clone();
        publish(cx, id, NewArtifact { name, media_type: "text/x-diff", summary, content, auxiliary: false });
    }
    match (note, cx.journal.text(&result)) {
        (Some(note), _) if state == CallState::Error => end::fail(cx, task_id, FailureCode::Call, &note),
        (Some(note), Ok(answer)) if takes_note => {
            let result = cx.store_redacted(&format!("{answer}\n\n[{note}]"));
            end::complete_now(cx, task_id, result);
        }
        (note, _) => {
            if let Some(note) = note {
                cx.warn(task_id, &note);
            }
            end::complete_now(cx, task_id, result);
        }
    }
}

/// For example, `2 files (+10 -3)`.
pub fn describe(changes: &ProposedChanges) -> String {
    format!("{} (+{} -{})", pluralize(changes.paths.len(), "file"), changes.added, changes.removed)
}
