//! One task's private copy: how it is made, by either mechanism, and the snapshots of it.
//!
//! A copy has the real workspace's ignored files, and the other files as one snapshot has them.

use std::{
    collections::BTreeSet,
    ffi::OsString,
    fs, io,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    sync::Mutex,
};

use serde::{Deserialize, Serialize};

use super::{
    CopyStore,
    checkout::Checkout,
    folders::{copy_folder, remove_folder, write_snapshot},
    objects::{ObjectStore, Tree},
    scan::{HashCache, Scan, Snapshot},
};
use crate::{
    protocol::Hash,
    sandbox::{FolderView, MountedView, supports_mount_masks},
    workspace::locked,
};

/// It is written last, so a folder without it is not a whole copy.
const ORIGIN: &str = "origin.json";
/// A link to the shared folder that holds an overlay's snapshot.
pub(super) const SNAPSHOT_LINK: &str = "snapshot";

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
    /// The real workspace's files when the copy was made.
    pub tree: Hash,
    ignored: Vec<OsString>,
}

impl Origin {
    pub fn load(folder: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(folder.join(ORIGIN)).ok()?).ok()
    }

    pub fn remove(folder: &Path) {
        _ = fs::remove_file(folder.join(ORIGIN));
    }
}

pub struct PrivateCopy {
    /// Where its files are, and the workspace's path, at which commands see them.
    pub view: FolderView,
    _mount: Option<MountedView>,
    /// For an overlay, its writable layer and the files below that.
    layers: Option<(PathBuf, Tree)>,
    ignored: BTreeSet<PathBuf>,
    /// The latest snapshot.
    index: Mutex<(Tree, HashCache)>,
}

impl PrivateCopy {
    /// Makes a copy in `folder`. With `files` it holds that snapshot, and otherwise the workspace's own files.
    pub(super) fn create(store: &CopyStore, folder: &Path, workspace: &Path, files: Option<Hash>) -> io::Result<Self> {
        remove_folder(folder)?;
        fs::create_dir_all(folder)?;
        let mut cache = locked(&store.workspace_lock);
        let found = store.scan_workspace(&mut cache, workspace, Tree::new())?;
        let tree = store.objects.store_tree(&found.tree)?;
        let mut overlay = None;
        if store.mechanism != Some(Mechanism::Portable) {
            match create_overlay(store, folder, workspace, &found, tree) {
                Ok(mounted) => overlay = Some(mounted),
                Err(error) if store.mechanism.is_some() => return Err(error),
                Err(error) => tracing::info!(%error, "no overlay can be mounted, so the workspace is copied"),
            }
        }
        drop(cache);
        let mechanism = if overlay.is_some() { Mechanism::Overlay } else { Mechanism::Portable };
        if overlay.is_none() {
            copy_folder(workspace, &folder.join("files"), &store.state_dir)?;
        }
        let ignored = found.ignored.into_iter().map(Into::into).collect();
        let origin = Origin { mechanism, workspace: workspace.into(), tree, ignored };
        let copy = Self::new(folder, &origin, overlay, found.tree.clone(), found.tree)?;
        if let Some(files) = files {
            copy.change_to(&store.objects, &copy.snapshot(&store.objects)?, &store.objects.load_tree(files)?)?;
        }
        fs::write(folder.join(ORIGIN), serde_json::to_vec(&origin)?)?;
        Ok(copy)
    }

    /// Opens the copy that an earlier process left in `folder`, if there is one. `files` is its last snapshot.
    pub(super) fn reopen(objects: &ObjectStore, folder: &Path, files: Hash) -> io::Result<Option<Self>> {
        let Some(origin) = Origin::load(folder) else { return Ok(None) };
        let overlay =
            (origin.mechanism == Mechanism::Overlay).then(|| mount(folder, origin.workspace.as_ref())).transpose()?;
        Ok(Some(Self::new(folder, &origin, overlay, objects.load_tree(origin.tree)?, objects.load_tree(files)?)?))
    }

    fn new(
        folder: &Path,
        origin: &Origin,
        overlay: Option<MountedView>,
        lower: Tree,
        latest: Tree,
    ) -> io::Result<Self> {
        let (files, shown_at) = (folder.join("files"), PathBuf::from(&origin.workspace));
        let layers = overlay.is_some().then(|| (folder.join("upper"), lower));
        let mount = match overlay {
            None if supports_mount_masks() => Some(MountedView::bind(&files, &shown_at)?),
            overlay => overlay,
        };
        Ok(Self {
            view: mount
                .as_ref()
                .map_or(FolderView { files, shown_at, namespaces_of: None }, |mount| mount.view.clone()),
            _mount: mount,
            layers,
            ignored: origin.ignored.iter().map(Into::into).collect(),
            index: Mutex::new((latest, HashCache::default())),
        })
    }

    pub fn mechanism(&self) -> Mechanism {
        if self.layers.is_some() { Mechanism::Overlay } else { Mechanism::Portable }
    }

    /// The files as they are now.
    pub(super) fn snapshot(&self, objects: &ObjectStore) -> io::Result<Tree> {
        let (latest, cache) = &mut *locked(&self.index);
        let scan = Scan {
            objects,
            cache,
            workspace: &self.view.shown_at,
            tracked: latest,
            ignored: &self.ignored,
            layers: self.layers.as_ref().map(|(upper, lower)| (upper.as_path(), lower)),
            found: Snapshot::default(),
        };
        *latest = scan.run(&self.view.files)?.tree;
        Ok(latest.clone())
    }

    pub(super) fn change_to(&self, objects: &ObjectStore, from: &Tree, to: &Tree) -> io::Result<()> {
        self.track(to);
        Checkout::open(objects, &self.view.files, false)?.update(from, to)
    }

    /// Makes these files count even if a rule ignores them.
    pub(super) fn track(&self, files: &Tree) {
        locked(&self.index).0.extend(files.clone());
    }
}

/// The snapshot lies over the real workspace, so that the user's later edits do not show in the copy.
fn create_overlay(
    store: &CopyStore,
    folder: &Path,
    workspace: &Path,
    found: &Snapshot,
    tree: Hash,
) -> io::Result<MountedView> {
    if !supports_mount_masks() {
        return Err(io::Error::other("an overlay needs Linux with user namespaces"));
    }
    let snapshot = store.snapshots().join(format!("{tree}-{}", Hash::from(found.metadata.finalize())));
    if !snapshot.exists() {
        let unfinished = store.snapshots().join("new");
        remove_folder(&unfinished)?;
        write_snapshot(&store.objects, &found.tree, workspace, &unfinished)?;
        fs::rename(unfinished, &snapshot)?;
    }
    // The links spare us the escaping of paths in the mount's options, and let the state folder be moved.
    symlink(Path::new("../../snapshots").join(snapshot.file_name().unwrap_or_default()), folder.join(SNAPSHOT_LINK))?;
    symlink(workspace, folder.join("workspace"))?;
    fs::create_dir(folder.join("upper"))?;
    mount(folder, workspace)
}

fn mount(folder: &Path, workspace: &Path) -> io::Result<MountedView> {
    // `volatile` keeps an unmount from syncing the whole disk, and leaves a mark here that would refuse the next mount.
    remove_folder(&folder.join("work"))?;
    fs::create_dir(folder.join("work"))?;
    MountedView::overlay(
        folder,
        c"lowerdir=snapshot:workspace,upperdir=upper,workdir=work,userxattr,volatile",
        workspace,
    )
}
