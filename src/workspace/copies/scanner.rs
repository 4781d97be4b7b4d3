//! Takes snapshots of real workspaces, and remembers between them, and between processes, which files it has read.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    io,
    path::{Path, PathBuf},
};

use super::{
    CopyStore,
    cache::{ChangeCheck, ScanCache},
    folders::remove_folder,
    git,
    objects::{Entry, EntryKind},
    scan::{Scan, ScanSummary},
};
use crate::{
    protocol::Hash,
    workspace::{files::fingerprint, protection::git_hooks::git_folders},
};

/// The folder of the store that holds the saved caches.
const CACHES: &str = "scans";
/// A batch has a workspace for each line.
const MAX_REMEMBERED: usize = 8;
/// With fewer files, reading them all again costs too little to keep a file for.
const MIN_SAVED_FILES: usize = 200;

#[derive(Default)]
pub struct WorkspaceScanner(HashMap<PathBuf, ScanCache>);

impl WorkspaceScanner {
    /// The files of the snapshots in `tracked` count even if a rule ignores them, as do those that Git tracks.
    pub fn scan(
        &mut self,
        store: &CopyStore,
        workspace: &Path,
        tracked: &[Hash],
        check: ChangeCheck,
    ) -> io::Result<(Hash, ScanSummary)> {
        if self.0.len() >= MAX_REMEMBERED {
            self.0.retain(|path, _| path == workspace);
        }
        let file = cache_file(store, workspace);
        let cache = self.0.entry(workspace.into()).or_insert_with(|| ScanCache::load(&file));
        let state_dir = store.state_dir.strip_prefix(workspace).map(PathBuf::from_iter);
        let ignored = BTreeSet::from_iter(state_dir.map(PathBuf::into_os_string));
        let run = |cache: &mut ScanCache| {
            let forced = cache.forced[..].try_into().ok().map(Hash);
            let tracked = &Vec::from_iter(tracked.iter().copied().chain(forced));
            Scan { store, workspace, root: workspace, tracked, ignored: &ignored, layers: None }.run(cache, check)
        };
        let mut found = run(cache)?;
        // Git takes long to list the ignored files that it tracks, so it is asked only if the answer may have changed.
        let index = index_stamp(workspace);
        if index.is_some() && cache.forced_key != fingerprint((index, &found.1.ignored)) {
            let paths = git::tracked_but_ignored(workspace);
            let mut forced = Vec::new();
            if !paths.is_empty() {
                // The entry is used only if the file cannot be read, and it is then empty.
                let empty = Entry { kind: EntryKind::File, hash: store.objects.store(b"")? };
                forced = store.objects.store_tree(&paths.into_iter().map(|path| (path, empty)).collect())?.0.into();
            }
            if forced != cache.forced {
                cache.forced = forced;
                found = run(cache)?;
            }
            (cache.forced_key, cache.has_unsaved) = (fingerprint((index, &found.1.ignored)), true);
        }
        if check == ChangeCheck::Thorough && found.1.files >= MIN_SAVED_FILES {
            cache.save(&file)?;
        }
        Ok(found)
    }

    /// Forgets the workspaces that only other processes have read. The records of the others count on stored objects,
    /// which it adds to `trees` and `files`.
    pub fn prune(&mut self, store: &CopyStore, trees: &mut Vec<Hash>, files: &mut HashSet<Hash>) -> io::Result<()> {
        remove_folder(&store.folder.join(CACHES))?;
        self.0.retain(|workspace, _| workspace.exists());
        for (workspace, cache) in &mut self.0 {
            let entries = Vec::from_iter(cache.folders.values().flat_map(|folder| &folder.entries));
            files.extend(entries.iter().filter_map(|entry| entry.hash[..].try_into().ok().map(Hash)));
            trees.extend(cache.forced[..].try_into().ok().map(Hash));
            if entries.len() >= MIN_SAVED_FILES {
                cache.has_unsaved = true;
                cache.save(&cache_file(store, workspace))?;
            }
        }
        Ok(())
    }
}

fn cache_file(store: &CopyStore, workspace: &Path) -> PathBuf {
    store.folder.join(CACHES).join(Hash::of(workspace.as_os_str().as_encoded_bytes()).to_string())
}

/// It leaves out the ctime, which changes whenever a new copy links to the index. Git replaces the file to change it.
fn index_stamp(workspace: &Path) -> Option<u64> {
    let (git_dir, _) = workspace.ancestors().find_map(git_folders)?;
    let index = rustix::fs::stat(git_dir.join("index")).ok()?;
    Some(fingerprint((index.st_ino, index.st_size, index.st_mtime, index.st_mtime_nsec)))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::{super::cache::CLOCK_TICK, index_stamp};

    #[test]
    fn the_index_counts_as_changed_when_it_is_replaced_and_not_when_it_is_linked() {
        let workspace = tempfile::tempdir().unwrap();
        let git = workspace.path().join(".git");
        fs::create_dir(&git).unwrap();
        fs::write(git.join("index"), "old").unwrap();
        let before = index_stamp(workspace.path()).unwrap();
        std::thread::sleep(CLOCK_TICK);
        fs::hard_link(git.join("index"), workspace.path().join("link")).unwrap();
        assert_eq!(index_stamp(workspace.path()), Some(before));
        fs::write(git.join("index.lock"), "new").unwrap();
        fs::rename(git.join("index.lock"), git.join("index")).unwrap();
        assert_ne!(index_stamp(workspace.path()), Some(before));
    }
}
