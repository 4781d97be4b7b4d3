//! Handles the engine's messages: accepts a task, drives it with its model, marks it idle and releases it.

use tokio::{sync::oneshot, task::JoinSet};

use super::{Worker, WorkerExit, session::WorkerSession};
use crate::{
    drivers::{self, DriverChannel, PendingRequest, model::RequestPrefixes},
    fleet::wire::*,
    gate::sanitize_text,
    protocol::{
        driver::{DriverInstruction, DriverReport},
        *,
    },
    secrets::{REDACTION_MARKER, Secrets},
};

#[derive(Default)]
pub struct AssignedTask {
    /// The agents whose capacity it uses: its own, or for an undo the agents that wrote.
    agents: Vec<Text>,
    idle: bool,
    epoch: u64,
    driver: JoinSet<()>,
    open_request: Option<(u64, oneshot::Sender<DriverInstruction>)>,
}

impl WorkerSession {
    fn set_idle(&mut self, task: TaskId, is_idle: bool) {
        let Some(assigned) = self.tasks.get_mut(&task).filter(|assigned| assigned.idle != is_idle) else { return };
        assigned.idle = is_idle;
        for hosted in assigned.agents.iter().filter_map(|agent| self.agents.get(agent)) {
            hosted.load.send_modify(|load| if is_idle { *load -= 1 } else { *load += 1 });
        }
    }
}

impl Worker<'_> {
    pub(super) fn handle(&mut self, session: &mut WorkerSession, message: ToWorker) {
        match message {
            ToWorker::Welcome => self.start_pulling(session),
            ToWorker::Refuse(reason) => session.drain(WorkerExit::Refused(reason)),
            ToWorker::Assign(task) => self.accept_assignment(session, task),
            ToWorker::SetPrompt { agent, model, prompt, tools } => {
                let Some(hosted) = session.agents.get_mut(&agent) else { return };
                let tools = serde_json::from_str::<Vec<ToolSpec>>(&tools).map_err(|error| error.to_string());
                let prefixes = tools.and_then(|tools| {
                    RequestPrefixes::new(&self.executor.models, &hosted.agent, &model, &prompt, &tools)
                });
                hosted.prefixes.insert(model, prefixes);
            }
            ToWorker::Drive { task, epoch, model } => self.drive(session, task, epoch, &model),
            ToWorker::Instruct { task, epoch, id, instruction, watched } => {
                session.deltas = watched.then(|| session.deltas.take().unwrap_or_else(|| session.signals.subscribe()));
                let assigned = session.tasks.get_mut(&task).filter(|assigned| assigned.epoch == epoch);
                if let Some((_, responder)) =
                    assigned.and_then(|assigned| assigned.open_request.take_if(|(open, _)| *open == id))
                {
                    let _ = responder.send(instruction);
                }
            }
            ToWorker::SetIdle { task, is_idle } => session.set_idle(task, is_idle),
            ToWorker::Release(task) => {
                session.set_idle(task, true);
                if session.tasks.remove(&task).is_some() {
                    self.executor.release(task);
                }
            }
            ToWorker::Preflight { task, root, calls } => {
                let preflights = calls.iter().map(|request| (request.call, self.preflight(root.as_deref(), request)));
                session.channel.send(FromWorker::Preflighted { task, preflights: preflights.collect() });
            }
            ToWorker::SyncCopy(request) => self.sync_mirror(session, request),
            ToWorker::RemoveCopy(owner) => self.mirrors.remove(Some(owner)),
            ToWorker::Run(granted) => self.start_call(session, *granted),
            ToWorker::Abort(call) => session.calls.abort(call, &session.channel),
            ToWorker::Forget(call) => _ = session.calls.unconfirmed.remove(&call),
            ToWorker::AnswerForm { call, fields } => session.calls.answer_form(call, fields),
        }
    }

    fn accept_assignment(&mut self, session: &mut WorkerSession, task: Option<TaskId>) {
        let Some((agent, ticket)) = session.claims.pop_front() else { return };
        tokio::spawn(async move { ticket.ack().await });
        let Some(task) = task else {
            if let Some(hosted) = session.agents.get(&agent) {
                hosted.load.send_modify(|load| *load -= 1);
            }
            return;
        };
        if !session.tasks.contains_key(&task) {
            self.retain_task(task);
        }
        session.set_idle(task, false);
        session.tasks.entry(task).or_default().agents.push(agent);
    }

    fn drive(&mut self, session: &mut WorkerSession, task: TaskId, epoch: u64, model: &str) {
        let Some(assigned) = session.tasks.get_mut(&task) else { return };
        let hosted = assigned.agents.first().and_then(|agent| session.agents.get(agent));
        let prefixes = hosted.and_then(|hosted| hosted.prefixes.get(model)).cloned();
        let channel = DriverChannel::new(task, epoch, session.drivers.clone());
        assigned.epoch = epoch;
        match prefixes.unwrap_or_else(|| Err("its worker was given no prompt".into())) {
            Ok(prefixes) => {
                let secrets = self.options.secrets.clone();
                assigned.driver.spawn(drivers::model::drive(channel, prefixes, session.signals.clone(), secrets))
            }
            Err(error) => assigned.driver.spawn(channel.finish(Err(error))),
        };
    }

    /// Passes a driver's request on to the engine.
    pub(super) fn forward_request(&self, session: &mut WorkerSession, (mut request, responder): PendingRequest) {
        let Some(assigned) = session.tasks.get_mut(&request.task).filter(|it| it.epoch == request.epoch) else {
            return;
        };
        assigned.open_request = Some((request.id, responder));
        redact_report(&mut request.report, &self.options.secrets);
        // A worker that fails fastest would take most of the queue.
        if let (DriverReport::Failed { error, class: Some(class) }, Some(hosted)) =
            (&request.report, assigned.agents.first().and_then(|it| session.agents.get(it)))
            && class.local
        {
            if hosted.model_error.send_replace(Some(error.clone())).is_none() {
                self.options.report(&format!("{} cannot run here: {error}", hosted.agent.name));
            }
            let agent = hosted.agent.name.clone();
            session.channel.send(FromWorker::AgentError { agent, error: Some(error.clone()) });
        }
        session.channel.send(FromWorker::Request(request));
    }
}

/// Takes this worker's secrets out of a driver's report. The engine does not know them.
fn redact_report(report: &mut DriverReport, secrets: &Secrets) {
    let redact = |text: &mut String| *text = secrets.redact_owned(std::mem::take(text));
    match report {
        DriverReport::Replied(Reply { text, reasoning, extra, calls, .. }) => {
            extra.iter_mut().chain(reasoning).chain([text]).for_each(redact);
            for call in calls {
                // JSON has many ways to spell a secret, so arguments are judged by their value.
                let admitted = sanitize_text(&call.arguments, false, None, secrets);
                if admitted.arguments.contains(REDACTION_MARKER) {
                    call.arguments = admitted.arguments;
                }
                [&mut call.wire_id, &mut call.tool, &mut call.arguments].into_iter().for_each(redact);
            }
        }
        DriverReport::Summarised { summary: Ok(text) | Err(text), .. }
        | DriverReport::Overflowed { error: text }
        | DriverReport::ProviderDown { error: text, .. }
        | DriverReport::Retrying { error: text, .. }
        | DriverReport::Finished { result: text }
        | DriverReport::Failed { error: text, .. } => redact(text),
        // Flows and external agents are driven by the engine.
        DriverReport::Ready | DriverReport::Nodes(_) | DriverReport::Called(_) | DriverReport::Lost { .. } => {}
    }
}
