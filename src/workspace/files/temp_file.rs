//! The temporary file of an atomic write. It is recorded in the state folder, so that it is removed even after a kill.

use std::{
    ffi::OsStr,
    fs::{self, DirBuilder, File},
    io::{self, Read, Write},
    os::unix::{
        ffi::OsStrExt,
        fs::{DirBuilderExt, OpenOptionsExt},
    },
    path::{Path, PathBuf},
};

use super::root::WorkspaceRoot;

const RECORDS: &str = "drafts";

/// Dropping it removes the record, so it must outlive the temporary file.
pub struct TempFileRecord {
    pub name: String,
    record: PathBuf,
    /// Locked during the write, since an engine and its workers may share a state folder.
    _lock: File,
}

impl TempFileRecord {
    /// Chooses a name for a temporary file in `folder`, which is relative to the root.
    pub fn record(root: &WorkspaceRoot, folder: &Path) -> io::Result<Self> {
        let name = format!(".flightdeck-{:016x}.tmp", fastrand::u64(..));
        let records = root.protection.state_dir.join(RECORDS);
        match DirBuilder::new().mode(0o700).create(&records) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
            _ => {}
        }
        let record = records.join(&name);
        let mut file = File::options().write(true).create_new(true).mode(0o600).open(&record)?;
        file.lock()?;
        file.write_all(&[root.path.as_os_str().as_bytes(), folder.as_os_str().as_bytes()].join(&0))?;
        Ok(Self { name, record, _lock: file })
    }
}

impl Drop for TempFileRecord {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.record);
    }
}

/// Removes the temporary files of writes whose process was killed.
pub fn remove_left_over(root: &WorkspaceRoot) {
    for record in fs::read_dir(root.protection.state_dir.join(RECORDS)).into_iter().flatten().flatten() {
        let (Ok(mut file), mut content) = (File::open(record.path()), Vec::new()) else { continue };
        if file.try_lock().is_err() || file.read_to_end(&mut content).is_err() {
            continue;
        }
        if let Some(end) = memchr::memchr(0, &content) {
            let [old_root, folder] = [&content[..end], &content[end + 1..]].map(OsStr::from_bytes);
            // The write may have been under a run's own root, or the workspace may have moved since.
            for top in [Path::new(old_root), &root.path] {
                _ = fs::remove_file(top.join(folder).join(record.file_name()));
            }
        }
        _ = fs::remove_file(record.path());
    }
}
