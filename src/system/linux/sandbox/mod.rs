//! Confinement on Linux. Landlock says which folders are within reach, mounts make the exceptions within them, and a
//! system-call filter closes what Landlock leaves open.

mod access;
mod intercept;
mod loopback;
mod mounts;
mod syscalls;
mod view;

use std::{
    io,
    net::{SocketAddr, TcpStream},
    os::unix::process::CommandExt,
    path::Path,
    process::{Command, Stdio},
    sync::LazyLock,
};

use rustix::{
    process::{Resource, Rlimit, setrlimit},
    thread::{CapabilitySet, CapabilitySets, set_capabilities},
};

pub use self::{
    access::{check_sandbox, confines_signals},
    loopback::Loopback,
    view::MountedView,
};
use self::{intercept::Supervisor, mounts::MountPlan, view::Namespaces};
use crate::system::{FileCheck, NetworkAccess, SandboxPolicy};

/// The kernel's limit counts threads too. It only slows a fork bomb until the next count of processes.
const MAX_THREADS: u64 = 8192;

/// Whether this system lets us make exceptions within a folder. The first call starts a process to find out.
pub fn supports_mount_masks() -> bool {
    // Some systems let a namespace be made and then forbid mounts in it, so only a real try tells.
    static WORKS: LazyLock<bool> = LazyLock::new(|| {
        let mounts = MountPlan::trial();
        shell_after(":", move || mounts.enter()).status().is_ok_and(|status| status.success())
    });
    *WORKS
}

/// Only a mount can make an exception within a folder.
pub fn can_guard_paths() -> bool {
    supports_mount_masks()
}

/// Whether a [`FileCheck`] hears of each use of a file.
pub fn reports_file_calls() -> bool {
    true
}

/// Has a command try to connect to `address` once it is confined. A shell may have no way to do that itself.
pub fn add_connection_attempt(command: &mut Command, address: SocketAddr) {
    before_exec(command, move || {
        _ = TcpStream::connect(address);
        Ok(())
    });
}

/// Applies every layer that this kernel has. Whether those are enough was settled by [`check_sandbox`].
pub fn confine(
    command: &mut Command,
    policy: &SandboxPolicy,
    temporary: &Path,
    check: Option<FileCheck>,
) -> io::Result<Option<Supervisor>> {
    let (mut file_filter, supervisor) = check.map(intercept::prepare).transpose()?.unzip();
    let mounts = supports_mount_masks().then(|| MountPlan::plan(policy, temporary)).transpose()?;
    let view = Namespaces::of_view(policy.view.as_ref())?;
    let mut policy = policy.clone();
    policy.readable.extend((0..policy.replaced_files.len()).map(|index| mounts::replacement_path(temporary, index)));
    policy.readable.extend(policy.replaced_folders.iter().map(|folder| folder.content.path().to_owned()));
    let mut ruleset = Some(access::ruleset(&policy).map_err(io::Error::other)?);
    let has_loopback = policy.network == NetworkAccess::None
        && mounts.is_some()
        && (policy.loopback.is_some() || loopback::is_supported());
    let shared_loopback = policy.loopback.filter(|_| has_loopback);
    let max_tasks = policy.limits.map(|limits| u64::from(limits.processes) + MAX_THREADS);
    // In a network of its own, no socket leads out.
    let sockets = if has_loopback { &NetworkAccess::Any } else { &policy.network };
    let filters = syscalls::filters(sockets, access::confines_unix_sockets()).map_err(io::Error::other)?;
    before_exec(command, move || {
        if let Some(view) = &view {
            view.enter()?;
        }
        if let Some(loopback) = &shared_loopback {
            loopback.namespaces.enter()?;
        }
        if let Some(mounts) = &mounts {
            mounts.enter()?;
            if max_tasks.is_some() {
                // It counts within the new user namespace, and fails only if the limit is lower already.
                _ = setrlimit(Resource::Nproc, Rlimit { current: max_tasks, maximum: max_tasks });
            }
        }
        if has_loopback && shared_loopback.is_none() {
            loopback::enter_new()?;
        }
        let none = CapabilitySet::empty();
        set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })?;
        // This also sets `no_new_privs`, so `exec` does not hand root its capabilities back.
        ruleset.take().ok_or(io::ErrorKind::InvalidInput)?.restrict_self().map_err(|_| io::Error::last_os_error())?;
        if let Some(filter) = &mut file_filter {
            filter.install()?;
        }
        filters.iter().try_for_each(|filter| seccompiler::apply_filter(filter).map_err(|_| io::Error::last_os_error()))
    });
    Ok(supervisor)
}

/// A shell with no variables, input or output, which runs `script` once `step` has been taken in its process.
fn shell_after(script: &str, step: impl FnMut() -> io::Result<()> + Send + Sync + 'static) -> Command {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", script]).env_clear().stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    before_exec(&mut command, step);
    command
}

#[allow(unsafe_code)]
fn before_exec(command: &mut Command, step: impl FnMut() -> io::Result<()> + Send + Sync + 'static) {
    // SAFETY: the callers' steps only make system calls, on data prepared before the fork: no allocation, no lock.
    unsafe { command.pre_exec(step) };
}
