//! Hides the content in a repository's object store that a command may not read, and leaves the rest for Git to use.
//!
//! Commits, trees and tags hold only names and messages, so they stay. A blob stays only if it is known to be readable.

use std::{
    collections::HashSet,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use itertools::Itertools;
use tempfile::TempDir;

use super::{GitRunner, Repository};
use crate::{
    sandbox::{self, ReplacedFolder},
    workspace::files::children,
};

/// Each takes a mount.
const MAX_HIDDEN_FILES: usize = 10_000;

const LIST: &str = r#"
git cat-file --batch-all-objects --unordered --batch-check='%(objecttype) %(objectname)' > "$1/objects"
for index in "$(git rev-parse --git-path objects)"/pack/*.idx; do
    if [ -f "$index" ]; then git show-index < "$index" > "$1/${index##*/}"; fi
done
"#;
const PACK: &str = r#"git pack-objects -q --window=0 --stdout < "$1/wanted" > "$1/pack-readable.pack"
git index-pack "$1/pack-readable.pack"
rm "$1/wanted"
"#;

pub struct StoreMask {
    pub hidden: Vec<PathBuf>,
    /// Takes the place of the packs, if one of them has a blob that must be hidden.
    pub packs: Option<ReplacedFolder>,
}

/// `None` if Git failed or took too long, or if the blobs cannot be hidden one by one.
pub fn mask_all_but(runner: &GitRunner, repository: &Repository, blobs: HashSet<String>) -> Option<StoreMask> {
    let lists = runner.query(repository, LIST)?;
    let mut readable = blobs;
    for line in fs::read_to_string(lists.path().join("objects")).ok()?.lines() {
        if let Some(("commit" | "tree" | "tag", id)) = line.split_once(' ') {
            readable.insert(id.into());
        }
    }
    let store = repository.common.join("objects");
    let mut hidden = unreadable_loose_objects(&store, &readable);
    let (mut unsafe_packs, mut wanted) = (Vec::new(), Vec::new());
    for pack in children(&store.join("pack")).filter(|file| holds_objects(file)) {
        // A pack that Git is still writing, or has abandoned, has no index.
        let index = fs::read_to_string(lists.path().join(pack.with_extension("idx").file_name()?)).unwrap_or_default();
        let ids = index.lines().filter_map(|line| line.split(' ').nth(1));
        if index.is_empty() || ids.clone().any(|id| !readable.contains(id)) {
            wanted.extend(ids.filter(|id| readable.contains(*id)).map(str::to_owned));
            unsafe_packs.push(pack);
        }
    }
    let mut packs = None;
    if !sandbox::supports_mount_masks() {
        // A pack can then only be hidden whole, and Git would report its other objects as not existing.
        if !wanted.is_empty() {
            return None;
        }
        hidden.extend(unsafe_packs);
    } else if !unsafe_packs.is_empty() {
        let folder = Arc::new(write_pack(runner, repository, &wanted)?);
        let path = store.join("pack");
        let safe_packs = children(&path).filter(|file| holds_objects(file) && !unsafe_packs.contains(file));
        let kept = safe_packs.flat_map(|pack| ["pack", "idx", "promisor"].map(|ending| pack.with_extension(ending)));
        packs = Some(ReplacedFolder { kept: kept.filter(|file| file.exists()).collect(), path, content: folder });
    }
    (hidden.len() <= MAX_HIDDEN_FILES).then_some(StoreMask { hidden, packs })
}

/// A loose object's path is its id, with a slash after two digits. Git's temporary files count as unreadable too.
fn unreadable_loose_objects(store: &Path, readable: &HashSet<String>) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for folder in children(store) {
        match name_of(&folder) {
            "info" | "pack" => {}
            start if start.len() == 2 => {
                found.extend(children(&folder).filter(|file| !readable.contains(&format!("{start}{}", name_of(file)))))
            }
            _ => found.push(folder),
        }
    }
    found
}

fn holds_objects(file: &Path) -> bool {
    name_of(file).ends_with(".pack") || name_of(file).starts_with("tmp_")
}

fn name_of(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// A new folder with a pack of these objects.
fn write_pack(runner: &GitRunner, repository: &Repository, ids: &[String]) -> Option<TempDir> {
    let folder = sandbox::scratch_folder().ok()?;
    fs::write(folder.path().join("wanted"), ids.iter().join("\n")).ok()?;
    runner.run(repository, PACK, &folder, false).then_some(folder)
}
