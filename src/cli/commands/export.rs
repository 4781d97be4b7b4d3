//! `export`: writes one run to a new file.

use std::path::PathBuf;

use super::*;
use crate::{config::ProcessRole, journal, protocol::*};

#[derive(clap::Args)]
pub struct ExportArgs {
    /// Any task of the run
    task: TaskId,
    /// A new file [default: run-ID.jsonl]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl ExportArgs {
    pub async fn execute(self, global: &GlobalArgs) -> CliResult<()> {
        let snapshot = open_snapshot(global, self.task).await?;
        let run = snapshot.run.unwrap_or(self.task);
        let path = self.output.unwrap_or_else(|| format!("run-{run}.jsonl").into());
        let unwritable = |error| EngineError::refused(format!("cannot create {}: {error}", path.display()));
        let file =
            journal::export_beside(&snapshot.reader, &snapshot.overview, run, &path).await.map_err(unwritable)?;
        file.persist_noclobber(&path).map_err(|error| unwritable(error.error))?;
        output::println(&format!("Wrote run {run} to {}. `flightdeck replay` opens it.", path.display()))
    }
}

pub(super) async fn open_snapshot(global: &GlobalArgs, task: TaskId) -> CliResult<JournalSnapshot> {
    let mut snapshot = JournalSnapshot::open(global, Some(task)).await?;
    // The cluster file supplies the name, currency and budgets, but the export works without it.
    if !snapshot.engine_is_running
        && let Ok(cluster) = global.load_untrusted(ProcessRole::Engine, &Default::default())
    {
        snapshot.overview.cluster = cluster.info();
    }
    Ok(snapshot)
}
