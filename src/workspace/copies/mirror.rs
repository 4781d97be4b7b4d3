//! A worker's mirrors of the engine's private copies.
//!
//! The engine's copy is the one that counts. Before a call, the worker makes its mirror hold the engine's snapshot, and
//! asks for the objects that it lacks. After a write it sends back the changed files, which the engine merges.

use std::{
    collections::{HashMap, HashSet},
    ffi::OsString,
    fs::{self, File},
    io,
    path::{Component, Path, PathBuf},
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use super::{
    CopyStart, CopyStore, Mechanism,
    cache::ChangeCheck,
    folders::remove_folder,
    merge::merge,
    objects::{Entry, EntryKind, Tree},
    trees::{Changes, changes},
};
use crate::{
    protocol::{Binary, CopyState, Hash, TaskId, locked},
    secrets::Secrets,
    workspace::files::{children, root::fold_case},
};

/// For the files that one call changes, and for one file that a worker lacks.
const MAX_TRANSFER_BYTES: u64 = 64 << 20;
/// A worker drops what it has stored when it is idle and has made this many mirrors.
const MIRRORS_BETWEEN_PRUNES: usize = 100;

/// `None` for an object that the engine does not have, such as a private file.
pub type SentObjects = Vec<(Hash, Option<Binary>)>;

#[derive(Clone, Serialize, Deserialize)]
pub struct SyncRequest {
    pub owner: TaskId,
    /// The run's own workspace, if it has one.
    pub workspace: Option<PathBuf>,
    /// What the engine last heard that the mirror holds.
    pub from: Option<Hash>,
    pub to: Hash,
    pub objects: SentObjects,
}

#[derive(Serialize, Deserialize)]
pub enum SyncReply {
    Holds(Hash),
    Needs(Vec<Hash>),
}

/// The new content of each file, or `None` if it was deleted.
type SentFiles = Vec<(OsString, Option<(EntryKind, Binary)>)>;

/// What a call changed in a mirror.
#[derive(Serialize, Deserialize)]
pub struct MirrorPatch {
    pub state: CopyState,
    files: SentFiles,
}

pub struct Mirrors {
    store: Arc<CopyStore>,
    /// The engine's snapshot that each holds. Its own can differ in private files.
    held: HashMap<TaskId, Hash>,
    unavailable: HashSet<Hash>,
    made: usize,
    /// Tells other workers that the store's folder is in use.
    lock: Option<File>,
}

impl Mirrors {
    /// It first removes the folders of workers that were killed.
    pub fn new(store: Arc<CopyStore>) -> Self {
        for lock in children(&store.folder.with_file_name("")) {
            if lock.extension().is_some_and(|ending| ending == "lock")
                && File::open(&lock).is_ok_and(|file| file.try_lock().is_ok())
            {
                _ = remove_folder(&lock.with_extension("")).and_then(|()| fs::remove_file(lock));
            }
        }
        Self { store, held: HashMap::new(), unavailable: HashSet::new(), made: 0, lock: None }
    }

    fn open(&mut self, owner: TaskId, workspace: &Path) -> io::Result<Hash> {
        if self.lock.is_none() {
            fs::create_dir_all(self.store.folder.with_file_name(""))?;
            self.lock.insert(File::create(self.store.folder.with_extension("lock"))?).lock()?;
        }
        self.made += 1;
        let files = self.store.open(owner, workspace, CopyStart::Workspace)?.files;
        self.held.insert(owner, files);
        Ok(files)
    }

    pub fn sync(&mut self, request: SyncRequest, workspace: &Path) -> io::Result<SyncReply> {
        let SyncRequest { owner, from, to, objects: sent, .. } = request;
        let held = match self.held.get(&owner) {
            Some(held) => *held,
            None => self.open(owner, workspace)?,
        };
        // A patch is on its way, which the engine must merge first.
        if from.is_some_and(|from| from != held) {
            return Ok(SyncReply::Holds(held));
        }
        let (store, objects) = (&self.store, &self.store.objects);
        for (hash, content) in sent {
            match content {
                Some(Binary(content)) => _ = objects.store(&content)?,
                None => _ = self.unavailable.insert(hash),
            }
        }
        let mut needed = objects.missing_folders(held, to)?;
        if needed.iter().any(|hash| self.unavailable.contains(hash)) {
            return Err(io::Error::other("the engine has lost the record of a folder"));
        }
        if !needed.is_empty() {
            return Ok(SyncReply::Needs(needed));
        }
        let [mut old, new] = objects.differences([held, to])?;
        objects.fetch(new.values())?;
        needed.extend(new.values().map(|entry| entry.hash));
        needed.retain(|hash| !objects.contains(*hash) && !self.unavailable.contains(hash));
        if !needed.is_empty() {
            return Ok(SyncReply::Needs(needed));
        }
        if from.is_none() {
            // The worker keeps the private files that only its own workspace has.
            old.retain(|path, _| new.contains_key(path) || !store.is_private(path));
        }
        store.prepare_for_use(owner)?;
        store.get(owner)?.change(store, &old, new)?;
        self.unavailable.clear();
        self.held.insert(owner, to);
        Ok(SyncReply::Holds(to))
    }

    /// What has changed since the last patch. Changes that cannot be sent are taken back.
    pub fn collect(&mut self, owner: TaskId, secrets: &Secrets) -> io::Result<Option<MirrorPatch>> {
        let (store, copy) = (&self.store, self.store.get(owner)?);
        let (before, base) = (copy.latest(), *self.held.get(&owner).ok_or(io::ErrorKind::NotFound)?);
        let [old, new] = store.objects.differences([before, copy.snapshot(store, ChangeCheck::Watched)?])?;
        if old == new {
            return Ok(None);
        }
        let files = match store.encode(&old, &new, secrets) {
            Ok(files) => files,
            Err(error) => {
                copy.change(store, &new, old)?;
                return Err(io::Error::other(format!("{error}, so they were taken back")));
            }
        };
        let state = CopyState { base, files: store.objects.with_changes(base, &changes(&old, &new))? };
        self.held.insert(owner, state.files);
        Ok(Some(MirrorPatch { state, files }))
    }

    pub fn remove(&mut self, owners: &[TaskId]) -> io::Result<()> {
        self.held.retain(|owner, _| !owners.contains(owner));
        self.store.remove(owners)?;
        if self.held.is_empty() && self.made >= MIRRORS_BETWEEN_PRUNES {
            self.made = 0;
            self.store.prune(Vec::new())?;
        }
        Ok(())
    }

    pub fn remove_all(&mut self) -> io::Result<()> {
        self.remove(&self.store.stored())
    }
}

impl Drop for Mirrors {
    fn drop(&mut self) {
        if self.lock.is_some() {
            _ = self.remove_all();
            *locked(&self.store.workspace_lock) = Default::default();
            _ = remove_folder(&self.store.folder);
            _ = fs::remove_file(self.store.folder.with_extension("lock"));
        }
    }
}

fn too_large(what: &str) -> io::Error {
    io::Error::other(format!("{what} over {} MiB", MAX_TRANSFER_BYTES >> 20))
}

impl CopyStore {
    /// A store in a folder of its own, since an engine and its workers may share a state folder.
    pub fn for_worker(state_dir: &Path, mechanism: Option<Mechanism>) -> Self {
        Self::in_folder(state_dir, state_dir.join(format!("copies/workers/{}", uuid::Uuid::new_v4())), mechanism)
    }

    fn encode(&self, old: &Tree, new: &Tree, secrets: &Secrets) -> io::Result<SentFiles> {
        let (mut files, mut bytes) = (Vec::new(), 0);
        for (path, entry) in changes(old, new) {
            let mut version = None;
            if let Some(entry) = entry {
                bytes += self.objects.size(entry.hash)?;
                if bytes > MAX_TRANSFER_BYTES {
                    return Err(too_large("the changed files have"));
                }
                let content = self.objects.read(entry.hash)?;
                // A secret that a shared file had before is one that the engine has seen.
                let had_secret = |old: &Entry| self.objects.read(old.hash).is_ok_and(|old| secrets.found_in(&old));
                if secrets.found_in(&content) && (self.is_private(&path) || !old.get(&path).is_some_and(had_secret)) {
                    return Err(io::Error::other(format!("{} holds a secret of the worker's", path.display())));
                }
                version = Some((entry.kind, Binary(content)));
            }
            files.push((path.into(), version));
        }
        Ok(files)
    }

    /// As many of these objects as fit in one message.
    pub fn objects_to_send(&self, hashes: Vec<Hash>) -> io::Result<SentObjects> {
        self.objects.fetch_hashes(hashes.iter().copied())?;
        let (mut sent, mut bytes) = (Vec::new(), 0);
        for hash in hashes {
            let Ok(size) = self.objects.size(hash) else {
                sent.push((hash, None));
                continue;
            };
            if size > MAX_TRANSFER_BYTES {
                return Err(too_large("the worker's workspace lacks a file of"));
            }
            bytes += size;
            if bytes > MAX_TRANSFER_BYTES {
                break;
            }
            sent.push((hash, Some(Binary(self.objects.read(hash)?))));
        }
        Ok(sent)
    }

    /// Merges a worker's patch into an open copy. Returns its new snapshot, and the files that conflicted with what
    /// another task did there meanwhile.
    pub fn receive(&self, owner: TaskId, patch: MirrorPatch) -> io::Result<(Hash, Vec<PathBuf>)> {
        let mut changed = Changes::new();
        for (path, version) in patch.files {
            let path = PathBuf::from(path);
            let is_plain = |part| matches!(part, Component::Normal(name) if fold_case(name) != ".git");
            if path.as_os_str().is_empty() || !path.components().all(is_plain) {
                return Err(io::Error::other(format!("{} is not a path in the copy", path.display())));
            }
            let store = |(kind, Binary(content))| self.objects.store(&content).map(|hash| Entry { kind, hash });
            changed.insert(path, version.map(store).transpose()?);
        }
        let state = CopyState { files: self.objects.with_changes(patch.state.base, &changed)?, ..patch.state };
        self.prepare_for_use(owner)?;
        let copy = self.get(owner)?;
        let [base, ours, theirs] = self.merge_sides(state, self.snapshot(owner)?, &copy.view.files)?;
        let merged = merge(&self.objects, &base, &ours, &theirs)?;
        copy.change(self, &theirs, merged.tree)?;
        Ok((copy.latest(), merged.conflicts.into_iter().collect()))
    }
}
