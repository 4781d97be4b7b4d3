//! The outline of a long finished run, with which a client can show the run without reading all of it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::*;

/// The events of a run without the steps of most of its tasks. Those steps can be folded later, a task at a time.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RunOutline {
    /// In order. They include every task's start and end, and every message, artifact and note.
    pub events: Vec<Seq>,
    /// The tasks whose steps are left out.
    pub left_out: Vec<StepsSummary>,
    /// Of the whole run.
    pub usage: Usage,
}

/// What is shown of a task's steps before they have been read.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StepsSummary {
    pub task: TaskId,
    /// Those that have a reply, or are a flow's nodes.
    pub steps_taken: u32,
    pub last_event: Seq,
    #[serde(default, skip_serializing_if = "<[Todo]>::is_empty")]
    pub todos: Arc<[Todo]>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changed_files: Vec<String>,
}

/// The most events that one query may ask for by number.
pub const MAX_EVENTS_BY_NUMBER: usize = 4096;
