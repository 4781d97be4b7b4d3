//! Runs Git for private copies: to learn which ignored files it tracks, and to commit on a new branch.

use std::{
    ffi::OsStr,
    fs::File,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use crate::sandbox::path_outside;

/// It runs outside the sandbox, so it starts no hook and no program from the workspace.
pub fn git(workspace: &Path) -> Command {
    let mut command = Command::new("git");
    command
        .current_dir(workspace)
        .env("PATH", path_outside(workspace))
        .env("GIT_NO_LAZY_FETCH", "1")
        .stdin(Stdio::null());
    command.args(["-c", "core.fsmonitor=false", "-c", "core.hooksPath=/dev/null"]);
    command
}

fn run(command: &mut Command) -> Result<String, String> {
    let output = command.output().map_err(|error| format!("git cannot be started: {error}"))?;
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).trim().into());
    }
    Ok(String::from_utf8_lossy(&output.stdout).trim_end_matches('\n').into())
}

/// The files that were added with `git add --force`, or before a rule ignored them.
pub fn tracked_but_ignored(workspace: &Path) -> Vec<PathBuf> {
    let listed = git(workspace).args(["ls-files", "-z", "--cached", "--ignored", "--exclude-standard"]).output();
    let listed = listed.map(|output| output.stdout).unwrap_or_default();
    listed.split(|byte| *byte == 0).filter(|path| !path.is_empty()).map(|path| OsStr::from_bytes(path).into()).collect()
}

/// Commits `patch` on top of `HEAD` as a new branch, and leaves the index and the working tree alone.
pub fn commit_to_branch(workspace: &Path, patch: &str, branch: &str, message: &str) -> Result<(), String> {
    let scratch = tempfile::tempdir().map_err(|error| error.to_string())?;
    let patch_file = scratch.path().join("patch");
    let input = std::fs::write(&patch_file, patch).and_then(|()| File::open(&patch_file));
    let top = PathBuf::from(run(git(workspace).args(["rev-parse", "--show-toplevel"]))?);
    let folder = run(git(workspace).args(["rev-parse", "--show-prefix"]))?;
    let with_index = || {
        let mut command = git(workspace);
        command.current_dir(&top).env("GIT_INDEX_FILE", scratch.path().join("index"));
        command
    };
    run(with_index().args(["read-tree", "HEAD"]))?;
    let mut apply = with_index();
    apply.args(["apply", "--cached", "--whitespace=nowarn", &format!("--directory={folder}")]);
    run(apply.stdin(input.map_err(|error| error.to_string())?)).map_err(|error| {
        format!("the changes do not apply to HEAD, perhaps for edits that are not committed: {error}")
    })?;
    let tree = run(with_index().arg("write-tree"))?;
    let commit = run(git(workspace).args(["commit-tree", &tree, "-p", "HEAD", "-m", message]))?;
    run(git(workspace).args(["branch", "--", branch, &commit])).map(drop)
}
