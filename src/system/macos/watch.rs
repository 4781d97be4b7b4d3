//! macOS reports changes to files only after a delay, so no folder is watched, and callers look at the files.

use std::{
    collections::HashSet,
    io,
    path::{Path, PathBuf},
};

#[derive(Default)]
pub struct QuietFolders {
    pub quiet: HashSet<PathBuf>,
}

impl QuietFolders {
    pub fn add(&mut self, _root: &Path, _folder: &Path) -> bool {
        false
    }

    pub fn read_events(&mut self) {}
}

/// It cannot be made, so folders are listed each time.
pub struct FolderWatch(());

impl FolderWatch {
    pub fn new() -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn max_folders() -> usize {
        0
    }

    pub fn folder_count(&self) -> usize {
        0
    }

    pub fn add(&mut self, _: &Path, _: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn take_changes(&mut self, _: impl FnMut(&Path) -> bool) -> bool {
        true
    }
}
