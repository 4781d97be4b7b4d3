//! The MCP host: starts servers, lists their tools and carries calls, and knows after a failure whether the call may have arrived.

mod cache;
mod catalog;
mod connection;
mod decode;
mod handler;
mod health;
mod host;
mod http_server;
mod lease;
mod limits;
mod log;
mod names;
mod oauth;
mod pool;
mod request;
mod resources;
mod round_trips;
mod schema;
mod server;
mod transport;

pub use host::McpHost;
pub use http_server::{KEEP_ALIVE_INTERVAL, McpHttpService, handle_kept_alive, http_service};
pub use lease::{LeaseExpiry, WorkerLease};
pub use oauth::OAuthLogin;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tokio::sync::oneshot;

use crate::protocol::{CallId, Hash, TaskId, Text, ToolHints, ToolSpec, TraceParent, locked};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolDef {
    pub server: Text,
    /// The server's own name for it.
    pub name: String,
    /// As offered to a model: `server__tool`, with a name and a schema that providers accept.
    pub spec: ToolSpec,
    /// The server's own input schema, against which arguments are checked.
    pub schema: Value,
    /// The tool says that it only reads, and its server is trusted.
    pub read_only: bool,
    pub open_world: bool,
    #[serde(default)]
    pub hints: ToolHints,
    /// What its server says about using its tools.
    #[serde(default)]
    pub server_instructions: Option<Text>,
    /// Changes with its name, description, input schema or hints.
    pub definition: Hash,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct McpCaller {
    pub task: TaskId,
    pub call: CallId,
    pub agent: Text,
    pub trace: TraceParent,
    /// Merged into the request's `_meta`.
    pub meta: Map<String, Value>,
    #[serde(skip)]
    pub lease: WorkerLease,
}

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum McpFailure {
    /// It certainly never arrived, and may succeed later.
    #[error("{0}")]
    NotSent(String),
    /// It may have arrived, and there is no usable reply.
    #[error("{0}")]
    Lost(String),
    /// The server answered with a protocol error, or it can never be sent.
    #[error("{0}")]
    Refused(String),
}

/// What the host has to tell the engine between a call and its result. All its text is redacted.
#[derive(Debug)]
pub enum McpNotice {
    /// At most ten a second for each call.
    Progress { call: CallId, done: f64, total: Option<f64>, message: Option<String> },
    /// A list that was known has changed.
    ToolsChanged { server: Text },
    /// A tool, or a list, is left out. Each reason is reported once.
    Skipped { server: Text, reason: String },
    /// The call waits until the operator answers.
    Question(ElicitationRequest),
}

/// A server asks the operator to fill in a form. The call's timeout is paused meanwhile.
#[derive(Debug)]
pub struct ElicitationRequest {
    pub call: CallId,
    pub message: String,
    /// A JSON schema of an object with plain fields. Fields left out of the answer take their `default`.
    pub schema: Value,
    /// `None` declines. It is closed when the call ends, and dropping it tells the server that nobody answered.
    pub answer: oneshot::Sender<Option<Map<String, Value>>>,
}
