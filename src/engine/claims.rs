//! Work that is on offer to a group of agents, and goes to one of them when one is free and its keys are.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
    sync::Arc,
};

use serde::Deserialize;
use serde_json::Value;

use super::{Engine, Result, refuse};
use crate::{
    executor::ToolOutput,
    protocol::*,
    state::{Call, Task},
};

#[derive(Deserialize)]
struct Work {
    description: String,
    input: Option<Value>,
}

impl Engine {
    pub(super) fn offer(&mut self, call: CallId, mut claim: WorkItem) -> Result {
        let task = self.state.calls[&call].task;
        // With no task waiting for keys while it holds some, none can wait in a circle.
        if let Some(holder) =
            self.state.ancestors(task).find(|above| !claim.keys.is_empty() && !self.keys_of(above).is_empty())
        {
            return refuse(format!(
                "Not run: {} above it holds keys already, and waiting for more could deadlock.",
                holder.id
            ));
        }
        claim.keys = claim.keys.iter().map(|key| crate::config::normalise(key)).collect();
        claim.priority = claim.priority.saturating_add(self.state.tasks[&task].priority);
        self.emit(task, EventKind::WorkQueued { call, claim: Arc::new(claim) });
        Ok(())
    }

    fn keys_of(&self, task: &Task) -> &[String] {
        task.call.and_then(|call| self.state.calls[&call].work_item.as_deref()).map_or(&[], |claim| &claim.keys)
    }

    fn claims(&self) -> impl Iterator<Item = (&Call, &Arc<WorkItem>)> {
        self.state
            .work_queue
            .iter()
            .map(|id| &self.state.calls[id])
            .filter_map(|call| Some((call, call.work_item.as_ref()?)))
    }

    /// A fork of an item that had ended waits for whoever has taken its keys since.
    pub(super) fn waits_for_keys(&self, task: &Task) -> bool {
        let (keys, Some(own)) = (self.keys_of(task), task.call.filter(|_| task.fork.is_some())) else { return false };
        let is_earlier = |other: &Call| {
            other.id != own && other.child.is_some() && other.started_seq < self.state.calls[&own].started_seq
        };
        !keys.is_empty()
            && !self.seats.contains_key(&task.id)
            && self.claims().any(|(other, claim)| is_earlier(other) && claim.keys.iter().any(|key| keys.contains(key)))
    }

    /// Gives each offer that can go now to its freest agent: higher priority first, then older. False if nothing changed.
    pub(super) fn place_offers(&mut self) -> bool {
        if !std::mem::take(&mut self.offers_changed)
            || self.state.work_queue.is_empty()
            || self.journal.error().is_some()
        {
            return false;
        }
        let (taken, mut open): (Vec<_>, Vec<_>) = self
            .claims()
            .map(|(call, claim)| (call.id, call.child, claim.clone()))
            .partition(|(_, child, _)| child.is_some());
        self.awake
            .extend(taken.iter().filter_map(|(_, child, _)| *child).filter(|child| !self.seats.contains_key(child)));
        let mut held: HashSet<String> = taken.iter().flat_map(|(_, _, claim)| claim.keys.clone()).collect();
        let mut load: HashMap<Text, usize> = HashMap::new();
        self.state
            .tasks
            .values()
            .filter(|task| task.is_live())
            .for_each(|task| *load.entry(task.agent.clone()).or_default() += 1);

        open.sort_by_key(|(call, _, claim)| (Reverse(claim.priority), *call));
        for (call, _, claim) in open {
            let owner = &self.state.tasks[&self.state.calls[&call].task];
            let may_go = self.activity.drives(owner.run)
                && !self.halted.contains(&owner.id)
                && owner.may_start_calls_of(self.state.calls[&call].step);
            // The tasks above it only wait for it, so they keep no agent from it.
            let spare = |name: &&String| {
                let waiting = self.state.ancestors(owner.id).filter(|above| *above.agent == **name).count();
                let capacity = self.cluster.agents.get(*name).map_or(0, |agent| self.capacity(agent));
                (capacity + waiting).saturating_sub(load.get(name.as_str()).copied().unwrap_or(0))
            };
            let freest = claim.agents.iter().rev().max_by_key(spare).filter(|name| spare(name) > 0);
            if let Some(agent) = freest.filter(|_| may_go && !claim.keys.iter().any(|key| held.contains(key))) {
                held.extend(claim.keys.iter().cloned());
                *load.entry(agent.as_str().into()).or_default() += 1;
                if let Err(refusal) = self.hand_over(call, agent, claim.priority) {
                    self.finish_call(call, ToolOutput::error(refusal.to_string()));
                }
            }
        }
        true
    }

    fn hand_over(&mut self, call: CallId, agent: &str, priority: i32) -> Result {
        let arguments = self.journal.json(&self.state.calls[&call].arguments)?;
        let Work { description, input } =
            serde_json::from_value(arguments).or_else(|error| refuse(error.to_string()))?;
        let child = self.start_child(call, agent, &description, input)?;
        if self.state.tasks[&child].priority != priority {
            self.emit(child, EventKind::Prioritised { task: child, priority });
        }
        Ok(())
    }

    /// Whether the run has work on offer that no agent has taken yet.
    pub(super) fn has_open_offers(&self, run: RunId) -> bool {
        self.claims().any(|(call, _)| call.child.is_none() && self.state.tasks[&call.task].run == run)
    }

    pub(super) fn prioritise(&mut self, what: QueueEntry, priority: i32) -> Result<String> {
        match what {
            QueueEntry::Task(id) => {
                self.recall_live(id)?;
                self.state.subtree(id).into_iter().for_each(|task| self.leave_queue(task));
                self.emit(id, EventKind::Prioritised { task: id, priority });
            }
            QueueEntry::Call(id) => {
                let Some((call, claim)) = self.claims().find(|(call, _)| call.id == id && call.child.is_none()) else {
                    return refuse(format!("{id} is not an item that waits for a free agent"));
                };
                self.emit(
                    call.task,
                    EventKind::WorkQueued { call: id, claim: Arc::new(WorkItem { priority, ..(**claim).clone() }) },
                );
            }
        }
        Ok(format!("{what} has priority {priority}; higher goes first."))
    }
}
