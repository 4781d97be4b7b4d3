//! How many calls one server is sent at once, and in a minute.

use std::{collections::VecDeque, time::Duration};

use tokio::{
    sync::{Mutex, Semaphore, SemaphorePermit},
    time::{Instant, sleep_until},
};

use crate::config::ServerConfig;

const MINUTE: Duration = Duration::from_secs(60);

pub struct CallLimiter {
    at_once: Option<Semaphore>,
    per_minute: Option<usize>,
    /// When the latest `per_minute` calls were let through.
    admitted: Mutex<VecDeque<Instant>>,
}

impl CallLimiter {
    pub fn new(config: &ServerConfig) -> Self {
        Self {
            at_once: config.max_concurrency.map(|most| Semaphore::new(most.get().into())),
            per_minute: config.calls_per_minute.map(|most| most.get().into()),
            admitted: Mutex::default(),
        }
    }

    /// First come, first served. The permit is held until the call ends.
    pub async fn admit(&self) -> Option<SemaphorePermit<'_>> {
        let permit = match &self.at_once {
            Some(at_once) => at_once.acquire().await.ok(),
            None => None,
        };
        if let Some(most) = self.per_minute {
            let mut admitted = self.admitted.lock().await;
            if admitted.len() == most {
                sleep_until(admitted[0] + MINUTE).await;
                admitted.pop_front();
            }
            admitted.push_back(Instant::now());
        }
        permit
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn no_minute_holds_more_calls_than_allowed() {
        let limits = CallLimiter::new(&ServerConfig { calls_per_minute: 2.try_into().ok(), ..Default::default() });
        let (start, mut seconds) = (Instant::now(), Vec::new());
        for _ in 0..5 {
            drop(limits.admit().await);
            seconds.push(start.elapsed().as_secs());
        }
        assert_eq!(seconds, [0, 0, 60, 60, 120]);
    }
}
