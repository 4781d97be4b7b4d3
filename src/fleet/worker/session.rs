//! A worker's session with one engine, from joining it until it drains, is fenced, or the engine goes.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
};

use async_nats::jetstream::message::Acker;
use tokio::{
    sync::{broadcast, mpsc, watch},
    task::JoinSet,
};

use super::{
    Worker, WorkerExit, calls::WorkerCalls, heartbeat::HeartbeatSender, pull::TicketPuller, tasks::AssignedTask,
};
use crate::{
    config::Agent,
    drivers::{PendingRequest, model::RequestPrefixes},
    fleet::{HEARTBEAT_INTERVAL, LEASE_DURATION, ReliableChannel, wire::*},
    gate::ToolLists,
    mcp::LeaseExpiry,
    protocol::*,
};

const DELTA_BACKLOG: usize = 1024;

pub enum SessionInput {
    Received(Result<Vec<ToWorker>, String>),
    /// The engine has answered a heartbeat.
    Confirmed(LeaseExpiry),
    Ended(String),
    Ticket {
        agent: Arc<Agent>,
        tools: ToolLists,
        ack: Box<Acker>,
    },
    AgentError {
        agent: Text,
        error: Option<String>,
        /// The agent had no error before. The text of a lasting error can change with every try.
        is_new: bool,
    },
}

/// What a worker keeps of one of its agents.
pub struct HostedAgent {
    pub agent: Arc<Agent>,
    pub load: watch::Sender<usize>,
    /// Tells its puller that the model cannot be used from here.
    pub model_error: watch::Sender<Option<String>>,
    /// What was last sent to the engine.
    pub capabilities: Option<Arc<WorkerCapabilities>>,
    /// By model.
    pub prefixes: HashMap<Text, Result<RequestPrefixes, String>>,
}

impl HostedAgent {
    fn new(agent: &Arc<Agent>) -> Self {
        let (load, model_error) = (watch::Sender::new(0), watch::Sender::new(None));
        Self { agent: agent.clone(), load, model_error, capabilities: None, prefixes: HashMap::new() }
    }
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
    /// Messages from the engine wait here while the lease has lapsed.
    pending: VecDeque<ToWorker>,
    pub confirmed: watch::Sender<Option<LeaseExpiry>>,
}

impl WorkerSession {
    pub fn drain(&mut self, exit: WorkerExit) {
        self.pullers.abort_all();
        self.exit = Some(exit);
        self.channel.send(FromWorker::Draining);
    }

    pub fn is_confirmed(&self) -> bool {
        self.confirmed.borrow().is_some_and(LeaseExpiry::is_in_future)
    }
}

impl Worker<'_> {
    /// `None` if the worker is to look for an engine again.
    pub(super) async fn run_session(
        &mut self,
        heartbeats: HeartbeatSender,
        engine: &mut watch::Receiver<Option<EngineSessionId>>,
    ) -> Option<WorkerExit> {
        let (inputs, mut inbox) = mpsc::unbounded_channel();
        let (drivers, mut requests) = mpsc::unbounded_channel();
        let mut session = self.new_session(heartbeats.id, inputs.clone(), drivers);
        let mut beating = JoinSet::new();
        beating.spawn(heartbeats.run(inputs));
        let cut_short = loop {
            while session.is_confirmed()
                && let Some(message) = session.pending.pop_front()
            {
                self.handle(&mut session, message);
            }
            let is_idle = session.tasks.is_empty() && session.claims.is_empty() && self.running_calls.is_empty();
            if session.exit.is_some() && is_idle {
                break None;
            }
            tokio::select! {
                biased;
                _ = engine.changed() => break Some("it has stopped".to_owned()),
                () = self.options.drain.cancelled(), if session.exit.is_none() => session.drain(WorkerExit::Drained),
                // A drain must end though nobody can be handed the tasks.
                () = tokio::time::sleep(LEASE_DURATION), if session.exit.is_some() && self.running_calls.is_empty() => {
                    break Some("it cannot be reached".to_owned());
                }
                Some(input) = inbox.recv() => match input {
                    SessionInput::Received(Ok(messages)) => session.pending.extend(messages),
                    SessionInput::Received(Err(reason)) | SessionInput::Ended(reason) => break Some(reason),
                    SessionInput::Confirmed(expiry) => _ = session.confirmed.send_replace(Some(expiry)),
                    SessionInput::Ticket { agent, tools, ack } => self.claim(&mut session, &agent, tools, *ack),
                    SessionInput::AgentError { agent, error, is_new } => {
                        if is_new && let Some(error) = &error {
                            self.options.report(&format!("{agent} cannot run here: {error}"));
                        }
                        let error = error.map(|error| self.options.secrets.redact_owned(error));
                        session.channel.send(FromWorker::AgentError { agent, error });
                    }
                },
                // Before a driver's report, so that no piece of a reply comes after the reply.
                Some(signal) = async { session.deltas.as_mut()?.recv().await.ok() } => {
                    if session.is_confirmed() {
                        session.channel.send(FromWorker::Signal(signal));
                    }
                }
                Some(request) = requests.recv() => self.forward_request(&mut session, request),
                Some(notice) = self.notices.recv() => session.forward_notice(notice),
                Some(finished) = self.running_calls.join_next() => {
                    if let Ok(finished) = finished {
                        self.finish_call(finished, Some(&mut session));
                    }
                }
            }
        };
        for task in std::mem::take(&mut session.tasks).into_keys() {
            self.executor.release(task);
        }
        // The next engine may have another journal, in which the same ids mean other tasks.
        self.mirrors.remove(None);
        session.confirmed.send_replace(None);
        let unconfirmed = session.calls.abandon();
        match cut_short {
            Some(reason) => self.options.report(&format!("Left the engine: {reason}.")),
            None => {
                session.channel.send(FromWorker::Goodbye);
                if tokio::time::timeout(2 * HEARTBEAT_INTERVAL, session.channel.close()).await.is_ok() {
                    return session.exit;
                }
            }
        }
        self.late_results.extend(unconfirmed);
        session.exit
    }

    fn new_session(
        &mut self,
        id: WorkerId,
        inputs: mpsc::UnboundedSender<SessionInput>,
        drivers: mpsc::UnboundedSender<PendingRequest>,
    ) -> WorkerSession {
        let ([to_engine, own], delivered) = (self.bus.channel_subjects(id), inputs.clone());
        let channel = ReliableChannel::open(self.bus, [own, to_engine], move |messages| {
            _ = delivered.send(SessionInput::Received(messages))
        });
        let definitions = self.options.cluster.fleet.iter().flat_map(|fleet| fleet.definitions.clone());
        let is_own = |(name, _): &(String, _)| self.options.agents.iter().any(|agent| *agent.name == **name);
        channel.send(FromWorker::Hello(definitions.filter(is_own).collect()));
        let mut calls = WorkerCalls::default();
        for late in self.late_results.drain(..) {
            calls.send_late_result(late, &channel);
        }
        WorkerSession {
            id,
            channel,
            agents: self.options.agents.iter().map(|agent| (agent.name.clone(), HostedAgent::new(agent))).collect(),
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

    pub(super) fn start_pulling(&self, session: &mut WorkerSession) {
        self.options.report("Joined the engine.");
        if session.exit.is_some() {
            return;
        }
        for HostedAgent { agent, load, model_error, .. } in session.agents.values() {
            let (bus, host, inputs) = (self.bus.clone(), self.executor.host.clone(), session.inputs.clone());
            let puller = TicketPuller { bus, host, agent: agent.clone(), load: load.clone(), inputs };
            session.pullers.spawn(puller.run(model_error.subscribe()));
        }
    }

    fn claim(&mut self, session: &mut WorkerSession, agent: &Agent, tools: ToolLists, ack: Acker) {
        let Some(hosted) = session.agents.get_mut(&agent.name) else { return };
        let (memory, left_out) = self.executor.memory(agent);
        let memory = (self.options.secrets.redact_owned(memory), left_out);
        let capabilities =
            Arc::new(WorkerCapabilities { tool_lists: tools, memory, script_guard: self.executor.script_guard() });
        // Tool lists are compared by pointer, since a server's list is the same `Arc` until it changes.
        let is_known = hosted.capabilities.as_ref().is_some_and(|sent| {
            sent.memory == capabilities.memory
                && sent.tool_lists.iter().zip(&capabilities.tool_lists).all(|(old, new)| Arc::ptr_eq(old, new))
        });
        let changed = (!is_known).then(|| capabilities.clone());
        session.channel.send(FromWorker::Claim { agent: agent.name.clone(), capabilities: changed });
        hosted.capabilities = Some(capabilities);
        session.claims.push_back((agent.name.clone(), ack));
    }
}
