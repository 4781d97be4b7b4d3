//! A confined program while it runs, and how it ends.

use std::{fmt, os::unix::process::ExitStatusExt, process::ExitStatus, sync::Arc, time::Duration};

use tempfile::TempDir;
use tokio::{net::unix::pipe, time::timeout};
use tokio_util::sync::CancellationToken;

use super::{ProcessGroup, ProcessOutput, ResourceLimits, output::MAX_OUTPUT_BYTES};

/// How long to wait for the output of processes that were just killed.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(2);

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
        let id = group.id;
        let exceeded = async {
            match limits {
                Some(limits) => limits.exceeded_by(id).await,
                None => std::future::pending().await,
            }
        };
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
