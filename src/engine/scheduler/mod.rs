//! Decides when a task may work: which runs are driven, who holds a slot, and which agent takes queued work.

pub mod pause;
mod runs;
mod slots;
#[cfg(test)]
mod tests;
pub mod work_queue;

use std::collections::{BTreeSet, HashSet};

pub use runs::RunTracker;
pub use slots::Slots;
use tokio::time::Instant;

use super::{Context, Effect};
use crate::{protocol::*, state::Task};

#[derive(Default)]
pub struct Scheduler {
    pub slots: Slots,
    pub runs: RunTracker,
    /// Tasks that start nothing new, because a fork is about to replace them.
    halted: HashSet<TaskId>,
    /// Tasks whose start is still to come, by when they are to be woken.
    delayed: BTreeSet<(Instant, TaskId)>,
    /// Something has happened that may let a free agent take queued work.
    work_queue_changed: bool,
}

impl Scheduler {
    pub fn on_event(&mut self, cx: &mut Context, event: &Event) {
        match &event.kind {
            EventKind::TaskEnded { task, .. } => {
                self.slots.remove(cx, *task);
                self.halted.remove(task);
                self.work_queue_changed = true;
            }
            EventKind::Prioritised { task, .. } => {
                for task in cx.state.subtree(*task) {
                    self.slots.requeue(cx, task);
                }
            }
            EventKind::CallEnded { call, .. } => self.work_queue_changed |= cx.state.calls[call].work_item.is_some(),
            EventKind::WorkQueued { .. } | EventKind::Continued { .. } | EventKind::Stepped { .. } => {
                self.work_queue_changed = true
            }
            EventKind::Reloaded { .. } => self.on_capacity_change(cx),
            _ => {}
        }
    }

    /// Call this when an agent may have room for more tasks.
    pub fn on_capacity_change(&mut self, cx: &mut Context) {
        self.work_queue_changed = true;
        self.slots.fill_all(cx);
    }

    /// Whether the task's run is driven, and nothing holds the task back. It may still lack a slot.
    pub fn may_advance(&self, cx: &Context, task: &Task) -> bool {
        let waits_for_earlier = task.after.is_some_and(|earlier| cx.state.tasks[&earlier].is_live());
        self.runs.drives(task.run) && !waits_for_earlier && task.outage.is_none() && !self.halted.contains(&task.id)
    }

    /// True if the task's start is still to come. It is woken then.
    pub fn delay(&mut self, task: &Task) -> bool {
        let Some(wait) = task.not_before.map(|start| start.since(Time::now())).filter(|wait| !wait.is_zero()) else {
            return false;
        };
        self.delayed.insert((Instant::now() + wait, task.id));
        true
    }

    pub fn halt(&mut self, tasks: &[TaskId]) {
        self.halted.extend(tasks);
    }

    pub fn unhalt(&mut self, cx: &mut Context, tasks: &[TaskId]) {
        for task in tasks {
            self.halted.remove(task);
            cx.wake(*task);
        }
    }

    /// Drives one open run, or all of them, and returns them.
    pub fn resume(&mut self, cx: &mut Context, run: Option<RunId>) -> Vec<RunId> {
        let mut resumed = Vec::new();
        for open in cx.state.runs.values().filter(|open| open.is_open() && run.is_none_or(|run| run == open.id)) {
            self.runs.drive(open.id);
            cx.outbox.woken.extend(&open.tasks);
            resumed.push(open.id);
        }
        self.work_queue_changed = true;
        resumed
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.slots.next_deadline().into_iter().chain(self.delayed.first().map(|(start, _)| *start)).min()
    }

    /// Wakes the delayed tasks whose time has come, and returns those whose working time has run out.
    pub fn take_overdue(&mut self, cx: &mut Context) -> Vec<TaskId> {
        let now = Instant::now();
        let later = self.delayed.split_off(&(now, TaskId(u32::MAX)));
        for (_, task) in std::mem::replace(&mut self.delayed, later) {
            cx.wake(task);
        }
        self.slots.take_overdue(now)
    }

    /// Gives queued work to agents that are free. False if nothing has changed since the last call.
    pub fn assign_queued_work(&mut self, cx: &mut Context, host_count: &dyn Fn(&str) -> usize) -> bool {
        if !std::mem::take(&mut self.work_queue_changed)
            || cx.state.work_queue.is_empty()
            || cx.journal.error().is_some()
        {
            return false;
        }
        work_queue::assign(cx, &|task| self.runs.drives(task.run) && !self.halted.contains(&task.id), host_count);
        true
    }

    pub fn answer_idle_waiters(&mut self, cx: &mut Context) {
        for responder in self.runs.take_idle_waiters(|run| work_queue::has_unassigned_work(&cx.state, run)) {
            cx.after_commit(Effect::Answer(responder, Ok(Answer::WaitIdle(cx.journal.last()))));
        }
    }
}
