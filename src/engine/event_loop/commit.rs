//! Commit, then act: decides when to commit, and carries out each effect once the events before it are on disk.

use std::time::Duration;

use tokio::time::Instant;

use super::Engine;
use crate::{engine::Effect, journal::EventStore};

/// Events that nothing waits for go with the next commit, or after this long.
const BATCH_DELAY: Duration = Duration::from_millis(15);
/// With this many tasks at work, a commit waits a moment for others to join it.
const GROUP_COMMIT_THRESHOLD: usize = 16;
const GROUP_COMMIT_DELAY: Duration = Duration::from_millis(2);

impl Engine {
    /// While `clients_wait`, the engine does not stop to commit, so that their requests share the next commit.
    pub(super) fn commit_if_due(&mut self, clients_wait: bool) {
        if self.cx.journal.has_pending() {
            let (now, working) = (Instant::now(), self.scheduler.slots.taken());
            let delay = if !self.cx.outbox.is_urgent {
                BATCH_DELAY
            } else if working < GROUP_COMMIT_THRESHOLD {
                Duration::ZERO
            } else {
                GROUP_COMMIT_DELAY
            };
            let due = self.commit_due.map_or(now + delay, |due| due.min(now + delay));
            self.commit_due = (due > now).then_some(due);
            if due <= now {
                self.cx.journal.commit(working <= 1 && !clients_wait);
                // While the writer is busy, its confirmation brings the next tick.
                self.cx.outbox.is_urgent = self.cx.journal.has_pending();
            }
        } else {
            self.commit_due = None;
            self.cx.outbox.is_urgent = false;
        }
        self.release_effects();
    }

    pub(super) fn on_commit(&mut self) {
        if let Some(error) = self.cx.journal.error() {
            tracing::error!(%error);
        } else if std::mem::take(&mut self.scheduler.runs.is_stalled) {
            self.cx.outbox.woken.extend(self.cx.state.tasks.keys());
        }
        self.release_effects();
    }

    pub(super) fn holds_calls(&self) -> bool {
        self.cx.outbox.effects.iter().any(|(_, effect)| matches!(effect, Effect::SendCall(..)))
    }

    fn release_effects(&mut self) {
        let committed = self.cx.journal.committed();
        while let Some((_, effect)) = self.cx.outbox.effects.pop_front_if(|(seq, _)| *seq <= committed) {
            match effect {
                Effect::SendCall(call, started, outgoing) => {
                    self.dispatcher.send(&self.cx, &mut self.backends, &self.runtimes, call, started, *outgoing)
                }
                Effect::Answer(responder, answer) => _ = responder.send(answer),
                Effect::Query(query, responder) => self.queries.read(&self.cx, query, responder),
                Effect::Run(action) => action(),
            }
        }
        // Clients are told that the journal has failed, and are not kept waiting. Everything else stays held back.
        if let Some(error) = self.cx.journal.error().cloned() {
            for (seq, effect) in std::mem::take(&mut self.cx.outbox.effects) {
                match effect {
                    Effect::SendCall(..) | Effect::Run(_) => self.cx.outbox.effects.push_back((seq, effect)),
                    Effect::Answer(responder, _) => _ = responder.send(Err(error.clone().into())),
                    Effect::Query(query, responder) => self.queries.read(&self.cx, query, responder),
                }
            }
        }
        for run in self.cx.unload_closed_runs() {
            self.scheduler.runs.forget(run);
        }
    }
}
