//! Snapshots of a folder's files, stored by content so that each version is kept once.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    ffi::{OsStr, OsString},
    fs::{self, File},
    io::{self, Read, Seek},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::sync::{BATCH_FILES, sync_files, temporary_file};
use crate::protocol::Hash;

/// The files of a snapshot, by their paths from its root. Like Git, it does not hold empty folders.
pub type Tree = BTreeMap<PathBuf, Entry>;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Entry {
    pub kind: EntryKind,
    /// Of the content, which for a link is its target.
    pub hash: Hash,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, strum::FromRepr)]
#[repr(u8)]
pub enum EntryKind {
    File = b'f',
    Executable = b'x',
    Link = b'l',
}

/// The entries of one folder. A folder among them has no kind.
pub type Listing = BTreeMap<OsString, (Option<EntryKind>, Hash)>;

const FOLDER: u8 = b'd';
/// A larger file is not merged or compared line by line.
const MAX_TEXT_BYTES: u64 = 16 << 20;

/// The paths at which two trees differ.
pub fn changed_paths<'a>(old: &'a Tree, new: &'a Tree) -> BTreeSet<&'a PathBuf> {
    old.keys().chain(new.keys()).filter(|path| old.get(*path) != new.get(*path)).collect()
}

pub fn set_entry(tree: &mut Tree, path: &Path, entry: Option<Entry>) {
    match entry {
        Some(entry) => tree.insert(path.into(), entry),
        None => tree.remove(path),
    };
}

#[derive(Default)]
pub struct ObjectStore(pub PathBuf);

impl ObjectStore {
    pub fn path(&self, hash: Hash) -> PathBuf {
        self.0.join(hash.to_string())
    }

    pub fn contains(&self, hash: Hash) -> bool {
        self.path(hash).exists()
    }

    pub fn open(&self, hash: Hash) -> io::Result<File> {
        File::open(self.path(hash)).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => {
                io::Error::other(format!("the version {hash} is neither stored nor in the workspace's Git repository"))
            }
            _ => io::Error::other(format!("{}: {error}", self.path(hash).display())),
        })
    }

    pub fn size(&self, hash: Hash) -> io::Result<u64> {
        Ok(self.open(hash)?.metadata()?.len())
    }

    pub fn read(&self, hash: Hash) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.open(hash)?.read_to_end(&mut bytes)?;
        if Hash::of(&bytes) != hash {
            let message = format!("{} is damaged", self.path(hash).display());
            return Err(io::Error::new(io::ErrorKind::InvalidData, message));
        }
        Ok(bytes)
    }

    /// `None` for a version that is too large to compare, or is not stored.
    pub fn read_if_small(&self, hash: Hash) -> io::Result<Option<Vec<u8>>> {
        let fits = self.contains(hash) && self.size(hash)? <= MAX_TEXT_BYTES;
        fits.then(|| self.read(hash)).transpose()
    }

    /// A power cut can leave an object short, so its size is compared too.
    fn has(&self, hash: Hash, size: u64) -> bool {
        self.path(hash).metadata().is_ok_and(|stored| stored.len() == size)
    }

    pub fn store(&self, bytes: &[u8]) -> io::Result<Hash> {
        let hash = Hash::of(bytes);
        if !self.has(hash, bytes.len() as u64) {
            temporary_file(&self.0, bytes)?.persist(self.path(hash))?;
        }
        Ok(hash)
    }

    pub fn store_file(&self, mut file: &File) -> io::Result<Hash> {
        let hash = hash_file(file)?;
        if self.has(hash, file.stream_position()?) {
            return Ok(hash);
        }
        // The file may change between the two reads, so it is hashed again.
        file.rewind()?;
        self.store_stream(&mut file)
    }

    pub fn store_stream(&self, content: &mut impl Read) -> io::Result<Hash> {
        let mut kept = temporary_file(&self.0, b"")?;
        io::copy(content, kept.as_file_mut())?;
        kept.rewind()?;
        let hash = hash_file(kept.as_file())?;
        kept.persist(self.path(hash))?;
        Ok(hash)
    }

    /// Each folder is an object of its own, so a small change to a large tree stores little. The entries must be in
    /// the order of their names. `None` if there are none.
    pub fn store_listing<'a>(
        &self,
        entries: impl Iterator<Item = (&'a OsStr, Option<EntryKind>, Hash)>,
    ) -> io::Result<Option<Hash>> {
        let mut listing = Vec::new();
        for (name, kind, hash) in entries {
            listing.push(kind.map_or(FOLDER, |kind| kind as u8));
            listing.extend_from_slice(&hash.0);
            listing.extend_from_slice(name.as_bytes());
            listing.push(0);
        }
        (!listing.is_empty()).then(|| self.store(&listing)).transpose()
    }

    pub fn load_tree(&self, hash: Hash) -> io::Result<Tree> {
        let (mut tree, mut folders) = (Tree::new(), vec![(PathBuf::new(), hash)]);
        while let Some((folder, hash)) = folders.pop() {
            for (name, (kind, hash)) in self.load_folder(hash)? {
                match kind {
                    Some(kind) => _ = tree.insert(folder.join(name), Entry { kind, hash }),
                    None => folders.push((folder.join(name), hash)),
                }
            }
        }
        Ok(tree)
    }

    pub fn load_folder(&self, hash: Hash) -> io::Result<Listing> {
        let listing = self.read(hash)?;
        let (mut rest, mut entries) = (&listing[..], Listing::new());
        while let Some((&kind, tail)) = rest.split_first() {
            let (hash, tail) = tail.split_first_chunk().ok_or(io::ErrorKind::InvalidData)?;
            let end = memchr::memchr(0, tail).ok_or(io::ErrorKind::InvalidData)?;
            let name = OsStr::from_bytes(&tail[..end]);
            // A listing may have come from another machine.
            if Path::new(name).file_name() != Some(name) {
                return Err(io::ErrorKind::InvalidData.into());
            }
            entries.insert(name.into(), (EntryKind::from_repr(kind), Hash(*hash)));
            rest = &tail[end + 1..];
        }
        Ok(entries)
    }

    /// Makes trees and their files outlast a power cut.
    pub fn sync_trees(&self, trees: Vec<Hash>) -> io::Result<()> {
        for batch in Vec::from_iter(self.reachable(trees)?).chunks(BATCH_FILES) {
            sync_files(&batch.iter().map(|object| self.open(*object)).collect::<io::Result<Vec<_>>>()?)?;
        }
        File::open(&self.0)?.sync_all()
    }

    /// Removes every object that is not one of `files`, and that none of `trees` holds.
    pub fn keep_only(&self, trees: Vec<Hash>, mut files: HashSet<Hash>) -> io::Result<()> {
        files.extend(self.reachable(trees)?);
        self.keep_only_notes_of(&files)?;
        let kept: HashSet<PathBuf> = files.into_iter().map(|hash| self.path(hash)).collect();
        for entry in fs::read_dir(&self.0)? {
            let entry = entry?;
            // A diff may be fetching a file from Git just now.
            let is_being_written = entry.file_name().as_bytes().starts_with(b".") && !is_left_over(&entry);
            if !kept.contains(&entry.path()) && !is_being_written {
                fs::remove_file(entry.path())?;
            }
        }
        Ok(())
    }

    fn reachable(&self, mut folders: Vec<Hash>) -> io::Result<HashSet<Hash>> {
        let (mut visited, mut files) = (HashSet::new(), HashSet::new());
        while let Some(folder) = folders.pop() {
            if !visited.insert(folder) || !self.path(folder).try_exists()? {
                continue;
            }
            let listing = match self.load_folder(folder) {
                Err(error) if error.kind() == io::ErrorKind::InvalidData => continue,
                listing => listing?,
            };
            for (kind, hash) in listing.into_values() {
                match kind {
                    Some(_) => _ = files.insert(hash),
                    None => folders.push(hash),
                }
            }
        }
        files.extend(visited);
        Ok(files)
    }
}

fn is_left_over(temporary: &fs::DirEntry) -> bool {
    let written = temporary.metadata().and_then(|metadata| metadata.modified());
    written.is_ok_and(|written| written.elapsed().is_ok_and(|age| age.as_secs() > 60))
}

pub fn hash_file(file: &File) -> io::Result<Hash> {
    Ok(blake3::Hasher::new().update_reader(file)?.finalize().into())
}
