//! Runs a batch. The runner is a client of the engine, and each line is an ordinary run.

mod console_service;
mod jobs;
mod line;
mod plan;
mod scheduler;

use std::{path::PathBuf, sync::Arc};

pub use console_service::console_service;
pub use plan::{BatchOptions, BatchPlan};
pub use scheduler::{BatchOutcome, BatchUpdate, MAX_PARKED, run};

use crate::{config::Cluster, protocol::EngineError, secrets::Secrets, state::Inconsistent};

/// Loads the cluster file, and returns it with the path of its state folder.
pub type ClusterLoader = Arc<dyn Fn(&Secrets) -> Result<(Cluster, PathBuf), EngineError> + Send + Sync>;
type BatchResult<T> = Result<T, BatchError>;

/// Why a whole batch cannot go on.
#[derive(Debug, thiserror::Error)]
pub enum BatchError {
    #[error(transparent)]
    Request(#[from] EngineError),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error(transparent)]
    Inconsistent(#[from] Inconsistent),
}

impl BatchError {
    fn usage(reason: impl ToString) -> Self {
        EngineError::Invalid(reason.to_string()).into()
    }

    fn failed(reason: impl ToString) -> Self {
        EngineError::Refused(reason.to_string()).into()
    }
}
