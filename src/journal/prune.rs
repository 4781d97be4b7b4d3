//! Drops old runs and cluster-level events, and the blobs that only they use. The caller holds the state folder's lock.

use std::{collections::HashSet, path::Path};

use rusqlite::Connection;

use super::{Journal, JournalError, JournalResult, RetentionPlan, disk, schema};
use crate::protocol::*;

#[derive(Default)]
pub struct PrunePlan {
    /// The finished runs, oldest first.
    pub runs: Vec<RunSummary>,
    /// The notices, and the changes to the cluster that are no longer in effect.
    pub cluster_events: Vec<i64>,
}

impl PrunePlan {
    /// Finds what is older than `before`.
    pub fn new(path: &Path, before: Time) -> JournalResult<Self> {
        let journal = Journal::open(path)?;
        let plan = journal.read(|reader| {
            let old = reader.history_before(before)?;
            let old_runs: HashSet<RunId> = old.iter().filter_map(|(_, _, run)| *run).collect();
            let runs = reader.runs(None, u32::MAX)?.into_iter().rev().filter(|run| old_runs.contains(&run.id));
            let cluster_events = old.iter().filter(|(_, _, run)| run.is_none()).map(|(seq, _, _)| *seq);
            Ok(Self { runs: runs.collect(), cluster_events: cluster_events.collect() })
        });
        journal.close().and(plan)
    }

    /// Drops everything, and then rewrites the file so that no trace stays in it. False if there was no room to rewrite it.
    ///
    /// It takes one transaction if the disk has room for that. If not, smaller ones make room for the rest.
    pub fn apply(&self, path: &Path) -> JournalResult<bool> {
        let failed = |error| JournalError::from_sqlite(path, &error);
        let mut connection = schema::open(path)?;
        let runs: Vec<RunId> = self.runs.iter().map(|run| run.id).collect();
        let (mut runs, mut events) = (&runs[..], &self.cluster_events[..]);
        let mut at_once = runs.len().max(events.len());
        while !runs.is_empty() || !events.is_empty() {
            let (first_runs, other_runs) = runs.split_at(at_once.min(runs.len()));
            let (first_events, other_events) = events.split_at(at_once.min(events.len()));
            match delete(&mut connection, first_runs, first_events).map_err(failed) {
                Ok(()) => (runs, events, at_once) = (other_runs, other_events, at_once * 2),
                Err(JournalError::Unwritable { .. }) if at_once > 1 => at_once = at_once.div_ceil(4),
                Err(error) => return Err(error),
            }
            disk::checkpoint(&connection).map_err(failed)?;
            while disk::shrink(&connection, 0).map_err(failed)? {}
        }
        // This also lets a journal of an earlier format shrink from now on.
        match connection.execute_batch("PRAGMA auto_vacuum = INCREMENTAL; VACUUM").map_err(failed) {
            Err(JournalError::Unwritable { .. }) => Ok(false),
            rewritten => rewritten.map(|()| true),
        }
    }
}

fn delete(connection: &mut Connection, runs: &[RunId], cluster_events: &[i64]) -> rusqlite::Result<()> {
    let transaction = connection.transaction()?;
    let mut plan = RetentionPlan::default();
    for run in runs {
        plan.add_run(&transaction, *run)?;
    }
    for seq in cluster_events {
        plan.add_cluster_event(&transaction, *seq)?;
    }
    plan.keep_blobs_in_use(&transaction, 0)?;
    plan.delete(&transaction)?;
    transaction.commit()
}
