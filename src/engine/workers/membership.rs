//! Workers join, are refused, drain, and are lost.

use std::collections::BTreeSet;

use indexmap::IndexMap;

use super::{ConnectedWorker, WorkerAgent, Workers};
use crate::{
    config::Fingerprint,
    engine::{Context, Input},
    fleet::{MAX_MISSED_HEARTBEATS, ReliableChannel, wire::*},
    protocol::*,
};

const MAX_NAME_BYTES: usize = 100;

impl Workers {
    pub(super) fn register(&mut self, cx: &Context, id: WorkerId, name: &str, channel: ReliableChannel<ToWorker>) {
        self.workers.entry(id).or_insert(ConnectedWorker {
            name: summary_line(&cx.secrets.redact(name), MAX_NAME_BYTES).into(),
            channel,
            joined: Time::now(),
            agents: IndexMap::new(),
            tasks: Default::default(),
            tasks_taken: 0,
            missed_heartbeats: 0,
            is_draining: false,
        });
    }

    pub(super) fn on_hello(&mut self, cx: &mut Context, id: WorkerId, definitions: IndexMap<String, Fingerprint>) {
        let worker = &mut self.workers[&id];
        let names: Vec<&str> = definitions.keys().map(String::as_str).collect();
        let text = format!("The worker {} has joined, for {}.", worker.name, names.join(", "));
        for (name, definition) in definitions {
            worker.agents.insert(name.into(), WorkerAgent { definition, ..WorkerAgent::default() });
        }
        if self.validate(cx, id) {
            self.send(id, ToWorker::Welcome);
            cx.warn_cluster(&text);
        }
    }

    /// Sends away a worker that has another definition of one of its agents. True if it may stay.
    fn validate(&mut self, cx: &mut Context, id: WorkerId) -> bool {
        let worker = &self.workers[&id];
        let mismatch = |(name, agent): (&Text, &WorkerAgent)| {
            let Some(own) = cx.cluster.fleet.as_ref().and_then(|fleet| fleet.definitions.get(&**name)) else {
                return Some(format!("`{name}` is not under `fleet.agents` in the engine's cluster file"));
            };
            if *own == agent.definition {
                return None;
            }
            let changes = agent.definition.changes_since(own).join("; ");
            Some(format!("its definition of `{name}` is not the engine's ({changes}); give both the same cluster file"))
        };
        let Some(reason) = worker.agents.iter().find_map(mismatch) else { return true };
        if !worker.is_draining {
            cx.warn_cluster(&format!("The worker {} is refused: {reason}.", worker.name));
            worker.channel.send(ToWorker::Refuse(reason));
            self.drain(cx, id);
        }
        false
    }

    pub fn on_reload(&mut self, cx: &mut Context, should_connect: bool) {
        for id in self.workers.keys().copied().collect::<Vec<_>>() {
            self.validate(cx, id);
        }
        let now_local = self.queues.iter().filter(|(agent, _)| !cx.cluster.runs_on_workers(agent));
        for task in now_local.flat_map(|(_, queue)| &queue.waiting).map(|(_, task)| *task).collect::<Vec<_>>() {
            self.dequeue(task);
            cx.wake(task);
        }
        if let (Some(coordinator), Some(config)) = (&self.coordinator, &cx.cluster.fleet)
            && !coordinator.config.has_same_connection(config)
        {
            cx.warn_cluster("`fleet` has changed. Its `agents` apply now, and the rest at the next start.");
        }
        if should_connect {
            self.connect(cx);
        }
    }

    /// Each of the worker's tasks moves when it is next between two steps.
    pub(super) fn drain(&mut self, cx: &mut Context, id: WorkerId) {
        let worker = &mut self.workers[&id];
        worker.is_draining = true;
        cx.outbox.woken.extend(worker.tasks.keys());
    }

    pub(super) fn evict_silent_workers(&mut self, cx: &mut Context) {
        for id in self.workers.keys().copied().collect::<Vec<_>>() {
            self.workers[&id].missed_heartbeats += 1;
            if self.workers[&id].missed_heartbeats > MAX_MISSED_HEARTBEATS {
                self.evict(cx, id, "was lost");
            }
        }
    }

    /// Gives a worker up, and its tasks to others. Its channel is closed, and its next heartbeat is told so.
    pub(super) fn evict(&mut self, cx: &mut Context, id: WorkerId, fate: &str) {
        let Some(worker) = self.workers.shift_remove(&id) else { return };
        let mut tasks: BTreeSet<TaskId> = worker.tasks.into_keys().collect();
        tasks.extend(self.calls.values().filter(|(host, _)| *host == id).map(|(_, task)| task));
        let held =
            if tasks.is_empty() { String::new() } else { format!(" It had {}.", pluralize(tasks.len(), "task")) };
        cx.warn_cluster(&format!("The worker {} {fate}.{held}", worker.name));
        for task in tasks {
            cx.send(Input::HostLost { task, cause: format!("its worker {} {fate}", worker.name) });
        }
    }
}
