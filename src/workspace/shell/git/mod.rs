//! Makes Git work in the sandbox, without giving away through it what the sandbox hides.

mod history;
mod index;
mod objects;
mod repository;
mod runner;
mod settings;
mod snapshot;
mod unasked;

use std::{
    collections::HashSet,
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use self::runner::GitRunner;
pub use self::{
    repository::{OpenRepositories, Repository},
    settings::user_files,
};
use super::{ShellRequest, guarded::GuardedPaths};
use crate::{
    protocol::escape_control_line,
    sandbox::{self, SandboxPolicy},
    workspace::{
        Workspace,
        files::root::WorkspaceRoot,
        protection::{filter::PathFilter, git_credentials, private::private_part},
    },
};

const MAX_NAMED_FILES: usize = 10;
const OUTSIDE_COPY_NOTE: &str = "[The Git repository is outside your private copy, so you can read it but not change it. \
                                 Leave your changes uncommitted. They are reviewed when you finish.]\n";

/// What was arranged for one command.
#[derive(Default)]
pub struct GitSetup {
    pub open: OpenRepositories,
    /// Lines for the command's result.
    pub notes: String,
    /// What the command must not read, where no mount can hide it.
    pub hidden: Vec<PathBuf>,
    /// For a command that runs unasked, the inodes of the `.git` folders that were checked. It must read no others.
    pub checked_folders: Option<HashSet<u64>>,
}

/// The parts of one call of [`prepare`].
struct Preparation<'a> {
    request: &'a ShellRequest,
    filter: &'a mut PathFilter,
    policy: &'a mut SandboxPolicy,
    runner: GitRunner<'a>,
    /// The repository that the workspace is in.
    own: Option<Repository>,
    /// That one, and those inside the workspace.
    repositories: Vec<Repository>,
    setup: GitSetup,
}

/// Adds to `policy` what the command needs of the repositories.
pub fn prepare(
    workspace: &Workspace,
    request: &ShellRequest,
    guarded: &GuardedPaths,
    filter: &mut PathFilter,
    policy: &mut SandboxPolicy,
) -> Result<GitSetup, String> {
    let root = &workspace.root;
    let runs_unasked = !request.unlock && (request.read_only || (root.view.is_some() && !request.git));
    let mut own = Repository::containing(workspace);
    // Without mounts, only a copy that has its own Git folder is safe from what the user commits meanwhile.
    if runs_unasked && root.view.is_some() && !sandbox::supports_mount_masks() {
        policy.hides_history = own.take_if(|own| !own.common.starts_with(&root.path)).is_some();
    }
    if let Some(own) = &own {
        policy.readable.extend(own.folders());
        policy.readable.extend(own.rule_files_above(root.shown_path()));
        // Git looks for new files from the top down, and finds none if it cannot list a folder on the way.
        policy.listable.push(own.work_tree.clone());
        if (request.git || request.unlock) && !own.is_outside_copy(root) {
            policy.writable.extend(own.folders());
        }
    }
    // Only the workspace's own repository may lead outside it, because a command could have made any other.
    let borrowed = own.iter().flat_map(Repository::borrowed_stores).collect();
    let runner = GitRunner { workspace, home_files: policy.home_files.clone(), borrowed, snapshots: Vec::new() };
    let repositories = Vec::from_iter(own.clone());
    let mut preparation =
        Preparation { request, filter, policy, runner, own, repositories, setup: GitSetup::default() };
    for folder in guarded.work_trees.iter().filter(|folder| **folder != root.path) {
        let nested = Repository::at(root, folder).filter(|it| it.folders().iter().all(|it| preparation.can_reach(it)));
        preparation.repositories.extend(nested);
    }
    if runs_unasked {
        let folders = guarded.work_trees.iter().filter_map(|folder| folder.join(".git").metadata().ok());
        preparation.setup.checked_folders = Some(folders.map(|folder| folder.ino()).collect());
        let prepared = preparation.prepare_unasked(&guarded.bare_repositories);
        prepared.map_err(|error| format!("cannot take a snapshot of the Git repository: {error}"))?;
    } else {
        preparation.prepare_allowed();
    }
    Ok(preparation.setup)
}

impl Preparation<'_> {
    /// For a command that a person or a rule has allowed. It can read all of the history.
    fn prepare_allowed(&mut self) {
        let root = &self.runner.workspace.root;
        self.policy.readable.extend(self.runner.borrowed.clone());
        self.register_credentials();
        self.register_reftables();
        let is_outside_copy = self.own.as_ref().is_some_and(|own| own.is_outside_copy(root));
        if is_outside_copy && self.uses_git() {
            self.setup.notes += OUTSIDE_COPY_NOTE;
        }
        if self.request.unlock || !sandbox::can_guard_paths() {
            return;
        }
        if !self.request.git || is_outside_copy {
            self.replace_indexes();
        }
        if self.request.git {
            self.repositories.retain(|repository| !repository.is_outside_copy(root));
            self.setup.open = OpenRepositories::open(&self.repositories, self.policy);
            if let Some(own) = self.own.as_ref().filter(|_| !is_outside_copy) {
                index::refresh(&self.runner, own, &mut |path| is_hidden(root, self.filter, path));
            }
        }
    }

    /// Looking at a repository costs a process or two, which most commands have no use for.
    fn uses_git(&self) -> bool {
        self.request.command.contains("git")
    }

    fn can_reach(&self, path: &Path) -> bool {
        path.starts_with(&self.runner.workspace.root.path)
            || self.own.as_ref().is_some_and(|own| path.starts_with(&own.common))
    }

    /// Returns the settings files and logs that hold a secret, each with its redacted text.
    fn register_credentials(&self) -> Vec<(PathBuf, String)> {
        let (secrets, mut redacted) = (&self.runner.workspace.secrets, Vec::new());
        for repository in &self.repositories {
            redacted.extend(git_credentials::register(&repository.common, secrets));
            // A command that runs unasked sees the logs only if it names Git.
            if self.uses_git() {
                redacted.extend(git_credentials::register_logs(&repository.common, secrets));
            }
        }
        redacted
    }

    /// Registers the credentials in each reftable's reflog. Only Git can read that format, so we cannot redact it.
    /// Returns the reftable folders that hold a secret or could not be read.
    fn register_reftables(&self) -> Vec<PathBuf> {
        let script = r#"git log --walk-reflogs --all --no-show-signature --format=%gs > "$1/log""#;
        let (secrets, mut with_secrets) = (&self.runner.workspace.secrets, Vec::new());
        for repository in self.repositories.iter().filter(|it| self.uses_git() && it.common.join("reftable").is_dir()) {
            let log = self.runner.query(repository, script).and_then(|folder| fs::read(folder.path().join("log")).ok());
            if let Some(log) = &log {
                git_credentials::register_urls(log, secrets);
            }
            if log.is_none_or(|log| secrets.found_in(&log)) {
                let folders = git_credentials::folders_in(&repository.common).into_iter();
                with_secrets.extend(folders.map(|folder| folder.join("reftable")).filter(|it| it.is_dir()));
            }
        }
        with_secrets
    }

    /// Shows the command indexes in which hidden files count as unchanged. Returns whether one of them is staged in the
    /// workspace's own repository, or `None` if that was not checked.
    fn replace_indexes(&mut self) -> Option<bool> {
        if !self.uses_git() || !sandbox::supports_mount_masks() {
            return None;
        }
        let (root, mut has_staged, mut changed) = (&self.runner.workspace.root, None, Vec::new());
        for repository in &self.repositories {
            let is_own = self.own.as_ref().is_some_and(|own| own.git_dir == repository.git_dir);
            if (is_own || self.policy.hidden.iter().any(|path| path.starts_with(&repository.work_tree)))
                && let Some(view) =
                    index::without_hidden_files(&self.runner, repository, &mut |it| is_hidden(root, self.filter, it))
            {
                self.policy.replaced_files.extend(view.index.map(|index| (repository.git_dir.join("index"), index)));
                changed.extend(view.changed);
                if is_own {
                    has_staged = Some(view.has_staged);
                }
            }
        }
        self.setup.notes += &describe_changed(&root.path, &changed);
        has_staged
    }
}

/// Whether the file at a whole path is private, is hidden by a rule, or is outside the workspace.
fn is_hidden(root: &WorkspaceRoot, filter: &mut PathFilter, path: &Path) -> bool {
    match path.strip_prefix(&root.path).or_else(|_| path.strip_prefix(root.shown_path())) {
        Ok(inside) => private_part(&root.protection.private, inside).is_some() || filter.hides(inside, false),
        Err(_) => true,
    }
}

fn describe_changed(root: &Path, changed: &[PathBuf]) -> String {
    let inside = changed.iter().filter_map(|path| path.strip_prefix(root).ok()).take(MAX_NAMED_FILES);
    let names: Vec<_> = inside.map(|path| escape_control_line(&path.to_string_lossy())).collect();
    if names.is_empty() {
        return String::new();
    }
    format!("[Git does not show the changes in these files, which this command may not read: {}]\n", names.join(", "))
}
