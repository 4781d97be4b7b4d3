//! A confined program's use of a file, as it is reported before it happens.

use std::path::PathBuf;

/// Paths start in the caller's folder under `/proc`, and links in them are not resolved yet.
#[derive(Debug)]
pub enum FileCall {
    Read(PathBuf),
    /// Changes a file's content, or creates it.
    Write(PathBuf),
    /// Makes a folder, a link or a special file.
    Create(PathBuf),
    Remove(PathBuf),
    Rename {
        from: PathBuf,
        to: PathBuf,
    },
    /// Changes a file's mode, owner or times. It is reported only where there are no mounts to prevent that.
    SetAttributes {
        path: PathBuf,
        follows_link: bool,
    },
    /// The program may use files without our knowing which.
    Unknown,
}

/// Gets the caller's process id and its call. If it returns false, the call fails with "permission denied".
///
/// A program can change a path between this check and its use. So this adds to the mounts and does not replace them.
pub type FileCheck = Box<dyn Fn(u32, FileCall) -> bool + Send>;
