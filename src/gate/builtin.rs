//! The tools that touch only the engine. Their descriptions are in `assets/builtin-tools.json`.

use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::json;

use crate::{
    config::{Agent, Cluster, Subscription},
    protocol::{TaskId, ToolSpec},
    state::State,
};

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BuiltinTool {
    Task,
    Subtask,
    Ask,
    PublishArtifact,
    ReadArtifact,
    WriteTodos,
    Notes,
    SearchTools,
    /// Unwrapped as the reply comes in, so that the gate judges the tool that it names.
    CallTool,
    Review,
    FindAgents,
    Announce,
    Claim,
}

/// Who can answer a task's questions, besides the operator.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum AskAudience {
    Nobody,
    Parent,
    Caller,
}

impl AskAudience {
    pub fn of(state: &State, id: TaskId) -> Self {
        let task = &state.tasks[&id];
        match task.parent {
            Some(parent) if state.tasks[&parent].driver.capabilities().takes_messages => Self::Parent,
            None if state.runs[&task.run].caller.is_some() => Self::Caller,
            _ => Self::Nobody,
        }
    }

    /// The tool as the task's model is told of it, so that `ask` offers only those who can answer.
    pub fn narrow(self, spec: &ToolSpec) -> ToolSpec {
        let mut spec = spec.clone();
        if spec.name == "ask"
            && let Some(properties) = spec.parameters["properties"].as_object_mut()
        {
            match self {
                Self::Nobody => _ = properties.shift_remove("to"),
                Self::Parent => {}
                Self::Caller => {
                    let description = "Leave it out to ask whoever sent the task. The operator runs this service.";
                    properties["to"] = json!({"type": "string", "description": description, "enum": ["operator"]});
                }
            }
        }
        spec
    }
}

pub fn builtin_names() -> impl Iterator<Item = String> {
    SPECS.iter().map(|(_, spec)| spec.name.clone())
}

static SPECS: LazyLock<Vec<(BuiltinTool, ToolSpec)>> = LazyLock::new(|| {
    let specs: Vec<ToolSpec> =
        serde_json::from_str(include_str!("../../assets/builtin-tools.json")).expect("the asset is valid");
    specs
        .into_iter()
        .map(|spec| (BuiltinTool::deserialize(json!(spec.name)).expect("each tool is a variant"), spec))
        .collect()
});

/// The built-in tools that have a use for this agent. `searched` names the servers whose tools are not listed.
pub fn useful_to(
    cluster: &Cluster,
    agent: &Agent,
    searched: Option<&str>,
) -> impl Iterator<Item = (BuiltinTool, ToolSpec)> {
    // Sub-agents that are too many to list are found as peers are.
    let has_peers = !agent.peers.patterns().is_empty() || cluster.searches_subagents(agent);
    let mut topics = Vec::new();
    for on in cluster.agents.values().flat_map(|other| &other.on) {
        if let Subscription::Topic(globs) = on {
            topics.extend_from_slice(globs.patterns());
        }
    }
    SPECS.iter().cloned().filter_map(move |(builtin, mut spec)| {
        match builtin {
            BuiltinTool::Task | BuiltinTool::Subtask if agent.subagents.is_empty() && !has_peers => return None,
            BuiltinTool::FindAgents if !has_peers => return None,
            BuiltinTool::Claim if agent.flow.is_none() || agent.subagents.is_empty() => return None,
            BuiltinTool::Announce if topics.is_empty() => return None,
            BuiltinTool::Announce => spec.description += &format!(" The topics: {}.", topics.join(", ")),
            BuiltinTool::Notes if cluster.notes.is_none() => return None,
            BuiltinTool::Review if agent.reviewer.is_none() => return None,
            BuiltinTool::CallTool if searched.is_none() => return None,
            BuiltinTool::SearchTools => spec.description += &format!(" They are from: {}.", searched?),
            BuiltinTool::Task => {
                let properties = &mut spec.parameters["properties"];
                if !has_peers {
                    properties["agent"]["enum"] = json!(agent.subagents);
                }
                if cluster.agents.iter().any(|(name, other)| {
                    other.has_json_input() && (agent.subagents.contains(name) || agent.peers.matches(name))
                }) {
                    let description = "The input of an agent that is listed with one.";
                    properties["input"] = json!({"type": "object", "description": description});
                }
            }
            _ => {}
        }
        Some((builtin, spec))
    })
}
