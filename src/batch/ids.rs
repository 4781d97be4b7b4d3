//! The ids that a batch has met. They go in a temporary database, so memory does not grow with the file.

use rusqlite::{Connection, params};

pub struct SeenIds {
    connection: Connection,
    ignore_case: bool,
}

impl SeenIds {
    pub fn new(ignore_case: bool) -> rusqlite::Result<Self> {
        let connection = Connection::open("")?;
        connection.execute_batch(
            "PRAGMA cache_size = -256; PRAGMA journal_mode = OFF; BEGIN;
             CREATE TABLE ids (id TEXT PRIMARY KEY, line INTEGER NOT NULL) WITHOUT ROWID;",
        )?;
        Ok(Self { connection, ignore_case })
    }

    /// The number of the first line that had this id.
    pub fn first_use(&self, id: &str, line: u64) -> rusqlite::Result<u64> {
        let id = if self.ignore_case { id.to_lowercase() } else { id.into() };
        let query = "INSERT INTO ids VALUES (?, ?) ON CONFLICT DO UPDATE SET line = line RETURNING line";
        self.connection
            .prepare_cached(query)?
            .query_row(params![id, line as i64], |row| Ok(row.get::<_, i64>(0)? as u64))
    }
}
