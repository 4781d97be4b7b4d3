//! Tells of the tasks that failed below a task which completed without them.

use std::collections::BTreeSet;

use crate::{protocol::*, state::State};

const MAX_LISTED: usize = 10;

/// `None` if none failed. A failure that a fork has replaced does not count.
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
    below.retain(|id| matches!(state.tasks[id].state(), TaskState::Failed | TaskState::Rejected));
    // What failed in an earlier turn of the conversation was reported then.
    if state.is_follow_up(&state.tasks[&root]) {
        below.retain(|id| *id > root);
    }
    let first = below.first()?;
    let mut text = format!("\n{root} completed, but {} below it failed:", pluralize(below.len(), "task"));
    for task in below.iter().take(MAX_LISTED).map(|id| &state.tasks[id]) {
        let error = task.end.as_ref().and_then(|end| end.error.as_deref()).unwrap_or_default();
        text += &format!("\n    {} {}: {}", task.id, task.agent, summary_line(error, 200));
    }
    if below.len() > MAX_LISTED {
        text += &format!("\n    and {} more", below.len() - MAX_LISTED);
    }
    Some(format!("{text}\nTo retry one: {flightdeck} fork {first}"))
}
