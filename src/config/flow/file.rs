//! A flow as its file states it.

use std::{collections::BTreeMap, num::NonZeroU32, path::Path};

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Flow, FlowCall, FlowNode, FlowNodes, NodeAction, check};
use crate::config::{Compensation, Diagnostics, YamlSource, template::bare_expression};

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(in crate::config) struct FlowFile {
    /// The flow's nodes, by name.
    #[schemars(with = "BTreeMap<String, NodeEntry>")]
    nodes: IndexMap<String, NodeEntry>,
    /// The task's result: a template, or a map of templates that becomes JSON. Default: the last node's text.
    result: Option<Value>,
    /// After a failure, the nodes that do not need the failed one still start.
    #[serde(default)]
    keep_going: bool,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
struct NodeEntry {
    /// Nodes that must have ended, or been skipped, before this one starts.
    needs: Vec<String>,
    /// Calls one of the agent's tools.
    tool: Option<String>,
    /// Calls one of the agent's typed skills.
    skill: Option<String>,
    /// The arguments of the `tool` or `skill`. Each string is a template.
    arguments: Option<Map<String, Value>>,
    /// Gives this sub-agent a task.
    agent: Option<String>,
    /// Gives a task to whichever of these sub-agents is free.
    any_of: Option<Vec<String>>,
    /// A template for the description of the sub-agent's task.
    description: Option<String>,
    /// The task's input, for an agent with an `input_schema`.
    input: Option<Value>,
    /// The task's priority in its queue. A higher number goes first.
    priority: Option<Value>,
    /// Names, such as paths, that the task holds while it works. No two tasks hold the same key at once.
    keys: Option<Value>,
    /// Runs inner nodes in rounds.
    repeat: Option<RepeatEntry>,
    /// An expression. If it is false, the node is skipped.
    when: Option<String>,
    /// An expression or a list. The node makes one call for each item, in parallel.
    for_each: Option<Value>,
    /// How many more times to make a call that fails, with no wait between tries.
    retry: u32,
    /// The call that takes this one back if the flow fails later.
    compensate: Option<Compensation>,
    /// The flow goes on if the node fails.
    allow_failure: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct RepeatEntry {
    /// The nodes of each round.
    #[schemars(with = "BTreeMap<String, NodeEntry>")]
    nodes: IndexMap<String, NodeEntry>,
    /// An expression that ends the rounds when it holds.
    until: String,
    /// The node fails if `until` is still false after this many rounds.
    max_rounds: NonZeroU32,
}

impl Flow {
    pub fn read(path: &Path) -> Result<Self, String> {
        let source = YamlSource::read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
        Self::load(source).map_err(|errors| errors.to_string())
    }

    pub(in crate::config) fn load(source: YamlSource) -> Result<Self, Diagnostics> {
        let file: FlowFile = source.parse()?;
        let definition = serde_json::json!(file);
        let nodes = resolve_all(file.nodes, &["nodes"], &source);
        let flow = Self { definition, nodes, result: file.result, keep_going: file.keep_going, ..Self::default() };
        check::check(&flow, &mut |keys, cause, hint| source.report(keys, cause, hint));
        source.finish(flow)
    }
}

fn resolve_all(entries: IndexMap<String, NodeEntry>, keys: &[&str], source: &YamlSource) -> FlowNodes {
    let resolve = |(name, entry): (String, NodeEntry)| {
        let node = entry.resolve(&[keys, &[&name]].concat(), source);
        (name, node)
    };
    entries.into_iter().map(resolve).collect()
}

impl NodeEntry {
    fn resolve(mut self, keys: &[&str], source: &YamlSource) -> FlowNode {
        let action = self.take_action(keys, source);
        let repeats = matches!(action, Some(NodeAction::Repeat { .. }));
        let stray = [
            ("tool", self.tool.is_some()),
            ("skill", self.skill.is_some()),
            ("arguments", self.arguments.is_some()),
            ("agent", self.agent.is_some()),
            ("any_of", self.any_of.is_some()),
            ("description", self.description.is_some()),
            ("input", self.input.is_some()),
            ("priority", self.priority.is_some()),
            ("keys", self.keys.is_some()),
            ("for_each", repeats && self.for_each.is_some()),
            ("retry", repeats && self.retry > 0),
            ("compensate", repeats && self.compensate.is_some()),
        ];
        let hint = "a node has `tool` or `skill` with `arguments`; `agent` or `any_of` with `description` or `input`; or `repeat`";
        if action.is_none() {
            source.report(keys, "this node has nothing to do", hint);
        } else if let Some((key, _)) = stray.into_iter().find(|(_, is_set)| *is_set) {
            source.report(&[keys, &[key]].concat(), format!("`{key}` does not go with the rest of this node"), hint);
        }
        FlowNode {
            needs: self.needs,
            when: self.when.as_deref().map(bare_expression),
            // A list written out is an expression too.
            for_each: self.for_each.map(|list| list.as_str().map_or_else(|| list.to_string(), bare_expression)),
            retry: self.retry,
            compensate: self.compensate.map(|call| FlowCall { tool: call.tool, arguments: call.arguments.into() }),
            allow_failure: self.allow_failure,
            action: action.unwrap_or(NodeAction::Call(FlowCall::default())),
        }
    }

    /// Takes the keys that say what the node does, and leaves any that do not belong with them.
    fn take_action(&mut self, keys: &[&str], source: &YamlSource) -> Option<NodeAction> {
        if let Some(RepeatEntry { nodes, until, max_rounds }) = self.repeat.take() {
            let nodes = resolve_all(nodes, &[keys, &["repeat", "nodes"]].concat(), source);
            return Some(NodeAction::Repeat { nodes, until: bare_expression(&until), max_rounds: max_rounds.get() });
        }
        if let Some(tool) = self.tool.take().or_else(|| Some(format!("skill__{}", self.skill.take()?))) {
            let arguments = self.arguments.take().unwrap_or_default().into();
            return Some(NodeAction::Call(FlowCall { tool, arguments }));
        }
        let description = self.description.take().or(self.input.as_ref().map(|_| String::new()))?;
        let mut call = match self.agent.take() {
            Some(agent) if self.priority.is_none() && self.keys.is_none() => FlowCall::task(&agent, &description),
            Some(agent) => FlowCall::claim(&[agent], &description),
            None => FlowCall::claim(&self.any_of.take()?, &description),
        };
        for (key, value) in [("input", &mut self.input), ("priority", &mut self.priority), ("keys", &mut self.keys)] {
            if let Some(value) = value.take() {
                call.arguments[key] = value;
            }
        }
        Some(NodeAction::Call(call))
    }
}
