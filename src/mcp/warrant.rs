//! A worker's right to start a call. It lapses unless the engine renews it, since the engine may give the call to another.

use std::time::{Duration, Instant, SystemTime};

use tokio::sync::watch;

/// By two clocks: one can be set back, and the other stands still while a machine sleeps.
#[derive(Debug, Clone, Copy)]
pub struct Expiry(Instant, SystemTime);

impl Expiry {
    pub fn after(time: Duration) -> Self {
        Self(Instant::now() + time, SystemTime::now() + time)
    }

    pub fn is_ahead(self) -> bool {
        Instant::now() < self.0 && SystemTime::now() < self.1
    }
}

/// The default is the engine's own, which never lapses.
#[derive(Debug, Clone, Default)]
pub struct Warrant(Option<watch::Receiver<Option<Expiry>>>);

impl Warrant {
    /// It is void once `renewals` is closed on `None`.
    pub fn renewed_by(renewals: watch::Receiver<Option<Expiry>>) -> Self {
        Self(Some(renewals))
    }

    /// While it has lapsed, waits to learn whether it is renewed or void.
    pub(super) async fn holds(&mut self) -> bool {
        let Some(renewals) = &mut self.0 else { return true };
        renewals.wait_for(|expiry| expiry.is_some_and(Expiry::is_ahead)).await.is_ok()
    }
}
