//! What the server remembers of each task: the files that it has seen, its jobs, and what its commands share.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, OnceLock, Weak},
};

use tempfile::TempDir;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{
    Workspace,
    files::history::{FileHistory, HistoryEntry},
    shell::{RunningCommand, git, monitor::ProtectedPathMonitor},
};
use crate::{
    protocol::{TaskId, locked},
    sandbox::{Loopback, NetworkAccess, SandboxPolicy, create_package_cache},
};

/// It outlasts a reload of the cluster file.
#[derive(Default)]
pub struct TaskTracker {
    jobs: Mutex<HashMap<TaskId, TaskJobs>>,
    history: Mutex<FileHistory>,
    /// Each command holds a receiver until it has ended and its cleanup is done.
    pub commands: watch::Sender<()>,
    pub monitors: Mutex<Vec<Weak<ProtectedPathMonitor>>>,
    /// Held by the write under way. It is fair, so calls take effect in their order of arrival.
    pub write_lock: Arc<tokio::sync::Mutex<()>>,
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
}

impl Workspace {
    /// Loads the last engine's record of what live tasks have read and written, and keeps it from now on.
    pub fn resume_history(&self, is_live: impl Fn(TaskId) -> bool) {
        match FileHistory::open(&self.root.protection.state_dir, is_live) {
            Ok(history) => *self.tasks.history() = history,
            Err(error) => tracing::warn!(%error, "cannot open the record of the files that tasks have read"),
        }
    }

    /// Notes that a task begins: it may overwrite unread what others wrote before now, but not what they write later.
    pub fn register_task(&self, task: TaskId) {
        self.tasks.history().register(task);
    }

    /// Ends a task's commands, and forgets what it has read.
    pub fn release(&self, task: TaskId) {
        if let Some(jobs) = locked(&self.tasks.jobs).remove(&task) {
            jobs.released.cancel();
        }
        let mut history = self.tasks.history();
        history.record(HistoryEntry::Ended { task });
        // The cleanup after a command needs to know what the file tools wrote while it ran.
        if self.tasks.commands.is_closed() {
            history.sweep();
        }
    }

    /// Ends every command, and waits until the cleanup after each is done.
    pub async fn shutdown(&self) {
        for (_, jobs) in locked(&self.tasks.jobs).drain() {
            jobs.released.cancel();
        }
        self.tasks.commands.closed().await;
    }
}

/// What the commands of one task share. Each part is made when a command first needs it.
#[derive(Default)]
pub struct TaskEnvironment {
    loopback: OnceLock<Option<Arc<Loopback>>>,
    package_cache: OnceLock<Option<TempDir>>,
    git_files: OnceLock<Vec<(PathBuf, Vec<u8>)>>,
}

impl TaskEnvironment {
    /// A read-only command shares only the settings, since it could have a server of the task write for it.
    pub fn apply_to(&self, root: &Path, read_only: bool, policy: &mut SandboxPolicy) {
        policy.home_files.extend(self.git_files.get_or_init(|| git::user_files(root)).clone());
        if read_only {
            return;
        }
        if policy.network == NetworkAccess::None {
            policy.loopback =
                self.loopback.get_or_init(|| Loopback::create(policy.view.as_ref()).ok().map(Arc::new)).clone();
        }
        let cache = self.package_cache.get_or_init(|| create_package_cache().ok());
        policy.package_cache = cache.as_ref().and_then(|cache| cache.path().canonicalize().ok());
    }
}

impl Drop for TaskEnvironment {
    /// A cache can be large, and a task ends on the engine's thread.
    fn drop(&mut self) {
        if let Some(cache) = self.package_cache.take().flatten()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn_blocking(move || drop(cache));
        }
    }
}
