//! Agents written as Markdown files with front matter, as Claude Code writes them.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde_json::{Map, Value, json};

use crate::config::{
    AgentEntry, Cluster, Diagnostic, FrontMatter, PATH_HINT, RuleMatcher, WORKSPACE, YamlSource, is_glob, is_name_char,
    markdown_files, read_text, slug, suggest,
};
use crate::protocol::{Action, Condition, Rule};

/// Claude Code's tools, and the bundled ones that do their work.
const CLAUDE_TOOLS: [(&str, &[&str]); 13] = [
    ("Read", &["read_file"]),
    ("LS", &["list_dir"]),
    ("Glob", &["glob", "list_dir"]),
    ("Grep", &["grep"]),
    ("Write", &["write_file"]),
    ("Edit", &["edit_file"]),
    ("MultiEdit", &["edit_file"]),
    ("Bash", &["shell"]),
    ("NotebookRead", &["read_file"]),
    // These two only go with `Bash`, and our shell does their work.
    ("BashOutput", &[]),
    ("KillShell", &[]),
    ("KillBash", &[]),
    ("NotebookEdit", &["edit_file"]),
];
/// Claude Code's tools whose work a built-in tool does. An agent has those without listing them.
const CLAUDE_BUILTINS: [(&str, &str); 10] = [
    ("TodoWrite", "write_todos"),
    ("TodoRead", "write_todos"),
    ("TaskCreate", "write_todos"),
    ("TaskUpdate", "write_todos"),
    ("TaskList", "write_todos"),
    ("TaskGet", "write_todos"),
    ("AskUserQuestion", "ask"),
    ("Task", "task"),
    ("Agent", "task"),
    ("Skill", "load_skill"),
];
/// Denying `Write` denies these too.
const OTHER_WRITE_TOOLS: [&str; 2] = ["delete_file", "move_file"];

/// Adds the agents in `agent_dirs`. An entry of the same name in the cluster file overrides its file, key by key.
pub(in crate::config) fn add_agent_files(
    cluster: &mut Cluster,
    source: &YamlSource,
    folders: &[PathBuf],
    agents: &mut IndexMap<String, AgentEntry>,
    defaults: &AgentEntry,
) {
    let mut found: IndexMap<String, (PathBuf, AgentEntry)> = IndexMap::new();
    let mut unusable = Vec::new();
    for (index, folder) in folders.iter().enumerate() {
        let Some(folder) = cluster.resolve_path(folder).canonicalize().ok().filter(|folder| folder.is_dir()) else {
            let cause = format!("{} is not a folder", folder.display());
            source.report(&["agent_dirs", &index.to_string()], cause, PATH_HINT);
            continue;
        };
        cluster.sources.push(folder.clone());
        for path in markdown_files(&folder, &mut cluster.warnings) {
            cluster.add_source(&path);
            let mut file =
                AgentFile { path: &path, cluster, source, defaults, tools: Vec::new(), warnings: Vec::new() };
            let outcome = file.read();
            let AgentFile { tools, mut warnings, .. } = file;
            match outcome {
                Err(cause) => {
                    warnings.push(format!("skipped: {cause}"));
                    unusable.push((path.clone(), cause));
                }
                Ok((name, _)) if let Some((first, _)) = found.get(&name) => {
                    warnings.push(format!("skipped: {} is also named `{name}`", first.display()));
                }
                Ok((name, entry)) => {
                    // The cluster file's own `tools` takes the place of all that the file lists.
                    if agents.get(&name).is_none_or(|own| own.tools.is_none()) {
                        narrow_tools(cluster, &name, &tools);
                    }
                    found.insert(name, (path.clone(), entry));
                }
            }
            cluster.warnings.extend(warnings.iter().map(|warning| format!("{}: {warning}", path.display())));
        }
    }
    // An unusable file is an error, not a warning, if the cluster needs its agent.
    for (path, cause) in unusable {
        let stem = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let mut listed = agents.values().flat_map(|entry| entry.subagents.iter().flatten()).chain(agents.keys());
        if (found.is_empty() && agents.is_empty()) || (!found.contains_key(&stem) && listed.any(|name| *name == stem)) {
            let hint = "an agent file has front matter with a `description`, then the instructions";
            report_in_file(source, &path, cause, hint);
        }
    }
    let names: Vec<String> = agents.keys().chain(found.keys()).cloned().collect();
    let servers: Vec<String> = cluster.server_names().map(Into::into).collect();
    for (name, (path, mut entry)) in found {
        // This is checked here so that the error can name the agent's file.
        for (kind, listed, known) in
            [("agent", &mut entry.subagents, &names), ("server", &mut entry.mcp_servers, &servers)]
        {
            let is_missing = |item: &mut String| !(known.contains(item) || kind == "agent" && is_glob(item));
            for missing in listed.iter_mut().flat_map(|listed| listed.extract_if(.., is_missing)) {
                report_in_file(source, &path, format!("there is no {kind} `{missing}`"), &suggest(&missing, known));
            }
        }
        agents.entry(name).or_default().fill_unset_from(entry);
    }
}

fn report_in_file(source: &YamlSource, path: &Path, cause: String, hint: &str) {
    source.report_all(Diagnostic::in_file(path, cause, hint).into());
}

struct AgentFile<'a> {
    path: &'a Path,
    cluster: &'a Cluster,
    source: &'a YamlSource,
    defaults: &'a AgentEntry,
    /// Its `tools`, as they are written.
    tools: Vec<String>,
    warnings: Vec<String>,
}

impl AgentFile<'_> {
    fn read(&mut self) -> Result<(String, AgentEntry), String> {
        let text = read_text(self.path).map_err(|error| error.to_string())?;
        let front = FrontMatter::parse(&text)?;
        let description = front.text("description").ok_or("it has no `description`")?;
        let name =
            front.text("name").unwrap_or_else(|| self.path.file_stem().unwrap_or_default().to_string_lossy().into());
        let name = slug(&name, is_name_char);
        if name.is_empty() {
            return Err("its `name` has no letters".into());
        }
        let mut keys = Map::new();
        let mut servers = self.servers(&front);
        for (key, value) in front.fields.iter().filter(|(_, value)| !value.is_null()) {
            let list = || front.list(key).unwrap_or_default();
            let (key, value) = match key.as_str() {
                "name" | "description" | "mcp_servers" | "mcpservers" => continue,
                // Claude Code's key of this name says where an agent keeps notes of its own.
                "memory" if value.is_string() => {
                    self.warnings.push("`memory` is not used".into());
                    continue;
                }
                "isolation" if value == "worktree" => ("isolation", json!("copy")),
                "model" => ("model", json!(self.model(&front.text(key).unwrap_or_default()))),
                "tools" => {
                    self.tools = list();
                    ("tools", json!(self.allowed_tools(&list(), servers.get_or_insert_default())))
                }
                "disallowedtools" | "disallowed_tools" | "deny_tools" => ("deny_tools", json!(denied_tools(&list()))),
                "maxturns" => ("max_iterations", value.clone()),
                "skills" | "subagents" => (key.as_str(), json!(list())),
                other if AgentEntry::KEYS.contains(&other) && other != "instructions" => (other, value.clone()),
                other => {
                    self.warnings.push(format!("`{other}` is not used"));
                    continue;
                }
            };
            keys.insert(key.into(), value);
        }
        let instructions = front.body.replace("\r\n", "\n");
        let mut entry = AgentEntry {
            description: Some(description),
            instructions: Some(instructions),
            mcp_servers: servers,
            ..AgentEntry::default()
        };
        for (key, value) in keys {
            match serde_json::from_value(Value::from_iter([(key.clone(), value)])) {
                Ok(more) => entry.fill_unset_from(more),
                Err(error) => {
                    let hint = "write it as in the cluster file";
                    report_in_file(self.source, self.path, format!("`{key}`: {error}"), hint);
                }
            }
        }
        Ok((name, entry))
    }

    /// The servers that it has apart from those that its `tools` name. `None` leaves them to `agent_defaults`.
    fn servers(&mut self, front: &FrontMatter) -> Option<Vec<String>> {
        if let Some(own) = front.list("mcp_servers") {
            return Some(own);
        }
        let mut servers = Vec::new();
        for name in front.list("mcpservers").unwrap_or_default() {
            if self.is_usable(&name) {
                servers.push(name);
            } else {
                // An entry that defines a server comes as text, which may hold a key.
                let name = name.split(':').next().unwrap_or_default();
                self.warnings.push(format!(
                    "`{name}` under `mcpServers` is left out: the cluster has no such server that can start"
                ));
            }
        }
        // In Claude Code, an agent with no `tools` key has all tools.
        let has_all_tools = front.list("tools").is_none_or(|tools| tools.iter().any(|tool| tool == "*"));
        if has_all_tools {
            let inherited = self.defaults.mcp_servers.clone().unwrap_or_else(|| vec![WORKSPACE.into()]);
            servers.retain(|server| !inherited.contains(server));
            servers.splice(..0, inherited);
        }
        (!servers.is_empty()).then_some(servers)
    }

    /// Claude Code runs an agent without the tools of a server that cannot start.
    fn is_usable(&self, server: &str) -> bool {
        let can_start = |config: &crate::config::ServerConfig| !config.disabled && config.import_error.is_none();
        server == WORKSPACE || self.cluster.servers.get(server).is_some_and(can_start)
    }

    fn model(&mut self, alias: &str) -> Option<String> {
        let known = self.cluster.models.keys().find(|name| name.eq_ignore_ascii_case(alias));
        if known.is_none() && !alias.eq_ignore_ascii_case("inherit") {
            self.warnings.push(format!("`{alias}` is not under `models`, so the default model is used"));
        }
        known.cloned()
    }

    /// Also adds the servers that those tools are on.
    fn allowed_tools(&mut self, listed: &[String], servers: &mut Vec<String>) -> Vec<String> {
        let mut allowed = Vec::new();
        for name in listed {
            // `narrow_tools` limits these. Any other narrowed tool finds no match, and is left out.
            let mut tools = match path_limit(name) {
                Some(limit) => vec![limit.rule.tool],
                None => translate_tool(if command_pattern(name).is_some() { "Bash" } else { name }),
            };
            if tools.is_empty() || builtin_for(name).is_some() {
                continue;
            }
            tools.retain(|tool| match tool.split_once("__") {
                Some((server, _)) if self.is_usable(server) => {
                    if !servers.iter().any(|own| own == server) {
                        servers.push(server.into());
                    }
                    true
                }
                _ => tool == "*",
            });
            if tools.is_empty() {
                self.warnings.push(format!("the tool `{name}` has no counterpart in this cluster"));
            }
            tools.retain(|tool| !allowed.contains(tool));
            allowed.extend(tools);
        }
        allowed
    }
}

fn denied_tools(listed: &[String]) -> Vec<String> {
    let mut denied = Vec::new();
    for name in listed.iter().map(|name| name.split('(').next().unwrap_or(name)) {
        denied.extend(translate_tool(name));
        if name.eq_ignore_ascii_case("Write") {
            denied.extend(OTHER_WRITE_TOOLS.map(|tool| format!("{WORKSPACE}__{tool}")));
        }
        denied.extend(builtin_for(name).map(String::from));
    }
    denied
}

fn builtin_for(name: &str) -> Option<&'static str> {
    CLAUDE_BUILTINS.iter().find(|(theirs, _)| theirs.eq_ignore_ascii_case(name)).map(|(_, ours)| *ours)
}

/// `git log *` for `Bash(git log:*)`.
fn command_pattern(tool: &str) -> Option<String> {
    let (name, rest) = tool.split_once('(')?;
    let pattern = rest.strip_suffix(')')?.trim();
    let pattern = pattern.strip_suffix(":*").map_or_else(|| pattern.into(), |start| format!("{start} *"));
    name.trim().eq_ignore_ascii_case("Bash").then_some(pattern)
}

/// Records the commands and paths to which tools such as `Bash(git:*)` and `Edit(docs/**)` limit the agent.
/// A tool that is also listed whole has no limit.
fn narrow_tools(cluster: &mut Cluster, agent: &str, listed: &[String]) {
    let patterns: Vec<String> = listed.iter().filter_map(|tool| command_pattern(tool)).collect();
    let has_whole_shell = listed.iter().chain(&patterns).any(|tool| tool.eq_ignore_ascii_case("Bash") || tool == "*");
    if !patterns.is_empty() && !has_whole_shell {
        cluster.shell_commands.insert(agent.into(), patterns);
    }
    let whole: Vec<String> = listed.iter().flat_map(|name| translate_tool(name)).collect();
    let mut limits: Vec<RuleMatcher> = listed.iter().filter_map(|name| path_limit(name)).collect();
    limits.retain(|limit| !whole.iter().any(|tool| *tool == limit.rule.tool || tool == "*"));
    if !limits.is_empty() {
        cluster.path_limits.insert(agent.into(), limits);
    }
}

/// For `Edit(docs/**)`, a rule that matches the calls which it permits. `None` for a path outside the project.
fn path_limit(listed: &str) -> Option<RuleMatcher> {
    let (name, rest) = listed.split_once('(')?;
    let pattern = rest.strip_suffix(')')?.trim();
    let is_file_tool = ["Read", "Write", "Edit", "MultiEdit"].iter().any(|tool| tool.eq_ignore_ascii_case(name.trim()));
    if !is_file_tool || pattern.starts_with("//") || pattern.starts_with('~') {
        return None;
    }
    // As in `.gitignore`, a name with no folder matches at any depth, and a folder stands for all that is in it.
    let start = if pattern.trim_end_matches('/').contains('/') { "" } else { "**/" };
    let end = if pattern.ends_with('/') { "**" } else { "" };
    let glob = format!("{start}{}{end}", pattern.trim_start_matches("./").trim_start_matches('/'));
    let (tool, args) = (translate_tool(name.trim()).pop()?, [("path".into(), Condition::Glob(glob))].into());
    RuleMatcher::new(Rule { tool, agent: None, under: None, args, action: Action::Allow }).ok()
}

fn translate_tool(name: &str) -> Vec<String> {
    match (CLAUDE_TOOLS.iter().find(|(theirs, _)| theirs.eq_ignore_ascii_case(name)), name.strip_prefix("mcp__")) {
        (Some((_, ours)), _) => ours.iter().map(|tool| format!("{WORKSPACE}__{tool}")).collect(),
        (_, Some(server)) if !server.contains("__") => vec![format!("{server}__*")],
        (_, tool) => vec![tool.unwrap_or(name).into()],
    }
}
