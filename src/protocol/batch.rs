//! What ties a run to its line of a batch, and what a console and the batches that it starts say to each other.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, watch};

use super::*;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct BatchLine {
    /// Stands for the output folder.
    pub batch: Hash,
    pub id: Text,
    /// Of what the line asks. A line with another digest is other work.
    pub digest: Hash,
    /// The root of the bundled server for this run, in place of the cluster's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workspace: Option<PathBuf>,
}

/// How many lines have come to what.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct LineCounts {
    pub completed: u64,
    /// Failed or canceled.
    pub failed: u64,
    /// They wait for the operator.
    pub parked: u64,
    /// They could not be run as written.
    pub refused: u64,
    /// Not started, because the budget was spent or the batch was stopped.
    pub left: u64,
}

impl LineCounts {
    pub fn sum(&self) -> u64 {
        self.completed + self.failed + self.parked + self.refused + self.left
    }
}

impl std::fmt::Display for LineCounts {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} completed", self.completed)?;
        let others = [(self.failed, "failed"), (self.parked, "parked"), (self.refused, "refused"), (self.left, "left")];
        others.iter().filter(|(count, _)| *count > 0).try_for_each(|(count, word)| write!(f, ", {count} {word}"))
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct BatchProgress {
    pub title: String,
    /// `None` until the lines have been counted, and for a pipe.
    pub total: Option<u64>,
    pub counts: LineCounts,
    pub working: usize,
    /// The latest things that went wrong, oldest first.
    pub errors: Vec<String>,
    /// The closing figures, or why there are none.
    pub summary: Option<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum BatchCommand {
    /// `FILE DIR`, and any options of `run --batch`.
    Start(String),
    /// The batch at this index starts no more lines.
    Stop(usize),
}

/// A console's end of the batches that run beside it.
#[derive(Debug, Clone)]
pub struct BatchHandle {
    pub commands: mpsc::UnboundedSender<BatchCommand>,
    /// Oldest first.
    pub progress: watch::Receiver<Vec<BatchProgress>>,
}
