//! Workers over NATS JetStream: what an engine and a worker say, how it is carried, and the worker itself.
//!
//! | In NATS | Holds |
//! |---|---|
//! | A work queue | One ticket for each task that waits. A free worker pulls one, and claims a task with it. |
//! | A key-value bucket | Which engine runs the cluster now. |
//! | An object store | Messages too large for the server, until they are read. |
//!
//! None of it has to outlive the server: the journal is the truth, and the engine fills it again.

mod bus;
mod channel;
mod coordinator;
pub mod wire;
mod worker;

use std::time::Duration;

pub use bus::NatsBus;
pub use channel::ReliableChannel;
pub use coordinator::{FleetCoordinator, FleetEvent};
pub use worker::{WorkerExit, WorkerOptions, run_worker};

/// Between two heartbeats.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);
/// A worker that misses this many in a row is lost.
pub const MAX_MISSED_HEARTBEATS: u32 = 8;
/// A worker starts nothing this long after its last answered heartbeat, so it stops before the engine gives it up.
const LEASE_DURATION: Duration = Duration::from_secs(5);

pub fn machine_name() -> String {
    hostname::get().unwrap_or_default().to_string_lossy().into_owned()
}
