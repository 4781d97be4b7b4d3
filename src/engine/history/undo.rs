//! Starts an undo. It is a task of its own in the same run, so its calls pass the gate like any other.

use std::{cmp::Reverse, collections::HashSet};

use crate::{
    drivers::undo::compensation,
    engine::{
        Context, Result, refuse,
        task::{copies::completion, create::create_task, propagate::notify_parent},
    },
    protocol::*,
    sandbox::can_enforce_read_only,
    shell::SHELL_TOOL,
    state::{Call, State, Task},
};

/// The writes of every attempt at a task, and of all below them.
pub fn plan(cx: &mut Context, id: TaskId) -> Result<Vec<WriteSummary>> {
    cx.load_task(id)?;
    Ok(writes_among(cx, cx.state.calls_under(cx.state.attempts(id).flat_map(Task::calls))))
}

/// The calls that have changed something, newest first.
pub fn writes_among(cx: &Context, calls: impl IntoIterator<Item = CallId>) -> Vec<WriteSummary> {
    let mut writes: Vec<&Call> = calls.into_iter().map(|id| &cx.state.calls[&id]).collect();
    // A write to a private copy goes with that copy, when its owner is rewound or has ended.
    let tasks: HashSet<TaskId> = writes.iter().map(|call| call.task).collect();
    let goes_with_copy = |call: &Call| {
        (call.stays_in_workspace() || is_confined_command(cx, call))
            && cx.state.copy_for(call).is_some_and(|owner| tasks.contains(&owner) || !cx.state.tasks[&owner].is_live())
    };
    writes.retain(|call| {
        call.has_effect() && call.undoes.is_none() && !call.wrote_same_content() && !goes_with_copy(call)
    });
    writes.sort_by_key(|call| Reverse(call.started_seq));
    let describe = |call: &Call| WriteSummary {
        call: call.id,
        task: call.task,
        tool: call.tool.clone(),
        summary: match &call.changes {
            Some(changes) => format!("the changes to {}", completion::describe(changes)),
            None => summary_line(call.arguments.preview(), 100),
        },
        blocker: compensation(cx.task_view(call.task), call).err(),
    };
    writes.into_iter().map(describe).collect()
}

/// Whether the call could change nothing but a private copy.
pub fn is_confined_to_copy(cx: &Context, call: &Call) -> bool {
    if &*call.tool == SHELL_TOOL {
        return is_confined_command(cx, call);
    }
    call.stays_in_workspace() && !call.applies_changes() && cx.state.copy_for(call).is_some()
}

/// Whether this is a command that could reach nothing outside its workspace, even though a person decided on it.
fn is_confined_command(cx: &Context, call: &Call) -> bool {
    if &*call.tool != SHELL_TOOL || call.external.is_some() || cx.state.copy_for(call).is_none() {
        return false;
    }
    let Ok(arguments) = cx.journal.json(&call.arguments) else { return false };
    let shell = &cx.cluster.shell;
    let has_network = arguments["network"] == true || shell.network || !shell.ports.is_empty();
    // A copy has a repository of its own only if all of the repository is inside the workspace.
    let workspace = cx.state.own_workspace(call.task).unwrap_or(&cx.cluster.workspace);
    let opens_real_repository =
        (arguments["git"] == true || arguments["unlock"] == true) && !workspace.join(".git").is_dir();
    !has_network && !opens_real_repository && can_enforce_read_only()
}

fn blockers(writes: &[WriteSummary]) -> impl Iterator<Item = String> {
    writes.iter().filter_map(|write| {
        Some(format!("{} {} cannot be undone: {}", write.call, write.tool, write.blocker.as_ref()?))
    })
}

pub fn undo(cx: &mut Context, id: TaskId) -> Result<CommandOutput> {
    if cx.load_task(id)?.undo.is_some() {
        return refuse(format!("{id} is itself an undo"));
    }
    refuse_during_undo(&cx.state, id)?;
    let writes = plan(cx, id)?;
    let blocked: String = blockers(&writes).map(|line| format!("\n{line}")).collect();
    let task = start_undo(cx, id, &writes, false);
    let message = match task {
        Some(task) => format!("{task} undoes the writes of {id}, newest first.{blocked}"),
        None if writes.is_empty() => format!("{id} has no writes left to undo."),
        None => return refuse(format!("none of the writes of {id} can be undone.{blocked}")),
    };
    Ok(CommandOutput { task, message })
}

/// Two undos at once could take the same write back twice.
pub fn refuse_during_undo(state: &State, id: TaskId) -> Result {
    match undos_in(state, state.tasks[&id].run).find(|undo| undo.is_live()) {
        Some(undo) => refuse(format!("the undo {} has not finished; let it, or cancel it", undo.id)),
        None => Ok(()),
    }
}

/// Starts the rollback of a failed task, unless it has had one. True while one is under way.
pub fn roll_back(cx: &mut Context, id: TaskId) -> bool {
    match rollback_of(&cx.state, id) {
        Some(undo) => undo.is_live(),
        None => plan(cx, id).is_ok_and(|writes| start_undo(cx, id, &writes, true).is_some()),
    }
}

pub fn rollback_of(state: &State, id: TaskId) -> Option<&Task> {
    undos_in(state, state.tasks[&id].run)
        .find(|task| task.undo.as_ref().is_some_and(|job| job.rollback && job.of == id))
}

fn undos_in(state: &State, run: RunId) -> impl DoubleEndedIterator<Item = &Task> {
    state.runs[&run].undos.iter().map(|id| &state.tasks[id])
}

/// `None` if none of the writes can be undone.
pub fn start_undo(cx: &mut Context, of: TaskId, writes: &[WriteSummary], rollback: bool) -> Option<TaskId> {
    for line in blockers(writes) {
        cx.warn(of, &line);
    }
    let calls: Vec<CallId> = writes.iter().filter(|write| write.blocker.is_none()).map(|write| write.call).collect();
    if calls.is_empty() {
        return None;
    }
    let (run, agent) = (cx.state.tasks[&of].run, cx.state.tasks[&of].agent.clone());
    let after = undos_in(&cx.state, run).rfind(|undo| undo.is_live()).map(|undo| undo.id);
    let description = cx.store_redacted(&format!("Undo {} of {of}", pluralize(calls.len(), "write")));
    let new = NewTask::new(cx.ids().task.advance(), None, agent, DriverKind::Undo, description);
    Some(create_task(cx, run, NewTask { undo: Some(UndoJob { of, calls, rollback }), after, ..new }))
}

/// Wakes the tasks that waited for an undo, and tells a task that is still at work what was taken back.
pub fn on_undo_ended(cx: &mut Context, id: TaskId) {
    let undo = &cx.state.tasks[&id];
    let Some(&UndoJob { of, rollback, .. }) = undo.undo.as_deref() else { return };
    cx.outbox.woken.extend(cx.state.runs[&undo.run].tasks.iter().filter(|task| cx.state.tasks[task].after == Some(id)));
    let undone = &cx.state.tasks[&of];
    if rollback && undone.replaced_by.is_none() {
        notify_parent(cx, of);
    } else if undone.is_live() {
        report_undone_writes(cx, of);
    }
}

/// A model believes that the writes in its history stand, unless it is told otherwise.
pub fn report_undone_writes(cx: &mut Context, id: TaskId) {
    let task = &cx.state.tasks[&id];
    let calls = cx.state.calls_under(task.calls()).into_iter().map(|call| &cx.state.calls[&call]);
    let describe = |call: &Call| format!("\n- {} {}", call.tool, summary_line(call.arguments.preview(), 100));
    let undone: String = calls.filter(|call| call.undone_by.is_some()).map(describe).collect();
    if task.driver.capabilities().takes_messages && !undone.is_empty() {
        cx.steer(id, Participant::Engine, &format!("These earlier writes have been undone:{undone}"));
    }
}
