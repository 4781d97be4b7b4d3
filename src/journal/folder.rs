//! The state folder: where things are in it, and the lock that gives it one engine at a time.

use std::{
    fs::{self, DirBuilder, File, Permissions, TryLockError},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
};

use crate::protocol::if_found;

pub(super) const LOCK_FILE: &str = "lock";
/// The mode bit of a folder that many users share, such as `/tmp`.
const STICKY: u32 = 0o1000;
/// Holds the state inside a folder that has other content and that others can read.
const SUBFOLDER: &str = ".flightdeck-state";
/// What Flightdeck keeps in a state folder.
const OWN_ENTRIES: &[&str] = &[
    "alerts.json",
    "commands",
    "control.json",
    "control.sock",
    "copies",
    "demo",
    "drafts",
    "files.jsonl",
    "files.new",
    "journal.db",
    "journal.db-shm",
    "journal.db-wal",
    super::identity::MARKER_FOLDER,
    "link-key",
    LOCK_FILE,
    "logins",
    "logs",
    "project.json",
    super::disk::RESERVE_FILE,
    "service.log",
    "token",
    "trust-checked",
    "webhooks",
];

#[derive(Debug, Clone)]
pub struct StateFolder(PathBuf);

/// Held by the engine that owns a state folder. The system lets go of it when the process ends, however it ends.
pub struct StateLock(#[expect(dead_code, reason = "holding the file open is what holds the lock")] File);

impl StateFolder {
    /// Where the state is for a folder that the user named. This creates nothing.
    pub fn locate(path: &Path) -> PathBuf {
        let subfolder = path.join(SUBFOLDER);
        if subfolder.is_dir() { subfolder } else { path.into() }
    }

    /// Creates the folder if it is not there, and leaves the state readable by its owner alone.
    ///
    /// The mode of a folder that has other content is never changed: it may be the user's project, or `/tmp`.
    pub fn open(path: &Path) -> io::Result<Self> {
        create_private_folder(path)?;
        let path = Self::locate(&path.canonicalize()?);
        let mode = path.metadata()?.permissions().mode();
        if mode & 0o077 == 0 {
            return Ok(Self(path));
        }
        let (mut own, mut is_shared) = (Vec::new(), mode & STICKY != 0);
        for entry in fs::read_dir(&path)? {
            let entry = entry?;
            if OWN_ENTRIES.iter().any(|name| entry.file_name() == *name) {
                own.push(entry.path());
            } else {
                is_shared = true;
            }
        }
        // This fails for a folder that is another user's, such as a container's volume.
        if !is_shared && make_private(&path).is_ok() {
            return Ok(Self(path));
        }
        // Another command may have made it private, and begun to fill it, while we listed it.
        if path.metadata()?.permissions().mode() & 0o077 == 0 {
            return Ok(Self(path));
        }
        if !path.join("journal.db").exists() {
            return Self::open(&path.join(SUBFOLDER));
        }
        // A journal that is already among other files stays where it is.
        for entry in own.iter().filter(|entry| !entry.is_symlink()) {
            if_found(make_private(entry))?;
        }
        for name in ["commands", "logins", "webhooks"] {
            create_private_folder(&path.join(name))?;
        }
        Ok(Self(path))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn journal(&self) -> PathBuf {
        self.0.join("journal.db")
    }

    pub fn logs(&self) -> PathBuf {
        self.0.join("logs")
    }

    pub fn alerts(&self) -> PathBuf {
        self.path().join("alerts.json")
    }

    pub fn logins(&self) -> PathBuf {
        self.0.join("logins")
    }

    /// `None` while another engine has it.
    pub fn try_lock(&self) -> io::Result<Option<StateLock>> {
        let file = File::options().create(true).append(true).mode(0o600).open(self.0.join(LOCK_FILE))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(StateLock(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }
}

pub fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Replaces a file with one that only its owner can read. It is whole and on disk before it has its name.
pub fn write_private_file(path: &Path, content: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    create_private_folder(folder)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(content)?;
    draft.as_file().sync_all()?;
    draft.persist(path)?;
    Ok(())
}

fn make_private(path: &Path) -> io::Result<()> {
    let mode = path.metadata()?.permissions().mode();
    if mode & 0o077 == 0 {
        return Ok(());
    }
    fs::set_permissions(path, Permissions::from_mode(mode & 0o700))
}
