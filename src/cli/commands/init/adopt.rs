//! What `init` finds in a project that uses other agent tools, and how the starter cluster comes to refer to it.

use std::path::{Path, PathBuf};

use serde_json::json;

use crate::{
    cli::output,
    config::{Cluster, DEFAULT_COMMAND_DIR},
    protocol::escape_control_line,
    secrets::Secrets,
};

const INSTRUCTIONS: [&str; 5] = ["AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md", "GEMINI.md"];
const AGENT_DIR: &str = ".claude/agents";
const SKILL_DIRS: [&str; 2] = [".agents/skills", ".claude/skills"];
const PROJECT_LISTS: [(&str, &str); 9] = [
    (".mcp.json", "Claude Code"),
    (".cursor/mcp.json", "Cursor"),
    (".vscode/mcp.json", "VS Code"),
    (".gemini/settings.json", "Gemini CLI"),
    (".codex/config.toml", "Codex"),
    ("opencode.json", "OpenCode"),
    ("opencode.jsonc", "OpenCode"),
    (".opencode/opencode.json", "OpenCode"),
    (".zed/settings.json", "Zed"),
];
const USER_LISTS: [(&str, &str); 9] = [
    ("~/.claude.json", "Claude Code"),
    ("~/.cursor/mcp.json", "Cursor"),
    ("~/.config/Code/User/mcp.json", "VS Code"),
    ("~/Library/Application Support/Code/User/mcp.json", "VS Code"),
    ("~/.gemini/settings.json", "Gemini CLI"),
    ("~/.codex/config.toml", "Codex"),
    ("~/.config/opencode/opencode.json", "OpenCode"),
    ("~/.config/opencode/opencode.jsonc", "OpenCode"),
    ("~/.config/zed/settings.json", "Zed"),
];
/// What other tools read and Flightdeck does not, with what to do about it.
const NOT_ADOPTED: [(&[&str], &str); 3] = [
    (
        &[".claude/settings.json", ".claude/settings.local.json"],
        "its permissions and hooks are not imported, apart from limits on MCP servers; write rules under `policy`",
    ),
    (
        &[".claude/rules", ".cursor/rules", ".cursorrules", ".github/copilot-instructions.md", ".github/instructions"],
        "to put a file in the prompts, add it to `memory`",
    ),
    (
        &[
            ".codex/agents",
            ".gemini/agents",
            ".gemini/commands",
            ".cursor/commands",
            ".opencode/agent",
            ".opencode/agents",
            ".opencode/command",
            ".opencode/commands",
            ".github/agents",
            ".github/prompts",
        ],
        "only Claude Code's agents and commands are read",
    ),
];
/// The starter's agent that gets a new run.
const LEAD: &str = "lead";

/// What the project has that the cluster file can refer to.
#[derive(Default)]
pub struct Adoption {
    /// Where the cluster file will be.
    file: PathBuf,
    instructions: Vec<&'static str>,
    has_skills: bool,
    agents: Vec<String>,
    lists: Vec<&'static str>,
    /// The user's own lists that were not taken.
    offered: Vec<&'static str>,
    /// The servers that can start.
    servers: Vec<String>,
    /// Lines for the user.
    report: Vec<String>,
}

impl Adoption {
    /// Starts nothing. In a terminal it asks about each of the user's own server lists.
    pub fn find(cluster_file: &Path) -> Self {
        let folder = std::path::absolute(cluster_file).unwrap_or_else(|_| cluster_file.into()).with_file_name("");
        let folder = folder.canonicalize().unwrap_or(folder);
        let mut found = Self { file: folder.join(cluster_file.file_name().unwrap_or_default()), ..Self::default() };
        found.instructions = INSTRUCTIONS.into_iter().filter(|file| folder.join(file).is_file()).collect();
        if !found.instructions.is_empty() {
            found.report.push(format!("Found instructions: {}", found.instructions.join(", ")));
        }
        for skills in SKILL_DIRS.iter().filter(|skills| folder.join(skills).is_dir()) {
            found.has_skills = true;
            found.report.push(format!("Found skills in {skills}"));
        }
        found.find_server_lists();
        let agent_dirs = Vec::from_iter(folder.join(AGENT_DIR).is_dir().then_some(AGENT_DIR));
        let settings = json!({"mcp_config": found.lists, "agent_dirs": agent_dirs});
        let (cluster, _) = Cluster::from_text(&found.file, &settings.to_string(), &Secrets::default());
        found.add_cluster(&cluster, !agent_dirs.is_empty());
        for (paths, advice) in NOT_ADOPTED {
            for path in paths.iter().filter(|path| folder.join(path).exists()) {
                found.report.push(format!("Not used: {path} ({advice})"));
            }
        }
        found
    }

    fn find_server_lists(&mut self) {
        for (list, tool) in PROJECT_LISTS {
            match self.servers_in(list) {
                Some(Ok(servers)) => {
                    self.report.push(format!("Found {tool}'s MCP servers in {list}: {servers}"));
                    self.lists.push(list);
                }
                Some(Err(cause)) => self.report.push(format!("Not used: {list} ({cause})")),
                None => {}
            }
        }
        for (list, tool) in USER_LISTS {
            let Some(Ok(servers)) = self.servers_in(list) else { continue };
            let found = escape_control_line(&format!("You also have {tool} MCP servers in {list}: {servers}."));
            if output::can_ask() && output::confirm(&format!("{found} Use them here?")) {
                self.lists.push(list);
            } else {
                self.report.push(format!("{found} To use them, add that file to `mcp_config`."));
                self.offered.push(list);
            }
        }
    }

    /// Their names, or why the file gives none. `None` if there is no such file.
    fn servers_in(&self, list: &str) -> Option<Result<String, String>> {
        let (cluster, errors) =
            Cluster::from_text(&self.file, &json!({"mcp_config": [list]}).to_string(), &Secrets::default());
        let path = cluster.resolve_path(Path::new(list));
        if !path.is_file() {
            return None;
        }
        let names: Vec<&str> = cluster.servers.keys().map(String::as_str).collect();
        Some(match errors.iter().find(|error| error.file == path) {
            Some(error) if let Some(position) = &error.position => {
                Err(format!("line {}: {}", position.line, error.cause))
            }
            _ if !names.is_empty() => Ok(names.join(", ")),
            _ => Err(crate::config::read_text(&path)
                .map_or_else(|error| error.to_string(), |_| "it lists no MCP servers".into())),
        })
    }

    fn add_cluster(&mut self, cluster: &Cluster, has_agent_dir: bool) {
        for (name, server) in &cluster.servers {
            match &server.import_error {
                Some(why) => self.report.push(format!("No agent gets the server {name}: {why}")),
                None if server.disabled => {
                    self.report.push(format!("No agent gets the server {name}: its entry disables it"))
                }
                None => self.servers.push(name.clone()),
            }
        }
        self.agents = cluster.agents.keys().cloned().collect();
        if has_agent_dir {
            self.report.push(format!("Found {} agent(s) in {AGENT_DIR}", self.agents.len()));
        }
        if !cluster.commands.is_empty() {
            let count = cluster.commands.len();
            self.report
                .push(format!("Found {count} command(s) in {DEFAULT_COMMAND_DIR}; use one as `/name arguments`"));
        }
        if !self.servers.is_empty() {
            self.report
                .push("These servers are not trusted yet. Their first use shows what they run, and asks.".into());
        }
        if !cluster.warnings.is_empty() {
            self.report.push("Some of what these files say is not used. `check --offline` lists it.".into());
        }
    }

    /// What was found, a line each.
    pub fn report(&self) -> String {
        self.report.iter().map(|line| escape_control_line(line) + "\n").collect()
    }

    /// The starter cluster, with references to what was found. An agent of the project takes the place of the starter's of that name.
    pub fn apply(&self, starter: &str) -> String {
        let (mut text, mut in_agents, mut is_replaced) = (String::new(), false, false);
        for line in starter.lines() {
            if !line.starts_with(' ') {
                in_agents = line == "agents:";
                is_replaced = false;
            }
            if line.starts_with("entry:") {
                text += &self.settings();
            }
            let header =
                line.strip_prefix("  ").and_then(|rest| rest.strip_suffix(':')).filter(|name| !name.starts_with(' '));
            if in_agents && let Some(name) = header {
                is_replaced = self.agents.iter().any(|own| own == name);
            }
            if in_agents && line.starts_with("    subagents:") && !(self.agents.is_empty() && self.servers.is_empty()) {
                text += "    subagents: [\"*\"]\n";
                text += &self.server_agent();
            } else if !is_replaced || header == Some(LEAD) {
                text.extend([line, "\n"]);
            }
        }
        text
    }

    fn settings(&self) -> String {
        let mut text = String::new();
        if !self.lists.is_empty() {
            text += &format!("mcp_config: {}\n", json!(self.lists));
        }
        if !self.agents.is_empty() {
            text += &format!("agent_dirs: [{AGENT_DIR}]\n");
        }
        let mut defaults = String::new();
        // An agent reads `AGENTS.md` without being told to.
        if !self.instructions.is_empty() && self.instructions != INSTRUCTIONS[..1] {
            defaults += &format!("  memory: [{}]\n", self.instructions.join(", "));
        }
        if self.has_skills {
            defaults += "  skills: [\"*\"]\n";
        }
        if !defaults.is_empty() {
            text += &format!("agent_defaults:\n{defaults}");
        }
        if !text.is_empty() {
            text = format!(
                "# What this project already has for other agent tools. The files are read where they are.\n{text}\n"
            );
        }
        if !self.offered.is_empty() {
            text += &format!(
                "# Your own lists of MCP servers, which `mcp_config` can name too:\n# {}\n\n",
                json!(self.offered)
            );
        }
        text
    }

    /// The servers get an agent of their own, so that one that cannot start fails only that agent's tasks.
    fn server_agent(&self) -> String {
        if self.servers.is_empty() {
            return String::new();
        }
        let mut name = "integrations".to_owned();
        while self.agents.contains(&name) {
            name += "-mcp";
        }
        let description = format!("Uses the tools of these MCP servers: {}.", self.servers.join(", "));
        format!("  {name}:\n    description: {}\n    mcp_servers: {}\n", json!(description), json!(self.servers))
    }
}
