//! Wakes the engine for what happens at a time of day: the firings of schedules, and the deadlines of inbox items.

use std::time::Duration;

use tokio::time::Instant;

use super::Engine;
use crate::{
    engine::{Context, inbox::deadlines, ingress::schedules},
    journal::EventStore,
    protocol::*,
};

/// The engine's own clock stands still while the machine sleeps, so the time of day is read at least this often.
const MAX_SLEEP: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Timers {
    pub wake_at: Option<Instant>,
    /// Whether the journal has the schedules of the definitions in force.
    pub are_schedules_synced: bool,
}

impl Timers {
    /// Call this when something may have become due.
    pub fn wake_now(&mut self) {
        self.wake_at = Some(Instant::now());
    }

    fn wake_by(&mut self, due: Time) {
        let at = Instant::now() + due.since(Time::now()).min(MAX_SLEEP);
        self.wake_at = Some(self.wake_at.map_or(at, |earlier| earlier.min(at)));
    }

    pub fn on_event(&mut self, cx: &mut Context, event: &Event) {
        match &event.kind {
            EventKind::TaskEnded { task, state, .. } => schedules::on_task_ended(cx, *task, *state),
            EventKind::ScheduleChanged { schedule, .. } if let Some(next) = schedule.next => self.wake_by(next),
            EventKind::InboxItemRaised { id, .. } => {
                if let Some(item) = cx.state.inbox.get(id)
                    && let Some((reminder, _)) = deadlines::reminder_and_deadline(cx, item)
                {
                    self.wake_by(reminder);
                }
            }
            _ => {}
        }
    }
}

impl Engine {
    pub(super) fn run_timers(&mut self) {
        if self.timers.wake_at.is_none_or(|at| at > Instant::now()) {
            return;
        }
        self.timers.wake_at = None;
        if self.cx.journal.error().is_some() {
            return self.timers.wake_by(Time(i64::MAX));
        }
        let now = Time::now();
        let runs = &self.scheduler.runs;
        let waiting = self.cx.state.inbox.values().filter(|item| runs.drives(item.run));
        for id in waiting.map(|item| item.id).collect::<Vec<_>>() {
            let is_in_flight = self.dispatcher.is_in_flight(id);
            if let Some(due) = self.inbox.check_deadline(&mut self.cx, id, is_in_flight, now) {
                self.timers.wake_by(due);
            }
            self.propagate();
        }
        // Each firing starts a run, so only an engine that drives every run fires.
        if self.scheduler.runs.drives_all {
            if !std::mem::replace(&mut self.timers.are_schedules_synced, true) {
                schedules::sync(&mut self.cx, now);
            }
            if let Some(due) = schedules::fire_due(&mut self.cx, now) {
                self.timers.wake_by(due);
            }
        }
    }
}
