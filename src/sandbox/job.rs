//! A confined program while it runs, and how it ends.

use std::{fmt, os::unix::process::ExitStatusExt, process::ExitStatus, time::Duration};

use tempfile::TempDir;
use tokio::{net::unix::pipe, time::timeout};
use tokio_util::sync::CancellationToken;

use super::{Group, Output, output::FLOOD_BYTES};

/// How long to wait for the output of processes that were just killed.
const LAST_OUTPUT: Duration = Duration::from_secs(2);

/// Dropping it kills the program and all that it started.
pub struct Job {
    pub(super) group: Group,
    pub(super) pipe: pipe::Receiver,
    pub output: Output,
    pub(super) scratch: TempDir,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Ending {
    Exited(ExitStatus),
    TimedOut(Duration),
    Flooded,
    Stopped,
}

impl Job {
    /// Runs it to its end, and then kills whatever it left running.
    pub async fn finish(self, limit: Option<Duration>, stop: &CancellationToken) -> Ending {
        let Self { mut group, pipe, output, scratch } = self;
        let mut reading = tokio::spawn(output.clone().fill(pipe));
        let flooded = output.flooded.clone();
        let ending = tokio::select! {
            biased;
            () = flooded.cancelled() => Ending::Flooded,
            status = group.child.wait() => status.map_or(Ending::Stopped, Ending::Exited),
            () = stop.cancelled() => Ending::Stopped,
            () = tokio::time::sleep(limit.unwrap_or_default()), if limit.is_some() => {
                Ending::TimedOut(limit.unwrap_or_default())
            }
        };
        drop(group);
        // The pipe closes when the last process is gone, unless an unconfined one has left the group.
        if timeout(LAST_OUTPUT, &mut reading).await.is_err() {
            reading.abort();
        }
        _ = tokio::task::spawn_blocking(|| drop(scratch)).await;
        ending
    }
}

impl Ending {
    pub fn code(self) -> Option<i32> {
        if let Self::Exited(status) = self { status.code() } else { None }
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Exited(status) => match status.code() {
                Some(code) => write!(f, "exit code {code}"),
                None => write!(f, "killed by signal {}", status.signal().unwrap_or_default()),
            },
            Self::TimedOut(limit) => write!(f, "stopped at the time limit of {} s", limit.as_secs_f64()),
            Self::Flooded => write!(f, "stopped after {} MiB of output", FLOOD_BYTES >> 20),
            Self::Stopped => f.write_str("stopped"),
        }
    }
}
