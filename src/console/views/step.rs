//! One step as a document: the reply, its calls and results, and exactly what the model was sent.

use super::{
    detail::{arguments_and_result, call_facts, call_output, retries, timing},
    task::{new_compaction, todos},
};
use crate::console::prelude::*;

pub fn title(task: &Task, number: u32, cx: &Context) -> String {
    let Some(step) = task.step(number) else { return "No steps yet".into() };
    let mut parts = vec![format!("Step {number} of {}", task.steps.len()), cx.time_of_day(step.began)];
    parts.extend(step.node.as_ref().map(|node| format!("{} node {}", task.driver, node.name)));
    parts.extend(step.prompt.as_ref().map(|prompt| prompt.model.to_string()));
    if number as usize <= task.kept_steps() {
        parts.push("kept".into());
    }
    parts.join(" · ")
}

pub fn write(document: &mut Document, task: &Task, number: u32, whole_request: bool) {
    let step = task.step(number);
    if whole_request && let Some(prompt) = step.and_then(|step| step.prompt.as_ref()) {
        return request(document, task, number, prompt);
    }
    match step {
        Some(step) => {
            if let Some(new) = new_compaction(task, number) {
                compaction(document, new);
            }
            match &step.node {
                Some(node) if !node.needs.is_empty() => document.field("Needs", Tone::Plain, node.needs.join(", ")),
                Some(_) => {}
                None => reply(document, task, step),
            }
            for each in document.cx.store.get_calls(&step.calls) {
                call(document, task, step, each);
            }
            if let Some(list) = &step.todos {
                document.heading("To do", "as this step left it");
                todos(document, list);
            }
        }
        None => {
            document.heading("Asked to", "");
            document.prose(&task.description);
        }
    }
    if number as usize == task.steps.len() {
        ending(document, task, step);
    }
    if step.is_some_and(|step| step.node.is_none()) {
        let note = format!("only the new input; {} shows the whole request", key_for(Action::WholeRequest));
        document.heading("Sent", &note);
        turns(document, &document.cx.store.turns_added_at(task, number));
    }
}

fn compaction(document: &mut Document, Compaction { keep_from, summary, .. }: &Compaction) {
    let fate = if summary.is_some() {
        "were replaced by this summary"
    } else {
        "are no longer sent to the model (memory_window)"
    };
    document.heading("Compacted", &format!("the steps before {keep_from} {fate}"));
    if let Some(summary) = &summary {
        document.prose_in(Tone::Dim, summary);
    }
}

fn reply(document: &mut Document, task: &Task, step: &Step) {
    let cx = document.cx;
    let note = match &step.reply {
        Some(StepReply { at, usage, .. }) => {
            let cached = if usage.cached > 0 { format!(" ({} cached)", amount(usage.cached)) } else { String::new() };
            let took = latency(at.since(step.began));
            format!("{took} · {} tokens in{cached}, {} out", amount(usage.input), amount(usage.output))
        }
        None if task.is_live() => format!("waiting for {}", clock(cx.now.since(step.began))),
        None => "the model did not answer".into(),
    };
    document.heading("Reply", &note);
    retries(document, step, None);
    match (&step.reply, cx.live.stream(task)) {
        (Some(reply), _) if reply.text.bytes() > 0 => document.prose(&reply.text),
        (None, Some(stream)) => document.text(Tone::Plain, stream.to_owned() + &shapes("▍")),
        _ => {}
    }
}

fn call(document: &mut Document, task: &Task, step: &Step, call: &Call) {
    let cx = document.cx;
    document.blank();
    document.line([
        Tone::Heading.on(format!("{} {}  ", if step.reviewed { "Review" } else { "Call" }, call.id)),
        Tone::Strong.on(format!("{}  ", call.tool)),
        call_mark(call, &cx.store).span(),
        Tone::Dim.on(format!("  {}", timing(call, cx.now).unwrap_or_default())),
    ]);
    call_facts(document, call);
    arguments_and_result(document, task, call, "result, corrected");
}

fn ending(document: &mut Document, task: &Task, last: Option<&Step>) {
    for message in &task.pending_messages {
        document.heading("Message", "not read yet");
        document.prose(&message.text);
    }
    let Some(end) = &task.end else { return };
    if let Some(error) = &end.error {
        document.heading("Cause", "");
        document.text(Tone::Bad, &**error);
    }
    let said = last.and_then(|step| step.reply.as_ref()).map(|reply| &reply.text);
    if let Some(result) = end.result.as_ref().filter(|result| Some(*result) != said) {
        document.heading(if end.state == TaskState::Completed { "Result" } else { "Partial result" }, "");
        document.prose(result);
    }
}

fn request(document: &mut Document, task: &Task, number: u32, prompt: &PromptSnapshot) {
    document.heading("Prompt", &format!("{} goes back to the reply", key_for(Action::WholeRequest)));
    document.prose(&prompt.prompt);
    let history = document.cx.store.transcript(task, number);
    document.heading("History", &count(history.len(), "turn"));
    turns(document, &history);
    document.heading("Tools", "");
    document.payload(&prompt.tools, TextFormat::Json);
}

fn turns(document: &mut Document, turns: &[Turn<Payload>]) {
    let label = |document: &mut Document, words: String| document.line([Tone::Paused.on(format!("▸ {words}"))]);
    for turn in turns {
        match turn {
            Turn::User(text) => {
                label(document, "user".into());
                document.prose(text);
            }
            Turn::Assistant { text, extra, calls } => {
                if text.bytes() > 0 {
                    label(document, "assistant".into());
                    document.prose(text);
                }
                for call in calls {
                    label(document, format!("assistant calls {} ({})", call.tool, call.wire_id));
                    document.payload(&call.arguments, TextFormat::Json);
                }
                if let Some(extra) = extra {
                    label(document, "attached by the provider".into());
                    document.payload(extra, TextFormat::Json);
                }
            }
            Turn::Result { wire_id, tool, text, failed, images } => {
                label(document, format!("result of {tool} ({wire_id})"));
                let output = CallOutput { text: text.clone(), images: images.clone(), ..CallOutput::default() };
                call_output(document, &output, *failed);
            }
        }
    }
}
