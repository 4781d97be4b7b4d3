//! The one thread that writes the journal.

use std::{
    collections::VecDeque,
    path::PathBuf,
    sync::{Arc, mpsc},
    thread::JoinHandle,
    time::Duration,
};

use rusqlite::{Connection, params};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::{Error, Reader, headings};
use crate::{
    protocol::*,
    state::{LastIds, State},
};

const RETRY_EVERY: Duration = Duration::from_secs(1);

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

pub struct Writer {
    batches: mpsc::Sender<Batch>,
    confirmations: UnboundedReceiver<Result<Seq, Error>>,
    thread: JoinHandle<Result<(), Error>>,
}

impl Writer {
    pub fn start(connection: Connection, path: PathBuf) -> Self {
        let (batches, inbound) = mpsc::channel();
        let (outbound, confirmations) = unbounded_channel();
        let log = Log { connection, path, syncing: false, body: Vec::new() };
        Self { batches, confirmations, thread: std::thread::spawn(move || log.serve(&inbound, &outbound)) }
    }

    pub fn send(&self, batch: Batch) {
        // If the thread is gone, no confirmation comes, so nothing acts on the batch.
        let _ = self.batches.send(batch);
    }

    pub async fn confirmation(&mut self) -> Result<Seq, Error> {
        self.confirmations.recv().await.expect("the journal's writer outlives its engine")
    }

    pub fn finish(self, last: Batch) -> Result<(), Error> {
        if !last.events.is_empty() {
            self.send(last);
        }
        drop(self.batches);
        self.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

struct Log {
    connection: Connection,
    path: PathBuf,
    syncing: bool,
    body: Vec<u8>,
}

impl Log {
    fn serve(
        mut self,
        batches: &mpsc::Receiver<Batch>,
        confirmations: &UnboundedSender<Result<Seq, Error>>,
    ) -> Result<(), Error> {
        let mut queue = VecDeque::new();
        while let Some(batch) = queue.pop_front().or_else(|| batches.recv().ok()) {
            // A failed batch may hold the result of a write, so it is kept for as long as the engine lives.
            while let Err(error) = self.commit(&batch).map_err(|error| Error::of(&self.path, &error)) {
                let _ = confirmations.send(Err(error.clone()));
                match batches.recv_timeout(RETRY_EVERY) {
                    Ok(next) => queue.push_back(next),
                    Err(mpsc::RecvTimeoutError::Timeout) => {}
                    Err(mpsc::RecvTimeoutError::Disconnected) => return Err(error),
                }
            }
            let _ = confirmations.send(Ok(batch.events.last().map_or(0, |event| event.seq)));
        }
        Ok(())
    }

    fn commit(&mut self, batch: &Batch) -> rusqlite::Result<()> {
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
