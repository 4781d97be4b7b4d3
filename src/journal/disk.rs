//! The disk under the journal: how much is free, and a reserve that makes room to drop history on a full one.
//!
//! Deleting from SQLite is a write like any other, so with no room at all nothing could be freed.

use std::{
    fs::{self, File},
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

use rusqlite::Connection;
use rustix::fs::FallocateFlags;

pub(super) const RESERVE_FILE: &str = "reserve";
const MEGABYTE: u64 = 1_000_000;
const MAX_RESERVE_BYTES: u64 = 16 * MEGABYTE;
const LOW_DISK_BYTES: u64 = 500 * MEGABYTE;
/// What `PRAGMA auto_vacuum` says of a file that can give back its free pages. Those of formats 1 and 2 cannot.
const INCREMENTAL_VACUUM: u32 = 2;

#[derive(Clone, Copy)]
pub struct DiskSpace {
    free: u64,
    total: u64,
}

impl DiskSpace {
    /// Of the disk that has `path`.
    pub fn at(path: &Path) -> Option<Self> {
        let disk = rustix::fs::statvfs(path).ok()?;
        let bytes = |blocks: u64| blocks.saturating_mul(disk.f_frsize);
        Some(Self { free: bytes(disk.f_bavail), total: bytes(disk.f_blocks) })
    }

    /// A small disk, such as a container's, is not low just because it is small.
    pub fn is_low(self) -> bool {
        self.free < LOW_DISK_BYTES && self.free < self.total / 10
    }

    /// Whether there may be too little room to drop history.
    pub fn is_nearly_full(self) -> bool {
        self.free < MAX_RESERVE_BYTES
    }

    pub fn warning(self) -> String {
        format!(
            "The state folder's disk has only {} MB free, and no call can start once it is full. \
             Free some space, or keep less history with `retention` in the cluster file.",
            self.free / MEGABYTE
        )
    }
}

/// The reserve grows with the journal, so a small journal has none.
pub(super) fn reserve_size_for(journal_bytes: u64) -> u64 {
    (journal_bytes / MEGABYTE * MEGABYTE).min(MAX_RESERVE_BYTES)
}

/// Brings the reserve up to its size, as far as it can without taking more than is then left free.
pub fn keep_reserve(journal: &Path) {
    let length = |path: &Path| path.metadata().map_or(0, |file| file.len());
    let path = journal.with_file_name(RESERVE_FILE);
    let (wanted, held) = (reserve_size_for(length(journal)), length(&path));
    let Some(disk) = DiskSpace::at(journal) else { return };
    let size = wanted.min(disk.free.saturating_add(held) / 2);
    if size > held {
        let file = File::options().write(true).create(true).truncate(false).mode(0o600).open(&path);
        if let Err(error) = file.and_then(|file| Ok(rustix::fs::fallocate(file, FallocateFlags::empty(), 0, size)?)) {
            tracing::debug!(%error, "no disk space could be reserved");
        }
    }
}

/// Gives up the reserve if the disk is nearly full. Call this only to drop history.
pub fn release_reserve(journal: &Path) {
    if DiskSpace::at(journal).is_some_and(DiskSpace::is_nearly_full) {
        // There may be none, and the write that follows reports a disk that is still full.
        let _ = fs::remove_file(journal.with_file_name(RESERVE_FILE));
    }
}

/// Moves the write-ahead log into the journal, so that the next commit reuses the log's room. It waits for no reader.
pub(super) fn checkpoint(connection: &Connection) -> rusqlite::Result<()> {
    connection.query_row("PRAGMA wal_checkpoint(PASSIVE)", [], |_| Ok(()))
}

/// Gives about a megabyte back to the disk, if more than `spare_percent` of the journal's file is unused. True if it did.
pub(super) fn shrink(connection: &Connection, spare_percent: u32) -> rusqlite::Result<bool> {
    let pragma = |name| connection.pragma_query_value(None, name, |row| row.get::<_, u32>(0));
    let (free, all) = (u64::from(pragma("freelist_count")?), u64::from(pragma("page_count")?));
    if pragma("auto_vacuum")? != INCREMENTAL_VACUUM || free * 100 <= all * u64::from(spare_percent) {
        return Ok(false);
    }
    // The statement frees one page for each row that is read from it.
    connection.pragma(None, "incremental_vacuum", 256, |_| Ok(()))?;
    checkpoint(connection)?;
    Ok(true)
}
