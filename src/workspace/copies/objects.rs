//! Snapshots of a folder's files, stored by content so that each version is kept once.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    ffi::OsStr,
    fs::{self, File},
    io::{self, Seek, Write},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use tempfile::NamedTempFile;

use crate::protocol::Hash;

/// The files of a snapshot, by their paths from its root. Like Git, it does not hold empty folders.
pub type Tree = BTreeMap<PathBuf, Entry>;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Entry {
    pub kind: EntryKind,
    /// Of the content, which for a link is its target.
    pub hash: Hash,
}

#[derive(Debug, Clone, Copy, PartialEq)]
#[repr(u8)]
pub enum EntryKind {
    File = b'f',
    Executable = b'x',
    Link = b'l',
}

const FOLDER: u8 = b'd';

/// The paths at which two trees differ.
pub fn changed_paths<'a>(old: &'a Tree, new: &'a Tree) -> BTreeSet<&'a PathBuf> {
    old.keys().chain(new.keys()).filter(|path| old.get(*path) != new.get(*path)).collect()
}

/// The entry at `path`, and those below it.
pub fn entries_under<'a>(tree: &'a Tree, path: &'a Path) -> impl Iterator<Item = (&'a PathBuf, &'a Entry)> {
    tree.range(path.to_owned()..).take_while(move |(found, _)| found.starts_with(path))
}

pub fn set_entry(tree: &mut Tree, path: &Path, entry: Option<Entry>) {
    match entry {
        Some(entry) => tree.insert(path.into(), entry),
        None => tree.remove(path),
    };
}

pub struct ObjectStore(pub PathBuf);

impl ObjectStore {
    pub fn path(&self, hash: Hash) -> PathBuf {
        self.0.join(hash.to_string())
    }

    pub fn size(&self, hash: Hash) -> io::Result<u64> {
        Ok(self.path(hash).metadata()?.len())
    }

    pub fn read(&self, hash: Hash) -> io::Result<Vec<u8>> {
        let path = self.path(hash);
        let bytes = fs::read(&path).map_err(|error| io::Error::other(format!("{}: {error}", path.display())))?;
        if Hash::of(&bytes) != hash {
            return Err(io::Error::other(format!("{} is damaged", path.display())));
        }
        Ok(bytes)
    }

    /// A power cut can leave an object short, so its size is compared too.
    fn has(&self, hash: Hash, size: u64) -> bool {
        self.size(hash).is_ok_and(|stored| stored == size)
    }

    fn new_file(&self) -> io::Result<NamedTempFile> {
        NamedTempFile::new_in(&self.0).or_else(|_| {
            fs::create_dir_all(&self.0)?;
            NamedTempFile::new_in(&self.0)
        })
    }

    pub fn store(&self, bytes: &[u8]) -> io::Result<Hash> {
        let hash = Hash::of(bytes);
        if !self.has(hash, bytes.len() as u64) {
            let mut file = self.new_file()?;
            file.write_all(bytes)?;
            file.persist(self.path(hash))?;
        }
        Ok(hash)
    }

    pub fn store_file(&self, mut file: &File) -> io::Result<Hash> {
        let hash = hash_file(file)?;
        if self.has(hash, file.stream_position()?) {
            return Ok(hash);
        }
        let mut kept = self.new_file()?;
        file.rewind()?;
        io::copy(&mut file, kept.as_file_mut())?;
        // The file may have changed between the two reads.
        kept.rewind()?;
        let hash = hash_file(kept.as_file())?;
        kept.persist(self.path(hash))?;
        Ok(hash)
    }

    /// Each folder is an object of its own, so a small change to a large tree stores little.
    pub fn store_tree(&self, tree: &Tree) -> io::Result<Hash> {
        self.store_folder(&Vec::from_iter(tree), 0)
    }

    fn store_folder(&self, entries: &[(&PathBuf, &Entry)], depth: usize) -> io::Result<Hash> {
        let mut listing = Vec::new();
        for group in entries.chunk_by(|a, b| a.0.iter().nth(depth) == b.0.iter().nth(depth)) {
            let (path, entry) = group[0];
            let (kind, hash) = if path.iter().count() == depth + 1 {
                (entry.kind as u8, entry.hash)
            } else {
                (FOLDER, self.store_folder(group, depth + 1)?)
            };
            listing.push(kind);
            listing.extend(hash.0);
            listing.extend(path.iter().nth(depth).unwrap_or_default().as_bytes());
            listing.push(0);
        }
        self.store(&listing)
    }

    pub fn load_tree(&self, hash: Hash) -> io::Result<Tree> {
        let (mut tree, mut folders) = (Tree::new(), vec![(PathBuf::new(), hash)]);
        while let Some((folder, hash)) = folders.pop() {
            for (name, kind, hash) in self.load_folder(hash)? {
                match kind {
                    Some(kind) => _ = tree.insert(folder.join(name), Entry { kind, hash }),
                    None => folders.push((folder.join(name), hash)),
                }
            }
        }
        Ok(tree)
    }

    /// A folder has no kind.
    fn load_folder(&self, hash: Hash) -> io::Result<Vec<(PathBuf, Option<EntryKind>, Hash)>> {
        let listing = self.read(hash)?;
        let (mut rest, mut entries) = (&listing[..], Vec::new());
        while let Some((&kind, tail)) = rest.split_first() {
            let (hash, tail) = tail.split_first_chunk().ok_or(io::ErrorKind::InvalidData)?;
            let end = memchr::memchr(0, tail).ok_or(io::ErrorKind::InvalidData)?;
            let kinds = [EntryKind::File, EntryKind::Executable, EntryKind::Link];
            let kind = kinds.into_iter().find(|known| *known as u8 == kind);
            entries.push((OsStr::from_bytes(&tail[..end]).into(), kind, Hash(*hash)));
            rest = &tail[end + 1..];
        }
        Ok(entries)
    }

    /// Makes a tree and its files outlast a power cut.
    pub fn sync_tree(&self, hash: Hash) -> io::Result<()> {
        for object in self.reachable(vec![hash]) {
            File::open(self.path(object))?.sync_all()?;
        }
        File::open(&self.0)?.sync_all()
    }

    /// Removes every object that none of these trees holds.
    pub fn keep_only(&self, trees: Vec<Hash>) -> io::Result<()> {
        let kept: HashSet<PathBuf> = self.reachable(trees).into_iter().map(|hash| self.path(hash)).collect();
        for entry in fs::read_dir(&self.0)? {
            let path = entry?.path();
            if !kept.contains(&path) {
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }

    fn reachable(&self, mut folders: Vec<Hash>) -> HashSet<Hash> {
        let (mut visited, mut files) = (HashSet::new(), HashSet::new());
        while let Some(folder) = folders.pop() {
            if !visited.insert(folder) {
                continue;
            }
            for (_, kind, hash) in self.load_folder(folder).unwrap_or_default() {
                match kind {
                    Some(_) => _ = files.insert(hash),
                    None => folders.push(hash),
                }
            }
        }
        files.extend(visited);
        files
    }
}

fn hash_file(file: &File) -> io::Result<Hash> {
    Ok(blake3::Hasher::new().update_reader(file)?.finalize().into())
}
