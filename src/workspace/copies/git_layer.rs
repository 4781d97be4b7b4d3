//! The layer of an overlay that keeps Git's `HEAD` and index as they were when the copy was made.
//!
//! Without it, a commit of the user's would look, in the copy, like a change that the task had taken back.

use std::{fs, io, path::Path, time::SystemTime};

use super::{folders::copy_file, git::head};
use crate::workspace::{files::children, protection::git_credentials::folders_in};

/// Makes the folder `layer`. It stays empty if the workspace has no Git folder of its own.
pub fn create(workspace: &Path, layer: &Path) -> io::Result<()> {
    fs::create_dir(layer)?;
    let (real, kept) = (workspace.join(".git"), layer.join(".git"));
    if real.is_symlink() || !real.join("HEAD").is_file() {
        return Ok(());
    }
    fs::create_dir(&kept)?;
    keep_files(&real, &kept, |name| name == "HEAD" || name == "index" || name.starts_with("sharedindex."))?;
    if real.join("reftable").is_dir() {
        fs::create_dir(kept.join("reftable"))?;
        keep_files(&real.join("reftable"), &kept.join("reftable"), |name| !name.ends_with(".lock"))?;
    } else if let Some((commit, branch)) = head(workspace) {
        let file = kept.join(branch);
        fs::create_dir_all(file.parent().unwrap_or(&kept))?;
        fs::write(file, commit + "\n")?;
    }
    Ok(())
}

/// Git replaces these files and never writes to them, so a hard link keeps their content and takes no room.
fn keep_files(from: &Path, to: &Path, is_kept: impl Fn(&str) -> bool) -> io::Result<()> {
    for file in children(from).filter(|file| file.symlink_metadata().is_ok_and(|it| it.is_file())) {
        let Some(name) = file.file_name().and_then(|name| name.to_str()).filter(|name| is_kept(name)) else { continue };
        // A link cannot lead to another file system.
        if fs::hard_link(&file, to.join(name)).is_err()
            && let Err(error) = file.metadata().and_then(|it| copy_file(&file, &to.join(name), &it))
            && error.kind() != io::ErrorKind::NotFound
        {
            return Err(error);
        }
    }
    Ok(())
}

/// When Git last took a lock in the workspace's repository, as it does to commit or to pack its objects.
pub fn last_change(workspace: &Path) -> Option<SystemTime> {
    folders_in(&workspace.join(".git")).iter().filter_map(|folder| folder.metadata().ok()?.modified().ok()).max()
}
