//! `prune`: drops old runs and outdated cluster-level events from the journal.

use super::*;
use crate::{
    journal::{self, JournalReader, PrunePlan, StateFolder},
    protocol::*,
    state::State,
    workspace::copies::CopyStore,
};

#[derive(clap::Args)]
pub struct PruneArgs {
    /// Drop finished runs in which nothing has happened for this many days
    #[arg(long, value_name = "DAYS")]
    older_than: u16,
    /// Only list them
    #[arg(long)]
    dry_run: bool,
}

/// Drops the snapshots of private copies that only the dropped runs used.
fn prune_snapshots(folder: &StateFolder) -> CliResult<()> {
    let store = CopyStore::new(folder.path(), None);
    if !store.is_used() {
        return Ok(());
    }
    let mut state = State::default();
    JournalReader::open(&folder.journal())?.fold(EventScope::All, &mut state)?;
    store.remove(&Vec::from_iter(store.stored().into_iter().filter(|task| !state.tasks.contains_key(task))))?;
    Ok(store.prune(state.snapshots())?)
}

impl PruneArgs {
    pub fn execute(self, global: &GlobalArgs) -> CliResult<()> {
        let folder = global.state_folder()?;
        let _lock =
            folder.try_lock()?.ok_or_else(|| EngineError::refused("an engine is running; stop it, then prune"))?;
        let path = folder.journal();
        journal::release_reserve(&path);
        let _reserve = scopeguard::guard((), |()| journal::keep_reserve(&path));
        let before = Time(Time::now().0 - i64::from(self.older_than) * 86_400_000_000);
        let plan = if path.exists() { PrunePlan::new(&path, before)? } else { PrunePlan::default() };
        let mut dropped = format!("{} run(s)", plan.runs.len());
        if plan.runs.is_empty() {
            output::println("No finished run is that old, or only the newest, which stays.")?;
        } else {
            let row = |run: &RunSummary| {
                row![run.id, run.began.timestamp().strftime("%F"), run.state, summary_line(&run.title, 60)]
            };
            output::print_table(&["run", "began", "state", "task"], plan.runs.iter().map(row))?;
        }
        if !plan.cluster_events.is_empty() {
            dropped += &format!(" and {} outdated cluster event(s)", plan.cluster_events.len());
        } else if plan.runs.is_empty() {
            return Ok(());
        }
        if self.dry_run {
            return output::println(&format!("{dropped} would be dropped."));
        }
        let size = std::fs::metadata(&path)?.len();
        if !plan.apply(&path)? {
            output::eprintln(
                "The disk had no room to rewrite the journal, so its file may still hold traces of what was dropped.",
            );
        }
        prune_snapshots(&folder)?;
        let freed = size.saturating_sub(std::fs::metadata(&path)?.len()) / 1000;
        output::println(&format!("Dropped {dropped}, which freed {freed} kB."))
    }
}
