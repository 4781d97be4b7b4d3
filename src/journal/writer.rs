//! Writes the journal, one transaction at a time: on a thread of its own, or in place when nothing else could go on meanwhile.

use std::{
    collections::VecDeque,
    path::PathBuf,
    sync::{Arc, Mutex, mpsc},
    thread::JoinHandle,
    time::Duration,
};

use rusqlite::{Connection, Params, params};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::{
    JournalError, JournalResult, disk,
    identity::{FileIdentity, SyncMarker, store_identities},
    indexes::{index_event, index_runs},
    open_files::OpenFiles,
    outlines,
    reader::row_error,
    search_index, usage,
};
use crate::{
    protocol::*,
    state::{LastIds, OutlineEntry, UsageEntry},
};

const RETRY_INTERVAL: Duration = Duration::from_secs(1);
/// A batch within these takes about as long to write as to hand to another thread.
const MAX_INLINE_EVENTS: usize = 32;
const MAX_INLINE_BYTES: usize = 64 << 10;

/// One transaction.
#[derive(Default)]
pub struct WriteBatch {
    pub events: Vec<Arc<Event>>,
    pub blobs: Vec<(Hash, Arc<[u8]>)>,
    pub headings: Vec<search_index::HeadingPage>,
    pub heads: Vec<RunSummary>,
    pub usage: Vec<UsageEntry>,
    pub outlines: Vec<OutlineEntry>,
    pub last_ids: Option<LastIds>,
    pub identities: Vec<FileIdentity>,
    pub sync: bool,
}

impl WriteBatch {
    fn is_small(&self) -> bool {
        self.events.len() <= MAX_INLINE_EVENTS
            && self.outlines.is_empty()
            && self.blobs.iter().map(|(_, content)| content.len()).sum::<usize>() <= MAX_INLINE_BYTES
    }

    fn last(&self) -> Seq {
        self.events.last().map_or(0, |event| event.seq)
    }
}

type ConfirmationSender = UnboundedSender<JournalResult<Seq>>;

pub struct JournalWriter {
    connection: Arc<Mutex<WriteConnection>>,
    confirm: ConfirmationSender,
    confirmations: UnboundedReceiver<JournalResult<Seq>>,
    /// Started by the first batch that needs it.
    thread: Option<WriterThread>,
}

struct WriterThread {
    batches: mpsc::Sender<WriteBatch>,
    handle: JoinHandle<JournalResult<()>>,
}

impl JournalWriter {
    pub fn new(connection: Connection, path: PathBuf, marker: SyncMarker) -> Self {
        let (confirm, confirmations) = unbounded_channel();
        let files = OpenFiles::for_journal(&path);
        let log =
            WriteConnection { connection, path, files, marker, syncing: false, reserve_size: 0, body: Vec::new() };
        Self { connection: Arc::new(Mutex::new(log)), confirm, confirmations, thread: None }
    }

    /// Pass `may_block` only if every earlier batch has been confirmed.
    pub fn send(&mut self, batch: WriteBatch, may_block: bool) {
        // After a failure it is the thread that tries again, and tells why.
        if may_block && batch.is_small() && locked(&self.connection).commit(&batch).is_ok() {
            let _ = self.confirm.send(Ok(batch.last()));
            return;
        }
        let thread = self.thread.get_or_insert_with(|| {
            let ((batches, inbound), log, confirm) = (mpsc::channel(), self.connection.clone(), self.confirm.clone());
            WriterThread { batches, handle: std::thread::spawn(move || run_writer_thread(&log, &inbound, &confirm)) }
        });
        // If the thread is gone, no confirmation comes, so nothing acts on the batch.
        let _ = thread.batches.send(batch);
    }

    /// Changes the journal on this thread. Every batch must have been confirmed.
    pub fn with_connection(&self, change: impl FnOnce(&mut Connection) -> rusqlite::Result<()>) -> JournalResult<()> {
        let mut log = locked(&self.connection);
        log.files.check()?;
        change(&mut log.connection).map_err(|error| JournalError::from_sqlite(&log.path, &error))
    }

    /// See [`disk::shrink`]. Every batch must have been confirmed.
    pub fn shrink(&self, spare_percent: u32) -> JournalResult<bool> {
        let log = &mut *locked(&self.connection);
        log.files.check()?;
        let shrunk = disk::shrink(&log.connection, spare_percent);
        // A step that failed may still have made the file smaller.
        let query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size";
        let length = log.connection.query_row(query, [], |row| row.get::<_, i64>(0));
        log.files.expect_journal_length(length.unwrap_or(0) as u64);
        shrunk.map_err(|error| JournalError::from_sqlite(&log.path, &error))
    }

    pub async fn confirmation(&mut self) -> JournalResult<Seq> {
        self.confirmations.recv().await.expect("the writer holds a sender")
    }

    pub fn finish(mut self, last: WriteBatch) -> JournalResult<()> {
        if !last.events.is_empty() {
            self.send(last, self.thread.is_none());
        }
        let Some(WriterThread { batches, handle }) = self.thread else { return Ok(()) };
        drop(batches);
        handle.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

fn run_writer_thread(
    log: &Mutex<WriteConnection>,
    batches: &mpsc::Receiver<WriteBatch>,
    confirm: &ConfirmationSender,
) -> JournalResult<()> {
    let commit = |batch: &WriteBatch| locked(log).commit(batch);
    let mut queue = VecDeque::new();
    while let Some(batch) = queue.pop_front().or_else(|| batches.recv().ok()) {
        // A failed batch may hold the result of a write, so it is kept for as long as the engine lives.
        while let Err(error) = commit(&batch) {
            let _ = confirm.send(Err(error.clone()));
            match batches.recv_timeout(RETRY_INTERVAL) {
                Ok(next) => queue.push_back(next),
                Err(mpsc::RecvTimeoutError::Timeout) => {}
                Err(mpsc::RecvTimeoutError::Disconnected) => return Err(error),
            }
        }
        let _ = confirm.send(Ok(batch.last()));
    }
    Ok(())
}

struct WriteConnection {
    connection: Connection,
    path: PathBuf,
    files: OpenFiles,
    marker: SyncMarker,
    syncing: bool,
    /// The size that the reserve was last asked to have.
    reserve_size: u64,
    body: Vec<u8>,
}

impl WriteConnection {
    fn commit(&mut self, batch: &WriteBatch) -> JournalResult<()> {
        // A write is about to be sent, or a run has started or ended.
        if batch.sync || !batch.heads.is_empty() {
            self.files.check()?;
        } else {
            self.files.check_if_due()?;
        }
        if let Err(error) = self.transact(batch) {
            // On a full disk the log cannot grow, but the next attempt may fit in the room that it has.
            let _ = disk::checkpoint(&self.connection);
            return Err(JournalError::from_sqlite(&self.path, &error));
        }
        if batch.sync
            && let Err(error) = self.marker.move_to(batch.last())
        {
            tracing::warn!(%error, "the last synced event cannot be noted beside the journal");
        }
        let reserve_size = disk::reserve_size_for(self.files.journal_length());
        if reserve_size > std::mem::replace(&mut self.reserve_size, reserve_size) {
            disk::keep_reserve(&self.path);
        }
        Ok(())
    }

    fn transact(&mut self, batch: &WriteBatch) -> rusqlite::Result<()> {
        if batch.sync != self.syncing {
            self.connection.pragma_update(None, "synchronous", if batch.sync { "FULL" } else { "NORMAL" })?;
            self.syncing = batch.sync;
        }
        let written = self.write(batch);
        if written.is_err() && !self.connection.is_autocommit() {
            self.connection.execute_batch("ROLLBACK")?;
        }
        written
    }

    fn write(&mut self, batch: &WriteBatch) -> rusqlite::Result<()> {
        let connection = &self.connection;
        execute(connection, "BEGIN IMMEDIATE", [])?;
        for (hash, content) in &batch.blobs {
            execute(connection, "INSERT OR IGNORE INTO blobs VALUES (?, ?)", params![hash.0, &content[..]])?;
        }
        let mut insert = connection.prepare_cached("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?)")?;
        for event in &batch.events {
            self.body.clear();
            serde_json::to_writer(&mut self.body, &event.kind).map_err(row_error)?;
            let body = rusqlite::types::ToSqlOutput::Borrowed(rusqlite::types::ValueRef::Text(&self.body));
            let (run, trace) = (event.run.unwrap_or_default().0, event.trace.map(|trace| trace.0));
            let checksum = crc32fast::hash(&self.body);
            insert.execute(params![event.seq as i64, event.at.0, run, trace, event.actor, body, checksum])?;
            index_event(connection, event)?;
        }
        batch.headings.iter().try_for_each(|page| page.store(connection))?;
        usage::index(connection, &batch.usage)?;
        batch.outlines.iter().try_for_each(|entry| outlines::index(connection, entry))?;
        store_identities(connection, &batch.identities)?;
        index_runs(connection, &batch.heads, batch.last_ids)?;
        execute(connection, "COMMIT", [])
    }
}

/// Runs a statement, which stays prepared for the next time.
pub(super) fn execute(connection: &Connection, query: &str, values: impl Params) -> rusqlite::Result<()> {
    connection.prepare_cached(query)?.execute(values).map(drop)
}

pub(super) fn to_json(value: &impl serde::Serialize) -> rusqlite::Result<String> {
    serde_json::to_string(value).map_err(row_error)
}
