//! Copies a state folder, whether or not an engine is running on it.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

use rusqlite::{Connection, OpenFlags};

use super::{StateFolder, create_private_folder, identity::SyncMarker};
use crate::protocol::{Seq, if_found};

/// What is copied beside the journal. `control.json` lets the copy tell that its original is still running.
const COPIED_ENTRIES: [&str; 9] =
    ["alerts.json", "control.json", "demo", "drafts", "files.jsonl", "link-key", "logins", "token", "webhooks"];

impl StateFolder {
    /// Makes a new state folder at `target`, which appears only once it is complete and on disk.
    pub fn back_up(&self, target: &Path) -> io::Result<()> {
        let target = std::path::absolute(target)?;
        if target.exists() && target.read_dir()?.next().is_some() {
            return Err(io::Error::other("it is not empty; name a new folder"));
        }
        let parent = target.parent().unwrap_or(&target);
        create_private_folder(parent)?;
        if COPIED_ENTRIES
            .iter()
            .any(|name| parent.canonicalize().is_ok_and(|it| it.starts_with(self.path().join(name))))
        {
            return Err(io::Error::other("it is inside the state that is to be copied"));
        }
        let partial = parent.join(format!(".flightdeck-backup-{}", uuid::Uuid::new_v4()));
        create_private_folder(&partial)?;
        let copied = self.copy_into(&partial).and_then(|()| fs::rename(&partial, &target));
        if copied.is_err() {
            let _ = fs::remove_dir_all(&partial);
        }
        copied?;
        File::open(parent)?.sync_all()
    }

    fn copy_into(&self, target: &Path) -> io::Result<()> {
        let journal = target.join("journal.db");
        let file = File::options().write(true).create_new(true).mode(0o600).open(&journal)?;
        let name = journal.to_str().ok_or_else(|| io::Error::other("its path is not UTF-8"))?;
        // This reads the journal as of one commit, and does not hold up the engine's writes.
        Connection::open_with_flags(self.journal(), OpenFlags::SQLITE_OPEN_READ_ONLY)
            .and_then(|source| source.execute("VACUUM INTO ?", [name]))
            .map_err(io::Error::other)?;
        file.sync_all()?;
        // This marks it as a copy, even if the journal is too old to record its own file.
        SyncMarker::open(&journal)?.move_to(Seq::MAX)?;
        for name in COPIED_ENTRIES {
            copy_entry(&self.path().join(name), &target.join(name))?;
        }
        File::open(target)?.sync_all()
    }
}

/// An entry that is not there, or that the engine has just removed, is left out.
fn copy_entry(from: &Path, to: &Path) -> io::Result<()> {
    let copy = || {
        let kind = from.symlink_metadata()?.file_type();
        if kind.is_dir() {
            create_private_folder(to)?;
            for entry in from.read_dir()? {
                let name = entry?.file_name();
                copy_entry(&from.join(&name), &to.join(&name))?;
            }
        } else if kind.is_file() {
            fs::copy(from, to)?;
        } else if kind.is_symlink() {
            return std::os::unix::fs::symlink(from.read_link()?, to);
        } else {
            return Ok(());
        }
        File::open(to)?.sync_all()
    };
    if_found(copy()).map(drop)
}
