//! An agent's system prompt, apart from the section on its environment.

use std::fmt::Write;

use serde_json::Value;

use crate::{
    config::{Agent, Cluster, RuleInput, WORKSPACE},
    gate::{bundled_tool, bundled_tools_of},
    protocol::{Action, summary_line},
};

/// The length of each description in a list of sub-agents that is too long to give in full.
const SHORT_DESCRIPTION_BYTES: usize = 200;

pub fn system_prompt(cluster: &Cluster, agent: &Agent, skills: &str, memory: &str) -> String {
    let identity = format!("You are the agent {}. {}", agent.name, agent.description);
    let output = match &agent.output_schema {
        Some(schema) => format!("Your result must be only JSON that fits this schema: {}", schema.source),
        None if agent.output_fields.is_empty() => String::new(),
        None => format!("Your result must be only a JSON object with: {}", agent.output_fields.join(", ")),
    };
    let parts = [
        &identity,
        include_str!("../../../assets/prompts/agent.md"),
        &team(cluster, agent),
        skills,
        memory,
        &output,
        &agent.instructions,
    ];
    parts.into_iter().map(str::trim).filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}

fn team(cluster: &Cluster, agent: &Agent) -> String {
    let mut team = String::new();
    let is_searched = cluster.searches_subagents(agent);
    for (listed, member) in agent.subagents.iter().filter_map(|name| cluster.agents.get(name)).enumerate() {
        if team.is_empty() {
            team += include_str!("../../../assets/prompts/supervisor.md");
        }
        if is_searched && team.len() > Cluster::SUBAGENT_LIST_BYTES {
            let rest = agent.subagents.len() - listed;
            let _ = writeln!(team, "{rest} more are not listed: find them with find_agents.");
            break;
        }
        let description = if is_searched {
            summary_line(&member.description, SHORT_DESCRIPTION_BYTES)
        } else {
            member.description.trim().into()
        };
        let _ = write!(team, "- {}: {description}", member.name);
        let _ = match (&member.input_schema, &member.input_fields) {
            (Some(schema), _) => writeln!(team, " Its `input`: {}", schema.source),
            (None, fields) if !fields.is_empty() => writeln!(team, " Its `input` has: {}", fields.join(", ")),
            _ => writeln!(team),
        };
        let _ = writeln!(team, "  {}", abilities(cluster, agent, member));
    }
    if !team.is_empty() && agent.mcp_servers.is_empty() {
        team += "\nYou cannot read files or run commands yourself. Give that work to a sub-agent, and do not ask the user for it.";
    }
    team
}

/// What a sub-agent can do, as far as the cluster file says. No server is started to find out.
fn abilities(cluster: &Cluster, supervisor: &Agent, member: &Agent) -> String {
    if member.flow.is_some() {
        return "It follows fixed steps, and does only what is described here.".into();
    }
    if member.driver().capabilities().is_external {
        return "It works outside this cluster's tools, with tools of its own.".into();
    }
    if member.driver().capabilities().has_own_model {
        return "It is a coding agent that can read and edit files, and run commands and tests.".into();
    }
    let tools = workspace_tools(cluster, supervisor, member);
    let has = |name: &str| tools.iter().any(|tool| tool == name);
    let servers: Vec<&str> = member.mcp_servers.iter().map(String::as_str).filter(|name| *name != WORKSPACE).collect();
    let mut sentences = Vec::new();
    if !tools.is_empty() {
        sentences.push(format!("Its workspace tools: {}.", tools.join(", ")));
    }
    if has("shell") {
        sentences.push("It can run commands and tests.".into());
    } else if tools.is_empty() {
        sentences.push("It has no workspace tools, so no shell.".into());
    } else if has("write_file") || has("edit_file") {
        sentences.push("It has no shell to run commands or tests with.".into());
    } else {
        sentences.push("It cannot edit files, and has no shell to run commands or tests with.".into());
    }
    if !servers.is_empty() {
        sentences.push(format!("It has tools from: {}.", servers.join(", ")));
    }
    if !member.skills.is_empty() {
        sentences.push(format!("Its skills: {}.", member.skills.join(", ")));
    }
    if !member.subagents.is_empty() {
        sentences.push(format!("It can pass work to: {}.", member.subagents.join(", ")));
    }
    sentences.join(" ")
}

/// The short names of the bundled tools that a sub-agent has, less those that policy always denies it.
fn workspace_tools(cluster: &Cluster, supervisor: &Agent, member: &Agent) -> Vec<String> {
    let mut tools = Vec::new();
    if !member.mcp_servers.iter().any(|server| server == WORKSPACE) {
        return tools;
    }
    for tool in bundled_tools_of(member) {
        let short = bundled_tool(&tool).unwrap_or(&tool);
        let call = RuleInput {
            tool: &tool,
            lineage: &[&member.name, &supervisor.name],
            arguments: &Value::Null,
            workspace: &cluster.workspace,
        };
        let is_denied = (cluster.policy.iter()).any(|matcher| {
            matcher.rule.action == Action::Deny && matcher.rule.args.is_empty() && matcher.matches(&call)
        });
        if !is_denied {
            tools.push(short.to_owned());
        }
    }
    tools
}
