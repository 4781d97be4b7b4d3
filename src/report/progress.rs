//! What a command without the console says on stderr while runs go on, and when they stop.

use crate::{
    protocol::*,
    state::{InboxItem, State},
};

/// `state` has the event in it.
pub fn event_line(state: &State, event: &Event) -> Option<String> {
    let (task, text) = match &event.kind {
        EventKind::TaskCreated(new) => (new.task, format!("takes: {}", summary_line(new.description.preview(), 100))),
        EventKind::TaskEnded { task, state, error, .. } => {
            (*task, error.as_ref().map_or_else(|| state.to_string(), |error| format!("{state}: {error}")))
        }
        EventKind::WorkerAssigned { task, worker } => (*task, format!("runs on {}", worker.as_ref()?)),
        EventKind::Retried { task, error, wait_ms, .. } => (*task, format!("tries again in {wait_ms} ms: {error}")),
        EventKind::InboxItemRaised { id, task, .. } => {
            (*task, format!("needs you: {id} {}", describe_item(state, state.inbox.get(id)?)))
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
        EventKind::CallEnded { call, state: ending, output } => {
            let call = state.calls.get(call).filter(|call| call.child.is_none())?;
            let detail = match call.latency().filter(|_| call.succeeded()) {
                Some(latency) => format!("{} ms", latency.as_millis()),
                None => summary_line(output.text.preview(), 200),
            };
            (call.task, format!("{} {} {ending}: {detail}", call.id, call.tool))
        }
        _ => return None,
    };
    Some(format!("{task} {}  {}", state.tasks.get(&task)?.agent, text.replace('\n', " ")))
}

/// An item in one line.
pub fn describe_item(state: &State, item: &InboxItem) -> String {
    let call = state.calls.get(&item.id).map(|call| match &item.ask.change {
        Some(change) => format!("{} {} (+{} -{})", call.tool, change.path, change.added, change.removed),
        None if let Some(command) = call.shell_command() => format!("{} {}", call.tool, summary_line(&command, 200)),
        None => format!("{} {}", call.tool, summary_line(call.arguments.preview(), 120)),
    });
    match (item.ask.kind, call) {
        (ItemKind::Approval, Some(call)) => call,
        (ItemKind::UnknownOutcome, Some(call)) => format!("{call} may have taken effect: {}", item.ask.reason),
        (ItemKind::Question, _) => format!("asks: {}", summary_line(&item.ask.reason, 300)),
        _ => format!("failed: {}", summary_line(&item.ask.reason, 300)),
    }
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
        let choices: &[(&str, &str, &str)] = match item.ask.kind {
            ItemKind::Approval => &[("approve", "", "run it"), ("deny", "", "refuse it")],
            ItemKind::UnknownOutcome => &[
                ("approve", "", "run it again"),
                ("deny", "", "go on without"),
                ("answer", " TEXT", "supply its result"),
            ],
            ItemKind::Question => &[("answer", " TEXT", "answer it"), ("deny", "", "decline")],
            ItemKind::HeldFailure if state.outages.contains_key(&id) => {
                &[("approve", "", "let every held task go on"), ("deny", "", "fail them")]
            }
            ItemKind::HeldFailure => &[
                ("approve", "", "retry it"),
                ("deny", "", "tell its parent"),
                ("answer", " TEXT", "supply its result"),
            ],
        };
        lines.extend(
            choices.iter().map(|(verb, more, meaning)| format!("    {flightdeck} {verb} {id}{more}    # {meaning}")),
        );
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
