//! What the last scan of a folder found, so that the next one reads only the files that have changed.

use std::{
    collections::{HashMap, HashSet},
    ffi::OsStr,
    fs, io,
    os::{fd::AsFd, unix::ffi::OsStrExt},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use prost::Message;
use rustix::fs::{AtFlags, Stat, fstat, statat};

use super::sync::temporary_file;
use crate::{
    system::{QuietFolders, boot_id},
    workspace::files::fingerprint,
};

const FOLDERS_PER_THREAD: usize = 100;
/// The clock that gives files their times may be behind by this much.
pub const CLOCK_TICK: Duration = Duration::from_millis(20);

#[derive(Message)]
pub struct FolderRecord {
    #[prost(bytes = "vec", tag = "1")]
    pub path: Vec<u8>,
    #[prost(fixed64, tag = "2")]
    pub stamp: u64,
    /// Stands for the ignore rules that its entries were judged by.
    #[prost(fixed64, tag = "3")]
    pub rules: u64,
    /// In the order of their names.
    #[prost(message, repeated, tag = "4")]
    pub entries: Vec<EntryRecord>,
}

#[derive(Message)]
pub struct EntryRecord {
    #[prost(bytes = "vec", tag = "1")]
    pub name: Vec<u8>,
    #[prost(bool, tag = "2")]
    pub is_folder: bool,
    #[prost(bool, tag = "3")]
    pub is_ignored: bool,
    /// With 0, the fields below are not known.
    #[prost(fixed64, tag = "4")]
    pub stamp: u64,
    #[prost(uint32, tag = "5")]
    pub kind: u32,
    #[prost(uint64, tag = "6")]
    pub size: u64,
    #[prost(bytes = "vec", tag = "7")]
    pub hash: Vec<u8>,
}

#[derive(Message)]
pub struct SavedCache {
    /// A power cut can lose objects that the records count on, so they last only until the system restarts.
    #[prost(string, tag = "1")]
    boot: String,
    #[prost(message, repeated, tag = "2")]
    folders: Vec<FolderRecord>,
    /// The snapshot of the ignored files that Git tracks, and what that list depends on.
    #[prost(bytes = "vec", tag = "3")]
    forced: Vec<u8>,
    #[prost(fixed64, tag = "4")]
    forced_key: u64,
}

/// How a scan learns which files have changed.
#[derive(Clone, Copy, PartialEq)]
pub enum ChangeCheck {
    /// It looks at the times of every file.
    Thorough,
    /// It skips folders that had no event. That misses a write from another machine, or through a hard link.
    Watched,
}

#[derive(Default)]
pub struct ScanCache {
    pub folders: HashMap<PathBuf, FolderRecord>,
    pub forced: Vec<u8>,
    pub forced_key: u64,
    pub has_unsaved: bool,
    watch: QuietFolders,
}

/// Changes whenever the file does.
pub fn stamp(stat: &Stat) -> u64 {
    fingerprint((stat.st_ino, stat.st_size, stat.st_mtime, stat.st_mtime_nsec, stat.st_ctime, stat.st_ctime_nsec))
}

/// 0 for a file that was changed within the clock's last tick, since it can change again and keep its times.
pub fn settled_stamp(stat: &Stat) -> u64 {
    let tick = if stat.st_ctime_nsec == 0 { Duration::from_secs(2) } else { CLOCK_TICK };
    let changed = SystemTime::UNIX_EPOCH + Duration::new(stat.st_ctime.max(0) as u64, stat.st_ctime_nsec as u32);
    if changed.elapsed().is_ok_and(|age| age > tick) { stamp(stat) } else { 0 }
}

pub fn stat_in(dir: impl AsFd, name: &[u8]) -> io::Result<Stat> {
    Ok(statat(dir, name, AtFlags::SYMLINK_NOFOLLOW)?)
}

impl FolderRecord {
    fn is_unchanged(&self, folder: &Path) -> bool {
        let Ok(dir) = cap_std::fs::Dir::open_ambient_dir(folder, cap_std::ambient_authority()) else { return false };
        let is_same = |entry: &EntryRecord| stat_in(&dir, &entry.name).is_ok_and(|stat| stamp(&stat) == entry.stamp);
        fstat(&dir).is_ok_and(|stat| stamp(&stat) == self.stamp)
            && self.entries.iter().filter(|entry| entry.stamp != 0).all(is_same)
    }
}

impl ScanCache {
    /// The folders whose records still hold.
    pub fn unchanged_folders(&mut self, root: &Path, check: ChangeCheck) -> HashSet<PathBuf> {
        let (mut unchanged, mut doubtful) = (HashSet::new(), Vec::new());
        self.watch.read_events();
        for (folder, record) in &self.folders {
            if check == ChangeCheck::Watched && self.watch.quiet.contains(folder) {
                unchanged.insert(folder.clone());
            } else {
                // The watch comes first, so that no change falls between it and the look at the files.
                doubtful.push((folder, record, check == ChangeCheck::Watched && self.watch.add(root, folder)));
            }
        }
        let threads = std::thread::available_parallelism().map_or(1, usize::from);
        let confirmed: Vec<_> = std::thread::scope(|scope| {
            let holds =
                |(folder, record, _): &&(&PathBuf, &FolderRecord, bool)| record.is_unchanged(&root.join(folder));
            let parts = doubtful.chunks(doubtful.len().div_ceil(threads).max(FOLDERS_PER_THREAD));
            let running: Vec<_> =
                parts.map(|part| scope.spawn(move || Vec::from_iter(part.iter().filter(holds)))).collect();
            running.into_iter().flat_map(|part| part.join().unwrap_or_default()).collect()
        });
        for &(folder, _, is_watched) in confirmed {
            unchanged.insert(folder.clone());
            if is_watched {
                self.watch.quiet.insert(folder.clone());
            }
        }
        unchanged
    }

    /// Empty if the file is missing, damaged or out of date.
    pub fn load(file: &Path) -> Self {
        let saved = fs::read(file).ok().and_then(|bytes| SavedCache::decode(&bytes[..]).ok());
        let Some(saved) = saved.filter(|saved| boot_id().as_ref() == Some(&saved.boot)) else { return Self::default() };
        let by_path = |record: FolderRecord| (PathBuf::from(OsStr::from_bytes(&record.path)), record);
        let folders = saved.folders.into_iter().map(by_path).collect();
        Self { folders, forced: saved.forced, forced_key: saved.forced_key, ..Self::default() }
    }

    pub fn save(&mut self, file: &Path) -> io::Result<()> {
        let (Some(boot), Some(folder), true) = (boot_id(), file.parent(), self.has_unsaved) else { return Ok(()) };
        let (paths, folders): (Vec<_>, Vec<_>) = self.folders.drain().unzip();
        let saved = SavedCache { boot, folders, forced: self.forced.clone(), forced_key: self.forced_key };
        let bytes = saved.encode_to_vec();
        self.folders.extend(paths.into_iter().zip(saved.folders));
        temporary_file(folder, &bytes)?.persist(file)?;
        self.has_unsaved = false;
        Ok(())
    }
}
