//! The cluster's agents for A2A callers. Like the console it is a client of the engine: it sends commands and follows events.

mod card;
mod list;
mod operations;
mod projection;
mod push;
mod push_sender;
mod routes;
mod send;
mod store;
mod view;

use std::sync::Arc;

use ::a2a::A2AError;
pub use routes::routes;

use super::http::{HttpState, MemoryReservation};
use crate::{a2a::A2aVersion, protocol::*};

type Result<T> = std::result::Result<T, A2AError>;

/// Ours, from the range that JSON-RPC leaves to servers: the same request may succeed later.
const BUSY: i32 = -32000;

struct A2aState {
    http: HttpState,
    projections: Arc<store::ProjectionStore>,
}

/// Who calls which agent, and in which dialect.
#[derive(Clone)]
struct A2aRequest {
    state: Arc<A2aState>,
    caller: Text,
    agent: Text,
    version: A2aVersion,
    trace: Option<TraceParent>,
    /// Released once the engine has the message, since the wait for its task may be long.
    memory: MemoryReservation,
}

impl HttpState {
    fn agent_url(&self, agent: &str) -> String {
        let cluster = self.cluster();
        let base = cluster.serve.public_url.as_ref().unwrap_or(&self.url);
        format!("{base}/agents/{}", percent_encoding::utf8_percent_encode(agent, percent_encoding::CONTROLS))
    }
}

/// Hides an engine error from the caller, since it can name the engine's files.
impl From<EngineError> for A2AError {
    fn from(error: EngineError) -> Self {
        tracing::error!(%error, "an A2A request failed");
        Self::internal("the cluster cannot answer now; its log says why")
    }
}
