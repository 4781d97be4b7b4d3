//! Drops old runs and cluster-level events, and the blobs that only they use. The caller holds the state folder's lock.

use std::{
    collections::{BTreeSet, HashSet},
    path::Path,
};

use rusqlite::{Connection, params};

use super::{Journal, JournalError, JournalResult, cluster_index, disk, reader::event_from_row, schema, search_index};
use crate::protocol::*;

/// The newest run stays, as does the last event, because ids and sequence numbers continue from them.
pub(super) const OLD_RUNS: &str = "SELECT id FROM runs WHERE NOT open AND id < (SELECT max(id) FROM runs) AND EXISTS (
    SELECT 1 FROM events WHERE seq = (SELECT max(seq) FROM events WHERE run = runs.id)
    AND at < ? AND seq < (SELECT max(seq) FROM events))";

/// Stops at the first recent event, so that even after a clock change no event outlives the one that superseded it.
pub(super) const OLD_CLUSTER_EVENTS: &str = "SELECT seq FROM events WHERE run = 0
    AND seq < coalesce((SELECT min(seq) FROM events WHERE run = 0 AND at >= ?), (SELECT max(seq) FROM events))
    AND seq NOT IN (SELECT seq FROM cluster_events WHERE last_valid = ? AND key != ?) ORDER BY seq";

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
            let old: HashSet<u32> = reader.query_all(OLD_RUNS, [before.0], |row| row.get(0))?.into_iter().collect();
            let runs = reader.runs(None, u32::MAX)?.into_iter().rev().filter(|run| old.contains(&run.id.0)).collect();
            let values = params![before.0, cluster_index::CURRENT, cluster_index::NOTICE];
            Ok(Self { runs, cluster_events: reader.query_all(OLD_CLUSTER_EVENTS, values, |row| row.get(0))? })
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
    let mut unused_blobs = delete_history(&transaction, runs, cluster_events)?;
    for event in transaction.prepare("SELECT * FROM events")?.query_map([], event_from_row)? {
        for blob in event?.kind.blobs() {
            unused_blobs.remove(&blob.hash);
        }
    }
    delete_blobs(&transaction, &unused_blobs)?;
    transaction.commit()
}

/// Deletes events and their index entries, and returns the blobs that they used.
///
/// The rows of `batch_lines` stay, so that a batch never runs a pruned line again.
pub(super) fn delete_history(
    connection: &Connection,
    runs: &[RunId],
    cluster_events: &[i64],
) -> rusqlite::Result<HashSet<Hash>> {
    let (mut blobs, mut pages, mut newest) = (HashSet::new(), BTreeSet::new(), 0);
    let mut delete_events = |column: &str, value: i64| {
        let mut select = connection.prepare_cached(&format!("SELECT * FROM events WHERE {column} = ?"))?;
        let mut rows = select.query([value])?;
        while let Some(row) = rows.next()? {
            pages.insert(search_index::page_of(row.get::<_, i64>(0)? as Seq));
            newest = newest.max(row.get::<_, i64>(1)?);
            // A damaged event can still be dropped. Its blobs are unknown, so they stay.
            if let Ok(event) = event_from_row(row) {
                blobs.extend(event.kind.blobs().map(|blob| blob.hash));
            }
        }
        connection.prepare_cached(&format!("DELETE FROM events WHERE {column} = ?"))?.execute([value])
    };
    for run in runs {
        delete_events("run", run.0.into())?;
        connection.prepare_cached("DELETE FROM runs WHERE id = ?")?.execute([run.0])?;
    }
    for seq in cluster_events {
        delete_events("seq", *seq)?;
    }
    connection.execute("DELETE FROM tasks WHERE run NOT IN (SELECT id FROM runs)", [])?;
    connection.execute("DELETE FROM cluster_events WHERE seq NOT IN (SELECT seq FROM events WHERE run = 0)", [])?;
    search_index::rebuild(connection, pages)?;
    super::usage::compact(connection, Time(newest))?;
    Ok(blobs)
}

pub(super) fn delete_blobs(connection: &Connection, blobs: &HashSet<Hash>) -> rusqlite::Result<()> {
    let mut delete = connection.prepare_cached("DELETE FROM blobs WHERE hash = ?")?;
    blobs.iter().try_for_each(|hash| delete.execute([hash.0]).map(drop))
}
