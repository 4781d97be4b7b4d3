//! The cluster's agents for A2A callers. Like the console it is a client of the engine: it sends commands and follows events.

mod card;
mod courier;
mod download;
mod feed;
mod hub;
mod list;
mod operations;
mod problem;
mod push;
mod routes;
mod send;
mod view;

use std::sync::Arc;

use ::a2a::A2AError;
pub use routes::routes;

use super::http::{Reservation, Site};
use crate::{a2a::Version, protocol::*};

type Result<T> = std::result::Result<T, A2AError>;

/// Ours, from the range that JSON-RPC leaves to servers: the same request may succeed later.
const BUSY: i32 = -32000;

struct Desk {
    site: Site,
    hub: Arc<hub::Hub>,
}

/// Who calls which agent, and in which dialect.
#[derive(Clone)]
struct Visit {
    desk: Arc<Desk>,
    caller: Text,
    agent: Text,
    version: Version,
    trace: Option<TraceParent>,
    /// Released once the engine has the message, since the wait for its task may be long.
    memory: Reservation,
}

impl Desk {
    fn url_of(&self, agent: &str) -> String {
        format!("{}/agents/{}", self.site.url, percent_encoding::utf8_percent_encode(agent, percent_encoding::CONTROLS))
    }
}

/// The engine's own faults name its files, which are no business of a caller's.
fn unavailable(refusal: Refusal) -> A2AError {
    tracing::error!(%refusal, "an A2A request failed");
    A2AError::internal("the cluster cannot answer now; its log says why")
}
