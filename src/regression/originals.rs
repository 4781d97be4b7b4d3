//! The files that a run changed, as they were before it. A test puts them back in its copy of the workspace, so that
//! the job is still there to be done after the run's own changes have been applied.

use std::{
    collections::BTreeMap,
    io::{self, Write},
    os::unix::fs::{PermissionsExt, symlink},
    path::{Component, Path},
};

use base64::prelude::*;
use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    protocol::{Binary, CopyState, TaskId},
    recording::Recording,
    secrets::Secrets,
    workspace::copies::{CopyStart, CopyStore, FileWrite},
};

/// A file's content, and whether it is executable.
type FileBytes = (Vec<u8>, bool);
type Files = BTreeMap<String, Option<FileBytes>>;

/// By path from the workspace's root. `None` for a file that did not exist.
#[derive(Default, Clone, Serialize, Deserialize)]
pub struct OriginalFiles(pub BTreeMap<String, Option<OriginalFile>>);

#[derive(Clone, Serialize, Deserialize)]
pub struct OriginalFile {
    #[serde(flatten)]
    content: FileContent,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    executable: bool,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum FileContent {
    Text(String),
    Base64(Binary),
}

impl OriginalFiles {
    /// `state_dir` is that of the engine that made the run. Known secrets are redacted, and a binary file with one is left out.
    pub fn of_run(recording: &Recording, state_dir: &Path, workspace: &Path, secrets: &Secrets) -> io::Result<Self> {
        // The writes are taken back from the last to the first, so each file ends as the run found it.
        let mut earliest = Files::new();
        for write in recording.file_writes().map_err(io::Error::other)?.iter().rev() {
            match write {
                FileWrite::Tool { restore, .. } => take_back_call(&mut earliest, workspace, restore),
                FileWrite::Applied { undo } => take_back_changes(&mut earliest, state_dir, workspace, *undo)?,
            }
        }
        let mut files = BTreeMap::new();
        for (path, before) in earliest {
            let Some((bytes, executable)) = before else {
                files.insert(path, None);
                continue;
            };
            let content = match String::from_utf8(bytes) {
                Ok(text) => FileContent::Text(secrets.redact_owned(text)),
                Err(binary) if secrets.found_in(binary.as_bytes()) => continue,
                Err(binary) => FileContent::Base64(Binary(binary.into_bytes())),
            };
            files.insert(path, Some(OriginalFile { content, executable }));
        }
        Ok(Self(files))
    }

    /// Writes nothing outside `copy`, wherever its links lead.
    pub(super) fn put_back(&self, copy: &Path) -> io::Result<()> {
        let copy = Dir::open_ambient_dir(copy, cap_std::ambient_authority())?;
        let named = |name: &str, error: io::Error| io::Error::other(format!("{name}: {error}"));
        // All are removed first, since one may stand where the folder of another was.
        for name in self.0.keys() {
            if name.is_empty() || !Path::new(name).components().all(|part| matches!(part, Component::Normal(_))) {
                return Err(io::Error::other(format!("`{name}` is not a path inside the workspace")));
            }
            let Ok(found) = copy.symlink_metadata(name) else { continue };
            let removed = if found.is_dir() { copy.remove_dir_all(name) } else { copy.remove_file(name) };
            removed.map_err(|error| named(name, error))?;
        }
        for (name, file) in &self.0 {
            if let Some(file) = file {
                file.create(&copy, Path::new(name)).map_err(|error| named(name, error))?;
            }
        }
        Ok(())
    }
}

impl OriginalFile {
    fn create(&self, copy: &Dir, path: &Path) -> io::Result<()> {
        if let Some(folder) = path.parent().filter(|folder| !folder.as_os_str().is_empty()) {
            copy.create_dir_all(folder)?;
        }
        let mode = if self.executable { 0o755 } else { 0o644 };
        let mut file = copy.open_with(path, OpenOptions::new().write(true).create_new(true).mode(mode))?;
        match &self.content {
            FileContent::Text(text) => file.write_all(text.as_bytes()),
            FileContent::Base64(Binary(bytes)) => file.write_all(bytes),
        }
    }
}

/// `restore` has the arguments of the `restore_file` call that takes the write back.
fn take_back_call(files: &mut Files, workspace: &Path, restore: &Value) {
    let Some(path) = restore["path"].as_str() else { return };
    if let Some(moved_to) = restore["from"].as_str() {
        let known = files.get(moved_to).cloned().flatten();
        if let Some(file) = known.or_else(|| read_plain_file(&workspace.join(moved_to))) {
            files.extend([(moved_to.to_owned(), None), (path.to_owned(), Some(file))]);
        }
        return;
    }
    let decode =
        |text: &str| if restore["base64"] == true { BASE64_STANDARD.decode(text).ok() } else { Some(text.into()) };
    let is_executable = restore["mode"].as_u64().is_some_and(|mode| mode & 0o100 != 0);
    files.insert(path.into(), restore["content"].as_str().and_then(decode).map(|bytes| (bytes, is_executable)));
}

/// Reads the files from a copy of the snapshot that the changes were made to.
fn take_back_changes(files: &mut Files, state_dir: &Path, workspace: &Path, undo: CopyState) -> io::Result<()> {
    // An engine may be using the store, so the copy is made in another one, which shares only the stored content.
    let scratch = tempfile::tempdir()?;
    std::fs::create_dir(scratch.path().join("copies"))?;
    symlink(state_dir.join("copies/objects").canonicalize()?, scratch.path().join("copies/objects"))?;
    let (store, task) = (CopyStore::new(scratch.path(), None), TaskId(1));
    store.open(task, workspace, CopyStart::Snapshot(undo))?;
    let root = store.get(task)?.view.files.clone();
    for path in store.patch(undo, &Secrets::default())?.paths {
        let in_copy = root.join(&path);
        if !in_copy.is_symlink() {
            files.insert(path, read_plain_file(&in_copy));
        }
    }
    store.remove(&[task])
}

fn read_plain_file(path: &Path) -> Option<FileBytes> {
    let metadata = path.symlink_metadata().ok().filter(|metadata| metadata.is_file())?;
    Some((std::fs::read(path).ok()?, metadata.permissions().mode() & 0o100 != 0))
}
