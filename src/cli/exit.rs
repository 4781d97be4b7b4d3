//! How a command ends: its exit code, and the signals that stop it.

use std::process::ExitCode;

use futures_util::future::select_all;
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::output;
use crate::protocol::EngineError;

/// When a command covers several runs, it exits with the greatest value.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum CliExit {
    Done,
    Failed,
    Parked,
    BadUsage,
    Signal(u8),
}

impl From<CliExit> for ExitCode {
    fn from(exit: CliExit) -> Self {
        Self::from(match exit {
            CliExit::Done => 0,
            CliExit::Failed => 1,
            CliExit::BadUsage => 2,
            CliExit::Parked => 3,
            CliExit::Signal(number) => 128 + number,
        })
    }
}

/// Prints why a command could not do its work.
pub fn report_error(error: EngineError) -> CliExit {
    output::eprintln(&format!("error: {error}"));
    if matches!(error, EngineError::Invalid(_) | EngineError::StaleClusterFile { has_errors: true, .. }) {
        CliExit::BadUsage
    } else {
        CliExit::Failed
    }
}

/// The signals that end a command: it saves, cancels nothing, and exits with 128 plus the signal's number.
pub struct ShutdownSignals(Vec<(SignalKind, Signal)>);

impl ShutdownSignals {
    pub fn catch() -> std::io::Result<Self> {
        // Caught and never read, so that a file size limit is a write error, like a full disk.
        drop(signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?);
        let kinds = [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup(), SignalKind::quit()];
        kinds.into_iter().map(|kind| Ok((kind, signal(kind)?))).collect::<Result<_, _>>().map(Self)
    }

    /// Hang-ups stay caught, so they no longer end the process.
    pub fn ignore_hang_ups(&mut self) {
        self.0.retain(|(kind, _)| *kind != SignalKind::hangup());
    }

    pub async fn next(&mut self) -> CliExit {
        let (_, index, _) = select_all(self.0.iter_mut().map(|(_, stream)| Box::pin(stream.recv()))).await;
        CliExit::Signal(self.0[index].0.as_raw_value() as u8)
    }

    /// Drops `work` if a signal comes first, and then returns that signal's exit code as the error.
    pub async fn run_until_signal<T>(&mut self, work: impl Future<Output = T>) -> Result<T, CliExit> {
        tokio::select! {
            outcome = work => Ok(outcome),
            exit = self.next() => Err(exit),
        }
    }
}
