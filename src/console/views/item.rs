//! How one inbox item is put to the operator.

use crate::console::{dialogs::form, prelude::*};

const MAX_PREFETCH_BYTES: u64 = 256 << 10;

/// `writer wants to write report.md (+84 −0)`.
pub fn headline(item: &InboxItem, state: &State) -> String {
    if let Some((outage, tasks)) = state.outages.get(&item.id) {
        return format!("the model {} is out, and holds {}", outage.model, count(tasks.len(), "task"));
    }
    let agent = state.name_of(Participant::Task(item.task));
    let tool = state.calls.get(&item.id).map_or("a tool", |call| &call.tool);
    let command = state.calls.get(&item.id).and_then(|call| call.shell_command()).map(|command| exact(&command));
    match (item.ask.kind, &item.ask.change) {
        (ItemKind::Approval, Some(change)) => {
            let counts = format!("(+{} −{})", change.added, change.removed);
            format!("{agent} wants to write {} {}", exact(&change.path), shapes(&counts))
        }
        (ItemKind::Approval, None) if let Some(command) = command => format!("{agent} wants to run {command}"),
        (ItemKind::UnknownOutcome, _) if let Some(command) = command => {
            format!("{agent}'s command has an unknown outcome: {command}")
        }
        (ItemKind::Approval, None) => format!("{agent} wants to call {tool}"),
        (ItemKind::UnknownOutcome, _) => format!("{agent}'s call to {tool} has an unknown outcome"),
        (ItemKind::Question, _) if item.ask.form.is_some() => {
            format!("{tool} asks: {}", summary_line(&item.ask.reason, 300))
        }
        (ItemKind::Question, _) => format!("{agent} asks: {}", summary_line(&item.ask.reason, 300)),
        (ItemKind::HeldFailure, _) => format!("{agent} failed: {}", summary_line(&item.ask.reason, 300)),
    }
}

/// What a key does to an item; empty if nothing.
pub fn action_label(item: &InboxItem, state: &State, action: Action) -> Option<&'static str> {
    let [approve, deny, edit] = match item.ask.kind {
        _ if state.outages.contains_key(&item.id) => ["go on", "fail them", ""],
        ItemKind::Approval => ["approve", "deny", "edit"],
        ItemKind::UnknownOutcome => ["run again", "go on without", "supply result"],
        ItemKind::Question => ["", "decline", "answer"],
        ItemKind::HeldFailure => ["retry", "tell parent", "supply result"],
    };
    match action {
        Action::Approve => Some(approve),
        Action::Deny => Some(deny),
        Action::Edit => Some(edit),
        _ => None,
    }
}

/// Fetches an item of ordinary size ahead, so that it is whole in the first frame of the inbox.
pub fn prefetch(item: &InboxItem, cx: &Context) {
    let arguments = cx.state.calls.get(&item.id).map(|call| &call.arguments);
    let payloads =
        arguments.into_iter().chain(item.ask.change.as_ref().map(|change| &change.diff)).chain(&item.ask.form);
    payloads.filter(|payload| payload.bytes() <= MAX_PREFETCH_BYTES).for_each(|payload| _ = cx.whole_text(payload));
}

pub fn write(document: &mut Document, item: &InboxItem) {
    let cx = document.cx;
    if let Some((outage, tasks)) = cx.state.outages.get(&item.id) {
        document.field("Model", Tone::Strong, &*outage.model);
        document.field("Cause", Tone::Bad, exact(&outage.reason));
        document.heading("Held", &format!("{}; nothing of their work is lost", count(tasks.len(), "task")));
        return tasks.iter().for_each(|task| document.line([Tone::Plain.on(task_path(*task, &cx.state))]));
    }
    let Some(call) = cx.state.calls.get(&item.id) else { return };
    let ask = &item.ask;
    let runs_a_tool = matches!(ask.kind, ItemKind::Approval | ItemKind::UnknownOutcome);
    document.field("Agent", Tone::Plain, task_path(item.task, &cx.state));
    if runs_a_tool || ask.form.is_some() {
        document.field("Tool", Tone::Strong, exact(&call.tool));
    }
    let (label, tone) = match ask.kind {
        ItemKind::Approval => ("Why", Tone::Plain),
        ItemKind::UnknownOutcome => ("Outcome", Tone::Attention),
        ItemKind::Question => ("Question", Tone::Strong),
        ItemKind::HeldFailure => ("Cause", Tone::Bad),
    };
    document.field(label, tone, exact(&ask.reason));
    match ask.kind {
        ItemKind::Approval if ask.needs_person => {
            document.field("", Tone::Attention, "Only a person can approve this.")
        }
        ItemKind::UnknownOutcome => {
            document.field("", Tone::Plain, "It may have taken effect. Check before you run it again.");
        }
        _ => {}
    }

    let step = cx.state.tasks.get(&call.task).and_then(|task| task.step(call.step)).filter(|_| call.task == item.task);
    if let Some(node) = step.and_then(|step| step.node.as_ref()) {
        document.field("Node", Tone::Plain, format!("{}, of a flow", node.name));
    }
    let said = step.and_then(|step| step.reply.as_ref()).map(|reply| &reply.text).filter(|said| said.bytes() > 0);
    // A long speech must not push the call itself off the screen.
    let is_brief = |said: &&Payload| said.bytes() <= 240 && said.preview().trim().lines().count() <= 3;
    if let Some(said) = said {
        let words = if is_brief(&said) { said.preview().trim().to_owned() } else { summary_line(said.preview(), 140) };
        document.field("Said", Tone::Plain, exact(&words));
    }

    ask.form.iter().for_each(|schema| form::describe(document, schema));
    if let Some(change) = &ask.change {
        document.heading("Change", &format!("{}  +{} −{}", exact(&change.path), change.added, change.removed));
        document.payload(&change.diff, TextFormat::ExactDiff);
    }
    if runs_a_tool {
        document.heading("Arguments", if call.proposed.is_some() { "as the operator edited them" } else { "" });
        document.payload(&call.arguments, TextFormat::ExactJson);
    } else if let Some(task) = cx.state.tasks.get(&item.task) {
        document.heading("Its task", "");
        document.payload(&task.description, TextFormat::Prose(Tone::Plain));
    }
    if let Some(said) = said.filter(|said| !is_brief(said)) {
        document.heading("Said before the call", "");
        document.payload(said, TextFormat::Prose(Tone::Plain));
    }
}
