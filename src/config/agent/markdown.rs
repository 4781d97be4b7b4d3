//! Agents written as Markdown files with front matter, as Claude Code writes them.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde_json::{Map, Value, json};

use crate::config::{
    AgentEntry, Cluster, Diagnostic, FrontMatter, PATH_HINT, WORKSPACE, YamlSource, is_name_char, read_text, slug,
    suggest,
};

const MAX_DEPTH: usize = 6;
/// Claude Code's tools, and the bundled ones that do their work.
const CLAUDE_TOOLS: [(&str, &[&str]); 8] = [
    ("Read", &["read_file"]),
    ("LS", &["list_dir"]),
    ("Glob", &["glob", "list_dir"]),
    ("Grep", &["grep"]),
    ("Write", &["write_file"]),
    ("Edit", &["edit_file"]),
    ("MultiEdit", &["edit_file"]),
    ("Bash", &["shell"]),
];
/// Denying `Write` denies these too.
const OTHER_WRITE_TOOLS: [&str; 2] = ["delete_file", "move_file"];

/// Adds the agents in `agent_dirs`. An entry of the same name in the cluster file overrides its file, key by key.
pub(in crate::config) fn add_agent_files(
    cluster: &mut Cluster,
    source: &YamlSource,
    folders: &[PathBuf],
    agents: &mut IndexMap<String, AgentEntry>,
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
            cluster.sources.push(path.canonicalize().unwrap_or_else(|_| path.clone()));
            let mut file = AgentFile { path: &path, cluster, source, warnings: Vec::new() };
            match file.read() {
                Err(cause) => {
                    file.warnings.push(format!("skipped: {cause}"));
                    unusable.push((path.clone(), cause));
                }
                Ok((name, entry)) => match found.get(&name) {
                    Some((first, _)) => {
                        file.warnings.push(format!("skipped: {} is also named `{name}`", first.display()))
                    }
                    None => {
                        found.insert(name, (path.clone(), entry));
                    }
                },
            }
            let warnings = file.warnings;
            cluster.warnings.extend(warnings.iter().map(|warning| format!("{}: {warning}", path.display())));
        }
    }
    // An unusable file is an error, not a warning, if the cluster needs its agent.
    for (path, cause) in unusable {
        let stem = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let mut listed = agents.values().flat_map(|entry| entry.subagents.iter().flatten()).chain(agents.keys());
        if (found.is_empty() && agents.is_empty()) || (!found.contains_key(&stem) && listed.any(|name| *name == stem)) {
            let hint = "an agent file has front matter with a `description`, then the instructions";
            report_in_file(source, &path, cause, hint.into());
        }
    }
    let names: Vec<String> = agents.keys().chain(found.keys()).cloned().collect();
    let servers: Vec<String> = cluster.server_names().map(Into::into).collect();
    for (name, (path, mut entry)) in found {
        // This is checked here so that the error can name the agent's file.
        for (kind, listed, known) in
            [("agent", &mut entry.subagents, &names), ("server", &mut entry.mcp_servers, &servers)]
        {
            for missing in listed.iter_mut().flat_map(|listed| listed.extract_if(.., |item| !known.contains(item))) {
                report_in_file(source, &path, format!("there is no {kind} `{missing}`"), suggest(&missing, known));
            }
        }
        agents.entry(name).or_default().fill_unset_from(entry);
    }
}

fn markdown_files(folder: &Path, warnings: &mut Vec<String>) -> Vec<PathBuf> {
    let mut walk = ignore::WalkBuilder::new(folder);
    walk.standard_filters(false).hidden(true).follow_links(true).max_depth(Some(MAX_DEPTH)).sort_by_file_name(Ord::cmp);
    let mut files = Vec::new();
    for entry in walk.build() {
        match entry {
            Ok(entry) if entry.file_type().is_some_and(|kind| kind.is_file()) => files.push(entry.into_path()),
            Ok(_) => {}
            Err(error) => warnings.push(format!("skipped: {error}")),
        }
    }
    files.retain(|path| path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("md")));
    files
}

fn report_in_file(source: &YamlSource, path: &Path, cause: String, hint: String) {
    source.report_all(Diagnostic { file: path.into(), position: None, cause, hint }.into());
}

struct AgentFile<'a> {
    path: &'a Path,
    cluster: &'a Cluster,
    source: &'a YamlSource,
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
        let mut servers = front.list("mcp_servers").or_else(|| front.list("mcpservers"));
        for (key, value) in front.fields.iter().filter(|(_, value)| !value.is_null()) {
            let list = || front.list(key).unwrap_or_default();
            let (key, value) = match key.as_str() {
                "name" | "description" | "mcp_servers" | "mcpservers" | "color" => continue,
                "model" => ("model", json!(self.model(&front.text(key).unwrap_or_default()))),
                "tools" => ("tools", json!(self.allowed_tools(&list(), servers.get_or_insert_default()))),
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
                Err(error) => report_in_file(
                    self.source,
                    self.path,
                    format!("`{key}`: {error}"),
                    "write it as in the cluster file".into(),
                ),
            }
        }
        Ok((name, entry))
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
            // `Bash(git:*)` finds no match, for the whole shell would be more than the file allows.
            let mut tools = translate_tool(name);
            tools.retain(|tool| match tool.split_once("__") {
                Some((server, _)) if self.cluster.has_server(server) => {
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
        } else if name == "Task" || name == "Agent" {
            denied.push("task".into());
        }
    }
    denied
}

fn translate_tool(name: &str) -> Vec<String> {
    match (CLAUDE_TOOLS.iter().find(|(theirs, _)| theirs.eq_ignore_ascii_case(name)), name.strip_prefix("mcp__")) {
        (Some((_, ours)), _) => ours.iter().map(|tool| format!("{WORKSPACE}__{tool}")).collect(),
        (_, Some(server)) if !server.contains("__") => vec![format!("{server}__*")],
        (_, tool) => vec![tool.unwrap_or(name).into()],
    }
}
