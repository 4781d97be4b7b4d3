//! Each agent's `max_concurrency`, and `timeout_seconds`, whose clock runs while a task holds a slot.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, HashMap},
    time::Duration,
};

use tokio::time::Instant;

use crate::{engine::Context, fleet::wire::WorkerId, protocol::*};

/// An agent, in this process or on one other host.
type PoolKey = (Text, Option<WorkerId>);

#[derive(Default)]
pub struct Slots {
    pools: HashMap<PoolKey, Pool>,
    tasks: HashMap<TaskId, TaskSlot>,
    /// When the working time of each task with a slot runs out.
    deadlines: BTreeSet<(Instant, TaskId)>,
    taken: usize,
}

#[derive(Default)]
struct Pool {
    taken: usize,
    /// By priority and then oldest first, so that work that has begun is finished before new work starts.
    queue: BTreeSet<(Reverse<i32>, TaskId)>,
}

struct TaskSlot {
    pool: PoolKey,
    time_left: Duration,
    status: SlotStatus,
}

#[derive(Clone, Copy, PartialEq)]
enum SlotStatus {
    Released,
    Queued(Reverse<i32>),
    Held { deadline: Instant },
}

impl Slots {
    /// True if the task now holds a slot. If not, it is queued, and is woken when it gets one.
    pub fn request(&mut self, cx: &mut Context, id: TaskId, host: Option<WorkerId>, timeout: Duration) -> bool {
        match self.tasks.get(&id) {
            Some(slot) if slot.pool.1 != host => self.release(cx, id),
            Some(TaskSlot { status: SlotStatus::Held { .. }, .. }) => return true,
            _ => {}
        }
        let task = &cx.state.tasks[&id];
        let (pool, priority) = ((task.agent.clone(), host), Reverse(task.priority));
        let slot = self.tasks.entry(id).or_insert_with(|| TaskSlot {
            pool: pool.clone(),
            time_left: timeout.saturating_sub(cx.state.working_time(task)),
            status: SlotStatus::Released,
        });
        if slot.status == SlotStatus::Released {
            slot.pool = pool.clone();
            slot.status = SlotStatus::Queued(priority);
            self.pools.entry(pool.clone()).or_default().queue.insert((priority, id));
            self.fill(cx, &pool);
        }
        let is_held = matches!(self.tasks[&id].status, SlotStatus::Held { .. });
        if !is_held && !cx.state.tasks[&id].queued {
            cx.emit(id, EventKind::Queued { task: id });
        }
        is_held
    }

    /// Gives up the task's slot, or its place in the queue. The working time that it has left is kept.
    pub fn release(&mut self, cx: &mut Context, id: TaskId) {
        let Some(slot) = self.tasks.get_mut(&id) else { return };
        let (status, key) = (std::mem::replace(&mut slot.status, SlotStatus::Released), slot.pool.clone());
        let Some(pool) = self.pools.get_mut(&key) else { return };
        match status {
            SlotStatus::Released => return,
            SlotStatus::Queued(priority) => _ = pool.queue.remove(&(priority, id)),
            SlotStatus::Held { deadline } => {
                slot.time_left = deadline.saturating_duration_since(Instant::now());
                pool.taken -= 1;
                self.taken -= 1;
                self.deadlines.remove(&(deadline, id));
            }
        }
        self.fill(cx, &key);
    }

    pub fn remove(&mut self, cx: &mut Context, id: TaskId) {
        self.release(cx, id);
        self.tasks.remove(&id);
    }

    /// After a change of priority, a queued task asks for its slot again.
    pub(super) fn requeue(&mut self, cx: &mut Context, id: TaskId) {
        if self.tasks.get(&id).is_some_and(|slot| matches!(slot.status, SlotStatus::Queued(_))) {
            self.release(cx, id);
            cx.wake(id);
        }
    }

    pub(super) fn fill_all(&mut self, cx: &mut Context) {
        for key in self.pools.keys().cloned().collect::<Vec<_>>() {
            self.fill(cx, &key);
        }
    }

    fn fill(&mut self, cx: &mut Context, key: &PoolKey) {
        let Some(pool) = self.pools.get_mut(key) else { return };
        while pool.taken < cx.cluster.concurrency_of(&key.0)
            && let Some((_, id)) = pool.queue.pop_first()
            && let Some(slot) = self.tasks.get_mut(&id)
        {
            let deadline = Instant::now() + slot.time_left;
            slot.status = SlotStatus::Held { deadline };
            pool.taken += 1;
            self.taken += 1;
            self.deadlines.insert((deadline, id));
            cx.wake(id);
        }
        if pool.taken == 0 {
            self.pools.remove(key);
        }
    }

    /// Gives a task that holds a slot more working time.
    pub fn extend(&mut self, id: TaskId, by: Duration) {
        if let Some(TaskSlot { status: SlotStatus::Held { deadline }, .. }) = self.tasks.get_mut(&id)
            && self.deadlines.remove(&(*deadline, id))
        {
            *deadline += by;
            self.deadlines.insert((*deadline, id));
        }
    }

    pub(super) fn next_deadline(&self) -> Option<Instant> {
        self.deadlines.first().map(|(deadline, _)| *deadline)
    }

    pub(super) fn take_overdue(&mut self, now: Instant) -> Vec<TaskId> {
        let later = self.deadlines.split_off(&(now, TaskId(u32::MAX)));
        std::mem::replace(&mut self.deadlines, later).into_iter().map(|(_, task)| task).collect()
    }

    /// How many tasks hold a slot.
    pub fn taken(&self) -> usize {
        self.taken
    }

    pub fn taken_on(&self, agent: &Text, host: Option<WorkerId>) -> usize {
        self.pools.get(&(agent.clone(), host)).map_or(0, |pool| pool.taken)
    }

    /// How many of an agent's tasks hold a slot, and how many wait for one.
    pub fn load_of(&self, agent: &str) -> (usize, usize) {
        let pools = self.pools.iter().filter(|((name, _), _)| &**name == agent);
        pools.fold((0, 0), |(taken, queued), (_, pool)| (taken + pool.taken, queued + pool.queue.len()))
    }
}
