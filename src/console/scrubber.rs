//! In a replay: the moment on view, moving it, and the line that shows where it is.

use std::sync::Arc;

use super::prelude::*;

/// A leap is this part of the run's time.
const SEEK_STEPS: i64 = 20;

pub struct Scrubber {
    events: Arc<[Arc<Event>]>,
    /// How many of them the state holds; at least one.
    applied: usize,
    pub now: Time,
}

impl Scrubber {
    /// At the run's end.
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
    pub fn scrub(&mut self, action: Action) {
        let Some(scrubber) = &mut self.scrubber else { return self.show_error("Only a replay can be wound.") };
        let ((first, last), events, from) = (scrubber.span(), scrubber.events.clone(), scrubber.applied);
        let leap = (last.0.saturating_sub(first.0) / SEEK_STEPS).max(1);
        (scrubber.applied, scrubber.now) = match action {
            Action::EventBack | Action::EventForward => {
                let to = if action == Action::EventForward { from + 1 } else { from - 1 }.clamp(1, events.len());
                (to, events[to - 1].at)
            }
            _ => {
                let now = Time(scrubber.now.0 + if action == Action::SeekForward { leap } else { -leap })
                    .min(last)
                    .max(first);
                (events.partition_point(|event| event.at <= now).max(1), now)
            }
        };
        let to = scrubber.applied;
        self.now = scrubber.now;
        // A fold cannot be taken back, so going back starts again from nothing.
        if to < from {
            (self.state, self.watch, self.busy, self.failed, self.queued) = Default::default();
        }
        events[if to < from { 0 } else { from }..to].iter().for_each(|event| self.apply_event(event));
        self.tree_revision += 1;
    }
}
