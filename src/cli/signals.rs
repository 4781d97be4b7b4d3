//! The signals that end a command: it saves, cancels nothing, and exits with 128 plus the signal's number.

use futures_util::future::select_all;
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::CliExit;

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
}
