//! Puts into words how far a task has got.

use std::fmt::Write;

use crate::{engine::Context, protocol::*, state::State};

const SUMMARISED_CALLS: usize = 20;
const DETAIL_BYTES: usize = 120;

/// One line, for a parent that asks after a child.
pub fn status_line(state: &State, id: TaskId) -> String {
    let task = &state.tasks[&id];
    let waiting = task.waiting_on().map(|what| format!("waiting on {what}"));
    let doing = task.todos.iter().find(|todo| todo.status == TodoStatus::Doing);
    let detail = match &task.end {
        Some(end) => end.error.as_deref().or(end.result.as_ref().map(Payload::preview)),
        None => doing.map(|todo| &*todo.text).or(waiting.as_deref()),
    };
    let detail = detail.map(|detail| format!(": {}", summary_line(detail, DETAIL_BYTES))).unwrap_or_default();
    format!("Task {id} ({}) is {} after {} step(s){detail}", task.agent, task.state(), task.steps_taken())
}

/// Its model's last words and its latest results. `None` if it has done nothing.
pub fn summary(cx: &Context, id: TaskId) -> Option<String> {
    let task = &cx.state.tasks[&id];
    let mut replies = task.steps.iter().rev().filter_map(|step| step.reply.as_ref());
    let words = replies.find(|reply| !reply.text.preview().trim().is_empty());
    let words = words.and_then(|reply| cx.journal.text(&reply.text).ok()).unwrap_or_default();
    let mut summary = words.trim().to_owned();
    let calls = task.calls().map(|call| &cx.state.calls[&call]);
    let ended: Vec<_> = calls.filter_map(|call| Some((call, call.output.as_ref()?))).collect();
    let skipped = ended.len().saturating_sub(SUMMARISED_CALLS);
    if skipped > 0 {
        let _ = write!(summary, "\nCalls so far, after {skipped} others:");
    } else if !ended.is_empty() {
        summary += "\nCalls so far:";
    }
    for (call, output) in &ended[skipped..] {
        let [arguments, result] =
            [&call.arguments, &output.text].map(|text| summary_line(text.preview(), DETAIL_BYTES));
        let _ = write!(summary, "\n- {} {arguments} -> {}: {result}", call.tool, call.state());
    }
    (!summary.is_empty()).then(|| summary.trim().to_owned())
}

pub fn partial_result(cx: &mut Context, id: TaskId) -> Option<Payload> {
    // An undo's error already says what it did.
    if cx.state.tasks[&id].undo.is_some() {
        return None;
    }
    let summary = summary(cx, id)?;
    Some(cx.journal.store(&summary))
}
