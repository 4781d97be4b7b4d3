//! Writes the journal, one transaction at a time: on a thread of its own, or in place when nothing else could go on meanwhile.

use std::{
    collections::VecDeque,
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc},
    thread::JoinHandle,
    time::Duration,
};

use rusqlite::{Connection, params};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::{Error, Reader, headings, presence::OpenFiles};
use crate::{
    protocol::*,
    state::{LastIds, State},
};

const RETRY_EVERY: Duration = Duration::from_secs(1);
/// A batch within these takes about as long to write as to hand to another thread.
const FEW_EVENTS: usize = 32;
const FEW_BYTES: usize = 64 << 10;

/// One transaction.
#[derive(Default)]
pub struct Batch {
    pub events: Vec<Arc<Event>>,
    pub blobs: Vec<(Hash, Arc<[u8]>)>,
    pub headings: Vec<headings::Headings>,
    pub heads: Vec<RunHead>,
    pub last_ids: Option<LastIds>,
    pub sync: bool,
}

impl Batch {
    fn is_small(&self) -> bool {
        self.events.len() <= FEW_EVENTS
            && self.blobs.iter().map(|(_, content)| content.len()).sum::<usize>() <= FEW_BYTES
    }

    fn last(&self) -> Seq {
        self.events.last().map_or(0, |event| event.seq)
    }
}

type Confirm = UnboundedSender<Result<Seq, Error>>;

pub struct Writer {
    log: Arc<Mutex<Log>>,
    confirm: Confirm,
    confirmations: UnboundedReceiver<Result<Seq, Error>>,
    /// Started by the first batch that needs it.
    thread: Option<Thread>,
}

struct Thread {
    batches: mpsc::Sender<Batch>,
    handle: JoinHandle<Result<(), Error>>,
}

impl Writer {
    pub fn new(connection: Connection, path: PathBuf) -> Self {
        let (confirm, confirmations) = unbounded_channel();
        let log = Arc::new(Mutex::new(Log {
            connection,
            files: OpenFiles::of(&path),
            path,
            syncing: false,
            body: Vec::new(),
        }));
        Self { log, confirm, confirmations, thread: None }
    }

    /// `may_block` only if every earlier batch has been confirmed.
    pub fn send(&mut self, batch: Batch, may_block: bool) {
        // After a failure it is the thread that tries again, and tells why.
        if may_block && batch.is_small() && lock(&self.log).commit(&batch).is_ok() {
            let _ = self.confirm.send(Ok(batch.last()));
            return;
        }
        let thread = self.thread.get_or_insert_with(|| {
            let ((batches, inbound), log, confirm) = (mpsc::channel(), self.log.clone(), self.confirm.clone());
            Thread { batches, handle: std::thread::spawn(move || serve(&log, &inbound, &confirm)) }
        });
        // If the thread is gone, no confirmation comes, so nothing acts on the batch.
        let _ = thread.batches.send(batch);
    }

    pub async fn confirmation(&mut self) -> Result<Seq, Error> {
        self.confirmations.recv().await.expect("the writer holds a sender")
    }

    pub fn finish(mut self, last: Batch) -> Result<(), Error> {
        if !last.events.is_empty() {
            self.send(last, self.thread.is_none());
        }
        let Some(Thread { batches, handle }) = self.thread else { return Ok(()) };
        drop(batches);
        handle.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

fn lock(log: &Mutex<Log>) -> MutexGuard<'_, Log> {
    log.lock().unwrap_or_else(PoisonError::into_inner)
}

fn serve(log: &Mutex<Log>, batches: &mpsc::Receiver<Batch>, confirm: &Confirm) -> Result<(), Error> {
    let commit = |batch: &Batch| lock(log).commit(batch);
    let mut queue = VecDeque::new();
    while let Some(batch) = queue.pop_front().or_else(|| batches.recv().ok()) {
        // A failed batch may hold the result of a write, so it is kept for as long as the engine lives.
        while let Err(error) = commit(&batch) {
            let _ = confirm.send(Err(error.clone()));
            match batches.recv_timeout(RETRY_EVERY) {
                Ok(next) => queue.push_back(next),
                Err(mpsc::RecvTimeoutError::Timeout) => {}
                Err(mpsc::RecvTimeoutError::Disconnected) => return Err(error),
            }
        }
        let _ = confirm.send(Ok(batch.last()));
    }
    Ok(())
}

struct Log {
    connection: Connection,
    path: PathBuf,
    files: OpenFiles,
    syncing: bool,
    body: Vec<u8>,
}

impl Log {
    fn commit(&mut self, batch: &Batch) -> Result<(), Error> {
        self.files.check()?;
        self.transact(batch).map_err(|error| Error::of(&self.path, &error))
    }

    fn transact(&mut self, batch: &Batch) -> rusqlite::Result<()> {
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

    fn write(&mut self, batch: &Batch) -> rusqlite::Result<()> {
        let connection = &self.connection;
        connection.prepare_cached("BEGIN IMMEDIATE")?.execute([])?;
        for (hash, content) in &batch.blobs {
            connection
                .prepare_cached("INSERT OR IGNORE INTO blobs VALUES (?, ?)")?
                .execute(params![hash.0, &content[..]])?;
        }
        let mut insert = connection.prepare_cached("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?)")?;
        for event in &batch.events {
            self.body.clear();
            serde_json::to_writer(&mut self.body, &event.kind).map_err(unstorable)?;
            let body = rusqlite::types::ToSqlOutput::Borrowed(rusqlite::types::ValueRef::Text(&self.body));
            let (run, trace) = (event.run.unwrap_or_default().0, event.trace.map(|trace| trace.0));
            insert.execute(params![
                event.seq as i64,
                event.at.0,
                run,
                trace,
                event.actor,
                body,
                crc32fast::hash(&self.body)
            ])?;
            index_task(connection, event)?;
        }
        batch.headings.iter().try_for_each(|page| page.store(connection))?;
        index_runs(connection, &batch.heads, batch.last_ids)?;
        connection.prepare_cached("COMMIT")?.execute([]).map(drop)
    }
}

fn unstorable(error: serde_json::Error) -> rusqlite::Error {
    rusqlite::Error::ToSqlConversionFailure(error.into())
}

fn index_task(connection: &Connection, event: &Event) -> rusqlite::Result<()> {
    if let (EventKind::TaskCreated(new), Some(run)) = (&event.kind, event.run) {
        connection.prepare_cached("INSERT OR REPLACE INTO tasks VALUES (?, ?)")?.execute([new.task.0, run.0])?;
    }
    if let (EventKind::Batched { line }, Some(run)) = (&event.kind, event.run) {
        let mut insert = connection.prepare_cached("INSERT OR REPLACE INTO batch_lines VALUES (?, ?, ?, ?)")?;
        insert.execute(params![line.batch.0, line.id, line.digest.0, run.0])?;
    }
    super::served::index(connection, event)
}

fn index_runs(connection: &Connection, heads: &[RunHead], last_ids: Option<LastIds>) -> rusqlite::Result<()> {
    for head in heads {
        let json = serde_json::to_string(head).map_err(unstorable)?;
        connection
            .prepare_cached("INSERT OR REPLACE INTO runs VALUES (?, ?, ?)")?
            .execute(params![head.id.0, head.open, json])?;
    }
    if let Some(last_ids) = last_ids {
        let json = serde_json::to_string(&last_ids).map_err(unstorable)?;
        connection.prepare_cached("INSERT OR REPLACE INTO counters VALUES (1, ?)")?.execute([json])?;
    }
    Ok(())
}

/// Fills the index tables from the events, one run in memory at a time.
pub fn reindex(connection: &mut Connection, reader: &Reader) -> Result<(), Error> {
    let failed = |error| Error::of(reader.path(), &error);
    let transaction = connection.transaction().map_err(failed)?;
    transaction.execute_batch("DELETE FROM runs; DELETE FROM tasks; DELETE FROM batch_lines;").map_err(failed)?;
    headings::rebuild(&transaction, 0..).map_err(failed)?;
    let mut state = State::default();
    for run in reader.runs_in_events()? {
        reader.fold(Scope::Run(run), &mut state, |event| index_task(&transaction, event).map_err(failed))?;
        let heads = Vec::from_iter(state.runs.get(&run).map(|run| state.head(run)));
        index_runs(&transaction, &heads, Some(state.last_ids)).map_err(failed)?;
        state.forget(run);
    }
    transaction.commit().map_err(failed)
}
