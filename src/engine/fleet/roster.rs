//! Workers join, are refused, drain, and are lost.

use indexmap::IndexMap;

use super::{Duty, Member};
use crate::{
    config::Fingerprint,
    engine::{Engine, calls::Flight},
    fleet::{MAX_MISSED_HEARTBEATS, ReliableChannel, wire::*},
    protocol::*,
};

const LONGEST_NAME: usize = 100;

impl Engine {
    pub(super) fn enrol(&mut self, id: WorkerId, name: &str, line: ReliableChannel<ToWorker>) {
        let member = Member {
            name: summary_line(&self.secrets.redact(name), LONGEST_NAME).into(),
            line,
            joined: Time::now(),
            duties: IndexMap::new(),
            tasks: Default::default(),
            taken: 0,
            missed_beats: 0,
            draining: false,
        };
        self.fleet.members.entry(id).or_insert(member);
    }

    pub(super) fn on_hello(&mut self, id: WorkerId, definitions: IndexMap<String, Fingerprint>) {
        let member = &mut self.fleet.members[&id];
        let duty = |definition| Duty { definition, gear: None, fault: None, briefs: Default::default() };
        member.duties = definitions.into_iter().map(|(agent, definition)| (agent.into(), duty(definition))).collect();
        let agents = Vec::from_iter(member.duties.keys().cloned());
        let text = format!("The worker {} has joined, for {}.", member.name, agents.join(", "));
        if self.vet(id) {
            self.fleet.order(id, ToWorker::Welcome);
            self.notice_all(&text);
            self.offers_changed = true;
        }
    }

    /// Sends away a worker that has another definition of one of its agents. True if it may stay.
    fn vet(&mut self, id: WorkerId) -> bool {
        let member = &self.fleet.members[&id];
        let objection = |(agent, duty): (&Text, &Duty)| match self
            .cluster
            .fleet
            .as_ref()
            .and_then(|fleet| fleet.definitions.get(&**agent))
        {
            None => Some(format!("`{agent}` is not under `fleet.agents` in the engine's cluster file")),
            Some(own) if *own == duty.definition => None,
            Some(own) => Some(format!(
                "its definition of `{agent}` is not the engine's ({}); give both the same cluster file",
                duty.definition.changes_since(own).join("; ")
            )),
        };
        let Some(reason) = member.duties.iter().find_map(objection).filter(|_| !member.draining) else { return true };
        let text = format!("The worker {} is refused: {reason}.", member.name);
        member.line.send(ToWorker::Refuse(reason));
        self.notice_all(&text);
        self.on_draining(id);
        false
    }

    /// After a reload.
    pub(in crate::engine) fn redefine_fleet(&mut self) {
        Vec::from_iter(self.fleet.members.keys().copied()).into_iter().for_each(|id| _ = self.vet(id));
        let local = self.fleet.queues.iter().filter(|(agent, _)| !self.cluster.runs_on_workers(agent));
        Vec::from_iter(local.flat_map(|(_, queue)| &queue.waiting).map(|(_, task)| *task))
            .into_iter()
            .for_each(|task| self.unseat(task));
        match self.fleet.hub.as_ref().zip(self.cluster.fleet.as_ref()) {
            Some((hub, config)) if !hub.config.has_same_connection(config) => {
                self.notice_all("`fleet` has changed. Its `agents` apply now, and the rest at the next start.")
            }
            None if self.activity.drives_all() => self.open_fleet(),
            _ => {}
        }
    }

    /// Each of its tasks moves when it is next between two steps.
    pub(super) fn on_draining(&mut self, id: WorkerId) {
        let member = &mut self.fleet.members[&id];
        member.draining = true;
        self.awake.extend(member.tasks.keys());
    }

    pub(super) fn count_missed_beats(&mut self) {
        self.fleet.members.values_mut().for_each(|member| member.missed_beats += 1);
        let silent = self.fleet.members.iter().filter(|(_, member)| member.missed_beats > MAX_MISSED_HEARTBEATS);
        for id in Vec::from_iter(silent.map(|(id, _)| *id)) {
            self.lose(id, "was lost");
        }
    }

    /// From here on the worker is fenced: its line is closed, and its next heartbeat is told so.
    pub(super) fn lose(&mut self, id: WorkerId, fate: &str) {
        let Some(member) = self.fleet.members.shift_remove(&id) else { return };
        let flying = self.flights.iter().filter(|(_, flight)| matches!(flight, Flight::Away(worker) if *worker == id));
        let mut tasks = std::collections::BTreeSet::from_iter(flying.map(|(call, _)| self.state.calls[call].task));
        tasks.extend(member.tasks.into_keys());
        let moved =
            if tasks.is_empty() { String::new() } else { format!(" It had {}.", pluralize(tasks.len(), "task")) };
        self.notice_all(&format!("The worker {} {fate}.{moved}", member.name));
        for task in tasks {
            self.interrupt(task, &format!("its worker {} {fate}", member.name));
            self.leave_worker(task);
        }
        self.slots.forget_worker(id);
    }
}
