//! The processor time and memory that the engine's process takes.

pub use crate::system::process_stats;
