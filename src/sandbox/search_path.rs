//! The `PATH` for programs that run outside the sandbox, which leaves out the folders that agents can write.

use std::{
    ffi::OsString,
    path::{Component, Path, PathBuf},
};

pub fn path_folders() -> Vec<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect()
}

/// The executable file that `command` names, as a path or on `PATH`.
pub fn find_program(command: &str) -> Option<PathBuf> {
    // Joining an absolute path gives that path.
    let mut candidates = path_folders().into_iter().map(|folder| folder.join(command));
    candidates.find(|path| {
        path.is_absolute() && path.is_file() && rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok()
    })
}

/// Whether `path` ends in the canonical `folder` or passes through it, where a link could send it anywhere.
pub fn passes_through(path: &Path, folder: &Path) -> bool {
    let mut real = PathBuf::new();
    for component in path.components() {
        real.push(component);
        if real.is_relative() || component == Component::ParentDir || real.is_symlink() {
            let Ok(target) = real.canonicalize() else { return false };
            real = target;
        }
        if real.starts_with(folder) {
            return true;
        }
    }
    false
}

/// Our `PATH` without its relative entries and those in `workspace`.
pub fn path_outside(workspace: &Path) -> OsString {
    let mut folders = path_folders();
    folders.retain(|folder| folder.is_absolute() && !passes_through(folder, workspace));
    join_path(folders)
}

pub fn join_path(folders: Vec<PathBuf>) -> OsString {
    // An empty `PATH` would mean the current folder.
    let joined = std::env::join_paths(folders).ok().filter(|path| !path.is_empty());
    joined.unwrap_or_else(|| "/usr/bin:/bin".into())
}
