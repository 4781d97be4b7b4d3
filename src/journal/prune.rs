//! Drops old runs and cluster-level events, and the blobs that only they use. The caller holds the state folder's lock.

use std::{
    collections::{BTreeSet, HashSet},
    path::Path,
};

use rusqlite::{Connection, params};

use super::{Journal, JournalError, JournalResult, cluster_index, reader::event_from_row, schema, search_index};
use crate::protocol::*;

/// The newest run stays, as does the last event, because ids and sequence numbers continue from them.
pub(super) const OLD_RUNS: &str = "SELECT id FROM runs WHERE NOT open AND id < (SELECT max(id) FROM runs) AND EXISTS (
    SELECT 1 FROM events WHERE seq = (SELECT max(seq) FROM events WHERE run = runs.id)
    AND at < ? AND seq < (SELECT max(seq) FROM events))";

/// Stops at the first recent event, so that even after a clock change no event outlives the one that superseded it.
pub(super) const OLD_CLUSTER_EVENTS: &str = "SELECT seq FROM events WHERE run = 0
    AND seq < coalesce((SELECT min(seq) FROM events WHERE run = 0 AND at >= ?), (SELECT max(seq) FROM events))
    AND seq NOT IN (SELECT seq FROM cluster_events WHERE last_valid = ? AND key != ?)";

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

    /// Drops everything in one transaction, and then rewrites the file so that no trace stays in it.
    pub fn apply(&self, path: &Path) -> JournalResult<()> {
        self.delete(&mut schema::open(path)?).map_err(|error| JournalError::from_sqlite(path, &error))
    }

    fn delete(&self, connection: &mut Connection) -> rusqlite::Result<()> {
        let transaction = connection.transaction()?;
        let runs: Vec<RunId> = self.runs.iter().map(|run| run.id).collect();
        let mut unused_blobs = delete_history(&transaction, &runs, &self.cluster_events)?;
        for event in transaction.prepare("SELECT * FROM events")?.query_map([], event_from_row)? {
            for blob in event?.kind.blobs() {
                unused_blobs.remove(&blob.hash);
            }
        }
        delete_blobs(&transaction, &unused_blobs)?;
        transaction.commit()?;
        connection.execute_batch("VACUUM")
    }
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
    cluster_index::rebuild(connection)?;
    search_index::rebuild(connection, pages)?;
    super::usage::compact(connection, Time(newest))?;
    Ok(blobs)
}

pub(super) fn delete_blobs(connection: &Connection, blobs: &HashSet<Hash>) -> rusqlite::Result<()> {
    let mut delete = connection.prepare_cached("DELETE FROM blobs WHERE hash = ?")?;
    blobs.iter().try_for_each(|hash| delete.execute([hash.0]).map(drop))
}
