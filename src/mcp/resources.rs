//! A server's resources and prompts, offered as read-only tools so that they pass the same gate.

use serde_json::{Value, json};

use super::{
    McpFailure,
    connection::McpConnection,
    server::{DEFAULT_TIMEOUT, McpServer},
};

/// In snake case, each is the name of its tool.
#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum ResourceOperation {
    ListResources,
    ListResourceTemplates,
    ReadResource,
    ListPrompts,
    GetPrompt,
}

/// Many servers declare resources and prompts and have none, so each list is looked at.
pub async fn offered(server: &McpServer, connection: &McpConnection) -> Vec<ResourceOperation> {
    let has = async |declared: bool, operation: ResourceOperation, key: &str| {
        if !declared {
            return None;
        }
        match connection.request(operation.method(), json!({}), DEFAULT_TIMEOUT).await {
            Ok(page) => (!page[key][0].is_null() || page["nextCursor"].is_string()).then_some(operation),
            Err(McpFailure::Refused(_)) if operation == ResourceOperation::ListResourceTemplates => None,
            Err(failure) => {
                server.warn(&format!("its {key} are left out: {failure}"));
                None
            }
        }
    };
    let declared = connection.offers(|has| has.resources.is_some());
    let (resources, templates, prompts) = tokio::join!(
        has(declared, ResourceOperation::ListResources, "resources"),
        has(declared, ResourceOperation::ListResourceTemplates, "resourceTemplates"),
        has(connection.offers(|has| has.prompts.is_some()), ResourceOperation::ListPrompts, "prompts"),
    );
    let read_resource = resources.or(templates).map(|_| ResourceOperation::ReadResource);
    let get_prompt = prompts.map(|_| ResourceOperation::GetPrompt);
    [resources, templates, read_resource, prompts, get_prompt].into_iter().flatten().collect()
}

impl ResourceOperation {
    pub fn method(self) -> &'static str {
        match self {
            Self::ListResources => "resources/list",
            Self::ListResourceTemplates => "resources/templates/list",
            Self::ReadResource => "resources/read",
            Self::ListPrompts => "prompts/list",
            Self::GetPrompt => "prompts/get",
        }
    }

    /// Whether an agent's own words are among its arguments.
    pub fn carries_text(self) -> bool {
        matches!(self, Self::ReadResource | Self::GetPrompt)
    }

    /// As a server would list it. Its arguments are the request's parameters.
    pub fn tool(self) -> Value {
        let text = json!({"type": "string"});
        let paged = json!({"cursor": {"type": "string", "description": "The nextCursor of the page before."}});
        let (description, properties, required) = match self {
            Self::ListResources => ("Lists this server's resources and their URIs.", paged, None),
            Self::ListResourceTemplates => ("Lists URI templates; fill one in to read a resource.", paged, None),
            Self::ListPrompts => ("Lists this server's prompts and their arguments.", paged, None),
            Self::ReadResource => ("Reads one of this server's resources.", json!({"uri": text}), Some("uri")),
            Self::GetPrompt => {
                let properties = json!({"name": text, "arguments": {"type": "object", "additionalProperties": text}});
                ("Gets the text of one of this server's prompts.", properties, Some("name"))
            }
        };
        let required = required.as_slice();
        let schema =
            json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false});
        json!({"name": self.method(), "description": description, "inputSchema": schema})
    }

    /// The reply in the shape of a tool's result.
    pub fn into_tool_result(self, mut reply: Value) -> Value {
        let mut items = |key| match reply.get_mut(key).map(Value::take) {
            Some(Value::Array(items)) => items,
            _ => Vec::new(),
        };
        let content: Vec<Value> = match self {
            Self::ReadResource => {
                items("contents").into_iter().map(|it| json!({"type": "resource", "resource": it})).collect()
            }
            Self::GetPrompt => (items("messages").iter())
                .flat_map(|message| {
                    let role = format!("[{}]", message["role"].as_str().unwrap_or("user"));
                    [role.into(), message["content"].clone()]
                })
                .collect(),
            Self::ListResources | Self::ListResourceTemplates | Self::ListPrompts => {
                if let Some(page) = reply.as_object_mut() {
                    page.retain(|key, value| value.is_array() || key == "nextCursor");
                }
                vec![reply.to_string().into()]
            }
        };
        json!({ "content": content })
    }
}
