//! The position in a replay: moving it, and the line that shows it.

use std::sync::Arc;

use crate::console::prelude::*;

/// A seek moves by the run's length divided by this.
const SEEK_STEPS: i64 = 20;

pub struct Scrubber {
    events: Arc<[Arc<Event>]>,
    /// How many of the events have been applied; at least one.
    applied: usize,
    pub now: Time,
}

impl Scrubber {
    /// Starts at the end of the run.
    pub fn new(events: &[Arc<Event>]) -> Option<Self> {
        Some(Self { events: events.into(), applied: events.len(), now: events.last()?.at })
    }

    fn span(&self) -> (Time, Time) {
        (self.events[0].at, self.events[self.events.len() - 1].at)
    }

    pub fn line(&self, width: usize) -> Line<'static> {
        let (first, last) = self.span();
        let (gone, whole) = (self.now.since(first), last.since(first));
        let place =
            format!("{} of {} · event {} of {}", latency(gone), latency(whole), self.applied, self.events.len());
        let bar = meter(gone.as_secs_f64() / whole.as_secs_f64(), width.saturating_sub(place.len() + 11), Tone::Accent);
        Row::new().gap().text(Tone::Heading.on("replay")).fill(bar).text(Tone::Plain.on(place)).line(width)
    }
}

impl Context {
    /// Moves a replay by one event.
    pub fn scrub_event(&mut self, forward: bool) {
        self.scrub(|scrubber| {
            let to = if forward { scrubber.applied + 1 } else { scrubber.applied - 1 }.clamp(1, scrubber.events.len());
            (to, scrubber.events[to - 1].at)
        });
    }

    /// Moves a replay by a fixed part of its length.
    pub fn scrub_time(&mut self, forward: bool) {
        self.scrub(|scrubber| {
            let (first, last) = scrubber.span();
            let step = (last.0.saturating_sub(first.0) / SEEK_STEPS).max(1);
            let now = Time(scrubber.now.0 + if forward { step } else { -step }).min(last).max(first);
            (scrubber.events.partition_point(|event| event.at <= now).max(1), now)
        });
    }

    /// `target` gives the number of events to apply, and the time to show.
    fn scrub(&mut self, target: impl FnOnce(&Scrubber) -> (usize, Time)) {
        let Some(scrubber) = &mut self.scrubber else { return self.show_error("This key works only in a replay.") };
        let (to, now) = target(scrubber);
        let mut from = std::mem::replace(&mut scrubber.applied, to);
        scrubber.now = now;
        self.now = now;
        // An event cannot be taken back, so going back starts again from the first.
        if to < from {
            self.store.clear();
            self.live = Default::default();
            from = 0;
        }
        let events = scrubber.events.clone();
        self.apply_events(&events[from..to]);
        self.store.mark_tree_changed();
    }
}
