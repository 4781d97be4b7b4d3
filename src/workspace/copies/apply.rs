//! Takes a copy's changes back to where it came from: the real workspace, or a parent's copy.

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::PoisonError,
};

use super::{
    CopyStore, Patch,
    base::PendingMerge,
    cache::ChangeCheck,
    git,
    merge::{merge, unresolved},
    objects::{Entry, EntryKind, Tree, changed_paths, set_entry},
    patch::apply_hunks,
    scanner::WorkspaceScanner,
    transaction::Transaction,
    trees::changes,
};
use crate::{
    protocol::{ApplyChoice, CallId, CopyState, Hash, TaskId, locked},
    secrets::Secrets,
    workspace::{Workspace, protection::approval},
};

#[derive(Debug, Clone)]
pub enum ApplyTarget {
    /// Its path is canonical.
    Workspace(PathBuf),
    Copy(TaskId),
}

pub struct Rebased {
    pub state: CopyState,
    pub conflicts: Vec<PathBuf>,
}

pub struct ApplyRequest {
    /// A repeat of a call finishes the first attempt, and never applies twice.
    pub call: CallId,
    pub state: CopyState,
    pub target: ApplyTarget,
    pub choice: ApplyChoice,
    /// For a commit.
    pub message: String,
}

/// A task's changes, divided by the operator's choice.
pub struct PartialChanges {
    /// Only the chosen changes.
    pub state: CopyState,
    pub chosen: Patch,
    /// It applies on top of the chosen changes.
    pub left_out: Patch,
}

#[derive(Debug, PartialEq)]
pub enum ApplyOutcome {
    /// Applying `undo` takes it back.
    Applied {
        undo: CopyState,
    },
    Committed {
        branch: String,
    },
    /// Nothing was changed, because the target has been edited in the same places.
    Conflict(Vec<PathBuf>),
    /// Nothing was changed, because the operator's choice cannot be carried out.
    BadChoice(String),
}

impl CopyStore {
    /// The target's snapshot, and where its files are.
    fn scan_target(
        &self,
        scanner: &mut WorkspaceScanner,
        target: &ApplyTarget,
        state: CopyState,
    ) -> io::Result<(Hash, PathBuf)> {
        match target {
            ApplyTarget::Workspace(path) => {
                Ok((scanner.scan(self, path, &[state.base, state.files], ChangeCheck::Thorough)?.0, path.clone()))
            }
            ApplyTarget::Copy(owner) => {
                let copy = self.get(*owner)?;
                copy.hide_later_edits(self, scanner)?;
                copy.track(state.base);
                copy.track(state.files);
                Ok((copy.snapshot(self, ChangeCheck::Thorough)?, copy.view.files.clone()))
            }
        }
    }

    /// The base, our side and theirs, without the files that are the same in all three. Their files are in `root`.
    pub(super) fn merge_sides(&self, state: CopyState, theirs: Hash, root: &Path) -> io::Result<[Tree; 3]> {
        let mut sides = self.objects.differences([state.base, state.files, theirs])?;
        let ours = changes(&sides[0], &sides[1]);
        for (index, side) in sides.iter_mut().enumerate() {
            // The user's edit of a private file stays out of the copy, and so out of the store.
            side.retain(|path, _| ours.contains_key(path) || !self.is_private(path));
            let changed: Tree = ours.keys().filter_map(|path| Some((path.clone(), *side.get(path)?))).collect();
            self.objects.fetch(changed.values())?;
            if index == 2 {
                self.store_private(&changed, root)?;
            }
        }
        Ok(sides)
    }

    /// Merges into a copy what has changed in the target since `base`. The target's files become its new base.
    pub fn rebase(&self, task: TaskId, journalled: CopyState, target: &ApplyTarget) -> io::Result<Rebased> {
        let (copy, objects) = (self.get(task)?, &self.objects);
        let _no_prune = self.prune_lock.read().unwrap_or_else(PoisonError::into_inner);
        let files = copy.snapshot(self, ChangeCheck::Thorough)?;
        let state = CopyState { base: copy.corrected_base(self, journalled.base, files)?, files };
        let mut scanner = locked(&self.workspace_lock);
        let (theirs, root) = self.scan_target(&mut scanner, target, state)?;
        copy.hide_later_edits(self, &mut scanner)?;
        let [base, ours, theirs] = self.merge_sides(state, theirs, &root)?;
        drop(scanner);
        let mut merged = merge(objects, &base, &ours, &theirs)?;
        merged.conflicts.extend(unresolved(objects, &base, &ours)?);
        let base = objects.with_changes(state.files, &changes(&ours, &theirs))?;
        let files = objects.with_changes(state.files, &changes(&ours, &merged.tree))?;
        PendingMerge { journalled, before: state.files, after: files, base }.save(&self.folder_of(task))?;
        copy.change(self, &ours, merged.tree)?;
        Ok(Rebased { state: CopyState { base, files }, conflicts: merged.conflicts.into_iter().collect() })
    }

    /// Why a person must approve these changes to the real `workspace`, if one must.
    pub fn protection(&self, state: CopyState, workspace: &Workspace) -> io::Result<Option<String>> {
        let [old, new] = self.objects.differences([state.base, state.files])?;
        let is_link = |path: &Path| {
            [&old, &new].iter().any(|tree| tree.get(path).is_some_and(|entry| entry.kind == EntryKind::Link))
        };
        Ok(changed_paths(&old, &new)
            .into_iter()
            .find_map(|path| approval::change_reason(&workspace.root, path, is_link(path))))
    }

    /// Merges the changes into the target as it is now. An error means that nothing was changed.
    pub fn apply(&self, request: &ApplyRequest, secrets: &Secrets) -> io::Result<ApplyOutcome> {
        let (objects, record) = (&self.objects, self.record_of(request.call));
        let scanner = &mut *locked(&self.workspace_lock);
        let (mut theirs, root) = self.scan_target(scanner, &request.target, request.state)?;
        let workspace = matches!(request.target, ApplyTarget::Workspace(_)).then_some(root.as_path());
        if let Some(mut earlier) = Transaction::load(&record) {
            if earlier.finish(objects, &root, &record)?.is_empty() {
                return Ok(ApplyOutcome::Applied { undo: earlier.reversed() });
            }
            // Its writes have been taken back.
            (theirs, _) = self.scan_target(scanner, &request.target, request.state)?;
        }
        let [base, ours, theirs] = self.merge_sides(request.state, theirs, &root)?;
        let ours = match self.choose(&base, ours, &request.choice, secrets) {
            Ok(ours) => ours,
            Err(error) => return Ok(ApplyOutcome::BadChoice(error)),
        };
        if let Some(branch) = &request.choice.branch {
            let Some(workspace) = workspace else {
                return Ok(ApplyOutcome::BadChoice("changes that go to a private copy cannot go to a branch".into()));
            };
            let patch = Patch::between(objects, &base, &ours, &Secrets::default())?;
            return Ok(match git::commit_to_branch(workspace, &patch.text, branch, &request.message) {
                Ok(()) => ApplyOutcome::Committed { branch: branch.clone() },
                Err(error) => ApplyOutcome::BadChoice(error),
            });
        }
        let merged = merge(objects, &base, &ours, &theirs)?;
        if !merged.conflicts.is_empty() {
            return Ok(ApplyOutcome::Conflict(merged.conflicts.into_iter().collect()));
        }
        let mut transaction = Transaction::new(objects, workspace, &theirs, &merged.tree)?;
        transaction.save(&record)?;
        let conflicts = transaction.finish(objects, &root, &record)?;
        Ok(if conflicts.is_empty() {
            ApplyOutcome::Applied { undo: transaction.reversed() }
        } else {
            ApplyOutcome::Conflict(conflicts)
        })
    }

    /// `None` if the choice leaves nothing out, or cannot be carried out.
    pub fn divide(
        &self,
        state: CopyState,
        choice: &ApplyChoice,
        secrets: &Secrets,
    ) -> io::Result<Option<PartialChanges>> {
        let [base, all] = self.objects.differences([state.base, state.files])?;
        let Some(chosen) = self.choose(&base, all.clone(), choice, secrets).ok().filter(|chosen| *chosen != all) else {
            return Ok(None);
        };
        Ok(Some(PartialChanges {
            state: CopyState { files: self.objects.with_changes(state.base, &changes(&base, &chosen))?, ..state },
            chosen: Patch::between(&self.objects, &base, &chosen, secrets)?,
            left_out: Patch::between(&self.objects, &chosen, &all, secrets)?,
        }))
    }

    /// The files with only the chosen changes.
    fn choose(&self, base: &Tree, files: Tree, choice: &ApplyChoice, secrets: &Secrets) -> Result<Tree, String> {
        if choice.files.is_none() && choice.hunks.is_empty() {
            return Ok(files);
        }
        let changed = changed_paths(base, &files);
        let find = |name: &String| {
            let found = changed.iter().find(|path| path.to_string_lossy() == **name);
            found.copied().ok_or_else(|| format!("{name} is not among the changes"))
        };
        let mut chosen = base.clone();
        for (name, hunks) in choice.hunks.iter().filter(|(_, hunks)| !hunks.is_empty()) {
            let path = find(name)?;
            let mut entry = files.get(path).copied();
            if let (Some(old), Some(new)) = (base.get(path), entry) {
                let read = |entry: &Entry| self.objects.read(entry.hash).map_err(|error| error.to_string());
                let (before, after) = (read(old)?, read(&new)?);
                if secrets.found_in(&before) || secrets.found_in(&after) {
                    return Err(format!("{name} holds a secret that the patch hides, so it can only be applied whole"));
                }
                let text = apply_hunks(&before, &after, hunks).map_err(|error| format!("{name}: {error}"))?;
                let hash = self.objects.store(text.as_bytes()).map_err(|error| error.to_string())?;
                entry = Some(Entry { hash, ..new });
            } else if let Some(number) = hunks.iter().find(|number| **number != 1) {
                return Err(format!(
                    "{name}: it has no hunk {number}; a file that is added or deleted has only hunk 1"
                ));
            }
            set_entry(&mut chosen, path, entry);
        }
        for name in choice.files.iter().flatten() {
            let path = find(name)?;
            set_entry(&mut chosen, path, files.get(path).copied());
        }
        // A file and a folder cannot have the same name.
        for path in chosen.keys() {
            if let Some(file) = path.ancestors().skip(1).find(|folder| chosen.contains_key(*folder)) {
                let (added, deleted) = if base.contains_key(file) { (&**path, file) } else { (file, &**path) };
                let (added, deleted) = (added.display(), deleted.display());
                return Err(format!("{added} takes the place of {deleted}; choose the deletion of {deleted} too"));
            }
        }
        Ok(chosen)
    }

    fn records(&self) -> PathBuf {
        self.folder.join("applying")
    }

    fn record_of(&self, call: CallId) -> PathBuf {
        self.records().join(call.to_string())
    }

    pub(super) fn transactions(&self) -> impl Iterator<Item = (PathBuf, Transaction)> + use<> {
        let records = fs::read_dir(self.records()).into_iter().flatten().flatten();
        // A record that was never given its name describes no write.
        let named = records.filter(|record| record.file_name().to_string_lossy().parse::<CallId>().is_ok());
        named.filter_map(|record| Some((record.path(), Transaction::load(&record.path())?)))
    }

    /// What takes back the changes of this call, if all of them have been applied.
    pub fn undo_of(&self, call: CallId) -> Option<CopyState> {
        Transaction::load(&self.record_of(call)).filter(|transaction| transaction.is_done).map(|done| done.reversed())
    }

    /// Call it once the journal has the call's result.
    pub fn forget(&self, call: CallId) {
        if self.undo_of(call).is_some() {
            _ = fs::remove_file(self.record_of(call));
        }
    }

    /// Finishes, or takes back, the writes to the real workspace that a crash cut short. Returns what went wrong.
    pub fn recover(&self) -> Vec<String> {
        let mut errors = Vec::new();
        for (record, mut transaction) in self.transactions() {
            if let Some(workspace) = transaction.workspace.clone()
                && let Err(error) = transaction.finish(&self.objects, workspace.as_ref(), &record)
            {
                errors.push(format!(
                    "Changes that were being applied to {} could not be finished: {error}",
                    workspace.display()
                ));
            }
        }
        errors
    }
}
