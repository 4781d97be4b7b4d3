//! Remembers the guarded paths of large workspaces, so that a command does not wait for every folder to be listed.

use std::{
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Mutex,
};

use super::guarded::{GuardedPaths, needs_guarding};
use crate::{
    protocol::locked,
    sandbox::FolderWatch,
    workspace::{ProtectedPaths, files::root::WorkspaceRoot},
};

/// A smaller workspace is listed in less time than it takes to set watches up and take them down.
const MIN_WATCHED_ENTRIES: usize = 1000;
/// Each private copy is a root, and each root takes one of the user's inotify instances.
const MAX_ROOTS: usize = 24;

#[derive(Default)]
pub struct GuardedCache(Mutex<Vec<WatchedRoot>>);

struct WatchedRoot {
    path: PathBuf,
    /// A folder above the root may be replaced, which no watch would report.
    device_and_inode: Option<(u64, u64)>,
    protection: ProtectedPaths,
    watch: FolderWatch,
    found: GuardedPaths,
}

impl GuardedCache {
    /// The same as [`GuardedPaths::find`].
    pub fn find(&self, root: &WorkspaceRoot) -> GuardedPaths {
        let mut roots = locked(&self.0);
        roots.retain(|known| known.device_and_inode == device_and_inode(&known.path));
        let mut watch = None;
        if let Some(index) = roots.iter().position(|known| known.path == root.path) {
            let mut known = roots.remove(index);
            let matters = |path: &Path| known.found.lists(path) || path.is_symlink() || needs_guarding(root, path);
            if !known.watch.take_changes(matters) && known.protection == root.protection {
                let found = known.found.clone();
                roots.push(known);
                drop(roots);
                return found.with_git_paths(root);
            }
            watch = Some(known.watch);
        }
        let watched_elsewhere: usize = roots.iter().map(|known| known.watch.folder_count()).sum();
        drop(roots);

        if watch.is_none() {
            let mut is_small = |_: &Path, entries| entries < MIN_WATCHED_ENTRIES;
            if let Some(found) = GuardedPaths::walk(root, &mut |_| false, &mut is_small) {
                return found.with_git_paths(root);
            }
            watch = FolderWatch::new().ok();
        }
        let device_and_inode = device_and_inode(&root.path);
        let max_folders = FolderWatch::max_folders().saturating_sub(watched_elsewhere);
        let mut add_watch = |folder: &Path, _| {
            watch.take_if(|watch| watch.folder_count() >= max_folders || watch_folder(watch, root, folder).is_err());
            true
        };
        let found = GuardedPaths::walk(root, &mut |_| false, &mut add_watch).unwrap_or_default();
        if let Some(watch) = watch {
            let (path, protection) = (root.path.clone(), root.protection.clone());
            let mut roots = locked(&self.0);
            roots.retain(|known| known.path != path);
            if roots.len() == MAX_ROOTS {
                roots.remove(0);
            }
            roots.push(WatchedRoot { path, device_and_inode, protection, watch, found: found.clone() });
        }
        found.with_git_paths(root)
    }
}

/// An overlay shows what the user later adds to the real workspace, but reports no change for it.
fn watch_folder(watch: &mut FolderWatch, root: &WorkspaceRoot, folder: &Path) -> io::Result<()> {
    watch.add(folder, folder)?;
    let real = root.shown_path().join(folder.strip_prefix(&root.path).unwrap_or(folder));
    if real != folder && real.is_dir() { watch.add(&real, folder) } else { Ok(()) }
}

fn device_and_inode(folder: &Path) -> Option<(u64, u64)> {
    folder.metadata().ok().map(|folder| (folder.dev(), folder.ino()))
}

#[cfg(test)]
mod tests {
    use std::{collections::BTreeSet, fs, os::unix::fs::symlink};

    use super::*;

    fn sorted_paths(found: GuardedPaths) -> [BTreeSet<PathBuf>; 3] {
        let protected = found.protected.into_iter().map(|(path, _)| path).collect();
        [protected, found.private, found.pinned].map(BTreeSet::from_iter)
    }

    #[test]
    fn after_any_change_it_finds_what_a_fresh_search_finds() {
        let folder = tempfile::tempdir().unwrap();
        let top = folder.path().canonicalize().unwrap();
        fs::create_dir(top.join("many")).unwrap();
        (0..MIN_WATCHED_ENTRIES).for_each(|number| fs::write(top.join(format!("many/{number}")), "").unwrap());
        fs::create_dir(top.join("many/last")).unwrap();
        let protection = ProtectedPaths { state_dir: top.join("state"), ..ProtectedPaths::default() };
        let (root, cache) = (WorkspaceRoot::open(&top, protection).unwrap(), GuardedCache::default());
        let names =
            ["a", "b", "a", "b", ".env", "AGENTS.md", ".claude", ".docker", "config.json", ".github", "workflows"];
        let mut random = fastrand::Rng::with_seed(7);
        for step in 0..600 {
            let [path, other] = [(); 2].map(|()| {
                let depth = random.usize(1..=3);
                (0..depth).fold(top.clone(), |path, _| path.join(names[random.usize(..names.len())]))
            });
            _ = match random.usize(..7) {
                0 | 1 => fs::write(&path, ""),
                2 => fs::create_dir_all(&path),
                3 => fs::remove_file(&path),
                4 => fs::remove_dir_all(&path),
                5 => symlink(&other, &path),
                _ => fs::rename(&other, &path),
            };
            assert_eq!(sorted_paths(cache.find(&root)), sorted_paths(GuardedPaths::find(&root)), "step {step}");
        }
        assert_eq!(
            locked(&cache.0).len(),
            usize::from(FolderWatch::new().is_ok_and(|mut it| it.add(&top, &top).is_ok()))
        );
    }
}
