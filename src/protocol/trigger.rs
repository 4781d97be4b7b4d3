//! What the journal keeps of a schedule, and a request to an incoming webhook.

use serde::{Deserialize, Serialize};

use super::*;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ScheduleState {
    pub agent: Text,
    /// The cron expression with its time zone, or the interval.
    pub timing: Text,
    /// The first line of its prompt.
    pub prompt: Text,
    /// `None` while it is paused, or if no time is left that fits it.
    pub next: Option<Time>,
    pub paused: bool,
    pub last_firing: Option<Firing>,
    /// The newest run that it started.
    pub last_run: Option<RunId>,
    /// How that run ended.
    pub last_outcome: Option<TaskState>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Firing {
    pub at: Time,
    /// The time that it was for, which after downtime is the first that was missed. `None` if the operator ran it.
    pub due: Option<Time>,
    /// It started nothing, because the last run was still open.
    pub skipped: bool,
}

/// A request to `/hooks/NAME` that the listener has authenticated.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct WebhookDelivery {
    pub webhook: String,
    /// The caller's name, or `GitHub`.
    pub sender: String,
    /// The sender's id for this delivery, which a redelivery repeats.
    pub id: Option<String>,
    /// The kind of event, if a header names it.
    pub event: Option<String>,
    pub body: String,
}
