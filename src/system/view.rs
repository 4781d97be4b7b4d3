//! Lets commands see one folder at the path of another.

use std::path::{Path, PathBuf};

#[derive(Debug, Clone, PartialEq)]
pub struct FolderView {
    /// Where this process finds the files.
    pub files: PathBuf,
    /// Where commands see them.
    pub shown_at: PathBuf,
    /// The process whose namespaces have that mount. Without one, commands see the files where they are.
    pub namespaces_of: Option<u32>,
}

impl FolderView {
    /// The path by which a command knows one of the files. Any other path stays as it is.
    pub fn to_shown(&self, path: &Path) -> PathBuf {
        replace_start(path, &self.files, &self.shown_at)
    }

    /// The reverse of [`Self::to_shown`].
    pub fn to_files(&self, path: &Path) -> PathBuf {
        // The files may be kept inside the folder that they stand in for.
        if path.starts_with(&self.files) { path.into() } else { replace_start(path, &self.shown_at, &self.files) }
    }
}

fn replace_start(path: &Path, old: &Path, new: &Path) -> PathBuf {
    path.strip_prefix(old).map_or_else(|_| path.into(), |rest| new.iter().chain(rest).collect())
}
