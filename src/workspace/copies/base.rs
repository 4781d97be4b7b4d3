//! Keeps other people's edits in a copy from counting as the task's changes, by keeping its base right.

use std::{fs, io, path::Path};

use serde::{Deserialize, Serialize};

use super::{
    CopyStore, PrivateCopy,
    cache::ChangeCheck,
    checkout::Checkout,
    merge::merge_entry,
    objects::{changed_paths, set_entry},
    trees::{Changes, changes},
};
use crate::protocol::{CopyState, Hash};

const MERGE_RECORD: &str = "merge.json";

impl CopyStore {
    /// The base for a copy that has gone from the state `before` to the snapshot `files`.
    ///
    /// An overlay's first write to a file copies it from the real workspace, with any edit that the user has made since
    /// the call began. The real version then becomes that file's base. Nothing is written to the copy, where a command
    /// may be running.
    pub(super) fn base_after(&self, copy: &PrivateCopy, before: CopyState, files: Hash) -> io::Result<Hash> {
        let (objects, base) = (&self.objects, copy.corrected_base(self, before.base, files)?);
        if !copy.reads_through() || before.files == files {
            return Ok(base);
        }
        let [old, new, bases, lower] = objects.differences([before.files, files, base, copy.lower_layer()])?;
        let (workspace, mut moved) = (Checkout::open(objects, &copy.view.shown_at, false)?, Changes::new());
        for (path, written) in changes(&old, &new) {
            let original = old.get(&path);
            // A file that this task or its parent had changed before was not copied from the workspace.
            let was_copied = original.is_some() && original == bases.get(&path) && original == lower.get(&path);
            if !was_copied || written.is_none() || self.is_private(&path) {
                continue;
            }
            // The review deals with a file that is gone or cannot be read.
            let Ok(Some(real)) = workspace.read(&path) else { continue };
            if original == Some(&real) {
                continue;
            }
            // If merging the user's edit changes nothing, the task's version has it already.
            let merged = merge_entry(objects, original.copied(), written, Some(real))?;
            if merged.is_clean && merged.entry == written {
                moved.insert(path, Some(real));
            }
        }
        if moved.is_empty() { Ok(base) } else { objects.with_changes(base, &moved) }
    }

    /// The snapshot to compare with `after.files`, to get only the task's own changes since `before`.
    pub fn start_of_step(&self, before: CopyState, after: CopyState) -> io::Result<Hash> {
        let [old_base, new_base, files] = self.objects.differences([before.base, after.base, before.files])?;
        let mut moved = changes(&old_base, &new_base);
        moved.retain(|path, _| files.get(path) == old_base.get(path));
        self.objects.with_changes(before.files, &moved)
    }
}

/// Takes back a merge into a copy that the journal never heard of. After a crash the copy would have other people's
/// edits, and the journal the base from before them. They would then conflict with the next edit beside them.
#[derive(Serialize, Deserialize)]
pub struct PendingMerge {
    /// What the journal said of the copy when the merge began.
    pub journalled: CopyState,
    pub before: Hash,
    pub after: Hash,
    /// The copy's new base.
    pub base: Hash,
}

impl PendingMerge {
    pub fn load(folder: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(folder.join(MERGE_RECORD)).ok()?).ok()
    }

    /// Call it before the merge writes. It replaces the record of the last one.
    pub fn save(&self, folder: &Path) -> io::Result<()> {
        fs::write(folder.join(MERGE_RECORD), serde_json::to_vec(self)?)
    }

    /// A file that has been written since the merge stays as it is.
    pub fn take_back(&self, store: &CopyStore, copy: &PrivateCopy) -> io::Result<()> {
        let current = copy.snapshot(store, ChangeCheck::Thorough)?;
        let [before, after, current] = store.objects.differences([self.before, self.after, current])?;
        let mut wanted = current.clone();
        for path in changed_paths(&before, &after) {
            if current.get(path) == after.get(path) {
                set_entry(&mut wanted, path, before.get(path).copied());
            }
        }
        copy.change(store, &current, wanted)?;
        fs::remove_file(copy.folder.join(MERGE_RECORD))
    }
}
