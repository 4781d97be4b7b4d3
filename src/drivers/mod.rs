//! What decides a task's steps. A driver only exchanges messages with the engine: see [`crate::protocol::driver`].

mod channel;
pub mod flow;
pub mod model;
pub mod remote;
pub mod sequence;

pub use channel::*;
