//! The ways in which work comes in, apart from the operator's own commands.

pub mod a2a;
pub mod batch;
mod file_watch;
pub mod gateway;
pub mod schedules;
pub mod triggers;
pub mod webhooks;
