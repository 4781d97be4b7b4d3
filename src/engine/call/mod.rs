//! A call's life: through the gate, out to its tool, and back as a result.

mod approval;
mod dispatch;
pub mod external;
mod in_flight;
mod repeated_write;
pub mod results;

use std::{collections::HashMap, sync::Arc};

pub use approval::check_edit;
use in_flight::InFlightCall;
use repeated_write::OpenGatewayWrites;
use serde_json::Value;

use super::task::{PreparedAgent, TaskRuntime};
use crate::protocol::{CallId, InboxRequest};

/// Takes calls through the gate, and keeps track of those that have been sent.
#[derive(Default)]
pub struct Dispatcher {
    in_flight: HashMap<CallId, InFlightCall>,
    gateway_writes: OpenGatewayWrites,
    /// Calls whose diff is being made on another thread, each with the request that then goes to the inbox.
    previewing: HashMap<CallId, InboxRequest>,
    /// Makes the diffs one at a time, so that calls reach the inbox in their order.
    preview_turn: Arc<tokio::sync::Mutex<()>>,
}

/// A call on its way through the gate.
pub struct ReadyCall<'a> {
    pub id: CallId,
    pub arguments: Value,
    pub runtime: &'a TaskRuntime,
    /// The agent whose tool it calls.
    pub prepared: &'a PreparedAgent,
}
