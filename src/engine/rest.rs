//! Which runs the engine drives, and when they have come to rest.

use std::collections::{HashMap, HashSet};

use super::{Engine, Result, commit::Effect};
use crate::{client::Responder, protocol::*};

#[derive(Default)]
pub struct Activity {
    drives_all: bool,
    driven: HashSet<RunId>,
    stopping: bool,
    /// A task was passed over because the journal could not be written.
    pub stalled: bool,
    /// By run, the tasks that will go on by themselves.
    busy: HashMap<RunId, HashSet<TaskId>>,
    waiters: Vec<(Option<Vec<RunId>>, Responder)>,
}

impl Activity {
    pub fn drives(&self, run: RunId) -> bool {
        !self.stopping && (self.drives_all || self.driven.contains(&run))
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping
    }

    pub fn drives_all(&self) -> bool {
        self.drives_all
    }

    pub fn drive(&mut self, run: RunId) {
        self.driven.insert(run);
    }

    pub fn drive_nothing(&mut self) {
        self.stopping = true;
    }

    pub fn forget(&mut self, run: RunId) {
        self.driven.remove(&run);
    }

    pub fn set_busy(&mut self, run: RunId, task: TaskId, busy: bool) {
        if busy {
            self.busy.entry(run).or_default().insert(task);
        } else if let Some(tasks) = self.busy.get_mut(&run) {
            tasks.remove(&task);
            if tasks.is_empty() {
                self.busy.remove(&run);
            }
        }
    }

    pub fn await_rest(&mut self, runs: Option<Vec<RunId>>, responder: Responder) {
        self.waiters.retain(|(_, waiter)| !waiter.is_closed());
        self.waiters.push((runs, responder));
    }
}

impl Engine {
    pub(super) fn resume(&mut self, run: Option<RunId>) -> Result<String> {
        let open = self.state.runs.values().filter(|open| open.is_open() && run.is_none_or(|run| run == open.id));
        let runs: Vec<RunId> = open.map(|run| run.id).collect();
        self.offers_changed = true;
        if run.is_none() && !std::mem::replace(&mut self.activity.drives_all, true) {
            self.watch_files();
            self.start_servers();
        }
        // Even if no task needs one: a worker may hold the late result of an unknown outcome.
        self.open_fleet();
        for run in &runs {
            self.activity.drive(*run);
            self.awake.extend(&self.state.runs[run].tasks);
        }
        // The cluster file may have changed while they were parked.
        self.journal_definitions()?;
        self.review_inbox(|item| runs.contains(&item.run))?;
        Ok(format!("Carrying on {} unfinished run(s).", runs.len()))
    }

    pub(super) fn answer_those_at_rest(&mut self) {
        let mut waiters = std::mem::take(&mut self.activity.waiters);
        let busy = &self.activity.busy;
        // Work on offer waits for agents that other runs may be about to set free.
        let goes_on = |run: &RunId| busy.contains_key(run) || (!busy.is_empty() && self.has_open_offers(*run));
        let at_rest =
            |runs: &Option<Vec<RunId>>| runs.as_ref().map_or(busy.is_empty(), |runs| !runs.iter().any(goes_on));
        let answered: Vec<_> = waiters.extract_if(.., |(runs, _)| at_rest(runs)).collect();
        self.activity.waiters = waiters;
        for (_, responder) in answered {
            self.after_commit(Effect::Answer(responder, Ok(Answer::Idle(self.journal.last()))));
        }
    }
}
