//! The three-way merge of two snapshots with the one that both began as.

use std::{
    collections::{BTreeSet, HashMap},
    io,
    path::{Path, PathBuf},
};

use diffy::{IncompleteHunkStyle, MergeOptions};

use super::objects::{Entry, EntryKind, ObjectStore, Tree, changed_paths, set_entry};
use crate::protocol::Hash;

const CONFLICT_MARKER: &[u8] = b"<<<<<<< ours";

pub struct Merged {
    /// At a conflict it has text with markers, or else what `theirs` has. So their side is never lost.
    pub tree: Tree,
    pub conflicts: BTreeSet<PathBuf>,
}

pub struct MergedEntry {
    pub entry: Option<Entry>,
    pub is_clean: bool,
}

pub fn merge(objects: &ObjectStore, base: &Tree, ours: &Tree, theirs: &Tree) -> io::Result<Merged> {
    let (our_renames, their_renames) = (renames(base, ours), renames(base, theirs));
    let (mut base, mut ours, mut tree) = (base.clone(), ours.clone(), theirs.clone());
    let mut conflicts = BTreeSet::new();
    // A file that one side renamed is renamed on the other too, so that the other's edits follow it.
    for (old, new) in &our_renames {
        if their_renames.get(old) == Some(new) {
            rename(&mut base, old, new);
        } else if !tree.contains_key(old) {
            conflicts.insert(new.clone());
            ours.remove(new);
        } else if !tree.contains_key(new) {
            rename(&mut base, old, new);
            rename(&mut tree, old, new);
        }
    }
    for (old, new) in their_renames.iter().filter(|(old, _)| !our_renames.contains_key(*old)) {
        if !ours.contains_key(old) {
            conflicts.insert(new.clone());
        } else if !ours.contains_key(new) {
            rename(&mut base, old, new);
            rename(&mut ours, old, new);
        }
    }
    for path in changed_paths(&base, &ours) {
        let [base, ours, theirs] = [&base, &ours, &tree].map(|side| side.get(path).copied());
        let merged = merge_entry(objects, base, ours, theirs)?;
        set_entry(&mut tree, path, merged.entry);
        if !merged.is_clean {
            conflicts.insert(path.clone());
        }
    }
    // One side may have a file where the other has a folder.
    let clashes = |path: &&PathBuf| {
        let is_folder = tree.range(path.to_path_buf()..).nth(1).is_some_and(|(next, _)| next.starts_with(path));
        is_folder || path.ancestors().skip(1).any(|folder| tree.contains_key(folder))
    };
    let clashing: Vec<PathBuf> =
        tree.keys().filter(|path| !theirs.contains_key(*path)).filter(clashes).cloned().collect();
    for path in clashing {
        tree.remove(&path);
        conflicts.insert(path);
    }
    Ok(Merged { tree, conflicts })
}

fn rename(tree: &mut Tree, old: &Path, new: &Path) {
    let entry = tree.remove(old);
    set_entry(tree, new, entry);
}

/// The files that moved with their content unchanged, where no other file could be meant.
fn renames(base: &Tree, side: &Tree) -> HashMap<PathBuf, PathBuf> {
    let mut by_content: HashMap<(Hash, bool), [Vec<&PathBuf>; 2]> = HashMap::new();
    for (index, (tree, other)) in [(base, side), (side, base)].into_iter().enumerate() {
        for (path, entry) in tree.iter().filter(|(path, _)| !other.contains_key(*path)) {
            by_content.entry((entry.hash, entry.kind == EntryKind::Link)).or_default()[index].push(path);
        }
    }
    by_content.remove(&(Hash::of(b""), false));
    let pairs = by_content.into_values().filter(|[gone, added]| gone.len() == 1 && added.len() == 1);
    pairs.map(|[gone, added]| (gone[0].clone(), added[0].clone())).collect()
}

/// The value that keeps both sides' changes, if at most one of them made one.
fn pick<T: PartialEq>(base: T, ours: T, theirs: T) -> Option<T> {
    if ours == base || ours == theirs {
        Some(theirs)
    } else if theirs == base {
        Some(ours)
    } else {
        None
    }
}

pub fn merge_entry(
    objects: &ObjectStore,
    base: Option<Entry>,
    ours: Option<Entry>,
    theirs: Option<Entry>,
) -> io::Result<MergedEntry> {
    if let Some(entry) = pick(base, ours, theirs) {
        return Ok(MergedEntry { entry, is_clean: true });
    }
    let conflict = Ok(MergedEntry { entry: theirs, is_clean: false });
    let (Some(ours), Some(theirs)) = (ours, theirs) else { return conflict };
    if base.iter().chain([&ours, &theirs]).any(|entry| entry.kind == EntryKind::Link) {
        return conflict;
    }
    let Some(Some(kind)) = pick(base.map(|base| base.kind), Some(ours.kind), Some(theirs.kind)) else {
        return conflict;
    };
    if let Some(Some(hash)) = pick(base.map(|base| base.hash), Some(ours.hash), Some(theirs.hash)) {
        return Ok(MergedEntry { entry: Some(Entry { kind, hash }), is_clean: true });
    }
    let texts = (text(objects, base)?, text(objects, Some(ours))?, text(objects, Some(theirs))?);
    let (Some(base), Some(ours), Some(theirs)) = texts else { return conflict };
    let merged =
        MergeOptions::new().set_incomplete_hunk_style(IncompleteHunkStyle::Git).merge_bytes(&base, &ours, &theirs);
    let (Ok(bytes) | Err(bytes)) = &merged;
    Ok(MergedEntry { entry: Some(Entry { kind, hash: objects.store(bytes)? }), is_clean: merged.is_ok() })
}

/// `None` for a binary or a very large file, and for a version that is not stored. A file that is not there is empty.
fn text(objects: &ObjectStore, entry: Option<Entry>) -> io::Result<Option<Vec<u8>>> {
    let Some(entry) = entry else { return Ok(Some(Vec::new())) };
    Ok(objects.read_if_small(entry.hash)?.filter(|bytes| !bytes.contains(&0)))
}

/// The files that still have the markers of a conflict in an earlier merge.
pub fn unresolved(objects: &ObjectStore, base: &Tree, files: &Tree) -> io::Result<Vec<PathBuf>> {
    let markers = |entry: Option<&Entry>| -> io::Result<usize> {
        let text = text(objects, entry.copied())?.unwrap_or_default();
        Ok(text.split(|byte| *byte == b'\n').filter(|line| line.trim_ascii_end() == CONFLICT_MARKER).count())
    };
    let mut paths = Vec::new();
    for path in changed_paths(base, files).into_iter().filter(|path| base.contains_key(*path)) {
        if markers(files.get(path))? > markers(base.get(path))? {
            paths.push(path.clone());
        }
    }
    Ok(paths)
}
