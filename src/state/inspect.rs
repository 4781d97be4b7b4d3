//! Lookups for showing a task and its steps. The console and the CLI share these.

use std::collections::BTreeSet;

use super::{Call, State, Step, Task};
use crate::protocol::*;

impl State {
    /// Looks up each id, and skips those that are not loaded.
    pub fn get_tasks<'a>(&self, ids: impl IntoIterator<Item = &'a TaskId>) -> impl Iterator<Item = &Task> {
        ids.into_iter().filter_map(|id| self.tasks.get(id))
    }

    /// Looks up each id, and skips those that are not loaded.
    pub fn get_calls<'a>(&self, ids: impl IntoIterator<Item = &'a CallId>) -> impl Iterator<Item = &Call> {
        ids.into_iter().filter_map(|id| self.calls.get(id))
    }

    /// The task, the earlier attempts that it replaced, and every task below any of them.
    pub fn fork_family(&self, task: TaskId) -> BTreeSet<TaskId> {
        self.attempts(task).flat_map(|attempt| self.subtree(attempt.id)).collect()
    }

    /// The step to show first: the last, or in a failed flow the last node that failed.
    pub fn default_step(&self, task: &Task) -> u32 {
        let is_failed_node = |step: &Step| step.node.is_some() && self.get_calls(&step.calls).any(Call::has_failed);
        if task.has_failed()
            && let Some(index) = task.steps.iter().rposition(|step| is_failed_node(step))
        {
            return index as u32 + 1;
        }
        task.steps.len() as u32
    }
}
