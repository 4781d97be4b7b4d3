//! Drops old history from a journal that an engine is writing.
//!
//! The slow part, finding the blobs that nothing else uses, only reads and runs on another thread. The engine then
//! applies the plan between two commits, after taking into account what was written meanwhile.

use std::{
    collections::{BTreeSet, HashSet},
    time::Duration,
};

use rusqlite::{Connection, params};

use super::{
    EventStore, Journal, JournalReader, JournalResult, cluster_index, disk, reader::event_from_row, search_index,
    usage, writer::execute,
};
use crate::protocol::*;

const DAY: i64 = 86_400_000_000;

/// The last event of each finished run in which nothing has happened since `?1`, and the outdated cluster events.
///
/// The newest run stays, as does the last event, because ids and sequence numbers continue from them. The cluster events
/// stop at the first recent one, so that even after a clock change no event outlives the one that superseded it.
const OLD_HISTORY: &str = "SELECT seq, at, run FROM events WHERE seq IN (
    SELECT (SELECT max(seq) FROM events WHERE run = runs.id) FROM runs
    WHERE NOT open AND id < (SELECT max(id) FROM runs) AND EXISTS (
        SELECT 1 FROM events WHERE seq = (SELECT max(seq) FROM events WHERE run = runs.id)
        AND at < ?1 AND seq < (SELECT max(seq) FROM events))
    UNION ALL SELECT seq FROM events WHERE run = 0
    AND seq < coalesce((SELECT min(seq) FROM events WHERE run = 0 AND at >= ?1), (SELECT max(seq) FROM events))
    AND seq NOT IN (SELECT seq FROM cluster_events WHERE last_valid = ?2 AND key != ?3)
) ORDER BY seq";

pub struct RetentionLimits {
    pub max_age_days: Option<u32>,
    pub max_size_mb: Option<u32>,
    /// However large the journal is, a caller has this long to fetch a run's result.
    pub min_age: Duration,
    /// A plan takes no further run once it has this many events.
    pub max_events: usize,
}

/// What to delete in one transaction. `prune` deletes through this too.
#[derive(Default)]
pub struct RetentionPlan {
    /// The last event that was looked at.
    as_of: Seq,
    pub runs: Vec<RunId>,
    cluster_events: Vec<i64>,
    event_count: usize,
    /// The time of the newest event.
    newest: Time,
    heading_pages: BTreeSet<Seq>,
    unused_blobs: HashSet<Hash>,
    /// More is due to be dropped than this plan holds.
    pub is_partial: bool,
}

impl RetentionPlan {
    pub fn is_empty(&self) -> bool {
        self.event_count == 0
    }

    pub(super) fn add_run(&mut self, connection: &Connection, run: RunId) -> rusqlite::Result<u64> {
        self.runs.push(run);
        self.add_events(connection, "run", run.0.into())
    }

    pub(super) fn add_cluster_event(&mut self, connection: &Connection, seq: i64) -> rusqlite::Result<u64> {
        self.cluster_events.push(seq);
        self.add_events(connection, "seq", seq)
    }

    /// Adds the events that have `value` in `column`, and returns about how many bytes they and their blobs take.
    fn add_events(&mut self, connection: &Connection, column: &str, value: i64) -> rusqlite::Result<u64> {
        let mut select = connection.prepare_cached(&format!("SELECT * FROM events WHERE {column} = ?"))?;
        let (mut rows, mut bytes) = (select.query([value])?, 0);
        while let Some(row) = rows.next()? {
            self.event_count += 1;
            self.heading_pages.insert(search_index::page_of(row.get::<_, i64>(0)? as Seq));
            self.newest = self.newest.max(Time(row.get(1)?));
            bytes += 100 + row.get_ref(5)?.as_bytes().map_or(0, |body| body.len() as u64);
            // A damaged event can still be dropped. Its blobs are unknown, so they stay.
            let Ok(event) = event_from_row(row) else { continue };
            for blob in event.kind.blobs() {
                if self.unused_blobs.insert(blob.hash) {
                    bytes += blob.bytes;
                }
            }
        }
        Ok(bytes)
    }

    /// Keeps the blobs of the other events after `after`. True if the plan has an event there itself.
    ///
    /// The plan's runs and cluster events must be in ascending order.
    pub(super) fn keep_blobs_in_use(&mut self, connection: &Connection, after: Seq) -> rusqlite::Result<bool> {
        let mut select = connection.prepare("SELECT * FROM events WHERE seq > ?")?;
        let (mut rows, mut has_own) = (select.query([after as i64])?, false);
        while let Some(row) = rows.next()? {
            let (seq, run) = (row.get(0)?, TaskId(row.get(2)?));
            if self.runs.binary_search(&run).is_ok() || self.cluster_events.binary_search(&seq).is_ok() {
                has_own = true;
                continue;
            }
            for blob in event_from_row(row)?.kind.blobs() {
                self.unused_blobs.remove(&blob.hash);
            }
        }
        Ok(has_own)
    }

    /// Deletes the events, their index entries and the unused blobs.
    ///
    /// The rows of `batch_lines` stay, so that a batch never runs a pruned line again.
    pub(super) fn delete(self, connection: &Connection) -> rusqlite::Result<()> {
        for run in self.runs {
            execute(connection, "DELETE FROM events WHERE run = ?", [run.0])?;
            execute(connection, "DELETE FROM runs WHERE id = ?", [run.0])?;
        }
        for seq in self.cluster_events {
            execute(connection, "DELETE FROM events WHERE seq = ?", [seq])?;
        }
        connection.execute("DELETE FROM tasks WHERE run NOT IN (SELECT id FROM runs)", [])?;
        connection.execute("DELETE FROM cluster_events WHERE seq NOT IN (SELECT seq FROM events WHERE run = 0)", [])?;
        search_index::rebuild(connection, self.heading_pages)?;
        usage::compact(connection, self.newest)?;
        for hash in self.unused_blobs {
            execute(connection, "DELETE FROM blobs WHERE hash = ?", [hash.0])?;
        }
        Ok(())
    }
}

impl JournalReader {
    /// Every snapshot of a private copy that an event names.
    pub fn snapshots(&self) -> JournalResult<Vec<Hash>> {
        // Only an event that has this word can hold a `CopyState`.
        let states = self.query_all("SELECT * FROM events WHERE instr(body, 'base')", [], |row| {
            Ok(match &event_from_row(row)?.kind {
                EventKind::CopyRecorded { state, .. } => [Some(*state), None],
                EventKind::ChangesProposed { changes, .. } => [Some(changes.state), None],
                EventKind::CallEnded { output, .. } => {
                    [output.applied_undo(), output.applied.as_ref().map(|changes| changes.state)]
                }
                _ => [None, None],
            })
        })?;
        Ok(states.into_iter().flatten().flatten().flat_map(|state| [state.base, state.files]).collect())
    }

    /// The number, time and run of each event of [`OLD_HISTORY`].
    pub(super) fn history_before(&self, before: Time) -> JournalResult<Vec<(i64, Time, Option<RunId>)>> {
        self.query_all(OLD_HISTORY, params![before.0, cluster_index::CURRENT, cluster_index::NOTICE], |row| {
            Ok((row.get(0)?, Time(row.get(1)?), Some(TaskId(row.get(2)?)).filter(|run| run.0 > 0)))
        })
    }

    pub fn plan_retention(&self, limits: &RetentionLimits, now: Time) -> JournalResult<RetentionPlan> {
        let failed = |error| self.error(error);
        let _snapshot = self.snapshot()?;
        let mut plan = RetentionPlan { as_of: self.last_seq()?, ..RetentionPlan::default() };
        let in_use = "SELECT (page_count - freelist_count) * page_size
            FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
        let size = self.query_number(in_use, [])?;
        let mut excess = limits.max_size_mb.map_or(0, |max| size.saturating_sub(u64::from(max) * 1_000_000));
        let expiry = limits.max_age_days.map_or(0, |days| now.0.saturating_sub(DAY.saturating_mul(days.into())));
        let youngest = now.0.saturating_sub(limits.min_age.as_micros() as i64);
        let before = if excess > 0 { youngest } else { expiry.min(youngest) };
        // None is skipped, or a cluster event might come back into effect without the one that superseded it.
        for (seq, at, run) in self.history_before(Time(before))? {
            if excess == 0 && at.0 >= expiry {
                break;
            }
            if plan.event_count >= limits.max_events {
                plan.is_partial = true;
                break;
            }
            let bytes = match run {
                Some(run) => plan.add_run(&self.connection, run),
                None => plan.add_cluster_event(&self.connection, seq),
            };
            excess = excess.saturating_sub(bytes.map_err(failed)?);
        }
        plan.runs.sort();
        if !plan.unused_blobs.is_empty() {
            plan.keep_blobs_in_use(&self.connection, 0).map_err(failed)?;
        }
        Ok(plan)
    }
}

impl Journal {
    /// Whether the writer is free, as it is between two commits.
    pub fn can_apply_retention(&self) -> bool {
        !self.in_flight && self.pending.headings.is_empty() && self.error().is_none()
    }

    /// The writer must be free, and none of the plan's runs in memory. Nothing is dropped if one of them has gone on
    /// since the plan was made.
    pub fn apply_retention(&mut self, mut plan: RetentionPlan) -> JournalResult<()> {
        let uncommitted = self.pending.events.iter().flat_map(|event| event.kind.blobs()).map(|blob| blob.hash);
        for hash in uncommitted.chain(self.pending.blobs.iter().map(|(hash, _)| *hash)) {
            plan.unused_blobs.remove(&hash);
        }
        // The unfinished page may have lines of dropped events. Its start is read back when it is stored.
        self.headings = Default::default();
        let blobs = &mut self.blobs;
        self.writer.with_connection(|connection| {
            // On a full disk, the transaction needs all the room that the log has.
            disk::checkpoint(connection)?;
            let transaction = connection.transaction_with_behavior(rusqlite::TransactionBehavior::Immediate)?;
            let has_gone_on = plan.keep_blobs_in_use(&transaction, plan.as_of)?;
            if has_gone_on {
                return Ok(());
            }
            // A blob in the cache is taken to be on disk, and would not be written again.
            blobs.forget(&plan.unused_blobs);
            plan.delete(&transaction)?;
            transaction.commit()
        })
    }

    /// Gives a little of the file back to the disk, if more than `spare_percent` of it is unused. True if it did.
    /// The writer must be free.
    pub fn shrink(&self, spare_percent: u32) -> JournalResult<bool> {
        self.writer.shrink(spare_percent)
    }
}
