//! The journal's tables. Its format version is the number of migrations applied; released ones are never edited.

use std::{os::unix::fs::OpenOptionsExt, path::Path};

use rusqlite::{Connection, Transaction};
use rusqlite_migration::{M, MigrationDefinitionError, Migrations};

use super::{JournalError, indexes, search_index, upgrade};

const FORMAT_1: &str = "CREATE TABLE events (
         seq INTEGER PRIMARY KEY,
         at INTEGER NOT NULL,
         run INTEGER NOT NULL, -- 0 for the cluster's own
         trace BLOB,
         actor TEXT,
         body TEXT NOT NULL,
         checksum INTEGER NOT NULL -- CRC-32 of the body
     );
     CREATE INDEX events_by_run ON events (run);
     CREATE TABLE blobs (hash BLOB NOT NULL UNIQUE, content BLOB NOT NULL);

     -- Indexes over the events, rebuilt when `counters` is empty.
     CREATE TABLE runs (id INTEGER PRIMARY KEY, open INTEGER NOT NULL, head TEXT NOT NULL);
     CREATE INDEX open_runs ON runs (id) WHERE open;
     CREATE TABLE tasks (id INTEGER PRIMARY KEY, run INTEGER NOT NULL);
     CREATE TABLE counters (id INTEGER PRIMARY KEY CHECK (id = 1), last_ids TEXT NOT NULL);
     CREATE TABLE batch_lines (
         batch BLOB NOT NULL, id TEXT NOT NULL, digest BLOB NOT NULL, run INTEGER NOT NULL, PRIMARY KEY (batch, id)
     ) WITHOUT ROWID;
     CREATE TABLE served (
         run INTEGER PRIMARY KEY,
         task INTEGER NOT NULL, -- the root, or the fork that took its place before it ended
         caller TEXT NOT NULL,
         agent TEXT NOT NULL,
         context TEXT NOT NULL,
         state TEXT,
         ended INTEGER
     );
     CREATE INDEX served_by_end ON served (caller, agent, ended) WHERE ended IS NOT NULL;
     CREATE INDEX served_by_context ON served (context, caller, agent, ended) WHERE ended IS NOT NULL;
     CREATE TABLE received (message BLOB PRIMARY KEY, run INTEGER NOT NULL) WITHOUT ROWID;
     CREATE INDEX received_by_run ON received (run);
     CREATE TRIGGER forget_served AFTER DELETE ON runs BEGIN
         DELETE FROM served WHERE run = old.id;
         DELETE FROM received WHERE run = old.id;
     END;";

/// Format 2 also has kinds of event that a reader of format 1 does not know.
const FORMAT_2: &str = "CREATE TABLE headings (page INTEGER PRIMARY KEY, lines TEXT NOT NULL);";

/// Format 3 also has new kinds of event, and other keys in `received`.
const FORMAT_3: &str = "CREATE TABLE IF NOT EXISTS cluster_events (
    last_valid INTEGER NOT NULL, key TEXT NOT NULL, seq INTEGER NOT NULL, PRIMARY KEY (last_valid, key, seq)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS usage (
    second INTEGER NOT NULL, agent TEXT NOT NULL, model TEXT NOT NULL, trigger_kind TEXT NOT NULL,
    requests REAL NOT NULL, input REAL NOT NULL, output REAL NOT NULL, cached REAL NOT NULL, cost REAL NOT NULL,
    unpriced REAL NOT NULL, model_name TEXT NOT NULL,
    PRIMARY KEY (second, agent, model, trigger_kind, model_name)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS outlines (
    run INTEGER PRIMARY KEY, last_event INTEGER NOT NULL, outline TEXT NOT NULL
);
CREATE TABLE IF NOT EXISTS step_events (
    run INTEGER NOT NULL, task INTEGER NOT NULL, events TEXT NOT NULL, PRIMARY KEY (run, task)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS file_identity (
    id INTEGER PRIMARY KEY, inode INTEGER NOT NULL, born INTEGER NOT NULL
);
CREATE TRIGGER IF NOT EXISTS forget_outline AFTER DELETE ON runs BEGIN
    DELETE FROM outlines WHERE run = old.id;
    DELETE FROM step_events WHERE run = old.id;
END;";

fn migrations() -> Migrations<'static> {
    let index_headings = |transaction: &Transaction| Ok(search_index::rebuild(transaction, 0..)?);
    let to_format_3 = |transaction: &Transaction| {
        if !transaction.prepare("SELECT 1 FROM events")?.exists([])? {
            return Ok(());
        }
        upgrade::upgrade_journal(transaction)?;
        indexes::rebuild(transaction, true)?;
        Ok(())
    };
    Migrations::new(vec![
        M::up(FORMAT_1),
        M::up_with_hook(FORMAT_2, index_headings),
        M::up_with_hook(FORMAT_3, to_format_3),
    ])
}

/// Opens the journal for writing, and creates or migrates it if need be.
pub fn open(path: &Path) -> Result<Connection, JournalError> {
    let failed = |error| JournalError::from_sqlite(path, &error);
    let is_new = !path.exists();
    if is_new {
        // SQLite gives its other files the mode of this one.
        let created = std::fs::File::options().write(true).create_new(true).mode(0o600).open(path);
        created.map_err(|error| JournalError::Unwritable { path: path.into(), cause: error.to_string() })?;
    }
    let mut connection = Connection::open(path).map_err(failed)?;
    if is_new {
        // An empty file has nothing to roll back, so its header costs one sync in place of four.
        // With `auto_vacuum`, the file can later shrink without room for a copy of it.
        let setup = "PRAGMA journal_mode = MEMORY;
            PRAGMA synchronous = OFF; PRAGMA auto_vacuum = INCREMENTAL; PRAGMA synchronous = FULL;";
        connection.execute_batch(setup).map_err(failed)?;
    }
    let settings = "PRAGMA journal_mode = WAL;
        PRAGMA synchronous = NORMAL; PRAGMA fullfsync = ON; PRAGMA cache_size = -1000;";
    connection.execute_batch(settings).map_err(failed)?;
    migrations().to_latest(&mut connection).map_err(|error| match error {
        rusqlite_migration::Error::MigrationDefinition(MigrationDefinitionError::DatabaseTooFarAhead) => {
            JournalError::TooNew(path.into())
        }
        rusqlite_migration::Error::RusqliteError { err, .. } => failed(err),
        other => JournalError::damaged(path, other),
    })?;
    Ok(connection)
}
