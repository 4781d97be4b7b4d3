//! What the server remembers of each task: the files that it has seen, and its background jobs.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard},
};

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{
    files::history::{FileHistory, HistoryEntry},
    locked,
    shell::{RunningCommand, TaskEnvironment},
};
use crate::protocol::TaskId;

#[derive(Default)]
pub struct TaskTracker {
    jobs: Mutex<HashMap<TaskId, TaskJobs>>,
    history: Mutex<FileHistory>,
    /// Each command holds a receiver until it has ended and its cleanup is done.
    pub commands: watch::Sender<()>,
}

#[derive(Default)]
pub struct TaskJobs {
    pub running: Vec<RunningCommand>,
    pub environment: Arc<TaskEnvironment>,
    last_number: u32,
    /// Canceled when the task ends.
    pub released: CancellationToken,
}

impl TaskTracker {
    pub fn history(&self) -> MutexGuard<'_, FileHistory> {
        locked(&self.history)
    }

    pub fn with_jobs<T>(&self, task: TaskId, act: impl FnOnce(&mut TaskJobs) -> T) -> T {
        act(locked(&self.jobs).entry(task).or_default())
    }

    pub fn take_jobs(&self, task: TaskId, chosen: impl Fn(&RunningCommand) -> bool) -> Vec<RunningCommand> {
        self.with_jobs(task, |jobs| jobs.running.extract_if(.., |job| chosen(job)).collect())
    }

    pub fn next_job(&self, task: TaskId) -> u32 {
        self.with_jobs(task, |jobs| {
            jobs.last_number += 1;
            jobs.last_number
        })
    }

    pub fn release(&self, task: TaskId) {
        if let Some(jobs) = locked(&self.jobs).remove(&task) {
            jobs.released.cancel();
        }
        let mut history = self.history();
        history.record(HistoryEntry::Ended { task });
        // The cleanup after a command needs to know what the file tools wrote while it ran.
        if self.commands.is_closed() {
            history.sweep();
        }
    }

    pub async fn release_all(&self) {
        for (_, jobs) in locked(&self.jobs).drain() {
            jobs.released.cancel();
        }
        self.commands.closed().await;
    }
}
