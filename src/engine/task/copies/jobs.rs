//! Runs the work on files on other threads, and between those jobs drops the snapshots that only dropped runs used.
//!
//! A job's snapshots are not in the journal until it has ended. So pruning waits for the jobs that are under way, and
//! new jobs wait for it.

use std::{io, path::PathBuf};

use super::{Copies, CopyEvent, JobOutcome};
use crate::{
    engine::{Context, Input},
    journal::JournalReader,
    workspace::copies::CopyStore,
};

type Job = Box<dyn FnOnce(&CopyStore) -> JobOutcome + Send>;

#[derive(Default)]
pub(super) struct Jobs {
    /// How many are under way. The engine waits for them before it stops.
    pub running: usize,
    /// The journal's path, from when pruning is asked for until it starts.
    pruning_due: Option<PathBuf>,
    is_pruning: bool,
    /// Those that wait for pruning.
    held: Vec<Job>,
}

impl Copies {
    pub fn has_jobs(&self) -> bool {
        self.jobs.running > 0
    }

    pub(super) fn spawn(&mut self, job: impl FnOnce(&CopyStore) -> JobOutcome + Send + 'static) {
        if self.jobs.pruning_due.is_some() || self.jobs.is_pruning {
            self.jobs.held.push(Box::new(job));
        } else {
            self.start_job(Box::new(job));
        }
    }

    fn start_job(&mut self, job: Job) {
        let (store, inputs) = (self.store.clone(), self.inputs.clone());
        self.jobs.running += 1;
        // The first jobs start before the engine's runtime does.
        std::thread::spawn(move || _ = inputs.send(Input::Copies(CopyEvent::JobDone(job(&store)))));
    }

    /// Call it when runs have been dropped from the journal.
    pub fn prune(&mut self, cx: &Context, journal: PathBuf) {
        if self.store.is_used() {
            self.jobs.pruning_due = Some(journal);
            self.prune_if_due(cx);
        }
    }

    pub(super) fn prune_if_due(&mut self, cx: &Context) {
        let Some(journal) = self.jobs.pruning_due.take_if(|_| self.jobs.running == 0) else { return };
        self.jobs.is_pruning = true;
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
        self.jobs.is_pruning = false;
        for job in std::mem::take(&mut self.jobs.held) {
            self.start_job(job);
        }
    }
}
