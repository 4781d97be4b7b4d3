//! Drops the snapshots that only dropped runs used, while the engine works.
//!
//! A job's snapshots are not in the journal until it has ended. So pruning waits for the jobs that are under way, and
//! new jobs wait for it.

use std::{io, path::PathBuf};

use super::{Copies, Job, JobOutcome};
use crate::{engine::context::Context, journal::JournalReader};

#[derive(Default)]
pub(super) struct Pruning {
    /// The journal's path, from when pruning is asked for until it starts.
    due: Option<PathBuf>,
    is_running: bool,
    pub held_jobs: Vec<Job>,
}

impl Pruning {
    pub fn holds_jobs(&self) -> bool {
        self.due.is_some() || self.is_running
    }
}

impl Copies {
    /// Call it when runs have been dropped from the journal.
    pub fn prune(&mut self, cx: &Context, journal: PathBuf) {
        if self.store.is_used() {
            self.pruning.due = Some(journal);
            self.prune_if_due(cx);
        }
    }

    pub(super) fn prune_if_due(&mut self, cx: &Context) {
        let Some(journal) = self.pruning.due.take_if(|_| self.jobs == 0) else { return };
        self.pruning.is_running = true;
        // The latest events may not be on disk yet.
        let mut kept = cx.state.snapshots();
        self.start_job(Box::new(move |store| {
            let journalled = JournalReader::open(&journal).and_then(|reader| reader.snapshots());
            JobOutcome::Pruned(journalled.map_err(io::Error::other).and_then(|journalled| {
                kept.extend(journalled);
                store.prune(kept)
            }))
        }));
    }

    pub(super) fn on_pruned(&mut self, cx: &mut Context, outcome: io::Result<()>) {
        if let Err(error) = outcome {
            cx.warn_cluster(&format!("Old snapshots of private copies could not be dropped: {error}"));
        }
        self.pruning.is_running = false;
        for job in std::mem::take(&mut self.pruning.held_jobs) {
            self.start_job(job);
        }
    }
}
