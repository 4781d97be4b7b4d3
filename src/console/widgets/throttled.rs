//! Caches a value that takes a pass over the whole run, so that it is not computed for every frame.

use crate::console::prelude::*;

/// This is less than the second between ticks, so the first tick after a change shows it.
const MAX_AGE: Duration = Duration::from_millis(900);

#[derive(Default)]
pub struct Throttled<K, T>(Option<Computed<K, T>>);

struct Computed<K, T> {
    /// The caller's key and the store's tree revision.
    key: (K, u64),
    revision: u64,
    at: Time,
    value: T,
}

impl<K: PartialEq, T> Throttled<K, T> {
    /// Computes the value again when `key` changes, and otherwise about once a second while the run goes on.
    pub fn get(&mut self, key: K, cx: &Context, work: impl FnOnce() -> T) -> &T {
        let key = (key, cx.store.tree_revision());
        let open = cx.viewed_run().is_some_and(Run::is_open);
        self.0.take_if(|last| {
            let (changed, aged) = (last.revision != cx.store.revision(), cx.now.since(last.at) >= MAX_AGE);
            cx.effects.needs_redraw.set(cx.effects.needs_redraw.get() || (changed && !aged));
            last.key != key || (aged && (changed || open))
        });
        &self.0.get_or_insert_with(|| Computed { key, revision: cx.store.revision(), at: cx.now, value: work() }).value
    }

    /// The value that was last drawn.
    pub fn last(&self) -> Option<&T> {
        self.0.as_ref().map(|last| &last.value)
    }
}
