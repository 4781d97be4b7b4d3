//! `prune`: drops old runs from the journal.

use super::*;
use crate::{journal, protocol::*};

#[derive(clap::Args)]
pub struct PruneArgs {
    /// Drop finished runs in which nothing has happened for this many days
    #[arg(long, value_name = "DAYS")]
    older_than: u16,
    /// Only list them
    #[arg(long)]
    dry_run: bool,
}

impl PruneArgs {
    pub fn execute(self, place: &GlobalArgs) -> CliResult {
        let folder = place.state_folder()?;
        let _lock = folder.try_lock()?.ok_or_else(|| CliError::refused("an engine is running; stop it, then prune"))?;
        let path = folder.journal();
        let before = Time(Time::now().0 - i64::from(self.older_than) * 86_400_000_000);
        let runs = if path.exists() { journal::old_runs(&path, before)? } else { Vec::new() };
        if runs.is_empty() {
            return output::println("No finished run is that old, or only the newest, which stays.")
                .map(|()| CliExit::Done);
        }
        let row = |run: &RunSummary| {
            vec![
                run.id.to_string(),
                run.began.timestamp().strftime("%F").to_string(),
                run.state.to_string(),
                summary_line(&run.title, 60),
            ]
        };
        output::println(&output::table(&["run", "began", "state", "task"], runs.iter().map(row).collect()))?;
        if self.dry_run {
            return output::println(&format!("{} run(s) would be dropped.", runs.len())).map(|()| CliExit::Done);
        }
        let size = std::fs::metadata(&path)?.len();
        journal::drop_runs(&path, &runs)?;
        let freed = size.saturating_sub(std::fs::metadata(&path)?.len()) / 1000;
        output::println(&format!("Dropped {} run(s), which freed {freed} kB.", runs.len())).map(|()| CliExit::Done)
    }
}
