//! Takes an ended task's outcome to its parent, or does with a failure what `on_failure` says.

use super::Engine;
use crate::{
    a2a,
    config::{OnFailure, OnLimit},
    executor::ToolOutput,
    protocol::*,
    state::{CallPhase, Task},
};

impl Engine {
    pub(super) fn report(&mut self, id: TaskId) {
        let task = &self.state.tasks[&id];
        let failed = task.state() == TaskState::Failed && task.undo.is_none();
        let on_failure = self.cluster.agents.get(&*task.agent).map_or(OnFailure::Report, |agent| agent.on_failure);
        if failed && on_failure == OnFailure::Rollback && self.roll_back(id) {
            return;
        }
        let task = &self.state.tasks[&id];
        // A flow cannot decide on an escalation, so the operator does.
        let to_flow = self.has_escalated(task)
            && task.parent.is_some_and(|parent| self.state.tasks[&parent].driver != DriverKind::Model);
        let held = failed
            && (to_flow || on_failure == OnFailure::Hold || self.state.breakpoints.contains(&Breakpoint::Failure));
        match (self.call_awaiting(task), task.parent.map(|parent| self.state.latest_fork(parent))) {
            (Some(call), _) if held => {
                let reason = task.end.as_ref().and_then(|end| end.error.clone()).unwrap_or_default();
                self.raise(call, id, InboxRequest::human_only(ItemKind::HeldFailure, &reason));
            }
            (Some(call), _) => self.deliver(id, call),
            (None, Some(parent))
                if self.state.tasks[&parent].is_live() && self.state.tasks[&parent].driver == DriverKind::Model =>
            {
                let line = format!("{}. Use subtask to wait for its result.", self.status_line(id));
                self.tell(parent, Participant::Task(id), &line);
            }
            (None, _) => {}
        }
    }

    pub(super) fn has_escalated(&self, task: &Task) -> bool {
        let at_limit = task.end.as_ref().and_then(|end| end.code).is_some_and(FailureCode::is_limit);
        at_limit && self.cluster.agents.get(&*task.agent).is_some_and(|agent| agent.on_limit == OnLimit::Escalate)
    }

    pub(super) fn call_awaiting(&self, task: &Task) -> Option<CallId> {
        task.call.filter(|call| {
            self.state.calls[call].phase == CallPhase::Delegated && self.state.calls[call].child == Some(task.id)
        })
    }

    /// Ends `call` with the outcome of a task that has ended.
    pub(super) fn deliver(&mut self, id: TaskId, call: CallId) {
        let task = &self.state.tasks[&id];
        let result = task.end.as_ref().and_then(|end| end.result.as_ref());
        let Ok(result) = result.map(|result| self.journal.text(result)).transpose() else { return };
        // A stopped task's partial result is what the operator wants its parent to have.
        let failed = task.state() == TaskState::Failed || result.is_none();
        let view = a2a::task(&self.state, task, result.as_deref());
        let for_model = self.state.tasks[&self.state.calls[&call].task].driver == DriverKind::Model;
        let mut text = if for_model { a2a::report(&view) } else { a2a::outcome(&view) };
        if for_model && self.has_escalated(task) {
            text +=
                &format!("\nYou decide: to have it go on with fresh limits, use subtask (id {id}, action message).");
        }
        if let Some(undone) = self.rollback_of(id).and_then(|undo| undo.end.as_ref()) {
            let how = undone.error.as_deref().unwrap_or("All of them were undone.");
            text += &format!("\nIts writes were rolled back. {how}");
        }
        self.finish_call(call, ToolOutput { failed, ..ToolOutput::ok(text) });
    }
}
