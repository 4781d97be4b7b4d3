//! Keeps track of the tasks of a long run whose steps have not been read yet.

use std::collections::{BTreeMap, BTreeSet};

use super::Store;
use crate::{protocol::*, state::*};

/// One request reads tasks until they have this many steps, so that keys are handled between requests.
const STEPS_PER_READ: usize = 1000;

/// Whose steps a view shows.
#[derive(Clone, Copy)]
pub enum StepScope {
    Task(TaskId),
    /// The task and all below it.
    Subtree(TaskId),
    Run(RunId),
}

/// A run that was loaded from its outline.
pub struct OutlinedRun {
    /// Of the whole run, which the events that have been read do not add up to.
    usage: Usage,
    left_out: usize,
    unread: BTreeMap<TaskId, StepsSummary>,
}

impl Store {
    /// The outline's events must have been applied.
    pub fn set_outline(&mut self, id: RunId, RunOutline { left_out, usage, .. }: RunOutline) {
        for summary in &left_out {
            if let Some(task) = self.state.tasks.get_mut(&summary.task) {
                task.todos = summary.todos.clone();
            }
        }
        let unread: BTreeMap<_, _> = left_out.into_iter().map(|summary| (summary.task, summary)).collect();
        self.outlined.insert(id, OutlinedRun { usage, left_out: unread.len(), unread });
        self.mark_steps_read(id, &[]);
    }

    pub fn is_outlined(&self, run: RunId) -> bool {
        self.outlined.contains_key(&run)
    }

    fn unread(&self, task: TaskId) -> Option<&StepsSummary> {
        self.outlined.values().find_map(|run| run.unread.get(&task))
    }

    pub fn is_unread(&self, task: TaskId) -> bool {
        self.unread(task).is_some()
    }

    pub fn has_unread_tasks(&self, run: RunId) -> bool {
        self.outlined.get(&run).is_some_and(|run| !run.unread.is_empty())
    }

    /// The share of the tasks that the run's outline left out whose steps have been read.
    pub fn read_share(&self, run: RunId) -> f64 {
        self.outlined.get(&run).map_or(1.0, |run| 1.0 - run.unread.len() as f64 / run.left_out.max(1) as f64)
    }

    /// The tasks in `scope` to read next, and their run. `None` if all have been read.
    pub fn next_unread(&self, scope: StepScope) -> Option<(RunId, Vec<TaskId>)> {
        let run = match scope {
            StepScope::Task(task) | StepScope::Subtree(task) => self.tasks.get(&task)?.run,
            StepScope::Run(run) => run,
        };
        let unread = &self.outlined.get(&run)?.unread;
        let summaries: Vec<&StepsSummary> = match scope {
            StepScope::Task(task) => Vec::from_iter(unread.get(&task)),
            StepScope::Subtree(task) => self.fork_family(task).iter().filter_map(|task| unread.get(task)).collect(),
            StepScope::Run(_) => unread.values().take(STEPS_PER_READ).collect(),
        };
        let (mut tasks, mut steps) = (Vec::new(), 0);
        for summary in summaries {
            tasks.push(summary.task);
            steps += summary.steps_taken.max(1) as usize;
            if steps >= STEPS_PER_READ {
                break;
            }
        }
        (!tasks.is_empty()).then_some((run, tasks))
    }

    /// The events of the tasks' steps must have been applied.
    pub fn mark_steps_read(&mut self, id: RunId, tasks: &[TaskId]) {
        let (Some(outlined), Some(run)) = (self.outlined.get_mut(&id), self.state.runs.get_mut(&id)) else { return };
        for task in tasks {
            outlined.unread.remove(task);
        }
        run.usage = outlined.usage;
        // The new calls were added at the end, whenever they were made.
        run.calls.sort();
        self.mark_tree_changed();
    }

    /// Like [`Task::steps_taken`], whether or not the steps have been read.
    pub fn steps_taken(&self, task: &Task) -> u32 {
        self.unread(task.id).map_or(task.steps_taken(), |summary| summary.steps_taken)
    }

    /// Like [`State::changed_files`], with the files of the tasks whose steps have not been read.
    pub fn changed_files(&self, task: &Task) -> Vec<String> {
        let mut files = BTreeSet::from_iter(self.state.changed_files(task));
        if self.has_unread_tasks(task.run) {
            let calls = self.calls_under(task.calls());
            let below = self.get_calls(&calls).flat_map(|call| call.child.iter().chain(&call.triggered));
            for summary in below.chain([&task.id]).filter_map(|id| self.unread(*id)) {
                if self.counts_writes_in(self.copy_owner(summary.task), task) {
                    files.extend(summary.changed_files.iter().cloned());
                }
            }
        }
        files.into_iter().collect()
    }
}
