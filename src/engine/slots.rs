//! Each agent's `max_concurrency`, and the working-time limit, whose clock runs while a task holds a slot.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, HashMap},
    time::Duration,
};

use tokio::time::Instant;

use super::Engine;
use crate::{config::Agent, fleet::wire::WorkerId, protocol::*, state::Task};

/// An agent, here or on one worker.
type Crew = (Text, Option<WorkerId>);

#[derive(Default)]
pub struct Slots {
    pools: HashMap<Crew, Pool>,
    /// When each holder's working time runs out.
    holders: HashMap<TaskId, Instant>,
    deadlines: BTreeSet<(Instant, TaskId)>,
}

#[derive(Default)]
struct Pool {
    taken: usize,
    /// By priority and then oldest first, so work that has begun is finished before new work starts.
    queue: BTreeSet<(Reverse<i32>, TaskId)>,
}

impl Slots {
    pub fn next_deadline(&self) -> Option<Instant> {
        self.deadlines.first().map(|(deadline, _)| *deadline)
    }

    pub fn holders(&self) -> usize {
        self.holders.len()
    }

    pub fn extend(&mut self, id: TaskId, by: Duration) {
        if let Some(deadline) = self.holders.get_mut(&id).filter(|deadline| self.deadlines.remove(&(**deadline, id))) {
            *deadline += by;
            self.deadlines.insert((*deadline, id));
        }
    }

    pub fn working_on(&self, agent: &Text, worker: WorkerId) -> usize {
        self.pools.get(&(agent.clone(), Some(worker))).map_or(0, |pool| pool.taken)
    }

    pub fn forget_worker(&mut self, worker: WorkerId) {
        self.pools.retain(|(_, on), _| *on != Some(worker));
    }
}

impl Engine {
    /// How many of an agent's tasks hold a slot, and how many wait for one.
    pub(super) fn load_of(&self, agent: &str) -> (usize, usize) {
        let pools = self.slots.pools.iter().filter(|((name, _), _)| &**name == agent);
        pools.fold((0, self.fleet.waiting(agent)), |(taken, queued), (_, pool)| {
            (taken + pool.taken, queued + pool.queue.len())
        })
    }

    /// In one process.
    pub(super) fn concurrency(&self, agent: &str) -> usize {
        self.cluster.agents.get(agent).map_or(usize::MAX, |agent| agent.max_concurrency.get() as usize)
    }

    /// Over all its workers. While it has none, as much may queue as one would take.
    pub(super) fn capacity(&self, agent: &Agent) -> usize {
        agent.max_concurrency.get() as usize * self.fleet.workers_of(&agent.name).max(1)
    }

    fn crew_of(&self, id: TaskId) -> Crew {
        let agent = &self.state.tasks[&id].agent;
        (agent.clone(), self.seats.get(&id).and_then(|seat| seat.post(agent)).map(|post| post.worker))
    }

    pub(super) fn has_free_slot(&self, id: TaskId) -> bool {
        let crew = self.crew_of(id);
        self.slots.pools.get(&crew).is_none_or(|pool| pool.taken < self.concurrency(&crew.0))
    }

    pub(super) fn take_slot(&mut self, id: TaskId) -> bool {
        if self.slots.holders.contains_key(&id) {
            return true;
        }
        let crew = self.crew_of(id);
        self.slots.pools.entry(crew.clone()).or_default().queue.insert((Reverse(self.state.tasks[&id].priority), id));
        self.fill_slots(&crew);
        let taken = self.slots.holders.contains_key(&id);
        if !taken && !self.state.tasks[&id].queued {
            self.emit(id, EventKind::Queued { task: id });
        }
        taken
    }

    /// For a change of priority: its next `advance` queues it anew.
    pub(super) fn leave_queue(&mut self, id: TaskId) {
        if self.seats.get(&id).is_some_and(|seat| seat.awaited.is_some()) {
            self.unseat(id);
        } else if !self.slots.holders.contains_key(&id) {
            self.release_slot(id);
            self.wake(id);
        }
    }

    /// Also takes the task out of the queue.
    pub(super) fn release_slot(&mut self, id: TaskId) {
        let crew = self.crew_of(id);
        let Some(pool) = self.slots.pools.get_mut(&crew) else { return };
        pool.queue.remove(&(Reverse(self.state.tasks[&id].priority), id));
        if let Some(deadline) = self.slots.holders.remove(&id) {
            pool.taken -= 1;
            self.slots.deadlines.remove(&(deadline, id));
            if let Some(seat) = self.seats.get_mut(&id) {
                seat.time_left = deadline.saturating_duration_since(Instant::now());
            }
            self.fill_slots(&crew);
        }
    }

    /// After a reload, which may have raised a limit.
    pub(super) fn fill_all_slots(&mut self) {
        Vec::from_iter(self.slots.pools.keys().cloned()).iter().for_each(|crew| self.fill_slots(crew));
    }

    fn fill_slots(&mut self, crew: &Crew) {
        let capacity = self.concurrency(&crew.0);
        let Some(pool) = self.slots.pools.get_mut(crew) else { return };
        while pool.taken < capacity
            && let Some((_, id)) = pool.queue.pop_first()
        {
            let deadline = Instant::now() + self.seats.get(&id).map_or(Duration::ZERO, |seat| seat.time_left);
            pool.taken += 1;
            self.slots.holders.insert(id, deadline);
            self.slots.deadlines.insert((deadline, id));
            self.awake.push_back(id);
        }
    }

    pub(super) fn fail_overdue_tasks(&mut self) {
        let now = Instant::now();
        while let Some((_, id)) = self.slots.deadlines.first().copied().filter(|(deadline, _)| *deadline <= now) {
            self.slots.deadlines.pop_first();
            if let Some(seat) = self.seats.get(&id).filter(|_| self.state.tasks[&id].is_live()) {
                let limit = seat.agent.timeout_seconds.0.as_secs_f64();
                self.at_limit(
                    id,
                    FailureCode::TimeLimit,
                    &format!("timed out after {limit} s of working time (timeout_seconds)"),
                    false,
                );
            }
        }
    }

    /// What the journal shows of the time that a task has worked, for when it is resumed.
    pub(super) fn time_worked(&self, task: &Task) -> Duration {
        let of_step = |step: &crate::state::Step| {
            let calls = step.calls.iter().map(|call| &self.state.calls[call]).filter(|call| call.child.is_none());
            let asking = step.reply.as_ref().map(|reply| reply.at.since(step.began));
            asking.unwrap_or_default() + calls.filter_map(|call| call.latency()).max().unwrap_or_default()
        };
        let own = task.steps.iter().skip(task.kept_steps()).map(of_step);
        // A flow's steps overlap, so only the longest is certain.
        if task.driver == DriverKind::Model { own.sum() } else { own.max().unwrap_or_default() }
    }
}
