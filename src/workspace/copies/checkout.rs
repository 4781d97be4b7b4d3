//! Reads and writes a snapshot's entries in a folder. No link is followed, so nothing outside the folder is touched.

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    fs::{File, Permissions},
    io,
    os::unix::{
        ffi::OsStrExt,
        fs::{PermissionsExt, fchown},
    },
    path::{Path, PathBuf},
};

use cap_std::fs::{Dir, MetadataExt, OpenOptions, OpenOptionsExt};
use rustix::io::Errno;

use super::{
    objects::{Entry, EntryKind, ObjectStore, Tree, changed_paths},
    sync::{BATCH_FILES, sync_files, sync_folder},
};
use crate::{
    protocol::{Hash, if_found},
    workspace::files::root::{folder_below, listed_file, make_folder_below, remove_empty_parents},
};

/// A new version is written as a draft beside its file, and is renamed once it is whole.
const DRAFT_PREFIX: &str = ".flightdeck-apply-";

pub fn is_draft(name: &OsStr) -> bool {
    name.as_bytes().starts_with(DRAFT_PREFIX.as_bytes())
}

/// It is the same in every process, so recovery finds the drafts that a crash left.
fn draft_name(path: &Path) -> String {
    format!("{DRAFT_PREFIX}{}.tmp", Hash::of(path.as_os_str().as_bytes()))
}

fn error_at(path: &Path, error: &io::Error) -> io::Error {
    io::Error::other(format!("{}: {error}", path.display()))
}

pub struct Checkout<'a> {
    objects: &'a ObjectStore,
    root: Dir,
    /// Whether a draft is synced before it is renamed, so that a power cut leaves one whole version or the other.
    is_durable: bool,
}

impl<'a> Checkout<'a> {
    pub fn open(objects: &'a ObjectStore, root: &Path, is_durable: bool) -> io::Result<Self> {
        Ok(Self { objects, root: Dir::open_ambient_dir(root, cap_std::ambient_authority())?, is_durable })
    }

    fn parent(&self, path: &Path) -> io::Result<Dir> {
        folder_below(&self.root, path.parent().unwrap_or(path))
    }

    pub fn read(&self, path: &Path) -> io::Result<Option<Entry>> {
        let name = path.file_name().unwrap_or_default();
        let found = self.parent(path).and_then(|dir| self.store_entry(&dir, name));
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

    /// Removes what is left of a write to `path` that did not finish.
    pub fn remove_draft(&self, path: &Path) {
        _ = self.remove(&path.with_file_name(draft_name(path)));
    }

    /// Changes the entries that differ between the trees. Deletions come first, since they may make room.
    pub fn update(&self, from: &Tree, to: &Tree) -> io::Result<()> {
        let changed = changed_paths(from, to);
        for path in changed.iter().filter(|path| !to.contains_key(**path)) {
            if_found(self.remove(path)).map_err(|error| error_at(path, &error))?;
        }
        let written: Vec<_> = changed.into_iter().filter_map(|path| Some((path.as_path(), to.get(path)?))).collect();
        for batch in written.chunks(BATCH_FILES) {
            self.write(batch)?;
        }
        Ok(())
    }

    /// Makes the writes and deletions of these files outlast a power cut. It syncs each folder above them once.
    pub fn sync_folders(&self, files: BTreeSet<&PathBuf>) {
        for folder in BTreeSet::from_iter(files.into_iter().flat_map(|file| file.ancestors().skip(1))) {
            // The folder may have been removed, and not every file system can sync one.
            _ = folder_below(&self.root, folder).and_then(|dir| sync_folder(&dir));
        }
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.parent(path)?.remove_file(path.file_name().unwrap_or_default())?;
        remove_empty_parents(&self.root, path, usize::MAX);
        Ok(())
    }

    /// An error may leave some of the files written, but it leaves no draft.
    pub fn write(&self, batch: &[(&Path, &Entry)]) -> io::Result<()> {
        let written = self.write_and_rename(batch);
        if written.is_err() {
            for (path, _) in batch {
                self.remove_draft(path);
            }
        }
        written
    }

    fn write_and_rename(&self, batch: &[(&Path, &Entry)]) -> io::Result<()> {
        let mut drafts = Vec::new();
        for (path, entry) in batch {
            let draft = self.write_draft(path, entry).map_err(|error| error_at(path, &error))?;
            if self.is_durable {
                drafts.extend(draft);
            }
        }
        sync_files(&drafts)?;
        drop(drafts);
        for (path, _) in batch {
            self.rename_draft(path).map_err(|error| error_at(path, &error))?;
        }
        Ok(())
    }

    fn rename_draft(&self, path: &Path) -> io::Result<()> {
        let (dir, name) = (self.parent(path)?, path.file_name().unwrap_or_default());
        // An empty folder is no part of a snapshot, so it gives way.
        _ = dir.remove_dir(name);
        dir.rename(draft_name(path), &dir, name)
    }

    /// Returns the open draft, unless it is a link. It gets the owner and the permissions of the file that it replaces.
    fn write_draft(&self, path: &Path, entry: &Entry) -> io::Result<Option<File>> {
        let dir = make_folder_below(&self.root, path.parent().unwrap_or(path), &mut 0)?;
        let (draft, name) = (draft_name(path), path.file_name().unwrap_or_default());
        _ = dir.remove_file(&draft);
        if entry.kind == EntryKind::Link {
            dir.symlink_contents(OsStr::from_bytes(&self.objects.read(entry.hash)?), &draft)?;
            return Ok(None);
        }
        let is_executable = entry.kind == EntryKind::Executable;
        let mut options = OpenOptions::new();
        options.write(true).create_new(true).mode(if is_executable { 0o777 } else { 0o666 });
        let mut file = dir.open_with(draft, &options)?.into_std();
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
        Ok(Some(file))
    }
}
