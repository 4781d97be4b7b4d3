//! Keeps the user's edits that an overlay has copied along with a file from counting as the task's changes.
//!
//! The first write to a file copies it from the real workspace, with any edit that the user has made since the call
//! began. The real version then becomes that file's base. Nothing is written to the copy, where a command may be running.

use std::io;

use super::{
    CopyStore, PrivateCopy,
    checkout::Checkout,
    merge::merge_entry,
    trees::{Changes, changes},
};
use crate::protocol::{CopyState, Hash};

impl CopyStore {
    /// The base for a copy that has gone from the state `before` to the snapshot `files`.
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
