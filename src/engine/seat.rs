//! A task's place in the running engine: its agent's definition, its tools, and the line to its driver.

use std::{cmp::Reverse, sync::Arc, time::Duration};

use tokio::{sync::oneshot, task::AbortHandle};

use super::{Engine, Input, Result, context::Context, fleet::Post, nodes::Nodes, outfit::Outfit, sight::Sights};
use crate::{
    config::Agent,
    drivers::{self, DriverChannel},
    gate::{ToolLists, tool_lists},
    protocol::{driver::*, *},
    state::Task,
};

pub struct Seat {
    /// As defined when the seat was made; a reload does not change it.
    pub agent: Arc<Agent>,
    pub time_left: Duration,
    pub nodes: Nodes,
    pub context: Context,
    /// One of its servers has other tools now.
    pub outdated: bool,
    /// One for each of `callers` that runs on workers.
    pub posts: Vec<Post>,
    /// The agent in whose queue it waits for a worker, and its place there.
    pub awaited: Option<(Text, Reverse<i32>)>,
    pub sights: Sights,
    epoch: u64,
    /// The agents whose tools it calls: its own, or for an undo those that wrote.
    callers: Vec<Arc<Agent>>,
    outfits: Option<Vec<Arc<Outfit>>>,
    /// Starts the servers, and then is the driver, unless that is on a worker.
    runner: Option<AbortHandle>,
    has_driver: bool,
    request_id: u64,
    responder: Option<oneshot::Sender<DriverInstruction>>,
    last_answer: Option<DriverInstruction>,
}

impl Seat {
    pub fn is_equipped(&self) -> bool {
        self.outfits.is_some()
    }

    /// It waits for a worker, its servers are starting, or its driver has the turn.
    pub fn is_thinking(&self) -> bool {
        !self.is_equipped() || (self.has_driver && self.responder.is_none())
    }

    pub fn post(&self, agent: &str) -> Option<&Post> {
        self.posts.iter().find(|post| &*post.agent == agent)
    }

    pub fn is_listening(&self) -> bool {
        self.responder.is_some()
    }

    pub fn wants_step(&self, task: &Task) -> bool {
        match task.driver {
            DriverKind::Model => self.is_listening() && task.open.is_empty(),
            DriverKind::Flow | DriverKind::Remote | DriverKind::Undo | DriverKind::Direct => self.nodes.has_unbegun(),
        }
    }

    pub fn outfit(&self, agent: &str) -> Option<&Arc<Outfit>> {
        self.outfits.as_ref()?.iter().find(|outfit| &*outfit.agent.name == agent)
    }

    pub fn answer(&mut self, instruction: DriverInstruction) {
        if let Some(responder) = self.responder.take() {
            self.last_answer = Some(instruction.clone());
            let _ = responder.send(instruction);
        }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.runner.iter().for_each(AbortHandle::abort);
    }
}

impl Engine {
    fn agent_of(&self, task: &Task) -> Result<Arc<Agent>, String> {
        match (&task.undo, task.driver) {
            (Some(job), _) => self.agent_of(&self.state.tasks[&job.of]),
            (None, DriverKind::Direct) => self.hand_agent(task).map(Arc::new),
            (None, _) => self.cluster.agent(&task.agent).cloned(),
        }
    }

    pub(super) fn seat(&mut self, id: TaskId) {
        self.refresh_skills();
        let task = &self.state.tasks[&id];
        let agent = match self.agent_of(task) {
            Ok(agent) => agent,
            Err(error) => return self.cannot_seat(id, &error),
        };
        let callers = task.undo.as_ref().map_or_else(
            || vec![agent.clone()],
            |job| {
                let writers = job.calls.iter().map(|call| &self.state.tasks[&self.state.calls[call].task]);
                let distinct: std::collections::BTreeMap<&Text, &Task> =
                    writers.map(|writer| (&writer.agent, writer)).collect();
                distinct.into_values().filter_map(|writer| self.agent_of(writer).ok()).collect()
            },
        );
        self.last_epoch += 1;
        let seat = Seat {
            time_left: agent.timeout_seconds.0.saturating_sub(self.time_worked(task)),
            agent,
            nodes: Nodes::of(&self.state, task),
            context: Context::default(),
            outdated: false,
            posts: Vec::new(),
            awaited: None,
            sights: Sights::default(),
            epoch: self.last_epoch,
            callers,
            outfits: None,
            runner: None,
            has_driver: false,
            request_id: 0,
            responder: None,
            last_answer: None,
        };
        self.seats.insert(id, seat);
        self.equip(id);
    }

    /// Finds a worker for each caller that needs one, and then starts the servers of the others.
    pub(super) fn equip(&mut self, id: TaskId) {
        let Some(seat) = self.seats.get_mut(&id) else { return };
        // A flow or an undo is driven here wherever its calls run, but a call by hand belongs to no agent.
        let unplaced = |agent: &&Arc<Agent>| {
            !agent.by_hand && self.cluster.runs_on_workers(&agent.name) && seat.post(&agent.name).is_none()
        };
        if let Some(agent) = seat.callers.iter().find(unplaced).map(|agent| agent.name.clone()) {
            return self.await_worker(id, agent);
        }
        self.site.begin_task(id);
        let (host, epoch) = (&self.site.host, seat.epoch);
        let known = |agent: &Arc<Agent>| match seat.post(&agent.name) {
            Some(post) => Some(post.gear.tool_lists.clone()),
            None => agent.mcp_servers.iter().map(|server| host.known_tools(server)).collect(),
        };
        let known: Vec<Option<ToolLists>> = seat.callers.iter().map(known).collect();
        if known.iter().all(Option::is_some) {
            return self.on_equipped(id, epoch, Ok(known.into_iter().flatten().collect()));
        }
        let (host, inputs, callers) = (host.clone(), self.inputs.clone(), seat.callers.clone());
        let start = async move {
            let each = callers.iter().zip(known).map(|(agent, known)| async {
                if let Some(known) = known { Ok(known) } else { tool_lists(&host, agent).await }
            });
            let catalogues = futures_util::future::try_join_all(Vec::from_iter(each)).await;
            let _ = inputs.send(Input::Equipped { task: id, epoch, catalogues });
        };
        seat.runner = Some(tokio::spawn(start).abort_handle());
    }

    /// Stops the task's driver. If the task is live, the next `advance` starts another.
    pub(super) fn unseat(&mut self, id: TaskId) {
        self.release_slot(id);
        if let Some(mut seat) = self.seats.remove(&id) {
            self.vacate(id, seat.awaited.take(), &seat.posts);
            self.wake(id);
        }
        // Not only at its end: an ended task is seated again if one of its unknown writes is to run again.
        if self.state.tasks.get(&id).is_none_or(|task| !task.is_live()) {
            self.release_holdings(id);
        }
    }

    pub(super) fn on_equipped(&mut self, id: TaskId, epoch: u64, catalogues: Result<Vec<ToolLists>, String>) {
        let Some(callers) = self.seats.get(&id).filter(|seat| seat.epoch == epoch).map(|seat| seat.callers.clone())
        else {
            return;
        };
        let equipped = catalogues.and_then(|catalogues| {
            let outfits: Vec<_> =
                callers.iter().zip(catalogues).map(|(agent, catalogues)| self.outfit(agent, catalogues)).collect();
            let driver = self.state.tasks[&id].is_live().then(|| self.start_driver(id, epoch, &outfits));
            Ok((driver.transpose()?, outfits))
        });
        match (equipped, self.seats.get_mut(&id)) {
            (Ok((driver, outfits)), Some(seat)) => {
                (seat.has_driver, seat.runner, seat.outfits) = (driver.is_some(), driver.flatten(), Some(outfits))
            }
            (Ok(_), None) => {}
            (Err(error), _) => self.cannot_seat(id, &error),
        }
        self.wake(id);
    }

    /// `None` for a driver on a worker.
    fn start_driver(&mut self, id: TaskId, epoch: u64, outfits: &[Arc<Outfit>]) -> Result<Option<AbortHandle>, String> {
        let link = DriverChannel::new(id, epoch, self.driver_requests.clone());
        let task = &self.state.tasks[&id];
        let flow_of = |outfit: &Outfit| match &task.skill {
            Some(_) => Self::skill_flow(task, outfit).map(|(flow, _)| (flow, true)),
            None => outfit.agent.flow.clone().map(|flow| (flow, outfit.agent.has_json_input())),
        };
        let driver = match (task.driver, outfits.first().map(|outfit| (outfit, flow_of(outfit)))) {
            (DriverKind::Undo, _) => tokio::spawn(drivers::sequence::undo(link, self.compensations(task))),
            (DriverKind::Direct, _) => tokio::spawn(drivers::sequence::call(link, self.hand_call(task)?)),
            (DriverKind::Model, Some((outfit, None))) if outfit.agent.a2a.is_none() => {
                let (brief, preambles) = self.brief(id, outfit)?;
                let Some(preambles) = preambles else { return self.drive_away(id, epoch, &brief).map(|()| None) };
                tokio::spawn(drivers::model::drive(link, preambles, self.signals.clone(), self.secrets.clone()))
            }
            (DriverKind::Flow, Some((_, Some((flow, takes_json))))) => {
                // A reaction's input is all that triggered it.
                let triggers = task
                    .steps
                    .first()
                    .map_or(&task.pending_messages, |first| &first.messages)
                    .iter()
                    .filter(|_| task.trigger_depth > 0);
                let parts = std::iter::once(&task.description)
                    .chain(triggers.map(|heard| &heard.text))
                    .map(|text| self.journal.text(text));
                let input = parts.collect::<Result<Vec<_>, _>>().map_err(|error| error.to_string())?.join("\n").into();
                tokio::spawn(drivers::flow::drive(link, flow, input, takes_json))
            }
            (DriverKind::Remote, Some((outfit, _))) if outfit.agent.a2a.is_some() => {
                let description = self.journal.text(&task.description).map_err(|error| error.to_string())?;
                tokio::spawn(drivers::remote::drive(link, task.agent.clone(), description))
            }
            (was, _) => {
                return Err(format!("`{}` is no longer a {was} agent; fork the task to start it afresh", task.agent));
            }
        };
        Ok(Some(driver.abort_handle()))
    }

    fn cannot_seat(&mut self, id: TaskId, error: &str) {
        let task = &self.state.tasks[&id];
        if task.is_live() && task.steps.len() == task.kept_steps() {
            return self.fail(id, FailureCode::Setup, error);
        }
        // Work that has begun is not thrown away for a variable or a server that is missing today.
        if task.is_live() {
            let reason = Some(format!("fault: {}", self.secrets.redact(error)).into());
            self.emit(id, EventKind::Paused { task: id, alone: true, reason });
            return self.unseat(id);
        }
        for call in self.state.tasks[&id].open.ready.clone() {
            self.raise_unknown(call, &format!("it could not be run again: {error}"));
        }
        self.unseat(id);
    }

    pub(super) fn on_report(&mut self, request: DriverRequest, responder: oneshot::Sender<DriverInstruction>) {
        let DriverRequest { task, epoch, id, report } = request;
        // Dropping the responder tells an outdated driver to stop.
        let Some(seat) = self.seats.get_mut(&task).filter(|seat| seat.epoch == epoch && id >= seat.request_id) else {
            return;
        };
        seat.responder = Some(responder);
        if std::mem::replace(&mut seat.request_id, id) == id {
            return seat.last_answer.take().into_iter().for_each(|answer| seat.answer(answer));
        }
        seat.last_answer = None;
        match report {
            DriverReport::Ready => {}
            DriverReport::Retrying { error, wait_ms } => {
                seat.answer(DriverInstruction::Acknowledged);
                self.emit(
                    task,
                    EventKind::Retried { task, call: None, error: self.secrets.redact(&error).into(), wait_ms },
                );
            }
            DriverReport::Replied(reply) => self.on_reply(task, reply),
            DriverReport::Summarised { summary, usage } => self.on_summary(task, summary, usage),
            DriverReport::Overflowed { error } => self.on_overflow(task, error),
            DriverReport::ProviderDown { error } => self.hold_for_model(task, &error),
            DriverReport::Nodes(nodes) => self.on_nodes(task, nodes),
            DriverReport::Finished { result } => seat.nodes.conclude(Ok(result)),
            DriverReport::Failed { error } => seat.nodes.conclude(Err(error)),
        }
        self.wake(task);
    }
}
