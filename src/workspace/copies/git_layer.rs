//! The layer of an overlay that keeps Git's branches, index and unfinished work as they were when the copy was made.
//!
//! Without it, a commit of the user's would look, in the copy, like a change that the task had taken back.

use std::{fs, io, path::Path, time::SystemTime};

use super::{folders::copy_file, overlay::make_opaque};
use crate::{
    protocol::if_found,
    sandbox::MountedView,
    workspace::{
        files::children,
        protection::{git_credentials::folders_in, private::UNFINISHED_WORK_FOLDERS},
    },
};

/// Git replaces these files and never writes to them, so a hard link keeps their content and takes no room.
/// `refs` comes before `packed-refs`, so that a branch is not missed if Git packs it meanwhile.
const LINKED: [&str; 5] = ["HEAD", "index", "refs", "packed-refs", "reftable"];
/// Git may write to these in place, so they are copied, as are the folders of unfinished work.
const COPIED: [&str; 14] = [
    "logs",
    "AUTO_MERGE",
    "BISECT_LOG",
    "BISECT_START",
    "CHERRY_PICK_HEAD",
    "FETCH_HEAD",
    "MERGE_AUTOSTASH",
    "MERGE_HEAD",
    "MERGE_MODE",
    "MERGE_MSG",
    "ORIG_HEAD",
    "REBASE_HEAD",
    "REVERT_HEAD",
    "SQUASH_MSG",
];
/// These are hidden, so that a lock that the user's Git holds does not stop Git in the copy.
const LOCKS: [&str; 3] = ["HEAD.lock", "index.lock", "packed-refs.lock"];

/// Makes the folder `layer`. It stays empty if the workspace has no Git folder of its own.
pub fn create(workspace: &Path, layer: &Path) -> io::Result<()> {
    fs::create_dir(layer)?;
    let real_workspace = workspace.canonicalize()?;
    for real in folders_in(&real_workspace.join(".git")) {
        let Ok(inside) = real.strip_prefix(&real_workspace) else { continue };
        // A Git folder that is reached through a link is not part of the overlay.
        if real.canonicalize().is_ok_and(|resolved| resolved == real) {
            keep_git_folder(&real, &layer.join(inside))?;
        }
    }
    Ok(())
}

fn keep_git_folder(real: &Path, kept: &Path) -> io::Result<()> {
    fs::create_dir_all(kept)?;
    for name in LINKED.into_iter().chain(COPIED).chain(UNFINISHED_WORK_FOLDERS) {
        let (from, to) = (real.join(name), kept.join(name));
        keep(&from, &to, LINKED.contains(&name))?;
        if to.is_dir() {
            make_opaque(&to)?;
        } else if !to.exists() && !from.is_symlink() {
            MountedView::create_whiteout(&to)?;
        }
    }
    for file in children(real) {
        if let Some(name) = file.file_name().filter(|name| name.as_encoded_bytes().starts_with(b"sharedindex.")) {
            keep(&file, &kept.join(name), true)?;
        }
    }
    LOCKS.iter().try_for_each(|name| MountedView::create_whiteout(&kept.join(name)))
}

/// Keeps a file or a folder. It is left out if it does not exist, or is removed meanwhile.
fn keep(from: &Path, to: &Path, may_link: bool) -> io::Result<()> {
    let Ok(metadata) = from.symlink_metadata() else { return Ok(()) };
    if metadata.is_dir() {
        fs::create_dir(to)?;
        for child in children(from).filter(|child| !is_left_out(child)) {
            keep(&child, &to.join(child.file_name().unwrap_or_default()), may_link)?;
        }
        return Ok(());
    }
    // A link cannot lead to another file system.
    if !metadata.is_file() || (may_link && fs::hard_link(from, to).is_ok()) {
        return Ok(());
    }
    if_found(copy_file(from, to, &metadata)).map(drop)
}

/// Locks are left out. So are the logs of remote branches, which a task does not need and may number thousands.
fn is_left_out(path: &Path) -> bool {
    path.extension().is_some_and(|it| it == "lock") || path.ends_with("logs/refs/remotes")
}

/// When Git last took a lock in the workspace's repository, as it does to commit or to pack its objects.
pub fn last_change(workspace: &Path) -> Option<SystemTime> {
    folders_in(&workspace.join(".git")).iter().filter_map(|folder| folder.metadata().ok()?.modified().ok()).max()
}
