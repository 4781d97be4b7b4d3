//! Puts the server lists of Codex, OpenCode and Zed into the shape that the other tools share.
//!
//! Their values are literal, apart from OpenCode's `{env:NAME}`. Codex's keys that name a variable are put into that form too.

use serde_json::{Map, Value, json};

use crate::secrets::Secrets;

type EntryTranslator<'a> = dyn Fn(&mut Map<String, Value>) + 'a;

/// The file with an `mcpServers` object in place of its own list. `None` if it is not one of these tools' files.
pub(super) fn translate(root: &Value, is_toml: bool, secrets: &Secrets) -> Option<Value> {
    let mut root = root.as_object()?.clone();
    let is_opencode_entry =
        |entry: &Value| entry["command"].is_array() || entry["url"].is_string() || entry["type"].is_string();
    let is_opencode =
        root.get("mcp").and_then(Value::as_object).is_some_and(|list| list.values().any(is_opencode_entry));
    let codex_entry = |entry: &mut Map<String, Value>| codex_entry(entry, secrets);
    let (key, translate_entry): (_, &EntryTranslator) = if is_toml {
        ("mcp_servers", &codex_entry)
    } else if root.contains_key("context_servers") {
        ("context_servers", &zed_entry)
    } else if is_opencode {
        ("mcp", &opencode_entry)
    } else {
        return None;
    };
    let Value::Object(mut servers) = root.shift_remove(key)? else { return None };
    // Each restriction becomes one of Claude Code's permission rules.
    let (mut deny, mut ask) = (Vec::new(), Vec::new());
    for (name, entry) in &mut servers {
        let prefix = format!("mcp__{}", name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_"));
        let mut restrictions = codex_restrictions(entry);
        restrictions.extend(opencode_restrictions(&root, name));
        restrictions.extend(zed_restrictions(&root, name));
        for (tool, is_denied) in restrictions {
            if is_denied { &mut deny } else { &mut ask }.push(format!("{prefix}__{tool}"));
        }
        if let Value::Object(entry) = entry {
            translate_entry(entry);
        }
    }
    root.insert("mcpServers".into(), servers.into());
    if !deny.is_empty() || !ask.is_empty() {
        root.insert("permissions".into(), json!({"deny": deny, "ask": ask}));
    }
    Some(root.into())
}

fn fields(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

fn rename(entry: &mut Map<String, Value>, from: &str, to: &str) {
    if let Some(value) = entry.shift_remove(from) {
        entry.insert(to.into(), value);
    }
}

fn add_to(entry: &mut Map<String, Value>, table: &str, name: &str, value: Value) {
    if let Value::Object(table) = entry.entry(table).or_insert_with(|| json!({})) {
        table.insert(name.into(), value);
    }
}

fn codex_entry(entry: &mut Map<String, Value>, secrets: &Secrets) {
    rename(entry, "http_headers", "headers");
    rename(entry, "tool_timeout_sec", "timeoutSeconds");
    // Codex leaves out a header or a variable whose variable is not set.
    let reference = |name: &str| secrets.variable(name).map(|_| json!(format!("{{env:{name}}}")));
    for (header, variable) in fields(&entry.shift_remove("env_http_headers").unwrap_or_default()) {
        if let Some(value) = variable.as_str().and_then(reference) {
            add_to(entry, "headers", header, value);
        }
    }
    for variable in entry.shift_remove("env_vars").unwrap_or_default().as_array().into_iter().flatten() {
        if let Some(name) = variable.as_str().or(variable["name"].as_str())
            && let Some(value) = reference(name)
            && entry.get("env").and_then(|env| env.get(name)).is_none()
        {
            add_to(entry, "env", name, value);
        }
    }
    if let Some(Value::String(name)) = entry.shift_remove("bearer_token_env_var") {
        add_to(entry, "headers", "Authorization", format!("Bearer {{env:{name}}}").into());
    }
    if let Some(scopes) = entry.shift_remove("scopes") {
        add_to(entry, "oauth", "scopes", scopes);
    }
}

fn opencode_entry(entry: &mut Map<String, Value>) {
    rename(entry, "environment", "env");
    // Its `timeout` is for listing the tools, and not for a call.
    rename(entry, "timeout", "timeout (for the list of tools)");
    if let Some(Value::Array(words)) = entry.get("command").cloned() {
        entry.insert("command".into(), words.first().cloned().unwrap_or_default());
        entry.insert("args".into(), words.into_iter().skip(1).collect());
    }
}

fn zed_entry(entry: &mut Map<String, Value>) {
    entry.shift_remove("source");
    rename(entry, "timeout", "timeoutSeconds");
    // Earlier versions of Zed nest the program, its arguments and its variables.
    if let Some(Value::Object(mut command)) = entry.get("command").cloned() {
        rename(&mut command, "path", "command");
        entry.extend(command);
    }
}

/// A tool or a pattern, and whether it is denied. If not, it must ask.
type Restriction = (String, bool);

fn codex_restrictions(entry: &Value) -> Vec<Restriction> {
    let asks = entry["default_tools_approval_mode"] == "prompt"
        || fields(&entry["tools"]).any(|(_, tool)| tool["approval_mode"] == "prompt");
    if asks { vec![("*".into(), false)] } else { Vec::new() }
}

/// OpenCode calls a tool `SERVER_TOOL`, and takes patterns such as `github*`.
fn opencode_restrictions(root: &Map<String, Value>, server: &str) -> Vec<Restriction> {
    let prefix = format!("{server}_");
    let mut restrictions = Vec::new();
    for setting in ["tools", "permission"].iter().filter_map(|key| root.get(*key)) {
        let rules = if setting.is_string() { json!({"*": setting}) } else { setting.clone() };
        for (pattern, action) in fields(&rules) {
            let covers_all = pattern.split_once('*').is_some_and(|(start, _)| prefix.starts_with(start));
            let Some(tool) = pattern.strip_prefix(&prefix).or(covers_all.then_some("*")) else { continue };
            let is_denied = *action == false || action == "deny";
            if is_denied || action == "ask" {
                restrictions.push((tool.into(), is_denied));
            }
        }
    }
    restrictions
}

/// Zed calls a tool `mcp:SERVER:TOOL`.
fn zed_restrictions(root: &Map<String, Value>, server: &str) -> Vec<Restriction> {
    let prefix = format!("mcp:{server}:");
    let tools = root.get("agent").into_iter().flat_map(|agent| fields(&agent["tool_permissions"]["tools"]));
    let restricted = tools.filter(|(_, rules)| rules["default"] == "deny" || rules["default"] == "confirm");
    restricted
        .filter_map(|(name, rules)| Some((name.strip_prefix(&prefix)?.into(), rules["default"] == "deny")))
        .collect()
}
