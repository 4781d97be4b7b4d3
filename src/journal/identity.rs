//! Tells whether a journal is a copy, or has been put back to an earlier state. Its original may have gone on since.
//!
//! A journal records the identity of its own file, which a copy does not share and a rename does not change. A copy
//! that is written over the original does share it. So an empty file beside the journal, the marker, is renamed after
//! each synced event. A restore either leaves the marker ahead of the journal, or makes a new one, with a new identity.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
    time::{Duration, UNIX_EPOCH},
};

use rusqlite::Connection;
use serde::{Deserialize, Serialize};

use super::{JournalReader, JournalResult, create_private_folder, writer::execute};
use crate::protocol::Seq;

pub(super) const MARKER_FOLDER: &str = "last-sync";

/// Tells a file or folder from a copy of it. Inode numbers are reused, but not with the same time of birth.
///
/// It has no device number, because that can change at a reboot, or when a container mounts the volume again.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct FileIdentity {
    inode: u64,
    /// Since the Unix epoch, or zero on a file system that keeps no time of birth.
    pub(super) born: Duration,
}

impl FileIdentity {
    fn read(path: &Path) -> Option<Self> {
        let metadata = path.metadata().ok()?;
        let born = metadata.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok()).unwrap_or_default();
        Some(Self { inode: metadata.ino(), born })
    }

    /// `None` on a file system that keeps no time of birth.
    pub fn read_with_birth(path: &Path) -> Option<Self> {
        Self::read(path).filter(|identity| !identity.born.is_zero())
    }

    fn is_same_file(self, other: Self) -> bool {
        self.inode == other.inode && (self.born == other.born || self.born.is_zero() || other.born.is_zero())
    }
}

/// `files` are the journal's file and the marker, in that order.
pub fn store_identities(connection: &Connection, files: &[FileIdentity]) -> rusqlite::Result<()> {
    for (id, file) in (1..).zip(files) {
        let values = [id, file.inode as i64, file.born.as_nanos() as i64];
        execute(connection, "INSERT OR REPLACE INTO file_identity VALUES (?, ?, ?)", values)?;
    }
    Ok(())
}

/// Whether the journal has other files than it records, and the identities to record if they have changed.
pub fn check_identities(reader: &JournalReader, marker: &SyncMarker) -> JournalResult<(bool, Vec<FileIdentity>)> {
    let recorded = reader.query_all("SELECT inode, born FROM file_identity ORDER BY id", [], |row| {
        let (inode, born): (i64, i64) = row.try_into()?;
        Ok(FileIdentity { inode: inode as u64, born: Duration::from_nanos(born as u64) })
    })?;
    let actual: Vec<_> = [reader.path(), &marker.path()].into_iter().map_while(FileIdentity::read).collect();
    let is_copy = recorded.iter().zip(&actual).any(|(recorded, actual)| !recorded.is_same_file(*actual));
    Ok((is_copy, if actual == recorded { Vec::new() } else { actual }))
}

/// The empty file that is named after the last synced event. Every write's start is synced.
pub struct SyncMarker {
    folder: PathBuf,
    seq: Seq,
}

impl SyncMarker {
    /// Creates the marker if there is none. A restore may have added an older one, which is removed.
    pub fn open(journal: &Path) -> io::Result<Self> {
        let folder = journal.with_file_name(MARKER_FOLDER);
        create_private_folder(&folder)?;
        let entries = folder.read_dir()?.flatten();
        let mut found: Vec<Seq> = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
        found.sort_unstable();
        let marker = Self { seq: found.pop().unwrap_or(0), folder };
        for older in found {
            fs::remove_file(marker.folder.join(older.to_string()))?;
        }
        File::options().append(true).create(true).mode(0o600).open(marker.path())?;
        Ok(marker)
    }

    fn path(&self) -> PathBuf {
        self.folder.join(self.seq.to_string())
    }

    pub fn is_past(&self, seq: Seq) -> bool {
        self.seq > seq
    }

    pub fn move_to(&mut self, seq: Seq) -> io::Result<()> {
        fs::rename(self.path(), self.folder.join(seq.to_string()))?;
        self.seq = seq;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_of_birth_counts_only_if_both_have_one() {
        let file = |inode, born| FileIdentity { inode, born: Duration::from_nanos(born) };
        assert!(file(7, 1).is_same_file(file(7, 0)) && file(7, 0).is_same_file(file(7, 1)));
        assert!(!file(7, 1).is_same_file(file(7, 2)) && !file(7, 0).is_same_file(file(8, 0)));
    }
}
