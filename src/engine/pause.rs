//! Pausing, single-stepping and breakpoints. A paused task begins no step and starts no call.

use super::{Engine, Result, refuse};
use crate::{config::Globs, protocol::*};

impl Engine {
    pub(super) fn pause(&mut self, task: Option<TaskId>) -> Result<String> {
        for id in self.tops(task, true)? {
            self.emit(id, EventKind::Paused { task: id, alone: false, reason: None });
            self.awake.extend(self.state.subtree(id));
        }
        Ok(task.map_or_else(|| "Pausing the cluster.".into(), |id| format!("Pausing {id} and all below it.")))
    }

    pub(super) fn unpause(&mut self, task: Option<TaskId>) -> Result<String> {
        for id in self.tops(task, false)? {
            self.emit(id, EventKind::Continued { task: id });
            self.awake.extend(self.state.subtree(id));
        }
        Ok(task.map_or_else(|| "The cluster goes on.".into(), |id| format!("{id} and all below it go on.")))
    }

    /// The task that was named, or else every task that has no parent, with the cluster itself set to `paused`.
    fn tops(&mut self, task: Option<TaskId>, paused: bool) -> Result<Vec<TaskId>> {
        if let Some(id) = task {
            self.recall_live(id)?;
            return Ok(std::iter::once(id).chain(self.state.triggered_by(id)).collect());
        }
        if self.state.paused != paused {
            self.record(None, EventKind::ClusterPaused { paused });
        }
        Ok(self
            .state
            .tasks
            .values()
            .filter(|task| task.is_live() && task.parent.is_none())
            .map(|task| task.id)
            .collect())
    }

    pub(super) fn single_step(&mut self, id: TaskId) -> Result<String> {
        self.recall_live(id)?;
        self.emit(id, EventKind::Stepped { task: id });
        Ok(format!("{id} takes one step, and pauses."))
    }

    pub(super) fn set_breakpoint(&mut self, breakpoint: Breakpoint) -> Result<String> {
        if self.secrets.found_in(breakpoint.to_string().as_bytes()) {
            return refuse("the breakpoint holds a secret");
        }
        if let Breakpoint::Agent(glob) | Breakpoint::Tool(glob) = &breakpoint {
            let glob = Globs::one(glob).map_err(EngineError::Invalid)?;
            if matches!(breakpoint, Breakpoint::Agent(_)) && !self.cluster.agents.keys().any(|name| glob.matches(name))
            {
                self.cluster.agent(&glob.patterns()[0]).map_err(EngineError::Invalid)?;
            }
        }
        let message = format!("Breakpoint on {breakpoint}.");
        if !self.state.breakpoints.contains(&breakpoint) {
            self.record(None, EventKind::BreakpointSet { breakpoint });
        }
        Ok(message)
    }

    pub(super) fn clear_breakpoint(&mut self, breakpoint: Breakpoint) -> Result<String> {
        if !self.state.breakpoints.contains(&breakpoint) {
            return refuse(format!("there is no breakpoint on {breakpoint}"));
        }
        let message = format!("Cleared the breakpoint on {breakpoint}.");
        self.record(None, EventKind::BreakpointCleared { breakpoint });
        Ok(message)
    }

    pub(super) fn break_at_task(&mut self, id: TaskId) {
        let task = &self.state.tasks[&id];
        if self.state.paused && task.pause.is_none() {
            self.emit(id, EventKind::Paused { task: id, alone: true, reason: None });
        }
        let agent = self.state.tasks[&id].agent.clone();
        self.break_if(id, |breakpoint| matches!(breakpoint, Breakpoint::Agent(glob) if fits(glob, &agent)));
    }

    pub(super) fn break_at_calls(&mut self, id: TaskId, calls: &[CallId]) {
        if !self.state.breakpoints.is_empty() {
            let tools: std::collections::HashSet<Text> =
                calls.iter().map(|call| self.state.calls[call].tool.clone()).collect();
            self.break_if(
                id,
                |breakpoint| matches!(breakpoint, Breakpoint::Tool(glob) if tools.iter().any(|tool| fits(glob, tool))),
            );
        }
    }

    /// A failed delegation has been held in the inbox already.
    pub(super) fn break_at_failure(&mut self, call: CallId) {
        let call = &self.state.calls[&call];
        if call.child.is_none() && self.state.tasks[&call.task].is_live() {
            self.break_if(call.task, |breakpoint| *breakpoint == Breakpoint::Failure);
        }
    }

    fn break_if(&mut self, id: TaskId, hit: impl Fn(&Breakpoint) -> bool) {
        if let Some(breakpoint) = self.state.breakpoints.iter().find(|breakpoint| hit(breakpoint)) {
            let reason = Some(format!("breakpoint on {breakpoint}").into());
            self.emit(id, EventKind::Paused { task: id, alone: true, reason });
        }
    }
}

fn fits(glob: &str, name: &str) -> bool {
    Globs::one(glob).is_ok_and(|glob| glob.matches(name))
}
