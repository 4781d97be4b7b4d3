//! Limits Git for a command that runs without asking, being read-only or in a private copy.

use std::{
    collections::{BTreeMap, HashSet},
    io,
    path::PathBuf,
};

use itertools::Itertools;

use super::{Preparation, Repository, history, is_hidden, objects::StoreContent, snapshot::Snapshot};
use crate::{sandbox, workspace::files::children};

/// Beside `objects`, these folders of a repository hold the content of files, under names that do not tell which.
const OTHER_STORES: [&str; 3] = ["lfs", "lost-found", "rr-cache"];
/// Each takes a rule in the sandbox.
const MAX_HIDDEN_FILES: usize = 10_000;
const REFTABLE_NOTE: &str = "[Git does not work for this command, because the repository's reflog may hold a token. \
                             The user can clear the logs that have it, with \
                             `git reflog expire --expire=all HEAD BRANCH && git pack-refs`.]\n";

impl Preparation<'_> {
    pub(super) fn prepare_unasked(&mut self, bare_repositories: &[PathBuf]) -> io::Result<()> {
        for folder in bare_repositories {
            if !self.repositories.iter().any(|it| it.common == *folder) {
                self.repositories.push(Repository::bare(folder));
            }
        }
        let root = &self.runner.workspace.root;
        // Redacting the output is not enough, because a command could print a token in some other form.
        for (file, text) in self.register_credentials() {
            if let Ok(file) = root.real_path(&file)
                && self.can_reach(&file)
            {
                self.policy.replaced_files.push((file, text.into_bytes()));
            }
        }
        if sandbox::supports_mount_masks() {
            self.show_snapshots()?;
        } else if sandbox::can_guard_paths() || root.view.is_some() {
            self.hide_in_place();
        }
        let reftables = self.register_reftables();
        if !reftables.is_empty() {
            self.setup.notes += REFTABLE_NOTE;
        }
        for folder in reftables.into_iter().unique() {
            self.hide(folder);
        }
        Ok(())
    }

    fn show_snapshots(&mut self) -> io::Result<()> {
        let mut snapshots = Snapshot::take_all(&self.runner.workspace.root, &self.repositories, self.uses_git())?;
        self.runner.snapshots = snapshots.iter().map(|snapshot| snapshot.folder.clone()).collect();
        if let Some(has_staged) = self.replace_indexes()
            && self.own.as_ref().is_some_and(|own| history::only_summarizes(&self.request.command, !has_staged, own))
        {
            // A `git` that an agent has put on `PATH` could read anything in the history.
            let path = sandbox::path_outside(self.runner.workspace.root.shown_path());
            self.policy.variables.push(("PATH".into(), path.to_string_lossy().into()));
            // The repository's settings could ask for a submodule's own diff, whose files nobody has checked.
            self.policy.variables.push(("GIT_CONFIG_PARAMETERS".into(), "'diff.submodule=short'".into()));
            self.policy.readable.extend(self.runner.borrowed.clone());
        } else {
            for (store, content) in self.check_stores() {
                let Some(snapshot) = snapshots.iter_mut().find(|it| store.starts_with(&it.folder.path)) else {
                    continue;
                };
                snapshot.folder.kept.retain(|path| *path != store);
                match content {
                    Some((repository, content)) if let Some(pack) = content.repack(&self.runner, &repository) => {
                        snapshot.add_objects(&store, &content.readable, pack.path())?
                    }
                    _ => self.close(store),
                }
            }
        }
        self.policy.replaced_folders.extend(snapshots.into_iter().map(|snapshot| snapshot.folder));
        Ok(())
    }

    /// Without mounts, files can only be hidden one by one.
    fn hide_in_place(&mut self) {
        let mut hidden = Vec::new();
        for repository in &self.repositories {
            hidden.extend(repository.saved_diffs());
            hidden.extend(OTHER_STORES.iter().map(|name| repository.common.join(name)).filter(|it| it.is_dir()));
            // A submodule that is not checked out has had no check of its history.
            let is_checked = |folder: &PathBuf| self.repositories.iter().any(|it| it.common.starts_with(folder));
            hidden.extend(children(&repository.common.join("modules")).filter(|folder| !is_checked(folder)));
        }
        for (store, content) in self.check_stores() {
            match content {
                // A pack is hidden whole, and Git would report its other objects as not existing.
                Some((_, it)) if it.to_repack.is_empty() && it.unreadable.len() <= MAX_HIDDEN_FILES => {
                    hidden.extend(it.unreadable)
                }
                _ => self.close(store),
            }
        }
        for path in hidden.into_iter().unique() {
            self.hide(path);
        }
    }

    /// Each object store, with one of its repositories and what may be read of it, if that could be found out.
    fn check_stores(&mut self) -> Vec<(PathBuf, Option<(Repository, StoreContent)>)> {
        let root = &self.runner.workspace.root;
        // Linked work trees share a store, and a blob must be readable in each of them.
        let mut stores = BTreeMap::<PathBuf, (&Repository, Option<HashSet<String>>)>::new();
        for repository in &self.repositories {
            let mut blobs = None;
            if self.uses_git() {
                blobs = history::readable_blobs(&self.runner, repository, &mut |it| is_hidden(root, self.filter, it));
            }
            self.policy.hides_history |= blobs.as_ref().is_some_and(|blobs| blobs.has_hidden_files);
            let (store, mut ids) = (repository.common.join("objects"), blobs.map(|blobs| blobs.ids));
            if let Some((_, others)) = stores.remove(&store) {
                ids = ids.zip(others).map(|(ids, others)| &ids & &others);
            }
            stores.insert(store, (repository, ids));
        }
        self.policy.hides_history |= !self.runner.borrowed.is_empty();
        let mut checked = Vec::new();
        for (store, (repository, ids)) in stores {
            let content = ids.and_then(|ids| StoreContent::sort(&self.runner, repository, ids));
            checked.push((store, content.map(|content| (repository.clone(), content))));
        }
        checked
    }

    fn close(&mut self, store: PathBuf) {
        self.hide(store);
        self.policy.hides_history = true;
    }

    fn hide(&mut self, path: PathBuf) {
        if sandbox::can_guard_paths() { self.policy.hidden.push(path) } else { self.setup.hidden.push(path) }
    }
}
