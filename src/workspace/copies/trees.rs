//! Compares and changes stored snapshots. Only the folders that differ are read, so the cost follows the change.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    path::{Path, PathBuf},
};

use super::objects::{Entry, Listing, ObjectStore, Tree, changed_paths};
use crate::protocol::Hash;

/// The new version of each path. `None` deletes it.
pub type Changes = BTreeMap<PathBuf, Option<Entry>>;

pub fn changes(from: &Tree, to: &Tree) -> Changes {
    changed_paths(from, to).into_iter().map(|path| (path.clone(), to.get(path).copied())).collect()
}

impl ObjectStore {
    /// Each snapshot without the files that are the same in all of them.
    pub fn differences<const N: usize>(&self, snapshots: [Hash; N]) -> io::Result<[Tree; N]> {
        let mut trees = snapshots.map(|_| Tree::new());
        let mut pending = vec![(PathBuf::new(), snapshots.map(Some))];
        while let Some((folder, hashes)) = pending.pop() {
            let listings = hashes.iter().map(|hash| self.listing_of(*hash)).collect::<io::Result<Vec<_>>>()?;
            for name in BTreeSet::from_iter(listings.iter().flat_map(Listing::keys)) {
                if listings.iter().all(|listing| listing.get(name) == listings[0].get(name)) {
                    continue;
                }
                let mut subfolders = [None; N];
                for (side, listing) in listings.iter().enumerate() {
                    match listing.get(name).copied() {
                        Some((Some(kind), hash)) => _ = trees[side].insert(folder.join(name), Entry { kind, hash }),
                        Some((None, hash)) => subfolders[side] = Some(hash),
                        None => {}
                    }
                }
                if subfolders.iter().any(Option::is_some) {
                    pending.push((folder.join(name), subfolders));
                }
            }
        }
        Ok(trees)
    }

    /// Stores a snapshot that is `snapshot` with these changes.
    pub fn with_changes(&self, snapshot: Hash, changes: &Changes) -> io::Result<Hash> {
        let changes: Vec<_> = changes.iter().map(|(path, entry)| (path.as_path(), *entry)).collect();
        self.change_folder(Some(snapshot), &changes, 0)?.map_or_else(|| self.store(b""), Ok)
    }

    pub fn store_tree(&self, tree: &Tree) -> io::Result<Hash> {
        self.with_changes(self.store(b"")?, &changes(&Tree::new(), tree))
    }

    /// `None` for a folder that is left empty.
    fn change_folder(
        &self,
        folder: Option<Hash>,
        changes: &[(&Path, Option<Entry>)],
        depth: usize,
    ) -> io::Result<Option<Hash>> {
        let mut listing = self.listing_of(folder)?;
        for group in changes.chunk_by(|a, b| a.0.iter().nth(depth) == b.0.iter().nth(depth)) {
            let (path, entry) = group[0];
            let name = path.iter().nth(depth).unwrap_or_default();
            let (mut file, mut subfolder) = match listing.remove(name) {
                Some((Some(kind), hash)) => (Some(Entry { kind, hash }), None),
                other => (None, other.map(|(_, hash)| hash)),
            };
            let mut below = group;
            if path.iter().count() == depth + 1 {
                (file, below) = (entry, &group[1..]);
            }
            if !below.is_empty() {
                subfolder = self.change_folder(subfolder, below, depth + 1)?;
            }
            let changed = subfolder.map(|hash| (None, hash)).or(file.map(|file| (Some(file.kind), file.hash)));
            listing.extend(changed.map(|changed| (name.to_owned(), changed)));
        }
        self.store_listing(listing.iter().map(|(name, (kind, hash))| (name.as_os_str(), *kind, *hash)))
    }

    /// The folders of `wanted` that are not stored, as far as the stored ones tell.
    pub fn missing_folders(&self, known: Hash, wanted: Hash) -> io::Result<Vec<Hash>> {
        let (mut missing, mut pending) = (Vec::new(), vec![(Some(known), wanted)]);
        while let Some((known, wanted)) = pending.pop() {
            if !self.contains(wanted) {
                missing.push(wanted);
                continue;
            }
            let known = self.listing_of(known)?;
            for (name, (kind, hash)) in self.load_folder(wanted)? {
                let same_name = known.get(&name).filter(|(kind, _)| kind.is_none()).map(|(_, hash)| *hash);
                if kind.is_none() && same_name != Some(hash) {
                    pending.push((same_name, hash));
                }
            }
        }
        Ok(missing)
    }

    pub fn listing_of(&self, folder: Option<Hash>) -> io::Result<Listing> {
        folder.map_or(Ok(Listing::new()), |hash| self.load_folder(hash))
    }
}
