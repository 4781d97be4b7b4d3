//! Tasks wait for a worker, go to one that claims work, and move on when it leaves.
//!
//! A ticket names an agent but no task, so the engine's order of priority holds and a canceled task leaves nothing behind.

use std::{cmp::Reverse, sync::Arc};

use super::Post;
use crate::{
    engine::Engine,
    fleet::wire::*,
    protocol::*,
    state::{Call, Task},
};

/// Of one agent, in the work queue at once. More follow as these are claimed.
const MOST_TICKETS: usize = 256;
/// With no claim for this long, tickets were lost or no worker is there.
const PATIENCE_BEATS: u32 = 2;

impl Engine {
    pub(in crate::engine) fn await_worker(&mut self, id: TaskId, agent: Text) {
        self.open_fleet();
        let task = &self.state.tasks[&id];
        let (place, told) = ((Reverse(task.priority), id), task.awaits_worker);
        self.fleet.queues.entry(agent.clone()).or_default().waiting.insert(place);
        self.seats.entry(id).and_modify(|seat| seat.awaited = Some((agent.clone(), place.0)));
        self.put_out_tickets(&agent);
        if !told {
            self.emit(id, EventKind::WorkerAssigned { task: id, worker: None });
        }
    }

    fn put_out_tickets(&mut self, agent: &Text) {
        let (Some(hub), Some(queue)) = (&self.fleet.hub, self.fleet.queues.get_mut(agent)) else { return };
        while queue.tickets < queue.waiting.len().min(MOST_TICKETS) {
            queue.tickets += 1;
            hub.publish_ticket(agent);
        }
    }

    pub(super) fn on_claim(&mut self, worker: WorkerId, agent: Text, gear: Option<Arc<WorkerCapabilities>>) {
        // Workers that are alike share one, and so one outfit.
        let gear = gear.map(|new| {
            let mut known = self.fleet.members.values().filter_map(|member| member.duties.get(&agent)?.gear.as_ref());
            known.find(|known| **known == new).cloned().unwrap_or(new)
        });
        let (member, queue) = (&mut self.fleet.members[&worker], self.fleet.queues.entry(agent.clone()).or_default());
        let gear = member.duties.get_mut(&agent).and_then(|duty| {
            duty.gear = gear.or(duty.gear.take());
            duty.gear.clone()
        });
        (queue.tickets, queue.beats_since_claim, queue.told) = (queue.tickets.saturating_sub(1), 0, false);
        let takes_work = !member.draining && !self.activity.is_stopping();
        let placed = gear.filter(|_| takes_work).and_then(|gear| Some((queue.waiting.pop_first()?.1, gear)));
        member.line.send(ToWorker::Assign(placed.as_ref().map(|(task, _)| *task)));
        if let Some((id, gear)) = placed {
            member.tasks.insert(id, false);
            member.taken += 1;
            let name = member.name.clone();
            self.seats.entry(id).and_modify(|seat| {
                seat.awaited = None;
                seat.posts.push(Post { agent: agent.clone(), worker, gear });
            });
            self.emit(id, EventKind::WorkerAssigned { task: id, worker: Some(name) });
            self.equip(id);
        }
        self.put_out_tickets(&agent);
    }

    /// Once a heartbeat.
    pub(super) fn tend_queues(&mut self) {
        for agent in Vec::from_iter(self.fleet.queues.keys().cloned()) {
            let mut serving = self.fleet.members.iter().filter(|(_, member)| member.serves(&agent)).peekable();
            let is_served = serving.peek().is_some();
            let has_room = serving.any(|(id, _)| self.slots.working_on(&agent, *id) < self.concurrency(&agent));
            let Some(queue) = self.fleet.queues.get_mut(&agent) else { continue };
            queue.beats_since_claim = if queue.waiting.is_empty() { 0 } else { queue.beats_since_claim + 1 };
            if queue.beats_since_claim < PATIENCE_BEATS {
                continue;
            }
            if has_room {
                (queue.tickets, queue.beats_since_claim) = (0, 0);
                self.put_out_tickets(&agent);
            } else if !is_served && !std::mem::replace(&mut queue.told, true) {
                let waiting = pluralize(queue.waiting.len(), "task");
                self.notice_all(&format!(
                    "No worker runs {agent}, with {waiting} queued. Start one: flightdeck worker"
                ));
            }
        }
    }

    /// Takes a task out of the queue, or off its workers. Its calls in flight go on.
    pub(in crate::engine) fn vacate(&mut self, id: TaskId, awaited: Option<(Text, Reverse<i32>)>, posts: &[Post]) {
        if let Some((queue, priority)) = awaited.and_then(|(agent, it)| Some((self.fleet.queues.get_mut(&agent)?, it)))
        {
            queue.waiting.remove(&(priority, id));
        }
        for post in posts {
            if self.fleet.members.get_mut(&post.worker).is_some_and(|member| member.tasks.remove(&id).is_some()) {
                self.fleet.order(post.worker, ToWorker::Release(id));
            }
        }
    }

    /// A task at rest stays on its worker, with its browser and its background commands, but takes no room there.
    pub(in crate::engine) fn set_resting(&mut self, id: TaskId, resting: bool) {
        let Some(seat) = self.seats.get_mut(&id) else { return };
        for post in &seat.posts {
            let known = self.fleet.members.get_mut(&post.worker).and_then(|member| member.tasks.get_mut(&id));
            if known.is_some_and(|known| std::mem::replace(known, resting) != resting) {
                self.fleet.order(post.worker, ToWorker::SetIdle { task: id, resting });
                seat.sights.expire();
            }
        }
    }

    pub(in crate::engine) fn is_on_draining_worker(&self, id: TaskId) -> bool {
        let mut posts = self.seats.get(&id).into_iter().flat_map(|seat| &seat.posts);
        posts.any(|post| self.fleet.members.get(&post.worker).is_none_or(|member| member.draining))
    }

    /// Nothing of the task may be under way.
    pub(in crate::engine) fn leave_worker(&mut self, id: TaskId) {
        self.unseat(id);
        self.tell_of_ended_jobs(id, crate::engine::recover::MOVED);
    }

    /// The agent whose tools a call uses: its task's, or that of the write it takes back.
    pub(in crate::engine) fn author_of(&self, call: &Call) -> &Task {
        &self.state.tasks[&call.undoes.map_or(call.task, |undone| self.state.calls[&undone].task)]
    }

    pub(in crate::engine) fn post_for(&self, call: &Call) -> Option<&Post> {
        self.seats.get(&call.task)?.post(&self.author_of(call).agent)
    }
}
