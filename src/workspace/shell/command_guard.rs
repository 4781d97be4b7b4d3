//! Checks each use of a file by a running command.
//!
//! Mounts cover only the files that exist when a command starts. This keeps it from the protected, private and denied
//! files and the repositories that appear later, and tells the names that it creates from those that the user creates
//! meanwhile.

use std::{
    collections::HashSet,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use super::{git::GitSetup, guarded::protected_ancestors};
use crate::{
    protocol::locked,
    sandbox::{FileCall, FileCheck, is_in_scratch_folder},
    workspace::{
        files::root::{WorkspaceRoot, resolve_links},
        protection::{filter::PathFilter, private::private_part, protected},
    },
};

/// Past this many renamed folders, every new name counts as the command's.
const MAX_MOVED_FOLDERS: usize = 100_000;

pub struct CommandGuard {
    root: Arc<WorkspaceRoot>,
    /// What Git runs, which is protected by its path and not by its name.
    git_paths: Vec<PathBuf>,
    git: GitSetup,
    filter: Mutex<PathFilter>,
    read_only: bool,
    activity: Mutex<CommandActivity>,
}

#[derive(Default)]
struct CommandActivity {
    /// The protected and private names that the command has created.
    created: HashSet<PathBuf>,
    /// Where it has moved folders to, with whatever they held.
    moved_folders: HashSet<PathBuf>,
    /// It may have done things that we did not see.
    is_incomplete: bool,
}

impl CommandGuard {
    pub fn new(
        root: Arc<WorkspaceRoot>,
        git_paths: Vec<PathBuf>,
        git: GitSetup,
        filter: PathFilter,
        read_only: bool,
    ) -> Arc<Self> {
        Arc::new(Self { root, git_paths, git, filter: filter.into(), read_only, activity: Mutex::default() })
    }

    pub fn check(self: &Arc<Self>) -> FileCheck {
        let guard = self.clone();
        Box::new(move |pid, call| guard.permits(pid, call))
    }

    pub fn may_have_made(&self, entry: &Path) -> bool {
        let activity = locked(&self.activity);
        activity.is_incomplete
            || entry.ancestors().any(|part| activity.created.contains(part) || activity.moved_folders.contains(part))
    }

    fn permits(&self, pid: u32, call: FileCall) -> bool {
        let resolve = |path: &Path, follow| self.resolve(pid, path, follow);
        match call {
            FileCall::Read(path) => resolve(&path, true).is_none_or(|path| self.may_read(&path)),
            FileCall::Write(path) => resolve(&path, true).is_none_or(|path| self.may_change(&path, true)),
            // The kernel answers that it exists, which is what `mkdir -p` expects.
            FileCall::Create(path) => resolve(&path, false).is_none_or(|it| exists(&it) || self.may_change(&it, true)),
            FileCall::Remove(path) => resolve(&path, false).is_none_or(|path| self.may_change(&path, false)),
            FileCall::Rename { from, to } => match (resolve(&from, false), resolve(&to, false)) {
                (Some(from), Some(to)) => self.may_rename(&from, &to),
                (_, to) => to.is_none_or(|to| self.may_change(&to, true)),
            },
            // A command in a private copy runs unasked, so it must leave all else as it is.
            FileCall::SetAttributes { path, follows_link } => {
                self.root.view.is_none()
                    || resolve_for(pid, &path, |path, spellings| resolve_links(path, follows_link, spellings))
                        .is_none_or(|it| !exists(&it) || it.starts_with(&self.root.path) || is_in_scratch_folder(&it))
            }
            FileCall::Unknown => {
                locked(&self.activity).is_incomplete = true;
                true
            }
        }
    }

    /// Where a path leads for the process `pid`, if that is in the workspace or in a repository that it may write.
    fn resolve(&self, pid: u32, path: &Path, follow: bool) -> Option<PathBuf> {
        let target = resolve_for(pid, path, |path, spellings| self.root.resolve_links(path, follow, spellings))?;
        // The command has a `/dev/shm` of its own, whose links we cannot follow.
        if target.starts_with("/dev/shm") && !target.starts_with(&self.root.path) {
            locked(&self.activity).is_incomplete = true;
        }
        (target.starts_with(&self.root.path) || self.git.open.contains(&target) || self.is_hidden(&target))
            .then_some(target)
    }

    fn is_hidden(&self, path: &Path) -> bool {
        self.git.hidden.iter().any(|folder| path.starts_with(folder))
    }

    /// The entry on the way to `path` that is private, that a rule hides, or that is a repository which was not checked.
    fn private_entry(&self, path: &Path) -> Option<PathBuf> {
        let inside = path.strip_prefix(&self.root.path).ok()?;
        if let Some(part) = private_part(&self.root.protection.private, inside) {
            return Some(self.root.path.join(part));
        }
        let Some(git_folder) = inside.ancestors().find(|part| part.ends_with(".git")) else {
            return (locked(&self.filter).hides(inside, false) && !path.is_dir()).then(|| path.into());
        };
        let (checked, git_folder) = (self.git.checked_folders.as_ref()?, self.root.path.join(git_folder));
        git_folder.metadata().is_ok_and(|it| it.is_dir() && !checked.contains(&it.ino())).then_some(git_folder)
    }

    fn may_read(&self, path: &Path) -> bool {
        if self.is_hidden(path) {
            return false;
        }
        self.git.open.contains(path)
            || self
                .private_entry(path)
                .is_none_or(|entry| !exists(path) || locked(&self.activity).created.contains(&entry))
    }

    fn may_change(&self, path: &Path, creates: bool) -> bool {
        if self.is_hidden(path) {
            return false;
        }
        if let Some(is_allowed) = self.git.open.may_change(path) {
            return is_allowed;
        }
        let protected = protected_ancestors(&self.root, path).map(Path::to_owned);
        let run_by_git = self.git_paths.iter().filter(|git| path.starts_with(git)).cloned();
        let entries: Vec<_> = protected.chain(run_by_git).chain(self.private_entry(path)).collect();
        let mut activity = locked(&self.activity);
        if entries.iter().any(|entry| exists(entry) && !activity.created.contains(entry)) {
            return false;
        }
        if creates && !self.read_only {
            activity.created.extend(entries);
            // A link can be protected where a file of its name is not.
            if !exists(path) && protected::protection_reason(&self.root, path, true).is_some() {
                activity.created.insert(path.into());
            }
        }
        true
    }

    fn may_rename(&self, from: &Path, to: &Path) -> bool {
        if !self.may_change(from, false) || !self.may_change(to, true) {
            return false;
        }
        if from.is_dir() {
            let activity = &mut *locked(&self.activity);
            let moved = activity.created.iter().filter_map(|path| Some(to.join(path.strip_prefix(from).ok()?)));
            let moved: Vec<_> = moved.collect();
            activity.created.extend(moved);
            if activity.moved_folders.len() < MAX_MOVED_FOLDERS {
                activity.moved_folders.insert(to.into());
            } else {
                activity.is_incomplete = true;
            }
        }
        true
    }
}

/// Resolves a path in which `/proc/self` means the process `pid`.
fn resolve_for(
    pid: u32,
    path: &Path,
    resolve: impl Fn(&Path, &mut Vec<PathBuf>) -> std::io::Result<PathBuf>,
) -> Option<PathBuf> {
    let mut spellings = Vec::new();
    let target = resolve(path, &mut spellings);
    let own = |spelling: &PathBuf| {
        let rest = spelling.strip_prefix("/proc/self").or_else(|_| spelling.strip_prefix("/proc/thread-self"));
        Some(Path::new("/proc").join(pid.to_string()).join(rest.ok()?))
    };
    match spellings.iter().find_map(own) {
        Some(path) => resolve(&path, &mut spellings).ok(),
        None => target.ok(),
    }
}

fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}
