//! Work that is queued for a group of agents. It goes to one of them when one is free and no other task holds its keys.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
    sync::Arc,
};

use serde::Deserialize;
use serde_json::Value;

use crate::{
    config::normalise,
    engine::{Context, Result, call::results::finish_call, refuse, task::create::start_child},
    executor::ToolOutput,
    protocol::*,
    state::{Call, State, Task},
};

#[derive(Deserialize)]
struct QueuedTask {
    description: String,
    input: Option<Value>,
}

pub fn enqueue(cx: &mut Context, call: CallId, mut item: WorkItem) -> Result {
    let task = cx.state.calls[&call].task;
    // If no task waits for keys while it holds some, none can wait in a circle.
    if !item.keys.is_empty()
        && let Some(holder) = cx.state.ancestors(task).find(|above| !keys_of(&cx.state, above).is_empty())
    {
        let holder = holder.id;
        return refuse(format!("Not run: {holder} above it holds keys already, and waiting for more could deadlock."));
    }
    item.keys = item.keys.iter().map(|key| normalise(key)).collect();
    item.priority = item.priority.saturating_add(cx.state.tasks[&task].priority);
    cx.emit(task, EventKind::WorkQueued { call, claim: Arc::new(item) });
    Ok(())
}

fn keys_of<'a>(state: &'a State, task: &Task) -> &'a [String] {
    task.call.and_then(|call| state.calls[&call].work_item.as_deref()).map_or(&[], |item| &item.keys)
}

fn items(state: &State) -> impl Iterator<Item = (&Call, &Arc<WorkItem>)> {
    state.work_queue.iter().map(|id| &state.calls[id]).filter_map(|call| Some((call, call.work_item.as_ref()?)))
}

/// A fork of an item that had ended must wait for whoever has taken its keys since.
pub fn waits_for_keys(state: &State, task: &Task) -> bool {
    let keys = keys_of(state, task);
    let Some(own) = task.call.map(|call| &state.calls[&call]) else { return false };
    let holds_a_key = |(other, item): (&Call, &Arc<WorkItem>)| {
        other.child.is_some() && other.started_seq < own.started_seq && item.keys.iter().any(|key| keys.contains(key))
    };
    task.fork.is_some() && !keys.is_empty() && items(state).any(holds_a_key)
}

/// Gives each item that can go now to its freest agent: higher priority first, then older.
pub(super) fn assign(cx: &mut Context, may_go_on: &dyn Fn(&Task) -> bool, host_count: &dyn Fn(&str) -> usize) {
    let (mut held_keys, mut unassigned) = (HashSet::new(), Vec::new());
    for (call, item) in items(&cx.state) {
        let Some(child) = call.child else {
            unassigned.push((call.id, item.clone()));
            continue;
        };
        held_keys.extend(item.keys.iter().cloned());
        if cx.state.tasks[&child].fork.is_some() {
            cx.outbox.woken.push_back(child);
        }
    }
    let mut load: HashMap<Text, usize> = HashMap::new();
    for task in cx.state.tasks.values().filter(|task| task.is_live()) {
        *load.entry(task.agent.clone()).or_default() += 1;
    }
    unassigned.sort_by_key(|(call, item)| (Reverse(item.priority), *call));
    for (call, item) in unassigned {
        let owner = &cx.state.tasks[&cx.state.calls[&call].task];
        let is_blocked = item.keys.iter().any(|key| held_keys.contains(key));
        if is_blocked || !may_go_on(owner) || !owner.may_start_calls_of(cx.state.calls[&call].step) {
            continue;
        }
        let room = |name: &&String| {
            // The tasks above the item only wait for it, so they take no room from it.
            let waiting = cx.state.ancestors(owner.id).filter(|above| *above.agent == **name).count();
            let capacity = cx.cluster.agents.get(*name).map_or(0, |agent| agent.capacity(host_count(name)));
            (capacity + waiting).saturating_sub(load.get(name.as_str()).copied().unwrap_or(0))
        };
        let Some(agent) = item.agents.iter().rev().max_by_key(room).filter(|name| room(name) > 0) else { continue };
        held_keys.extend(item.keys.iter().cloned());
        *load.entry(agent.as_str().into()).or_default() += 1;
        if let Err(error) = start_item(cx, call, agent, item.priority) {
            finish_call(cx, call, ToolOutput::error(error.to_string()));
        }
    }
}

fn start_item(cx: &mut Context, call: CallId, agent: &str, priority: i32) -> Result {
    let call = &cx.state.calls[&call];
    let (id, arguments) = (call.id, cx.journal.json(&call.arguments)?);
    let parent = cx.agent(&cx.state.tasks[&call.task].agent)?;
    let QueuedTask { description, input } =
        serde_json::from_value(arguments).or_else(|error| refuse(error.to_string()))?;
    let child = start_child(cx, &parent, id, agent, &description, input)?;
    if cx.state.tasks[&child].priority != priority {
        cx.emit(child, EventKind::Prioritised { task: child, priority });
    }
    Ok(())
}

pub(super) fn has_unassigned_work(state: &State, run: RunId) -> bool {
    items(state).any(|(call, _)| call.child.is_none() && state.tasks[&call.task].run == run)
}

pub fn prioritise(cx: &mut Context, entry: QueueEntry, priority: i32) -> Result<String> {
    match entry {
        QueueEntry::Task(id) => {
            cx.load_live_task(id)?;
            cx.emit(id, EventKind::Prioritised { task: id, priority });
        }
        QueueEntry::Call(id) => {
            let Some((call, item)) = items(&cx.state).find(|(call, _)| call.id == id && call.child.is_none()) else {
                return refuse(format!("{id} is not an item that waits for a free agent"));
            };
            let (task, claim) = (call.task, Arc::new(WorkItem { priority, ..WorkItem::clone(item) }));
            cx.emit(task, EventKind::WorkQueued { call: id, claim });
        }
    }
    Ok(format!("{entry} has priority {priority}; higher goes first."))
}
