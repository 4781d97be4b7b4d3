//! Does what the engine says about a task: takes it, drives it with its model, lets it rest, lets it go.

use tokio::{sync::oneshot, task::JoinSet};

use super::{Parting, Worker, stay::Stay};
use crate::{
    drivers::{self, Link, model::Preambles},
    fleet::wire::*,
    protocol::{driver::Instruction, *},
};

/// A task's stay on this worker.
#[derive(Default)]
pub struct Lease {
    /// Those whose room it takes up: its own, or for an undo those that wrote.
    pub agents: Vec<Text>,
    resting: bool,
    pub epoch: u64,
    driver: JoinSet<()>,
    /// Its driver's open request.
    pub asked: Option<(u64, oneshot::Sender<Instruction>)>,
}

impl Stay {
    fn set_resting(&mut self, task: TaskId, resting: bool) {
        let Some(lease) = self.leases.get_mut(&task).filter(|lease| lease.resting != resting) else { return };
        lease.resting = resting;
        for duty in lease.agents.iter().filter_map(|agent| self.duties.get(agent)) {
            duty.load.send_modify(|load| if resting { *load -= 1 } else { *load += 1 });
        }
    }
}

impl Worker<'_> {
    pub(super) fn obey(&mut self, stay: &mut Stay, order: Order) {
        match order {
            Order::Welcome => self.start_pulling(stay),
            Order::Refuse(reason) => stay.drain(Parting::Refused(reason)),
            Order::Assign(task) => self.take(stay, task),
            Order::Brief { agent, model, prompt, tools } => {
                let Some(duty) = stay.duties.get_mut(&agent) else { return };
                let tools = serde_json::from_str::<Vec<ToolSpec>>(&tools).map_err(|error| error.to_string());
                let preambles =
                    tools.and_then(|tools| Preambles::new(&self.site.models, &duty.agent, &model, &prompt, &tools));
                duty.preambles.insert(model, preambles);
            }
            Order::Drive { task, epoch, model } => self.drive(stay, task, epoch, &model),
            Order::Instruct { task, epoch, id, instruction, watched } => {
                stay.deltas = watched.then(|| stay.deltas.take().unwrap_or_else(|| stay.signals.subscribe()));
                let lease = stay.leases.get_mut(&task).filter(|lease| lease.epoch == epoch);
                if let Some((_, responder)) = lease.and_then(|lease| lease.asked.take_if(|(open, _)| *open == id)) {
                    let _ = responder.send(instruction);
                }
            }
            Order::Rest { task, resting } => stay.set_resting(task, resting),
            Order::Release(task) => {
                stay.set_resting(task, true);
                if stay.leases.remove(&task).is_some() {
                    self.let_go(task);
                }
            }
            Order::Look { task, root, calls } => {
                let sights = calls.iter().map(|looked| (looked.call, self.sight(root.as_deref(), looked)));
                stay.line.send(Word::Seen { task, sights: sights.collect() });
            }
            Order::Run(granted) => self.run(stay, *granted),
            Order::Abort(call) => stay.calls.abort(call, &stay.line),
            Order::Forget(call) => stay.calls.forget(call),
            Order::Fill { call, fields } => stay.calls.fill(call, fields),
        }
    }

    fn take(&mut self, stay: &mut Stay, task: Option<TaskId>) {
        let Some((agent, ticket)) = stay.claims.pop_front() else { return };
        tokio::spawn(async move { ticket.ack().await });
        let Some(task) = task else {
            return stay.duties.get(&agent).into_iter().for_each(|duty| duty.load.send_modify(|load| *load -= 1));
        };
        if !stay.leases.contains_key(&task) {
            self.hold(task);
        }
        stay.set_resting(task, false);
        stay.leases.entry(task).or_default().agents.push(agent);
    }

    fn drive(&mut self, stay: &mut Stay, task: TaskId, epoch: u64, model: &str) {
        let Some(lease) = stay.leases.get_mut(&task) else { return };
        let duty = lease.agents.first().and_then(|agent| stay.duties.get(agent));
        let preambles = duty.and_then(|duty| duty.preambles.get(model)).cloned();
        let link = Link::new(task, epoch, stay.drivers.clone());
        lease.epoch = epoch;
        match preambles.unwrap_or_else(|| Err("its worker was given no prompt".into())) {
            Ok(preambles) => {
                let secrets = self.terms.secrets.clone();
                lease.driver.spawn(drivers::model::drive(link, preambles, stay.signals.clone(), secrets))
            }
            Err(error) => lease.driver.spawn(link.finish(Err(error))),
        };
    }
}
