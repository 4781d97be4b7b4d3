//! How each entry of a conversation looks.

use super::layout::{ConversationLayout, EntryId};
use crate::console::{
    prelude::*,
    views::{answer::Outcome, detail},
};

/// A file is compared with its old content only up to this size.
const MAX_DIFF_BYTES: u64 = 1 << 20;
const DETAIL_INDENT: usize = 4;

/// An entry at one width: a few lines that name it, and its text beneath them.
#[derive(Default)]
pub struct EntryRows {
    head: Vec<Line<'static>>,
    body: WrappedPage,
    indent: usize,
}

impl EntryRows {
    pub fn height(&self) -> usize {
        self.head.len() + self.body.height()
    }

    /// Whether the row is the empty one that separates this entry from the one before.
    pub fn is_gap(&self, row: usize) -> bool {
        self.head.get(row).is_some_and(|line| line.spans.is_empty())
    }

    pub fn line(&self, row: usize) -> Line<'static> {
        if let Some(line) = self.head.get(row) {
            return line.clone();
        }
        let mut line = self.body.row(row - self.head.len()).cloned().unwrap_or_default();
        line.spans.insert(0, Span::raw(" ".repeat(self.indent)));
        line
    }
}

/// The work that is kept while an entry stays on the screen.
#[derive(Default)]
pub struct EntryCache {
    pager: Pager,
    /// The pieces of a reply that is still arriving. The pager keeps the rows of those that have not changed.
    stream: Vec<Text>,
    diff: Option<(CallId, Option<Text>)>,
    outcome: Outcome,
}

impl ConversationLayout<'_> {
    pub(super) fn lay_out(&mut self, id: EntryId) -> EntryRows {
        let Some(entry) = self.entry(id) else { return EntryRows::default() };
        let (task, cx, section, width) = (self.conversation.task, self.cx, id.0, self.state.width);
        // An entry that follows a message begins the agent's turn.
        let before = self.previous(id).and_then(|before| self.entry(before));
        let follows_message =
            matches!(before, Some(ConversationEntry::Message { .. } | ConversationEntry::ReplacedAttempt(_)));
        let is_unfolded = self.state.unfolded.contains(&id);
        let cache = self.state.caches.entry(id).or_default();
        let (mut body, mut indent) = (Document::new(cx), 0);
        let fold_mark = Tone::Dim.on(if is_unfolded { "▾" } else { "▸" });
        let titled = |title: Span<'static>, note: String| {
            let title = Row::new().text(title).fill([Tone::Dim.on(note)]).line(width);
            if section == 0 { vec![title] } else { vec![Line::default(), title] }
        };
        let turn_title =
            |agent: &str| if follows_message { titled(Tone::Good.on(agent), String::new()) } else { vec![] };
        let head = match entry {
            ConversationEntry::Message { from, text, is_pending } => {
                let is_mine = from == Participant::Operator;
                body.prose_in(if from == Participant::Engine { Tone::Dim } else { Tone::Plain }, text);
                let note = match (is_pending, task.is_live()) {
                    (true, true) => "(queued for the next step)",
                    (true, false) => "(never read)",
                    (false, _) => "",
                };
                titled(Tone::Heading.on(if is_mine { "You" } else { cx.store.name_of(from) }), note.into())
            }
            ConversationEntry::ReplacedAttempt(attempt) => {
                let cause = failure_cause(attempt).map(|cause| format!(": {cause}")).unwrap_or_default();
                let text = format!("Earlier attempt {} {}, {}{cause}", attempt.agent, attempt.id, attempt.state());
                vec![Row::new().text(Tone::Dim.on("›")).fill([Tone::Dim.quote(text)]).line(width)]
            }
            ConversationEntry::Reasoning { agent, text } => {
                indent = DETAIL_INDENT;
                if is_unfolded {
                    body.prose_in(Tone::Dim, text);
                }
                let start = if is_unfolded { String::new() } else { excerpt(text.preview(), 200) };
                let row = Row::new().text(fold_mark).text(Tone::Dim.on("Reasoning")).fill([Tone::Dim.quote(start)]);
                [turn_title(agent), vec![row.line(width)]].concat()
            }
            ConversationEntry::Reply { agent, text } => {
                body.answer(text);
                if follows_message { turn_title(agent) } else { vec![Line::default()] }
            }
            ConversationEntry::AwaitedReply(step) => {
                detail::retries(&mut body, step, None);
                let stream = cx.live.stream(task).unwrap_or_default();
                cache.write_stream(&mut body, stream);
                let doing = if stream.is_empty() { "waiting for the model" } else { "writing" };
                titled(Tone::Working.on(&task.agent), format!("{doing}, {}", clock(cx.now.since(step.began))))
            }
            ConversationEntry::Call(call) => {
                indent = DETAIL_INDENT;
                if is_unfolded {
                    match cache.diff(call, cx) {
                        Some(diff) => body.payload(&Payload::Inline(diff), TextFormat::ExactDiff),
                        None => detail::arguments_and_result(&mut body, task, call, "your result"),
                    }
                }
                let mut head = turn_title(cx.agent_of(call.task));
                head.push(call_row(call, task.step(section), fold_mark, cx).line(width));
                if let Some(output) = call.output.as_ref().filter(|_| call.has_failed() && !is_unfolded) {
                    let error = Tone::Bad.quote(excerpt(output.text.preview(), 300));
                    head.push(Row::new().left(DETAIL_INDENT - 1, []).fill([error]).line(width));
                }
                head
            }
            ConversationEntry::Result(text) => {
                body.answer(text);
                let note = if task.state() == TaskState::Completed { "result" } else { "partial result" };
                titled(Tone::Good.on(&task.agent), note.into())
            }
            ConversationEntry::End(end) => {
                body.fields("Cause", Tone::Bad, failure_cause(task));
                body.fields("Limit", Tone::Attention, &task.limit);
                body.fields("Replaced", Tone::Plain, task.replaced_by.map(|fork| format!("by {fork}")));
                cache.outcome.write(&mut body, task);
                let (shape, tone) = state_mark(end.state);
                let (steps, time) = (count(task.steps.len(), "step"), clock(task.age(cx.now)));
                let note = if cx.store.is_follow_up(task) {
                    format!("{steps} in all, {time} for this turn")
                } else {
                    format!("{steps}, {time}")
                };
                titled(tone.on(format!("{shape} {}", end.state)), note)
            }
        };
        EntryRows { head, body: cache.pager.lay_out(body, width.saturating_sub(indent)), indent }
    }
}

impl EntryCache {
    fn write_stream(&mut self, body: &mut Document, stream: &str) {
        let pieces = split_markdown(stream);
        self.stream.truncate(pieces.len());
        for (index, piece) in pieces.into_iter().enumerate() {
            if self.stream.get(index).is_none_or(|kept| **kept != *piece) {
                self.stream.truncate(index);
                self.stream.push(piece.into());
            }
            body.blank();
            body.payload(&Payload::Inline(self.stream[index].clone()), TextFormat::Reply);
        }
    }

    fn diff(&mut self, call: &Call, cx: &Context) -> Option<Text> {
        if self.diff.as_ref().is_none_or(|(id, _)| *id != call.id) {
            let restore = call.output.as_ref()?.restore.as_ref()?;
            if call.arguments.bytes().max(restore.bytes()) > MAX_DIFF_BYTES {
                return None;
            }
            let (arguments, restore) = (cx.whole_text(&call.arguments), cx.whole_text(restore));
            self.diff = Some((call.id, call.file_diff(&arguments?, &restore?).map(Text::from)));
        }
        self.diff.as_ref()?.1.clone()
    }
}

/// A call on one line. A call that gave work to a sub-agent shows that agent.
fn call_row(call: &Call, step: Option<&Step>, fold_mark: Span<'static>, cx: &Context) -> Row {
    if let Some(child) = sub_agent(call, &cx.store) {
        let mark = task_mark(child, &cx.store);
        return Row::new()
            .text(Tone::Accent.on("›"))
            .text(mark.tone.on(mark.shape))
            .text(Tone::Strong.on(format!("{} {}", child.agent, child.id)))
            .fill([Tone::Dim.quote(excerpt(child.description.preview(), 300))])
            .text(mark.tone.on(mark.word));
    }
    let mark = call_mark(call, &cx.store);
    let status = match call.latency() {
        _ if cx.store.inbox.contains_key(&call.id) => mark.tone.on("needs you"),
        Some(took) if call.succeeded() => Tone::Dim.on(latency(took)),
        _ => mark.tone.on(cx.live.progress_of(call).map_or(mark.word, |progress| cut(&progress.label(), 24))),
    };
    let mut row = Row::new().text(fold_mark).text(mark.tone.on(mark.shape));
    if let Some(node) = step.and_then(|step| step.node.as_ref()) {
        row = row.text(Tone::Strong.on(cut(&node.name, 20)));
    }
    if call.is_observed() {
        row = row.text(Tone::Dim.on("observed"));
    }
    row.text(Tone::Plain.on(cut(&call.tool, 32)))
        .fill([Tone::Dim.quote(arguments_summary(&call.arguments))])
        .text(status)
}

pub fn sub_agent<'a>(call: &Call, state: &'a State) -> Option<&'a Task> {
    state.tasks.get(&state.latest_fork(call.child?))
}

/// Splits Markdown at the blank lines between its blocks, so that each piece can be rendered alone.
fn split_markdown(text: &str) -> Vec<&str> {
    let (mut pieces, mut start, mut offset) = (Vec::new(), 0, 0);
    let (mut in_code, mut after_blank) = (false, false);
    for line in text.split_inclusive('\n') {
        if after_blank && !in_code && !line.starts_with(char::is_whitespace) {
            pieces.push(&text[start..offset]);
            start = offset;
        }
        if ["```", "~~~"].iter().any(|fence| line.trim_start().starts_with(fence)) {
            in_code = !in_code;
        }
        after_blank = line.trim().is_empty();
        offset += line.len();
    }
    pieces.push(&text[start..]);
    pieces.retain(|piece| !piece.trim().is_empty());
    pieces
}

#[cfg(test)]
mod tests {
    use super::split_markdown;

    #[test]
    fn markdown_is_split_between_blocks_and_never_inside_code_or_a_list_item() {
        let text = "One\n\n```\na\n\nb\n```\n\n- item\n\n  more\n\nEnd";
        assert_eq!(split_markdown(text), ["One\n\n", "```\na\n\nb\n```\n\n", "- item\n\n  more\n\n", "End"]);
    }
}
