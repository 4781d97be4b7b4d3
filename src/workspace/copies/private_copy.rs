//! One task's private copy: how it is made, by either mechanism, and the snapshots of it.
//!
//! A copy has the real workspace's ignored files, and the other files as one snapshot has them.

use std::{
    collections::BTreeSet,
    ffi::OsString,
    fs, io,
    path::{Path, PathBuf},
    sync::Mutex,
};

use serde::{Deserialize, Serialize};

use super::{
    CopyStore,
    cache::{ChangeCheck, ScanCache},
    checkout::Checkout,
    folders::{copy_folder, remove_folder},
    objects::{Tree, set_entry},
    overlay,
    relocate::relocate,
    scan::Scan,
    scanner::WorkspaceScanner,
    trees::changes,
};
use crate::{
    protocol::Hash,
    sandbox::{FolderView, MountedView, confines_without_namespaces, supports_mount_masks},
    workspace::locked,
};

/// It is written last, so a folder without it is not a whole copy.
const ORIGIN: &str = "origin.json";

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mechanism {
    /// Overlayfs in a user namespace. Only what the task writes takes room.
    Overlay,
    /// Every file is reflinked or copied.
    Portable,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Origin {
    mechanism: Mechanism,
    workspace: OsString,
    /// The real workspace's files when the copy was made. For an overlay, they lie below its writable layer.
    pub tree: Hash,
    ignored: Vec<OsString>,
}

impl Origin {
    pub fn load(folder: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(folder.join(ORIGIN)).ok()?).ok()
    }

    fn save(&self, folder: &Path) -> io::Result<()> {
        let unfinished = folder.join("origin.new");
        fs::write(&unfinished, serde_json::to_vec(self)?)?;
        fs::rename(unfinished, folder.join(ORIGIN))
    }

    pub fn remove(folder: &Path) {
        _ = fs::remove_file(folder.join(ORIGIN));
    }
}

pub struct PrivateCopy {
    /// Where its files are, and the workspace's path, at which commands see them.
    pub view: FolderView,
    mount: Option<MountedView>,
    folder: PathBuf,
    /// For an overlay, its writable layer.
    upper: Option<PathBuf>,
    ignored: BTreeSet<PathBuf>,
    index: Mutex<CopyIndex>,
}

struct CopyIndex {
    origin: Origin,
    latest: Hash,
    /// Snapshots whose files count even if a rule ignores them.
    tracked: Vec<Hash>,
    /// The real workspace's files and their stamps when the user's edits were last hidden. The stamps tell when a
    /// folder was removed and made again.
    workspace_seen: Option<(Hash, u64)>,
    cache: ScanCache,
}

impl PrivateCopy {
    /// Makes a copy in `folder`. With `files` it holds that snapshot, and otherwise the workspace's own files.
    pub(super) fn create(store: &CopyStore, folder: &Path, workspace: &Path, files: Option<Hash>) -> io::Result<Self> {
        remove_folder(folder)?;
        fs::create_dir_all(folder)?;
        let mut scanner = locked(&store.workspace_lock);
        let (tree, summary) = scanner.scan(store, workspace, &[], ChangeCheck::Thorough)?;
        let mut mounted = None;
        if store.mechanism != Some(Mechanism::Portable) {
            match overlay::create(store, folder, workspace, tree, &summary) {
                Ok(view) => mounted = Some(view),
                Err(error) if store.mechanism.is_some() => return Err(error),
                Err(error) => tracing::info!(%error, "no overlay can be mounted, so the workspace is copied"),
            }
        }
        drop(scanner);
        let mechanism = if mounted.is_some() { Mechanism::Overlay } else { Mechanism::Portable };
        if mounted.is_none() {
            copy_workspace(store, workspace, &folder.join("files"), &summary.ignored)?;
        }
        let ignored = summary.ignored.into_iter().map(Into::into).collect();
        let copy = Self::new(folder, Origin { mechanism, workspace: workspace.into(), tree, ignored }, mounted, tree)?;
        // Files may have changed while they were being copied, perhaps by half of another task's changes.
        let current = copy.scan(store, ChangeCheck::Thorough)?;
        let [mut from, mut to] = store.objects.differences([current, files.unwrap_or(tree)])?;
        if files.is_none() {
            from.retain(|path, _| !store.is_private(path));
            to.retain(|path, _| !store.is_private(path));
        }
        copy.change(store, &from, to)?;
        locked(&copy.index).origin.save(folder)?;
        Ok(copy)
    }

    /// Opens the copy that an earlier process left in `folder`, if there is one. `files` is its last snapshot.
    pub(super) fn reopen(folder: &Path, files: Hash) -> io::Result<Option<Self>> {
        let Some(origin) = Origin::load(folder) else { return Ok(None) };
        let is_overlay = origin.mechanism == Mechanism::Overlay;
        let mounted = is_overlay.then(|| overlay::mount(folder, origin.workspace.as_ref())).transpose()?;
        Ok(Some(Self::new(folder, origin, mounted, files)?))
    }

    fn new(folder: &Path, origin: Origin, overlay: Option<MountedView>, latest: Hash) -> io::Result<Self> {
        let (files, shown_at) = (folder.join("files"), PathBuf::from(&origin.workspace));
        let upper = overlay.is_some().then(|| folder.join("upper"));
        let mount = match overlay {
            None if supports_mount_masks() => Some(MountedView::bind(&files, &shown_at)?),
            overlay => overlay,
        };
        let view = match &mount {
            Some(mount) => mount.view.clone(),
            None => FolderView { files, shown_at, namespaces_of: None },
        };
        let ignored = origin.ignored.iter().map(Into::into).collect();
        let index =
            CopyIndex { origin, latest, tracked: Vec::new(), workspace_seen: None, cache: ScanCache::default() };
        Ok(Self { view, mount, folder: folder.into(), upper, ignored, index: Mutex::new(index) })
    }

    pub(super) fn latest(&self) -> Hash {
        locked(&self.index).latest
    }

    /// Whether edits in the real workspace would show in it.
    pub(super) fn reads_through(&self) -> bool {
        self.upper.is_some() && !overlay::has_snapshot_layer(&self.folder)
    }

    /// Gives the copy back its own version of the files that the user has changed since it was made.
    pub(super) fn hide_later_edits(&self, store: &CopyStore, scanner: &mut WorkspaceScanner) -> io::Result<()> {
        let (Some(upper), Some(mount), true) = (&self.upper, &self.mount, self.reads_through()) else { return Ok(()) };
        let (now, summary) = scanner.scan(store, &self.view.shown_at, &[], ChangeCheck::Watched)?;
        let index = &mut *locked(&self.index);
        if index.workspace_seen != Some((now, summary.stamps)) {
            if let Err(error) = mount.forget_entries() {
                tracing::warn!(%error, "a private copy cannot be remounted");
            }
            index.origin.tree = overlay::restore(&store.objects, &self.view.files, upper, index.origin.tree, now)?;
            index.origin.save(&self.folder)?;
            index.workspace_seen = Some((now, summary.stamps));
        }
        Ok(())
    }

    fn scan(&self, store: &CopyStore, check: ChangeCheck) -> io::Result<Hash> {
        let index = &mut *locked(&self.index);
        let scan = Scan {
            store,
            workspace: &self.view.shown_at,
            root: &self.view.files,
            tracked: &[&[index.latest][..], &index.tracked].concat(),
            ignored: &self.ignored,
            layers: self.upper.as_deref().map(|upper| (upper, index.origin.tree)),
        };
        index.latest = scan.run(&mut index.cache, check)?.0;
        Ok(index.latest)
    }

    /// The files as they are now. Both versions of those that have changed are stored, so their diff can be made later.
    pub(super) fn snapshot(&self, store: &CopyStore, check: ChangeCheck) -> io::Result<Hash> {
        let (before, now) = (self.latest(), self.scan(store, check)?);
        let [old, new] = store.objects.differences([before, now])?;
        store.objects.fetch(old.values().chain(new.values()))?;
        store.store_private(&old, &self.view.shown_at)?;
        store.store_private(&new, &self.view.files)?;
        Ok(now)
    }

    /// Writes the difference between two trees. A private file that has no stored version is left as it is.
    pub(super) fn change(&self, store: &CopyStore, from: &Tree, mut to: Tree) -> io::Result<()> {
        let objects = &store.objects;
        objects.fetch(changes(from, &to).values().flatten())?;
        for (path, entry) in changes(from, &to) {
            if entry.is_some_and(|entry| !objects.contains(entry.hash)) && store.is_private(&path) {
                set_entry(&mut to, &path, from.get(&path).copied());
            }
        }
        let index = &mut *locked(&self.index);
        Checkout::open(objects, &self.view.files, false)?.update(from, &to)?;
        index.latest = objects.with_changes(index.latest, &changes(from, &to))?;
        Ok(())
    }

    /// Makes the files of this snapshot count even if a rule ignores them.
    pub(super) fn track(&self, snapshot: Hash) {
        let tracked = &mut locked(&self.index).tracked;
        if !tracked.contains(&snapshot) {
            tracked.push(snapshot);
        }
    }
}

fn copy_workspace(store: &CopyStore, workspace: &Path, to: &Path, ignored: &BTreeSet<PathBuf>) -> io::Result<()> {
    // With no mount to hide them from the commands that run unasked, private files stay out of the copy.
    let has_no_mounts = confines_without_namespaces();
    let is_skipped = |path: &Path| {
        path == store.state_dir
            || (has_no_mounts && path.strip_prefix(workspace).is_ok_and(|inside| store.is_private(inside)))
    };
    copy_folder(workspace, to, &is_skipped)?;
    if !supports_mount_masks() {
        for path in ignored {
            relocate(&to.join(path), workspace, to)?;
        }
    }
    Ok(())
}
