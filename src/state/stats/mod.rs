//! Statistics computed from the state. The console, the telemetry and the engine share these.

mod series;
mod time_breakdown;

use std::time::Duration;

pub use series::*;
pub use time_breakdown::*;

use super::{Call, State, Task};
use crate::protocol::*;

/// What a model request used, with the agent, model and trigger that it is counted under.
#[derive(Debug, Clone, PartialEq)]
pub struct UsageEntry {
    pub at: Time,
    pub agent: Text,
    pub model: Text,
    /// The provider's name for the model that answered. It is empty if that is not known.
    pub model_name: Text,
    pub trigger: Text,
    pub usage: Usage,
    /// It used tokens, and their cost is not known.
    pub is_unpriced: bool,
}

impl State {
    /// If this applied event ends a call that was sent to a server: the call, the server and the outcome.
    pub fn server_outcome(&self, event: &Event) -> Option<(&Call, &str, CallState)> {
        let (id, outcome) = match &event.kind {
            EventKind::CallEnded { call, state: outcome @ (CallState::Ok | CallState::Error), .. } => (call, *outcome),
            EventKind::InboxItemRaised { id, ask, .. } if ask.kind == ItemKind::UnknownOutcome => {
                (id, CallState::Unknown)
            }
            _ => return None,
        };
        let call = self.calls.get(id).filter(|call| call.started.is_some())?;
        Some((call, call.server()?, outcome))
    }

    /// If this applied event used tokens: the task and what it used.
    pub fn spending(&self, event: &Event) -> Option<(&Task, Usage)> {
        match &event.kind {
            EventKind::Replied { task, usage, .. } | EventKind::Compacted { task, usage, .. } => {
                Some((self.tasks.get(task)?, *usage))
            }
            _ => None,
        }
    }

    /// `None` unless the event records a model request. The event must already be applied.
    pub fn usage_entry(&self, event: &Event) -> Option<UsageEntry> {
        let (task, usage) = self.spending(event)?;
        // A compaction that only drops old steps asks no model.
        if matches!(event.kind, EventKind::Compacted { .. }) && usage.tokens() == 0 {
            return None;
        }
        let model_name = match &event.kind {
            EventKind::Replied { model: Some(name), .. } => name.clone(),
            _ => Text::default(),
        };
        Some(UsageEntry {
            model_name,
            is_unpriced: usage.cost == 0.0 && usage.tokens() > 0,
            at: event.at,
            agent: task.agent.clone(),
            model: task.prompt.as_ref().map_or_else(|| "-".into(), |prompt| prompt.model.clone()),
            trigger: self.trigger_of(self.runs.get(&task.run)?),
            usage,
        })
    }

    /// For how long at least one of the task's own finished model requests or tool calls was running.
    ///
    /// Work that overlaps counts once. Waits for a slot, a child or an approval do not count, nor do kept steps.
    pub fn working_time(&self, task: &Task) -> Duration {
        let mut intervals = Vec::new();
        for step in task.steps.iter().skip(task.kept_steps()) {
            intervals.extend(step.reply.as_ref().map(|reply| (step.began, reply.at)));
            let tool_calls = self.get_calls(&step.calls).filter(|call| call.child.is_none());
            intervals.extend(tool_calls.filter_map(|call| call.started.zip(call.ended)));
        }
        time_covered(intervals)
    }
}

fn time_covered(mut intervals: Vec<(Time, Time)>) -> Duration {
    intervals.sort();
    let (mut total, mut counted_to) = (Duration::ZERO, Time(0));
    for (from, to) in intervals {
        total += to.since(from.max(counted_to));
        counted_to = counted_to.max(to);
    }
    total
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_in_sequence_adds_up_and_work_that_overlaps_counts_once() {
        let micros = |intervals: &[(i64, i64)]| {
            time_covered(intervals.iter().map(|(from, to)| (Time(*from), Time(*to))).collect()).as_micros()
        };
        assert_eq!(micros(&[(10, 20), (50, 55)]), 15);
        assert_eq!(micros(&[(15, 30), (10, 20), (12, 14)]), 20);
        assert_eq!(micros(&[(20, 10)]), 0, "the clock was set back");
    }
}
