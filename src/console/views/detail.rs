//! The whole of one message or call.

use super::reader::ReaderView;
use crate::console::prelude::*;

/// How much of a running command's output is shown.
const LIVE_OUTPUT_LINES: usize = 12;

pub fn message(message: Message, cx: &Context) -> ReaderView {
    let (task, seq, text) = (message.task, message.seq, message.text.clone());
    let json = cx.load(async move |client| {
        Ok(Payload::Inline(escape_control_json(&format!("{:#}", client.a2a_message(task, seq).await?)).into()))
    });
    let title = format!("Message · {} {task}", message.kind);
    let write = move |document: &mut Document| {
        let cx = document.cx;
        for (label, party) in [("From", message.from), ("To", message.to)] {
            let name = match party {
                Participant::Task(task) => task_path(task, &cx.store),
                _ => cx.store.name_of(party).to_owned(),
            };
            document.field(label, Tone::Plain, name);
        }
        document.field("Kind", message_tone(message.kind), message.kind.to_string());
        document.field("Sent", Tone::Plain, format!("{}, event {}", cx.date_and_time(message.at), message.seq));
        for artifact in message.artifacts.iter().filter_map(|id| cx.store.artifacts.get(id)) {
            document.field("Artifact", Tone::Plain, format!("{} {}: {}", artifact.id, artifact.name, artifact.summary));
        }
        document.heading("Text", "");
        document.prose(&message.text);
        document.heading("A2A", "this message in the A2A protocol's JSON");
        match json.value() {
            Some(json) => document.payload(json, TextFormat::Code("json")),
            None => document.text(Tone::Dim, why_empty(json.get(), "")),
        }
    };
    ReaderView { task: Some(task), copyable: Some(text), ..ReaderView::new(title, write) }
}

pub fn call(id: CallId, cx: &Context) -> ReaderView {
    let write = move |document: &mut Document| {
        let cx = document.cx;
        let Some(call) = cx.store.calls.get(&id) else { return };
        let mark = call_mark(call, &cx.store);
        document.field("Tool", Tone::Strong, &*call.tool);
        if call.is_observed() {
            document.field("Gate", Tone::Attention, "observed, not gated: the agent ran it without asking");
        }
        document.field("State", mark.tone, format!("{} {}", mark.shape, mark.word));
        document.field("Task", Tone::Plain, format!("{}, step {}", task_path(call.task, &cx.store), call.step));
        document.field("Asked", Tone::Plain, cx.date_and_time(call.opened));
        document.fields("Timing", Tone::Plain, timing(call, cx.now));
        call_facts(document, call);
        document.heading("Arguments", if call.proposed.is_some() { "as the operator edited them" } else { "" });
        document.payload(&call.arguments, TextFormat::Json);
        if let Some(proposed) = &call.proposed {
            document.heading("Proposed arguments", "");
            document.payload(proposed, TextFormat::Json);
        }
        if let Some(output) = &call.output {
            document.heading("Result", &size(output.text.bytes()));
            call_output(document, output, !call.succeeded());
        }
    };
    let call = cx.store.calls.get(&id);
    let (task, copyable) = call.map(|call| (call.task, result_or_arguments(call, &cx.store))).unzip();
    ReaderView { task, copyable, call: Some(id), ..ReaderView::new(format!("Call {id}"), write) }
}

/// The call's whole result, or its arguments if it has no result yet.
pub fn result_or_arguments(call: &Call, state: &State) -> Payload {
    call.output.as_ref().map_or(&call.arguments, |output| state.whole_result(output)).clone()
}

/// `ran 12 ms, after waiting 4.0 s`.
pub fn timing(call: &Call, now: Time) -> Option<String> {
    let verb = if call.state() == CallState::Running { "running for" } else { "ran" };
    let ran = format!("{verb} {}", latency(call.elapsed(now)?));
    let waited = call.waited(now);
    Some(if waited.as_millis() == 0 { ran } else { format!("{ran}, after waiting {}", latency(waited)) })
}

/// Writes who decided a call, the calls and tasks related to it, and its retries.
pub fn call_facts(document: &mut Document, call: &Call) {
    let state = &document.cx.store;
    let facts = [
        ("Waits for", state.inbox.get(&call.id).map(|item| format!("you: {}", item.ask.reason))),
        ("Progress", document.cx.live.progress_of(call).map(|progress| progress.label())),
        ("Skill", call.skill.as_ref().map(|skill| format!("loaded {skill}"))),
        ("Decided", call.decided_by.as_ref().map(|actor| format!("by {actor}"))),
        ("Child", call.child.map(|child| format!("{} {child}", document.cx.agent_of(child)))),
        ("Undoes", call.undoes.map(|call| call.to_string())),
        ("Undone", call.undone_by.map(|call| format!("by {call}"))),
    ];
    for (label, fact) in facts {
        document.fields(label, Tone::Plain, fact);
    }
    let output = document.cx.live.progress_of(call).map(|progress| progress.last_lines(LIVE_OUTPUT_LINES));
    if let Some(lines) = output.filter(|lines| lines.len() > 1) {
        document.field("Output", Tone::Dim, lines.join("\n"));
    }
    if let Some(step) = state.tasks.get(&call.task).and_then(|task| task.step(call.step)) {
        retries(document, step, Some(call.id));
    }
}

/// Writes the retries of one call, or with `None` those of the model request.
pub fn retries(document: &mut Document, step: &Step, call: Option<CallId>) {
    for retry in step.retries.iter().filter(|retry| retry.call == call) {
        let (at, wait) = (document.cx.time_of_day(retry.at), latency(Duration::from_millis(retry.wait_ms)));
        document.field("Retried", Tone::Bad, format!("{at}, after {wait}: {}", retry.error));
    }
}

/// Writes a call's arguments and the result that `task` sees. `corrected` labels a result that the operator replaced.
pub fn arguments_and_result(document: &mut Document, task: &Task, call: &Call, corrected: &str) {
    document.payload(&call.arguments, TextFormat::Json);
    if let Some((output, failed)) = document.cx.store.result_for(task, call) {
        let label = if task.correction(call.id).is_some() { corrected } else { "result" };
        document.line([Tone::Dim.on(format!("── {label}"))]);
        call_output(document, &output, failed);
    }
}

pub fn call_output(document: &mut Document, output: &CallOutput, failed: bool) {
    document.prose_in(if failed { Tone::Bad } else { Tone::Plain }, &output.text);
    for image in &output.images {
        document.text(Tone::Dim, format!("An image: {}, {}", image.media_type, size(image.data.bytes())));
    }
    if let Some(whole) = output.whole {
        document.text(Tone::Dim, format!("The whole result is artifact {whole}; `:open {whole}` shows it."));
    }
}
