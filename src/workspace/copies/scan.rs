//! Takes a snapshot of the files in a folder that Git would not ignore. The folder need not be a repository.
//!
//! A private file is in the snapshot by its hash, and its content is not stored.

use std::{
    collections::{BTreeSet, HashMap, HashSet, hash_map},
    ffi::{OsStr, OsString},
    io,
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::{Path, PathBuf},
};

use cap_std::fs::Dir;
use rustix::fs::{FileType, fstat};

use super::{
    CopyStore,
    cache::{ChangeCheck, EntryRecord, FolderRecord, ScanCache, settled_stamp, stamp, stat_in},
    checkout::is_draft,
    git_objects::FileKeeper,
    objects::{EntryKind, Listing, hash_file},
    overlay::is_opaque,
};
use crate::{
    protocol::Hash,
    workspace::files::{
        ignore_rules::{IgnoreRules, read_rule_file},
        root::{fold_case, folder_below, listed_file},
    },
};

const MAX_DEPTH: usize = 256;

/// An entry of a listing. A folder has no kind.
type Listed = (Option<EntryKind>, Hash);

pub struct Scan<'a> {
    pub store: &'a CopyStore,
    /// The real workspace, whose place decides which rules from outside it apply.
    pub workspace: &'a Path,
    pub root: &'a Path,
    /// Snapshots whose files count even if a rule ignores them.
    pub tracked: &'a [Hash],
    /// Paths that stay ignored whatever the rules now say. They must be the same for each scan with one cache.
    pub ignored: &'a BTreeSet<OsString>,
    /// For an overlay, its writable layer and the snapshot below that. Only the layer is read.
    pub layers: Option<(&'a Path, Hash)>,
}

#[derive(Default)]
pub struct ScanSummary {
    /// The outermost files and folders that were left out.
    pub ignored: BTreeSet<OsString>,
    pub files: usize,
    pub bytes: u64,
    /// Stands for the files' times and modes, which a snapshot does not hold.
    pub stamps: u64,
}

struct Walk<'a> {
    scan: &'a Scan<'a>,
    /// The folder that is read, and the one that has the ignore files. They differ for an overlay.
    top: Dir,
    view: Dir,
    rules: IgnoreRules,
    earlier: HashMap<PathBuf, FolderRecord>,
    unchanged: HashSet<PathBuf>,
    cache: &'a mut ScanCache,
    keeper: FileKeeper,
    tracked_listings: HashMap<Hash, Listing>,
    summary: ScanSummary,
}

impl Scan<'_> {
    pub fn run(&self, cache: &mut ScanCache, check: ChangeCheck) -> io::Result<(Hash, ScanSummary)> {
        let open = |path| Dir::open_ambient_dir(path, cap_std::ambient_authority());
        let top = self.layers.map_or(self.root, |(upper, _)| upper);
        let mut walk = Walk {
            scan: self,
            top: open(top)?,
            view: open(self.root)?,
            rules: IgnoreRules::outside(self.workspace),
            unchanged: if self.layers.is_some() { HashSet::new() } else { cache.unchanged_folders(top, check) },
            earlier: std::mem::take(&mut cache.folders),
            cache,
            keeper: FileKeeper::default(),
            tracked_listings: HashMap::new(),
            summary: ScanSummary::default(),
        };
        let objects = &self.store.objects;
        let found = walk.folder(Path::new(""), false, self.layers.map(|(_, lower)| lower));
        // The records must not count on notes that were never written.
        walk.keeper.save(objects, self.workspace).inspect_err(|_| walk.cache.folders.clear())?;
        Ok((found?.map_or_else(|| objects.store(b""), Ok)?, walk.summary))
    }
}

impl Walk<'_> {
    /// `None` for a folder without files.
    fn folder(&mut self, folder: &Path, in_ignored: bool, lower: Option<Hash>) -> io::Result<Option<Hash>> {
        if folder.iter().count() > MAX_DEPTH {
            return Err(io::Error::other(format!("folders are nested over {MAX_DEPTH} deep")));
        }
        let earlier = self.earlier.remove(folder).unwrap_or_default();
        let is_unchanged = self.unchanged.contains(folder) && earlier.stamp != 0;
        let may_have_rules = !is_unchanged || earlier.entries.iter().any(|entry| entry.name == b".gitignore");
        let inherited = self.rules.file_count();
        if may_have_rules
            && let Ok(dir) = folder_below(&self.view, folder)
            && let Some(text) = read_rule_file(&dir, ".gitignore")
        {
            self.rules.push(&self.scan.workspace.join(folder), text);
        }
        let is_current = is_unchanged && earlier.rules == self.rules.key();
        let found = self.entries(folder, earlier, is_current, in_ignored, lower);
        self.rules.truncate(inherited);
        found
    }

    fn entries(
        &mut self,
        folder: &Path,
        mut earlier: FolderRecord,
        is_current: bool,
        in_ignored: bool,
        mut lower: Option<Hash>,
    ) -> io::Result<Option<Hash>> {
        let (objects, mut dir) = (&self.scan.store.objects, None);
        let mut record = if is_current {
            std::mem::take(&mut earlier)
        } else {
            let dir = dir.insert(folder_below(&self.top, folder)?);
            if lower.is_some() && is_opaque(&*dir) {
                lower = None;
            }
            self.list(dir, folder)?
        };
        let (mut below, mut found) = (objects.listing_of(lower)?, Vec::with_capacity(record.entries.len()));
        for entry in &mut record.entries {
            let path = |entry: &EntryRecord| folder.join(OsStr::from_bytes(&entry.name));
            let hidden = below.remove(OsStr::from_bytes(&entry.name));
            let is_ignored = in_ignored || entry.is_ignored;
            let listed = if is_ignored && self.tracked(&path(entry))?.is_none() {
                self.summary.ignored.insert(path(entry).into());
                Ok(None)
            } else if entry.is_folder {
                let lower = hidden.filter(|(kind, _)| kind.is_none()).map(|(_, hash)| hash);
                self.folder(&path(entry), is_ignored, lower).map(|hash| hash.map(|hash| (None, hash)))
            } else {
                self.file(&mut dir, folder, entry, &earlier)
            };
            found.push(match listed {
                Ok(listed) => listed,
                Err(error) if error.kind() == io::ErrorKind::NotFound => None,
                // What cannot be read must not look deleted.
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => self.tracked(&path(entry))?,
                Err(error) => {
                    return Err(io::Error::other(format!("{}: {error}", String::from_utf8_lossy(&entry.name))));
                }
            });
        }
        let names = record.entries.iter().map(|entry| OsStr::from_bytes(&entry.name));
        let mut listing: Vec<_> =
            names.zip(found).filter_map(|(name, listed)| listed.map(|(kind, hash)| (name, kind, hash))).collect();
        if !below.is_empty() {
            listing.extend(below.iter().map(|(name, (kind, hash))| (name.as_os_str(), *kind, *hash)));
            listing.sort_by_key(|(name, ..)| *name);
        }
        let hash = objects.store_listing(listing.into_iter())?;
        self.cache.folders.insert(folder.into(), record);
        Ok(hash)
    }

    fn list(&mut self, dir: &Dir, folder: &Path) -> io::Result<FolderRecord> {
        let (stamp, mut entries) = (settled_stamp(&fstat(dir)?), Vec::new());
        for entry in dir.entries()? {
            let entry = entry?;
            let name = entry.file_name();
            if is_draft(&name) || (name.len() == 4 && fold_case(&name) == ".git") {
                continue;
            }
            // Not every file system tells the type with the name.
            let is_folder = match entry.file_type()? {
                kind if kind.is_file() || kind.is_dir() => kind.is_dir(),
                _ => dir.symlink_metadata(&name).is_ok_and(|metadata| metadata.is_dir()),
            };
            let path = folder.join(&name);
            let is_ignored = self.scan.ignored.contains(path.as_os_str())
                || self.rules.ignores(&self.scan.workspace.join(path), is_folder);
            entries.push(EntryRecord { name: name.into_vec(), is_folder, is_ignored, ..EntryRecord::default() });
        }
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(FolderRecord { path: folder.as_os_str().as_bytes().into(), stamp, rules: self.rules.key(), entries })
    }

    /// `None` for anything but a file or a link, such as the mark that an overlay leaves for a deleted file.
    fn file(
        &mut self,
        dir: &mut Option<Dir>,
        folder: &Path,
        entry: &mut EntryRecord,
        earlier: &FolderRecord,
    ) -> io::Result<Option<Listed>> {
        if entry.stamp == 0 {
            let dir = match dir {
                Some(dir) => dir,
                None => dir.insert(folder_below(&self.top, folder)?),
            };
            let stat = stat_in(&*dir, &entry.name)?;
            let kind = match FileType::from_raw_mode(stat.st_mode) {
                FileType::Symlink => EntryKind::Link,
                FileType::RegularFile if stat.st_mode & 0o100 != 0 => EntryKind::Executable,
                FileType::RegularFile => EntryKind::File,
                _ => return Ok(None),
            };
            let (settled, size) = (settled_stamp(&stat), stat.st_size as u64);
            let known = earlier.entries.binary_search_by(|known| known.name.cmp(&entry.name));
            entry.hash = match known.map(|index| &earlier.entries[index]) {
                Ok(known) if known.stamp == stamp(&stat) => known.hash.clone(),
                _ => self.read(dir, folder, OsStr::from_bytes(&entry.name), kind, size)?.0.into(),
            };
            (entry.stamp, entry.kind, entry.size) = (settled, kind as u32, size);
        }
        self.summary.files += 1;
        self.summary.bytes += entry.size;
        self.summary.stamps = self.summary.stamps.wrapping_add(entry.stamp);
        let kind = EntryKind::from_repr(entry.kind as u8).ok_or(io::ErrorKind::InvalidData)?;
        Ok(Some((Some(kind), Hash(entry.hash[..].try_into().map_err(io::Error::other)?))))
    }

    fn read(&mut self, dir: &Dir, folder: &Path, name: &OsStr, kind: EntryKind, size: u64) -> io::Result<Hash> {
        let Scan { store, workspace, .. } = self.scan;
        self.cache.has_unsaved = true;
        if kind == EntryKind::Link {
            return store.objects.store(dir.read_link_contents(name)?.as_os_str().as_bytes());
        }
        let (file, _) = listed_file(dir, name)?;
        if store.is_private(&folder.join(name)) {
            return hash_file(&file);
        }
        self.keeper.keep(&store.objects, workspace, &file, size)
    }

    /// What the first of the tracked snapshots to have this path has there.
    fn tracked(&mut self, path: &Path) -> io::Result<Option<Listed>> {
        for snapshot in self.scan.tracked {
            let mut at = Some((None, *snapshot));
            for name in path {
                let Some((None, folder)) = at.take() else { break };
                let listing = match self.tracked_listings.entry(folder) {
                    hash_map::Entry::Occupied(known) => known.into_mut(),
                    hash_map::Entry::Vacant(new) => new.insert(self.scan.store.objects.load_folder(folder)?),
                };
                at = listing.get(name).copied();
            }
            if at.is_some() {
                return Ok(at);
            }
        }
        Ok(None)
    }
}
