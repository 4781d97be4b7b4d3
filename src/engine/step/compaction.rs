//! Keeps a task's conversation inside its model's window, by putting a summary in place of its older steps.
//!
//! The cut always falls between two steps, so a call is never parted from its result.

use std::{fmt::Write, ops::Range};

use crate::{
    engine::{
        Context, Result,
        task::{TaskRuntime, end},
    },
    model::{BYTES_PER_TOKEN, turn_bytes},
    protocol::{driver::DriverInstruction, *},
    state::{State, Task},
};

/// Shares of the window.
const COMPACT_AT_PERCENT: u64 = 80;
const KEPT_STEPS_PERCENT: u64 = 20;
const SUMMARY_INPUT_PERCENT: u64 = 45;
const SUMMARY_PERCENT: u64 = 10;
/// A refusal of a request shorter than this says more about the provider than about its window.
const MIN_WINDOW: u64 = 4096;

/// How much of its model's window a task's conversation takes.
#[derive(Default)]
pub struct ContextWindow {
    /// In tokens. It is less than the model's setting once the model has refused a request that should have fitted.
    pub size: u64,
    /// The size of the turns that the driver holds. `None` when it needs them all again.
    sent_bytes: Option<u64>,
    /// The model's error, if it refused the last request as too long.
    overflow: Option<String>,
    /// The first step to keep, while the model writes the summary of those before.
    summarising: Option<u32>,
}

pub struct NextRequest {
    /// The turns that the driver lacks.
    pub turns: Vec<Turn<Payload>>,
    /// They replace those that it has.
    pub is_whole: bool,
    /// An estimate for the whole request.
    pub tokens: u64,
}

fn bytes_of(turns: &[Turn<Payload>]) -> u64 {
    turns.iter().map(|turn| turn_bytes(turn, Payload::bytes)).sum()
}

fn percent_in_bytes(tokens: u64, percent: u64) -> u64 {
    tokens / 100 * percent * BYTES_PER_TOKEN
}

impl ContextWindow {
    pub fn new(size: u64) -> Self {
        Self { size, ..Self::default() }
    }

    pub fn next_request(&self, state: &State, task: &Task) -> NextRequest {
        let (next, is_whole) = (task.steps.len() as u32 + 1, self.sent_bytes.is_none());
        let turns = if is_whole { state.transcript(task, next) } else { state.turns_added_at(task, next) };
        let prompt = task.prompt.as_ref().map_or(0, |prompt| prompt.prompt.bytes() + prompt.tools.bytes());
        let mut tokens = (prompt + self.sent_bytes.unwrap_or(0) + bytes_of(&turns)) / BYTES_PER_TOKEN;
        // The model's own count of the last request is the better guide, where there is one.
        if !is_whole && let Some(reply) = task.steps.last().and_then(|step| step.reply.as_ref()) {
            tokens = tokens.max(reply.usage.input.saturating_add(bytes_of(&turns) / BYTES_PER_TOKEN));
        }
        NextRequest { turns, is_whole, tokens }
    }

    pub fn note_sent(&mut self, turns: &[Turn<Payload>]) {
        *self.sent_bytes.get_or_insert(0) += bytes_of(turns);
    }

    pub fn on_overflow(&mut self, cx: &mut Context, id: TaskId, error: String) {
        let refused = cx.state.tasks[&id].steps.last().map_or(0, |step| step.context_tokens);
        cx.warn(id, &format!("The request was too long, so the history is compacted: {error}"));
        cx.emit(id, EventKind::Interrupted { task: id });
        *self = Self { overflow: Some(error), ..Self::new(self.size.min(refused.max(MIN_WINDOW))) };
    }

    /// If the model gave no summary, the start of the history stands in for one.
    pub fn on_summary(&mut self, cx: &mut Context, id: TaskId, written: Result<String, String>, usage: Usage) {
        let Some(keep_from) = self.summarising.take() else { return };
        let (task, room) = (&cx.state.tasks[&id], percent_in_bytes(self.size, SUMMARY_PERCENT));
        let summary = match written {
            Ok(text) => truncate(text.trim(), room as usize).to_owned(),
            Err(error) => {
                let history =
                    render_history(cx, task, task.first_step_in_context()..keep_from, room).unwrap_or_default();
                cx.warn(id, &format!("The model gave no summary, so a cut record stands in: {error}"));
                history
            }
        };
        let summary = cx.store_redacted(&format!("{SUMMARY_HEADING}{summary}"));
        self.compact(cx, id, keep_from, Some(summary), usage);
    }

    /// Loaded skills, the operator's messages and the to-do list outlive a compaction word for word.
    fn compact(&mut self, cx: &mut Context, id: TaskId, keep_from: u32, summary: Option<Payload>, usage: Usage) {
        let task = &cx.state.tasks[&id];
        let mut pinned = task.latest_compaction().map(|earlier| earlier.pinned.clone()).unwrap_or_default();
        for step in (task.first_step_in_context()..keep_from).filter_map(|number| task.step(number)) {
            let is_person = |from| matches!(from, Participant::Operator | Participant::Caller(_));
            let from_people = step.messages.iter().filter(|message| is_person(message.from));
            let skills = step.calls.iter().map(|call| &cx.state.calls[call]).filter(|call| call.skill.is_some());
            let skill_texts = skills.filter_map(|call| Some(&call.output.as_ref()?.text));
            for text in from_people.map(|message| &message.text).chain(skill_texts) {
                if !pinned.contains(text) {
                    pinned.push(text.clone());
                }
            }
        }
        let list: String = task.todos.iter().map(|todo| format!("\n- [{}] {}", todo.status, todo.text)).collect();
        let todos = (!list.is_empty()).then(|| cx.journal.store(&format!("Your to-do list:{list}")));
        let compaction = Compaction { keep_from, summary, pinned, todos }.into();
        cx.emit(id, EventKind::Compacted { task: id, compaction, usage });
        self.sent_bytes = None;
    }
}

/// Starts or makes a compaction if the next request, of `tokens`, needs one. False if it can go as it is.
pub fn compact_if_needed(cx: &mut Context, runtime: &mut TaskRuntime, id: TaskId, tokens: u64) -> Result<bool> {
    let task = &cx.state.tasks[&id];
    let (size, overflow) = (runtime.window.size, runtime.window.overflow.take());
    let (first, next) = (task.first_step_in_context(), task.steps.len() as u32 + 1);
    let is_full = overflow.is_some() || (task.compaction.is_none() && tokens > size / 100 * COMPACT_AT_PERCENT);
    if is_full && first < next {
        let keep_from = first_step_to_keep(&cx.state, task, percent_in_bytes(size.min(tokens), KEPT_STEPS_PERCENT));
        let text = render_history(cx, task, first..keep_from, percent_in_bytes(size, SUMMARY_INPUT_PERCENT))?.into();
        runtime.window.summarising = Some(keep_from);
        runtime.instruct(DriverInstruction::Summarise { text });
    } else if let Some(error) = overflow {
        let reason = format!("its prompt, tools and description alone are too long for the model: {error}");
        end::fail(cx, id, FailureCode::Context, &reason);
    } else if let Some(shown) = runtime.agent.memory_window.filter(|shown| first.saturating_add(shown.get()) < next) {
        let summary = task.latest_compaction().and_then(|earlier| earlier.summary.clone());
        runtime.window.compact(cx, id, next - shown.get(), summary, Usage::default());
    } else {
        return Ok(false);
    }
    Ok(true)
}

/// Keeps as many of the newest steps as fit in `room` bytes.
fn first_step_to_keep(state: &State, task: &Task, mut room: u64) -> u32 {
    let (first, next) = (task.first_step_in_context(), task.steps.len() as u32 + 1);
    let mut keep_from = next;
    while keep_from > first + 1
        && let Some(left) = room.checked_sub(bytes_of(&state.turns_added_at(task, keep_from)))
    {
        room = left;
        keep_from -= 1;
    }
    // The model has not seen the newest results yet, so they stay if they possibly can.
    if keep_from == next && first + 1 < next && task.compaction.is_none() { next - 1 } else { keep_from }
}

/// The task, the last summary and these steps as plain text. Each long part is cut to an even share of `room`.
fn render_history(cx: &Context, task: &Task, steps: Range<u32>, room: u64) -> Result<String> {
    let mut parts: Vec<(String, Payload)> = vec![("Task".into(), task.description.clone())];
    if let Some(summary) = task.latest_compaction().and_then(|earlier| earlier.summary.clone()) {
        parts.push(("Earlier".into(), summary));
    }
    let opening_parts = parts.len();
    let steps = steps.filter_map(|number| Some((number, task.step(number)?)));
    for turn in steps.flat_map(|(number, step)| task.message_turns(number).chain(cx.state.exchange(task, step))) {
        match turn {
            Turn::User(text) => parts.push(("Message".into(), text)),
            Turn::Result { tool, text, .. } => parts.push((format!("Result of {tool}"), text)),
            Turn::Assistant { text, calls, .. } => {
                if text.bytes() > 0 {
                    parts.push(("Said".into(), text));
                }
                parts.extend(calls.into_iter().map(|call| (format!("Called {}", call.tool), call.arguments)));
            }
        }
    }
    let mut history = String::new();
    for (index, (label, text)) in parts.iter().enumerate() {
        let even_share = room.saturating_sub(history.len() as u64) / (parts.len() - index) as u64;
        let share = if index < opening_parts { room / 4 } else { even_share.saturating_sub(label.len() as u64 + 4) };
        if share > 0 {
            let start = cx.journal.bytes(text, 0, share)?;
            let start = start.utf8_chunks().next().map_or("", |chunk| chunk.valid());
            let _ = writeln!(history, "{label}: {start}{}", if text.bytes() > share { "…" } else { "" });
        }
    }
    Ok(history)
}
