//! What the MCP gateway is told of a caller's tools and calls.

use serde::{Deserialize, Serialize};

use super::*;

/// Stands for the agent of a call by hand; a caller's name does for one through the gateway.
pub const OPERATOR: &str = "operator";

/// One client of the gateway. Its calls share what a task would have to itself, such as a browser or a shell's jobs.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct GatewaySession {
    pub caller: String,
    /// Tells apart the clients that share a token. It is only a label, so it holds across a restart.
    pub id: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct GrantedTool {
    /// With its server's own schema.
    pub spec: ToolSpec,
    pub read_only: bool,
    pub open_world: bool,
    pub hints: ToolHints,
}

/// A server's hints about a tool, for the gateway to pass on. Of a server that is not trusted, only the cautious ones are kept.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolHints {
    pub destructive: Option<bool>,
    pub idempotent: Option<bool>,
    pub open_world: Option<bool>,
}

/// Where a caller's call stands.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CallStatus {
    /// With its item, if it is in the inbox.
    Open(Option<(CallId, ItemKind)>),
    Ended(Box<ToolResult>),
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolResult {
    pub failed: bool,
    /// The caller has no tool of that name.
    pub is_unknown_tool: bool,
    /// Whole, however long.
    pub text: Payload,
    pub structured: Option<Payload>,
    pub files: Vec<Artifact>,
    /// The arguments that ran, if the operator changed them.
    pub edited: Option<Payload>,
}
