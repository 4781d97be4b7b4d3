//! Temporary folders that do not outlast this process, even after `kill -9`.

use std::{
    fs::Permissions,
    io,
    os::unix::{fs::PermissionsExt, process::CommandExt},
    process::{Child, Command, Stdio},
    sync::LazyLock,
};

use tempfile::TempDir;

/// It waits for its input to close. Commands that are being killed may still write, so it tries twice.
const CLEANER_SCRIPT: &str = r#"read _; rm -rf -- "$1"* || { sleep 1; rm -rf -- "$1"*; }"#;

/// The start of the names of this process's folders, and the process that removes those that are left.
static CLEANER: LazyLock<(String, io::Result<Child>)> = LazyLock::new(|| {
    let prefix = format!("flightdeck-{:012x}-", uuid::Uuid::new_v4().as_u64_pair().1 & 0xffff_ffff_ffff);
    let cleaner = std::path::absolute(std::env::temp_dir().join(&prefix)).and_then(|start| {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", CLEANER_SCRIPT, "flightdeck-cleaner"]).arg(start).current_dir("/").process_group(0);
        command.env_clear().env("PATH", "/usr/bin:/bin");
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
    });
    (prefix, cleaner)
});

/// A new folder that only this user can enter.
pub fn scratch_folder() -> io::Result<TempDir> {
    tempfile::Builder::new().prefix(&CLEANER.0).permissions(Permissions::from_mode(0o700)).tempdir()
}

/// Whether a canonical path is in one of those folders.
pub fn is_in_scratch_folder(path: &std::path::Path) -> bool {
    let name = std::env::temp_dir().canonicalize().ok().and_then(|top| path.strip_prefix(top).ok()?.iter().next());
    name.is_some_and(|name| name.as_encoded_bytes().starts_with(CLEANER.0.as_bytes()))
}
