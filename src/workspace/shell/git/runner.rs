//! Runs our own Git commands, which find out what a command in the sandbox may see of a repository.

use std::{fs, os::unix::ffi::OsStrExt, path::PathBuf, time::Duration};

use tempfile::TempDir;
use tokio::{process::Command, runtime::Handle};
use tokio_util::sync::CancellationToken;

use super::Repository;
use crate::{
    sandbox::{self, ReplacedFolder, SandboxPolicy},
    workspace::Workspace,
};

const QUERY_TIMEOUT: Duration = Duration::from_secs(10);

/// The commands see the hidden files, and are confined because Git may start a project's filters.
pub struct GitRunner<'a> {
    pub workspace: &'a Workspace,
    pub home_files: Vec<(PathBuf, Vec<u8>)>,
    /// See [`Repository::borrowed_stores`].
    pub borrowed: Vec<PathBuf>,
    /// What the commands see in place of the Git folders, so that they check what the sandbox will show.
    pub snapshots: Vec<ReplacedFolder>,
}

impl GitRunner<'_> {
    /// Runs `script` with a new folder for its results. `None` if it failed.
    pub fn query(&self, repository: &Repository, script: &str) -> Option<TempDir> {
        let folder = TempDir::new().ok()?;
        self.run(repository, script, &folder, false).then_some(folder)
    }

    /// Runs `script` at the top of the work tree, with `folder` as `$1`. It blocks, and says whether all went well.
    pub fn run(&self, repository: &Repository, script: &str, folder: &TempDir, writes_repository: bool) -> bool {
        let Ok(folder) = folder.path().canonicalize() else { return false };
        let path = sandbox::path_outside(self.workspace.root.shown_path());
        let mut policy = SandboxPolicy {
            folder: repository.work_tree.clone(),
            view: self.workspace.root.view.clone(),
            readable: [repository.work_tree.clone()].into_iter().chain(repository.folders()).collect(),
            writable: vec![folder.clone()],
            variables: vec![("PATH".into(), path.to_string_lossy().into())],
            home_files: self.home_files.clone(),
            ..SandboxPolicy::default()
        };
        if writes_repository {
            policy.writable.push(repository.git_dir.clone());
        }
        for snapshot in self.snapshots.iter().filter(|it| repository.git_dir.starts_with(&it.path)) {
            let mut snapshot = snapshot.clone();
            snapshot.kept.retain(|path| path.starts_with(&repository.common) || path.starts_with(&repository.git_dir));
            policy.replaced_folders.push(snapshot);
        }
        policy.readable.extend(self.borrowed.clone());
        policy.readable.extend(policy.view.as_ref().map(|view| view.files.clone()));
        let git = "git() { command git -c core.fsmonitor=false -c core.hooksPath=/dev/null -c core.splitIndex=false \"$@\"; }";
        let mut command = Command::new("/bin/sh");
        command.args(["-ec", &format!("{git}\n{script}"), "git-query"]).arg(folder);
        let Ok(process) = policy.spawn(command, 1000, &self.workspace.secrets, None, None) else { return false };
        Handle::current().block_on(process.finish(Some(QUERY_TIMEOUT), &CancellationToken::new())).code() == Some(0)
    }
}

/// The whole paths in a list that Git wrote with `-z`.
pub fn read_paths(repository: &Repository, folder: &TempDir, name: &str) -> Option<Vec<PathBuf>> {
    let list = fs::read(folder.path().join(name)).ok()?;
    let names = list.split(|byte| *byte == 0).map(|name| name.strip_prefix(b"\n").unwrap_or(name));
    let names = names.filter(|name| !name.is_empty()).map(std::ffi::OsStr::from_bytes);
    Some(names.map(|name| repository.work_tree.join(name)).collect())
}
