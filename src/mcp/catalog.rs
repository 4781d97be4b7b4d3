//! Reads what a server offers. Each tool is read by itself, so an invalid one does not affect the others.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use serde_json::{Value, json};

use super::{
    McpFailure, ToolDef,
    connection::McpConnection,
    names,
    resources::{self, ResourceOperation},
    schema,
    server::{DEFAULT_TIMEOUT, McpServer},
};
use crate::{
    config::suggest,
    protocol::{Hash, Text, ToolHints, ToolSpec, truncate},
};

const MAX_PAGES: usize = 1000;
const MAX_TOOLS: usize = 10_000;
const MAX_INSTRUCTIONS_BYTES: usize = 4096;

#[derive(Clone, Copy, PartialEq)]
pub enum CatalogEntryKind {
    Tool,
    /// In the tasks of 2025-11-25, the client has to ask for one.
    ToolAsTask,
    Resource(ResourceOperation),
}

pub struct ToolCatalog {
    pub tools: Arc<[Arc<ToolDef>]>,
    pub by_name: HashMap<String, (Arc<ToolDef>, CatalogEntryKind)>,
    /// The server is built on FastMCP, which marks each of its tools.
    pub is_fastmcp: bool,
}

impl ToolCatalog {
    pub async fn read(server: &McpServer, connection: &McpConnection) -> Result<Self, McpFailure> {
        let (listed, operations) = tokio::join!(list_tools(server, connection), resources::offered(server, connection));
        let (mut seen, mut entries) = (HashSet::new(), Vec::new());
        for mut tool in listed? {
            server.shared.secrets.redact_value(&mut tool);
            match tool["name"].as_str().filter(|name| !name.is_empty()).map(str::to_owned) {
                None => server.warn(&format!("a tool with no name is left out: {}", truncate(&tool.to_string(), 100))),
                Some(name) if !seen.insert(name.clone()) => {
                    server.warn(&format!("`{name}` is listed twice; the first counts"))
                }
                Some(name) => {
                    let as_task = !connection.is_stateless() && tool["execution"]["taskSupport"] == "required";
                    let kind = if as_task { CatalogEntryKind::ToolAsTask } else { CatalogEntryKind::Tool };
                    entries.push((name, tool, kind));
                }
            }
        }
        for operation in operations {
            if seen.insert(operation.method().into()) {
                // The space makes this tool, and not the server's, get the hash suffix if their names collide.
                let label = operation.to_string().replace('_', " ");
                entries.push((label, operation.tool(), CatalogEntryKind::Resource(operation)));
            }
        }
        let config = &server.config;
        let is_excluded_by_safe_name =
            |name: &String| config.exclude_tools.contains(name) && seen.iter().any(|own| names::sanitize(own) == *name);
        let named =
            config.tool_timeouts.keys().chain(&config.exclude_tools).chain(config.include_tools.iter().flatten());
        for unknown in named.filter(|name| !seen.contains(*name) && !is_excluded_by_safe_name(name)) {
            let hint = suggest(unknown, entries.iter().filter_map(|(_, tool, _)| tool["name"].as_str()));
            server.warn(&format!("its entry names a tool `{unknown}`, which it does not have; {hint}"));
        }
        let is_fastmcp = entries.iter().any(|(_, tool, _)| tool["_meta"].get("fastmcp").is_some());
        let instructions = instructions(server, connection);
        let labels: Vec<&str> = entries.iter().map(|(label, ..)| label.as_str()).collect();
        let offered = names::tool_names(&server.prefix, &labels);
        let wanted = |tool: &ToolDef| {
            (tool.read_only || !config.read_only)
                // Other tools deny `get.secret` under the name `get_secret`.
                && !config.exclude_tools.iter().any(|name| *name == tool.name || *name == names::sanitize(&tool.name))
                && config.include_tools.as_ref().is_none_or(|included| included.contains(&tool.name))
        };
        let (mut tools, mut by_name) = (Vec::new(), HashMap::new());
        for ((_, listed, kind), name) in entries.iter().zip(offered) {
            let tool = tool_definition(server, listed, *kind, name, instructions.clone());
            if wanted(&tool) {
                by_name.insert(tool.name.clone(), (tool.clone(), *kind));
                tools.push(tool);
            }
        }
        Ok(Self { tools: tools.into(), by_name, is_fastmcp })
    }
}

fn instructions(server: &McpServer, connection: &McpConnection) -> Option<Text> {
    let info = connection.service.peer_info()?;
    let text = server.shared.secrets.redact(info.instructions.as_deref()?.trim());
    if text.len() > MAX_INSTRUCTIONS_BYTES {
        server.warn(&format!("models see only the first {MAX_INSTRUCTIONS_BYTES} bytes of its instructions"));
    }
    (!text.is_empty()).then(|| truncate(&text, MAX_INSTRUCTIONS_BYTES).into())
}

async fn list_tools(server: &McpServer, connection: &McpConnection) -> Result<Vec<Value>, McpFailure> {
    let (mut listed, mut cursors, mut params) = (Vec::new(), HashSet::new(), json!({}));
    let declares_tools = connection.offers(|offer| offer.tools.is_some());
    while cursors.len() < MAX_PAGES && listed.len() < MAX_TOOLS {
        let mut page = match connection.request("tools/list", params, DEFAULT_TIMEOUT).await {
            // Some servers have tools and do not say so, which is why it is asked at all.
            Err(McpFailure::Refused(_)) if !declares_tools && connection.is_open() => Value::Null,
            page => page?,
        };
        match page.get_mut("tools") {
            Some(Value::Array(tools)) => listed.append(tools),
            _ if declares_tools => server.warn("its reply to tools/list has no `tools`"),
            _ => {}
        }
        match page["nextCursor"].as_str() {
            Some(next) if !next.is_empty() && cursors.insert(next.to_owned()) => params = json!({"cursor": next}),
            _ => return Ok(listed),
        }
    }
    server.warn(&format!("its list goes on past {MAX_TOOLS} tools or {MAX_PAGES} pages; the rest is left out"));
    Ok(listed)
}

fn tool_definition(
    server: &McpServer,
    tool: &Value,
    kind: CatalogEntryKind,
    offered: String,
    server_instructions: Option<Text>,
) -> Arc<ToolDef> {
    let text = |key: &str| tool[key].as_str().map(str::to_owned);
    let schema = Some(&tool["inputSchema"]).filter(|schema| schema.is_object()).cloned();
    let schema = schema.unwrap_or_else(|| json!({"type": "object"}));
    let mut meaning = json!([tool["name"], tool["description"], schema, tool["annotations"]]);
    meaning.sort_all_objects();
    let trusted = server.config.is_trusted();
    let (read_only, open_world) = match kind {
        // These only read, but their arguments reach an untrusted server.
        CatalogEntryKind::Resource(operation) => (true, operation.carries_text() && !trusted),
        _ => (trusted && tool["annotations"]["readOnlyHint"] == true, tool["annotations"]["openWorldHint"] == true),
    };
    let hint =
        |key: &str, cautious: bool| tool["annotations"][key].as_bool().filter(|hint| trusted || *hint == cautious);
    let hints = ToolHints {
        destructive: hint("destructiveHint", true),
        idempotent: hint("idempotentHint", false),
        open_world: hint("openWorldHint", true),
    };
    Arc::new(ToolDef {
        server: server.name.clone(),
        name: text("name").unwrap_or_default(),
        spec: ToolSpec {
            name: offered,
            description: text("description").or_else(|| text("title")).unwrap_or_default(),
            parameters: schema::for_providers(&schema),
        },
        schema,
        read_only,
        open_world,
        hints,
        server_instructions,
        definition: Hash::of(meaning.to_string().as_bytes()),
    })
}
