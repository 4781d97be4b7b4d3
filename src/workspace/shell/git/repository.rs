//! Where a repository keeps its files, and which of them a command with `git: true` may change.

use std::{
    fs,
    path::{Path, PathBuf},
};

use crate::{
    sandbox::SandboxPolicy,
    workspace::{
        Workspace,
        files::{children, root::WorkspaceRoot},
        protection::{
            git_credentials, git_hooks,
            private::{REBASE_FOLDERS, is_saved_diff},
        },
    },
};

/// The entries of a Git folder that decide which programs Git runs, or where it looks for the others.
const SETTINGS: [&str; 6] = ["config", "config.worktree", "hooks", "commondir", "gitdir", "alternates"];

#[derive(Clone)]
pub struct Repository {
    pub work_tree: PathBuf,
    /// Holds this work tree's `HEAD` and index.
    pub git_dir: PathBuf,
    /// Holds the history. It differs from `git_dir` in a linked work tree.
    pub common: PathBuf,
}

impl Repository {
    pub fn at(root: &WorkspaceRoot, work_tree: &Path) -> Option<Self> {
        let (git_dir, common) = git_hooks::git_folders(work_tree)?;
        let (git_dir, common) = (root.real_path(&git_dir).ok()?, root.real_path(&common).ok()?);
        let is_repository = git_dir.join("HEAD").is_file() && common.join("objects").is_dir();
        is_repository.then(|| Self { work_tree: work_tree.into(), git_dir, common })
    }

    pub fn bare(folder: &Path) -> Self {
        Self { work_tree: folder.into(), git_dir: folder.into(), common: folder.into() }
    }

    /// The repository that the workspace is in. One that holds the whole home folder does not count.
    pub fn containing(workspace: &Workspace) -> Option<Self> {
        let (root, home) = (&workspace.root.path, std::env::home_dir().and_then(|home| fs::canonicalize(home).ok()));
        let mut folders = std::iter::once(root.as_path()).chain(workspace.root.shown_path().ancestors().skip(1));
        let work_tree = folders.find(|folder| folder.join(".git").exists())?;
        let holds_home = work_tree != root && home.is_some_and(|home| home.starts_with(work_tree));
        // A `.git` file that a command has just made could name any repository on the machine.
        let is_unapproved = workspace.unapproved([work_tree.join(".git").as_path()].into_iter()).is_some();
        if holds_home || is_unapproved { None } else { Self::at(&workspace.root, work_tree) }
    }

    pub fn folders(&self) -> Vec<PathBuf> {
        let mut folders = vec![self.common.clone()];
        if !self.git_dir.starts_with(&self.common) {
            folders.push(self.git_dir.clone());
        }
        folders
    }

    /// Whether `root` is a private copy that does not hold all of the repository, so that a commit would be a real one.
    pub fn is_outside_copy(&self, root: &WorkspaceRoot) -> bool {
        root.view.is_some() && self.folders().iter().any(|folder| !folder.starts_with(&root.path))
    }

    /// The object stores of other repositories that this one reads, as after `git clone --reference`.
    pub fn borrowed_stores(&self) -> Vec<PathBuf> {
        let store = self.common.join("objects");
        let list = git_hooks::read(&store.join("info/alternates"));
        let stores = list.lines().filter_map(|line| store.join(line).canonicalize().ok());
        stores.filter(|other| other.ends_with("objects") && *other != store).collect()
    }

    /// The files in which Git has left a diff.
    pub fn saved_diffs(&self) -> Vec<PathBuf> {
        let mut files = Vec::new();
        for folder in git_credentials::folders_in(&self.common) {
            let message = folder.join("COMMIT_EDITMSG");
            if git_hooks::read(&message).contains("\ndiff --git ") {
                files.push(message);
            }
            for rebase in REBASE_FOLDERS.map(|name| folder.join(name)) {
                files.extend(children(&rebase).filter(|file| is_saved_diff(file)));
            }
        }
        files
    }

    /// The files between the top of the work tree and `root` that Git reads.
    pub fn rule_files_above(&self, root: &Path) -> Vec<PathBuf> {
        let folders = root.ancestors().skip(1).take_while(|folder| folder.starts_with(&self.work_tree));
        let files = folders.flat_map(|folder| [".git", ".gitignore", ".gitattributes"].map(|name| folder.join(name)));
        files.filter(|file| file.symlink_metadata().is_ok_and(|file| file.is_file())).collect()
    }
}

/// The Git folders in which a command may write, apart from their settings and hooks.
#[derive(Default, Clone)]
pub struct OpenRepositories(Vec<PathBuf>);

impl OpenRepositories {
    pub(super) fn open(repositories: &[Repository], policy: &mut SandboxPolicy) -> Self {
        let folders: Vec<_> = repositories.iter().flat_map(|it| [it.git_dir.clone(), it.common.clone()]).collect();
        policy.read_only.retain(|path| !folders.contains(path));
        policy.pinned.extend(folders.clone());
        let named = folders.iter().flat_map(|folder| SETTINGS.map(|name| folder.join(name)));
        let included = repositories.iter().flat_map(|repository| git_hooks::paths(&repository.work_tree));
        let open = Self(folders.clone());
        for path in named.chain(included) {
            // Where the command's guard sees no calls, the sandbox must also keep these from being made.
            let needs_rule = path.exists() || !crate::sandbox::reports_file_calls();
            if open.contains(&path) && !folders.contains(&path) && needs_rule {
                policy.read_only.push(path);
            }
        }
        open
    }

    pub fn contains(&self, path: &Path) -> bool {
        self.0.iter().any(|folder| path.starts_with(folder))
    }

    /// `None` for a path that is in none of them.
    pub fn may_change(&self, path: &Path) -> Option<bool> {
        let inside = self.0.iter().filter_map(|folder| path.strip_prefix(folder).ok());
        let inside = inside.min_by_key(|inside| inside.as_os_str().len())?;
        // A branch may have any name.
        let mut names = inside.iter().take_while(|name| *name != "refs");
        Some(!inside.as_os_str().is_empty() && !names.any(|name| SETTINGS.iter().any(|setting| name == *setting)))
    }
}
