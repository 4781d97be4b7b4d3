//! Changes many files so that, after recovery from a crash, either all of them have changed or none has.
//!
//! A record of both versions of each file is synced before the first write. Recovery finishes what it describes.

use std::{
    ffi::OsString,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::{
    checkout::Checkout,
    merge::merge_entry,
    objects::{ObjectStore, Tree, changed_paths, set_entry},
    sync::temporary_file,
};
use crate::protocol::CopyState;

#[derive(Serialize, Deserialize)]
pub struct Transaction {
    /// The real workspace, if that is what it changes. A private copy is reached by another path after a restart.
    pub workspace: Option<OsString>,
    /// Two trees that hold only the files that change.
    pub change: CopyState,
    pub is_done: bool,
}

impl Transaction {
    pub fn new(objects: &ObjectStore, workspace: Option<&Path>, from: &Tree, to: &Tree) -> io::Result<Self> {
        let changed = changed_paths(from, to);
        let store = |tree: &Tree| {
            let part: Tree = changed.iter().filter_map(|path| Some(((*path).clone(), *tree.get(*path)?))).collect();
            objects.store_tree(&part)
        };
        let change = CopyState { base: store(from)?, files: store(to)? };
        objects.sync_trees(vec![change.base, change.files])?;
        Ok(Self { workspace: workspace.map(Into::into), change, is_done: false })
    }

    pub fn reversed(&self) -> CopyState {
        CopyState { base: self.change.files, files: self.change.base }
    }

    pub fn load(record: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(record).ok()?).ok()
    }

    pub fn save(&self, record: &Path) -> io::Result<()> {
        let folder = record.parent().unwrap_or(record);
        let file = temporary_file(folder, &serde_json::to_vec(self)?)?;
        file.as_file().sync_all()?;
        file.persist(record)?;
        File::open(folder)?.sync_all()
    }

    /// Makes the writes that are still missing. If it cannot, it takes back the others and removes the record.
    /// Returns the files that have been edited meanwhile in a way that conflicts.
    pub fn finish(&mut self, objects: &ObjectStore, root: &Path, record: &Path) -> io::Result<Vec<PathBuf>> {
        if self.is_done {
            return Ok(Vec::new());
        }
        let checkout = Checkout::open(objects, root, true)?;
        let (before, after) = (objects.load_tree(self.change.base)?, objects.load_tree(self.change.files)?);
        let finished = plan(objects, &checkout, &before, &after).and_then(|forward| {
            if forward.conflicts.is_empty() {
                checkout.update(&forward.current, &forward.wanted)?;
            }
            Ok(forward.conflicts)
        });
        let is_applied = finished.as_ref().is_ok_and(Vec::is_empty);
        if !is_applied {
            let back = plan(objects, &checkout, &after, &before)?;
            checkout.update(&back.current, &back.wanted)?;
        }
        // This includes the files that were written before a crash, whose folders have not been synced.
        checkout.sync_folders(changed_paths(&before, &after));
        if is_applied {
            self.is_done = true;
            self.save(record)?;
        } else {
            fs::remove_file(record)?;
        }
        finished
    }
}

#[derive(Default)]
struct Plan {
    current: Tree,
    /// At a conflict, it has what is there now.
    wanted: Tree,
    conflicts: Vec<PathBuf>,
}

/// Each file may be at either version, or may have been edited since a crash.
fn plan(objects: &ObjectStore, checkout: &Checkout, from: &Tree, to: &Tree) -> io::Result<Plan> {
    let mut plan = Plan::default();
    for path in changed_paths(from, to) {
        checkout.remove_draft(path);
        let current = checkout.read(path)?;
        let merged = merge_entry(objects, from.get(path).copied(), to.get(path).copied(), current)?;
        set_entry(&mut plan.current, path, current);
        set_entry(&mut plan.wanted, path, if merged.is_clean { merged.entry } else { current });
        if !merged.is_clean {
            plan.conflicts.push(path.clone());
        }
    }
    Ok(plan)
}
