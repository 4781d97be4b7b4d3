//! Which runs the engine drives, and when they have become idle.

use std::collections::{BTreeSet, HashSet};

use crate::{client::Responder, protocol::*, state::set_membership};

#[derive(Default)]
pub struct RunTracker {
    pub drives_all: bool,
    driven: HashSet<RunId>,
    pub is_stopping: bool,
    /// A task was passed over because the journal could not be written.
    pub is_stalled: bool,
    /// By run, the tasks that will go on by themselves.
    busy: BTreeSet<(RunId, TaskId)>,
    /// Each waits for these runs to be idle, or for all runs.
    waiters: Vec<(Option<Vec<RunId>>, Responder)>,
}

impl RunTracker {
    pub fn drives(&self, run: RunId) -> bool {
        !self.is_stopping && (self.drives_all || self.driven.contains(&run))
    }

    pub fn drive(&mut self, run: RunId) {
        self.driven.insert(run);
    }

    pub fn forget(&mut self, run: RunId) {
        self.driven.remove(&run);
    }

    pub fn set_busy(&mut self, run: RunId, task: TaskId, is_busy: bool) {
        set_membership(&mut self.busy, (run, task), is_busy);
    }

    pub fn await_idle(&mut self, runs: Option<Vec<RunId>>, responder: Responder) {
        self.waiters.retain(|(_, waiter)| !waiter.is_closed());
        self.waiters.push((runs, responder));
    }

    pub(super) fn take_idle_waiters(&mut self, has_queued_work: impl Fn(RunId) -> bool) -> Vec<Responder> {
        let busy = &self.busy;
        let is_busy = |run| busy.range((run, TaskId(0))..=(run, TaskId(u32::MAX))).next().is_some();
        // Queued work waits for agents that other runs may be about to set free.
        let goes_on = |run: &RunId| is_busy(*run) || (!busy.is_empty() && has_queued_work(*run));
        let idle = self.waiters.extract_if(.., |(runs, _)| match runs {
            Some(runs) => !runs.iter().any(goes_on),
            None => busy.is_empty(),
        });
        idle.map(|(_, responder)| responder).collect()
    }
}
