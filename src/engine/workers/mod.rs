//! The engine's side of the fleet: which workers there are, which tasks they have, and what passes to and fro.
//!
//! The rest of the engine sees workers only as [`super::backends::RemoteHosts`].

mod hosts;
mod membership;
mod messages;
mod queues;

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    path::Path,
    sync::Arc,
    time::Instant,
};

use indexmap::IndexMap;
use tokio::sync::broadcast;

use super::{
    Context, Input,
    backends::{RemoteHost, RemoteHosts},
    scheduler::Scheduler,
};
use crate::{
    config::Fingerprint,
    fleet::{FleetCoordinator, FleetEvent, ReliableChannel, machine_name, wire::*},
    protocol::*,
    workspace::copies::CopyStore,
};

pub struct Workers {
    /// It is opened when runs are first driven.
    coordinator: Option<FleetCoordinator>,
    /// Why no worker can be reached.
    error: Option<String>,
    last_tick: Option<Instant>,
    workers: IndexMap<WorkerId, ConnectedWorker>,
    queues: HashMap<Text, AgentQueue>,
    /// Every task that has been placed or waits to be, in this process too.
    placements: HashMap<TaskId, Placement>,
    /// The calls in flight on workers.
    calls: HashMap<CallId, (WorkerId, TaskId)>,
    /// Tells which private copy a call's root stands for.
    copies: CopyStore,
    /// The engine is stopping, so no worker is given another task.
    pub is_stopping: bool,
    /// Names this engine to workers and to other engines.
    owner: String,
    live_updates: broadcast::Sender<LiveUpdate>,
}

struct ConnectedWorker {
    name: Text,
    channel: ReliableChannel<ToWorker>,
    joined: Time,
    agents: IndexMap<Text, WorkerAgent>,
    /// With whether each is idle.
    tasks: BTreeMap<TaskId, bool>,
    tasks_taken: u64,
    missed_heartbeats: u32,
    is_draining: bool,
}

/// One agent on one worker.
#[derive(Default)]
struct WorkerAgent {
    definition: Fingerprint,
    capabilities: Option<Arc<WorkerCapabilities>>,
    error: Option<String>,
    /// By model, the last prompt that the worker was sent.
    prompts: HashMap<Text, Arc<PromptSnapshot>>,
}

/// An agent's tasks that wait for a worker.
#[derive(Default)]
struct AgentQueue {
    waiting: BTreeSet<(Reverse<i32>, TaskId)>,
    /// Published, and not yet claimed.
    tickets: usize,
    ticks_since_claim: u32,
    /// The operator has been told that no worker is there.
    has_warned: bool,
}

/// Where one task runs.
#[derive(Default)]
struct Placement {
    /// One for each of its agents that runs on a worker.
    hosts: Vec<RemoteHost>,
    /// The agent in whose queue it waits, and its priority there.
    queued: Option<(Text, Reverse<i32>)>,
    /// What its worker last found that each workspace call would touch.
    preflights: HashMap<CallId, WorkerPreflight>,
    /// Those that the gate has not used yet. A call is looked at afresh each time that it could start.
    fresh_preflights: HashSet<CallId>,
    awaits_preflight: bool,
}

impl ConnectedWorker {
    fn serves(&self, agent: &str) -> bool {
        !self.is_draining && self.agents.get(agent).is_some_and(|agent| agent.error.is_none())
    }
}

impl Workers {
    pub fn new(state_folder: &Path, live_updates: broadcast::Sender<LiveUpdate>) -> Self {
        let (workers, queues, placements, calls) = Default::default();
        let owner = format!("{}:{}", machine_name(), state_folder.display());
        Self {
            coordinator: None,
            error: None,
            last_tick: None,
            workers,
            queues,
            placements,
            calls,
            copies: CopyStore::new(state_folder, None),
            is_stopping: false,
            owner,
            live_updates,
        }
    }

    /// Does nothing if the cluster has no fleet, or it is connected already.
    pub fn connect(&mut self, cx: &Context) {
        if let (Some(config), None) = (&cx.cluster.fleet, &self.coordinator) {
            let inputs = cx.inputs.clone();
            let on_event = move |event| _ = inputs.send(Input::Fleet(event));
            self.coordinator = Some(FleetCoordinator::open(config.clone(), self.owner.clone(), on_event));
        }
    }

    pub async fn close(self) {
        if let Some(coordinator) = self.coordinator {
            coordinator.close().await;
        }
    }

    /// False if the worker has gone.
    pub fn send(&self, worker: WorkerId, message: ToWorker) -> bool {
        self.workers.get(&worker).map(|worker| worker.channel.send(message)).is_some()
    }

    pub fn on_event(&mut self, cx: &Context, event: &Event) {
        match &event.kind {
            EventKind::CallEnded { call, .. } if self.coordinator.is_some() => {
                if let Some(placement) = self.placements.get_mut(&cx.state.calls[call].task) {
                    placement.preflights.remove(call);
                }
            }
            EventKind::Prioritised { task, priority } => {
                for task in cx.state.subtree(*task) {
                    self.requeue(task, *priority);
                }
            }
            _ => {}
        }
    }

    pub fn on_fleet_event(&mut self, cx: &mut Context, scheduler: &mut Scheduler, event: FleetEvent) {
        match event {
            FleetEvent::Tick => {
                self.extend_deadlines(scheduler, self.error.is_some());
                if self.error.take().is_some() {
                    for worker in self.workers.values_mut() {
                        worker.missed_heartbeats = 0;
                    }
                    cx.warn_cluster("The workers can be reached again.");
                }
                self.evict_silent_workers(cx);
                self.reconcile_queues(cx, scheduler);
            }
            FleetEvent::Disconnected(error) => {
                self.extend_deadlines(scheduler, true);
                if self.error.as_ref() != Some(&error) {
                    cx.warn_cluster(&format!("No worker can be reached: {error}."));
                }
                self.error = Some(error);
            }
            FleetEvent::LostLeadership(owner) => {
                for id in self.workers.keys().copied().collect::<Vec<_>>() {
                    self.evict(cx, id, "went to another engine");
                }
                let error =
                    format!("another engine ({owner}) has these workers; stop it, or give this cluster another `name`");
                self.on_fleet_event(cx, scheduler, FleetEvent::Disconnected(error));
            }
            FleetEvent::Joined { id, name, line } => self.register(cx, id, &name, line),
            FleetEvent::Refused { name, reason } => {
                cx.warn_cluster(&format!("The worker {name} is refused: {reason}."))
            }
            FleetEvent::Heartbeat(id, is_known) => {
                let _ = is_known.send(self.workers.contains_key(&id));
                self.workers.entry(id).and_modify(|worker| worker.missed_heartbeats = 0);
            }
            FleetEvent::Received(id, Ok(messages)) => {
                for message in messages {
                    self.on_message(cx, scheduler, id, message);
                }
            }
            FleetEvent::Received(id, Err(error)) => self.evict(cx, id, &format!("was given up, because {error}")),
        }
    }

    /// Time without NATS is not working time.
    fn extend_deadlines(&mut self, scheduler: &mut Scheduler, was_disconnected: bool) {
        if let Some(last_tick) = self.last_tick.replace(Instant::now())
            && was_disconnected
        {
            for task in self.workers.values().flat_map(|worker| worker.tasks.keys()) {
                scheduler.slots.extend(*task, last_tick.elapsed());
            }
        }
    }

    pub fn view(&self, cx: &Context, scheduler: &Scheduler) -> FleetView {
        let Some(config) = &cx.cluster.fleet else { return FleetView::default() };
        let agent_view = |name: &String| FleetAgent {
            name: name.as_str().into(),
            workers: self.host_count(name),
            waiting: self.waiting(name),
        };
        let worker_view = |(id, worker): (&WorkerId, &ConnectedWorker)| {
            let load = |(name, agent): (&Text, &WorkerAgent)| WorkerLoad {
                agent: name.clone(),
                working: scheduler.slots.taken_on(name, Some(*id)),
                capacity: cx.cluster.concurrency_of(name),
                error: agent.error.clone(),
            };
            let state = if worker.missed_heartbeats > 2 {
                WorkerState::Silent
            } else if worker.is_draining {
                WorkerState::Draining
            } else {
                WorkerState::Ready
            };
            let (agents, tasks) = (worker.agents.iter().map(load).collect(), worker.tasks.keys().copied().collect());
            let ConnectedWorker { joined, tasks_taken, .. } = *worker;
            WorkerView { name: worker.name.clone(), state, joined, agents, tasks, taken: tasks_taken }
        };
        FleetView {
            url: cx.secrets.redact(&config.url).into(),
            error: self.error.as_ref().map(|error| cx.secrets.redact(error).into()),
            agents: config.definitions.keys().map(agent_view).collect(),
            workers: self.workers.iter().map(worker_view).collect(),
        }
    }
}
