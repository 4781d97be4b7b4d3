//! A confined program while it runs, the limits on its process group, and how it ends.

use std::{fmt, os::unix::process::ExitStatusExt, process::ExitStatus, sync::Arc, time::Duration};

use rustix::process::Pid;
use tempfile::TempDir;
use tokio::{net::unix::pipe, time::timeout};
use tokio_util::sync::CancellationToken;

use super::{ProcessGroup, ProcessOutput, ResourceLimits, output::MAX_OUTPUT_BYTES};
use crate::system;

/// How long to wait for the output of processes that were just killed.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(2);
const LIMIT_CHECK_INTERVAL: Duration = Duration::from_millis(200);

/// Dropping it kills the program and all that it started.
pub struct SandboxedProcess {
    pub(super) group: ProcessGroup,
    pub(super) pipe: pipe::Receiver,
    pub output: ProcessOutput,
    /// The folders to remove once it has ended.
    pub(super) scratch: Vec<Arc<TempDir>>,
    pub(super) limits: Option<ResourceLimits>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ProcessExit {
    Exited(ExitStatus),
    TimedOut(Duration),
    OutputLimit,
    ProcessLimit(u32),
    /// In MiB.
    MemoryLimit(u64),
    Stopped,
}

impl SandboxedProcess {
    /// Runs it to its end, and then kills whatever it left running.
    pub async fn finish(self, limit: Option<Duration>, stop: &CancellationToken) -> ProcessExit {
        let Self { mut group, pipe, output, scratch, limits } = self;
        let exceeded = limit_exceeded(limits, group.id);
        let mut reading = tokio::spawn(output.clone().fill(pipe));
        let over_limit = output.over_limit.clone();
        let exit = tokio::select! {
            biased;
            () = over_limit.cancelled() => ProcessExit::OutputLimit,
            status = group.child.wait() => status.map_or(ProcessExit::Stopped, ProcessExit::Exited),
            exit = exceeded => exit,
            () = stop.cancelled() => ProcessExit::Stopped,
            () = tokio::time::sleep(limit.unwrap_or_default()), if limit.is_some() => {
                ProcessExit::TimedOut(limit.unwrap_or_default())
            }
        };
        drop(group);
        // The pipe closes when the last process is gone, unless an unconfined one has left the group.
        if timeout(DRAIN_TIMEOUT, &mut reading).await.is_err() {
            reading.abort();
        }
        _ = tokio::task::spawn_blocking(|| drop(scratch)).await;
        exit
    }
}

/// Resolves when the group has passed a limit.
///
/// The kernel's own limits do not fit: `RLIMIT_NPROC` does not bind root, and `RLIMIT_AS` counts one process at a time
/// and stops runtimes that only reserve addresses. So the group is measured while it runs.
async fn limit_exceeded(limits: Option<ResourceLimits>, group: Pid) -> ProcessExit {
    let Some(limits) = limits else { return std::future::pending().await };
    loop {
        tokio::time::sleep(LIMIT_CHECK_INTERVAL).await;
        if let Ok(Some(exit)) = tokio::task::spawn_blocking(move || check_limits(limits, group)).await {
            return exit;
        }
    }
}

fn check_limits(limits: ResourceLimits, group: Pid) -> Option<ProcessExit> {
    let mut members = system::group_members(group);
    // The leader is our watchdog.
    members.retain(|pid| *pid != group);
    if members.len() > limits.processes as usize {
        return Some(ProcessExit::ProcessLimit(limits.processes));
    }
    let limit = match limits.memory_mib {
        Some(mib) => u64::from(mib) << 20,
        None => system::total_memory()? / 4 * 3,
    };
    system::memory_exceeds(&members, limit).then_some(ProcessExit::MemoryLimit(limit >> 20))
}

impl ProcessExit {
    pub fn code(self) -> Option<i32> {
        if let Self::Exited(status) = self { status.code() } else { None }
    }
}

impl fmt::Display for ProcessExit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Exited(status) => match status.code() {
                Some(code) => write!(f, "exit code {code}"),
                None => write!(f, "killed by signal {}", status.signal().unwrap_or_default()),
            },
            Self::TimedOut(limit) => write!(f, "stopped at the time limit of {} s", limit.as_secs_f64()),
            Self::OutputLimit => write!(f, "stopped after {} MiB of output", MAX_OUTPUT_BYTES >> 20),
            Self::ProcessLimit(limit) => write!(f, "stopped at the limit of {limit} processes (`shell.max_processes`)"),
            Self::MemoryLimit(mib) => write!(f, "stopped at the memory limit of {mib} MiB (`shell.max_memory_mib`)"),
            Self::Stopped => f.write_str("stopped"),
        }
    }
}
