//! Points the workspace server at a private copy.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use super::CopyStore;
use crate::workspace::{Workspace, files::root::WorkspaceRoot, locked};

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

    /// The root of a private copy, if `folder` is the folder of one.
    pub(in crate::workspace) fn copy_root(&self, folder: &Path) -> Result<Option<WorkspaceRoot>, String> {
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
}
