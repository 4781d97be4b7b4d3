//! The steps of a driver that asks for calls by name, as a flow does. A call that has run before is answered from the journal.

use std::collections::{BTreeSet, HashMap, VecDeque};

use super::{final_answer::validate_output, new_call};
use crate::{
    drivers::flow::skill_flow,
    engine::{
        Context, Result,
        call::results::refuse_arguments,
        scheduler::pause,
        task::{TaskRuntime, end},
    },
    gate::sanitize_arguments,
    protocol::{driver::*, *},
    state::{State, Task},
};

/// A driver's result, or its error with the class of that error if it is a model's.
type Conclusion = Result<String, (String, Option<ModelErrorClass>)>;

#[derive(Default)]
pub struct Nodes {
    earlier: EarlierCalls,
    /// Nodes that the driver has asked for, and that have not begun.
    pending: VecDeque<NodeCall>,
    /// Calls whose results the driver waits for, with the names of their nodes.
    awaited: HashMap<CallId, Text>,
    /// Those of them that have ended.
    ended: Vec<CallId>,
    /// How the driver says that the task ends, once its calls have.
    pub conclusion: Option<Conclusion>,
}

/// The calls that began before this driver did. Each answers one node; asking for that node again is a retry.
#[derive(Default)]
struct EarlierCalls {
    unused: BTreeSet<CallId>,
    by_name: HashMap<Text, CallId>,
    by_call: HashMap<(Text, Hash), VecDeque<CallId>>,
}

impl EarlierCalls {
    /// The flow's file may have been edited meanwhile. A node is known by its name, and one that is new by what it
    /// calls, in case it was only renamed. An item's index may have shifted, so it is known only by what it calls.
    fn take(&mut self, node: &NodeCall) -> Option<CallId> {
        if self.unused.is_empty() {
            return None;
        }
        let key = (node.tool.as_str().into(), Hash::of(node.arguments.to_string().as_bytes()));
        let alike = self.by_call.entry(key).or_default();
        if let Some(named) = self.by_name.get(&node.name)
            && (!node.name.ends_with(']') || alike.contains(named))
            && self.unused.remove(named)
        {
            return Some(*named);
        }
        while let Some(call) = alike.pop_front() {
            if self.unused.remove(&call) {
                return Some(call);
            }
        }
        None
    }
}

impl Nodes {
    pub fn new(state: &State, task: &Task) -> Self {
        let begun = task.steps.iter().filter_map(|step| Some((step.node.as_ref()?.name.clone(), *step.calls.first()?)));
        // Of a node that was retried, only the last attempt counts.
        let by_name: HashMap<Text, CallId> = begun.collect();
        let mut earlier =
            EarlierCalls { unused: by_name.values().copied().collect(), by_name, by_call: HashMap::new() };
        for call in earlier.unused.iter().map(|call| &state.calls[call]) {
            let key = (call.tool.clone(), call.proposed.as_ref().unwrap_or(&call.arguments).hash());
            earlier.by_call.entry(key).or_default().push_back(call.id);
        }
        Self { earlier, ..Self::default() }
    }

    pub fn has_pending(&self) -> bool {
        !self.pending.is_empty()
    }

    pub fn on_call_ended(&mut self, call: CallId) {
        if self.awaited.contains_key(&call) {
            self.ended.push(call);
        }
    }

    pub fn on_requested(&mut self, state: &State, id: TaskId, requested: Vec<NodeCall>) {
        for node in requested {
            let Some(call) = self.earlier.take(&node) else {
                self.pending.push_back(node);
                continue;
            };
            self.awaited.insert(call, node.name);
            if state.result_for(&state.tasks[&id], &state.calls[&call]).is_some() {
                self.ended.push(call);
            }
        }
    }
}

pub fn begin_nodes(cx: &mut Context, runtime: &mut TaskRuntime, id: TaskId) {
    while cx.state.tasks[&id].may_begin_step()
        && let Some(node) = runtime.nodes.pending.pop_front()
    {
        let sanitized = sanitize_arguments(node.arguments, &cx.secrets);
        let call = NewCall { undoes: node.undoes, ..new_call(cx, &node.tool, &sanitized.arguments) };
        let call_id = call.id;
        runtime.nodes.awaited.insert(call_id, node.name.clone());
        cx.emit(id, EventKind::NodeBegun { task: id, node: node.name, needs: node.needs, call });
        pause::break_at_calls(cx, id, &[call_id]);
        if let Some(error) = sanitized.error {
            refuse_arguments(cx, call_id, &error);
        }
    }
}

/// Answers a waiting driver with the nodes that have ended, or ends the task as the driver has concluded.
pub fn deliver_results(cx: &mut Context, runtime: &mut TaskRuntime, id: TaskId) -> Result {
    let task = &cx.state.tasks[&id];
    if !runtime.awaits_instruction() {
        return Ok(());
    }
    if let Some(conclusion) = runtime.nodes.conclusion.take_if(|_| task.open.is_empty()) {
        conclude(cx, runtime, id, conclusion);
        return Ok(());
    }
    let mut results = Vec::new();
    for call in std::mem::take(&mut runtime.nodes.ended) {
        let Some(name) = runtime.nodes.awaited.remove(&call) else { continue };
        let Some((output, failed)) = cx.state.result_for(task, &cx.state.calls[&call]) else { continue };
        let structured = output.structured.as_ref().map(|json| cx.journal.text(json)).transpose()?;
        let text = cx.journal.text(cx.state.whole_result(&output))?;
        let refused = failed && !may_retry(&cx.state, call);
        results.push(NodeResult { name, call, refused, ok: !failed, text, structured });
    }
    if !results.is_empty() {
        runtime.instruct(DriverInstruction::Results(results));
    }
    Ok(())
}

fn conclude(cx: &mut Context, runtime: &TaskRuntime, id: TaskId, conclusion: Conclusion) {
    let task = &cx.state.tasks[&id];
    match conclusion.map(|result| validate_result(runtime, task, result)) {
        Ok(Ok(result)) => {
            let result = cx.store_redacted(&result);
            end::complete(cx, id, result);
        }
        Ok(Err(error)) => end::fail(cx, id, FailureCode::Output, &error),
        Err((error, class)) => {
            let code = if task.driver.capabilities().uses_model { FailureCode::Model } else { FailureCode::Call };
            let is_transient = class.is_some_and(|class| class.transient);
            end::fail_with_cause(cx, id, code, &error, is_transient.then_some(EndCause::TransientError));
        }
    }
}

/// Holds a result to the output schema of its skill or its agent.
fn validate_result(runtime: &TaskRuntime, task: &Task, result: String) -> Result<String, String> {
    if let Some((_, skill)) = runtime.prepared(&task.agent).and_then(|prepared| skill_flow(task, &prepared.tools)) {
        if let Some(typed) = &skill.typed {
            typed.check_output(&result)?;
        }
    } else if task.driver.capabilities().is_agents_own && runtime.agent.has_json_output() {
        return validate_output(&runtime.agent, &result)
            .map_err(|error| format!("its result does not fit `output_schema`: {error}"));
    }
    Ok(result)
}

/// A call that a person denied or canceled is not retried. Nor is a task that wrote before it failed, since a new one
/// would write again.
fn may_retry(state: &State, id: CallId) -> bool {
    let call = &state.calls[&id];
    let has_only_failed = call.child.is_none_or(|child| state.tasks[&child].state() == TaskState::Failed);
    call.state() == CallState::Error
        && has_only_failed
        && !state.calls_under([id]).iter().any(|below| state.calls[below].has_effect())
}

/// Empty for a task that no flow in the cluster file drives.
pub fn flow_outline(cx: &mut Context, id: TaskId) -> Result<Vec<NodeOutline>> {
    cx.load_task(id)?;
    let task = &cx.state.tasks[&id];
    let agent = cx.cluster.agents.get(&*task.agent).filter(|agent| agent.driver() == task.driver);
    let Some(flow) = agent.and_then(|agent| agent.flow.as_ref()) else { return Ok(Vec::new()) };
    if flow.agenda_agents.is_empty() {
        return Ok(flow.outline());
    }
    Ok(flow.for_agenda(&cx.journal.text(&task.description)?).map(|agenda| agenda.outline()).unwrap_or_default())
}
