//! What a confined program may reach. Each system enforces it in its own way.

use std::{path::PathBuf, sync::Arc};

use super::{FolderView, Loopback};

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
