//! A flow: a fixed graph of calls, from a file or made for a router or an agenda.

mod check;
mod file;
mod routing;

pub(super) use file::FlowFile;
use indexmap::IndexMap;
use itertools::Itertools;
pub use routing::RouterConfig;
use serde_json::{Value, json};

use crate::protocol::NodeOutline;

pub type FlowNodes = IndexMap<String, FlowNode>;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Flow {
    /// The content of its file, or its `route`, for the cluster's fingerprint.
    pub(super) definition: Value,
    pub nodes: FlowNodes,
    /// The templates of the task's result. By default it is the text of the last node.
    pub result: Option<Value>,
    /// After a failure, the nodes that do not need the failed one still start.
    pub keep_going: bool,
    /// For an agenda, the agents that claim its items. Its nodes then come with each task's input.
    pub agenda_agents: Vec<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct FlowNode {
    pub needs: Vec<String>,
    pub action: NodeAction,
    /// This and `for_each` are expressions.
    pub when: Option<String>,
    pub for_each: Option<String>,
    /// How many more times a failed call is made.
    pub retry: u32,
    /// Takes the call back if the flow fails later.
    pub compensate: Option<FlowCall>,
    /// The flow goes on if the node fails or is denied.
    pub allow_failure: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub enum NodeAction {
    Call(FlowCall),
    /// Rounds of an inner graph, until an expression holds.
    Repeat {
        nodes: FlowNodes,
        until: String,
        max_rounds: u32,
    },
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct FlowCall {
    pub tool: String,
    /// An object of templates.
    pub arguments: Value,
}

impl From<FlowCall> for FlowNode {
    fn from(call: FlowCall) -> Self {
        let action = NodeAction::Call(call);
        Self { needs: Vec::new(), action, when: None, for_each: None, retry: 0, compensate: None, allow_failure: false }
    }
}

impl FlowCall {
    fn task(agent: &str, description: &str) -> Self {
        Self { tool: "task".into(), arguments: json!({"agent": agent, "description": description}) }
    }

    /// A task for whichever of `agents` is free.
    fn claim(agents: &[String], description: &str) -> Self {
        Self { tool: "claim".into(), arguments: json!({"agents": agents, "description": description}) }
    }

    /// The agents that it gives a task to, except those that a template chooses.
    fn delegates(&self) -> Vec<&str> {
        let named = match self.tool.as_str() {
            "task" => std::slice::from_ref(&self.arguments["agent"]),
            "claim" => self.arguments["agents"].as_array().map_or(&[][..], Vec::as_slice),
            _ => &[],
        };
        named.iter().filter_map(Value::as_str).filter(|agent| !agent.contains(['{', '%'])).collect()
    }
}

impl Flow {
    /// Every call that it can make, with its node's name.
    pub fn calls(&self) -> Vec<(&str, &FlowCall)> {
        let (mut calls, mut graphs) = (Vec::new(), vec![&self.nodes]);
        while let Some(nodes) = graphs.pop() {
            for (name, node) in nodes {
                match &node.action {
                    NodeAction::Call(call) => calls.push((name.as_str(), call)),
                    NodeAction::Repeat { nodes, .. } => graphs.push(nodes),
                }
                calls.extend(node.compensate.iter().map(|call| (name.as_str(), call)));
            }
        }
        calls
    }

    pub(super) fn delegates(&self) -> impl Iterator<Item = &str> {
        self.calls().into_iter().flat_map(|(_, call)| call.delegates())
    }

    pub fn outline(&self) -> Vec<NodeOutline> {
        let outline = |(name, node): (&String, &FlowNode)| {
            let work = match &node.action {
                NodeAction::Call(call) if !call.delegates().is_empty() => call.delegates().join(" or "),
                NodeAction::Call(call) => call.tool.clone(),
                NodeAction::Repeat { nodes, .. } => format!("repeat {}", nodes.keys().join(", ")),
            };
            NodeOutline { name: name.clone(), needs: node.needs.clone(), work, when: node.when.clone() }
        };
        self.nodes.iter().map(outline).collect()
    }
}
