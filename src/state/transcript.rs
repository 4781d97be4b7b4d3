//! What a task's model was sent. The engine builds requests from this, and the inspector shows it.

use super::{Call, State, Step, Task};
use crate::protocol::*;

impl State {
    /// The conversation sent for step `number`, which may be the step to come.
    pub fn transcript(&self, task: &Task, number: u32) -> Vec<Turn<Payload>> {
        let compaction = task.step(number).map_or_else(|| task.latest_compaction(), |step| step.compaction.as_ref());
        let mut turns = vec![Turn::User(task.description.clone())];
        if let Some(Compaction { pinned, summary, todos, .. }) = compaction.map(|compaction| &**compaction) {
            turns.extend(pinned.iter().chain(summary).chain(todos).cloned().map(Turn::User));
        }
        let first = compaction.map_or(1, |compaction| compaction.keep_from);
        turns.extend(task.message_turns(first));
        turns.extend((first + 1..=number).flat_map(|step| self.turns_added_at(task, step)));
        turns
    }

    /// What the conversation of step `number` has beyond that of the step before, if no compaction came between.
    pub fn turns_added_at(&self, task: &Task, number: u32) -> Vec<Turn<Payload>> {
        let before = task.step(number.saturating_sub(1));
        let mut turns =
            before.map_or_else(|| vec![Turn::User(task.description.clone())], |step| self.exchange(task, step));
        turns.extend(task.message_turns(number));
        turns
    }

    /// The result of a call as `task` is told it, and whether it is a failure. A fork may have corrected it.
    pub fn result_for(&self, task: &Task, call: &Call) -> Option<(CallOutput, bool)> {
        match task.correction(call.id) {
            Some(correction) => {
                Some((CallOutput { text: correction.text.clone(), ..CallOutput::default() }, correction.failed))
            }
            None => Some((call.output.clone()?, !call.succeeded())),
        }
    }

    /// A step's reply and the result of each of its calls.
    pub fn exchange(&self, task: &Task, step: &Step) -> Vec<Turn<Payload>> {
        let Some(reply) = &step.reply else { return Vec::new() };
        let calls = || step.calls.iter().filter(|_| !step.reviewed).filter_map(|id| self.calls.get(id));
        let asked = calls().map(|call| TurnCall {
            wire_id: call.wire_id.clone(),
            tool: call.tool.clone(),
            arguments: call.proposed.as_ref().unwrap_or(&call.arguments).clone(),
        });
        let results = calls().filter_map(|call| {
            let (CallOutput { text, images, .. }, failed) = self.result_for(task, call)?;
            Some(Turn::Result { wire_id: call.wire_id.clone(), tool: call.tool.clone(), text, failed, images })
        });
        let said = Turn::Assistant { text: reply.text.clone(), extra: reply.extra.clone(), calls: asked.collect() };
        std::iter::once(said).chain(results).collect()
    }
}
