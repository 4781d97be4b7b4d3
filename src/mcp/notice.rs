//! What the host has to tell the engine between a call and its result.

use serde_json::{Map, Value};
use tokio::sync::oneshot;

use crate::protocol::{CallId, Text};

/// All its text is redacted.
#[derive(Debug)]
pub enum McpNotice {
    /// At most ten a second for each call.
    Progress {
        call: CallId,
        done: f64,
        total: Option<f64>,
        message: Option<String>,
    },
    /// A list that was known has changed.
    ToolsChanged {
        server: Text,
    },
    /// A tool, or a list, is left out. Each reason is reported once.
    Skipped {
        server: Text,
        reason: String,
    },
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
