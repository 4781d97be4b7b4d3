//! Puts into words how far a task has got.

use std::fmt::Write;

use super::Engine;
use crate::protocol::*;

const SUMMARISED_CALLS: usize = 20;

impl Engine {
    /// One line, for a parent that asks after a child.
    pub(super) fn status_line(&self, id: TaskId) -> String {
        let task = &self.state.tasks[&id];
        let detail = match (&task.end, task.waiting_on()) {
            (Some(end), _) => {
                end.error.as_deref().or(end.result.as_ref().map(Payload::preview)).map(|text| summary_line(text, 120))
            }
            (None, waiting_on) => {
                let doing = task
                    .todos
                    .iter()
                    .find(|todo| todo.status == TodoStatus::Doing)
                    .map(|todo| summary_line(&todo.text, 120));
                doing.or(waiting_on.map(|what| format!("waiting on {what}")))
            }
        };
        let detail = detail.map(|detail| format!(": {detail}")).unwrap_or_default();
        format!("Task {id} ({}) is {} after {} step(s){detail}", task.agent, task.state(), task.steps_taken())
    }

    /// Its model's last words and its latest results; `None` if it has done nothing.
    pub(super) fn summary(&self, id: TaskId) -> Option<String> {
        let task = &self.state.tasks[&id];
        let words = task
            .steps
            .iter()
            .rev()
            .filter_map(|step| step.reply.as_ref())
            .find(|reply| !reply.text.preview().trim().is_empty());
        let mut summary = words
            .and_then(|reply| self.journal.text(&reply.text).ok())
            .map(|text| text.trim().to_owned())
            .unwrap_or_default();
        let ended: Vec<_> = task
            .calls()
            .map(|call| &self.state.calls[&call])
            .filter_map(|call| Some((call, call.output.as_ref()?)))
            .collect();
        let skipped = ended.len().saturating_sub(SUMMARISED_CALLS);
        if !ended.is_empty() {
            let earlier = if skipped > 0 { format!(", after {skipped} others") } else { String::new() };
            let _ = write!(summary, "\nCalls so far{earlier}:");
        }
        for (call, output) in &ended[skipped..] {
            let [arguments, result] = [&call.arguments, &output.text].map(|text| summary_line(text.preview(), 120));
            let _ = write!(summary, "\n- {} {arguments} -> {}: {result}", call.tool, call.state());
        }
        Some(summary.trim().to_owned()).filter(|summary| !summary.is_empty())
    }

    pub(super) fn partial_result(&mut self, id: TaskId) -> Option<Payload> {
        // An undo's error already says what it did.
        let summary = self.summary(id).filter(|_| self.state.tasks[&id].undo.is_none())?;
        Some(self.journal.store(&summary))
    }
}
