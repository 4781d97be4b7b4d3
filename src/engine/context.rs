//! Keeps a task's conversation inside its model's window, by putting a summary in place of its older steps.
//!
//! The cut always falls between two steps, so a call is never parted from its result.

use std::fmt::Write;

use super::{Engine, Result};
use crate::{
    protocol::{driver::DriverInstruction, *},
    state::Task,
};

const BYTES_PER_TOKEN: u64 = 4;
/// What stands around each turn on the wire, and what a provider counts for an image.
const TURN_BYTES: u64 = 40;
const IMAGE_BYTES: u64 = 1500 * BYTES_PER_TOKEN;
/// Shares of the window, in percent.
const COMPACT_AT: u64 = 80;
const KEPT_STEPS: u64 = 20;
const SUMMARISED: u64 = 45;
const SUMMARY: u64 = 10;
/// A refusal of a request shorter than this says more about the provider than about its window.
const SMALLEST_WINDOW: u64 = 4096;

#[derive(Default)]
pub struct Context {
    /// Less than the model's setting, once the model has refused a request that should have fitted.
    window: Option<u64>,
    /// The size of the turns that the driver holds; `None` when it needs them all again.
    held_bytes: Option<u64>,
    overflow: Option<String>,
    /// The first step to keep, while the model writes the summary of those before.
    summarising: Option<u32>,
}

fn bytes_of(turns: &[Turn<Payload>]) -> u64 {
    let size = |turn: &Turn<Payload>| match turn {
        Turn::User(text) => text.bytes(),
        Turn::Assistant { text, extra, calls } => {
            text.bytes()
                + extra.as_ref().map_or(0, Payload::bytes)
                + calls.iter().map(|call| call.arguments.bytes() + 2 * TURN_BYTES).sum::<u64>()
        }
        Turn::Result { text, images, .. } => text.bytes() + images.len() as u64 * IMAGE_BYTES,
    };
    turns.iter().map(|turn| size(turn) + TURN_BYTES).sum()
}

impl Engine {
    /// In tokens.
    pub(super) fn window(&self, task: &Task) -> Option<u64> {
        let learnt = self.seats.get(&task.id).and_then(|seat| seat.context.window);
        learnt.or_else(|| Some(self.site.models.context_window(&task.prompt.as_ref()?.model)))
    }

    /// The turns that the driver lacks for the next step, whether they replace those it has, and the request's size.
    pub(super) fn next_request(&self, task: &Task) -> (Vec<Turn<Payload>>, bool, u64) {
        let (next, held) =
            (task.steps.len() as u32 + 1, self.seats.get(&task.id).and_then(|seat| seat.context.held_bytes));
        let turns =
            if held.is_some() { self.state.turns_added_at(task, next) } else { self.state.transcript(task, next) };
        let brief = task.prompt.as_ref().map_or(0, |brief| brief.prompt.bytes() + brief.tools.bytes());
        let by_size = (brief + held.unwrap_or(0) + bytes_of(&turns)) / BYTES_PER_TOKEN;
        // The model's own count of the last request is the better guide, where there is one.
        let counted = task.steps.last().and_then(|step| step.reply.as_ref()).filter(|_| held.is_some());
        let by_count = counted.map_or(0, |reply| reply.usage.input.saturating_add(bytes_of(&turns) / BYTES_PER_TOKEN));
        (turns, held.is_none(), by_size.max(by_count))
    }

    pub(super) fn note_sent(&mut self, id: TaskId, turns: &[Turn<Payload>]) {
        self.seats.entry(id).and_modify(|seat| *seat.context.held_bytes.get_or_insert(0) += bytes_of(turns));
    }

    /// Starts or makes a compaction if the next request, of `tokens`, needs one. False if it can go as it is.
    pub(super) fn compact_if_needed(&mut self, id: TaskId, tokens: u64) -> Result<bool> {
        let task = &self.state.tasks[&id];
        let (window, next, first) =
            (self.window(task).unwrap_or(u64::MAX), task.steps.len() as u32 + 1, task.first_step_in_context());
        let Some(seat) = self.seats.get_mut(&id) else { return Ok(false) };
        let overflow = seat.context.overflow.take();
        let is_full = overflow.is_some() || (task.compaction.is_none() && tokens > window / 100 * COMPACT_AT);
        if is_full && first < next {
            let mut room = window.min(tokens) / 100 * KEPT_STEPS * BYTES_PER_TOKEN;
            let fits = |step: &u32| {
                room.checked_sub(bytes_of(&self.state.turns_added_at(task, step + 1))).map(|left| room = left).is_some()
            };
            let kept = (first + 1..next).rev().take_while(fits).last().unwrap_or(next);
            // The newest results have not been seen yet, so they stay if they possibly can.
            let keep_from = if kept == next && first + 1 < next && task.compaction.is_none() { next - 1 } else { kept };
            seat.context.summarising = Some(keep_from);
            let text = self.digest(task, first..keep_from, window / 100 * SUMMARISED * BYTES_PER_TOKEN)?.into();
            self.seats.entry(id).and_modify(|seat| seat.answer(DriverInstruction::Summarise { text }));
            return Ok(true);
        }
        if let Some(error) = overflow {
            self.fail(
                id,
                FailureCode::Context,
                &format!("its prompt, tools and description alone are too long for the model: {error}"),
            );
            return Ok(true);
        }
        let Some(keep_from) =
            seat.agent.memory_window.and_then(|steps| next.checked_sub(steps.get())).filter(|from| *from > first)
        else {
            return Ok(false);
        };
        let summary = task.latest_compaction().and_then(|earlier| earlier.summary.clone());
        self.compact(id, keep_from, summary, Usage::default());
        Ok(true)
    }

    pub(super) fn on_overflow(&mut self, id: TaskId, error: String) {
        let refused = self.state.tasks[&id].steps.last().map_or(0, |step| step.context_tokens);
        let window = self.window(&self.state.tasks[&id]).unwrap_or(refused).min(refused.max(SMALLEST_WINDOW));
        self.notice(id, &format!("The request was too long, so the history is compacted: {error}"));
        self.emit(id, EventKind::Interrupted { task: id });
        self.seats.entry(id).and_modify(|seat| {
            seat.context = Context { window: Some(window), overflow: Some(error), ..Context::default() }
        });
    }

    /// Without a summary from the model, the record itself, cut short, stands in.
    pub(super) fn on_summary(&mut self, id: TaskId, written: Result<String, String>, usage: Usage) {
        let Some(keep_from) = self.seats.get_mut(&id).and_then(|seat| seat.context.summarising.take()) else { return };
        let task = &self.state.tasks[&id];
        let room = self.window(task).unwrap_or_default() / 100 * SUMMARY * BYTES_PER_TOKEN;
        let summary = match written {
            Ok(text) => truncate(text.trim(), room as usize).to_owned(),
            Err(error) => {
                let record = self.digest(task, task.first_step_in_context()..keep_from, room).unwrap_or_default();
                self.notice(id, &format!("The model gave no summary, so a cut record stands in: {error}"));
                record
            }
        };
        let summary = self.take_in(&format!("A summary of your earlier steps, which are no longer shown:\n{summary}"));
        self.compact(id, keep_from, Some(summary), usage);
    }

    /// What must outlive a compaction word for word is pinned: loaded skills, the operator's messages, the to-do list.
    fn compact(&mut self, id: TaskId, keep_from: u32, summary: Option<Payload>, usage: Usage) {
        let task = &self.state.tasks[&id];
        let earlier = task.latest_compaction();
        let mut pinned = earlier.map(|earlier| earlier.pinned.clone()).unwrap_or_default();
        for step in (task.first_step_in_context()..keep_from).filter_map(|number| task.step(number)) {
            let skills = step.calls.iter().map(|call| &self.state.calls[call]).filter(|call| call.skill.is_some());
            let orders = step
                .messages
                .iter()
                .filter(|heard| matches!(heard.from, Participant::Operator | Participant::Caller(_)))
                .map(|heard| &heard.text);
            for text in orders.chain(skills.filter_map(|call| Some(&call.output.as_ref()?.text))) {
                if !pinned.contains(text) {
                    pinned.push(text.clone());
                }
            }
        }
        let list: String = task.todos.iter().map(|todo| format!("\n- [{}] {}", todo.status, todo.text)).collect();
        let todos = (!list.is_empty()).then(|| self.journal.store(&format!("Your to-do list:{list}")));
        let compaction = Compaction { keep_from, summary, pinned, todos }.into();
        self.emit(id, EventKind::Compacted { task: id, compaction, usage });
        self.seats.entry(id).and_modify(|seat| seat.context.held_bytes = None);
    }

    /// The task, the last summary and these steps as plain text. Each long part is cut to an even share of `room`.
    fn digest(&self, task: &Task, steps: std::ops::Range<u32>, room: u64) -> Result<String> {
        let earlier = task.latest_compaction().and_then(|earlier| earlier.summary.clone());
        let mut parts: Vec<(String, Payload)> = vec![("Task".into(), task.description.clone())];
        parts.extend(earlier.map(|summary| ("Earlier".into(), summary)));
        let framing = parts.len();
        for turn in steps
            .filter_map(|number| task.step(number))
            .flat_map(|step| step.message_turns().chain(self.state.exchange(task, step)))
        {
            match turn {
                Turn::User(text) => parts.push(("Message".into(), text)),
                Turn::Result { tool, text, .. } => parts.push((format!("Result of {tool}"), text)),
                Turn::Assistant { text, calls, .. } => {
                    parts.extend((text.bytes() > 0).then(|| ("Said".into(), text)));
                    parts.extend(calls.into_iter().map(|call| (format!("Called {}", call.tool), call.arguments)));
                }
            }
        }
        let mut digest = String::new();
        for (index, (label, text)) in parts.iter().enumerate() {
            let left = room.saturating_sub(digest.len() as u64);
            let share = if index < framing {
                room / 4
            } else {
                (left / (parts.len() - index) as u64).saturating_sub(label.len() as u64 + 4)
            };
            if share > 0 {
                let start = self.journal.bytes(text, 0, share)?;
                let start = start.utf8_chunks().next().map_or("", |chunk| chunk.valid());
                let _ = writeln!(digest, "{label}: {start}{}", if text.bytes() > share { "…" } else { "" });
            }
        }
        Ok(digest)
    }
}
