//! Finds the default state folder of a project.
//!
//! A project is known by the folder that holds its cluster file, not by that folder's path. So its state follows it
//! when it is renamed, and a copy of it, or a new project at the same path, starts afresh.

use std::{
    ffi::OsStr,
    fs::{self, File},
    io,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
    time::Duration,
};

use serde::{Deserialize, Serialize};

use super::{FileIdentity, create_private_folder, write_private_file};
use crate::protocol::Hash;

/// In each default state folder, this file says which project it belongs to.
const PROJECT_FILE: &str = "project.json";

pub struct DefaultStatePath {
    pub path: PathBuf,
    /// The state folders of other projects that the user may take for this one. Empty once this one has run a task.
    pub earlier: Vec<PathBuf>,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct ProjectIdentity {
    /// The cluster file, or the folder that the demo surveys.
    path: PathBuf,
    /// The cluster file's name, which the demo does not have.
    file_name: Option<String>,
    /// `None` on a file system that keeps no time of birth. There the path is all that we can go by.
    folder: Option<FileIdentity>,
}

impl ProjectIdentity {
    fn at(path: &Path) -> Self {
        let text = |name: &OsStr| name.to_string_lossy().into_owned();
        let (folder, file_name) = match path.parent() {
            Some(parent) if !path.is_dir() => (parent, path.file_name().map(text)),
            _ => (path, None),
        };
        Self { path: text(path.as_os_str()).into(), file_name, folder: FileIdentity::read_with_birth(folder) }
    }

    fn read(state: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(state.join(PROJECT_FILE)).ok()?).ok()
    }

    fn is_same_as(&self, recorded: &Self) -> bool {
        if self.folder.is_none() || recorded.folder.is_none() {
            return self.path == recorded.path;
        }
        if self.folder != recorded.folder || self.file_name != recorded.file_name {
            return false;
        }
        // A file system's snapshot has the same inodes. It is a copy if the original is still in its place.
        self.path == recorded.path || Self::at(&recorded.path).folder != recorded.folder
    }

    /// It was at this path, or it is gone and may be this one under another file name or on another disk.
    fn resembles(&self, recorded: &Self) -> bool {
        let same_folder = self.folder.is_some() && self.folder == recorded.folder;
        let same_names = self.path.iter().rev().take(2).eq(recorded.path.iter().rev().take(2));
        self.path == recorded.path || ((same_folder || same_names) && !recorded.path.exists())
    }

    /// Whether a state folder that names no project can be this one's: it was in use after the project was made.
    fn may_adopt(&self, state: &Path) -> bool {
        let (Some(folder), Ok(journal)) = (self.folder, state.join("journal.db").metadata()) else { return true };
        Duration::new(journal.ctime().unsigned_abs(), journal.ctime_nsec() as u32) >= folder.born
    }
}

fn data_folder() -> Option<PathBuf> {
    Some(directories::ProjectDirs::from("", "", "flightdeck")?.data_dir().to_owned())
}

impl DefaultStatePath {
    /// The state folder that [`Self::find`] has given this key before. It creates nothing.
    pub fn existing(key: &Path) -> Option<PathBuf> {
        let project = ProjectIdentity::at(key);
        let mut folders = fs::read_dir(data_folder()?).ok()?.flatten().map(|entry| entry.path());
        folders.find(|state| ProjectIdentity::read(state).is_some_and(|recorded| project.is_same_as(&recorded)))
    }

    /// For a cluster file, or for the folder that the demo surveys, given by its canonical path.
    pub fn find(key: &Path) -> io::Result<Self> {
        let no_home = || io::Error::other("there is no home folder to keep state in; name a folder with --state-dir");
        let (data, project) = (&data_folder().ok_or_else(no_home)?, ProjectIdentity::at(key));
        let named_by = |bytes: &[u8]| data.join(&Hash::of(bytes).to_string()[..16]);
        let has_run = |state: &Path| state.join("logs").exists();
        let usual = named_by(key.as_os_str().as_bytes());
        if ProjectIdentity::read(&usual).as_ref() == Some(&project) && has_run(&usual) {
            return Ok(Self { path: usual, earlier: Vec::new() });
        }

        // Two commands that start at once must choose the same folder.
        create_private_folder(data)?;
        let lock = File::options().create(true).append(true).open(data.join("projects.lock"))?;
        lock.lock()?;
        let (mut own, mut earlier) = (None, Vec::new());
        for entry in fs::read_dir(data)? {
            let state = entry?.path();
            match ProjectIdentity::read(&state) {
                Some(recorded) if project.is_same_as(&recorded) => own = Some(state),
                Some(recorded) if project.resembles(&recorded) => earlier.push(state),
                _ => {}
            }
        }
        let is_unclaimed = ProjectIdentity::read(&usual).is_none();
        let path = match own {
            Some(own) => own,
            None if is_unclaimed && project.may_adopt(&usual) => usual.clone(),
            None => named_by(uuid::Uuid::new_v4().as_bytes()),
        };
        if ProjectIdentity::read(&path).as_ref() != Some(&project) {
            write_private_file(&path.join(PROJECT_FILE), &serde_json::to_vec(&project)?)?;
        }
        if is_unclaimed && path != usual {
            earlier.push(usual);
        }
        earlier.retain(|state| state.join("journal.db").exists() && !has_run(&path));
        earlier.sort();
        Ok(Self { path, earlier })
    }
}
