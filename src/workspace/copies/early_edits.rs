//! Finds the files that the user edited while a task was already working in a copy whose first snapshot was not done.
//!
//! The task may have seen an older version of such a file than the snapshot has. So the workspace's files are listed
//! before the task's first call, which is quick because none of them is opened, and again after the snapshot.

use std::{
    collections::{BTreeSet, HashSet},
    ffi::OsStr,
    fs,
    io::{self, Write},
    os::unix::{
        ffi::OsStrExt,
        fs::{DirEntryExt, MetadataExt},
    },
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use super::{CopyStore, cache::CLOCK_TICK};
use crate::{
    protocol::Hash,
    system::is_on_local_disk,
    workspace::files::ignore_rules::{IgnoreRules, read_rule_file_at},
};

/// A workspace with fewer files is read in less than a tenth of a second.
const MIN_FILES: usize = 3000;
/// In a copy's folder. It has the time in nanoseconds, and then the entries of a [`FileList`].
const SAVED_LIST: &str = "first-use";

/// The files outside ignored folders.
struct FileList<'a> {
    workspace: &'a Path,
    state_dir: &'a Path,
    rules: IgnoreRules,
    /// For each file `PATH/INODE` and a NUL. The inode tells when another folder was moved into its folder's place.
    entries: Vec<u8>,
    count: usize,
    max_count: usize,
}

impl<'a> FileList<'a> {
    fn take(store: &'a CopyStore, workspace: &'a Path, max_count: usize) -> io::Result<Self> {
        let (state_dir, rules) = (&store.state_dir, IgnoreRules::outside(workspace));
        let mut list = Self { workspace, state_dir, rules, entries: Vec::new(), count: 0, max_count };
        list.add_folder(Path::new("."))?;
        Ok(list)
    }

    fn add_folder(&mut self, folder: &Path) -> io::Result<()> {
        let full: PathBuf = self.workspace.join(folder).components().collect();
        let (inherited, mut subfolders) = (self.rules.file_count(), Vec::new());
        let entries = match fs::read_dir(&full) {
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied) => {
                return Ok(());
            }
            entries => entries?,
        };
        for entry in entries.flatten() {
            let name = entry.file_name();
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                subfolders.push(name);
                continue;
            }
            if name == ".gitignore"
                && let Some(text) = read_rule_file_at(&entry.path())
            {
                self.rules.push(&full, text);
            }
            for part in [folder.as_os_str().as_bytes(), b"/", name.as_bytes()] {
                self.entries.extend_from_slice(part);
            }
            write!(self.entries, "/{:x}\0", entry.ino())?;
            self.count += 1;
        }
        for name in subfolders {
            let path = full.join(&name);
            if self.count < self.max_count
                && name != ".git"
                && path != self.state_dir
                && !self.rules.ignores(&path, true)
            {
                self.add_folder(&folder.join(name))?;
            }
        }
        self.rules.truncate(inherited);
        Ok(())
    }
}

/// Whether the first snapshot would be slow, and edits during it can be found.
pub fn is_worthwhile(store: &CopyStore, workspace: &Path) -> io::Result<bool> {
    Ok(is_on_local_disk(workspace)? && FileList::take(store, workspace, MIN_FILES)?.count >= MIN_FILES)
}

pub fn has_saved_list(folder: &Path) -> bool {
    folder.join(SAVED_LIST).exists()
}

/// Saves the list for the copy in `folder`, unless it has one.
pub fn save_list(store: &CopyStore, folder: &Path, workspace: &Path) -> io::Result<()> {
    if has_saved_list(folder) {
        return Ok(());
    }
    let began = SystemTime::now();
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(&began.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_nanos().to_le_bytes())?;
    file.write_all(&FileList::take(store, workspace, usize::MAX)?.entries)?;
    // An edit that comes after this must get a later time than `began`.
    std::thread::sleep(CLOCK_TICK.saturating_sub(began.elapsed().unwrap_or_default()));
    match file.persist_noclobber(folder.join(SAVED_LIST)) {
        Err(failed) if failed.error.kind() != io::ErrorKind::AlreadyExists => Err(failed.error),
        _ => Ok(()),
    }
}

/// The files that were added, removed or changed since the list was saved. `snapshot` has just been taken.
pub fn find(store: &CopyStore, folder: &Path, workspace: &Path, snapshot: Hash) -> io::Result<BTreeSet<PathBuf>> {
    let mut edited = BTreeSet::new();
    if !has_saved_list(folder) {
        return Ok(edited);
    }
    let saved = fs::read(folder.join(SAVED_LIST))?;
    let (time, before) = saved.split_first_chunk().ok_or(io::ErrorKind::InvalidData)?;
    let now = FileList::take(store, workspace, usize::MAX)?.entries;
    let [before, now] = [before, &now[..]].map(|entries| HashSet::<&[u8]>::from_iter(entries.split(|byte| *byte == 0)));
    for entry in before.symmetric_difference(&now) {
        edited
            .extend(Path::new(OsStr::from_bytes(entry)).parent().map(|path| path.iter().skip(1).collect::<PathBuf>()));
    }
    let is_older = |file: fs::Metadata| {
        // Some file systems keep only whole seconds.
        let seconds = file.ctime().max(0) as u64 + u64::from(file.ctime_nsec() == 0);
        Duration::new(seconds, file.ctime_nsec() as u32).as_nanos() < u128::from_le_bytes(*time)
    };
    for path in store.objects.load_tree(snapshot)?.into_keys() {
        if !workspace.join(&path).symlink_metadata().is_ok_and(is_older) {
            edited.insert(path);
        }
    }
    Ok(edited)
}
