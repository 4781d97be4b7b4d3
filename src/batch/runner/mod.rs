//! Runs a batch. The runner is a client of the engine, and each line is an ordinary run.

mod console_service;
mod jobs;
mod line;
mod plan;
mod scheduler;

use std::{path::PathBuf, sync::Arc};

pub use console_service::console_service;
pub use line::LineRun;
pub use plan::{BatchOptions, BatchPlan};
pub use scheduler::{BatchOutcome, BatchUpdate, MAX_PARKED, run};

use crate::{config::Cluster, protocol::EngineResult, secrets::Secrets};

/// Loads the cluster file, and returns it with the path of its state folder.
pub type ClusterLoader = Arc<dyn Fn(&Secrets) -> EngineResult<(Cluster, PathBuf)> + Send + Sync>;
