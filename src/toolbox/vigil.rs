//! The watch for protected names that appear while a command runs that no person approved.
//!
//! A mount cannot stop a name from being made. So nothing loads a new one meanwhile, and it is renamed when the command
//! ends, or after a kill by the next engine or worker, from a record in the state folder.

use std::{
    collections::HashSet,
    ffi::OsString,
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex, MutexGuard, PoisonError, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use serde::{Deserialize, Serialize};

use super::{
    Fence, Workspace,
    guarded::{Guarded, Identity, steering_on_the_way},
    root::Root,
};
use crate::protocol::inert_line;

const RECORDS: &str = "commands";

#[derive(Serialize, Deserialize)]
struct Record {
    root: OsString,
    protected: Vec<OsString>,
    /// The protected names that were there when the command began.
    known: HashSet<Identity>,
}

pub struct Vigil {
    workspace: Workspace,
    known: HashSet<Identity>,
    /// By the clock of the tools' writes.
    since: u64,
    /// It is locked while the command runs, since an engine and its workers may share a state folder.
    record: (PathBuf, fs::File),
    had_company: AtomicBool,
}

/// What a command is told of the names that were set aside when it ended.
#[derive(Default)]
pub struct Findings {
    pub lines: Vec<String>,
    /// There are some, and no other command could have made them.
    pub are_its_own: bool,
}

#[derive(Default)]
pub struct Vigils(Mutex<Vec<Weak<Vigil>>>);

impl Vigils {
    fn lock(&self) -> MutexGuard<'_, Vec<Weak<Vigil>>> {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|vigil| vigil.strong_count() > 0);
        all
    }
}

impl Vigil {
    pub fn begin(workspace: &Workspace, guarded: &Guarded, since: u64) -> io::Result<Arc<Self>> {
        let root = &workspace.root;
        let record = Record {
            root: root.path.clone().into(),
            protected: root.fence.protected.iter().map(Into::into).collect(),
            known: guarded.steering.iter().map(|(_, identity)| *identity).collect(),
        };
        let folder = root.fence.state_dir.join(RECORDS);
        let file = folder.join(uuid::Uuid::new_v4().to_string());
        fs::create_dir_all(folder)?;
        let mut held = fs::File::create_new(&file)?;
        held.lock()?;
        held.write_all(&serde_json::to_vec(&record)?)?;
        let had_company = AtomicBool::new(false);
        let vigil = Arc::new(Self {
            workspace: workspace.clone(),
            known: record.known,
            since,
            record: (file, held),
            had_company,
        });
        let mut all = workspace.vigils.lock();
        for other in all.iter().filter_map(Weak::upgrade).filter(|other| other.workspace.root.path == root.path) {
            [&other, &vigil].into_iter().for_each(|each| each.had_company.store(true, Relaxed));
        }
        all.push(Arc::downgrade(&vigil));
        Ok(vigil)
    }

    /// A person may have approved it meanwhile, through the file tools.
    fn is_new(&self, path: &Path, identity: &Identity) -> bool {
        !self.known.contains(identity) && !self.workspace.tasks.wrote_within(path, self.since)
    }

    pub fn end(&self) -> Findings {
        let mut lines = set_aside(&self.workspace.root, |path, identity| self.is_new(path, identity));
        let had_company = self.had_company.load(Relaxed);
        lines
            .iter_mut()
            .filter(|_| had_company)
            .for_each(|line| *line += "; a command beside this one may have made it");
        let _ = fs::remove_file(&self.record.0);
        Findings { are_its_own: !had_company && !lines.is_empty(), lines }
    }
}

impl Workspace {
    /// The first of `paths` that a command which still runs may have put there. It must not be loaded.
    pub fn unapproved<'a>(&self, mut paths: impl Iterator<Item = &'a Path>) -> Option<&'a Path> {
        let vigils: Vec<_> = self.vigils.lock().iter().filter_map(Weak::upgrade).collect();
        // An engine and its workers in one folder have one state folder.
        let state_dir = &self.root.fence.state_dir;
        let others = records(state_dir).filter(|file| vigils.iter().all(|own| own.record.0 != *file));
        let others = Vec::from_iter(others.filter_map(|file| read_record(state_dir, &file)));
        paths.find(|path| {
            vigils.iter().any(|vigil| {
                steering_on_the_way(&vigil.workspace.root, path).any(|(entry, identity)| vigil.is_new(entry, &identity))
            }) || others
                .iter()
                .any(|(root, known)| steering_on_the_way(root, path).any(|(_, identity)| !known.contains(&identity)))
        })
    }
}

fn records(state_dir: &Path) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(state_dir.join(RECORDS)).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// One that is not whole belongs to a command that has not started.
fn read_record(state_dir: &Path, file: &Path) -> Option<(Root, HashSet<Identity>)> {
    let record: Record = serde_json::from_slice(&fs::read(file).ok()?).ok()?;
    let fence = Fence { state_dir: state_dir.into(), protected: record.protected.iter().map(Into::into).collect() };
    Some((Root::open(record.root.as_ref(), fence).ok()?, record.known))
}

/// Ends the vigils of processes that were killed, with a line about each name.
pub fn end_left_over_vigils(state_dir: &Path) -> Vec<String> {
    let mut lines = Vec::new();
    for file in records(state_dir) {
        let Some(_held) = fs::File::open(&file).ok().filter(|held| held.try_lock().is_ok()) else { continue };
        if let Some((root, known)) = read_record(state_dir, &file) {
            lines.extend(set_aside(&root, |_, identity| !known.contains(identity)));
        }
        let _ = fs::remove_file(file);
    }
    lines
        .iter()
        .map(|line| format!("A shell command was running when its engine or worker was killed: {line}."))
        .collect()
}

fn set_aside(root: &Root, is_new: impl Fn(&Path, &Identity) -> bool) -> Vec<String> {
    let rename = |path: &PathBuf| {
        let endings = (1..).map(|n| if n == 1 { "unapproved".into() } else { format!("unapproved{n}") });
        let free = endings.map(|ending| path.with_added_extension(ending)).find(|to| to.symlink_metadata().is_err());
        let (to, shown) = (free.unwrap_or_default(), path.strip_prefix(&root.path).unwrap_or(path).display());
        let fate = match fs::rename(path, &to) {
            Ok(()) => format!("so it is now {}", to.file_name().unwrap_or_default().display()),
            // Another command's vigil was first.
            Err(error) if error.kind() == io::ErrorKind::NotFound => return None,
            Err(error) => format!("but it could not be renamed: {error}"),
        };
        Some(inert_line(&format!("only a person may create {shown}, {fate}")))
    };
    let now = Guarded::find(root).steering;
    now.iter().rev().filter(|(path, identity)| is_new(path, identity)).filter_map(|(path, _)| rename(path)).collect()
}
