//! The data that the console has received from the engine.

pub mod feed;
pub mod live_status;
mod outline;
mod run_load;
mod task_index;

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Deref,
};

pub use self::outline::StepScope;
use self::{outline::OutlinedRun, run_load::RunLoad, task_index::TaskIndex};
use crate::{
    protocol::*,
    state::{stats::*, *},
};

/// The folded state and the indexes over it. It dereferences to a read-only [`State`].
#[derive(Default)]
pub struct Store {
    state: State,
    pub index: TaskIndex,
    inbox_waits: InboxWaits,
    skill_loads: BTreeSet<CallId>,
    loading: Option<RunLoad>,
    outlined: BTreeMap<RunId, OutlinedRun>,
    revision: u64,
    tree_revision: u64,
}

impl Deref for Store {
    type Target = State;

    fn deref(&self) -> &State {
        &self.state
    }
}

impl Store {
    /// Changes with every event.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// Changes when tasks have moved or gone, so that lists built from them must be built again.
    pub fn tree_revision(&self) -> u64 {
        self.tree_revision
    }

    pub fn mark_tree_changed(&mut self) {
        self.tree_revision += 1;
    }

    /// The calls that loaded a skill, newest first.
    pub fn skill_loads(&self) -> impl Iterator<Item = &Call> {
        self.get_calls(self.skill_loads.iter().rev())
    }

    pub fn time_breakdown(&self, now: Time) -> TimeBreakdown<'_> {
        TimeBreakdown { state: &self.state, waits: &self.inbox_waits, now }
    }

    pub fn apply(&mut self, event: &Event) -> Result<(), Inconsistent> {
        self.revision += 1;
        self.state.apply(event)?;
        self.index.apply(event, &self.state);
        self.inbox_waits.apply(event);
        match &event.kind {
            EventKind::TaskCreated(new) if new.fork.is_some() => self.mark_tree_changed(),
            EventKind::SkillLoaded { call, .. } => {
                self.skill_loads.insert(*call);
            }
            _ => {}
        }
        Ok(())
    }

    pub fn unload_run(&mut self, id: RunId) {
        if let Some(run) = self.state.runs.get(&id) {
            self.index.remove_run(run);
        }
        self.state.unload(id);
        self.outlined.remove(&id);
        self.inbox_waits.retain_loaded(&self.state);
        self.skill_loads.retain(|call| self.state.calls.contains_key(call));
    }

    pub fn clear(&mut self) {
        *self = Self { revision: self.revision, tree_revision: self.tree_revision, ..Self::default() };
    }
}
