//! Guards the files in an external agent's own folders that decide what it runs when the user starts it unconfined.
//!
//! A mount can make only an existing path read-only. So the usual ones are first created, empty. An empty file of
//! another name could take precedence over the user's settings, so those are renamed if the agent creates them.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use super::monitor::unapproved_name;

#[rustfmt::skip]
const GUARDED_NAMES: &[&str] = &[
    "settings.json", "settings.local.json", "config", "config.json", ".config.json", "config.toml", "opencode.json",
    "opencode.jsonc", "hooks.json", "trustedFolders.json", ".env", "AGENTS.md", "AGENTS.override.md", "CLAUDE.md",
    "GEMINI.md", "QWEN.md", "agent", "agents", "command", "commands", "extensions", "hooks", "local", "plugin", "plugins",
    "policies", "rules", "skill", "skills", "tool", "tools",
];

/// Drop it once the agent's process has ended.
#[derive(Default)]
pub struct SettingsGuard {
    /// The guarded paths that no mount holds in place: each is missing, or is a link to this target.
    unmounted: Vec<(PathBuf, Option<PathBuf>)>,
}

impl SettingsGuard {
    /// Returns the paths in `folder` that must be made read-only.
    pub fn add_folder(&mut self, folder: &Path) -> Vec<PathBuf> {
        let mut existing = Vec::new();
        for path in GUARDED_NAMES.iter().map(|name| folder.join(name)) {
            let link = path.read_link().ok();
            existing.extend(path.canonicalize());
            if link.is_some() || !path.exists() {
                self.unmounted.push((path, link));
            }
        }
        existing
    }
}

impl Drop for SettingsGuard {
    fn drop(&mut self) {
        for (path, link) in &self.unmounted {
            let is_same_link = link.is_some() && path.read_link().ok() == *link;
            if path.symlink_metadata().is_ok() && !is_same_link {
                let renamed = unapproved_name(path);
                match fs::rename(path, &renamed) {
                    Ok(()) => tracing::warn!(?path, ?renamed, "a settings file appeared while an external agent ran"),
                    Err(error) => tracing::error!(?path, %error, "an external agent's new settings cannot be renamed"),
                }
            }
            if let Some(target) = link {
                // This fails if the link is still there.
                _ = symlink(target, path);
            }
        }
    }
}

/// Creates each of `names` that is missing, with content that changes no setting. A folder's name ends in a slash.
pub fn create_missing(folder: &Path, names: &[&str]) -> io::Result<()> {
    for name in names {
        let path = folder.join(name);
        let content = if name.contains(".json") { "{}\n" } else { "" };
        let created = if name.ends_with('/') {
            fs::create_dir(path)
        } else {
            File::create_new(path).and_then(|mut file| file.write_all(content.as_bytes()))
        };
        match created {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
            _ => {}
        }
    }
    Ok(())
}
