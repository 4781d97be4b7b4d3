//! A worker's right to start a call. It lapses unless the engine renews it, since the engine may give the call to another.

use std::time::{Duration, Instant, SystemTime};

use tokio::sync::watch;

/// It uses two clocks, because one can be set back, and the other stands still while a machine sleeps.
#[derive(Debug, Clone, Copy)]
pub struct LeaseExpiry(Instant, SystemTime);

impl LeaseExpiry {
    pub fn after(time: Duration) -> Self {
        Self(Instant::now() + time, SystemTime::now() + time)
    }

    pub fn is_in_future(self) -> bool {
        Instant::now() < self.0 && SystemTime::now() < self.1
    }
}

/// The default is the engine's own, which never lapses.
#[derive(Debug, Clone, Default)]
pub struct WorkerLease(Option<watch::Receiver<Option<LeaseExpiry>>>);

impl WorkerLease {
    /// It is void once `renewals` is closed on `None`.
    pub fn renewed_by(renewals: watch::Receiver<Option<LeaseExpiry>>) -> Self {
        Self(Some(renewals))
    }

    /// While it has lapsed, waits to learn whether it is renewed or void.
    pub(super) async fn is_valid(&mut self) -> bool {
        let Some(renewals) = &mut self.0 else { return true };
        renewals.wait_for(|expiry| expiry.is_some_and(LeaseExpiry::is_in_future)).await.is_ok()
    }
}
