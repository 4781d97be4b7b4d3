//! Watches for protected files that appear during a command that no person approved.
//!
//! A mount cannot stop a name from being made. So nothing loads a new one meanwhile, and when the command ends, those
//! that it made are renamed. After a kill nobody knows who made what. Then nothing is renamed: the operator is told
//! what appeared, and it is not loaded until they have touched it.

use std::{
    collections::HashSet,
    ffi::OsString,
    fs,
    io::{self, Write},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::{Arc, Weak},
    time::SystemTime,
};

use serde::{Deserialize, Serialize};

use super::{
    command_guard::CommandGuard,
    guarded::{EntryIdentity, GuardedPaths, identity, protected_ancestors},
};
use crate::{
    protocol::{Hash, escape_control_line, locked},
    workspace::{
        ProgramPaths, ProtectedPaths, Workspace,
        files::{children, root::WorkspaceRoot},
        protection::protected,
    },
};

const RECORDS: &str = "commands";
/// Holds an empty file for each entry that waits for the operator to look at it.
const UNREVIEWED: &str = "unreviewed";

#[derive(Serialize, Deserialize)]
struct MonitorRecord {
    root: OsString,
    /// Tells the root from another folder that is made at its path later.
    #[serde(default)]
    root_created: Option<SystemTime>,
    protected: Vec<OsString>,
    #[serde(default)]
    programs: Vec<OsString>,
    #[serde(default)]
    module_folders: Vec<OsString>,
    /// The protected names that were there when the command began.
    known: HashSet<EntryIdentity>,
}

pub struct ProtectedPathMonitor {
    workspace: Workspace,
    /// The folder that the command runs in. While it is open, no other folder can get its inode number.
    root_folder: fs::File,
    guard: Arc<CommandGuard>,
    known: HashSet<EntryIdentity>,
    /// When the command began, by the clock of the file history.
    since: u64,
    /// It is locked while the command runs, since an engine and its workers may share a state folder.
    record: (PathBuf, fs::File),
}

/// What a command is told of the protected names that were new when it ended.
#[derive(Default)]
pub struct MonitorReport {
    pub lines: Vec<String>,
    /// It made some of them.
    pub made_by_command: bool,
}

impl ProtectedPathMonitor {
    pub fn begin(
        workspace: &Workspace,
        guarded: &GuardedPaths,
        guard: Arc<CommandGuard>,
        since: u64,
    ) -> io::Result<Arc<Self>> {
        let root = &workspace.root;
        let root_folder = fs::File::open(&root.path)?;
        let record = MonitorRecord {
            root: root.path.clone().into(),
            root_created: created(&root.path),
            protected: root.protection.protected.iter().map(Into::into).collect(),
            programs: root.protection.programs.paths.iter().map(Into::into).collect(),
            module_folders: root.protection.programs.module_folders.iter().map(Into::into).collect(),
            known: guarded.protected.iter().map(|(_, identity)| *identity).collect(),
        };
        let folder = root.protection.state_dir.join(RECORDS);
        let file = folder.join(uuid::Uuid::new_v4().to_string());
        fs::create_dir_all(folder)?;
        let mut held = fs::File::create_new(&file)?;
        held.lock()?;
        held.write_all(&serde_json::to_vec(&record)?)?;
        let (known, record) = (record.known, (file, held));
        let monitor = Arc::new(Self { workspace: workspace.clone(), root_folder, guard, known, since, record });
        let mut monitors = locked(&workspace.tasks.monitors);
        monitors.retain(|other| other.strong_count() > 0);
        monitors.push(Arc::downgrade(&monitor));
        Ok(monitor)
    }

    /// A person may have approved it meanwhile, through the file tools.
    fn is_new(&self, entry: &Path) -> bool {
        !self.known.contains(&identity(entry)) && !self.workspace.tasks.history().wrote_within(entry, self.since)
    }

    fn distrusts(&self, path: &Path) -> bool {
        let root = &self.workspace.root;
        let entry = protected_ancestors(root, path).last();
        entry.is_some_and(|entry| self.is_new(entry) && (self.guard.may_have_made(entry) || is_program(root, entry)))
    }

    /// Where the command's folder is now. The user may have moved it, and put another one at its path.
    fn current_root(&self) -> Option<WorkspaceRoot> {
        let (root, own) = (&self.workspace.root, self.root_folder.metadata().ok()?);
        let is_own =
            |path: &PathBuf| path.metadata().is_ok_and(|found| (found.dev(), found.ino()) == (own.dev(), own.ino()));
        let moved = crate::system::path_of(&self.root_folder);
        let path = [root.path.clone()].into_iter().chain(moved).find(is_own)?;
        Some(WorkspaceRoot { path, protection: root.protection.clone(), view: root.view.clone() })
    }

    pub fn end(&self) -> MonitorReport {
        let report = self.current_root().map(|root| self.handle_new_entries(&root)).unwrap_or_default();
        let _ = fs::remove_file(&self.record.0);
        report
    }

    fn handle_new_entries(&self, root: &WorkspaceRoot) -> MonitorReport {
        let (old_root, mut report) = (&self.workspace.root.path, MonitorReport::default());
        for (entry, _) in
            self.workspace.guarded.find(root).protected.iter().rev().filter(|(entry, _)| self.is_new(entry))
        {
            if self.guard.may_have_made(&old_root.join(entry.strip_prefix(&root.path).unwrap_or(entry))) {
                report.lines.extend(quarantine(root, entry));
                report.made_by_command = true;
                continue;
            }
            // The guard sees no calls in a moved folder, and a program can evade it, so these wait for a review.
            if root.path != *old_root || is_program(root, entry) {
                mark_for_review(root, entry);
            }
            report.lines.push(format!("{} appeared meanwhile, and is left as it is", display_path(root, entry)));
        }
        report
    }
}

impl Workspace {
    /// The first of `paths` that a command may have put there unasked. It must not be loaded or run.
    pub fn unapproved<'a>(&self, mut paths: impl Iterator<Item = &'a Path>) -> Option<&'a Path> {
        let monitors: Vec<_> = locked(&self.tasks.monitors).iter().filter_map(Weak::upgrade).collect();
        // An engine and its workers in one folder have one state folder.
        let state_dir = &self.root.protection.state_dir;
        let others = children(&state_dir.join(RECORDS)).filter(|file| monitors.iter().all(|own| own.record.0 != *file));
        let others: Vec<_> = others.filter_map(|file| read_record(state_dir, &file)).collect();
        let has_unreviewed = state_dir.join(UNREVIEWED).exists();
        paths.find(|path| {
            let is_new_to = |(root, record): &(WorkspaceRoot, MonitorRecord)| {
                protected_ancestors(root, path).last().is_some_and(|entry| !record.known.contains(&identity(entry)))
            };
            let is_unreviewed = |entry| review_marker(&self.root, entry).is_some_and(|marker| marker.exists());
            monitors.iter().any(|monitor| monitor.distrusts(path))
                || others.iter().any(is_new_to)
                || (has_unreviewed && path.ancestors().any(is_unreviewed))
        })
    }
}

fn is_program(root: &WorkspaceRoot, entry: &Path) -> bool {
    protected::protection_reason(root, entry, entry.is_symlink()) == Some(protected::PROGRAM)
}

fn created(folder: &Path) -> Option<SystemTime> {
    folder.metadata().and_then(|folder| folder.created()).ok()
}

fn display_path(root: &WorkspaceRoot, entry: &Path) -> String {
    escape_control_line(&entry.strip_prefix(&root.path).unwrap_or(entry).to_string_lossy())
}

/// Its name changes when the entry is saved or touched, which only a person can do or allow.
fn review_marker(root: &WorkspaceRoot, entry: &Path) -> Option<PathBuf> {
    let metadata = entry.symlink_metadata().ok()?;
    let stamp = format!("{} {} {}", metadata.ino(), metadata.ctime(), metadata.ctime_nsec());
    Some(root.protection.state_dir.join(UNREVIEWED).join(Hash::of(stamp.as_bytes()).to_string()))
}

fn mark_for_review(root: &WorkspaceRoot, entry: &Path) {
    let Some(marker) = review_marker(root, entry) else { return };
    if let Err(error) = fs::create_dir_all(marker.with_file_name("")).and_then(|()| fs::write(&marker, "")) {
        tracing::error!(%error, "cannot record that {} needs a review", entry.display());
    }
}

/// An incomplete record belongs to a command that has not started.
fn read_record(state_dir: &Path, file: &Path) -> Option<(WorkspaceRoot, MonitorRecord)> {
    let record: MonitorRecord = serde_json::from_slice(&fs::read(file).ok()?).ok()?;
    let programs = ProgramPaths {
        paths: record.programs.iter().map(Into::into).collect(),
        module_folders: record.module_folders.iter().map(Into::into).collect(),
    };
    let protected = record.protected.iter().map(Into::into).collect();
    let protection = ProtectedPaths { state_dir: state_dir.into(), protected, programs, ..ProtectedPaths::default() };
    Some((WorkspaceRoot::open(record.root.as_ref(), protection).ok()?, record))
}

/// Ends the monitors of processes that were killed, with a line for the operator about each that finds new names.
pub fn end_left_over_monitors(state_dir: &Path) -> Vec<String> {
    let mut lines = Vec::new();
    for file in children(&state_dir.join(RECORDS)) {
        let Some(_held) = fs::File::open(&file).ok().filter(|held| held.try_lock().is_ok()) else { continue };
        if let Some((root, record)) = read_record(state_dir, &file) {
            lines.extend(report_after_kill(&root, &record));
        }
        let _ = fs::remove_file(file);
    }
    lines.sort();
    lines.dedup();
    lines
}

fn report_after_kill(root: &WorkspaceRoot, record: &MonitorRecord) -> Option<String> {
    let mut new = GuardedPaths::find(root).protected;
    new.retain(|(_, identity)| !record.known.contains(identity));
    if new.is_empty() {
        return None;
    }
    let mut names: Vec<_> = new.iter().map(|(entry, _)| display_path(root, entry)).collect();
    names.sort();
    let advice = if record.root_created.is_some() && record.root_created != created(&root.path) {
        "The workspace is a new folder, so the command did not make them."
    } else {
        for (entry, _) in &new {
            mark_for_review(root, entry);
        }
        "The command may have made them. Check each, then delete it, or `touch` it to let agents and servers use it."
    };
    Some(format!(
        "A shell command was running when its engine or worker was killed. These protected files have appeared \
         since it began: {}. {advice}",
        names.join(", ")
    ))
}

/// The first of `NAME.unapproved`, `NAME.unapproved2` and so on that is free.
pub(super) fn unapproved_name(entry: &Path) -> PathBuf {
    let (mut name, mut number) = (entry.with_added_extension("unapproved"), 1);
    while name.symlink_metadata().is_ok() {
        number += 1;
        name = entry.with_added_extension(format!("unapproved{number}"));
    }
    name
}

fn quarantine(root: &WorkspaceRoot, entry: &Path) -> Option<String> {
    let free = unapproved_name(entry);
    let outcome = match fs::rename(entry, &free) {
        Ok(()) => format!("so it is now {}", display_path(root, Path::new(free.file_name()?))),
        // Another command's monitor was first.
        Err(error) if error.kind() == io::ErrorKind::NotFound => return None,
        Err(error) => {
            mark_for_review(root, entry);
            format!("but it could not be renamed: {error}")
        }
    };
    Some(format!("only a person may create {}, {outcome}", display_path(root, entry)))
}
