//! One task's private copy: how it is made, by either mechanism, and the snapshots of it.
//!
//! A copy has the real workspace's ignored files, and the other files as one snapshot has them.

use std::{
    collections::BTreeSet,
    ffi::OsString,
    fs, io,
    path::{Path, PathBuf},
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::SystemTime,
};

use serde::{Deserialize, Serialize};

use super::{
    CopyStore,
    base::PendingMerge,
    cache::{ChangeCheck, ScanCache},
    checkout::Checkout,
    early_edits,
    folders::{copy_folder, remove_folder},
    git_layer,
    objects::{Entry, EntryKind, Tree, set_entry},
    overlay,
    relocate::relocate,
    scan::Scan,
    scanner::WorkspaceScanner,
    trees::{Changes, changes},
};
use crate::{
    protocol::{Hash, locked},
    sandbox::{FolderView, MountedView, confines_without_namespaces, supports_mount_masks},
};

/// It is written last and removed first, so a folder without it is not a whole copy.
pub(super) const ORIGIN: &str = "origin.json";
/// Stands in for a version that was never read. Any change from it conflicts with any other.
const UNKNOWN_VERSION: &str =
    "[This file was edited while the copy was being made, so its earlier version is not known.]\n";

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
    tree: Hash,
    ignored: BTreeSet<OsString>,
    /// The first snapshot, and the files that the task may have seen in another version than that has.
    early_edits: Option<(Hash, Vec<OsString>)>,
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

    pub fn snapshots(&self) -> impl Iterator<Item = Hash> + use<> {
        self.early_edits.as_ref().map(|(first, _)| *first).into_iter().chain([self.tree])
    }
}

pub struct PrivateCopy {
    /// Where its files are, and the workspace's path, at which commands see them.
    pub view: FolderView,
    mount: Option<MountedView>,
    pub(super) folder: PathBuf,
    /// For an overlay, its writable layer.
    upper: Option<PathBuf>,
    /// It can be used, but has no snapshot yet.
    is_early: AtomicBool,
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
    /// [`git_layer::last_change`] when the overlay last forgot its entries.
    git_seen: Option<SystemTime>,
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
        let origin =
            Origin { mechanism, workspace: workspace.into(), tree, ignored: summary.ignored, early_edits: None };
        let copy = Self::new(folder, origin, mounted, tree)?;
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

    /// Mounts an overlay before the workspace has been read. It keeps what a task wrote to it in an earlier process.
    pub(super) fn create_early(store: &CopyStore, folder: &Path, workspace: &Path) -> io::Result<Self> {
        let mounted = if early_edits::has_saved_list(folder) {
            overlay::mount(folder, workspace)?
        } else {
            remove_folder(folder)?;
            fs::create_dir_all(folder)?;
            overlay::create_over(folder, workspace)?
        };
        let (mechanism, tree) = (Mechanism::Overlay, store.objects.store(b"")?);
        let origin =
            Origin { mechanism, workspace: workspace.into(), tree, ignored: BTreeSet::new(), early_edits: None };
        Ok(Self { is_early: true.into(), ..Self::new(folder, origin, Some(mounted), tree)? })
    }

    pub(super) fn is_early(&self) -> bool {
        self.is_early.load(Ordering::Acquire)
    }

    /// Takes the first snapshot for [`Self::create_early`]. What the task has written by now is not in it.
    pub(super) fn finish_early(&self, store: &CopyStore) -> io::Result<Hash> {
        let (workspace, mut scanner) = (&self.view.shown_at, locked(&store.workspace_lock));
        scanner.scan(store, workspace, &[], ChangeCheck::Thorough)?;
        // That took long, so it may have missed edits that the task has seen.
        let (tree, summary) = scanner.scan(store, workspace, &[], ChangeCheck::Watched)?;
        drop(scanner);
        let edited = early_edits::find(store, &self.folder, workspace, tree)?;
        let index = &mut *locked(&self.index);
        index.origin.early_edits = (!edited.is_empty()).then(|| (tree, edited.into_iter().map(Into::into).collect()));
        (index.origin.tree, index.latest, index.origin.ignored) = (tree, tree, summary.ignored);
        index.origin.save(&self.folder)?;
        self.is_early.store(false, Ordering::Release);
        Ok(tree)
    }

    /// `base`, corrected for the snapshot `files`. The first snapshot is wrong as the base of a file that the task has
    /// changed and the user had edited early. The first merge settles those.
    pub(super) fn corrected_base(&self, store: &CopyStore, base: Hash, files: Hash) -> io::Result<Hash> {
        let Some((first, edited)) = locked(&self.index).origin.early_edits.clone() else { return Ok(base) };
        if PendingMerge::load(&self.folder).is_some() {
            return Ok(base);
        }
        let unknown = Entry { kind: EntryKind::File, hash: store.objects.store(UNKNOWN_VERSION.as_bytes())? };
        let [old, new, bases] = store.objects.differences([first, files, base])?;
        let mut corrections = Changes::new();
        for path in edited.into_iter().map(PathBuf::from) {
            let wanted = if old.get(&path) == new.get(&path) { old.get(&path) } else { Some(&unknown) };
            if wanted != bases.get(&path) {
                corrections.insert(path, wanted.copied());
            }
        }
        store.objects.with_changes(base, &corrections)
    }

    /// For an overlay, the snapshot of what lies below its writable layer.
    pub(super) fn lower_layer(&self) -> Hash {
        locked(&self.index).origin.tree
    }

    /// The snapshots that it counts on.
    pub(super) fn snapshots(&self) -> Vec<Hash> {
        let index = locked(&self.index);
        index.origin.snapshots().chain([index.latest]).chain(index.tracked.iter().copied()).collect()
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
        let (git_seen, cache) = (git_layer::last_change(&view.shown_at), ScanCache::default());
        let index = CopyIndex { origin, latest, tracked: Vec::new(), workspace_seen: None, git_seen, cache };
        Ok(Self { view, mount, folder: folder.into(), upper, is_early: false.into(), index: Mutex::new(index) })
    }

    pub(super) fn latest(&self) -> Hash {
        locked(&self.index).latest
    }

    pub fn is_overlay(&self) -> bool {
        self.upper.is_some()
    }

    /// Whether edits in the real workspace would show in it.
    pub(super) fn reads_through(&self) -> bool {
        self.is_overlay() && !overlay::has_snapshot_layer(&self.folder)
    }

    /// Lets an overlay find Git's objects after the user's Git has moved them, as `git gc` does.
    pub(super) fn follow_git(&self) {
        let now = git_layer::last_change(&self.view.shown_at);
        if self.is_overlay() && std::mem::replace(&mut locked(&self.index).git_seen, now) != now {
            self.forget_entries();
        }
    }

    fn forget_entries(&self) {
        if let Some(Err(error)) = self.mount.as_ref().map(MountedView::forget_entries) {
            tracing::warn!(%error, "a private copy cannot be remounted");
        }
    }

    /// Gives the copy back its own version of the files that the user has changed since it was made.
    pub(super) fn hide_later_edits(&self, store: &CopyStore, scanner: &mut WorkspaceScanner) -> io::Result<()> {
        let (Some(upper), true) = (&self.upper, self.reads_through()) else { return Ok(()) };
        let (now, summary) = scanner.scan(store, &self.view.shown_at, &[], ChangeCheck::Watched)?;
        let index = &mut *locked(&self.index);
        if index.workspace_seen != Some((now, summary.stamps)) {
            self.forget_entries();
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
            ignored: &index.origin.ignored,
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

fn copy_workspace(store: &CopyStore, workspace: &Path, to: &Path, ignored: &BTreeSet<OsString>) -> io::Result<()> {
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
