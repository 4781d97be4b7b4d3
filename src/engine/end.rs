//! Ends a task: completed, failed, canceled or stopped. Whatever it leaves open is closed first.

use super::{Engine, Result};
use crate::{protocol::*, state::CallPhase};

pub struct Ending<'a> {
    pub state: TaskState,
    pub result: Option<Payload>,
    pub error: Option<&'a str>,
    pub code: Option<FailureCode>,
    /// Live children that go on without it.
    pub spared: &'a [TaskId],
}

impl<'a> Ending<'a> {
    pub fn canceled(why: &'a str) -> Self {
        Self { state: TaskState::Canceled, result: None, error: Some(why), code: None, spared: &[] }
    }
}

impl Engine {
    pub(super) fn complete(&mut self, id: TaskId, result: Payload) {
        self.end_task(
            id,
            Ending { state: TaskState::Completed, result: Some(result), error: None, code: None, spared: &[] },
        );
        self.report(id);
    }

    pub(super) fn fail(&mut self, id: TaskId, code: FailureCode, error: &str) {
        let result = self.partial_result(id);
        self.end_task(
            id,
            Ending { state: TaskState::Failed, result, error: Some(error), code: Some(code), spared: &[] },
        );
        self.report(id);
    }

    pub(super) fn cancel(&mut self, id: TaskId, why: &str) {
        self.end_task(id, Ending::canceled(why));
        self.report(id);
    }

    pub(super) fn cancel_for_operator(&mut self, id: TaskId) -> Result<String> {
        self.recall_live(id)?;
        for task in std::iter::once(id).chain(self.state.triggered_by(id)) {
            self.cancel(task, "the operator canceled it");
        }
        Ok(format!("Canceled {id} and all below it."))
    }

    pub(super) fn stop(&mut self, id: TaskId) -> Result<String> {
        self.recall_live(id)?;
        let result = self.partial_result(id).unwrap_or_else(|| self.take_in("It had done nothing yet."));
        let stopped = Ending::canceled("the operator stopped it, and keeps its partial result");
        self.end_task(id, Ending { result: Some(result), ..stopped });
        self.report(id);
        Ok(format!("Stopped {id}; what it had so far is its result."))
    }

    /// Does not tell the parent.
    pub(super) fn end_task(&mut self, id: TaskId, ending: Ending) {
        let why = format!("{id} above it ended");
        for below in self.doomed_with(id, ending.spared).into_iter().skip(1).rev() {
            self.close_task(below, Ending::canceled(&why));
        }
        self.close_task(id, ending);
    }

    /// The task and the live tasks that would end with it, parents first.
    pub(super) fn doomed_with(&self, id: TaskId, spared: &[TaskId]) -> Vec<TaskId> {
        let children = self.state.tasks[&id]
            .children
            .iter()
            .filter(|child| self.state.tasks[child].is_live() && !spared.contains(child));
        let below =
            children.flat_map(|child| self.state.subtree(*child)).filter(|task| self.state.tasks[task].is_live());
        std::iter::once(id).chain(below).collect()
    }

    fn close_task(&mut self, id: TaskId, ending: Ending) {
        self.stop_remote(id);
        for call in self.state.tasks[&id].open.all() {
            self.abandon(call);
        }
        let error = ending.error.map(|error| truncate(&self.secrets.redact(error), 4000).into());
        self.emit(
            id,
            EventKind::TaskEnded { task: id, state: ending.state, result: ending.result, error, code: ending.code },
        );
        self.unseat(id);
        self.halted.remove(&id);
        if self.state.tasks[&id].trigger_depth > 0 {
            self.reactions.ended(&self.state.tasks[&id]);
        }
        if self.state.tasks[&id].undo.is_some() {
            self.after_undo(id);
        }
    }

    /// Closes a call whose task is ending.
    fn abandon(&mut self, id: CallId) {
        let sent = self.ground(id);
        let call = &self.state.calls[&id];
        match call.phase {
            CallPhase::Unknown | CallPhase::Ended(_) => {}
            CallPhase::Running | CallPhase::Question { .. } if call.writes && sent => {
                self.raise_unknown(id, "its task ended while it was running")
            }
            CallPhase::Ready | CallPhase::Running if call.was_unknown => {
                self.raise_unknown(id, "its task ended before it could run again")
            }
            CallPhase::Running if sent => self.end_call(id, CallState::Canceled, "Canceled before it finished."),
            CallPhase::Delegated => {
                let left_at_work = call.child.is_some_and(|child| self.state.tasks[&child].is_live());
                let text = if left_at_work {
                    "Its task now works for a fork."
                } else {
                    "Canceled before its task gave a result."
                };
                self.end_call(id, CallState::Canceled, text);
            }
            CallPhase::Ready | CallPhase::Running | CallPhase::AwaitingApproval | CallPhase::Question { .. } => {
                self.end_call(id, CallState::Canceled, "Canceled. It was not run.")
            }
        }
    }
}
