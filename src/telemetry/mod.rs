//! What the engine tells of itself outside the journal: log files, metrics, traces, alerts and webhooks.

mod alerts;
mod event_loop;
mod exporter;
pub mod logs;
mod metrics;
mod monitor;
mod notifications;
mod traces;
mod webhook;

pub use monitor::Monitor;
