//! Confinement on macOS: `sandbox-exec` applies a Seatbelt profile, and then becomes the command.

use std::{
    ffi::CStr,
    io,
    net::SocketAddr,
    path::Path,
    process::{Command, Stdio},
    sync::LazyLock,
};

use super::seatbelt::Profile;
use crate::system::{FileCall, FileCheck, FolderView, NetworkAccess, SandboxPolicy};

/// Never looked up on `PATH`, where a command may have put another program of this name.
const SANDBOX_EXEC: &str = "/usr/bin/sandbox-exec";

/// Why commands cannot be confined. The first call starts a process to find out.
pub fn check_sandbox(_: &NetworkAccess) -> Result<(), String> {
    // It fails within another sandbox, and on a version of macOS that does not know one of the rules.
    static TRIAL: LazyLock<Result<(), String>> = LazyLock::new(|| {
        let readable = super::SYSTEM_FOLDERS.split(' ').filter_map(|path| Path::new(path).canonicalize().ok());
        let policy = SandboxPolicy { readable: readable.collect(), ..SandboxPolicy::default() };
        let mut command = wrap(&Command::new("/usr/bin/true"), &policy);
        let output = command.env_clear().current_dir("/").stdin(Stdio::null()).output();
        let output = output.map_err(|error| format!("{SANDBOX_EXEC} cannot be started: {error}"))?;
        if output.status.success() {
            return Ok(());
        }
        let errors = crate::protocol::summary_line(&String::from_utf8_lossy(&output.stderr), 300);
        Err(format!("{SANDBOX_EXEC} failed ({}): {errors}", output.status))
    });
    TRIAL.clone()
}

/// Replaces `command`, and keeps only its program and arguments.
pub fn confine(
    command: &mut Command,
    policy: &SandboxPolicy,
    _temporary: &Path,
    check: Option<FileCheck>,
) -> io::Result<Option<Supervisor>> {
    if !policy.allow_unconfined || check_sandbox(&policy.network).is_ok() {
        *command = wrap(command, policy);
    }
    Ok(check.map(Supervisor))
}

fn wrap(command: &Command, policy: &SandboxPolicy) -> Command {
    let mut wrapped = Command::new(SANDBOX_EXEC);
    wrapped.args(Profile::new(policy).into_arguments()).arg("--").arg(command.get_program()).args(command.get_args());
    wrapped
}

/// Has the self-test's script, which runs its arguments, try to connect to `address`.
pub fn add_connection_attempt(command: &mut Command, address: SocketAddr) {
    command.args(["/bin/bash", "-c", &format!("true </dev/tcp/{}/{}", address.ip(), address.port())]);
}

pub fn supports_mount_masks() -> bool {
    false
}

/// A Seatbelt rule can make an exception within a folder.
pub fn can_guard_paths() -> bool {
    true
}

pub fn confines_signals() -> bool {
    true
}

pub fn reports_file_calls() -> bool {
    false
}

/// Tells the check that it will not see what the command does.
pub struct Supervisor(FileCheck);

impl Supervisor {
    pub fn start(self) -> io::Result<()> {
        (self.0)(0, FileCall::Unknown);
        Ok(())
    }
}

/// macOS has one loopback interface for all programs, so none can be made.
#[derive(Debug)]
pub struct Loopback;

impl Loopback {
    pub fn create(_: Option<&FolderView>) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

/// macOS has no private mounts, so none can be made.
pub struct MountedView {
    pub view: FolderView,
}

impl MountedView {
    pub fn overlay(_: &Path, _: &'static CStr, _: &Path) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn create_whiteout(_: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn bind(_: &Path, _: &Path) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn forget_entries(&self) -> io::Result<()> {
        Ok(())
    }
}
