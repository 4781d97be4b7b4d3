//! Pausing, single-stepping and breakpoints. A paused task begins no step and starts no call.

use std::collections::HashSet;

use crate::{
    config::Globs,
    engine::{Context, Result, refuse},
    protocol::*,
    state::Call,
};

pub fn pause(cx: &mut Context, task: Option<TaskId>) -> Result<String> {
    for id in targets(cx, task, true)? {
        cx.emit(id, EventKind::Paused { task: id, alone: false, reason: None });
        cx.outbox.woken.extend(cx.state.subtree(id));
    }
    Ok(task.map_or_else(|| "Pausing the cluster.".into(), |id| format!("Pausing {id} and all below it.")))
}

pub fn unpause(cx: &mut Context, task: Option<TaskId>) -> Result<String> {
    for id in targets(cx, task, false)? {
        cx.emit(id, EventKind::Continued { task: id });
        cx.outbox.woken.extend(cx.state.subtree(id));
    }
    Ok(task.map_or_else(|| "The cluster goes on.".into(), |id| format!("{id} and all below it go on.")))
}

/// The named task and those that it triggered. With none named, all root tasks, and the cluster is set to `paused` too.
fn targets(cx: &mut Context, task: Option<TaskId>, paused: bool) -> Result<Vec<TaskId>> {
    if let Some(id) = task {
        cx.load_live_task(id)?;
        return Ok(std::iter::once(id).chain(cx.state.triggered_by(id)).collect());
    }
    if cx.state.paused != paused {
        cx.record(None, EventKind::ClusterPaused { paused });
    }
    Ok(cx.state.tasks.values().filter(|task| task.is_live() && task.parent.is_none()).map(|task| task.id).collect())
}

pub fn single_step(cx: &mut Context, id: TaskId) -> Result<String> {
    cx.load_live_task(id)?;
    cx.emit(id, EventKind::Stepped { task: id });
    Ok(format!("{id} takes one step, and pauses."))
}

pub fn set_breakpoint(cx: &mut Context, breakpoint: Breakpoint) -> Result<String> {
    if cx.secrets.found_in(breakpoint.to_string().as_bytes()) {
        return refuse("the breakpoint holds a secret");
    }
    if let Breakpoint::Agent(pattern) | Breakpoint::Tool(pattern) = &breakpoint {
        let glob = Globs::one(pattern).map_err(EngineError::Invalid)?;
        if matches!(breakpoint, Breakpoint::Agent(_)) && !cx.cluster.agents.keys().any(|name| glob.matches(name)) {
            cx.cluster.agent(pattern).map_err(EngineError::Invalid)?;
        }
    }
    let message = format!("Breakpoint on {breakpoint}.");
    if !cx.state.breakpoints.contains(&breakpoint) {
        cx.record(None, EventKind::BreakpointSet { breakpoint });
    }
    Ok(message)
}

pub fn clear_breakpoint(cx: &mut Context, breakpoint: Breakpoint) -> Result<String> {
    if !cx.state.breakpoints.contains(&breakpoint) {
        return refuse(format!("there is no breakpoint on {breakpoint}"));
    }
    let message = format!("Cleared the breakpoint on {breakpoint}.");
    cx.record(None, EventKind::BreakpointCleared { breakpoint });
    Ok(message)
}

pub fn break_at_task(cx: &mut Context, id: TaskId) {
    if cx.state.paused && cx.state.tasks[&id].pause.is_none() {
        cx.emit(id, EventKind::Paused { task: id, alone: true, reason: None });
    }
    let agent = cx.state.tasks[&id].agent.clone();
    break_if(cx, id, |breakpoint| matches!(breakpoint, Breakpoint::Agent(glob) if fits(glob, &agent)));
}

pub fn break_at_calls(cx: &mut Context, id: TaskId, calls: &[CallId]) {
    if !cx.state.breakpoints.is_empty() {
        let tools: HashSet<Text> = calls.iter().map(|call| cx.state.calls[call].tool.clone()).collect();
        let names_one = |glob: &str| tools.iter().any(|tool| fits(glob, tool));
        break_if(cx, id, |breakpoint| matches!(breakpoint, Breakpoint::Tool(glob) if names_one(glob)));
    }
}

/// A failed delegation is left out, since its task has been held in the inbox already.
pub fn break_at_failure(cx: &mut Context, call: CallId) {
    let Call { task, child, .. } = cx.state.calls[&call];
    if child.is_none() && cx.state.tasks[&task].is_live() {
        break_if(cx, task, |breakpoint| *breakpoint == Breakpoint::Failure);
    }
}

fn break_if(cx: &mut Context, id: TaskId, is_hit: impl Fn(&Breakpoint) -> bool) {
    if let Some(breakpoint) = cx.state.breakpoints.iter().find(|breakpoint| is_hit(breakpoint)) {
        let reason = Some(format!("breakpoint on {breakpoint}").into());
        cx.emit(id, EventKind::Paused { task: id, alone: true, reason });
    }
}

fn fits(glob: &str, name: &str) -> bool {
    Globs::one(glob).is_ok_and(|glob| glob.matches(name))
}
