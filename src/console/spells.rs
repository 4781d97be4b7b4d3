//! Where a task's time went: its spells on the model, on tools, in the queue and on the operator, and the critical path.

use std::{cmp::Reverse, collections::BTreeSet, time::Duration};

use super::prelude::*;

#[derive(Clone, Copy, PartialEq)]
pub enum Cause {
    Model,
    Tool,
    Operator,
    Queue,
    Children,
}

#[derive(Clone, Copy)]
pub struct Spell {
    pub from: Time,
    pub to: Time,
    pub cause: Cause,
    child: Option<TaskId>,
}

/// Time by `Cause as usize`.
pub type Totals = [Duration; 5];

/// From when it was asked for until it ended: in the queue, in the inbox, and running.
pub fn spells_of_call(call: &Call, cx: &Context) -> impl Iterator<Item = Spell> + use<> {
    let end = call.ended.unwrap_or(cx.now);
    let spell = |from, to, cause| Spell { from, to, cause, child: call.child };
    let to_parent = call.phase == Phase::Question { to_parent: true };
    let started = call.started.unwrap_or(if call.child.is_some() || to_parent { call.opened } else { end });
    let at_work = if call.child.is_some() { Cause::Children } else { Cause::Tool };
    let (asked, settled) = match cx.watch.inbox_stays.get(&call.id) {
        Some((asked, settled)) => (*asked, settled.unwrap_or(end)),
        None => (started, started),
    };
    let before = if asked <= started {
        [spell(call.opened, asked, Cause::Queue), spell(settled, started, Cause::Queue)]
    } else {
        [spell(call.opened, started, Cause::Queue), spell(started, asked, at_work)]
    };
    let rest = [spell(asked, settled, Cause::Operator), spell(started.max(settled), end, at_work)];
    before.into_iter().chain(rest).filter(|spell| spell.to > spell.from)
}

pub fn end_of(task: &Task, now: Time) -> Time {
    task.end.as_ref().map_or(now, |end| end.at)
}

/// Those of its own steps. Calls side by side overlap, and the gaps between spells are time in the queue.
pub fn spells_of(task: &Task, cx: &Context) -> Vec<Spell> {
    let mut spells = Vec::new();
    for step in task.steps.iter().skip(task.kept_steps()) {
        if step.node.is_none() {
            let to = step.reply.as_ref().map_or(end_of(task, cx.now), |reply| reply.at);
            spells.push(Spell { from: step.began, to, cause: Cause::Model, child: None });
        }
        spells.extend(
            step.calls.iter().filter_map(|id| cx.state.calls.get(id)).flat_map(|call| spells_of_call(call, cx)),
        );
    }
    spells
}

/// The chain of spells that a task's end had to wait for, followed down into its children.
#[derive(Default)]
pub struct CriticalPath {
    pub tasks: BTreeSet<TaskId>,
    pub totals: Totals,
}

impl CriticalPath {
    pub fn of(task: &Task, cx: &Context) -> Self {
        let mut path = Self::default();
        path.walk(task, task.created, end_of(task, cx.now), cx);
        path
    }

    /// Goes back from `to`, each time through the spell that ended last.
    fn walk(&mut self, task: &Task, from: Time, mut to: Time, cx: &Context) {
        self.tasks.insert(task.id);
        let mut spells = spells_of(task, cx);
        // Of those that are still under way, a task that has not begun is not what the others wait for.
        let begun =
            |spell: &Spell| spell.child.and_then(|id| cx.state.tasks.get(&id)).is_none_or(|it| !it.steps.is_empty());
        spells.sort_by_cached_key(|spell| (Reverse(spell.to.min(to)), !begun(spell), spell.from));
        let limit = to;
        for spell in spells {
            let (start, end) = (spell.from.max(from), spell.to.min(limit));
            if end > to || start >= end {
                continue;
            }
            self.totals[Cause::Queue as usize] += to.since(end);
            match spell.child.filter(|_| spell.cause == Cause::Children).and_then(|id| cx.state.tasks.get(&id)) {
                Some(child) => self.walk(child, start, end, cx),
                None => self.totals[spell.cause as usize] += end.since(start),
            }
            to = start;
        }
        self.totals[Cause::Queue as usize] += to.since(from);
    }
}
