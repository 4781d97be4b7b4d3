//! What the user has agreed to for one cluster file, kept in the user's own data folder.

use std::{
    collections::BTreeSet,
    fs::Permissions,
    io,
    os::unix::{ffi::OsStrExt, fs::PermissionsExt},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::ClusterAccess;
use crate::{
    config::Cluster,
    journal::FileIdentity,
    protocol::{Hash, if_found},
    secrets::Secrets,
};

#[derive(Default, Serialize, Deserialize)]
pub struct TrustRecord {
    /// The id of every item that was ever agreed to, so that going back to an older file does not ask.
    agreed: BTreeSet<String>,
    /// The cluster file as `init` wrote it. Its variables may not have been set at the time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    written_by_init: Option<String>,
    /// The folder that held the file. Another project at the same path has other programs behind the same commands.
    folder: Option<FileIdentity>,
}

/// Where the records are. `None` if the user has no home folder.
pub fn folder() -> Option<PathBuf> {
    let data = directories::ProjectDirs::from("", "", "flightdeck")?.data_dir().to_owned();
    Some(data.canonicalize().unwrap_or(data).join("trust"))
}

fn path_for(cluster_file: &Path) -> io::Result<PathBuf> {
    let folder = folder().ok_or_else(|| io::Error::other("there is no home folder"))?;
    Ok(folder.join(format!("{}.json", Hash::of(cluster_file.as_os_str().as_bytes()))))
}

impl TrustRecord {
    pub fn for_init(text: &str) -> Self {
        Self { written_by_init: Some(text.into()), ..Self::default() }
    }

    /// By the file's canonical path. A record that cannot be read trusts nothing.
    pub fn read(cluster_file: &Path) -> Option<Self> {
        let record: Self = serde_json::from_slice(&std::fs::read(path_for(cluster_file).ok()?).ok()?).ok()?;
        (record.folder == FileIdentity::read_with_birth(cluster_file.parent()?)).then_some(record)
    }

    pub fn agree_to(&mut self, access: &ClusterAccess) {
        self.agreed.extend(access.ids());
    }

    /// Leaves in `access` only what the user has yet to agree to.
    pub fn remove_agreed(&self, access: &mut ClusterAccess, cluster_file: &Path) {
        access.keep_new(&self.agreed);
        if let Some(text) = &self.written_by_init
            && !access.is_empty()
        {
            let secrets = Secrets::default();
            if let Some(written) = Cluster::from_text_alone(cluster_file, text, &secrets) {
                access.keep_new(&ClusterAccess::without_paths(&written, &secrets).ids());
            }
        }
    }

    pub fn save(mut self, cluster_file: &Path) -> io::Result<()> {
        self.folder = cluster_file.parent().and_then(FileIdentity::read_with_birth);
        let path = path_for(cluster_file)?;
        let folder = path.with_file_name("");
        crate::journal::create_private_folder(&folder)?;
        std::fs::set_permissions(&folder, Permissions::from_mode(0o700))?;
        crate::journal::write_private_file(&path, &serde_json::to_vec(&self)?)
    }

    pub fn remove(cluster_file: &Path) -> io::Result<()> {
        if_found(std::fs::remove_file(path_for(cluster_file)?)).map(drop)
    }
}
