//! How an MCP server is doing at this moment. It is not journalled.

use serde::{Deserialize, Serialize};

/// All its text is redacted and inert.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ServerStatus {
    pub name: String,
    pub state: ServerState,
    /// Why it is `failed`, `needs-login` or `disabled`, and how to fix that.
    #[serde(rename = "fault")]
    pub error: Option<String>,
    /// Known once it has started, as is the protocol's revision.
    pub transport: Option<String>,
    pub protocol: Option<String>,
    /// As they are offered.
    pub tools: Vec<String>,
    pub calls: u64,
    /// Calls that had no usable reply.
    pub failures: u64,
    /// Over the latest calls.
    pub p50_ms: Option<f64>,
    pub p95_ms: Option<f64>,
    /// Calls that are in flight or wait their turn.
    pub busy: usize,
    /// Open connections, and how many there may be; no limit when each task has its own.
    pub connections: usize,
    pub pool_size: Option<usize>,
    /// Oldest first.
    pub log: Vec<String>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum ServerState {
    /// The next call starts it.
    #[default]
    Idle,
    Starting,
    Ready,
    Failed,
    NeedsLogin,
    Disabled,
}

/// A server, with what the cluster makes of it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ServerView {
    pub status: ServerStatus,
    /// Those that list it.
    pub agents: Vec<super::Text>,
    pub tools: Vec<ToolView>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolView {
    pub spec: super::ToolSpec,
    pub read_only: bool,
    /// Those that may use it.
    pub agents: Vec<super::Text>,
}
