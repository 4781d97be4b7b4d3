//! Copies and removes whole folders.

use std::{
    ffi::OsStr,
    fs::{self, File, Metadata, Permissions},
    io,
    os::unix::{
        ffi::OsStrExt,
        fs::{PermissionsExt, symlink},
    },
    path::Path,
};

use super::objects::{EntryKind, ObjectStore, Tree};

/// Copies all that is not skipped, with reflinks where the file system has them.
pub fn copy_folder(from: &Path, to: &Path, is_skipped: &dyn Fn(&Path) -> bool) -> io::Result<()> {
    let entries = fs::read_dir(from)?;
    fs::create_dir(to)?;
    for entry in entries {
        let entry = entry?;
        let (source, target) = (entry.path(), to.join(entry.file_name()));
        if is_skipped(&source) {
            continue;
        }
        let copied = entry.metadata().and_then(|metadata| {
            if metadata.is_symlink() {
                symlink(fs::read_link(&source)?, &target)
            } else if metadata.is_file() {
                copy_file(&source, &target, &metadata)
            } else if metadata.is_dir() {
                copy_folder(&source, &target, is_skipped)
            } else {
                Ok(())
            }
        });
        // A file may go while we copy, and one that we cannot read is of no use to a task either.
        if let Err(error) = copied
            && !matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied)
        {
            return Err(error);
        }
    }
    Ok(())
}

/// Build tools go by the time of a file, so that is kept.
pub fn copy_file(source: &Path, target: &Path, metadata: &Metadata) -> io::Result<()> {
    reflink_copy::reflink_or_copy(source, target)?;
    let file = File::open(target)?;
    file.set_modified(metadata.modified()?)?;
    file.set_permissions(Permissions::from_mode(metadata.permissions().mode() & 0o777))
}

/// Writes a snapshot of `workspace` to a new folder, with the times and permissions that the files have there.
pub fn write_snapshot(objects: &ObjectStore, tree: &Tree, workspace: &Path, to: &Path) -> io::Result<()> {
    let mut made = to.to_owned();
    fs::create_dir_all(to)?;
    for (path, entry) in tree {
        let target = to.join(path);
        if let Some(parent) = target.parent().filter(|parent| *parent != made) {
            fs::create_dir_all(parent)?;
            made = parent.into();
        }
        if entry.kind == EntryKind::Link {
            symlink(OsStr::from_bytes(&objects.read(entry.hash)?), target)?;
        } else {
            let source = objects.path(entry.hash);
            copy_file(&source, &target, &workspace.join(path).metadata().or_else(|_| source.metadata())?)?;
        }
    }
    Ok(())
}

/// Also removes folders that a command has made read-only, as Go does in its cache.
pub fn remove_folder(path: &Path) -> io::Result<()> {
    match fs::remove_dir_all(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            let mut folders = vec![path.to_owned()];
            while let Some(folder) = folders.pop() {
                fs::set_permissions(&folder, Permissions::from_mode(0o700))?;
                let entries = fs::read_dir(folder)?.flatten();
                folders.extend(
                    entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path()),
                );
            }
            fs::remove_dir_all(path)
        }
        removed => removed,
    }
}
