//! Commit, then act: holds each effect back until the events before it are on disk.

use std::{
    collections::{HashMap, VecDeque},
    time::Duration,
};

use tokio::time::Instant;

use super::{Engine, Result};
use crate::{
    client::Responder,
    executor::AuthorizedCall,
    fleet::wire::{ToWorker, WorkerId},
    protocol::*,
};

/// Events that nothing waits for ride along with the next commit, or go after this long.
const LINGER: Duration = Duration::from_millis(15);
/// With this many tasks at work, a commit waits a moment for others to join it.
const CROWD: usize = 16;
const CROWDED_LINGER: Duration = Duration::from_millis(2);

pub type FormResponder = tokio::sync::oneshot::Sender<Option<Fields>>;
type Fields = serde_json::Map<String, serde_json::Value>;

pub enum Effect {
    Fill(FormResponder, Option<Fields>),
    /// From this process, or from a worker.
    Send(CallId, Box<AuthorizedCall>, Option<WorkerId>),
    Order(WorkerId, ToWorker),
    SendRemote(CallId, String, crate::a2a::DeliveryState),
    Answer(Responder, Result<Answer>),
    /// A query that must see everything that happened before it.
    Read(Query, Responder),
}

#[derive(Default)]
pub struct Commits {
    effects: VecDeque<(Seq, Effect)>,
    due: Option<Instant>,
    /// Something has gathered that should not linger.
    urgent: bool,
    /// Closed runs, with the event after whose commit each can leave memory.
    closed: HashMap<RunId, Seq>,
}

impl Commits {
    pub fn due(&self) -> Option<Instant> {
        self.due
    }

    pub fn forget_later(&mut self, run: RunId, after: Seq) {
        self.closed.insert(run, after);
    }

    pub fn holds_calls(&self) -> bool {
        self.effects.iter().any(|(_, effect)| matches!(effect, Effect::Send(..) | Effect::SendRemote(..)))
    }

    pub fn hurry(&mut self) {
        self.urgent = true;
    }
}

impl Engine {
    pub(super) fn after_commit(&mut self, effect: Effect) {
        self.commits.hurry();
        self.commits.effects.push_back((self.journal.last(), effect));
    }

    /// Keeps the index of runs in step with an event that has just been applied.
    pub(super) fn index(&mut self, event: &Event) {
        let Some(run) = event.run.map(|run| &self.state.runs[&run]) else { return };
        let at_top = match &event.kind {
            EventKind::TaskCreated(new) => new.parent.is_none(),
            EventKind::TaskEnded { task, .. } => *task == run.root,
            _ => false,
        };
        if at_top || !run.is_open() {
            self.journal.index_run(self.state.run_summary(run), self.state.last_ids);
        }
        if at_top && run.caller.is_some() {
            self.commits.hurry();
        }
        if !run.is_open() {
            self.commits.forget_later(run.id, event.seq);
        }
    }

    /// While `clients_wait`, the engine does not stop to commit, so that their requests share the next one.
    pub(super) fn commit_if_due(&mut self, clients_wait: bool) {
        if !self.journal.has_pending() {
            (self.commits.due, self.commits.urgent) = (None, false);
        } else {
            let now = Instant::now();
            let linger = match self.commits.urgent {
                true if self.slots.holders() < CROWD => Duration::ZERO,
                true => CROWDED_LINGER,
                false => LINGER,
            };
            let due = self.commits.due.map_or(now + linger, |due| due.min(now + linger));
            self.commits.due = (due > now).then_some(due);
            if due <= now {
                self.journal.commit(self.slots.holders() <= 1 && !clients_wait);
                // While the writer is busy, its confirmation brings the next turn.
                self.commits.urgent = self.journal.has_pending();
            }
        }
        self.release_effects();
    }

    pub(super) fn on_commit(&mut self) {
        if let Some(fault) = self.journal.error() {
            tracing::error!(%fault);
        } else if std::mem::take(&mut self.activity.stalled) {
            self.awake.extend(self.state.tasks.keys());
        }
        self.release_effects();
    }

    fn release_effects(&mut self) {
        let committed = self.journal.committed();
        while let Some((_, effect)) = self.commits.effects.pop_front_if(|(seq, _)| *seq <= committed) {
            match effect {
                Effect::Fill(responder, fields) => _ = responder.send(fields),
                Effect::Send(call, permit, worker) => self.send(call, *permit, worker),
                Effect::Order(worker, order) => _ = self.fleet.order(worker, order),
                Effect::SendRemote(call, text, delivery) => self.send_remote(call, text, delivery),
                Effect::Answer(responder, answer) => _ = responder.send(answer),
                Effect::Read(query, responder) => self.read(query, responder),
            }
        }
        if let Some(fault) = self.journal.error().cloned() {
            self.refuse_waiting_clients(&fault.into());
        }
        for (run, _) in self.commits.closed.extract_if(|_, after| *after <= committed) {
            if self.state.runs.get(&run).is_some_and(|run| !run.is_open()) {
                self.state.unload(run);
                self.activity.forget(run);
            }
        }
    }

    /// Clients are told of a fault rather than kept waiting. Calls stay held back.
    fn refuse_waiting_clients(&mut self, fault: &EngineError) {
        for (seq, effect) in std::mem::take(&mut self.commits.effects) {
            match effect {
                Effect::Send(..) | Effect::SendRemote(..) | Effect::Fill(..) | Effect::Order(..) => {
                    self.commits.effects.push_back((seq, effect))
                }
                Effect::Answer(responder, _) => _ = responder.send(Err(fault.clone())),
                Effect::Read(query, responder) => self.read(query, responder),
            }
        }
    }
}
