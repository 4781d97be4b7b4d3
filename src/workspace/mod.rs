//! The bundled `workspace` MCP server, and what the gate asks about a call before it is sent there.

pub mod copies;
mod files;
mod grant;
mod hints;
mod protection;
mod server;
mod shell;
mod tasks;
mod tools;

use std::{
    io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde_json::Value;
use tokio::io::DuplexStream;

use self::{
    copies::CopyStore,
    files::{history::HistoryEntry, root::WorkspaceRoot, temp_file},
    protection::approval,
    tasks::TaskTracker,
    tools::{SHELL, WorkspaceRequest},
};
pub use self::{
    grant::{CallGrant, WriteReceipt},
    hints::HintGrant,
    protection::{approval::CallInspection, filter::SearchRules, git_hooks::git_folders, programs::ProgramPaths},
    shell::{AgentSandbox, monitor::end_left_over_monitors},
    tools::{RESTORE, preview::ChangePreview, tool_schemas},
};
use crate::{
    config::{Cluster, PrivateFiles, ShellConfig},
    protocol::locked,
    secrets::Secrets,
};

/// The error is text for the model.
type ToolOutcome = Result<rmcp::model::CallToolResult, String>;

/// What an agent must not reach on its own, because it decides what agents may do.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ProtectedPaths {
    /// Unreachable and unlisted, even inside the root.
    pub state_dir: PathBuf,
    /// Canonical files and folders that only a person may let an agent change.
    pub protected: Vec<PathBuf>,
    /// Code that runs outside the sandbox, which is protected in the same way.
    pub programs: ProgramPaths,
    /// What the user adds to the well-known credential files.
    pub private: PrivateFiles,
}

impl ProtectedPaths {
    pub fn new(cluster: &Cluster, state_dir: PathBuf, protected: Vec<PathBuf>) -> Self {
        Self {
            state_dir,
            protected,
            programs: ProgramPaths::from_cluster(cluster),
            private: cluster.private_files.clone(),
        }
    }

    /// All that is protected by its path.
    fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.protected.iter().chain(&self.programs.paths)
    }
}

#[derive(Clone)]
pub struct Workspace {
    root: Arc<WorkspaceRoot>,
    secrets: Secrets,
    /// Set for one call at a time.
    hints: Option<Arc<HintGrant>>,
    shell: Arc<ShellConfig>,
    copies: Option<Arc<CopyStore>>,
    tasks: Arc<TaskTracker>,
    guarded: Arc<shell::guarded_cache::GuardedCache>,
}

impl Workspace {
    pub fn open(root: &Path, protection: ProtectedPaths, secrets: Secrets) -> io::Result<Self> {
        let root = WorkspaceRoot::open(root, protection)?;
        temp_file::remove_left_over(&root);
        protection::git_credentials::register_work_tree(&root.path, &secrets);
        Ok(Self {
            root: Arc::new(root),
            secrets,
            hints: None,
            shell: Arc::default(),
            copies: None,
            tasks: Arc::default(),
            guarded: Arc::default(),
        })
    }

    pub fn with_shell(self, config: ShellConfig) -> Self {
        Self { shell: Arc::new(config), ..self }
    }

    pub fn with_copies(self, copies: Arc<CopyStore>) -> Self {
        *locked(&copies.private_files) = self.root.protection.private.clone();
        Self { copies: Some(copies), ..self }
    }

    /// Canonical.
    pub fn path(&self) -> &Path {
        &self.root.path
    }

    /// The same server on another root: a run's own, or a private copy.
    pub fn with_root(&self, root: Option<&Path>) -> Result<Self, String> {
        let Some(path) = root else { return Ok(self.clone()) };
        let root = match self.copy_root(path)? {
            Some(copy) => copy,
            None => WorkspaceRoot::open(path, self.root.protection.clone())
                .map_err(|error| format!("the workspace {} cannot be opened: {error}", path.display()))?,
        };
        Ok(Self { root: Arc::new(root), ..self.clone() })
    }

    /// The root of a private copy, if `folder` is the folder of one.
    fn copy_root(&self, folder: &Path) -> Result<Option<WorkspaceRoot>, String> {
        let Some(copies) = &self.copies else { return Ok(None) };
        let Some(owner) = copies.owner_of(folder) else { return Ok(None) };
        let view = copies.get(owner).map_err(|error| error.to_string())?.view.clone();
        // What is protected in the workspace is protected in the copy too.
        let mut protection = self.root.protection.clone();
        let in_copy = |path: &PathBuf| view.to_files(path);
        protection.protected = protection.protected.iter().map(in_copy).collect();
        protection.programs.paths = protection.programs.paths.iter().map(in_copy).collect();
        protection.programs.module_folders = protection.programs.module_folders.iter().map(in_copy).collect();
        Ok(Some(WorkspaceRoot { path: view.files.clone(), protection, view: Some(view) }))
    }

    /// Like [`Self::with_root`], for a call that is about to run.
    pub async fn for_call(&self, root: Option<&Path>) -> Result<Self, String> {
        if let Some(copies) = self.copies.clone()
            && let Some(owner) = root.and_then(|root| copies.owner_of(root))
            && copies.get(owner).is_ok_and(|copy| copy.is_overlay())
        {
            let prepared = tokio::task::spawn_blocking(move || copies.prepare_for_use(owner)).await;
            let prepared = prepared.map_err(io::Error::other).flatten();
            prepared.map_err(|error| format!("the private copy cannot be used: {error}"))?;
        }
        self.with_root(root)
    }

    /// Takes over from the workspace that the last definitions made: its jobs, its order of writes and, if the root is
    /// the same, who has read what.
    pub fn inherit_from(self, old: Option<&Self>) -> Self {
        let Some(old) = old else { return self };
        if old.root.path != self.root.path {
            old.tasks.history().record(HistoryEntry::RootChanged);
        }
        Self { tasks: old.tasks.clone(), ..self }
    }

    /// Starts the server on the current runtime and returns the client's end. It stops when that is dropped.
    pub fn serve(&self) -> DuplexStream {
        let (client, server) = tokio::io::duplex(64 * 1024);
        tokio::spawn(server::serve(self.clone(), server));
        client
    }

    /// What policy should see of a call. `tool` has no server prefix.
    pub fn inspect(&self, tool: &str, arguments: &Value) -> CallInspection {
        match tool {
            SHELL => {
                let protected =
                    shell::needs_person(self, arguments["unlock"] == true, arguments["git"] == true).map(String::from);
                CallInspection { arguments: arguments.clone(), protected, read_only: shell::is_read(arguments) }
            }
            _ => {
                let inspection = approval::inspect(&self.root, tool, arguments);
                // A call that looks into a Git folder may show its settings, so their credentials must be known first.
                let path = Path::new(inspection.arguments["path"].as_str().unwrap_or_default());
                for folder in path.ancestors().filter(|folder| folder.as_os_str().as_bytes().ends_with(b".git")) {
                    let folder = self.root.path.join(folder);
                    protection::git_credentials::register(&folder, &self.secrets);
                    protection::git_credentials::register_logs(&folder, &self.secrets);
                }
                inspection
            }
        }
    }

    /// What a call would change. An error says why it cannot succeed, and is meant for the model.
    pub fn preview(&self, tool: &str, arguments: &Value) -> Result<Option<ChangePreview>, String> {
        let request = WorkspaceRequest::parse(tool, arguments)?;
        let with_hint = |error| self.with_path_hint(tool, arguments, error);
        let places = approval::resolved_paths(&self.root, tool, arguments).map_err(with_hint)?;
        let change = match request {
            WorkspaceRequest::Change(change) => change,
            WorkspaceRequest::Shell(shell) => return shell.sandbox_policy(self).map(|_| None),
            WorkspaceRequest::Read(_) => return Ok(None),
        };
        match change.plan(self) {
            Ok(plan) => Ok(Some(tools::preview::describe(&change, &plan, &self.secrets))),
            // Whether an edit matches would tell the model what the file holds, with nobody asked.
            Err(_) if places.iter().any(|place| approval::is_private(&self.root, place)) => Ok(None),
            Err(cause) => Err(with_hint(cause)),
        }
    }
}
