//! The files that a run changed, as they were before it. A test puts them back in its copy of the workspace, so that
//! the job is still there to be done after the run's own changes have been applied.

use std::{
    collections::BTreeMap,
    io::{self, Write},
    path::{Component, Path},
};

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use serde::{Deserialize, Serialize};

use crate::{protocol::Binary, recording::Recording, secrets::Secrets, workspace::copies::CopyStore};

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
    /// `store` is that of the engine that made the run. Known secrets are redacted, and a binary file with one is left out.
    pub fn of_run(recording: &Recording, store: &CopyStore, workspace: &Path, secrets: &Secrets) -> io::Result<Self> {
        let (writes, mut files) = (recording.file_writes().map_err(io::Error::other)?, BTreeMap::new());
        for (path, before) in store.files_before(workspace, &writes)? {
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
