//! Takes back a merge into a copy that the journal never heard of.
//!
//! After a crash the copy would have other people's edits, and the journal the base from before them. They would then
//! count as the task's own, and conflict with the next edit beside them.

use std::{fs, io, path::Path};

use serde::{Deserialize, Serialize};

use super::{CopyStore, PrivateCopy, cache::ChangeCheck, objects::changed_paths};
use crate::protocol::{CopyState, Hash};

const RECORD: &str = "merge.json";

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
        serde_json::from_slice(&fs::read(folder.join(RECORD)).ok()?).ok()
    }

    /// Call it before the merge writes. It replaces the record of the last one.
    pub fn save(&self, folder: &Path) -> io::Result<()> {
        fs::write(folder.join(RECORD), serde_json::to_vec(self)?)
    }

    /// A file that has been written since the merge stays as it is.
    pub fn take_back(&self, store: &CopyStore, copy: &PrivateCopy) -> io::Result<()> {
        let current = copy.snapshot(store, ChangeCheck::Thorough)?;
        let [before, after, current] = store.objects.differences([self.before, self.after, current])?;
        let mut wanted = current.clone();
        for path in changed_paths(&before, &after) {
            if current.get(path) == after.get(path) {
                super::objects::set_entry(&mut wanted, path, before.get(path).copied());
            }
        }
        copy.change(store, &current, wanted)?;
        fs::remove_file(copy.folder.join(RECORD))
    }
}
