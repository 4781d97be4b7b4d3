//! Makes Git work in the sandbox, without giving away through it what the sandbox hides.

mod history;
mod index;
mod objects;
mod repository;
mod settings;

use std::{
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    time::Duration,
};

use itertools::Itertools;
use tempfile::TempDir;
use tokio::{process::Command, runtime::Handle};
use tokio_util::sync::CancellationToken;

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
        files::{children, root::WorkspaceRoot},
        protection::{filter::PathFilter, git_credentials, private::private_part},
    },
};

/// How long one of our own Git commands may take.
const QUERY_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_NAMED_FILES: usize = 10;
/// Beside `objects`, these folders of a repository hold the content of files, under names that do not tell which.
const OTHER_STORES: [&str; 3] = ["lfs", "lost-found", "rr-cache"];

/// What was arranged for one command.
#[derive(Default)]
pub struct GitSetup {
    pub open: OpenRepositories,
    /// Lines for the command's result.
    pub notes: String,
    /// What the command must not read, where no mount can hide it.
    pub hidden: Vec<PathBuf>,
}

/// Adds to `policy` what the command needs of the repositories.
pub fn prepare(
    workspace: &Workspace,
    request: &ShellRequest,
    guarded: &GuardedPaths,
    filter: &mut PathFilter,
    policy: &mut SandboxPolicy,
) -> GitSetup {
    let root = &workspace.root;
    let is_hidden = &mut |path: &Path| is_hidden(root, filter, path);
    let mut setup = GitSetup::default();
    let own = Repository::containing(workspace);
    if let Some(own) = &own {
        policy.readable.extend(own.folders());
        policy.readable.extend(own.rule_files_above(root.shown_path()));
        // Git looks for new files from the top down, and finds none if it cannot list a folder on the way.
        policy.listable.push(own.work_tree.clone());
        if request.git || request.unlock {
            policy.writable.extend(own.folders());
        }
    }
    let is_reachable = |folder: &PathBuf| {
        folder.starts_with(&root.path) || own.as_ref().is_some_and(|own| folder.starts_with(&own.common))
    };
    let nested = guarded.work_trees.iter().filter(|folder| **folder != root.path);
    let nested =
        nested.filter_map(|folder| Repository::at(root, folder)).filter(|it| it.folders().iter().all(is_reachable));
    let runs_unasked = request.read_only || (root.view.is_some() && !request.git);
    // Only the workspace's own repository may lead outside it, because a command could have made any other.
    let borrowed: Vec<_> = own.iter().flat_map(Repository::borrowed_stores).collect();
    let mut repositories: Vec<_> = own.iter().cloned().chain(nested).collect();
    if runs_unasked {
        let is_listed = |folder: &PathBuf| repositories.iter().any(|it| it.common == *folder);
        let bare = guarded.bare_repositories.iter().filter(|folder| !is_listed(folder));
        repositories.extend(bare.map(|folder| Repository::bare(folder)).collect::<Vec<_>>());
    } else {
        policy.readable.extend(borrowed.clone());
    }
    let stores = repositories.iter().map(|repository| &repository.common);
    let redacted: Vec<_> = stores.flat_map(|folder| git_credentials::register(folder, &workspace.secrets)).collect();
    let can_guard = sandbox::can_guard_paths();
    if request.unlock || (!can_guard && (request.git || root.view.is_none())) {
        return setup;
    }
    let runner = GitRunner { workspace, home_files: policy.home_files.clone(), borrowed: borrowed.clone() };
    // Looking at the repository costs a process or two, which most commands have no use for.
    let uses_git = request.command.contains("git");

    if runs_unasked {
        // Redacting the output is not enough, because a command could print a token in some other form.
        let reachable = redacted.into_iter().filter_map(|(file, text)| Some((root.real_path(&file).ok()?, text)));
        let reachable = reachable.filter(|(file, _)| is_reachable(file));
        policy.replaced_files.extend(reachable.map(|(file, text)| (file, text.into_bytes())));
        let hidden = if can_guard { &mut policy.hidden } else { &mut setup.hidden };
        hidden.extend(repositories.iter().flat_map(Repository::saved_diffs).unique());
    }
    let mut only_summarizes = false;
    if request.git {
        setup.open = OpenRepositories::open(&repositories, policy);
        if let Some(own) = &own {
            index::refresh(&runner, own, is_hidden);
        }
    } else if uses_git
        && sandbox::supports_mount_masks()
        && let Some(own) = &own
        && let Some(view) = index::without_hidden_files(&runner, own, is_hidden)
    {
        policy.replaced_files.extend(view.index.map(|index| (own.git_dir.join("index"), index)));
        setup.notes = describe_changed(&root.path, &view.changed);
        only_summarizes = runs_unasked && history::only_summarizes(&request.command, !view.has_staged, own);
    }
    if only_summarizes {
        // A `git` that an agent has put on `PATH` could read anything in the history.
        let path = sandbox::path_outside(root.shown_path());
        policy.variables.push(("PATH".into(), path.to_string_lossy().into()));
        policy.readable.extend(borrowed);
    } else if runs_unasked {
        for repository in &repositories {
            let blobs = if uses_git { history::readable_blobs(&runner, repository, is_hidden) } else { None };
            policy.hides_history |= blobs.as_ref().is_some_and(|blobs| blobs.has_hidden_files);
            policy.hides_history |= !borrowed.is_empty();
            let mask = blobs.and_then(|blobs| objects::mask_all_but(&runner, repository, blobs.ids));
            let hidden = if can_guard { &mut policy.hidden } else { &mut setup.hidden };
            hidden.extend(OTHER_STORES.iter().map(|name| repository.common.join(name)).filter(|it| it.is_dir()));
            // A submodule that is not checked out has had no check of its history.
            let is_checked = |folder: &PathBuf| repositories.iter().any(|it| it.common.starts_with(folder));
            hidden.extend(children(&repository.common.join("modules")).filter(|folder| !is_checked(folder)));
            if let Some(mask) = mask {
                hidden.extend(mask.hidden);
                policy.replaced_folders.extend(mask.packs);
            } else {
                hidden.push(repository.common.join("objects"));
                policy.hides_history = true;
            }
        }
    }
    setup
}

/// Whether the file at a whole path is private, is hidden by a rule, or is outside the workspace.
fn is_hidden(root: &WorkspaceRoot, filter: &mut PathFilter, path: &Path) -> bool {
    match path.strip_prefix(&root.path).or_else(|_| path.strip_prefix(root.shown_path())) {
        Ok(inside) => private_part(root, inside).is_some() || filter.hides(inside, false),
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

/// Runs our own Git commands. They see the hidden files, and are confined because Git may start a project's filters.
struct GitRunner<'a> {
    workspace: &'a Workspace,
    home_files: Vec<(PathBuf, Vec<u8>)>,
    /// See [`Repository::borrowed_stores`].
    borrowed: Vec<PathBuf>,
}

impl GitRunner<'_> {
    /// Runs `script` with a new folder for its results. `None` if it failed.
    fn query(&self, repository: &Repository, script: &str) -> Option<TempDir> {
        let folder = TempDir::new().ok()?;
        self.run(repository, script, &folder, false).then_some(folder)
    }

    /// Runs `script` at the top of the work tree, with `folder` as `$1`. It blocks, and says whether all went well.
    fn run(&self, repository: &Repository, script: &str, folder: &TempDir, writes_repository: bool) -> bool {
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
        policy.readable.extend(self.borrowed.clone());
        policy.readable.extend(policy.view.as_ref().map(|view| view.files.clone()));
        let git = "git() { command git -c core.fsmonitor=false -c core.hooksPath=/dev/null -c core.splitIndex=false \"$@\"; }";
        let mut command = Command::new("/bin/sh");
        command.args(["-ec", &format!("{git}\n{script}"), "git-query"]).arg(folder);
        let Ok(process) = policy.spawn(command, 1000, &self.workspace.secrets, None) else { return false };
        Handle::current().block_on(process.finish(Some(QUERY_TIMEOUT), &CancellationToken::new())).code() == Some(0)
    }
}

/// The whole paths in a list that Git wrote with `-z`.
fn read_paths(repository: &Repository, folder: &TempDir, name: &str) -> Option<Vec<PathBuf>> {
    let list = fs::read(folder.path().join(name)).ok()?;
    let names = list.split(|byte| *byte == 0).map(|name| name.strip_prefix(b"\n").unwrap_or(name));
    let names = names.filter(|name| !name.is_empty()).map(std::ffi::OsStr::from_bytes);
    Some(names.map(|name| repository.work_tree.join(name)).collect())
}
