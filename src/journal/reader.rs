//! Reads committed events, blobs and indexes. It never waits for the writer, nor makes it wait.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use rusqlite::{Connection, OpenFlags, Params, Row, Transaction, params};
use serde::de::DeserializeOwned;

use super::{JournalError, JournalResult};
use crate::{
    protocol::*,
    state::{LastIds, State},
};

const MAX_PAGE_EVENTS: i64 = 4096;

pub struct JournalReader {
    pub(super) connection: Connection,
    path: PathBuf,
}

impl JournalReader {
    pub fn open(path: &Path) -> JournalResult<Self> {
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection =
            Connection::open_with_flags(path, flags).map_err(|error| JournalError::from_sqlite(path, &error))?;
        Ok(Self { connection, path: path.into() })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn last_seq(&self) -> JournalResult<Seq> {
        self.query_number("SELECT coalesce(max(seq), 0) FROM events", [])
    }

    /// The last event before `time`, or 0. It reads only the events after that one.
    pub fn last_seq_before(&self, time: Time) -> JournalResult<Seq> {
        self.query_number("SELECT seq FROM events WHERE at < ? ORDER BY seq DESC LIMIT 1", [time.0])
    }

    /// True as of the last time that a run opened or closed; the open runs' events tell the rest.
    pub fn last_ids(&self) -> JournalResult<Option<LastIds>> {
        self.query_one("SELECT last_ids FROM counters", [], |row| json_column(row, 0))
    }

    pub fn overview(&self, cluster: ClusterInfo) -> JournalResult<Overview> {
        let _snapshot = self.snapshot()?;
        Ok(Overview {
            seq: self.last_seq()?,
            open_runs: self.open_runs()?,
            newest_run: self.runs(None, 1)?.pop().map(|head| head.id),
            cluster,
        })
    }

    pub fn open_runs(&self) -> JournalResult<Vec<RunId>> {
        self.query_all("SELECT id FROM runs WHERE open ORDER BY id", [], |row| row.get(0).map(TaskId))
    }

    /// Newest first.
    pub fn runs(&self, before: Option<RunId>, limit: u32) -> JournalResult<Vec<RunSummary>> {
        let before = before.map_or(u32::MAX, |run| run.0);
        let query = "SELECT head FROM runs WHERE id < ? ORDER BY id DESC LIMIT ?";
        self.query_all(query, [before, limit], |row| json_column(row, 0))
    }

    /// The runs that began at `since` or later, oldest first.
    pub fn runs_since(&self, since: Time) -> JournalResult<Vec<RunSummary>> {
        let query = "SELECT head FROM runs WHERE ?1 = 0 OR head ->> 'began' >= ?1 ORDER BY id";
        self.query_all(query, [since.0], |row| json_column(row, 0))
    }

    pub fn run_of(&self, task: TaskId) -> JournalResult<Option<RunId>> {
        self.query_one("SELECT run FROM tasks WHERE id = ?", [task.0], |row| row.get(0).map(TaskId))
    }

    /// The next run to begin, and its first event.
    pub fn run_after(&self, run: RunId) -> JournalResult<Option<(RunId, Seq)>> {
        let query = "SELECT run, seq FROM events WHERE run > ? ORDER BY run, seq LIMIT 1";
        self.query_one(query, [run.0], |row| Ok((TaskId(row.get(0)?), row.get::<_, i64>(1)? as Seq)))
    }

    /// The runs that have an event after `seq`. It reads only those events.
    pub fn runs_active_after(&self, seq: Seq) -> JournalResult<BTreeSet<RunId>> {
        let query = "SELECT DISTINCT run FROM events NOT INDEXED WHERE seq > ? AND run > 0";
        Ok(self.query_all(query, [seq as i64], |row| row.get(0).map(TaskId))?.into_iter().collect())
    }

    /// How many events a run has. A pruned run has none.
    pub fn event_count(&self, run: RunId) -> JournalResult<u64> {
        self.query_number("SELECT count(*) FROM events WHERE run = ?", [run.0])
    }

    /// The newest run for a line of a batch, even if it has been pruned, and the digest that the line had then.
    pub fn run_of_line(&self, batch: Hash, id: &str) -> JournalResult<Option<(RunId, Hash)>> {
        let query = "SELECT run, digest FROM batch_lines WHERE batch = ? AND id = ?";
        self.query_one(query, params![batch.0, id], |row| Ok((TaskId(row.get(0)?), Hash(row.get(1)?))))
    }

    /// The last event that recorded the cluster's definitions. This also reads a journal that is not migrated yet.
    pub fn last_reload(&self) -> JournalResult<Option<Arc<Event>>> {
        let query = "SELECT * FROM events WHERE run = 0 AND body ->> 'kind' = 'reloaded' ORDER BY seq DESC LIMIT 1";
        self.query_one(query, [], event_from_row)
    }

    /// A page of the events in `after + 1 ..= until`.
    pub fn events(&self, scope: EventScope, after: Seq, until: Seq) -> JournalResult<Vec<Arc<Event>>> {
        let (after, until) = (after as i64, i64::try_from(until).unwrap_or(i64::MAX));
        let (query, run) = match scope {
            EventScope::All => ("SELECT * FROM events WHERE seq > ?2 AND seq <= ?3 ORDER BY seq LIMIT ?4", 0),
            EventScope::Run(run) => {
                ("SELECT * FROM events WHERE run = ?1 AND seq > ?2 AND seq <= ?3 ORDER BY seq LIMIT ?4", run.0)
            }
            EventScope::Cluster => (
                "SELECT * FROM events WHERE seq IN (
                    SELECT seq FROM cluster_events WHERE last_valid >= ?3 AND seq > ?2 AND seq <= ?3
                ) ORDER BY seq LIMIT ?4",
                0,
            ),
        };
        self.query_all(query, params![run, after, until, MAX_PAGE_EVENTS], event_from_row)
    }

    /// Every event of `scope` up to `until`.
    pub fn pages(&self, scope: EventScope, until: Seq) -> impl Iterator<Item = JournalResult<Vec<Arc<Event>>>> {
        self.pages_after(scope, 0, until)
    }

    /// Every event of `scope` in `after + 1 ..= until`.
    pub fn pages_after(
        &self,
        scope: EventScope,
        after: Seq,
        until: Seq,
    ) -> impl Iterator<Item = JournalResult<Vec<Arc<Event>>>> {
        let mut after = Some(after);
        std::iter::from_fn(move || {
            let page = self.events(scope, after?, until);
            after = page.as_ref().ok().and_then(|page| page.get(MAX_PAGE_EVENTS as usize - 1)).map(|last| last.seq);
            Some(page)
        })
    }

    /// Folds every event of `scope` into `state`.
    pub fn fold(&self, scope: EventScope, state: &mut State) -> JournalResult<()> {
        for page in self.pages(scope, Seq::MAX) {
            for event in page? {
                state.apply(&event).map_err(|error| JournalError::damaged(&self.path, error))?;
            }
        }
        Ok(())
    }

    /// At most `limit` bytes from `offset`. A whole blob is checked against its hash.
    pub fn blob(&self, hash: Hash, offset: u64, limit: u64) -> JournalResult<Vec<u8>> {
        let read = self.query_one("SELECT rowid FROM blobs WHERE hash = ?", [hash.0], |row| {
            let blob = self.connection.blob_open("main", "blobs", "content", row.get(0)?, true)?;
            let offset = blob.len().min(offset as usize);
            let mut part = vec![0; (blob.len() - offset).min(limit as usize)];
            blob.read_at_exact(&mut part, offset)?;
            Ok((part.len() < blob.len() || Hash::of(&part) == hash).then_some(part))
        })?;
        read.flatten()
            .ok_or_else(|| JournalError::damaged(&self.path, format!("blob {hash} is missing or has changed")))
    }

    /// Reads the whole file, so it takes as long as the journal is large.
    pub fn verify(&self) -> JournalResult<()> {
        let verdict = self.query_one("PRAGMA integrity_check(1)", [], |row| row.get::<_, String>(0))?;
        if let Some(problem) = verdict.filter(|verdict| verdict != "ok") {
            return Err(JournalError::damaged(&self.path, problem));
        }
        let runs = "SELECT DISTINCT run FROM events WHERE run > 0 ORDER BY run";
        for run in self.query_all(runs, [], |row| row.get(0).map(TaskId))? {
            self.fold(EventScope::Run(run), &mut State::default())?;
        }
        Ok(())
    }

    /// Until the transaction is dropped, every read sees the journal as of the same commit.
    pub(super) fn snapshot(&self) -> JournalResult<Transaction<'_>> {
        self.connection.unchecked_transaction().map_err(|error| self.error(error))
    }

    pub(super) fn error(&self, error: rusqlite::Error) -> JournalError {
        JournalError::from_sqlite(&self.path, &error)
    }

    /// The one number that the query selects, or 0 if it finds no row.
    pub(super) fn query_number(&self, query: &str, values: impl Params) -> JournalResult<u64> {
        Ok(self.query_one(query, values, |row| row.get::<_, i64>(0))?.unwrap_or(0) as u64)
    }

    pub(super) fn query_one<T>(
        &self,
        query: &str,
        values: impl Params,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> JournalResult<Option<T>> {
        Ok(self.query_all(query, values, read)?.pop())
    }

    pub(super) fn query_all<T>(
        &self,
        query: &str,
        values: impl Params,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> JournalResult<Vec<T>> {
        let statement = self.connection.prepare_cached(query);
        let rows = statement.and_then(|mut statement| statement.query_map(values, read)?.collect());
        rows.map_err(|error| self.error(error))
    }
}

pub(super) fn row_error(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> rusqlite::Error {
    rusqlite::Error::ToSqlConversionFailure(cause.into())
}

pub(super) fn json_column<T: DeserializeOwned>(row: &Row, column: usize) -> rusqlite::Result<T> {
    serde_json::from_slice(row.get_ref(column)?.as_bytes()?)
        .map_err(|error| row_error(format!("a row cannot be read ({error})")))
}

pub(super) fn event_from_row(row: &Row) -> rusqlite::Result<Arc<Event>> {
    let seq = row.get::<_, i64>(0)? as Seq;
    if crc32fast::hash(row.get_ref(5)?.as_bytes()?) != row.get::<_, u32>(6)? {
        return Err(row_error(format!("event {seq} does not match its checksum")));
    }
    Ok(Arc::new(Event {
        seq,
        at: Time(row.get(1)?),
        run: Some(TaskId(row.get(2)?)).filter(|run| run.0 > 0),
        trace: row.get::<_, Option<_>>(3)?.map(TraceId),
        actor: row.get(4)?,
        kind: json_column(row, 5)?,
    }))
}
