//! Drops old history from a journal that an engine is writing.
//!
//! The slow part, finding the blobs that nothing else uses, only reads and runs on another thread. The engine then
//! applies the plan between two commits, after taking into account what was written meanwhile.

use std::{collections::HashSet, time::Duration};

use rusqlite::{Connection, params};

use super::{Journal, JournalReader, JournalResult, cluster_index, disk, prune, reader::event_from_row};
use crate::protocol::*;

const DAY: i64 = 86_400_000_000;

pub struct RetentionLimits {
    pub max_age_days: Option<u32>,
    pub max_size_mb: Option<u32>,
    /// However large the journal is, a caller has this long to fetch a run's result.
    pub min_age: Duration,
    /// A plan takes no further run once it has this many events.
    pub max_events: usize,
}

#[derive(Default)]
pub struct RetentionPlan {
    /// The last event that was looked at.
    as_of: Seq,
    pub runs: Vec<RunId>,
    cluster_events: Vec<i64>,
    events: HashSet<Seq>,
    unused_blobs: HashSet<Hash>,
    /// More is due to be dropped than this plan holds.
    pub is_partial: bool,
}

impl RetentionPlan {
    pub fn is_empty(&self) -> bool {
        self.events.is_empty()
    }

    /// Adds the events that have `value` in `column`, and returns about how many bytes they and their blobs take.
    fn add(&mut self, connection: &Connection, column: &str, value: i64) -> rusqlite::Result<u64> {
        let mut select = connection.prepare_cached(&format!("SELECT * FROM events WHERE {column} = ?"))?;
        let (mut rows, mut bytes) = (select.query([value])?, 0);
        while let Some(row) = rows.next()? {
            self.events.insert(row.get::<_, i64>(0)? as Seq);
            bytes += 100 + row.get_ref(5)?.as_bytes()?.len() as u64;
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

    /// Keeps the blobs of the other events after `after`. False if one of those belongs to a run in the plan.
    fn keep_blobs_in_use(&mut self, connection: &Connection, after: Seq) -> rusqlite::Result<bool> {
        let mut select = connection.prepare("SELECT * FROM events WHERE seq > ?")?;
        let mut rows = select.query([after as i64])?;
        while let Some(row) = rows.next()? {
            if self.events.contains(&(row.get::<_, i64>(0)? as Seq)) {
                continue;
            }
            let event = event_from_row(row)?;
            if event.run.is_some_and(|run| self.runs.binary_search(&run).is_ok()) {
                return Ok(false);
            }
            for blob in event.kind.blobs() {
                self.unused_blobs.remove(&blob.hash);
            }
        }
        Ok(true)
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
        // The last event of each run that may go, and the cluster events that may.
        let query = format!(
            "SELECT seq, at, run FROM events WHERE seq IN (
                SELECT (SELECT max(seq) FROM events WHERE run = old.id) FROM ({}) AS old UNION ALL SELECT seq FROM ({})
            ) ORDER BY seq",
            prune::OLD_RUNS,
            prune::OLD_CLUSTER_EVENTS
        );
        let values = params![before, before, cluster_index::CURRENT, cluster_index::NOTICE];
        let candidates: Vec<(i64, i64, u32)> =
            self.query_all(&query, values, |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?)))?;
        // None is skipped, or a cluster event might come back into effect without the one that superseded it.
        for (seq, at, run) in candidates {
            if excess == 0 && at >= expiry {
                break;
            }
            if plan.events.len() >= limits.max_events {
                plan.is_partial = true;
                break;
            }
            let bytes = if run == 0 {
                plan.cluster_events.push(seq);
                plan.add(&self.connection, "seq", seq)
            } else {
                plan.runs.push(TaskId(run));
                plan.add(&self.connection, "run", run.into())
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
            if !plan.keep_blobs_in_use(&transaction, plan.as_of)? {
                return Ok(());
            }
            // A blob in the cache is taken to be on disk, and would not be written again.
            blobs.forget(&plan.unused_blobs);
            prune::delete_history(&transaction, &plan.runs, &plan.cluster_events)?;
            prune::delete_blobs(&transaction, &plan.unused_blobs)?;
            transaction.commit()
        })
    }

    /// Gives a little of the file back to the disk, if more than `spare_percent` of it is unused. True if it did.
    /// The writer must be free.
    pub fn shrink(&self, spare_percent: u32) -> JournalResult<bool> {
        self.writer.shrink(spare_percent)
    }
}
