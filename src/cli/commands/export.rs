//! `export`: writes one run to a new file.

use std::{
    io::BufWriter,
    path::{Path, PathBuf},
};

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
    pub async fn execute(self, global: &GlobalArgs) -> CliResult {
        let mut snapshot = JournalSnapshot::open(global, Some(self.task)).await?;
        // The cluster file supplies the name, currency and budgets, but the export works without it.
        if !snapshot.engine_is_running
            && let Ok(cluster) = global.load_untrusted(ProcessRole::Engine, &Default::default())
        {
            snapshot.overview.cluster = cluster.info();
        }
        let run = snapshot.run.unwrap_or(self.task);
        let path = self.output.unwrap_or_else(|| format!("run-{run}.jsonl").into());
        let unwritable = |error| CliError::refused(format!("cannot create {}: {error}", path.display()));
        let file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(Path::new("."))).map_err(unwritable)?;
        let mut writer = BufWriter::with_capacity(64 << 10, file.as_file());
        journal::export_run(&snapshot.reader, &snapshot.overview, run, &mut writer).await.map_err(CliError::refused)?;
        writer.into_inner().map_err(|error| error.into_error())?.sync_all()?;
        file.persist_noclobber(&path).map_err(|error| unwritable(error.error))?;
        output::println(&format!("Wrote run {run} to {}. `flightdeck replay` opens it.", path.display()))?;
        Ok(CliExit::Done)
    }
}
