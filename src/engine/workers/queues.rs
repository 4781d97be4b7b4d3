//! Tasks wait for a worker, and go to one that claims work.
//!
//! A ticket names an agent but no task, so the engine's order of priority holds and a canceled task leaves nothing behind.

use std::{cmp::Reverse, sync::Arc};

use super::Workers;
use crate::{
    engine::{
        Context,
        backends::{RemoteHost, RemoteHosts},
        scheduler::Scheduler,
    },
    fleet::wire::*,
    protocol::*,
};

/// For one agent, in NATS at once. More follow as these are claimed.
const MAX_TICKETS: usize = 256;
/// With no claim for this long, tickets were lost or no worker is there.
const MAX_TICKS_WITHOUT_CLAIM: u32 = 2;

impl Workers {
    pub(super) fn enqueue(&mut self, cx: &mut Context, id: TaskId, agent: &Text) {
        let priority = Reverse(cx.state.tasks[&id].priority);
        self.queues.entry(agent.clone()).or_default().waiting.insert((priority, id));
        self.placements.entry(id).or_default().queued = Some((agent.clone(), priority));
        self.publish_tickets(agent);
        if !cx.state.tasks[&id].awaits_worker {
            cx.emit(id, EventKind::WorkerAssigned { task: id, worker: None });
        }
    }

    /// Returns the agent in whose queue the task was.
    pub(super) fn dequeue(&mut self, id: TaskId) -> Option<Text> {
        let (agent, priority) = self.placements.get_mut(&id)?.queued.take()?;
        self.queues.get_mut(&agent)?.waiting.remove(&(priority, id));
        Some(agent)
    }

    pub(super) fn requeue(&mut self, id: TaskId, priority: i32) {
        if let Some(agent) = self.dequeue(id) {
            self.queues.entry(agent.clone()).or_default().waiting.insert((Reverse(priority), id));
            self.placements.entry(id).or_default().queued = Some((agent, Reverse(priority)));
        }
    }

    fn publish_tickets(&mut self, agent: &Text) {
        let (Some(coordinator), Some(queue)) = (&self.coordinator, self.queues.get_mut(agent)) else { return };
        while queue.tickets < queue.waiting.len().min(MAX_TICKETS) {
            queue.tickets += 1;
            coordinator.publish_ticket(agent);
        }
    }

    /// A worker sends its capabilities only when they have changed.
    pub(super) fn on_claim(
        &mut self,
        cx: &mut Context,
        id: WorkerId,
        agent: Text,
        changed: Option<Arc<WorkerCapabilities>>,
    ) {
        if let Some(changed) = changed {
            // Workers that are alike share one value, and so one prepared agent.
            let mut known = self.workers.values().filter_map(|worker| worker.agents.get(&agent)?.capabilities.as_ref());
            let shared = known.find(|known| **known == changed).cloned().unwrap_or(changed);
            self.workers[&id].agents.entry(agent.clone()).and_modify(|agent| agent.capabilities = Some(shared));
        }
        let (worker, queue) = (&mut self.workers[&id], self.queues.entry(agent.clone()).or_default());
        queue.tickets = queue.tickets.saturating_sub(1);
        queue.ticks_since_claim = 0;
        queue.has_warned = false;
        if let Some(capabilities) = worker.agents.get(&agent).and_then(|agent| agent.capabilities.clone())
            && !worker.is_draining
            && !self.is_stopping
            && let Some((_, task)) = queue.waiting.pop_first()
        {
            worker.channel.send(ToWorker::Assign(Some(task)));
            worker.tasks.insert(task, false);
            worker.tasks_taken += 1;
            let placement = self.placements.entry(task).or_default();
            placement.queued = None;
            placement.hosts.push(RemoteHost { agent: agent.clone(), id, capabilities });
            cx.emit(task, EventKind::WorkerAssigned { task, worker: Some(worker.name.clone()) });
        } else {
            worker.channel.send(ToWorker::Assign(None));
        }
        self.publish_tickets(&agent);
    }

    /// Publishes lost tickets again, or says that no worker is there. It runs once a heartbeat.
    pub(super) fn reconcile_queues(&mut self, cx: &mut Context, scheduler: &Scheduler) {
        for agent in self.queues.keys().cloned().collect::<Vec<_>>() {
            let is_served = self.host_count(&agent) > 0;
            let mut serving = self.workers.iter().filter(|(_, worker)| worker.serves(&agent));
            let has_room =
                serving.any(|(id, _)| scheduler.slots.taken_on(&agent, Some(*id)) < cx.cluster.concurrency_of(&agent));
            let queue = self.queues.entry(agent.clone()).or_default();
            queue.ticks_since_claim = if queue.waiting.is_empty() { 0 } else { queue.ticks_since_claim + 1 };
            if queue.ticks_since_claim < MAX_TICKS_WITHOUT_CLAIM {
                continue;
            }
            if has_room {
                queue.tickets = 0;
                queue.ticks_since_claim = 0;
                self.publish_tickets(&agent);
            } else if !is_served && !queue.has_warned {
                queue.has_warned = true;
                let waiting = pluralize(queue.waiting.len(), "task");
                cx.warn_cluster(&format!(
                    "No worker runs {agent}, with {waiting} queued. Start one: flightdeck worker"
                ));
            }
        }
    }
}
