//! What a confined program may reach, and the check on its use of files. Each system enforces it in its own way.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use super::Loopback;

#[derive(Debug, Clone, Default, PartialEq)]
pub enum NetworkAccess {
    /// It has at most a loopback interface of its own.
    #[default]
    None,
    /// It may listen on, and connect to, these TCP ports.
    Ports(Vec<u16>),
    Any,
}

/// What a program may reach, beside the system's own folders and a private temporary one. Paths are canonical.
#[derive(Debug, Clone, Default)]
pub struct SandboxPolicy {
    /// Its working folder, which must be within `writable` or `readable`.
    pub folder: PathBuf,
    /// A folder that it sees at another path. The paths here name its files by where they really are.
    pub view: Option<FolderView>,
    pub writable: Vec<PathBuf>,
    pub readable: Vec<PathBuf>,
    /// Folders in which it may see the names, but not the content.
    pub listable: Vec<PathBuf>,
    /// Paths that it must not change. Within a writable folder, this needs [`super::can_guard_paths`].
    pub read_only: Vec<PathBuf>,
    /// Paths that it must not read. Within a readable folder, this needs [`super::can_guard_paths`].
    pub hidden: Vec<PathBuf>,
    /// Folders that it must not rename, because that would put something else at a guarded path.
    pub pinned: Vec<PathBuf>,
    /// Files that it sees, read-only, with other content. They are left alone without [`super::supports_mount_masks`].
    pub replaced_files: Vec<(PathBuf, Vec<u8>)>,
    /// Folders that it sees, read-only, with other content. These need [`super::supports_mount_masks`].
    pub replaced_folders: Vec<ReplacedFolder>,
    /// The files that its home folder starts with, by their paths in it.
    pub home_files: Vec<(PathBuf, Vec<u8>)>,
    /// Variables that name one of those files, by its path in the home folder.
    pub home_variables: Vec<(String, PathBuf)>,
    /// The links that it starts with, by their paths in it. A link grants no access to what it leads to.
    pub home_links: Vec<(PathBuf, PathBuf)>,
    pub network: NetworkAccess,
    /// With [`NetworkAccess::None`], the loopback that it shares with other programs.
    pub loopback: Option<Arc<Loopback>>,
    /// It may read the user's compilers and their downloaded packages.
    pub uses_toolchains: bool,
    /// It cannot read all of Git's history, so those tools are told not to try.
    pub hides_history: bool,
    /// Where those tools keep what should outlast this program.
    pub package_cache: Option<PathBuf>,
    pub limits: Option<ResourceLimits>,
    pub variables: Vec<(String, String)>,
    /// Where it cannot be confined, run it with whatever protection there is instead of refusing.
    pub allow_unconfined: bool,
}

#[derive(Debug, Clone)]
pub struct ReplacedFolder {
    pub path: PathBuf,
    pub content: Arc<tempfile::TempDir>,
    /// Paths in the real folder that the program sees too. `content` has an empty file or folder in the place of each.
    pub kept: Vec<PathBuf>,
}

#[derive(Debug, Clone, Copy)]
pub struct ResourceLimits {
    pub processes: u32,
    /// `None` stands for three quarters of the machine's memory.
    pub memory_mib: Option<u32>,
}

/// Lets commands see one folder at the path of another.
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

/// A confined program's use of a file, as it is reported before it happens. Paths start in the caller's folder under
/// `/proc`, and links in them are not resolved yet.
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
