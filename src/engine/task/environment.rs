//! The last section of a system prompt: the date, the system, the working folder and the Git branch.
//!
//! It comes last, so that a provider's cache of everything before it outlives a new day or another branch.

use std::{fmt::Write, io::Read, path::Path};

use crate::{
    config::{Agent, WORKSPACE},
    engine::{Result, context::Context},
    protocol::*,
};

const MAX_GIT_FILE_BYTES: u64 = 4096;
const MAX_BRANCH_BYTES: usize = 200;

/// The section with its heading. A task keeps the one that it began with, so its cache also outlives a restart.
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
    let has_workspace = |agent: &Agent| agent.mcp_servers.iter().any(|server| server == WORKSPACE);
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
    let top = folder.ancestors().find(|folder| folder.join(".git").exists())?;
    let mut git = top.join(".git");
    // A linked work tree or a submodule keeps its files elsewhere.
    if let Some(link) = read_small_file(&git) {
        git = top.join(link.strip_prefix("gitdir:")?.trim());
    }
    let head = read_small_file(&git.join("HEAD"))?;
    match head.trim().strip_prefix("ref: refs/heads/") {
        // A repository in the reftable format has this in place of the name.
        Some(".invalid") => None,
        Some(branch) => Some(branch.to_owned()),
        None => Some("none (detached HEAD)".into()),
    }
}

/// `None` unless it is a regular file, because opening a pipe would block.
fn read_small_file(path: &Path) -> Option<String> {
    if !path.is_file() {
        return None;
    }
    let mut text = String::new();
    std::fs::File::open(path).ok()?.take(MAX_GIT_FILE_BYTES).read_to_string(&mut text).ok()?;
    Some(text)
}
