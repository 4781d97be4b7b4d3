//! The overlay mechanism: mounting it, and keeping the user's later edits from showing in it.
//!
//! A small workspace is written to a layer of its own, over the real one. A large one would take too long and too much
//! room. It is read from the real workspace, and when the user changes a file there, the copy gets its version back.

use std::{
    fs, io,
    os::{fd::AsFd, unix::fs::symlink},
    path::Path,
};

use super::{
    CopyStore,
    checkout::Checkout,
    folders::{remove_folder, write_snapshot},
    git_layer,
    objects::{ObjectStore, Tree},
    scan::ScanSummary,
    trees::Changes,
};
use crate::{
    protocol::Hash,
    sandbox::{MountedView, supports_mount_masks},
};

/// A link to the shared folder that holds a small workspace's snapshot.
pub const SNAPSHOT_LINK: &str = "snapshot";
const OPAQUE_ATTRIBUTE: &str = "user.overlay.opaque";
const MAX_LAYER_FILES: usize = 500;
const MAX_LAYER_BYTES: u64 = 16 << 20;

pub fn create(
    store: &CopyStore,
    folder: &Path,
    workspace: &Path,
    tree: Hash,
    summary: &ScanSummary,
) -> io::Result<MountedView> {
    if !supports_mount_masks() {
        return Err(io::Error::other("an overlay needs Linux with user namespaces"));
    }
    if summary.files <= MAX_LAYER_FILES && summary.bytes <= MAX_LAYER_BYTES {
        let name = format!("{tree}-{:x}", summary.stamps);
        let snapshot = store.snapshots().join(&name);
        if !snapshot.exists() {
            let mut files = store.objects.load_tree(tree)?;
            files.retain(|path, _| !store.is_private(path));
            store.objects.fetch(files.values())?;
            let unfinished = store.snapshots().join("new");
            remove_folder(&unfinished)?;
            write_snapshot(&store.objects, &files, workspace, &unfinished)?;
            fs::rename(unfinished, &snapshot)?;
        }
        symlink(Path::new("../../snapshots").join(name), folder.join(SNAPSHOT_LINK))?;
    }
    create_over(folder, workspace)
}

/// Needs no snapshot of the workspace.
pub fn create_over(folder: &Path, workspace: &Path) -> io::Result<MountedView> {
    // The links spare us the escaping of paths in the mount's options, and let the state folder be moved.
    symlink(workspace, folder.join("workspace"))?;
    git_layer::create(workspace, &folder.join("git"))?;
    fs::create_dir(folder.join("upper"))?;
    mount(folder, workspace)
}

pub fn has_snapshot_layer(folder: &Path) -> bool {
    folder.join(SNAPSHOT_LINK).is_symlink()
}

pub fn mount(folder: &Path, workspace: &Path) -> io::Result<MountedView> {
    // `volatile` keeps an unmount from syncing the whole disk, and leaves a mark here that would refuse the next mount.
    remove_folder(&folder.join("work"))?;
    fs::create_dir(folder.join("work"))?;
    let options = if has_snapshot_layer(folder) {
        c"lowerdir=git:snapshot:workspace,upperdir=upper,workdir=work,userxattr,volatile"
    } else {
        c"lowerdir=git:workspace,upperdir=upper,workdir=work,userxattr,volatile"
    };
    MountedView::overlay(folder, options, workspace)
}

/// Whether a folder of the writable layer hides the one below it, as it does once that has been removed and made again.
pub fn is_opaque(folder: impl AsFd) -> bool {
    let mut value = [0_u8; 1];
    rustix::fs::fgetxattr(folder, OPAQUE_ATTRIBUTE, &mut value[..]).is_ok() && value == *b"y"
}

/// Makes a folder of a layer hide the ones below it.
pub fn make_opaque(folder: &Path) -> io::Result<()> {
    Ok(rustix::fs::setxattr(folder, OPAQUE_ATTRIBUTE, b"y", rustix::fs::XattrFlags::empty())?)
}

/// Whether the writable layer decides what is at `path`.
fn is_covered(upper: &Path, path: &Path) -> bool {
    let mut at = upper.to_owned();
    for name in path {
        at.push(name);
        let Ok(metadata) = at.symlink_metadata() else { return false };
        if !metadata.is_dir() || fs::File::open(&at).is_ok_and(is_opaque) {
            return true;
        }
    }
    true
}

/// Writes to the copy at `view` its own version of each file that differs between `lower` and the workspace `now`.
/// Returns what lies below the writable layer from here on.
pub fn restore(objects: &ObjectStore, view: &Path, upper: &Path, lower: Hash, now: Hash) -> io::Result<Hash> {
    let [start, current] = objects.differences([lower, now])?;
    let mut exposed: Tree = start.clone();
    exposed.retain(|path, _| !is_covered(upper, path));
    objects.fetch(exposed.values())?;
    let checkout = Checkout::open(objects, view, false)?;
    for (path, entry) in &exposed {
        // A private file has no stored version, and a running command may just have written this one.
        if objects.contains(entry.hash)
            && upper.join(path).symlink_metadata().is_err()
            && let Err(error) = checkout.write(&[(path.as_path(), entry)])
        {
            tracing::warn!(%error, "a private copy shows the workspace's later version of {}", path.display());
        }
    }
    // If the task deletes a file that the workspace no longer has, the layer keeps no mark of that.
    let gone = start.into_keys().filter(|path| !current.contains_key(path) && is_covered(upper, path));
    objects.with_changes(lower, &gone.map(|path| (path, None)).collect::<Changes>())
}
