//! Which private copy a task works in, and what that copy held at each step.

use super::{Call, State, Task};
use crate::protocol::*;

impl State {
    /// The task whose private copy this task works in: itself, or the nearest one above it that has a copy.
    pub fn copy_owner(&self, task: TaskId) -> Option<TaskId> {
        self.ancestors(task).find(|task| task.is_isolated).map(|task| task.id)
    }

    /// The owner of the private copy that a call reads or changes. `None` stands for the real workspace.
    pub fn copy_for(&self, call: &Call) -> Option<TaskId> {
        let call = call.undoes.map_or(call, |undone| &self.calls[&undone]);
        if call.applies_changes() {
            self.copy_owner(self.tasks[&call.task].parent?)
        } else {
            self.copy_owner(call.task)
        }
    }
}

impl Task {
    /// Its private copy as it was after this step, which is as the next step found it.
    pub fn copy_after(&self, step: u32) -> Option<CopyState> {
        self.step(step + 1).map_or(self.copy, |next| next.copy)
    }
}

impl Call {
    pub fn applies_changes(&self) -> bool {
        &*self.tool == APPLY_CHANGES
    }
}
