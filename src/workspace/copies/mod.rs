//! Private copies of the workspace, and the way that their changes go back.
//!
//! [`CopyStore`] is the whole interface. Its methods block, so the engine calls them on other threads. They name
//! snapshots by hash, and the journal records which snapshot a task had when.

mod apply;
mod checkout;
mod folders;
mod git;
mod merge;
mod objects;
mod patch;
mod private_copy;
mod scan;
mod server;
#[cfg(test)]
mod tests;
mod transaction;
mod writes;

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    fs, io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

pub use self::{
    apply::{ApplyOutcome, ApplyRequest, ApplyTarget, Rebased},
    patch::Patch,
    private_copy::{Mechanism, PrivateCopy},
    writes::{FileWrite, patch_of_writes},
};
use self::{
    folders::remove_folder,
    objects::{Entry, EntryKind, ObjectStore, Tree},
    private_copy::{Origin, SNAPSHOT_LINK},
    scan::{HashCache, Scan, Snapshot},
};

use crate::{
    protocol::{CopyState, Hash, TaskId},
    secrets::Secrets,
    workspace::locked,
};

/// Chooses the mechanism, which is otherwise an overlay where one can be mounted.
const MECHANISM_VARIABLE: &str = "FLIGHTDECK_COPY";

pub struct CopyStore {
    state_dir: PathBuf,
    /// `None` takes the best that works.
    mechanism: Option<Mechanism>,
    objects: ObjectStore,
    open: Mutex<HashMap<TaskId, Arc<PrivateCopy>>>,
    /// Held while the real workspace is read and while changes are applied, so that nobody sees half of them.
    workspace_lock: Mutex<HashMap<PathBuf, HashCache>>,
}

/// What a copy holds when it is opened.
#[derive(Debug, Clone, Copy)]
pub enum CopyStart {
    /// The real workspace's files as they are now.
    Workspace,
    /// A snapshot, such as that of a parent's copy or of a step that a fork goes back to.
    Snapshot(CopyState),
    /// What it held before a restart. If its folder has gone, it is made again from this snapshot.
    Resume(CopyState),
}

impl CopyStore {
    /// Touches nothing on disk.
    pub fn new(state_dir: &Path, mechanism: Option<Mechanism>) -> Self {
        let objects = ObjectStore(state_dir.join("copies/objects"));
        Self {
            state_dir: state_dir.into(),
            mechanism,
            objects,
            open: Mutex::default(),
            workspace_lock: Mutex::default(),
        }
    }

    /// The mechanism that the environment asks for, if any.
    pub fn requested_mechanism() -> Result<Option<Mechanism>, String> {
        match std::env::var(MECHANISM_VARIABLE).unwrap_or_default().to_lowercase().as_str() {
            "" => Ok(None),
            "overlay" => Ok(Some(Mechanism::Overlay)),
            "portable" => Ok(Some(Mechanism::Portable)),
            other => Err(format!("{MECHANISM_VARIABLE} is `{other}`, and must be `overlay` or `portable`")),
        }
    }

    fn tasks(&self) -> PathBuf {
        self.state_dir.join("copies/tasks")
    }

    fn snapshots(&self) -> PathBuf {
        self.state_dir.join("copies/snapshots")
    }

    /// Whether a copy has ever been made in this state folder.
    pub fn is_used(&self) -> bool {
        self.objects.0.exists()
    }

    /// The copy's own folder. Given to the workspace server as a call's root, it stands for the copy.
    pub fn folder_of(&self, task: TaskId) -> PathBuf {
        self.tasks().join(task.to_string())
    }

    /// The task for which [`Self::folder_of`] gave this path.
    pub fn owner_of(&self, folder: &Path) -> Option<TaskId> {
        folder.strip_prefix(self.tasks()).ok()?.to_str()?.parse().ok()
    }

    pub fn get(&self, task: TaskId) -> io::Result<Arc<PrivateCopy>> {
        let copy = locked(&self.open).get(&task).cloned();
        copy.ok_or_else(|| io::Error::other(format!("the private copy of {task} is not open")))
    }

    /// Makes or reopens a task's copy of `workspace`.
    pub fn open(&self, task: TaskId, workspace: &Path, start: CopyStart) -> io::Result<CopyState> {
        let (folder, mut reopened) = (self.folder_of(task), None);
        let earlier = match start {
            CopyStart::Workspace => None,
            CopyStart::Snapshot(state) => Some(state),
            CopyStart::Resume(state) => {
                reopened = PrivateCopy::reopen(&self.objects, &folder, state.files)?;
                Some(state)
            }
        };
        let copy = match reopened {
            Some(copy) => copy,
            None => PrivateCopy::create(self, &folder, &workspace.canonicalize()?, earlier.map(|state| state.files))?,
        };
        let files = self.objects.store_tree(&copy.snapshot(&self.objects)?)?;
        locked(&self.open).insert(task, Arc::new(copy));
        Ok(CopyState { base: earlier.map_or(files, |state| state.base), files })
    }

    /// Stores the files of an open copy as they are now.
    pub fn snapshot(&self, task: TaskId) -> io::Result<Hash> {
        self.objects.store_tree(&self.get(task)?.snapshot(&self.objects)?)
    }

    /// The changes from one snapshot to another. It needs no open copy.
    pub fn patch(&self, state: CopyState, secrets: &Secrets) -> io::Result<Patch> {
        let (old, new) = (self.objects.load_tree(state.base)?, self.objects.load_tree(state.files)?);
        Patch::between(&self.objects, &old, &new, secrets)
    }

    /// The tasks that have a copy on disk.
    pub fn stored(&self) -> Vec<TaskId> {
        let folders = fs::read_dir(self.tasks()).into_iter().flatten().flatten();
        folders.filter_map(|folder| self.owner_of(&folder.path())).collect()
    }

    /// Removes copies. Their snapshots stay, so they can be made again.
    pub fn remove(&self, tasks: &[TaskId]) -> io::Result<()> {
        for task in tasks {
            let copy = locked(&self.open).remove(task);
            drop(copy);
            Origin::remove(&self.folder_of(*task));
            remove_folder(&self.folder_of(*task))?;
        }
        let _no_new_copy = locked(&self.workspace_lock);
        let links =
            self.stored().into_iter().filter_map(|task| self.folder_of(task).join(SNAPSHOT_LINK).read_link().ok());
        let used: HashSet<_> = links.filter_map(|link| Some(link.file_name()?.to_owned())).collect();
        for snapshot in fs::read_dir(self.snapshots()).into_iter().flatten().flatten() {
            if !used.contains(&snapshot.file_name()) {
                // A folder that is half removed must not be taken for a snapshot.
                let unused = self.snapshots().join("old");
                if snapshot.path() != unused {
                    remove_folder(&unused)?;
                    fs::rename(snapshot.path(), &unused)?;
                }
                remove_folder(&unused)?;
            }
        }
        Ok(())
    }

    /// Drops all snapshots but these, and those that copies and unfinished writes need. No engine may be running.
    pub fn prune(&self, mut kept: Vec<Hash>) -> io::Result<()> {
        kept.extend(
            self.stored().into_iter().filter_map(|task| Origin::load(&self.folder_of(task))).map(|origin| origin.tree),
        );
        kept.extend(
            self.transactions().flat_map(|(_, transaction)| [transaction.change.base, transaction.change.files]),
        );
        self.objects.keep_only(kept)
    }

    /// The files in `tracked` count even if a rule ignores them.
    fn scan_workspace(
        &self,
        caches: &mut HashMap<PathBuf, HashCache>,
        workspace: &Path,
        mut tracked: Tree,
    ) -> io::Result<Snapshot> {
        for path in git::tracked_but_ignored(workspace) {
            // The entry is used only if the file cannot be read, and it is then empty.
            tracked.entry(path).or_insert(Entry { kind: EntryKind::File, hash: self.objects.store(b"")? });
        }
        // A batch has a workspace for each line, and only the latest is worth remembering.
        caches.retain(|path, _| path == workspace);
        let ignored = BTreeSet::from_iter(self.state_dir.strip_prefix(workspace).map(PathBuf::from));
        let scan = Scan {
            objects: &self.objects,
            cache: caches.entry(workspace.into()).or_default(),
            workspace,
            tracked: &tracked,
            ignored: &ignored,
            layers: None,
            found: Snapshot::default(),
        };
        scan.run(workspace)
    }
}
