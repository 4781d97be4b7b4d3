//! Where a task's time went (the model, tools, the queue, the operator, children), and the critical path of a run.

use std::{cmp::Reverse, collections::BTreeSet, time::Duration};

use crate::{protocol::*, state::*};

#[derive(Clone, Copy, PartialEq)]
pub enum TimeCategory {
    Model,
    Tool,
    Operator,
    Queue,
    Children,
}

#[derive(Clone, Copy)]
pub struct TimeSpan {
    pub from: Time,
    pub to: Time,
    pub category: TimeCategory,
    child: Option<TaskId>,
}

/// Indexed by `TimeCategory as usize`.
pub type TimeTotals = [Duration; 5];

/// The tasks and the time that a task's end had to wait for, followed down into its children.
#[derive(Default)]
pub struct CriticalPath {
    pub tasks: BTreeSet<TaskId>,
    pub totals: TimeTotals,
}

impl Call {
    /// Its time in the queue, in the inbox and running. A call that has not ended is measured up to `now`.
    pub fn time_spans(&self, now: Time) -> impl Iterator<Item = TimeSpan> + use<> {
        use TimeCategory::{Children, Operator, Queue, Tool};
        let end = self.ended.unwrap_or(now);
        let span = |from, to, category| TimeSpan { from, to, category, child: self.child };
        let to_parent = self.phase == CallPhase::Question { to_parent: true };
        let started = self.started.unwrap_or(if self.child.is_some() || to_parent { self.opened } else { end });
        let running = if self.child.is_some() { Children } else { Tool };
        let (asked, answered) = match self.inbox_wait.as_deref() {
            Some((asked, answered)) => (*asked, answered.unwrap_or(end)),
            None => (started, started),
        };
        let before = if asked <= started {
            [span(self.opened, asked, Queue), span(answered, started, Queue)]
        } else {
            [span(self.opened, started, Queue), span(started, asked, running)]
        };
        let rest = [span(asked, answered, Operator), span(started.max(answered), end, running)];
        before.into_iter().chain(rest).filter(|span| span.to > span.from)
    }
}

impl State {
    /// The spans of the task's own steps. Parallel calls overlap, and a gap between spans is time in the queue.
    pub fn task_spans(&self, task: &Task, now: Time) -> Vec<TimeSpan> {
        let mut spans = Vec::new();
        for step in task.steps.iter().skip(task.kept_steps()) {
            if step.node.is_none() {
                let to = step.reply.as_ref().map_or(task.end_or(now), |reply| reply.at);
                spans.push(TimeSpan { from: step.began, to, category: TimeCategory::Model, child: None });
            }
            spans.extend(self.get_calls(&step.calls).flat_map(|call| call.time_spans(now)));
        }
        spans
    }

    pub fn critical_path(&self, task: &Task, now: Time) -> CriticalPath {
        let mut path = CriticalPath::default();
        self.extend_path(&mut path, task, task.created, task.end_or(now), now);
        path
    }

    /// Walks back in time from `limit`, each time through the span that ended last.
    fn extend_path(&self, path: &mut CriticalPath, task: &Task, from: Time, limit: Time, now: Time) {
        path.tasks.insert(task.id);
        let child_of = |span: &TimeSpan| self.tasks.get(&span.child?);
        let mut spans = self.task_spans(task, now);
        // Among spans that end together, a child that has not started is the least likely cause of the wait.
        let not_started = |span: &TimeSpan| child_of(span).is_some_and(|child| child.steps.is_empty());
        spans.sort_by_cached_key(|span| (Reverse(span.to.min(limit)), not_started(span), span.from));
        let mut to = limit;
        for span in spans {
            let (start, end) = (span.from.max(from), span.to.min(limit));
            if end > to || start >= end {
                continue;
            }
            path.totals[TimeCategory::Queue as usize] += to.since(end);
            match child_of(&span) {
                Some(child) if span.category == TimeCategory::Children => {
                    self.extend_path(path, child, start, end, now)
                }
                _ => path.totals[span.category as usize] += end.since(start),
            }
            to = start;
        }
        path.totals[TimeCategory::Queue as usize] += to.since(from);
    }
}
