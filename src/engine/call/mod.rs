//! A call's life: through the gate, out to its tool, and back as a result.

mod approval;
pub mod direct;
mod dispatch;
pub mod external;
mod in_flight;
mod playback;
mod repeated_write;
pub mod results;
mod skills;

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use in_flight::InFlightCall;
use repeated_write::OpenGatewayWrites;

use super::input::InputSender;
use crate::{config::Cluster, gate::Gate, protocol::CallId};

/// Takes calls through the gate, and keeps track of those that have been sent.
pub struct Dispatcher {
    pub gate: Gate,
    in_flight: HashMap<CallId, InFlightCall>,
    gateway_writes: OpenGatewayWrites,
    /// Calls whose diff is being made on another thread, before they go to the inbox.
    previewing: HashSet<CallId>,
    /// Makes the diffs one at a time, so that calls reach the inbox in their order.
    preview_turn: Arc<tokio::sync::Mutex<()>>,
    inputs: InputSender,
}

impl Dispatcher {
    pub fn new(cluster: Arc<Cluster>, inputs: InputSender) -> Self {
        let (in_flight, gateway_writes, previewing, preview_turn) = Default::default();
        Self { gate: Gate::new(cluster), in_flight, gateway_writes, previewing, preview_turn, inputs }
    }
}
