//! An agent's system prompt: who it is, its team, and last its environment.

use std::{fmt::Write, io::Read, path::Path};

use serde_json::Value;

use crate::{
    config::{Agent, Cluster, RuleInput, WORKSPACE},
    engine::{Context, Result},
    gate::{bundled_tool, bundled_tools_of},
    protocol::*,
    workspace::git_folders,
};

/// The length of each description in a list of sub-agents that is too long to give in full.
const SHORT_DESCRIPTION_BYTES: usize = 200;
const MAX_GIT_FILE_BYTES: u64 = 4096;
const MAX_BRANCH_BYTES: usize = 200;

/// All but the section on the environment.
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

fn has_workspace(agent: &Agent) -> bool {
    agent.mcp_servers.iter().any(|server| server == WORKSPACE)
}

/// The short names of the bundled tools that a sub-agent has, less those that policy always denies it.
fn workspace_tools(cluster: &Cluster, supervisor: &Agent, member: &Agent) -> Vec<String> {
    let mut tools = Vec::new();
    if !has_workspace(member) {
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

/// The section with the date, the system, the working folder and the Git branch, under its heading.
///
/// It comes last, so that a provider's cache of everything before it outlives a new day or another branch. A task keeps
/// the one that it began with, so its cache also outlives a restart.
pub fn environment(cx: &Context, agent: &Agent, id: TaskId, is_on_worker: bool) -> Result<String> {
    let task = &cx.state.tasks[&id];
    if task.steps.len() > task.kept_steps()
        && let Some(earlier) = &task.prompt
    {
        let prompt = cx.journal.text(&earlier.prompt)?;
        let (_, section) = split_environment(&prompt);
        if !section.is_empty() {
            return Ok(section.to_owned());
        }
    }
    let mut section = format!("{ENVIRONMENT_HEADING}Date when this task began: {} (UTC)", Time::now().utc_date());
    // The engine knows nothing about a worker's machine.
    if !is_on_worker {
        let _ = write!(section, "\nSystem: {} on {}", std::env::consts::OS, std::env::consts::ARCH);
    }
    let mut subagents = agent.subagents.iter().filter_map(|name| cx.cluster.agents.get(name));
    if !has_workspace(agent) && !subagents.any(|member| has_workspace(member)) {
        return Ok(section);
    }
    // A private copy or a folder of the run's own is not named, or no two such tasks would share a prompt.
    if !is_on_worker && cx.state.own_workspace(id).is_none() && cx.state.copy_owner(id).is_none() {
        let folder = &cx.cluster.workspace;
        let _ = write!(section, "\nWorking folder: {}", escape_control_line(&folder.to_string_lossy()));
        if let Some(branch) = git_branch(folder) {
            let _ = write!(section, "\nGit branch: {}", summary_line(&branch, MAX_BRANCH_BYTES));
        }
    }
    section += "\nWrite paths relative to the working folder, such as src/main.py.";
    if has_workspace(agent) {
        section += " If you do not know a path, list or search the folder first.";
    }
    Ok(section)
}

/// Git itself is not run, since a repository's settings can make it start other programs.
fn git_branch(folder: &Path) -> Option<String> {
    let (git, _) = folder.ancestors().find_map(git_folders)?;
    // Opening a pipe would block.
    let path = Some(git.join("HEAD")).filter(|path| path.is_file())?;
    let head = std::io::read_to_string(std::fs::File::open(path).ok()?.take(MAX_GIT_FILE_BYTES)).ok()?;
    match head.trim().strip_prefix("ref: refs/heads/") {
        // A repository in the reftable format has this in place of the name.
        Some(".invalid") => None,
        Some(branch) => Some(branch.to_owned()),
        None => Some("none (detached HEAD)".into()),
    }
}
