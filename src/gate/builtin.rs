//! The tools that touch only the engine. Their descriptions are in `assets/builtin-tools.json`.

use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::json;

use crate::{
    config::{Agent, Cluster, Subscription},
    protocol::ToolSpec,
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
    let has_peers = !agent.peers.patterns().is_empty();
    let subscriptions = cluster.agents.values().flat_map(|other| &other.on);
    let topics = Vec::from_iter(
        subscriptions
            .flat_map(|on| if let Subscription::Topic(topics) = on { topics.patterns() } else { &[] })
            .cloned(),
    );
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
                    properties["input"] = json!({"type": "object"});
                }
            }
            _ => {}
        }
        Some((builtin, spec))
    })
}
