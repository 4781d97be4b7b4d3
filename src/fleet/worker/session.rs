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

use super::{Worker, WorkerExit, calls::WorkerCalls, heartbeat, pull::TicketPuller, redact, tasks::AssignedTask};
use crate::{
    config::Agent,
    drivers::{PendingRequest, model::RequestPrefixes},
    fleet::{HEARTBEAT_INTERVAL, LEASE_DURATION, ReliableChannel, wire::*},
    gate::ToolLists,
    mcp::{LeaseExpiry, WorkerLease},
    model::may_be_local,
    protocol::{driver::*, *},
};

const DELTA_BACKLOG: usize = 1024;

pub enum SessionInput {
    Received(Result<Vec<ToWorker>, String>),
    /// The engine has answered a heartbeat.
    Confirmed(LeaseExpiry),
    Ended(String),
    Ticket {
        agent: Arc<Agent>,
        catalogues: ToolLists,
        ack: Box<Acker>,
    },
    AgentError {
        agent: Text,
        fault: Option<String>,
        /// It had none before. The words of one that lasts change with every try.
        is_new: bool,
    },
}

/// What a worker keeps of one of its agents.
pub struct HostedAgent {
    pub agent: Arc<Agent>,
    pub load: watch::Sender<usize>,
    /// Tells its puller that the model cannot be used from here.
    model_error: watch::Sender<Option<String>>,
    /// As the engine was last told.
    pub capabilities: Option<Arc<WorkerCapabilities>>,
    /// By model.
    pub prefixes: HashMap<Text, Result<RequestPrefixes, String>>,
}

pub struct WorkerSession {
    pub id: WorkerId,
    pub channel: ReliableChannel<FromWorker>,
    pub agents: HashMap<Text, HostedAgent>,
    pub tasks: HashMap<TaskId, AssignedTask>,
    /// Oldest first, as the engine answers them.
    pub claims: VecDeque<(Text, Acker)>,
    pub calls: WorkerCalls,
    pub drivers: mpsc::UnboundedSender<PendingRequest>,
    pub signals: broadcast::Sender<LiveUpdate>,
    /// Only while somebody watches, since drivers send no deltas otherwise.
    pub deltas: Option<broadcast::Receiver<LiveUpdate>>,
    /// How it will end, once its tasks have moved on.
    pub exit: Option<WorkerExit>,
    inputs: mpsc::UnboundedSender<SessionInput>,
    pullers: JoinSet<()>,
    /// They wait while the engine may have given this worker up.
    pending: VecDeque<ToWorker>,
    confirmed: watch::Sender<Option<LeaseExpiry>>,
}

impl WorkerSession {
    pub fn drain(&mut self, parting: WorkerExit) {
        self.pullers.abort_all();
        self.exit = Some(parting);
        self.channel.send(FromWorker::Draining);
    }

    pub fn is_confirmed(&self) -> bool {
        self.confirmed.borrow().is_some_and(LeaseExpiry::is_in_future)
    }

    pub fn lease(&self) -> WorkerLease {
        WorkerLease::renewed_by(self.confirmed.subscribe())
    }
}

impl Worker<'_> {
    /// `None` if the worker is to look for an engine again.
    pub(super) async fn run_session(
        &mut self,
        session: EngineSessionId,
        id: WorkerId,
        engine: &mut watch::Receiver<Option<EngineSessionId>>,
    ) -> Option<WorkerExit> {
        let (inputs, mut inbox) = mpsc::unbounded_channel();
        let (drivers, mut requests) = mpsc::unbounded_channel();
        let mut stay = self.new_session(id, inputs.clone(), drivers);
        let mut beating = JoinSet::new();
        beating.spawn(heartbeat::heartbeat_loop(self.bus.clone(), session, id, self.options.name.clone(), inputs));
        let cut_short = loop {
            while let Some(order) = stay.is_confirmed().then(|| stay.pending.pop_front()).flatten() {
                self.handle(&mut stay, order);
            }
            if stay.exit.is_some() && stay.tasks.is_empty() && stay.claims.is_empty() && self.running_calls.is_empty() {
                break None;
            }
            tokio::select! {
                biased;
                _ = engine.changed() => break Some("it has stopped".to_owned()),
                () = self.options.drain.cancelled(), if stay.exit.is_none() => stay.drain(WorkerExit::Drained),
                // A drain must end though nobody can be handed the tasks.
                () = tokio::time::sleep(LEASE_DURATION), if stay.exit.is_some() && self.running_calls.is_empty() => {
                    break Some("it cannot be reached".to_owned());
                }
                Some(input) = inbox.recv() => match input {
                    SessionInput::Received(Ok(orders)) => stay.pending.extend(orders),
                    SessionInput::Received(Err(reason)) | SessionInput::Ended(reason) => break Some(reason),
                    SessionInput::Confirmed(expiry) => _ = stay.confirmed.send_replace(Some(expiry)),
                    SessionInput::Ticket { agent, catalogues, ack } => self.claim(&mut stay, &agent, catalogues, *ack),
                    SessionInput::AgentError { agent, fault, is_new } => {
                        if let Some(fault) = fault.as_ref().filter(|_| is_new) {
                            self.options.report(&format!("{agent} cannot run here: {fault}"));
                        }
                        let fault = fault.map(|fault| self.options.secrets.redact_owned(fault));
                        stay.channel.send(FromWorker::AgentError { agent, fault });
                    }
                },
                // Before a driver's report, so that no piece of a reply comes after the reply.
                Some(signal) = async { stay.deltas.as_mut()?.recv().await.ok() } => {
                    stay.is_confirmed().then(|| stay.channel.send(FromWorker::Signal(signal)));
                }
                Some((request, responder)) = requests.recv() => self.forward_request(&mut stay, request, responder),
                Some(notice) = self.notices.recv() => stay.forward_notice(notice),
                Some(landed) = self.running_calls.join_next() => {
                    landed.into_iter().for_each(|landed| self.finish_call(landed, Some(&mut stay)));
                }
            }
        };
        std::mem::take(&mut stay.tasks).into_keys().for_each(|task| self.release_task(task));
        stay.confirmed.send_replace(None);
        let unconfirmed = stay.calls.abandon();
        match cut_short {
            Some(reason) => self.options.report(&format!("Left the engine: {reason}.")),
            None => {
                stay.channel.send(FromWorker::Goodbye);
                if tokio::time::timeout(2 * HEARTBEAT_INTERVAL, stay.channel.close()).await.is_ok() {
                    return stay.exit;
                }
            }
        }
        self.late_results.extend(unconfirmed);
        stay.exit
    }

    fn new_session(
        &mut self,
        id: WorkerId,
        inputs: mpsc::UnboundedSender<SessionInput>,
        drivers: mpsc::UnboundedSender<PendingRequest>,
    ) -> WorkerSession {
        let ([to_engine, own], delivered) = (self.bus.channel_subjects(id), inputs.clone());
        let line = ReliableChannel::open(self.bus, [own, to_engine], move |orders| {
            _ = delivered.send(SessionInput::Received(orders))
        });
        let mut definitions = self.options.cluster.fleet.iter().flat_map(|fleet| fleet.definitions.clone());
        let is_own = |(name, _): &(String, _)| self.options.agents.iter().any(|agent| *agent.name == **name);
        line.send(FromWorker::Hello(definitions.by_ref().filter(is_own).collect()));
        let mut calls = WorkerCalls::default();
        self.late_results.drain(..).for_each(|late| calls.send_late_result(late, &line));
        let duty = |agent: &Arc<Agent>| {
            let duty = HostedAgent {
                agent: agent.clone(),
                load: watch::Sender::new(0),
                model_error: watch::Sender::new(None),
                capabilities: None,
                prefixes: HashMap::new(),
            };
            (agent.name.clone(), duty)
        };
        WorkerSession {
            id,
            channel: line,
            agents: self.options.agents.iter().map(duty).collect(),
            tasks: HashMap::new(),
            claims: VecDeque::new(),
            calls,
            drivers,
            signals: broadcast::Sender::new(DELTA_BACKLOG),
            deltas: None,
            exit: None,
            inputs,
            pullers: JoinSet::new(),
            pending: VecDeque::new(),
            confirmed: watch::Sender::new(None),
        }
    }

    pub(super) fn start_pulling(&self, stay: &mut WorkerSession) {
        self.options.report("Joined the engine.");
        for HostedAgent { agent, load, model_error: model_fault, .. } in
            stay.agents.values().filter(|_| stay.exit.is_none())
        {
            let (bus, host, inputs) = (self.bus.clone(), self.executor.host.clone(), stay.inputs.clone());
            stay.pullers.spawn(
                TicketPuller { bus, host, agent: agent.clone(), load: load.clone(), inputs }
                    .run(model_fault.subscribe()),
            );
        }
    }

    fn forward_request(
        &self,
        stay: &mut WorkerSession,
        mut request: DriverRequest,
        responder: oneshot::Sender<DriverInstruction>,
    ) {
        let Some(lease) = stay.tasks.get_mut(&request.task).filter(|it| it.epoch == request.epoch) else { return };
        lease.open_request = Some((request.id, responder));
        redact::report(&mut request.report, &self.options.secrets);
        // A worker that fails fastest would take most of the queue.
        if let (DriverReport::Failed { error }, Some(duty)) =
            (&request.report, lease.agents.first().and_then(|it| stay.agents.get(it)))
            && may_be_local(error)
        {
            if duty.model_error.send_replace(Some(error.clone())).is_none() {
                self.options.report(&format!("{} cannot run here: {error}", duty.agent.name));
            }
            stay.channel.send(FromWorker::AgentError { agent: duty.agent.name.clone(), fault: Some(error.clone()) });
        }
        stay.channel.send(FromWorker::Request(request));
    }

    fn claim(&mut self, stay: &mut WorkerSession, agent: &Agent, catalogues: ToolLists, ack: Acker) {
        let Some(duty) = stay.agents.get_mut(&agent.name) else { return };
        let (memory, left_out) = self.executor.memory(agent);
        let memory = (self.options.secrets.redact_owned(memory), left_out);
        let gear =
            Arc::new(WorkerCapabilities { tool_lists: catalogues, memory, script_guard: self.executor.script_guard() });
        let changed = duty.capabilities.as_ref().is_none_or(|told| !told.is_same_as(&gear));
        stay.channel.send(FromWorker::Claim { agent: agent.name.clone(), gear: changed.then(|| gear.clone()) });
        duty.capabilities = Some(gear);
        stay.claims.push_back((agent.name.clone(), ack));
    }
}

impl WorkerCapabilities {
    /// Without comparing every tool: a server's list is the same `Arc` until it changes.
    fn is_same_as(&self, other: &Self) -> bool {
        self.memory == other.memory
            && self.tool_lists.iter().zip(&other.tool_lists).all(|(own, other)| Arc::ptr_eq(own, other))
    }
}
