//! Private copies of the workspace, and the way that their changes go back.
//!
//! [`CopyStore`] is the whole interface. Its methods block, so the engine calls them on other threads. They name
//! snapshots by hash, and the journal records which snapshot a task had when.

mod apply;
mod base;
mod cache;
mod checkout;
#[cfg(test)]
mod cost_tests;
mod early_edits;
#[cfg(test)]
mod early_tests;
mod folders;
mod git;
mod git_layer;
mod git_objects;
mod hunks;
mod merge;
mod mirror;
mod objects;
mod overlay;
mod patch;
mod private_copy;
mod relocate;
mod scan;
mod scanner;
mod sync;
#[cfg(test)]
mod tests;
mod transaction;
mod trees;
mod writes;

use std::{
    collections::{HashMap, HashSet},
    fs, io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError, RwLock},
};

pub use self::{
    apply::{ApplyOutcome, ApplyRequest, ApplyTarget, PartialChanges, Rebased},
    mirror::{MirrorPatch, Mirrors, SentObjects, SyncReply, SyncRequest},
    patch::Patch,
    private_copy::{Mechanism, PrivateCopy},
    writes::FileWrite,
};
use self::{
    base::PendingMerge,
    cache::ChangeCheck,
    checkout::Checkout,
    folders::remove_folder,
    objects::{EntryKind, ObjectStore, Tree},
    overlay::SNAPSHOT_LINK,
    private_copy::{ORIGIN, Origin},
    scanner::WorkspaceScanner,
    trees::changes,
};
use crate::{
    config::PrivateFiles,
    protocol::{CopyState, Hash, TaskId, locked},
    sandbox::supports_mount_masks,
    secrets::Secrets,
    workspace::{files::children, protection::private::private_part},
};

/// Chooses the mechanism, which is otherwise an overlay where one can be mounted.
const MECHANISM_VARIABLE: &str = "FLIGHTDECK_COPY";

#[derive(Default)]
pub struct CopyStore {
    state_dir: PathBuf,
    /// Holds all that the store keeps.
    folder: PathBuf,
    pub(super) private_files: Mutex<PrivateFiles>,
    /// `None` takes the best that works.
    mechanism: Option<Mechanism>,
    objects: ObjectStore,
    open: Mutex<HashMap<TaskId, Arc<PrivateCopy>>>,
    /// Held while the real workspace is read and while changes are applied, so that nobody sees half of them.
    workspace_lock: Mutex<WorkspaceScanner>,
    /// The large workspaces that this process has read once, so that their next snapshots are quick.
    read_workspaces: Mutex<HashSet<PathBuf>>,
    /// Pruning takes it for writing and a rebase for reading, both before `workspace_lock`.
    prune_lock: RwLock<()>,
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
        Self::in_folder(state_dir, state_dir.join("copies"), mechanism)
    }

    fn in_folder(state_dir: &Path, folder: PathBuf, mechanism: Option<Mechanism>) -> Self {
        let objects = ObjectStore(folder.join("objects"));
        Self { state_dir: state_dir.into(), objects, folder, mechanism, ..Self::default() }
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
        self.folder.join("tasks")
    }

    fn snapshots(&self) -> PathBuf {
        self.folder.join("snapshots")
    }

    fn is_private(&self, path: &Path) -> bool {
        private_part(&locked(&self.private_files), path).is_some()
    }

    /// Stores the private ones among these files of `root`. That is done only for those that a task has changed.
    fn store_private(&self, files: &Tree, root: &Path) -> io::Result<()> {
        for (path, entry) in files {
            if !self.objects.contains(entry.hash) && self.is_private(path) {
                Checkout::open(&self.objects, root, false)?.read(path)?;
            }
        }
        Ok(())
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

    /// Makes a copy of a large workspace usable before this process has read its files. False if that is not
    /// possible or saves nothing. Either way, [`Self::open`] with [`CopyStart::Workspace`] must follow.
    pub fn open_early(&self, task: TaskId, workspace: &Path) -> io::Result<bool> {
        let (workspace, was_used) = (workspace.canonicalize()?, self.was_used_early(task));
        let is_useful = was_used
            || (self.mechanism != Some(Mechanism::Portable)
                && !locked(&self.read_workspaces).contains(&workspace)
                && supports_mount_masks()
                && early_edits::is_worthwhile(self, &workspace)?);
        if !is_useful {
            return Ok(false);
        }
        locked(&self.open).remove(&task);
        match PrivateCopy::create_early(self, &self.folder_of(task), &workspace) {
            Ok(copy) => _ = locked(&self.open).insert(task, Arc::new(copy)),
            Err(error) if was_used => return Err(error),
            // `open` tries again, and reports the error or uses the other mechanism.
            Err(_) => return Ok(false),
        }
        Ok(true)
    }

    /// Whether the copy on disk was used before it had a snapshot.
    pub fn was_used_early(&self, task: TaskId) -> bool {
        early_edits::has_saved_list(&self.folder_of(task))
    }

    /// Makes or reopens a task's copy of `workspace`.
    pub fn open(&self, task: TaskId, workspace: &Path, start: CopyStart) -> io::Result<CopyState> {
        if let Some(copy) = self.get(task).ok().filter(|copy| copy.is_early()) {
            let files = copy.finish_early(self)?;
            locked(&self.read_workspaces).insert(copy.view.shown_at.clone());
            return Ok(CopyState { base: files, files });
        }
        let folder = self.folder_of(task);
        if let CopyStart::Resume(earlier) = start
            && let Some(copy) = PrivateCopy::reopen(&folder, earlier.files)?
        {
            if let Some(merge) = PendingMerge::load(&folder).filter(|merge| merge.journalled == earlier) {
                merge.take_back(self, &copy)?;
            }
            let files = copy.snapshot(self, ChangeCheck::Thorough)?;
            let base = self.base_after(&copy, earlier, files)?;
            locked(&self.open).insert(task, Arc::new(copy));
            return Ok(CopyState { base, files });
        }
        let earlier = match start {
            CopyStart::Workspace => None,
            CopyStart::Snapshot(state) | CopyStart::Resume(state) => Some(state),
        };
        let copy = PrivateCopy::create(self, &folder, &workspace.canonicalize()?, earlier.map(|state| state.files))?;
        let files = copy.latest();
        locked(&self.open).insert(task, Arc::new(copy));
        let Some(earlier) = earlier else { return Ok(CopyState { base: files, files }) };
        // A private file that is not as the snapshot had it is no change of the task's.
        let [wanted, made] = self.objects.differences([earlier.files, files])?;
        Ok(CopyState { base: self.objects.with_changes(earlier.base, &changes(&wanted, &made))?, files })
    }

    /// Call it before each use of an open copy. It keeps the user's later edits of a large workspace out of the copy.
    pub fn prepare_for_use(&self, task: TaskId) -> io::Result<()> {
        let copy = self.get(task)?;
        copy.follow_git();
        if copy.is_early() {
            return early_edits::save_list(self, &copy.folder, &copy.view.shown_at);
        }
        if copy.reads_through() { copy.hide_later_edits(self, &mut locked(&self.workspace_lock)) } else { Ok(()) }
    }

    /// Stores the files of an open copy as they are now.
    pub fn snapshot(&self, task: TaskId) -> io::Result<Hash> {
        self.get(task)?.snapshot(self, ChangeCheck::Watched)
    }

    /// Like [`Self::snapshot`]. It also works out the copy's base, which the user's edits may have moved.
    pub fn record(&self, task: TaskId, journalled: CopyState) -> io::Result<CopyState> {
        let files = self.snapshot(task)?;
        Ok(CopyState { base: self.base_after(&*self.get(task)?, journalled, files)?, files })
    }

    /// The changes from one snapshot to another. It needs no open copy.
    pub fn patch(&self, state: CopyState, secrets: &Secrets) -> io::Result<Patch> {
        let [old, new] = self.objects.differences([state.base, state.files])?;
        self.objects.fetch(old.values().chain(new.values()))?;
        Patch::between(&self.objects, &old, &new, secrets)
    }

    /// The tasks that have a copy on disk.
    pub fn stored(&self) -> Vec<TaskId> {
        children(&self.tasks()).filter_map(|folder| self.owner_of(&folder)).collect()
    }

    /// Removes copies. Their snapshots stay, so they can be made again.
    pub fn remove(&self, tasks: &[TaskId]) -> io::Result<()> {
        for task in tasks {
            let copy = locked(&self.open).remove(task);
            drop(copy);
            _ = fs::remove_file(self.folder_of(*task).join(ORIGIN));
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

    /// Drops all snapshots but these, and those that copies and unfinished writes need. Other threads may meanwhile use
    /// open copies, rebase them and make patches, but nothing else.
    pub fn prune(&self, mut kept: Vec<Hash>) -> io::Result<()> {
        let _no_rebase = self.prune_lock.write().unwrap_or_else(PoisonError::into_inner);
        let mut scanner = locked(&self.workspace_lock);
        let open: Vec<_> = locked(&self.open).values().cloned().collect();
        kept.extend(open.iter().flat_map(|copy| copy.snapshots()));
        for task in self.stored() {
            let folder = self.folder_of(task);
            kept.extend(Origin::load(&folder).iter().flat_map(Origin::snapshots));
            kept.extend(PendingMerge::load(&folder).iter().flat_map(|merge| [merge.before, merge.after, merge.base]));
        }
        for (_, transaction) in self.transactions() {
            kept.extend([transaction.change.base, transaction.change.files]);
        }
        let mut files = HashSet::new();
        scanner.prune(self, &mut kept, &mut files)?;
        self.objects.keep_only(kept, files)
    }
}
