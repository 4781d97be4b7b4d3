//! What a command without the console says on stderr while runs go on, and when they stop.

use std::collections::BTreeSet;

use crate::{
    protocol::*,
    state::{InboxItem, ItemAnswer, State},
};

const MAX_FAILURES_LISTED: usize = 10;

/// One line about an event, which must already be applied to `state`.
///
/// `answered_by` names what will answer an item in place of the operator.
pub fn event_line(
    state: &State,
    event: &Event,
    answered_by: impl Fn(&InboxItem) -> Option<&'static str>,
) -> Option<String> {
    let (task, text) = match &event.kind {
        EventKind::TaskCreated(new) if state.is_follow_up(state.tasks.get(&new.task)?) => {
            (new.task, "takes a follow-up".into())
        }
        EventKind::TaskCreated(new) => (new.task, format!("takes: {}", summary_line(new.description.preview(), 100))),
        EventKind::TaskEnded { task, state, error, .. } => {
            (*task, error.as_ref().map_or_else(|| state.to_string(), |error| format!("{state}: {error}")))
        }
        EventKind::WorkerAssigned { task, worker } => (*task, format!("runs on {}", worker.as_ref()?)),
        EventKind::Retried { task, error, wait_ms, .. } => (*task, format!("tries again in {wait_ms} ms: {error}")),
        EventKind::InboxItemRaised { id, task, .. } => {
            let item = state.inbox.get(id)?;
            let label = answered_by(item).map_or("needs you".into(), |option| format!("{option} answers"));
            (*task, format!("{label}: {id} {}", describe_item(state, item)))
        }
        EventKind::Paused { task, reason, .. } => {
            (*task, reason.as_ref().map_or_else(|| "pauses".into(), |reason| format!("pauses at a {reason}")))
        }
        EventKind::BlockedByOutage { task, outage } => {
            (*task, format!("is held behind {}: {}", outage.id, outage.reason))
        }
        EventKind::LimitReached { task, reason } => {
            (*task, format!("warning: it {reason}, and finishes with what it has"))
        }
        EventKind::Compacted { task, compaction, usage } if usage.tokens() > 0 => {
            (*task, format!("compacts the steps before {}", compaction.keep_from))
        }
        EventKind::Warning { task: Some(task), text } => (*task, text.to_string()),
        EventKind::Warning { task: None, text } => return Some(text.replace('\n', " ")),
        EventKind::ArtifactPublished(artifact) => {
            (artifact.task, format!("publishes {} {}", artifact.id, artifact.name))
        }
        EventKind::CallEnded { call, output, .. } => {
            let call = state.calls.get(call).filter(|call| call.child.is_none())?;
            let detail = match call.latency() {
                Some(latency) if call.succeeded() => format!("{} ms", latency.as_millis()),
                _ => summary_line(output.text.preview(), 200),
            };
            (call.task, format!("{} {} {}: {detail}", call.id, call.tool, state.call_status(call)))
        }
        _ => return None,
    };
    Some(format!("{task} {}  {}", state.tasks.get(&task)?.agent, text.replace('\n', " ")))
}

/// An item in one line.
pub fn describe_item(state: &State, item: &InboxItem) -> String {
    let mut line = state.headline(item, |text| summary_line(text, 200));
    if matches!(item.ask.kind, ItemKind::Approval | ItemKind::UnknownOutcome)
        && item.ask.change.is_none()
        && let Some(call) = state.calls.get(&item.id).filter(|call| call.shell_command().is_none())
    {
        line += &format!(" {}", summary_line(call.arguments.preview(), 120));
    }
    if item.ask.kind == ItemKind::UnknownOutcome {
        line += &format!("; it may have taken effect: {}", item.ask.reason);
    } else if state.outages.contains_key(&item.id) || (item.ask.kind == ItemKind::Approval && item.ask.needs_person) {
        line += &format!(": {}", summary_line(&item.ask.reason, 300));
    }
    line
}

/// The commands that go on from where these runs have stopped.
pub fn next_steps(state: &State, runs: &[RunId], flightdeck: &str, is_parked: bool) -> Option<String> {
    let mut lines = Vec::new();
    for item in state.inbox.values().filter(|item| state.blocks_any(item, runs)) {
        let id = item.id;
        lines.push(escape_control_line(&format!(
            "{id} ({}) {} {}: {}",
            item.ask.kind,
            item.task,
            state.tasks[&item.task].agent,
            describe_item(state, item)
        )));
        for ItemAnswer { command, description, .. } in state.answers(item) {
            let text = if command == "answer" { " TEXT" } else { "" };
            lines.push(format!("    {flightdeck} {command} {id}{text}    # {description}"));
        }
    }
    let is_paused = |id: TaskId| state.tasks[&id].pause.is_some();
    for task in runs.iter().flat_map(|run| &state.runs[run].tasks).map(|id| &state.tasks[id]) {
        if is_paused(task.id) && !task.parent.is_some_and(is_paused) {
            lines.push(format!("{} {} is paused\n    {flightdeck} continue {}", task.id, task.agent, task.id));
        }
    }
    if is_parked {
        return Some(format!("\nParked; everything is saved.\n{}\nThen: {flightdeck} resume", lines.join("\n")));
    }
    (!lines.is_empty()).then(|| format!("\nStill in the inbox:\n{}", lines.join("\n")))
}

/// Lists the tasks that failed below a task which completed without them, and that no fork has replaced.
pub fn describe_failures_below(state: &State, root: TaskId, flightdeck: &str) -> Option<String> {
    let (mut below, mut unvisited) = (BTreeSet::new(), vec![root]);
    while let Some(id) = unvisited.pop() {
        let task = &state.tasks[&id];
        // A fork keeps the results of tasks that are still children of the task that it replaced.
        let delegated = task.calls().filter_map(|call| state.calls[&call].child);
        for child in delegated.chain(task.children.iter().copied()).map(|child| state.latest_fork(child)) {
            if below.insert(child) {
                unvisited.push(child);
            }
        }
    }
    below.retain(|id| state.tasks[id].has_failed());
    // What failed in an earlier turn of the conversation was reported then.
    if state.is_follow_up(&state.tasks[&root]) {
        below.retain(|id| *id > root);
    }
    let first = below.first()?;
    let mut text = format!("\n{root} completed, but {} below it failed:", pluralize(below.len(), "task"));
    for task in below.iter().take(MAX_FAILURES_LISTED).map(|id| &state.tasks[id]) {
        let error = task.end.as_ref().and_then(|end| end.error.as_deref()).unwrap_or_default();
        text += &format!("\n    {} {}: {}", task.id, task.agent, summary_line(error, 200));
    }
    if below.len() > MAX_FAILURES_LISTED {
        text += &format!("\n    and {} more", below.len() - MAX_FAILURES_LISTED);
    }
    Some(format!("{text}\nTo retry one: {flightdeck} fork {first}"))
}
