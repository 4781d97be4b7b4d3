//! What the commands of one task share: a loopback network, a package cache and the user's Git settings.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use tempfile::TempDir;

use super::git;
use crate::sandbox::{Loopback, NetworkAccess, SandboxPolicy, create_package_cache};

/// Each part is made when a command first needs it.
#[derive(Default)]
pub struct TaskEnvironment {
    loopback: OnceLock<Option<Arc<Loopback>>>,
    package_cache: OnceLock<Option<TempDir>>,
    git_files: OnceLock<Vec<(PathBuf, Vec<u8>)>>,
}

impl TaskEnvironment {
    /// A read-only command shares only the settings, since it could have a server of the task write for it.
    pub fn apply_to(&self, root: &Path, read_only: bool, policy: &mut SandboxPolicy) {
        policy.home_files.extend(self.git_files.get_or_init(|| git::user_files(root)).clone());
        if read_only {
            return;
        }
        if policy.network == NetworkAccess::None {
            policy.loopback =
                self.loopback.get_or_init(|| Loopback::create(policy.view.as_ref()).ok().map(Arc::new)).clone();
        }
        let cache = self.package_cache.get_or_init(|| create_package_cache().ok());
        policy.package_cache = cache.as_ref().and_then(|cache| cache.path().canonicalize().ok());
    }
}

impl Drop for TaskEnvironment {
    /// A cache can be large, and a task ends on the engine's thread.
    fn drop(&mut self) {
        if let Some(cache) = self.package_cache.take().flatten()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn_blocking(move || drop(cache));
        }
    }
}
