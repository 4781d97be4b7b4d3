//! Sorts the files of a repository's object store into those that a command may read and those that it may not.
//!
//! Commits, trees and tags hold only names and messages, so they are readable. A blob is only if it is known to be.

use std::{
    collections::HashSet,
    fs,
    path::{Path, PathBuf},
};

use itertools::Itertools;
use tempfile::TempDir;

use super::{GitRunner, Repository};
use crate::{sandbox, workspace::files::children};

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

#[derive(Default)]
pub struct StoreContent {
    pub readable: HashSet<PathBuf>,
    pub unreadable: Vec<PathBuf>,
    /// The ids of the readable objects that are in an unreadable pack.
    pub to_repack: Vec<String>,
}

impl StoreContent {
    /// `None` if Git failed or took too long, or if the store is a link, which could lead anywhere.
    pub fn sort(runner: &GitRunner, repository: &Repository, readable_blobs: HashSet<String>) -> Option<Self> {
        let store = repository.common.join("objects");
        if store.is_symlink() {
            return None;
        }
        let lists = runner.query(repository, LIST)?;
        let mut ids = readable_blobs;
        for line in fs::read_to_string(lists.path().join("objects")).ok()?.lines() {
            if let Some(("commit" | "tree" | "tag", id)) = line.split_once(' ') {
                ids.insert(id.into());
            }
        }
        let mut content = Self::default();
        for folder in children(&store) {
            match name_of(&folder) {
                "info" => {}
                "pack" => content.add_packs(&folder, lists.path(), &ids),
                start if start.len() == 2 => content.add_loose_objects(&folder, &ids),
                _ => content.unreadable.push(folder),
            }
        }
        Some(content)
    }

    /// A loose object's path is its id, with a slash after two digits. Git's temporary files count as unreadable.
    fn add_loose_objects(&mut self, folder: &Path, ids: &HashSet<String>) {
        for file in children(folder) {
            if ids.contains(&format!("{}{}", name_of(folder), name_of(&file))) {
                self.readable.insert(file);
            } else {
                self.unreadable.push(file);
            }
        }
    }

    fn add_packs(&mut self, folder: &Path, lists: &Path, ids: &HashSet<String>) {
        for pack in children(folder).filter(|it| name_of(it).ends_with(".pack") || name_of(it).starts_with("tmp_")) {
            // A pack that Git is still writing, or has abandoned, has no index.
            let index = fs::read_to_string(lists.join(name_of(&pack.with_extension("idx")))).unwrap_or_default();
            let packed = index.lines().filter_map(|line| line.split(' ').nth(1));
            if !index.is_empty() && packed.clone().all(|id| ids.contains(id)) {
                self.readable.extend(["pack", "idx", "promisor"].map(|ending| pack.with_extension(ending)));
            } else {
                self.to_repack.extend(packed.filter(|id| ids.contains(*id)).map(str::to_owned));
                self.unreadable.push(pack);
            }
        }
    }

    /// A new folder with a pack of [`Self::to_repack`], if there are any.
    pub fn repack(&self, runner: &GitRunner, repository: &Repository) -> Option<TempDir> {
        let folder = sandbox::scratch_folder().ok()?;
        if self.to_repack.is_empty() {
            return Some(folder);
        }
        fs::write(folder.path().join("wanted"), self.to_repack.iter().join("\n")).ok()?;
        runner.run(repository, PACK, &folder, false).then_some(folder)
    }
}

fn name_of(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}
