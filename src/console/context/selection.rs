//! The run and the task that the operator is looking at, and how their lists are filtered and sorted.

use crate::console::{panes::calls::CallOrder, prelude::*};

#[derive(Default)]
pub struct Selection {
    pub(super) run: Option<RunId>,
    /// The operator chose the run, so a newer one does not replace it.
    pub(super) pinned: bool,
    /// The task that narrows the panes; `None` stands for the run's root.
    pub task: Option<TaskId>,
    /// In follow mode, when the selection last moved by itself.
    pub following: Option<Time>,
    pub failures_only: bool,
    pub sort: CallOrder,
}

impl Selection {
    /// Selects a task by hand, which ends follow mode.
    pub fn choose(&mut self, task: Option<TaskId>) {
        self.task = task;
        self.following = None;
    }
}

impl Context {
    /// The selected run, which may not be loaded yet.
    pub fn run_id(&self) -> Option<RunId> {
        self.selection.run
    }

    /// The selected run, once all of it is loaded.
    pub fn viewed_run(&self) -> Option<&Run> {
        self.store.runs.get(&self.run_id().filter(|run| !self.store.is_loading(*run))?)
    }

    pub fn selected_task(&self) -> Option<TaskId> {
        let chosen = self.selection.task.filter(|task| self.store.tasks.contains_key(task));
        chosen.map(|task| self.store.latest_turn(task)).or(self.viewed_run().map(|run| run.root))
    }

    /// Counts the failed tasks of the selected run that no fork has replaced.
    pub fn open_failures(&self) -> usize {
        let failed = self.store.get_tasks(self.store.index.failed());
        failed.filter(|task| Some(task.run) == self.run_id() && task.replaced_by.is_none()).count()
    }
}
