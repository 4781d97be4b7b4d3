//! A worker's time with one engine, from joining it until it drains, is fenced, or the engine goes.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
};

use async_nats::jetstream::message::Acker;
use tokio::{
    sync::{broadcast, mpsc, oneshot, watch},
    task::JoinSet,
};

use super::{Parting, Worker, calls::Calls, door, orders::Lease, pull::Puller, redact};
use crate::{
    config::Agent,
    drivers::{Envelope, model::Preambles},
    fleet::{BEAT, Line, TRUSTED_FOR, wire::*},
    gate::Catalogues,
    mcp::{Expiry, Warrant},
    model::may_be_local,
    protocol::{driver::*, *},
};

const DELTA_BACKLOG: usize = 1024;

pub enum Input {
    Orders(Result<Vec<Order>, String>),
    /// The engine has answered a heartbeat.
    Confirmed(Expiry),
    Over(String),
    Ticket {
        agent: Arc<Agent>,
        catalogues: Catalogues,
        ack: Box<Acker>,
    },
    Fault {
        agent: Text,
        fault: Option<String>,
        /// It had none before. The words of one that lasts change with every try.
        is_new: bool,
    },
}

/// What a worker keeps of one of its agents.
pub struct Duty {
    pub agent: Arc<Agent>,
    pub load: watch::Sender<usize>,
    /// Tells its puller that the model cannot be used from here.
    model_fault: watch::Sender<Option<String>>,
    /// As the engine was last told.
    pub gear: Option<Arc<Gear>>,
    /// By model.
    pub preambles: HashMap<Text, Result<Preambles, String>>,
}

pub struct Stay {
    pub id: WorkerId,
    pub line: Line<Word>,
    pub duties: HashMap<Text, Duty>,
    pub leases: HashMap<TaskId, Lease>,
    /// Oldest first, as the engine answers them.
    pub claims: VecDeque<(Text, Acker)>,
    pub calls: Calls,
    pub drivers: mpsc::UnboundedSender<Envelope>,
    pub signals: broadcast::Sender<Signal>,
    /// Only while somebody watches, since drivers send no deltas otherwise.
    pub deltas: Option<broadcast::Receiver<Signal>>,
    /// How it will end, once its tasks have moved on.
    pub parting: Option<Parting>,
    inputs: mpsc::UnboundedSender<Input>,
    pullers: JoinSet<()>,
    /// They wait while the engine may have given this worker up.
    orders: VecDeque<Order>,
    confirmed: watch::Sender<Option<Expiry>>,
}

impl Stay {
    pub fn drain(&mut self, parting: Parting) {
        self.pullers.abort_all();
        self.parting = Some(parting);
        self.line.send(Word::Draining);
    }

    pub fn is_confirmed(&self) -> bool {
        self.confirmed.borrow().is_some_and(Expiry::is_ahead)
    }

    pub fn warrant(&self) -> Warrant {
        Warrant::renewed_by(self.confirmed.subscribe())
    }
}

impl Worker<'_> {
    /// `None` if the worker is to look for an engine again.
    pub(super) async fn stay(
        &mut self,
        session: Session,
        id: WorkerId,
        engine: &mut watch::Receiver<Option<Session>>,
    ) -> Option<Parting> {
        let (inputs, mut inbox) = mpsc::unbounded_channel();
        let (drivers, mut requests) = mpsc::unbounded_channel();
        let mut stay = self.begin(id, inputs.clone(), drivers);
        let mut beating = JoinSet::new();
        beating.spawn(door::beat(self.bus.clone(), session, id, self.terms.name.clone(), inputs));
        let cut_short = loop {
            while let Some(order) = stay.is_confirmed().then(|| stay.orders.pop_front()).flatten() {
                self.obey(&mut stay, order);
            }
            if stay.parting.is_some() && stay.leases.is_empty() && stay.claims.is_empty() && self.flights.is_empty() {
                break None;
            }
            tokio::select! {
                biased;
                _ = engine.changed() => break Some("it has stopped".to_owned()),
                () = self.terms.drain.cancelled(), if stay.parting.is_none() => stay.drain(Parting::Drained),
                // A drain must end though nobody can be handed the tasks.
                () = tokio::time::sleep(TRUSTED_FOR), if stay.parting.is_some() && self.flights.is_empty() => {
                    break Some("it cannot be reached".to_owned());
                }
                Some(input) = inbox.recv() => match input {
                    Input::Orders(Ok(orders)) => stay.orders.extend(orders),
                    Input::Orders(Err(reason)) | Input::Over(reason) => break Some(reason),
                    Input::Confirmed(expiry) => _ = stay.confirmed.send_replace(Some(expiry)),
                    Input::Ticket { agent, catalogues, ack } => self.claim(&mut stay, &agent, catalogues, *ack),
                    Input::Fault { agent, fault, is_new } => {
                        if let Some(fault) = fault.as_ref().filter(|_| is_new) {
                            self.terms.tell(&format!("{agent} cannot run here: {fault}"));
                        }
                        let fault = fault.map(|fault| self.terms.secrets.redact_owned(fault));
                        stay.line.send(Word::Fault { agent, fault });
                    }
                },
                // Before a driver's report, so that no piece of a reply comes after the reply.
                Some(signal) = async { stay.deltas.as_mut()?.recv().await.ok() } => {
                    stay.is_confirmed().then(|| stay.line.send(Word::Signal(signal)));
                }
                Some((request, responder)) = requests.recv() => self.pass_up(&mut stay, request, responder),
                Some(notice) = self.notices.recv() => stay.pass_on(notice),
                Some(landed) = self.flights.join_next() => {
                    landed.into_iter().for_each(|landed| self.land(landed, Some(&mut stay)));
                }
            }
        };
        std::mem::take(&mut stay.leases).into_keys().for_each(|task| self.let_go(task));
        stay.confirmed.send_replace(None);
        let unconfirmed = stay.calls.abandon();
        match cut_short {
            Some(reason) => self.terms.tell(&format!("Left the engine: {reason}.")),
            None => {
                stay.line.send(Word::Gone);
                if tokio::time::timeout(2 * BEAT, stay.line.close()).await.is_ok() {
                    return stay.parting;
                }
            }
        }
        self.late.extend(unconfirmed);
        stay.parting
    }

    fn begin(
        &mut self,
        id: WorkerId,
        inputs: mpsc::UnboundedSender<Input>,
        drivers: mpsc::UnboundedSender<Envelope>,
    ) -> Stay {
        let ([to_engine, own], delivered) = (self.bus.line_subjects(id), inputs.clone());
        let line = Line::open(self.bus, [own, to_engine], move |orders| _ = delivered.send(Input::Orders(orders)));
        let mut definitions = self.terms.cluster.fleet.iter().flat_map(|fleet| fleet.definitions.clone());
        let is_own = |(name, _): &(String, _)| self.terms.agents.iter().any(|agent| *agent.name == **name);
        line.send(Word::Hello(definitions.by_ref().filter(is_own).collect()));
        let mut calls = Calls::default();
        self.late.drain(..).for_each(|late| calls.tell_late(late, &line));
        let duty = |agent: &Arc<Agent>| {
            let duty = Duty {
                agent: agent.clone(),
                load: watch::Sender::new(0),
                model_fault: watch::Sender::new(None),
                gear: None,
                preambles: HashMap::new(),
            };
            (agent.name.clone(), duty)
        };
        Stay {
            id,
            line,
            duties: self.terms.agents.iter().map(duty).collect(),
            leases: HashMap::new(),
            claims: VecDeque::new(),
            calls,
            drivers,
            signals: broadcast::Sender::new(DELTA_BACKLOG),
            deltas: None,
            parting: None,
            inputs,
            pullers: JoinSet::new(),
            orders: VecDeque::new(),
            confirmed: watch::Sender::new(None),
        }
    }

    pub(super) fn start_pulling(&self, stay: &mut Stay) {
        self.terms.tell("Joined the engine.");
        for Duty { agent, load, model_fault, .. } in stay.duties.values().filter(|_| stay.parting.is_none()) {
            let (bus, host, inputs) = (self.bus.clone(), self.site.host.clone(), stay.inputs.clone());
            stay.pullers.spawn(
                Puller { bus, host, agent: agent.clone(), load: load.clone(), inputs }.run(model_fault.subscribe()),
            );
        }
    }

    fn pass_up(&self, stay: &mut Stay, mut request: DriverRequest, responder: oneshot::Sender<Instruction>) {
        let Some(lease) = stay.leases.get_mut(&request.task).filter(|it| it.epoch == request.epoch) else { return };
        lease.asked = Some((request.id, responder));
        redact::report(&mut request.report, &self.terms.secrets);
        // A worker that fails fastest would take most of the queue.
        if let (Report::Failed { error }, Some(duty)) =
            (&request.report, lease.agents.first().and_then(|it| stay.duties.get(it)))
            && may_be_local(error)
        {
            if duty.model_fault.send_replace(Some(error.clone())).is_none() {
                self.terms.tell(&format!("{} cannot run here: {error}", duty.agent.name));
            }
            stay.line.send(Word::Fault { agent: duty.agent.name.clone(), fault: Some(error.clone()) });
        }
        stay.line.send(Word::Request(request));
    }

    fn claim(&mut self, stay: &mut Stay, agent: &Agent, catalogues: Catalogues, ack: Acker) {
        let Some(duty) = stay.duties.get_mut(&agent.name) else { return };
        let (memory, left_out) = self.site.memory(agent);
        let memory = (self.terms.secrets.redact_owned(memory), left_out);
        let gear = Arc::new(Gear { catalogues, memory, script_guard: self.site.script_guard() });
        let changed = duty.gear.as_ref().is_none_or(|told| !told.is_like(&gear));
        stay.line.send(Word::Claim { agent: agent.name.clone(), gear: changed.then(|| gear.clone()) });
        duty.gear = Some(gear);
        stay.claims.push_back((agent.name.clone(), ack));
    }
}

impl Gear {
    /// Without comparing every tool: a server's list is the same `Arc` until it changes.
    fn is_like(&self, other: &Self) -> bool {
        self.memory == other.memory
            && self.catalogues.iter().zip(&other.catalogues).all(|(own, other)| Arc::ptr_eq(own, other))
    }
}
