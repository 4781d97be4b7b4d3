//! Does what the engine says about a task: takes it, drives it with its model, lets it rest, lets it go.

use tokio::{sync::oneshot, task::JoinSet};

use super::{Worker, WorkerExit, session::WorkerSession};
use crate::{
    drivers::{self, DriverChannel, model::RequestPrefixes},
    fleet::wire::*,
    protocol::{driver::DriverInstruction, *},
};

/// A task's stay on this worker.
#[derive(Default)]
pub struct AssignedTask {
    /// Those whose room it takes up: its own, or for an undo those that wrote.
    pub agents: Vec<Text>,
    idle: bool,
    pub epoch: u64,
    driver: JoinSet<()>,
    /// Its driver's open request.
    pub open_request: Option<(u64, oneshot::Sender<DriverInstruction>)>,
}

impl WorkerSession {
    fn set_idle(&mut self, task: TaskId, resting: bool) {
        let Some(lease) = self.tasks.get_mut(&task).filter(|lease| lease.idle != resting) else { return };
        lease.idle = resting;
        for duty in lease.agents.iter().filter_map(|agent| self.agents.get(agent)) {
            duty.load.send_modify(|load| if resting { *load -= 1 } else { *load += 1 });
        }
    }
}

impl Worker<'_> {
    pub(super) fn handle(&mut self, stay: &mut WorkerSession, order: ToWorker) {
        match order {
            ToWorker::Welcome => self.start_pulling(stay),
            ToWorker::Refuse(reason) => stay.drain(WorkerExit::Refused(reason)),
            ToWorker::Assign(task) => self.accept_assignment(stay, task),
            ToWorker::SetPrompt { agent, model, prompt, tools } => {
                let Some(duty) = stay.agents.get_mut(&agent) else { return };
                let tools = serde_json::from_str::<Vec<ToolSpec>>(&tools).map_err(|error| error.to_string());
                let preambles = tools.and_then(|tools| {
                    RequestPrefixes::new(&self.executor.models, &duty.agent, &model, &prompt, &tools)
                });
                duty.prefixes.insert(model, preambles);
            }
            ToWorker::Drive { task, epoch, model } => self.drive(stay, task, epoch, &model),
            ToWorker::Instruct { task, epoch, id, instruction, watched } => {
                stay.deltas = watched.then(|| stay.deltas.take().unwrap_or_else(|| stay.signals.subscribe()));
                let lease = stay.tasks.get_mut(&task).filter(|lease| lease.epoch == epoch);
                if let Some((_, responder)) =
                    lease.and_then(|lease| lease.open_request.take_if(|(open, _)| *open == id))
                {
                    let _ = responder.send(instruction);
                }
            }
            ToWorker::SetIdle { task, resting } => stay.set_idle(task, resting),
            ToWorker::Release(task) => {
                stay.set_idle(task, true);
                if stay.tasks.remove(&task).is_some() {
                    self.release_task(task);
                }
            }
            ToWorker::Preflight { task, root, calls } => {
                let sights = calls.iter().map(|looked| (looked.call, self.preflight(root.as_deref(), looked)));
                stay.channel.send(FromWorker::Preflighted { task, sights: sights.collect() });
            }
            ToWorker::Run(granted) => self.start_call(stay, *granted),
            ToWorker::Abort(call) => stay.calls.abort(call, &stay.channel),
            ToWorker::Forget(call) => stay.calls.forget(call),
            ToWorker::AnswerForm { call, fields } => stay.calls.answer_form(call, fields),
        }
    }

    fn accept_assignment(&mut self, stay: &mut WorkerSession, task: Option<TaskId>) {
        let Some((agent, ticket)) = stay.claims.pop_front() else { return };
        tokio::spawn(async move { ticket.ack().await });
        let Some(task) = task else {
            return stay.agents.get(&agent).into_iter().for_each(|duty| duty.load.send_modify(|load| *load -= 1));
        };
        if !stay.tasks.contains_key(&task) {
            self.retain_task(task);
        }
        stay.set_idle(task, false);
        stay.tasks.entry(task).or_default().agents.push(agent);
    }

    fn drive(&mut self, stay: &mut WorkerSession, task: TaskId, epoch: u64, model: &str) {
        let Some(lease) = stay.tasks.get_mut(&task) else { return };
        let duty = lease.agents.first().and_then(|agent| stay.agents.get(agent));
        let preambles = duty.and_then(|duty| duty.prefixes.get(model)).cloned();
        let link = DriverChannel::new(task, epoch, stay.drivers.clone());
        lease.epoch = epoch;
        match preambles.unwrap_or_else(|| Err("its worker was given no prompt".into())) {
            Ok(preambles) => {
                let secrets = self.options.secrets.clone();
                lease.driver.spawn(drivers::model::drive(link, preambles, stay.signals.clone(), secrets))
            }
            Err(error) => lease.driver.spawn(link.finish(Err(error))),
        };
    }
}
