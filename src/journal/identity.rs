//! Tells whether a journal is a copy, or has been put back to an earlier state. Its original may have gone on since.
//!
//! A journal records the identity of its own file, which a copy does not share and a rename does not change. A copy
//! that is written over the original does share it. So the number of the last synced event is also kept beside the
//! journal, as the name of an empty file, which overwriting files cannot put back.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::UNIX_EPOCH,
};

use rusqlite::Connection;

use super::{JournalReader, JournalResult, create_private_folder, writer::execute};
use crate::protocol::Seq;

pub(super) const MARKER_FOLDER: &str = "last-sync";

/// It has no device number, because that can change at a reboot, or when a container mounts the volume again.
#[derive(Clone, Copy, PartialEq)]
pub struct FileIdentity {
    inode: i64,
    /// In nanoseconds, or 0 on a file system that keeps no time of birth.
    born: i64,
}

impl FileIdentity {
    fn read(path: &Path) -> Option<Self> {
        let metadata = path.metadata().ok()?;
        let born = metadata.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok()).unwrap_or_default();
        Some(Self { inode: metadata.ino() as i64, born: born.as_nanos() as i64 })
    }

    fn is_same_file(self, other: Self) -> bool {
        self.inode == other.inode && (self.born == other.born || self.born == 0 || other.born == 0)
    }

    pub fn store(self, connection: &Connection) -> rusqlite::Result<()> {
        execute(connection, "INSERT OR REPLACE INTO file_identity VALUES (1, ?, ?)", [self.inode, self.born])
    }
}

/// Whether the journal is in another file than it records, and the identity to record if that has changed.
pub fn check_identity(reader: &JournalReader) -> JournalResult<(bool, Option<FileIdentity>)> {
    let read_row = |row: &rusqlite::Row| Ok(FileIdentity { inode: row.get(0)?, born: row.get(1)? });
    let recorded = reader.query_all("SELECT inode, born FROM file_identity", [], read_row)?.pop();
    let actual = FileIdentity::read(reader.path());
    let is_copy = recorded.zip(actual).is_some_and(|(recorded, actual)| !recorded.is_same_file(actual));
    Ok((is_copy, if actual == recorded { None } else { actual }))
}

/// The empty file that is named after the last synced event. Every write's start is synced.
pub struct SyncMarker {
    folder: PathBuf,
    /// There is more than one only after a restore.
    found: Vec<Seq>,
}

impl SyncMarker {
    pub fn beside(journal: &Path) -> Self {
        let folder = journal.with_file_name(MARKER_FOLDER);
        let entries = folder.read_dir().into_iter().flatten().flatten();
        Self { found: entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect(), folder }
    }

    pub fn is_past(&self, seq: Seq) -> bool {
        self.found.iter().any(|marked| *marked > seq)
    }

    pub fn move_to(&mut self, seq: Seq) -> io::Result<()> {
        let path = |seq: Seq| self.folder.join(seq.to_string());
        let mut is_moved = false;
        for earlier in std::mem::replace(&mut self.found, vec![seq]) {
            is_moved |= fs::rename(path(earlier), path(seq)).is_ok();
        }
        if !is_moved {
            create_private_folder(&self.folder)?;
            File::create(path(seq))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_of_birth_counts_only_if_both_have_one() {
        let file = |inode, born| FileIdentity { inode, born };
        assert!(file(7, 1).is_same_file(file(7, 0)) && file(7, 0).is_same_file(file(7, 1)));
        assert!(!file(7, 1).is_same_file(file(7, 2)) && !file(7, 0).is_same_file(file(8, 0)));
    }
}
