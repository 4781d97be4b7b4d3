//! The limits that other tools put on the servers in their lists, in the list's own file or in their settings.

use std::{
    io::ErrorKind,
    path::{Path, PathBuf},
};

use regex::Regex;
use serde_json::Value;

use super::{ServerConfig, import::field};

/// Claude Code keeps its history in one of these files, so they can be far larger than a cluster file.
const MAX_SETTINGS_BYTES: u64 = 256 << 20;
const CLAUDE_MANAGED: [&str; 2] =
    ["/etc/claude-code/managed-settings.json", "/Library/Application Support/ClaudeCode/managed-settings.json"];
const DENY_LISTS: [&str; 4] = ["disabledMcpServers", "disabledMcpjsonServers", "deniedMcpServers", "excludeMCPServers"];
const GEMINI_SWITCHES: &str = "mcp-server-enablement.json";

#[derive(Default)]
pub(super) struct ImportRestrictions {
    /// Each object of settings, with the file that it is from.
    settings: Vec<(PathBuf, Value)>,
    /// Why one of the files cannot be read. It may hold a restriction, so no server of the list starts.
    unreadable: Option<String>,
    /// Where settings were looked for, whether or not there were any.
    pub files: Vec<PathBuf>,
}

impl ImportRestrictions {
    /// Loads the restrictions on the server list in `path`, whose content is `root`.
    pub fn load(path: &Path, root: &Value, project: &Path) -> Self {
        let home = std::env::home_dir();
        let folders = || [Some(project), home.as_deref()].into_iter().flatten();
        let mut files = Vec::new();
        if path.ends_with(".mcp.json") || path.ends_with(".claude.json") {
            files.extend(folders().map(|folder| folder.join(".claude/settings.json")));
            files.extend(folders().map(|folder| folder.join(".claude/settings.local.json")));
            files.extend(home.iter().map(|home| home.join(".claude.json")));
            files.extend(CLAUDE_MANAGED.map(PathBuf::from));
        } else if path.parent().is_some_and(|folder| folder.ends_with(".gemini")) {
            files.extend(folders().map(|folder| folder.join(".gemini/settings.json")));
            files.extend(home.iter().map(|home| home.join(".gemini").join(GEMINI_SWITCHES)));
        }
        let mut restrictions = Self::default();
        restrictions.add(path, root.clone(), project);
        for file in files.iter().filter(|file| *file != path) {
            match read(file) {
                Ok(settings) => restrictions.add(file, settings, project),
                Err(cause) => {
                    restrictions.unreadable = Some(format!("{} may restrict it, and {cause}", file.display()));
                }
            }
        }
        Self { files, ..restrictions }
    }

    fn add(&mut self, file: &Path, settings: Value, project: &Path) {
        // Claude Code files a project under its own folder, or under the root of its Git repository.
        let repository = project.ancestors().find(|folder| folder.join(".git").exists());
        let real = project.canonicalize().ok();
        for folder in [real.as_deref(), repository].into_iter().flatten() {
            self.settings.push((file.into(), settings["projects"][&*folder.to_string_lossy()].clone()));
        }
        self.settings.push((file.into(), settings));
    }

    /// Narrows the server's tools, or disables it with the reason in `import_error`.
    pub fn apply(&self, name: &str, entry: &Value, server: &mut ServerConfig) {
        if let Some(reason) = self.reason_to_disable(name, entry, server) {
            server.disabled = true;
            server.import_error = Some(reason);
        }
        for (_, settings) in &self.settings {
            let permissions = field(settings, "permissions");
            let denied = names(field(permissions, "deny")).filter_map(|rule| tool_in_rule(rule, name));
            server.exclude_tools.extend(denied.map(String::from));
            if names(field(permissions, "ask")).any(|rule| tool_in_rule(rule, name).is_some()) {
                // Every tool of a server whose read-only hints are not believed asks by default.
                server.trusted = Some(false);
            }
            for tool in names(field(settings, "excludeTools")).chain(names(&settings["tools"]["exclude"])) {
                let own = [format!("{name}__"), format!("mcp_{name}_")].iter().find_map(|it| tool.strip_prefix(it));
                server.exclude_tools.push(own.unwrap_or(tool).into());
            }
        }
        if !server.disabled && server.exclude_tools.iter().any(|tool| tool.contains('*')) {
            let reason = "the tool that it is imported from denies its tools by a pattern, or denies them all";
            server.disabled = true;
            server.import_error = Some(reason.into());
        }
    }

    fn reason_to_disable(&self, name: &str, entry: &Value, server: &ServerConfig) -> Option<String> {
        let sandbox = field(entry, "sandboxEnabled");
        if *sandbox == true || sandbox.as_str().is_some_and(|word| word.eq_ignore_ascii_case("true")) {
            return Some(
                "its entry has `sandboxEnabled`, and Flightdeck cannot confine an MCP server; \
                 to run it unconfined, give it its own `command` under `mcp_servers`"
                    .into(),
            );
        }
        let is_listed = |list: &Value| items(list).iter().any(|item| matches(item, name, server));
        let mut allowed = Vec::new();
        for (file, settings) in &self.settings {
            let because = |key: &str| Some(format!("`{key}` in {} rules it out", file.display()));
            if let Some(key) = DENY_LISTS.into_iter().find(|key| is_listed(field(settings, key))) {
                return because(key);
            }
            // The list's own `mcp.excluded` and `mcp.allowed` have disabled the entry already.
            if !server.disabled && is_listed(&settings["mcp"]["excluded"]) {
                return because("mcp.excluded");
            }
            for (key, list) in
                [("mcp.allowed", &settings["mcp"]["allowed"]), ("allowMCPServers", field(settings, "allowMCPServers"))]
            {
                if !server.disabled && !items(list).is_empty() && !is_listed(list) {
                    return because(key);
                }
            }
            if settings["admin"]["mcp"]["enabled"] == false {
                return because("admin.mcp.enabled");
            }
            if file.ends_with(GEMINI_SWITCHES) && settings[name.trim().to_lowercase()]["enabled"] == false {
                return because("enabled");
            }
            let list = field(settings, "allowedMcpServers");
            if !list.is_null() {
                allowed.push((file, items(list)));
            }
        }
        // Claude Code merges its allow lists. Where they name commands or URLs, a name is not enough.
        let all = || allowed.iter().flat_map(|(_, list)| list.iter());
        let key = if server.url.is_empty() { "serverCommand" } else { "serverUrl" };
        let is_strict = all().any(|item| item.get(key).is_some());
        if let Some((file, _)) = allowed.first()
            && !all().any(|item| (!is_strict || item.get(key).is_some()) && matches(item, name, server))
        {
            return Some(format!("`allowedMcpServers` in {} rules it out", file.display()));
        }
        self.unreadable.clone()
    }
}

/// A file that is not there is `Null`.
fn read(file: &Path) -> Result<Value, String> {
    let unreadable = |error| format!("cannot be read: {error}");
    match file.metadata() {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => return Ok(Value::Null),
        Err(error) => return Err(unreadable(error)),
        Ok(found) if !found.is_file() || found.len() > MAX_SETTINGS_BYTES => {
            return Err("is not a file of at most 256 MiB".into());
        }
        Ok(_) => {}
    }
    let bytes = std::fs::read(file).map_err(unreadable)?;
    jsonc_parser::parse_to_serde_value(&encoding_rs::UTF_8.decode(&bytes).0, &Default::default())
        .map_err(|error| format!("is not JSON at line {}", error.line_display()))
}

/// One value where a list belongs counts as a list of one.
fn items(list: &Value) -> &[Value] {
    match list {
        Value::Null => &[],
        Value::Array(items) => items,
        one => std::slice::from_ref(one),
    }
}

fn names(list: &Value) -> impl Iterator<Item = &str> {
    items(list).iter().filter_map(Value::as_str)
}

/// An item is a name, or one of Claude Code's `serverName`, `serverCommand` and `serverUrl`.
fn matches(item: &Value, name: &str, server: &ServerConfig) -> bool {
    if let Some(listed) = item.as_str().or(item["serverName"].as_str()) {
        return listed.trim().eq_ignore_ascii_case(name.trim());
    }
    if let Some(pattern) = item["serverUrl"].as_str() {
        return !server.url.is_empty() && matches_pattern(pattern, &server.url);
    }
    server.url.is_empty() && names(&item["serverCommand"]).eq([&server.command].into_iter().chain(&server.args))
}

/// `*` stands for any text. A URL fits with or without its last slash, and a pattern with no path fits every path.
fn matches_pattern(pattern: &str, text: &str) -> bool {
    let has_no_path = pattern.split_once("://").is_some_and(|(_, rest)| !rest.contains('/'));
    let path = if has_no_path { "(/.*)?" } else { "" };
    Regex::new(&format!("(?i)^{}{path}$", regex::escape(pattern).replace(r"\*", ".*")))
        .is_ok_and(|pattern| pattern.is_match(text) || pattern.is_match(&format!("{text}/")))
}

/// The tool of this server that a permission rule such as `mcp__github__push` names; `*` if it names them all.
fn tool_in_rule<'a>(rule: &'a str, server: &str) -> Option<&'a str> {
    let rule = rule.split('(').next()?.strip_prefix("mcp__")?;
    let server = server.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    let (named, tool) = rule.split_once("__").unwrap_or((rule, "*"));
    matches_pattern(named, &server).then_some(tool)
}
