//! Where a task's time went: its spells on the model, on tools, in the queue and on the operator, and the critical path.

use std::{cmp::Reverse, collections::BTreeSet, time::Duration};

use super::prelude::*;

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

/// Time by `Cause as usize`.
pub type TimeTotals = [Duration; 5];

/// From when it was asked for until it ended: in the queue, in the inbox, and running.
pub fn call_spans(call: &Call, cx: &Context) -> impl Iterator<Item = TimeSpan> + use<> {
    let end = call.ended.unwrap_or(cx.now);
    let spell = |from, to, cause| TimeSpan { from, to, category: cause, child: call.child };
    let to_parent = call.phase == CallPhase::Question { to_parent: true };
    let started = call.started.unwrap_or(if call.child.is_some() || to_parent { call.opened } else { end });
    let at_work = if call.child.is_some() { TimeCategory::Children } else { TimeCategory::Tool };
    let (asked, settled) = match cx.watch.inbox_waits.get(&call.id) {
        Some((asked, settled)) => (*asked, settled.unwrap_or(end)),
        None => (started, started),
    };
    let before = if asked <= started {
        [spell(call.opened, asked, TimeCategory::Queue), spell(settled, started, TimeCategory::Queue)]
    } else {
        [spell(call.opened, started, TimeCategory::Queue), spell(started, asked, at_work)]
    };
    let rest = [spell(asked, settled, TimeCategory::Operator), spell(started.max(settled), end, at_work)];
    before.into_iter().chain(rest).filter(|spell| spell.to > spell.from)
}

pub fn end_of(task: &Task, now: Time) -> Time {
    task.end.as_ref().map_or(now, |end| end.at)
}

/// Those of its own steps. Calls side by side overlap, and the gaps between spells are time in the queue.
pub fn task_spans(task: &Task, cx: &Context) -> Vec<TimeSpan> {
    let mut spells = Vec::new();
    for step in task.steps.iter().skip(task.kept_steps()) {
        if step.node.is_none() {
            let to = step.reply.as_ref().map_or(end_of(task, cx.now), |reply| reply.at);
            spells.push(TimeSpan { from: step.began, to, category: TimeCategory::Model, child: None });
        }
        spells.extend(step.calls.iter().filter_map(|id| cx.state.calls.get(id)).flat_map(|call| call_spans(call, cx)));
    }
    spells
}

/// The chain of spells that a task's end had to wait for, followed down into its children.
#[derive(Default)]
pub struct CriticalPath {
    pub tasks: BTreeSet<TaskId>,
    pub totals: TimeTotals,
}

impl CriticalPath {
    pub fn new(task: &Task, cx: &Context) -> Self {
        let mut path = Self::default();
        path.walk(task, task.created, end_of(task, cx.now), cx);
        path
    }

    /// Goes back from `to`, each time through the spell that ended last.
    fn walk(&mut self, task: &Task, from: Time, mut to: Time, cx: &Context) {
        self.tasks.insert(task.id);
        let mut spells = task_spans(task, cx);
        // Of those that are still under way, a task that has not begun is not what the others wait for.
        let begun =
            |spell: &TimeSpan| spell.child.and_then(|id| cx.state.tasks.get(&id)).is_none_or(|it| !it.steps.is_empty());
        spells.sort_by_cached_key(|spell| (Reverse(spell.to.min(to)), !begun(spell), spell.from));
        let limit = to;
        for spell in spells {
            let (start, end) = (spell.from.max(from), spell.to.min(limit));
            if end > to || start >= end {
                continue;
            }
            self.totals[TimeCategory::Queue as usize] += to.since(end);
            match spell
                .child
                .filter(|_| spell.category == TimeCategory::Children)
                .and_then(|id| cx.state.tasks.get(&id))
            {
                Some(child) => self.walk(child, start, end, cx),
                None => self.totals[spell.category as usize] += end.since(start),
            }
            to = start;
        }
        self.totals[TimeCategory::Queue as usize] += to.since(from);
    }
}
