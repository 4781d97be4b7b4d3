//! The engine's side of the fleet: which workers there are, which tasks wait for one, and what passes to and fro.

mod placement;
mod relay;
mod roster;

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
    time::Instant,
};

use indexmap::IndexMap;

use super::{Engine, Input};
use crate::{
    fleet::{FleetCoordinator, FleetEvent, ReliableChannel, machine_name, wire::*},
    protocol::*,
};

#[derive(Default)]
pub struct Fleet {
    /// Opened when runs are first driven.
    hub: Option<FleetCoordinator>,
    /// Why no worker can be reached.
    fault: Option<String>,
    last_beat: Option<Instant>,
    members: IndexMap<WorkerId, Member>,
    queues: HashMap<Text, Queue>,
}

struct Member {
    name: Text,
    line: ReliableChannel<ToWorker>,
    joined: Time,
    duties: IndexMap<Text, Duty>,
    /// With whether each is at rest.
    tasks: BTreeMap<TaskId, bool>,
    taken: u64,
    missed_beats: u32,
    draining: bool,
}

/// One agent on one worker.
struct Duty {
    definition: crate::config::Fingerprint,
    gear: Option<Arc<WorkerCapabilities>>,
    fault: Option<String>,
    /// By model, the last that the worker was sent.
    briefs: HashMap<Text, Arc<PromptSnapshot>>,
}

/// An agent's tasks that wait for a worker.
#[derive(Default)]
struct Queue {
    waiting: BTreeSet<(Reverse<i32>, TaskId)>,
    /// Put out, and not yet claimed.
    tickets: usize,
    beats_since_claim: u32,
    /// The operator knows that no worker is there.
    told: bool,
}

/// Where one agent's part of a task runs.
pub struct Post {
    pub agent: Text,
    pub worker: WorkerId,
    pub gear: Arc<WorkerCapabilities>,
}

impl Member {
    fn serves(&self, agent: &str) -> bool {
        !self.draining && self.duties.get(agent).is_some_and(|duty| duty.fault.is_none())
    }
}

impl Fleet {
    /// False if the worker has gone.
    pub fn order(&self, worker: WorkerId, order: ToWorker) -> bool {
        self.members.get(&worker).map(|member| member.line.send(order)).is_some()
    }

    pub fn workers_of(&self, agent: &str) -> usize {
        self.members.values().filter(|member| member.serves(agent)).count()
    }

    pub fn waiting(&self, agent: &str) -> usize {
        self.queues.get(agent).map_or(0, |queue| queue.waiting.len())
    }

    pub async fn close(self) {
        if let Some(hub) = self.hub {
            hub.close().await;
        }
    }
}

impl Engine {
    pub(super) fn open_fleet(&mut self) {
        let Some(config) = self.cluster.fleet.as_ref().filter(|_| self.fleet.hub.is_none()) else { return };
        let (owner, inputs) = (format!("{}:{}", machine_name(), self.folder.path().display()), self.inputs.clone());
        self.fleet.hub =
            Some(FleetCoordinator::open(config.clone(), owner, move |news| _ = inputs.send(Input::Fleet(news))));
    }

    pub(super) fn on_fleet(&mut self, news: FleetEvent) {
        match news {
            FleetEvent::Tick => {
                self.discount_outage(self.fleet.fault.is_some());
                if self.fleet.fault.take().is_some() {
                    self.fleet.members.values_mut().for_each(|member| member.missed_beats = 0);
                    self.notice_all("The workers can be reached again.");
                }
                self.count_missed_beats();
                self.tend_queues();
            }
            FleetEvent::Disconnected(fault) => {
                self.discount_outage(true);
                if self.fleet.fault.replace(fault.clone()).is_none_or(|known| known != fault) {
                    self.notice_all(&format!("No worker can be reached: {fault}."));
                }
            }
            FleetEvent::LostLeadership(owner) => {
                let members = Vec::from_iter(self.fleet.members.keys().copied());
                members.into_iter().for_each(|id| self.lose(id, "went to another engine"));
                self.on_fleet(FleetEvent::Disconnected(format!(
                    "another engine ({owner}) has these workers; stop it, or give this cluster another `name`"
                )));
            }
            FleetEvent::Joined { id, name, line } => self.enrol(id, &name, line),
            FleetEvent::Refused { name, reason } => {
                self.notice_all(&format!("The worker {name} is refused: {reason}."))
            }
            FleetEvent::Heartbeat(id, answer) => {
                _ = answer.send(self.fleet.members.get_mut(&id).map(|member| member.missed_beats = 0).is_some())
            }
            FleetEvent::Received(id, Ok(words)) => words.into_iter().for_each(|word| self.on_worker_word(id, word)),
            FleetEvent::Received(id, Err(fault)) => self.lose(id, &format!("was given up, because {fault}")),
        }
    }

    /// Time without NATS is not working time.
    fn discount_outage(&mut self, was_out: bool) {
        if let Some(since) = self.fleet.last_beat.replace(Instant::now()).filter(|_| was_out) {
            let tasks = self.fleet.members.values().flat_map(|member| member.tasks.keys());
            tasks.for_each(|task| self.slots.extend(*task, since.elapsed()));
        }
    }

    pub(super) fn fleet_view(&self) -> FleetView {
        let Some(config) = &self.cluster.fleet else { return FleetView::default() };
        let agent = |name: &String| FleetAgent {
            name: name.as_str().into(),
            workers: self.fleet.workers_of(name),
            waiting: self.fleet.waiting(name),
        };
        let worker = |(id, member): (&WorkerId, &Member)| {
            let load = |(agent, duty): (&Text, &Duty)| WorkerLoad {
                agent: agent.clone(),
                working: self.slots.working_on(agent, *id),
                capacity: self.concurrency(agent),
                error: duty.fault.clone(),
            };
            WorkerView {
                name: member.name.clone(),
                state: match member.draining {
                    _ if member.missed_beats > 2 => WorkerState::Silent,
                    true => WorkerState::Draining,
                    false => WorkerState::Ready,
                },
                joined: member.joined,
                agents: member.duties.iter().map(load).collect(),
                tasks: member.tasks.keys().copied().collect(),
                taken: member.taken,
            }
        };
        FleetView {
            url: self.secrets.redact(&config.url).into(),
            error: self.fleet.fault.as_ref().map(|fault| self.secrets.redact(fault).into()),
            agents: config.definitions.keys().map(agent).collect(),
            workers: self.fleet.members.iter().map(worker).collect(),
        }
    }
}
