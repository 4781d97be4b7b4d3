//! What the server remembers of each task: the files that it has seen, and its background jobs.

use std::{
    collections::HashMap,
    path::Path,
    sync::{Mutex, MutexGuard, PoisonError},
};

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{
    history::{FileHistory, HistoryEntry},
    root::ResolvedPath,
    shell::RunningCommand,
};
use crate::protocol::{Hash, TaskId};

#[derive(Default)]
pub struct TaskTracker {
    state: Mutex<TrackerState>,
    /// Each command holds a receiver until it has ended and been cleared up after.
    commands: watch::Sender<()>,
}

#[derive(Default)]
struct TrackerState {
    live: HashMap<TaskId, TaskJobs>,
    files: FileHistory,
}

#[derive(Default)]
struct TaskJobs {
    jobs: Vec<RunningCommand>,
    last_job: u32,
    released: CancellationToken,
}

impl TaskTracker {
    pub fn set_history(&self, history: FileHistory) {
        self.lock().files = history;
    }

    pub fn register(&self, task: TaskId) {
        self.lock().files.register(task);
    }

    pub fn release(&self, task: TaskId) {
        let mut ledger = self.lock();
        if let Some(live) = ledger.live.remove(&task) {
            live.released.cancel();
        }
        ledger.files.record(HistoryEntry::Ended { task });
        // A command that is still being cleared up after must be able to tell what the tools wrote.
        if self.commands.is_closed() {
            ledger.files.sweep();
        }
    }

    pub async fn release_all(&self) {
        self.lock().live.drain().for_each(|(_, live)| live.released.cancel());
        self.commands.closed().await;
    }

    pub fn forget_files(&self) {
        self.lock().files.record(HistoryEntry::RootChanged);
    }

    pub fn command_token(&self) -> watch::Receiver<()> {
        self.commands.subscribe()
    }

    pub fn now(&self) -> u64 {
        self.lock().files.now()
    }

    /// Says what `task` would overwrite unawares, if `hash` is the file's content now.
    pub fn unseen_change(&self, task: TaskId, root: &Path, place: &ResolvedPath, hash: Hash) -> Option<String> {
        self.lock().files.unseen_change(task, root, place, hash)
    }

    /// `None` if the file is gone.
    pub fn record_read(&self, task: TaskId, place: &ResolvedPath, hash: Option<Hash>) {
        self.lock().files.record(HistoryEntry::Saw { task, path: place.path.clone(), hash });
    }

    pub fn record_write(&self, task: TaskId, root: &Path, place: &ResolvedPath) {
        let files = &mut self.lock().files;
        files.record(HistoryEntry::Wrote { task, path: root.join(&place.path), at: files.now() + 1 });
    }

    pub fn wrote_within(&self, folder: &Path, since: u64) -> bool {
        self.lock().files.wrote_within(folder, since)
    }

    pub fn released(&self, task: TaskId) -> CancellationToken {
        self.with(task, |live| live.released.clone())
    }

    pub fn next_job(&self, task: TaskId) -> u32 {
        self.with(task, |live| {
            live.last_job += 1;
            live.last_job
        })
    }

    pub fn with_jobs<T>(&self, task: TaskId, act: impl FnOnce(&mut Vec<RunningCommand>) -> T) -> T {
        self.with(task, |live| act(&mut live.jobs))
    }

    pub fn take_jobs(&self, task: TaskId, chosen: impl Fn(&RunningCommand) -> bool) -> Vec<RunningCommand> {
        self.with_jobs(task, |jobs| jobs.extract_if(.., |job| chosen(job)).collect())
    }

    fn with<T>(&self, task: TaskId, act: impl FnOnce(&mut TaskJobs) -> T) -> T {
        act(self.lock().live.entry(task).or_default())
    }

    fn lock(&self) -> MutexGuard<'_, TrackerState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
