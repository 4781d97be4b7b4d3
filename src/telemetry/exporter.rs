//! Delivery to a collector or a webhook: a bounded queue, retries, and a count of what was lost.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use backon::{BackoffBuilder, ExponentialBuilder};
use bytes::Bytes;
use reqwest::{header::HeaderMap, redirect::Policy};
use tokio::sync::{OnceCell, mpsc};
use url::Url;

use super::monitor::MonitorContext;
use crate::{outbound, protocol::summary_line};

const MAX_RETRIES: usize = 10;
const MIN_RETRY_DELAY: Duration = Duration::from_millis(500);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(60);
const MAX_RESPONSE_BYTES: usize = 64 << 10;

/// What has become of the items for one destination.
pub struct DeliveryStats {
    /// Such as `traces` or `webhook 1`.
    pub name: String,
    /// All of its URL that may be shown.
    origin: String,
    queued: AtomicU64,
    pub delivered: AtomicU64,
    pub dropped: AtomicU64,
    /// A failure has been reported, and delivery has not caught up since.
    failing: AtomicBool,
    context: MonitorContext,
}

impl DeliveryStats {
    fn report_failure(&self, cause: &str) {
        if !self.failing.swap(true, Relaxed) {
            self.context.notice(format!("Cannot deliver to {} ({}): {cause}.", self.name, self.origin));
        }
    }

    fn record_delivered(&self, items: u64) {
        let settled = self.delivered.fetch_add(items, Relaxed) + items + self.dropped.load(Relaxed);
        if settled == self.queued.load(Relaxed) && self.failing.swap(false, Relaxed) {
            let dropped = self.dropped.load(Relaxed);
            self.context.notice(format!("Delivery to {} works again; {dropped} item(s) dropped so far.", self.name));
        }
    }

    /// Reports how many items never arrived.
    pub fn report_lost(&self) {
        let lost = self.queued.load(Relaxed) - self.delivered.load(Relaxed);
        if lost > 0 {
            self.context.notice(format!("{lost} item(s) were not delivered to {} ({}).", self.name, self.origin));
        }
    }
}

pub struct ExportQueue<T> {
    items: mpsc::Sender<T>,
    pub stats: Arc<DeliveryStats>,
}

impl<T> ExportQueue<T> {
    /// Never waits.
    pub fn push(&self, item: T) {
        self.stats.queued.fetch_add(1, Relaxed);
        if self.items.try_send(item).is_err() {
            self.stats.dropped.fetch_add(1, Relaxed);
            self.stats.report_failure("it is too slow, and its queue is full");
        }
    }
}

pub enum DeliveryError {
    /// With the wait that the other side asked for.
    Transient(String, Option<Duration>),
    Permanent(String),
    /// It took the request, and refused this many of its items.
    Partial(String, u64),
}

pub struct ExportTarget {
    pub name: String,
    pub url: Url,
    pub headers: HeaderMap,
    pub timeout: Duration,
    pub queue_size: usize,
    /// OTLP forbids a retry after any server error but 502, 503 and 504.
    pub is_otlp: bool,
}

pub struct Exporter {
    target: ExportTarget,
    client: OnceCell<reqwest::Client>,
    stats: Arc<DeliveryStats>,
}

impl Exporter {
    pub fn open<T>(to: ExportTarget, context: &MonitorContext) -> (ExportQueue<T>, mpsc::Receiver<T>, Self) {
        let stats = Arc::new(DeliveryStats {
            name: to.name.clone(),
            origin: to.url.origin().ascii_serialization(),
            queued: 0.into(),
            delivered: 0.into(),
            dropped: 0.into(),
            failing: false.into(),
            context: context.clone(),
        });
        let (items, receiver) = mpsc::channel(to.queue_size);
        (ExportQueue { items, stats: stats.clone() }, receiver, Self { target: to, client: OnceCell::new(), stats })
    }

    /// `check` reads the body of a 2xx answer, in which both OTLP and WeCom can still refuse.
    pub async fn deliver(&self, body: Vec<u8>, items: u64, check: impl Fn(&[u8]) -> Result<(), DeliveryError>) {
        let (body, closing) = (Bytes::from(body), &self.stats.context.closing);
        let backoff = ExponentialBuilder::new().with_min_delay(MIN_RETRY_DELAY).with_max_delay(MAX_RETRY_DELAY);
        let mut waits = backoff.with_max_times(MAX_RETRIES).with_jitter().build();
        let mut last_chance = false;
        let (cause, lost) = loop {
            match self.post(body.clone()).await.and_then(|answer| check(&answer)) {
                Ok(()) => return self.stats.record_delivered(items),
                Err(DeliveryError::Permanent(cause)) => break (cause, items),
                Err(DeliveryError::Partial(cause, refused)) => break (cause, refused.min(items)),
                Err(DeliveryError::Transient(cause, asked)) => {
                    let Some(wait) = waits.next().filter(|_| !last_chance) else { break (cause, items) };
                    self.stats.report_failure(&cause);
                    let wait = asked.map_or(wait, |asked| asked.min(MAX_RETRY_DELAY));
                    // An exit cuts our own wait short, but not one that was asked for.
                    tokio::select! {
                        () = tokio::time::sleep(wait) => {}
                        () = closing.cancelled(), if asked.is_none() => last_chance = true,
                    }
                }
            }
        };
        self.stats.delivered.fetch_add(items - lost, Relaxed);
        self.stats.dropped.fetch_add(lost, Relaxed);
        self.stats.report_failure(&cause);
    }

    async fn post(&self, body: Bytes) -> Result<Vec<u8>, DeliveryError> {
        let ExportTarget { url, headers, timeout, is_otlp, .. } = &self.target;
        // A redirect would turn the POST into a GET, whose success means nothing.
        let client =
            self.client.get_or_try_init(|| outbound::client_with(url, |client| client.redirect(Policy::none())));
        let request = client.await.map_err(DeliveryError::Permanent)?.post(url.clone()).headers(headers.clone());
        let lost = |error: reqwest::Error| DeliveryError::Transient(outbound::root_cause(&error.without_url()), None);
        let mut response = request.timeout(*timeout).body(body).send().await.map_err(lost)?;
        let (status, mut answer) = (response.status(), Vec::new());
        while answer.len() < MAX_RESPONSE_BYTES
            && let Ok(Some(piece)) = response.chunk().await
        {
            answer.extend_from_slice(&piece);
        }
        if status.is_success() {
            return Ok(answer);
        }
        let mut cause = format!("it answers HTTP {status}");
        // Slack gives its reason as the body. A web server's error page may repeat the path, which is a webhook's key.
        let reason = str::from_utf8(&answer).unwrap_or_default().trim();
        if !reason.is_empty() && !reason.contains('/') {
            cause += &format!(", {}", summary_line(&self.stats.context.secrets.redact(reason), 200));
        }
        if matches!(status.as_u16(), 429 | 502..=504) || (!is_otlp && matches!(status.as_u16(), 408 | 500..600)) {
            return Err(DeliveryError::Transient(cause, outbound::retry_after(response.headers())));
        }
        Err(DeliveryError::Permanent(cause))
    }
}
