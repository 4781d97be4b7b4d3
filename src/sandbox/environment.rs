//! The few variables that a child inherits: enough to find programs, packages and certificates, and no keys.
//!
//! A child that runs outside the sandbox gets a `PATH` without the folders that agents can write.

use std::{
    ffi::OsString,
    path::{Component, Path, PathBuf},
};

use crate::secrets::{Secrets, is_secret_name};

/// Compared in upper case, as proxy and npm settings are spelled both ways.
const KEPT: &str = "HOME USER LOGNAME PATH SHELL TERM TMPDIR TZ LANG LANGUAGE DISPLAY WAYLAND_DISPLAY XAUTHORITY \
    HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY NODE_USE_ENV_PROXY \
    SSL_CERT_FILE SSL_CERT_DIR CURL_CA_BUNDLE REQUESTS_CA_BUNDLE NODE_EXTRA_CA_CERTS GIT_SSL_CAINFO \
    CARGO_HOME RUSTUP_HOME GOPATH GOPROXY JAVA_HOME NVM_DIR VOLTA_HOME PYENV_ROOT ASDF_DATA_DIR DOCKER_HOST";
const KEPT_PREFIXES: [&str; 8] = ["LC_", "XDG_", "NPM_CONFIG_", "COREPACK_", "UV_", "PIP_", "PIPX_", "PLAYWRIGHT_"];

fn is_kept(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    KEPT.split(' ').any(|kept| kept == name)
        || (KEPT_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) && !is_secret_name(&name))
}

/// For `Command::env_clear().envs(..)`. Passwords in proxy and mirror URLs go with it, so `secrets` learns them.
pub fn minimal_environment(secrets: &Secrets) -> Vec<(OsString, OsString)> {
    let kept: Vec<_> = std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_kept)).collect();
    for url in kept.iter().filter_map(|(_, value)| value.to_str()).filter(|value| value.contains("://")) {
        secrets.register_credentials_in(url);
    }
    kept
}

pub fn path_folders() -> Vec<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect()
}

/// The executable file that `command` names, as a path or on `PATH`.
pub fn find_program(command: &str) -> Option<PathBuf> {
    // Joining an absolute path gives that path.
    let mut candidates = path_folders().into_iter().map(|folder| folder.join(command));
    candidates.find(|path| {
        path.is_absolute() && path.is_file() && rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok()
    })
}

/// Whether `path` ends in the canonical `folder` or passes through it, where a link could send it anywhere.
pub fn passes_through(path: &Path, folder: &Path) -> bool {
    let mut real = PathBuf::new();
    for component in path.components() {
        real.push(component);
        if real.is_relative() || component == Component::ParentDir || real.is_symlink() {
            let Ok(target) = real.canonicalize() else { return false };
            real = target;
        }
        if real.starts_with(folder) {
            return true;
        }
    }
    false
}

/// Our `PATH` without its relative entries and those in `workspace`.
pub fn path_outside(workspace: &Path) -> OsString {
    let mut folders = path_folders();
    folders.retain(|folder| folder.is_absolute() && !passes_through(folder, workspace));
    join_path(folders)
}

pub fn join_path(folders: Vec<PathBuf>) -> OsString {
    // An empty `PATH` would mean the current folder.
    let joined = std::env::join_paths(folders).ok().filter(|path| !path.is_empty());
    joined.unwrap_or_else(|| "/usr/bin:/bin".into())
}

#[cfg(test)]
mod tests {
    #[test]
    fn proxies_certificates_and_mirrors_are_kept_and_keys_are_not() {
        let kept = ["PATH", "https_proxy", "NODE_EXTRA_CA_CERTS", "npm_config_registry", "UV_DEFAULT_INDEX"];
        assert_eq!(kept.map(super::is_kept), [true; 5]);
        let dropped = ["OPENAI_API_KEY", "npm_config__authToken", "UV_PUBLISH_PASSWORD", "SSH_AUTH_SOCK", ""];
        assert_eq!(dropped.map(super::is_kept), [false; 5]);
    }
}
