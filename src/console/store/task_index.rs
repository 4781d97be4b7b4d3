//! Which tasks are busy, queued or failed, so that a frame does not have to look at every task.

use std::collections::BTreeSet;

use crate::{protocol::*, state::*};

#[derive(Default)]
pub struct TaskIndex {
    busy: BTreeSet<TaskId>,
    failed: BTreeSet<TaskId>,
    queued: BTreeSet<(RunId, TaskId)>,
}

impl TaskIndex {
    /// The tasks with a model request or a call in progress.
    pub fn busy(&self) -> &BTreeSet<TaskId> {
        &self.busy
    }

    pub fn failed(&self) -> &BTreeSet<TaskId> {
        &self.failed
    }

    pub fn queued_in(&self, run: RunId) -> usize {
        self.queued.range((run, TaskId(0))..=(run, TaskId(u32::MAX))).count()
    }

    /// `state` already includes the event.
    pub(super) fn apply(&mut self, event: &Event, state: &State) {
        let id = match &event.kind {
            EventKind::Queued { task }
            | EventKind::WorkerAssigned { task, .. }
            | EventKind::StepBegun { task, .. }
            | EventKind::NodeBegun { task, .. }
            | EventKind::Replied { task, .. }
            | EventKind::Interrupted { task }
            | EventKind::BlockedByOutage { task, .. }
            | EventKind::TaskEnded { task, .. } => Some(*task),
            EventKind::CallStarted { call, .. }
            | EventKind::CallEnded { call, .. }
            | EventKind::InboxItemRaised { id: call, .. } => state.calls.get(call).map(|call| call.task),
            _ => None,
        };
        let Some(task) = id.and_then(|id| state.tasks.get(&id)) else { return };
        let is_busy = task.is_live() && (task.awaits_model() || !task.open.running.is_empty());
        set_membership(&mut self.busy, task.id, is_busy);
        let is_queued = task.is_live() && (task.queued || task.awaits_worker);
        set_membership(&mut self.queued, (task.run, task.id), is_queued);
        if task.has_failed() {
            self.failed.insert(task.id);
        }
    }

    pub(super) fn remove_run(&mut self, run: &Run) {
        for task in &run.tasks {
            self.busy.remove(task);
            self.failed.remove(task);
            self.queued.remove(&(run.id, *task));
        }
    }
}
