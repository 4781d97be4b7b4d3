//! Which private copy a task works in, and what that copy held at each step.

use std::sync::Arc;

use super::{Call, State, Task};
use crate::protocol::*;

impl State {
    /// The task whose private copy this task works in: itself, or the nearest one above it that has a copy.
    pub fn copy_owner(&self, task: TaskId) -> Option<TaskId> {
        self.ancestors(task).find(|task| task.is_isolated).map(|task| task.id)
    }

    /// Every snapshot that a fork, an undo or a diff may need.
    pub fn snapshots(&self) -> Vec<Hash> {
        let mut states = Vec::new();
        for task in self.tasks.values() {
            states.extend(task.steps.iter().filter_map(|step| step.copy).chain(task.copy));
        }
        for call in self.calls.values() {
            states.extend(call.changes.as_ref().map(|changes| changes.state));
            states.extend(call.applied_undo());
        }
        states.into_iter().flat_map(|state| [state.base, state.files]).collect()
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
    pub(super) fn record_copy(&mut self, state: CopyState) {
        // The steps that began while the first snapshot was being taken found the files as it has them.
        if self.copy.is_none() && self.fork.is_none() {
            for step in &mut self.steps {
                Arc::make_mut(step).copy = Some(state);
            }
        }
        self.copy = Some(state);
    }

    /// Its private copy as it was after this step, which is as the next step found it.
    pub fn copy_after(&self, step: u32) -> Option<CopyState> {
        self.step(step + 1).map_or(self.copy, |next| next.copy)
    }
}

impl Call {
    /// For a call that has applied changes, the changes that take them back.
    pub fn applied_undo(&self) -> Option<CopyState> {
        self.output.as_ref().filter(|_| self.applies_changes())?.applied_undo()
    }

    /// Whether all that it can change is files in its workspace. An approved or external command may have reached more.
    pub fn stays_in_workspace(&self) -> bool {
        let is_approved_command =
            &*self.tool == crate::shell::SHELL_TOOL && (self.decided_by.is_some() || self.external.is_some());
        self.applies_changes() || (self.tool.starts_with("workspace__") && !is_approved_command)
    }

    pub fn applies_changes(&self) -> bool {
        &*self.tool == APPLY_CHANGES
    }
}
