//! A test's own work in throwaway copies: the files that a case begins with, and its `check` on those that a run leaves.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
};

use super::OriginalFiles;
use crate::{
    config::Cluster,
    executor::Executor,
    journal::StateFolder,
    protocol::{CopyState, TaskId},
    sandbox::can_enforce_read_only,
    secrets::Secrets,
    workspace::{
        CallGrant, Workspace,
        copies::{CopyStart, CopyStore},
    },
};

/// Test runners end with their summary, so this many of the last lines are shown.
const SHOWN_LINES: usize = 20;

pub struct TestCopies {
    cluster: Arc<Cluster>,
    workspace: Option<Workspace>,
    copies: Arc<CopyStore>,
    /// A copy is named by its task. These count down from the highest id, which no task of a test reaches.
    next_copy: AtomicU32,
}

impl TestCopies {
    pub fn new(cluster: Arc<Cluster>, folder: &StateFolder, secrets: &Secrets, copies: Arc<CopyStore>) -> Self {
        let workspace = Executor::new(cluster.clone(), folder, secrets).workspace;
        let workspace = workspace.map(|workspace| workspace.with_copies(copies.clone()));
        Self { cluster, workspace, copies, next_copy: AtomicU32::new(u32::MAX) }
    }

    fn new_id(&self) -> TaskId {
        TaskId(self.next_copy.fetch_sub(1, Ordering::Relaxed))
    }

    /// A snapshot of the workspace as it is now, but with these files put back. The workspace itself is only read.
    pub async fn snapshot_with(&self, originals: OriginalFiles) -> io::Result<CopyState> {
        let (task, copies, workspace) = (self.new_id(), self.copies.clone(), self.cluster.workspace.clone());
        let snapshot = tokio::task::spawn_blocking(move || {
            copies.open(task, &workspace, CopyStart::Workspace)?;
            originals.put_back(&copies.get(task)?.view.files)?;
            let files = copies.snapshot(task)?;
            copies.remove(&[task])?;
            Ok(CopyState { base: files, files })
        });
        snapshot.await?
    }

    /// The error says why the case fails.
    pub async fn run_check(&self, command: &str, files: Option<CopyState>) -> Result<(), String> {
        let not_run = |why: &str| format!("the check `{command}` could not be run: {why}");
        // The user has trusted the commands of the cluster file, but not those of a case.
        let is_trusted = self.cluster.agents.values().any(|agent| agent.check.as_deref() == Some(command));
        if !is_trusted && !can_enforce_read_only() {
            return Err(not_run("this system cannot confine it, and it is no agent's `check`"));
        }
        let (Some(workspace), Some(files)) = (&self.workspace, files) else {
            return Err(not_run("the run has no copy of the workspace"));
        };
        let task = self.new_id();
        let (copies, path) = (self.copies.clone(), workspace.path().to_owned());
        let opened = tokio::task::spawn_blocking(move || copies.open(task, &path, CopyStart::Snapshot(files))).await;
        opened.map_err(io::Error::other).flatten().map_err(|error| not_run(&error.to_string()))?;

        let grant = CallGrant { task, root: Some(self.copies.folder_of(task)), ..CallGrant::default() };
        let (passed, output) = workspace.run_check(command, grant).await;
        workspace.release(task);
        let copies = self.copies.clone();
        // What cannot be removed now is tried again when the engine stops.
        _ = tokio::task::spawn_blocking(move || copies.remove(&[task])).await;
        if passed {
            return Ok(());
        }
        let lines: Vec<&str> = output.trim_end().lines().collect();
        Err(format!("the check `{command}` failed:\n{}", lines[lines.len().saturating_sub(SHOWN_LINES)..].join("\n")))
    }

    pub async fn shutdown(self) {
        if let Some(workspace) = self.workspace {
            workspace.shutdown().await;
        }
    }
}
