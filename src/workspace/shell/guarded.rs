//! The protected and private paths that exist now, found so that a shell command can be kept from them.

use std::{
    ffi::OsStr,
    fs, io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use crate::{
    protocol::Hash,
    sandbox::SandboxPolicy,
    workspace::{
        files::root::WorkspaceRoot,
        protection::{
            git_hooks,
            private::{is_private_entry, is_private_name},
            protected,
        },
    },
};

/// Each guarded path costs a mount.
const MAX_GUARDED: usize = 2000;

#[derive(Clone, Default)]
pub struct GuardedPaths {
    /// The outermost files and folders that only a person may change.
    pub protected: Vec<(PathBuf, EntryIdentity)>,
    /// What Git runs or is set up by, whether or not it exists.
    pub git_paths: Vec<PathBuf>,
    /// The folders that have a `.git`.
    pub work_trees: Vec<PathBuf>,
    /// Git folders of another name than `.git`, such as a backup or a bare repository.
    pub bare_repositories: Vec<PathBuf>,
    /// Private files, and folders that cannot be listed, since they might hold one.
    pub(super) private: Vec<PathBuf>,
    /// Folders that hold a file which would stop being private if they were renamed.
    pub(super) pinned: Vec<PathBuf>,
    entries_seen: usize,
}

/// A hash of the folder that an entry is in, its name, and where it leads if it is a link. That outlasts an editor's save and
/// a move of the folder.
pub type EntryIdentity = Hash;

pub fn identity(entry: &Path) -> EntryIdentity {
    let folder = entry.parent().and_then(|folder| folder.metadata().ok()).map_or(0, |folder| folder.ino());
    let link = entry.read_link().unwrap_or_default();
    let [name, link] = [entry.file_name().unwrap_or_default(), link.as_os_str()].map(OsStr::as_encoded_bytes);
    Hash::of(&[&folder.to_le_bytes()[..], name, b"/", link].concat())
}

/// The protected entries on the way to `path`, innermost first, whether or not they exist.
pub fn protected_ancestors<'a>(root: &'a WorkspaceRoot, path: &'a Path) -> impl Iterator<Item = &'a Path> {
    let inside = path.ancestors().take_while(|entry| entry.starts_with(&root.path) && *entry != root.path);
    inside.filter(|entry| protected::protection_reason(root, entry, entry.is_symlink()).is_some())
}

/// Whether a file or link at `path` would be protected or private.
pub fn needs_guarding(root: &WorkspaceRoot, path: &Path) -> bool {
    [false, true].into_iter().any(|is_link| protected::protection_reason(root, path, is_link).is_some())
        || is_private_entry(&root.protection.private, path.strip_prefix(&root.path).unwrap_or(path))
}

impl GuardedPaths {
    /// Lists every folder, ignored ones too.
    pub fn find(root: &WorkspaceRoot) -> Self {
        Self::find_hiding(root, &mut |_| false)
    }

    /// Also treats as private each file, by its path from the root, that `hides` chooses.
    pub fn find_hiding(root: &WorkspaceRoot, hides: &mut dyn FnMut(&Path) -> bool) -> Self {
        Self::walk(root, hides, &mut |_, _| true).unwrap_or_default().with_git_paths(root)
    }

    /// `may_list` is told of each folder before it is listed, and of how many entries have been seen. If it returns
    /// false, the result is `None`.
    pub(super) fn walk(
        root: &WorkspaceRoot,
        hides: &mut dyn FnMut(&Path) -> bool,
        may_list: &mut dyn FnMut(&Path, usize) -> bool,
    ) -> Option<Self> {
        let (mut found, mut pending) = (Self::default(), vec![(root.path.clone(), false)]);
        while let Some((folder, is_protected)) = pending.pop() {
            if !may_list(&folder, found.entries_seen) {
                return None;
            }
            if found.search(root, &folder, is_protected, &mut pending, hides).is_err() {
                found.private.push(folder);
            }
        }
        Some(found)
    }

    /// Adds what Git's settings name, which can change while no folder does.
    pub(super) fn with_git_paths(mut self, root: &WorkspaceRoot) -> Self {
        let folders = root.path.ancestors().skip(1).chain(self.work_trees.iter().map(PathBuf::as_path));
        self.git_paths = folders.flat_map(git_hooks::paths).filter(|path| path.starts_with(&root.path)).collect();
        for path in &self.git_paths {
            if path.exists() && protected_ancestors(root, path).next().is_none() {
                self.protected.push((path.clone(), identity(path)));
            }
        }
        self
    }

    pub(super) fn lists(&self, path: &Path) -> bool {
        self.protected.iter().map(|(path, _)| path).chain(&self.private).any(|listed| listed == path)
    }

    fn search(
        &mut self,
        root: &WorkspaceRoot,
        folder: &Path,
        is_protected: bool,
        pending: &mut Vec<(PathBuf, bool)>,
        hides: &mut dyn FnMut(&Path) -> bool,
    ) -> io::Result<()> {
        // A folder that can be listed but not entered hides its files from a mount, though not from a later `chmod`.
        folder.join(".").metadata()?;
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            self.entries_seen += 1;
            let (name, path, kind) = (entry.file_name(), entry.path(), entry.file_type()?);
            // A link in a protected folder, such as `.claude/skills`, protects what it leads to.
            let needs_protection = if is_protected {
                kind.is_symlink() && root.real_path(&path).is_ok_and(|to| !self.is_protected(&to))
            } else {
                protected::protection_reason(root, &path, kind.is_symlink()).is_some()
            };
            if needs_protection {
                self.protected.push((path.clone(), identity(&path)));
            }
            let relative = path.strip_prefix(&root.path).unwrap_or(&path);
            if name == "objects" && folder.join("HEAD").is_file() && folder.join("refs").is_dir() {
                self.bare_repositories.push(folder.into());
            }
            if name == ".git" {
                self.work_trees.push(folder.into());
            } else if is_private_name(&name) && root.protection.private.exemptions().is_empty() {
                self.private.push(path);
            } else if is_private_entry(&root.protection.private, relative) || (kind.is_file() && hides(relative)) {
                // It could stop being private if its folder were moved.
                self.pinned.push(folder.into());
                self.private.push(path);
            } else if kind.is_dir() && !root.is_state(&path) {
                pending.push((path, is_protected || needs_protection));
            }
        }
        Ok(())
    }

    fn is_protected(&self, path: &Path) -> bool {
        self.protected.iter().any(|(protected, _)| path.starts_with(protected))
    }

    /// Adds what a command must not change, read or rename.
    pub fn apply_to(&self, root: &WorkspaceRoot, confinement: &mut SandboxPolicy) -> Result<(), String> {
        if self.protected.len() + self.private.len() > MAX_GUARDED {
            return Err(format!("the workspace has over {MAX_GUARDED} protected paths to guard; set `unlock`"));
        }
        let target = |path: &PathBuf| root.real_path(path).ok().filter(|to| to.exists());
        let inside = |path: &PathBuf| path.starts_with(&root.path);
        // A protected path may be the root itself, or a folder above it.
        let whole = root.protection.paths().find(|path| root.path.starts_with(path)).map(|_| &root.path);
        let protected = self.protected.iter().map(|(path, _)| path).chain(whole);
        confinement.read_only.extend(protected.filter_map(target).filter(inside));
        confinement.hidden.extend(self.private.iter().filter_map(target).filter(inside));
        let above_git_paths = self.git_paths.iter().filter_map(|path| path.parent());
        for folder in self.pinned.iter().map(PathBuf::as_path).chain(above_git_paths) {
            pin(root, folder, confinement);
        }
        Ok(())
    }
}

/// Keeps `folder`, and those above it in the workspace, from being renamed.
pub fn pin(root: &WorkspaceRoot, folder: &Path, confinement: &mut SandboxPolicy) {
    let inside = folder.ancestors().filter(|path| path.starts_with(&root.path) && *path != root.path);
    confinement.pinned.extend(inside.filter(|path| path.is_dir()).map(Path::to_owned));
}
