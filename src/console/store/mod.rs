//! The data that the console has received from the engine.

pub mod feed;
pub mod live_status;
mod outline;
mod task_index;

use std::collections::{BTreeMap, BTreeSet};

pub use self::outline::StepScope;
use self::{outline::OutlinedRun, task_index::TaskIndex};
use crate::{protocol::*, state::*};

/// The folded state and the indexes over it. It dereferences to a read-only [`State`].
#[derive(Default, derive_more::Deref)]
pub struct Store {
    #[deref]
    state: State,
    pub index: TaskIndex,
    skill_loads: BTreeSet<CallId>,
    loading: Option<RunLoad>,
    outlined: BTreeMap<RunId, OutlinedRun>,
    revision: u64,
    tree_revision: u64,
}

/// A long run that is being loaded, one page of events at a time.
struct RunLoad {
    run: RunId,
    loaded_events: u64,
    total_events: u64,
    /// The run's inbox items as of the last page. A later page may resolve them, so they are hidden until the end.
    hidden_items: Vec<(CallId, InboxItem)>,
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

    pub fn apply(&mut self, event: &Event) -> Result<(), Inconsistent> {
        self.revision += 1;
        self.state.apply(event)?;
        self.index.apply(event, &self.state);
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
        self.skill_loads.retain(|call| self.state.calls.contains_key(call));
    }

    pub fn clear(&mut self) {
        *self = Self { revision: self.revision, tree_revision: self.tree_revision, ..Self::default() };
    }

    /// The run that is being loaded, and the share of it that has arrived.
    pub fn load_progress(&self) -> Option<(RunId, f64)> {
        let load = self.loading.as_ref()?;
        Some((load.run, load.loaded_events as f64 / load.total_events.max(load.loaded_events) as f64))
    }

    pub fn is_loading(&self, run: RunId) -> bool {
        self.loading.as_ref().is_some_and(|load| load.run == run)
    }

    /// Restores the hidden items, and returns the number of events loaded. Call it before each page and after the last.
    pub fn take_load(&mut self) -> u64 {
        let Some(load) = self.loading.take() else { return 0 };
        self.state.inbox.extend(load.hidden_items);
        load.loaded_events
    }

    /// Records the progress after a page, and hides the run's inbox items.
    pub fn set_load(&mut self, run: RunId, loaded_events: u64, total_events: u64) {
        let hidden_items = self.state.inbox.extract_if(.., |_, item| item.run == run).collect();
        self.loading = Some(RunLoad { run, loaded_events, total_events, hidden_items });
    }
}
