//! Notices that the journal's files have been deleted or replaced.
//!
//! SQLite goes on writing to a file that no longer has a name, so its commits succeed and record nothing.

use std::{
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use super::{JournalError, JournalResult, folder::LOCK_FILE};

/// See [`OpenFiles::check_if_due`].
const CHECK_INTERVAL: Duration = Duration::from_millis(20);

pub struct OpenFiles {
    files: Vec<OpenFile>,
    /// When they were last found in place.
    checked: Option<Instant>,
}

struct OpenFile {
    path: PathBuf,
    /// The system cannot give these to another file while we hold this one open.
    device_and_inode: (u64, u64),
    /// None of the files shrinks while it is open, unless an older copy is written over it.
    length: u64,
    /// We have made it smaller ourselves, which shows at some later checkpoint.
    will_shrink: bool,
}

impl OpenFiles {
    /// The journal, its write-ahead log, and the lock that keeps a second engine out.
    pub fn for_journal(journal: &Path) -> Self {
        let mut log = journal.as_os_str().to_owned();
        log.push("-wal");
        let mut files = Vec::new();
        for path in [journal.to_owned(), log.into(), journal.with_file_name(LOCK_FILE)] {
            if let Ok(metadata) = path.metadata() {
                files.push(OpenFile {
                    path,
                    device_and_inode: (metadata.dev(), metadata.ino()),
                    length: metadata.len(),
                    will_shrink: false,
                });
            }
        }
        Self { files, checked: None }
    }

    pub fn journal_length(&self) -> u64 {
        self.files.first().map_or(0, |journal| journal.length)
    }

    /// Call this after making the journal smaller, with the length that its file is to have.
    pub fn expect_journal_length(&mut self, length: u64) {
        if let Some(journal) = self.files.first_mut() {
            journal.length = journal.path.metadata().map_or(journal.length, |now| now.len());
            journal.will_shrink = journal.length > length;
        }
    }

    /// For commits that no write depends on. Many of them in quick succession share one check.
    pub fn check_if_due(&mut self) -> JournalResult<()> {
        match self.checked {
            Some(checked) if checked.elapsed() < CHECK_INTERVAL => Ok(()),
            _ => self.check(),
        }
    }

    pub fn check(&mut self) -> JournalResult<()> {
        self.checked = None;
        for file in &mut self.files {
            match file.path.metadata() {
                Ok(now)
                    if (now.dev(), now.ino()) == file.device_and_inode
                        && (now.len() >= file.length || file.will_shrink) =>
                {
                    file.will_shrink &= now.len() >= file.length;
                    file.length = now.len();
                }
                _ => return Err(JournalError::Gone(file.path.clone())),
            }
        }
        self.checked = Some(Instant::now());
        Ok(())
    }
}
