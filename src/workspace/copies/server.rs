//! Points the workspace server at a private copy, and runs an agent's check there.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::Deserialize;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::CopyStore;
use crate::{
    config::ShellConfig,
    sandbox::FolderView,
    workspace::{CallGrant, Workspace, files::root::WorkspaceRoot, locked, shell::ShellRequest},
};

impl Workspace {
    pub fn with_copies(self, copies: Arc<CopyStore>) -> Self {
        *locked(&copies.private_files) = self.root.protection.private.clone();
        Self { copies: Some(copies), ..self }
    }

    /// Like [`Self::with_root`], for a call that is about to run.
    pub async fn for_call(&self, root: Option<&Path>) -> Result<Self, String> {
        if let Some(copies) = self.copies.clone()
            && let Some(owner) = root.and_then(|root| copies.owner_of(root))
            && copies.get(owner).is_ok_and(|copy| copy.reads_through())
        {
            let prepared = tokio::task::spawn_blocking(move || copies.prepare_for_use(owner)).await;
            let prepared = prepared.map_err(std::io::Error::other).flatten();
            prepared.map_err(|error| format!("the private copy cannot be used: {error}"))?;
        }
        self.with_root(root)
    }

    /// Canonical.
    pub fn path(&self) -> &Path {
        &self.root.path
    }

    /// The same server on a private copy, if `root` is the folder of one.
    pub(in crate::workspace) fn on_copy(&self, root: &Path) -> Result<Option<Self>, String> {
        let Some((copies, owner)) = self.copies.as_ref().and_then(|copies| Some((copies, copies.owner_of(root)?)))
        else {
            return Ok(None);
        };
        let view = copies.get(owner).map_err(|error| error.to_string())?.view.clone();
        Ok(Some(Self { root: Arc::new(self.root_of(view)), ..self.clone() }))
    }

    /// What is protected in the workspace is protected in the copy too.
    fn root_of(&self, view: FolderView) -> WorkspaceRoot {
        let mut protection = self.root.protection.clone();
        let in_copy = |path: &PathBuf| view.to_files(path);
        protection.protected = protection.protected.iter().map(in_copy).collect();
        protection.programs.paths = protection.programs.paths.iter().map(in_copy).collect();
        protection.programs.module_folders = protection.programs.module_folders.iter().map(in_copy).collect();
        WorkspaceRoot { path: view.files.clone(), protection, view: Some(view) }
    }

    /// Whether the command succeeded, and its output. Nobody is asked, so it has no network. Dropping it stops it.
    pub async fn run_check(&self, command: &str, grant: CallGrant) -> (bool, String) {
        let cancel = CancellationToken::new();
        let _when_dropped = cancel.clone().drop_guard();
        let run = async {
            let shell = ShellRequest::deserialize(json!({"command": command})).map_err(|error| error.to_string())?;
            let offline = ShellConfig { network: false, ports: Vec::new(), ..ShellConfig::clone(&self.shell) };
            shell.run(self.with_root(grant.root.as_deref())?.with_shell(offline), grant, cancel, |_, _| {}).await
        };
        match run.await {
            Ok(result) => {
                let texts = result.content.iter().filter_map(|content| content.as_text());
                (result.is_error != Some(true), texts.map(|text| text.text.as_str()).collect())
            }
            Err(error) => (false, format!("It could not be run: {error}")),
        }
    }
}
