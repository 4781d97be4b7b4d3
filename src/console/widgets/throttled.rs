//! A figure that takes a pass over the whole run, and so is not worked out for every frame.

use std::time::Duration;

use crate::console::prelude::*;

/// Under the second between ticks, so that the tick after a change shows it.
const MAX_AGE: Duration = Duration::from_millis(900);

pub struct Throttled<K, T>(Option<((K, u64), u64, Time, T)>);

impl<K, T> Default for Throttled<K, T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<K: PartialEq, T> Throttled<K, T> {
    /// Works it out anew for another `key`, and otherwise about once a second while the run goes on.
    pub fn get(&mut self, key: K, cx: &Context, work: impl FnOnce() -> T) -> &T {
        let key = (key, cx.tree_revision);
        let open = cx.viewed_run().is_some_and(Run::is_open);
        self.0.take_if(|(own, revision, at, _)| {
            let (changed, aged) = (*revision != cx.revision, cx.now.since(*at) >= MAX_AGE);
            cx.needs_redraw.set(cx.needs_redraw.get() || (changed && !aged));
            *own != key || (aged && (changed || open))
        });
        &self.0.get_or_insert_with(|| (key, cx.revision, cx.now, work())).3
    }

    /// As it was last drawn.
    pub fn last(&self) -> Option<&T> {
        self.0.as_ref().map(|(.., value)| value)
    }
}
