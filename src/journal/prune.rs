//! Drops finished runs and the blobs that only they refer to. The caller holds the state folder's lock.

use std::{
    collections::{BTreeSet, HashSet},
    path::Path,
};

use rusqlite::{Connection, Params};

use super::{Journal, JournalError, blobs_in, schema, search_index};
use crate::protocol::*;

/// The finished runs whose last event is before `before`, oldest first.
///
/// Never the run that began last, nor that of the last event: ids and sequence numbers go on from them.
/// Nor that of a batch's line, which the batch would then run again.
pub fn old_runs(path: &Path, before: Time) -> Result<Vec<RunSummary>, JournalError> {
    let journal = Journal::open(path)?;
    let old = journal.read(|reader| {
        let query = "SELECT id FROM runs WHERE NOT open AND id < (SELECT max(id) FROM runs)
                     AND id NOT IN (SELECT run FROM batch_lines) AND EXISTS (
                         SELECT 1 FROM events WHERE seq = (SELECT max(seq) FROM events WHERE run = runs.id)
                         AND at < ? AND seq < (SELECT max(seq) FROM events))";
        let old: HashSet<RunId> =
            reader.query_all(query, [before.0], |row| row.get(0).map(TaskId))?.into_iter().collect();
        Ok(reader.runs(None, u32::MAX)?.into_iter().rev().filter(|run| old.contains(&run.id)).collect())
    });
    journal.close().and(old)
}

/// All of them or none, and then the file is written anew so that nothing of them stays in it.
pub fn drop_runs(path: &Path, runs: &[RunSummary]) -> Result<(), JournalError> {
    let mut connection = schema::open(path)?;
    let mut work = || {
        let (transaction, mut orphans, mut pages) = (connection.transaction()?, HashSet::new(), BTreeSet::new());
        for run in runs.iter().map(|run| run.id.0) {
            each_event(&transaction, "SELECT seq, body FROM events WHERE run = ?", [run], |seq, body| {
                orphans.extend(blobs_in(body));
                pages.insert(search_index::page_of(seq));
            })?;
            transaction.prepare_cached("DELETE FROM events WHERE run = ?")?.execute([run])?;
            transaction.prepare_cached("DELETE FROM runs WHERE id = ?")?.execute([run])?;
        }
        transaction.execute("DELETE FROM tasks WHERE run NOT IN (SELECT id FROM runs)", [])?;
        search_index::rebuild(&transaction, pages)?;
        each_event(&transaction, "SELECT seq, body FROM events", [], |_, body| {
            blobs_in(body).for_each(|hash| _ = orphans.remove(&hash));
        })?;
        for hash in orphans {
            transaction.prepare_cached("DELETE FROM blobs WHERE hash = ?")?.execute([hash.0])?;
        }
        transaction.commit()?;
        connection.execute_batch("VACUUM")
    };
    work().map_err(|error| JournalError::from_sqlite(path, &error))
}

fn each_event(
    connection: &Connection,
    query: &str,
    values: impl Params,
    mut see: impl FnMut(Seq, &str),
) -> rusqlite::Result<()> {
    let mut statement = connection.prepare_cached(query)?;
    let mut rows = statement.query(values)?;
    while let Some(row) = rows.next()? {
        see(row.get::<_, i64>(0)? as Seq, row.get_ref(1)?.as_str()?);
    }
    Ok(())
}
