//! Caches a value that takes a pass over the whole run, so that it is not computed for every frame.

use crate::console::prelude::*;

/// This is less than the second between ticks, so the first tick after a change shows it.
const MAX_AGE: Duration = Duration::from_millis(900);

pub struct Throttled<K, T>(Option<((K, u64), u64, Time, T)>);

impl<K, T> Default for Throttled<K, T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<K: PartialEq, T> Throttled<K, T> {
    /// Computes the value again when `key` changes, and otherwise about once a second while the run goes on.
    pub fn get(&mut self, key: K, cx: &Context, work: impl FnOnce() -> T) -> &T {
        let key = (key, cx.store.tree_revision());
        let open = cx.viewed_run().is_some_and(Run::is_open);
        self.0.take_if(|(own, revision, at, _)| {
            let (changed, aged) = (*revision != cx.store.revision(), cx.now.since(*at) >= MAX_AGE);
            cx.effects.needs_redraw.set(cx.effects.needs_redraw.get() || (changed && !aged));
            *own != key || (aged && (changed || open))
        });
        &self.0.get_or_insert_with(|| (key, cx.store.revision(), cx.now, work())).3
    }

    /// The value that was last drawn.
    pub fn last(&self) -> Option<&T> {
        self.0.as_ref().map(|(.., value)| value)
    }
}
