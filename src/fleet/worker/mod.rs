//! A worker: it finds its cluster's engine, joins it, and runs the tasks that it claims until it is told to drain.

mod calls;
mod door;
mod orders;
mod pull;
mod redact;
mod stay;

use std::{collections::HashMap, sync::Arc};

use tokio::{
    sync::{mpsc, watch},
    task::JoinSet,
};
use tokio_util::sync::CancellationToken;

use super::{BEAT, Bus, wire::*};
use crate::{
    config::{Agent, Cluster},
    gate::Site,
    mcp::Notice,
    protocol::{TaskId, Text},
    secrets::Secrets,
};

pub struct Terms {
    pub name: Text,
    pub cluster: Arc<Cluster>,
    pub agents: Vec<Arc<Agent>>,
    pub secrets: Secrets,
    /// Once it is canceled, the worker takes no more work, hands its tasks on, and returns.
    pub drain: CancellationToken,
    /// Takes a line for whoever runs the worker.
    pub note: fn(&str),
}

pub enum Parting {
    Drained,
    /// By the engine, for this reason.
    Refused(String),
}

struct Worker<'a> {
    terms: &'a Terms,
    bus: &'a Bus,
    site: &'a mut Site,
    notices: mpsc::UnboundedReceiver<Notice>,
    /// Calls outlive a stay, so that the result of a write is not lost with it.
    flights: JoinSet<calls::Landed>,
    /// How many leases and calls each task has here. With the last, its servers and commands end.
    holds: HashMap<TaskId, usize>,
    /// For the next engine that listens.
    late: Vec<Late>,
}

pub async fn work(terms: &Terms, bus: &Bus, site: &mut Site) -> Parting {
    let (announce, mut engine) = watch::channel(None);
    let notices = site.host.notices();
    let mut worker =
        Worker { terms, bus, site, notices, flights: JoinSet::new(), holds: HashMap::new(), late: Vec::new() };
    let parting = tokio::select! {
        parting = worker.serve(&mut engine) => parting,
        never = door::follow_engine(bus, announce) => match never {},
    };
    while let Some(landed) = worker.flights.join_next().await {
        landed.into_iter().for_each(|landed| worker.land(landed, None));
    }
    for Late { call, failed, text, .. } in worker.late {
        let ending = if failed { "failed" } else { "succeeded" };
        worker
            .terms
            .tell(&format!("No engine has taken note that {call} {ending}: {}", crate::protocol::gist(&text, 300)));
    }
    parting
}

impl Terms {
    fn tell(&self, text: &str) {
        (self.note)(&self.secrets.redact(text));
    }
}

impl Worker<'_> {
    async fn serve(&mut self, engine: &mut watch::Receiver<Option<Session>>) -> Parting {
        while !self.terms.drain.is_cancelled() {
            let announced = *engine.borrow_and_update();
            if let Some(session) = announced {
                let id = new_id();
                match door::knock(self.bus, session, id, &self.terms.name, true).await {
                    Some(Receipt::Taken) => match self.stay(session, id, engine).await {
                        Some(parting) => return parting,
                        None => continue,
                    },
                    Some(Receipt::Refused(reason)) => return Parting::Refused(reason),
                    Some(Receipt::Fenced) | None => {}
                }
            }
            tokio::select! {
                _ = engine.changed() => {}
                () = tokio::time::sleep(BEAT), if announced.is_some() => {}
                () = self.terms.drain.cancelled() => {}
                Some(Ok(landed)) = self.flights.join_next() => self.land(landed, None),
            }
        }
        Parting::Drained
    }

    fn hold(&mut self, task: TaskId) {
        self.site.admit(task);
        *self.holds.entry(task).or_default() += 1;
    }

    fn let_go(&mut self, task: TaskId) {
        match self.holds.remove(&task) {
            Some(holds @ 2..) => _ = self.holds.insert(task, holds - 1),
            _ => self.site.release(task),
        }
    }
}
