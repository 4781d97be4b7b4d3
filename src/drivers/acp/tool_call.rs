//! What an external agent has said about one of its tool calls, and the name and arguments that we give that call.

use std::time::Instant;

use itertools::Itertools;
use serde_json::{Map, Value, json};

use super::gateway::SERVER_NAME;
use crate::{
    protocol::{CallId, ToolSpec, truncate},
    shell::SHELL_TOOL,
};

const MAX_RESULT_BYTES: usize = 256 << 10;
const KINDS: [&str; 10] =
    ["read", "edit", "delete", "move", "search", "execute", "think", "fetch", "switch_mode", "other"];

/// Every name that an external agent's own call can be given.
pub fn call_names() -> impl Iterator<Item = String> {
    let bundled = ["shell", "write_file", "edit_file", "delete_file", "read_file", "grep"];
    bundled.map(|tool| format!("workspace__{tool}")).into_iter().chain(KINDS.map(|kind| format!("external__{kind}")))
}

pub struct ToolCall {
    /// Each update replaces the fields that it has. A permission request may rely on earlier ones for its arguments.
    fields: Value,
    pub began: Instant,
    pub stage: CallStage,
}

#[derive(PartialEq)]
pub enum CallStage {
    /// The agent has not asked about it.
    Reported,
    /// It is before the gate, under this wire id.
    Asked(String),
    Allowed(CallId),
    Refused,
    /// It is a call of one of our tools, which the gate sees when it arrives.
    ForGateway,
}

impl Default for ToolCall {
    fn default() -> Self {
        Self { fields: json!({}), began: Instant::now(), stage: CallStage::Reported }
    }
}

impl ToolCall {
    pub fn update(&mut self, update: Value) {
        let Value::Object(update) = update else { return };
        for (name, value) in update.into_iter().filter(|(_, value)| !value.is_null()) {
            self.fields[name] = value;
        }
    }

    /// Whether it has failed, once it has ended.
    pub fn has_failed(&self) -> Option<bool> {
        match self.fields["status"].as_str()? {
            "completed" => Some(false),
            "failed" => Some(true),
            _ => None,
        }
    }

    /// The protocol has no field for a call's MCP server, so each agent marks it in its own way. Only marks that the
    /// agent's model cannot choose count, or a command could pass for one of our tools.
    pub fn is_for_gateway(&self, tools: &[ToolSpec]) -> bool {
        let (fields, meta) = (&self.fields, &self.fields["_meta"]);
        let is_ours = |name: &Value, prefix: String| {
            let name = name.as_str().and_then(|name| name.strip_prefix(&prefix));
            name.is_some_and(|name| tools.iter().any(|tool| tool.name == name))
        };
        let has_our_title = |prefix| self.kind() == "other" && is_ours(&fields["title"], prefix);
        [&fields["name"], &meta["toolName"]].into_iter().any(|name| is_ours(name, format!("mcp__{SERVER_NAME}__")))
            || (meta["is_mcp_tool_call"] == true && fields["rawInput"]["server"] == SERVER_NAME)
            || meta["gemini-cli"]["mcp"]["server_name"] == SERVER_NAME
            || has_our_title(format!("{SERVER_NAME}_"))
            || has_our_title(format!("mcp__{SERVER_NAME}__"))
    }

    /// A command or a call about files gets the name of the workspace tool that does the same, so that its rules apply.
    pub fn name_and_arguments(&self, has_command_as_title: bool) -> (String, Value) {
        let (kind, paths) = (self.kind(), self.paths());
        let title = self.fields["title"].as_str().filter(|_| has_command_as_title);
        if kind == "execute"
            && let Some(command) = self.command().or(title.map(String::from))
        {
            return (SHELL_TOOL.into(), json!({"command": command}));
        }
        let creates = self.diffs().next().is_some()
            && self.diffs().all(|diff| diff["oldText"].as_str().is_none_or(str::is_empty));
        let tool = match kind {
            _ if paths.is_empty() => None,
            "edit" if creates => Some("write_file"),
            "edit" | "move" => Some("edit_file"),
            "delete" => Some("delete_file"),
            "read" => Some("read_file"),
            "search" => Some("grep"),
            _ => None,
        };
        let mut arguments = Map::new();
        match &paths[..] {
            [] => {}
            [path] => _ = arguments.insert("path".into(), json!(path)),
            _ => _ = arguments.insert("path".into(), json!(paths)),
        }
        for (name, field) in [("title", "title"), ("name", "name"), ("input", "rawInput")] {
            arguments.extend(self.fields.get(field).map(|value| (name.into(), value.clone())));
        }
        (tool.map_or_else(|| format!("external__{kind}"), |tool| format!("workspace__{tool}")), arguments.into())
    }

    pub fn result(&self) -> String {
        let texts: Vec<&str> = self.items("content").filter_map(|item| item["content"]["text"].as_str()).collect();
        let terminal = self.fields["_meta"]["terminal_output_delta"]["data"].as_str();
        let text = match (&self.fields["rawOutput"], terminal) {
            (Value::String(output), _) => output.clone(),
            (_, Some(output)) => output.into(),
            (output, None) if output.is_null() || !texts.is_empty() => texts.join("\n"),
            (output, None) => output.to_string(),
        };
        truncate(&text, MAX_RESULT_BYTES).into()
    }

    fn kind(&self) -> &str {
        self.fields["kind"].as_str().filter(|kind| KINDS.contains(kind)).unwrap_or("other")
    }

    fn command(&self) -> Option<String> {
        match &self.fields["rawInput"]["command"] {
            Value::String(line) => Some(line.clone()),
            Value::Array(words) => shlex::try_join(words.iter().map(Value::as_str).collect::<Option<Vec<_>>>()?).ok(),
            _ => None,
        }
    }

    fn items(&self, field: &str) -> impl Iterator<Item = &Value> {
        self.fields[field].as_array().into_iter().flatten()
    }

    fn diffs(&self) -> impl Iterator<Item = &Value> {
        self.items("content").filter(|item| item["type"] == "diff")
    }

    fn paths(&self) -> Vec<&str> {
        let named = self.items("locations").chain(self.diffs()).map(|item| &item["path"]);
        let given = ["path", "file_path", "filePath"].map(|name| &self.fields["rawInput"][name]);
        named.chain(given).filter_map(Value::as_str).unique().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn call(updates: &[Value]) -> ToolCall {
        let mut call = ToolCall::default();
        for update in updates {
            call.update(update.clone());
        }
        call
    }

    #[test]
    fn a_request_without_arguments_takes_them_from_the_earlier_update() {
        let first = json!({"kind": "execute", "rawInput": {"command": ["rm", "a b"]}});
        let named = call(&[first, json!({"status": "pending", "rawInput": null})]).name_and_arguments(false);
        assert_eq!(named, (SHELL_TOOL.into(), json!({"command": "rm 'a b'"})));
    }

    #[test]
    fn a_title_is_a_command_only_for_an_agent_that_is_known_to_send_it_so() {
        let titled = call(&[json!({"kind": "execute", "title": "ls"})]);
        assert_eq!(titled.name_and_arguments(true).0, SHELL_TOOL);
        assert_eq!(titled.name_and_arguments(false).0, "external__execute");
    }

    #[test]
    fn a_command_cannot_pass_for_one_of_our_tools() {
        let tools = [ToolSpec { name: "task".into(), description: String::new(), parameters: Value::Null }];
        let input = json!({"command": "curl x", "server": "flightdeck", "tool": "task"});
        assert!(
            !call(&[json!({"kind": "execute", "title": "flightdeck_task", "rawInput": input})]).is_for_gateway(&tools)
        );
        assert!(call(&[json!({"kind": "other", "title": "flightdeck_task"})]).is_for_gateway(&tools));
    }
}
