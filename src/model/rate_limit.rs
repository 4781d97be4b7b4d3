//! Holds requests to a model within its `max_concurrency`, its rate limits and the waits that it asks for.

use std::{
    num::NonZeroU32,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::{Instant, sleep_until},
};

use crate::config::ModelConfig;

const DEFAULT_CONCURRENCY: usize = 16;
const MINUTE: Duration = Duration::from_secs(60);

pub struct ModelRateLimiter {
    slots: Semaphore,
    /// Requests wait here in order, so one that is dropped has reserved nothing.
    queue: tokio::sync::Mutex<()>,
    next: Mutex<NextAllowed>,
    per_request: Duration,
    tokens_per_minute: Option<NonZeroU32>,
}

/// When each limit next lets a request go.
struct NextAllowed {
    request: Instant,
    tokens: Instant,
}

impl ModelRateLimiter {
    pub fn new(config: &ModelConfig) -> Self {
        Self {
            slots: Semaphore::new(config.max_concurrency.map_or(DEFAULT_CONCURRENCY, |most| most.get() as usize)),
            queue: tokio::sync::Mutex::default(),
            next: Mutex::new(NextAllowed { request: Instant::now(), tokens: Instant::now() }),
            per_request: config.requests_per_minute.map_or(Duration::ZERO, |most| MINUTE / most.get()),
            tokens_per_minute: config.tokens_per_minute,
        }
    }

    /// Waits until a request of about `tokens` may be sent. It counts as in flight while the result lives.
    pub async fn acquire(&self, tokens: u64) -> Option<SemaphorePermit<'_>> {
        let slot = self.slots.acquire().await.ok();
        let _first_in_line = self.queue.lock().await;
        while let Some(due) = self.due() {
            sleep_until(due).await;
        }
        self.pause_for(self.per_request);
        self.charge(tokens);
        slot
    }

    /// Lets no request go for a while.
    pub fn pause_for(&self, wait: Duration) {
        let mut next = self.next();
        next.request = next.request.max(Instant::now() + wait);
    }

    pub fn charge(&self, tokens: u64) {
        if let Some(most) = self.tokens_per_minute {
            // Capped, so that one absurd count from a server cannot shut the model for good.
            let minutes = (tokens as f64 / f64::from(most.get())).min(60.0);
            let mut next = self.next();
            next.tokens = next.tokens.max(Instant::now()) + MINUTE.mul_f64(minutes);
        }
    }

    fn due(&self) -> Option<Instant> {
        let next = self.next();
        Some(next.request.max(next.tokens)).filter(|due| *due > Instant::now())
    }

    fn next(&self) -> MutexGuard<'_, NextAllowed> {
        self.next.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
