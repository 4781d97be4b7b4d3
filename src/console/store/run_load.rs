//! Loads a long run into the store one page of events at a time.

use super::Store;
use crate::{protocol::*, state::*};

pub struct RunLoad {
    run: RunId,
    loaded_events: u64,
    total_events: u64,
    /// The run's inbox items as of the last page. A later page may resolve them, so they are hidden until the end.
    hidden_items: Vec<(CallId, InboxItem)>,
}

impl Store {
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
