//! What a model request used, with the agent, model and trigger that it is counted under.

use super::{Run, State};
use crate::protocol::*;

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

    /// What started a run: a schedule or a webhook by its name, or else the kind of thing.
    pub fn trigger_of(&self, run: &Run) -> Text {
        if let Some(trigger) = &run.trigger {
            return trigger.clone();
        }
        let first = &self.tasks[&run.id];
        let kind = if run.line.is_some() {
            "batch"
        } else if run.caller.is_some() {
            "a2a"
        } else if first.is_gateway_call() {
            "gateway"
        } else if first.trigger_depth > 0 {
            "file"
        } else {
            "operator"
        };
        kind.into()
    }
}
