//! A flow's steps: beginning the nodes that its driver asks for, and answering those that have run before.

use std::collections::{BTreeSet, HashMap, VecDeque};

use super::{Engine, Result};
use crate::{
    gate::sanitize_arguments,
    protocol::{driver::*, *},
    state::{State, Task},
};

#[derive(Default)]
pub struct Nodes {
    earlier: Earlier,
    unbegun: VecDeque<NodeCall>,
    /// Calls whose results the driver waits for, and those of them that have ended.
    awaited: HashMap<CallId, Text>,
    ended: Vec<CallId>,
    /// How the driver says that the task ends, once its calls have.
    conclusion: Option<Result<String, String>>,
}

/// The calls that began before this driver did. Each answers one node; asking for that node again is a retry.
#[derive(Default)]
struct Earlier {
    unused: BTreeSet<CallId>,
    by_name: HashMap<Text, CallId>,
    by_call: HashMap<(Text, Hash), VecDeque<CallId>>,
}

impl Earlier {
    /// The flow's file may have been edited meanwhile. A node is known by its name, and one that is new by what it
    /// calls, in case it was only renamed. An item's index may have shifted, so it is known only by what it calls.
    fn take(&mut self, node: &NodeCall) -> Option<CallId> {
        if self.unused.is_empty() {
            return None;
        }
        let named = self.by_name.get(&node.name).copied().filter(|call| self.unused.contains(call));
        let alike = self
            .by_call
            .entry((node.tool.as_str().into(), Hash::of(node.arguments.to_string().as_bytes())))
            .or_default();
        let own = named.filter(|call| !node.name.ends_with(']') || alike.contains(call));
        let call = own.or_else(|| std::iter::from_fn(|| alike.pop_front()).find(|call| self.unused.contains(call)))?;
        self.unused.take(&call)
    }
}

impl Nodes {
    pub fn of(state: &State, task: &Task) -> Self {
        let begun = task.steps.iter().filter_map(|step| Some((step.node.as_ref()?.name.clone(), *step.calls.first()?)));
        // Of a node that was retried, only the last attempt counts.
        let by_name: HashMap<Text, CallId> = begun.collect();
        let mut earlier = Earlier { unused: by_name.values().copied().collect(), by_name, by_call: HashMap::new() };
        for call in earlier.unused.iter().map(|call| &state.calls[call]) {
            earlier
                .by_call
                .entry((call.tool.clone(), call.proposed.as_ref().unwrap_or(&call.arguments).hash()))
                .or_default()
                .push_back(call.id);
        }
        Self { earlier, ..Self::default() }
    }

    pub fn has_unbegun(&self) -> bool {
        !self.unbegun.is_empty()
    }

    pub fn conclude(&mut self, outcome: Result<String, String>) {
        self.conclusion = Some(outcome);
    }

    pub fn call_ended(&mut self, call: CallId) {
        if self.awaited.contains_key(&call) {
            self.ended.push(call);
        }
    }
}

impl Engine {
    /// Empty for a task that no flow in the cluster file drives.
    pub(super) fn flow_outline(&mut self, id: TaskId) -> Result<Vec<NodeOutline>> {
        self.recall(id)?;
        let task = &self.state.tasks[&id];
        Ok(
            match self
                .cluster
                .agents
                .get(&*task.agent)
                .and_then(|agent| agent.flow.as_ref())
                .filter(|_| task.driver == DriverKind::Flow)
            {
                Some(flow) if flow.agenda_agents.is_empty() => flow.outline(),
                Some(flow) => flow
                    .for_agenda(&self.journal.text(&task.description)?)
                    .map(|agenda| agenda.outline())
                    .unwrap_or_default(),
                None => Vec::new(),
            },
        )
    }

    pub(super) fn on_nodes(&mut self, id: TaskId, asked: Vec<NodeCall>) {
        let Some(seat) = self.seats.get_mut(&id) else { return };
        let (task, nodes) = (&self.state.tasks[&id], &mut seat.nodes);
        for node in asked {
            let Some(call) = nodes.earlier.take(&node) else {
                nodes.unbegun.push_back(node);
                continue;
            };
            nodes.awaited.insert(call, node.name);
            if self.state.result_for(task, &self.state.calls[&call]).is_some() {
                nodes.ended.push(call);
            }
        }
    }

    pub(super) fn begin_nodes(&mut self, id: TaskId) {
        while self.state.tasks[&id].may_begin_step()
            && let Some(node) = self.seats.get_mut(&id).and_then(|seat| seat.nodes.unbegun.pop_front())
        {
            let admitted = sanitize_arguments(node.arguments, &self.secrets);
            let call = NewCall { undoes: node.undoes, ..self.new_call(&node.tool, &admitted.arguments) };
            let call_id = call.id;
            self.seats.entry(id).and_modify(|seat| _ = seat.nodes.awaited.insert(call_id, node.name.clone()));
            self.emit(id, EventKind::NodeBegun { task: id, node: node.name, needs: node.needs, call });
            self.break_at_calls(id, &[call_id]);
            if let Some(fault) = admitted.error {
                self.refuse_arguments(call_id, &fault);
            }
        }
    }

    /// Answers a waiting driver with the nodes that have ended, or ends the task as the driver has concluded.
    pub(super) fn deliver_node_results(&mut self, id: TaskId) -> Result {
        let task = &self.state.tasks[&id];
        let Some(seat) = self.seats.get_mut(&id).filter(|seat| seat.is_listening()) else { return Ok(()) };
        match seat.nodes.conclusion.take_if(|_| task.open.is_empty()) {
            Some(Ok(result)) => match self.shape_flow_result(task, result) {
                Ok(result) => {
                    let result = self.take_in(&result);
                    self.complete(id, result);
                }
                Err(fault) => self.fail(id, FailureCode::Output, &fault),
            },
            Some(Err(error)) if task.driver == DriverKind::Model => self.fail(id, FailureCode::Model, &error),
            Some(Err(error)) => self.fail(id, FailureCode::Call, &error),
            None if seat.nodes.ended.is_empty() => {}
            None => {
                let mut results = Vec::new();
                for call in std::mem::take(&mut seat.nodes.ended) {
                    let name = seat.nodes.awaited.remove(&call);
                    let Some((name, (output, failed))) =
                        name.zip(self.state.result_for(task, &self.state.calls[&call]))
                    else {
                        continue;
                    };
                    let structured = output.structured.as_ref().map(|json| self.journal.text(json)).transpose()?;
                    let whole = self.state.whole_result(&output);
                    let refused = failed && !may_retry(&self.state, call);
                    results.push(NodeResult {
                        name,
                        call,
                        refused,
                        ok: !failed,
                        text: self.journal.text(whole)?,
                        structured,
                    });
                }
                seat.answer(DriverInstruction::Results(results));
            }
        }
        Ok(())
    }
}

/// Not what a person denied or canceled, and not a task that wrote before it failed: a new one would write again.
fn may_retry(state: &State, id: CallId) -> bool {
    let call = &state.calls[&id];
    let only_failed = call.child.is_none_or(|child| state.tasks[&child].state() == TaskState::Failed);
    call.state() == CallState::Error
        && only_failed
        && !state.calls_under([id]).iter().any(|below| state.calls[below].has_effect())
}
