//! Keeps requests to a model within its `max_concurrency`, its rate limits and the waits that it asks for.

use std::{num::NonZeroU32, sync::Mutex, time::Duration};

use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::{Instant, sleep_until},
};

use crate::{config::ModelConfig, protocol::locked};

const DEFAULT_CONCURRENCY: usize = 16;

pub struct ModelRateLimiter {
    slots: Semaphore,
    /// Requests wait here in order, so one that is dropped has reserved nothing.
    queue: tokio::sync::Mutex<()>,
    requests_per_minute: Option<NonZeroU32>,
    /// `governor` cannot keep this limit: a reply's tokens are known only afterwards, and may exceed the quota.
    tokens_per_minute: Option<NonZeroU32>,
    next: Mutex<NextAllowed>,
}

/// The times before which no request may be sent.
struct NextAllowed {
    after_pause: Instant,
    after_tokens: Instant,
}

impl ModelRateLimiter {
    pub fn new(config: &ModelConfig) -> Self {
        Self {
            slots: Semaphore::new(config.max_concurrency.map_or(DEFAULT_CONCURRENCY, |max| max.get() as usize)),
            queue: tokio::sync::Mutex::default(),
            requests_per_minute: config.requests_per_minute,
            tokens_per_minute: config.tokens_per_minute,
            next: Mutex::new(NextAllowed { after_pause: Instant::now(), after_tokens: Instant::now() }),
        }
    }

    /// Waits until a request of about `tokens` may be sent. It counts as in flight until the permit is dropped.
    pub async fn acquire(&self, tokens: u64) -> Option<SemaphorePermit<'_>> {
        let slot = self.slots.acquire().await.ok();
        let _first_in_queue = self.queue.lock().await;
        while let Some(time) = self.blocked_until() {
            sleep_until(time).await;
        }
        if let Some(max) = self.requests_per_minute {
            self.pause_for(Duration::from_secs(60) / max.get());
        }
        self.charge(tokens);
        slot
    }

    pub fn pause_for(&self, wait: Duration) {
        let mut next = locked(&self.next);
        next.after_pause = next.after_pause.max(Instant::now() + wait);
    }

    pub fn charge(&self, tokens: u64) {
        if let Some(max) = self.tokens_per_minute {
            // The cap keeps one absurd count from a server from blocking the model for good.
            let minutes = (tokens as f64 / f64::from(max.get())).min(60.0);
            let mut next = locked(&self.next);
            next.after_tokens = next.after_tokens.max(Instant::now()) + Duration::from_secs_f64(60.0 * minutes);
        }
    }

    fn blocked_until(&self) -> Option<Instant> {
        let next = locked(&self.next);
        let time = next.after_pause.max(next.after_tokens);
        (time > Instant::now()).then_some(time)
    }
}
