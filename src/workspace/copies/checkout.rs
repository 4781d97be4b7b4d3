//! Reads and writes a snapshot's entries in a folder. No link is followed, so nothing outside the folder is touched.

use std::{
    ffi::OsStr,
    fs::Permissions,
    io,
    os::unix::{
        ffi::OsStrExt,
        fs::{PermissionsExt, fchown},
    },
    path::Path,
};

use cap_std::fs::{Dir, MetadataExt, OpenOptions, OpenOptionsExt};
use rustix::io::Errno;

use super::objects::{Entry, EntryKind, ObjectStore, Tree, changed_paths};
use crate::workspace::files::root::{listed_file, subfolder};

/// A new version has this name until it is whole.
pub const TEMPORARY: &str = ".flightdeck-apply.tmp";

pub struct Checkout<'a> {
    objects: &'a ObjectStore,
    root: Dir,
    /// Whether each write must outlast a power cut.
    is_durable: bool,
}

impl<'a> Checkout<'a> {
    pub fn open(objects: &'a ObjectStore, root: &Path, is_durable: bool) -> io::Result<Self> {
        Ok(Self { objects, root: Dir::open_ambient_dir(root, cap_std::ambient_authority())?, is_durable })
    }

    fn parent(&self, path: &Path, create: bool) -> io::Result<Dir> {
        let mut dir = self.root.try_clone()?;
        for name in path.parent().unwrap_or(path) {
            if create && dir.symlink_metadata(name).is_err() {
                dir.create_dir(name)?;
                self.sync(&dir);
            }
            dir = subfolder(&dir, name)?;
        }
        Ok(dir)
    }

    pub fn read(&self, path: &Path) -> io::Result<Option<Entry>> {
        let name = path.file_name().unwrap_or_default();
        let found = self.parent(path, false).and_then(|dir| self.store_entry(&dir, name));
        let absent = [Errno::NOENT, Errno::NOTDIR, Errno::LOOP];
        match found {
            Err(error) if Errno::from_io_error(&error).is_some_and(|errno| absent.contains(&errno)) => Ok(None),
            found => found,
        }
    }

    /// `None` for anything but a file or a link.
    fn store_entry(&self, dir: &Dir, name: &OsStr) -> io::Result<Option<Entry>> {
        let metadata = dir.symlink_metadata(name)?;
        if metadata.is_symlink() {
            let hash = self.objects.store(dir.read_link_contents(name)?.as_os_str().as_bytes())?;
            return Ok(Some(Entry { kind: EntryKind::Link, hash }));
        }
        if !metadata.is_file() {
            return Ok(None);
        }
        let kind = if metadata.mode() & 0o100 != 0 { EntryKind::Executable } else { EntryKind::File };
        Ok(Some(Entry { kind, hash: self.objects.store_file(&listed_file(dir, name)?.0)? }))
    }

    /// Removes what a crash left of a write to `path`.
    pub fn remove_temporary(&self, path: &Path) {
        _ = self.parent(path, false).and_then(|dir| dir.remove_file(TEMPORARY));
    }

    /// Changes the entries that differ between the trees. Deletions come first, since they may make room.
    pub fn update(&self, from: &Tree, to: &Tree) -> io::Result<()> {
        let changed = changed_paths(from, to);
        let named = |path: &Path, error: io::Error| io::Error::other(format!("{}: {error}", path.display()));
        for path in changed.iter().filter(|path| !to.contains_key(**path)) {
            match self.remove(path) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(named(path, error)),
                _ => {}
            }
        }
        for (path, entry) in changed.into_iter().filter_map(|path| Some((path, to.get(path)?))) {
            self.write(path, entry).map_err(|error| named(path, error)).inspect_err(|_| self.remove_temporary(path))?;
        }
        Ok(())
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let dir = self.parent(path, false)?;
        dir.remove_file(path.file_name().unwrap_or_default())?;
        self.sync(&dir);
        for (folder, name) in path.ancestors().skip(1).filter_map(|folder| Some((folder, folder.file_name()?))) {
            if self.parent(folder, false).and_then(|above| above.remove_dir(name)).is_err() {
                break;
            }
        }
        Ok(())
    }

    pub fn write(&self, path: &Path, entry: &Entry) -> io::Result<()> {
        let (dir, name) = (self.parent(path, true)?, path.file_name().unwrap_or_default());
        _ = dir.remove_file(TEMPORARY);
        if entry.kind == EntryKind::Link {
            dir.symlink_contents(OsStr::from_bytes(&self.objects.read(entry.hash)?), TEMPORARY)?;
        } else {
            self.write_temporary(&dir, name, entry)?;
        }
        // An empty folder is no part of a snapshot, so it gives way.
        _ = dir.remove_dir(name);
        dir.rename(TEMPORARY, &dir, name)?;
        self.sync(&dir);
        Ok(())
    }

    /// The new version keeps the owner and the permissions of the file `name`.
    fn write_temporary(&self, dir: &Dir, name: &OsStr, entry: &Entry) -> io::Result<()> {
        let is_executable = entry.kind == EntryKind::Executable;
        let mut options = OpenOptions::new();
        options.write(true).create_new(true).mode(if is_executable { 0o777 } else { 0o666 });
        let mut file = dir.open_with(TEMPORARY, &options)?.into_std();
        if let Some(old) = dir.symlink_metadata(name).ok().filter(|old| old.is_file()) {
            let mut mode = old.mode() & 0o777;
            if is_executable != (mode & 0o100 != 0) {
                mode = if is_executable { mode | 0o100 | (mode & 0o044) >> 2 } else { mode & !0o111 };
            }
            // Only root may give a file away; a member may still keep its group.
            _ = fchown(&file, Some(old.uid()), Some(old.gid())).or_else(|_| fchown(&file, None, Some(old.gid())));
            file.set_permissions(Permissions::from_mode(mode))?;
        }
        io::copy(&mut self.objects.open(entry.hash)?, &mut file)?;
        if self.is_durable { file.sync_all() } else { Ok(()) }
    }

    fn sync(&self, dir: &Dir) {
        if self.is_durable {
            // Not every file system can sync a folder.
            _ = rustix::fs::fsync(dir);
        }
    }
}
