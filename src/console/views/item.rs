//! Shows one inbox item in full.

use super::changes::proposal_of;
use crate::console::{dialogs::form, prelude::*};

const MAX_PREFETCH_BYTES: u64 = 256 << 10;

/// The hint for a key that answers the item. It is empty if the item does not accept that answer.
pub fn action_label(item: &InboxItem, state: &State, action: Action) -> Option<&'static str> {
    let command = match action {
        Action::Edit if item.ask.kind == ItemKind::Approval => {
            let is_external = state.calls.get(&item.id).is_some_and(|call| call.external.is_some());
            return Some(if is_external { "" } else { "edit" });
        }
        Action::Rule if item.ask.needs_person || item.ask.kind != ItemKind::Approval => return Some(""),
        Action::Edit => "answer",
        Action::Approve => "approve",
        Action::Deny => "deny",
        _ => return None,
    };
    Some(state.answers(item).iter().find(|answer| answer.command == command).map_or("", |answer| answer.label))
}

/// Fetches an item of ordinary size ahead, so that it is whole in the first frame of the inbox.
pub fn prefetch(item: &InboxItem, cx: &Context) {
    let arguments = cx.store.calls.get(&item.id).map(|call| &call.arguments);
    let payloads =
        arguments.into_iter().chain(item.ask.change.as_ref().map(|change| &change.diff)).chain(&item.ask.form);
    for payload in payloads.filter(|payload| payload.bytes() <= MAX_PREFETCH_BYTES) {
        cx.whole_text(payload);
    }
}

/// For a panel under the item's headline: a change to a file starts with its diff, since there is little room.
pub fn write_brief(document: &mut Document, item: &InboxItem) {
    match (&item.ask.change, document.cx.store.calls.get(&item.id), item.ask.kind) {
        (_, Some(_), ItemKind::Question) if item.ask.form.is_none() => {
            // The headline has room for only a short question.
            if width_of(&exact(&item.ask.reason)) > 40 || item.ask.reason.contains('\n') {
                document.text(Tone::Strong, exact(&item.ask.reason));
            } else {
                document.line([]);
            }
        }
        (_, Some(call), ItemKind::Approval) if let Some(changes) = &call.changes => proposal(document, changes),
        (Some(change), Some(call), ItemKind::Approval) => {
            document.text(Tone::Dim, exact(&item.ask.reason));
            document.payload(&change.diff, TextFormat::ExactDiff);
            document.heading("Arguments", &exact(&call.tool));
            document.payload(&call.arguments, TextFormat::ExactJson);
        }
        _ => write(document, item),
    }
}

fn proposal(document: &mut Document, changes: &ProposedChanges) {
    if let Some(check) = &changes.check {
        let (tone, outcome) = if check.passed { (Tone::Good, "passed") } else { (Tone::Bad, "failed") };
        document.field("Check", tone, format!("{outcome}: {}", exact(&check.command)));
    }
    let files = count(changes.paths.len(), "file");
    document.heading("Changes", &format!("{files}  +{} −{}", changes.added, changes.removed));
    document.payload(&changes.patch, TextFormat::ExactDiff);
}

pub fn write(document: &mut Document, item: &InboxItem) {
    let cx = document.cx;
    if let Some(deadline) = cx.store.deadline(item, &cx.cluster) {
        document.field("Deadline", Tone::Attention, format!("It is denied at {}.", cx.date_and_time(deadline)));
    }
    if let Some((outage, tasks)) = cx.store.outages.get(&item.id) {
        match outage.budget {
            Some(period) => document.field("Budget", Tone::Strong, period.to_string()),
            None => document.field("Model", Tone::Strong, &*outage.model),
        }
        document.field("Cause", Tone::Bad, exact(&outage.reason));
        document.heading("Held", &format!("{}; none of their work is lost", count(tasks.len(), "task")));
        for task in tasks {
            document.line([Tone::Plain.on(task_path(*task, &cx.store))]);
        }
        return;
    }
    document.field("Agent", Tone::Plain, task_path(item.task, &cx.store));
    let Some(call) = cx.store.calls.get(&item.id) else {
        return document.field("Cause", Tone::Bad, exact(&item.ask.reason));
    };
    let ask = &item.ask;
    let runs_a_tool = matches!(ask.kind, ItemKind::Approval | ItemKind::UnknownOutcome);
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
    if ask.kind == ItemKind::Approval && ask.needs_person {
        document.field("", Tone::Attention, "Only a person can approve this.");
    } else if ask.kind == ItemKind::UnknownOutcome {
        document.field("", Tone::Plain, "It may have taken effect. Check before you run it again.");
    }

    let step = cx.store.tasks.get(&item.task).filter(|task| task.id == call.task).and_then(|task| task.step(call.step));
    if let Some(node) = step.and_then(|step| step.node.as_ref()) {
        document.field("Flow node", Tone::Plain, &*node.name);
    }
    let said = step.and_then(|step| step.reply.as_ref()).map(|reply| &reply.text).filter(|said| said.bytes() > 0);
    // A long reply must not push the call itself off the screen.
    let is_brief = |said: &&Payload| said.bytes() <= 240 && said.preview().trim().lines().count() <= 3;
    if let Some(said) = said {
        let words = if is_brief(&said) { said.preview().trim().to_owned() } else { summary_line(said.preview(), 140) };
        document.field("Said", Tone::Plain, exact(&words));
    }

    if let Some(schema) = &ask.form {
        form::describe(document, schema);
    }
    if let Some(changes) = proposal_of(item, &cx.store) {
        proposal(document, changes);
    } else if let Some(change) = &ask.change {
        document.heading("Change", &format!("{}  +{} −{}", exact(&change.path), change.added, change.removed));
        document.payload(&change.diff, TextFormat::ExactDiff);
    }
    if runs_a_tool && call.changes.is_none() {
        document.heading("Arguments", if call.proposed.is_some() { "as the operator edited them" } else { "" });
        document.payload(&call.arguments, TextFormat::ExactJson);
    } else if let Some(task) = cx.store.tasks.get(&item.task) {
        document.heading("Its task", "");
        document.prose(&task.description);
    }
    if let Some(said) = said.filter(|said| !is_brief(said)) {
        document.heading("Said before the call", "");
        document.prose(said);
    }
}
