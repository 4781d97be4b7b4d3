//! What all requests to one model share: its connections, its key, its rate limits, and what is known of its health.

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::{sync::OnceCell, time::Instant};

use super::{
    ModelError, ModelErrorKind,
    failure::{FailureClass, RequestFailure},
    rate_limit::ModelRateLimiter,
    target::RequestTarget,
    usage::{RawReply, RequestSize},
};
use crate::{
    config::ModelConfig,
    outbound,
    protocol::{Reply, escape_control_line, summary_line},
    secrets::Secrets,
};

/// Enough to ride out a server that is just starting, and few enough to report a wrong address at once.
const IF_WRONG_KEY: &str = "check the key in";
const IF_UNREACHABLE: &str = "check that the server is running, and `base_url`";
const IF_PASSING: &str = "try later, or give the model `fallbacks`";
const RETRIES_IF_NEVER_REACHED: u32 = 2;
const MAX_RETRY_AFTER: Duration = Duration::from_secs(300);
/// How long a model that is down is skipped in favour of its fallbacks.
const OUTAGE_COOLDOWN: Duration = Duration::from_secs(60);

pub struct ModelEndpoint {
    name: String,
    pub config: ModelConfig,
    pub limiter: ModelRateLimiter,
    /// Labels the provider data of this model's replies, which no other model would accept.
    origin: String,
    secrets: Secrets,
    client: OnceCell<reqwest::Client>,
    health: Mutex<ModelHealth>,
}

#[derive(Default)]
struct ModelHealth {
    last_answer: Option<Instant>,
    outage: Option<(Instant, ModelError)>,
}

#[derive(Serialize, Deserialize)]
struct ProviderData<T> {
    from: String,
    attached: T,
}

impl ModelEndpoint {
    pub fn new(name: &str, config: &ModelConfig, secrets: &Secrets) -> Self {
        Self {
            name: name.into(),
            config: config.clone(),
            limiter: ModelRateLimiter::new(config),
            origin: format!("{}/{}", config.provider.name(), config.name),
            secrets: secrets.clone(),
            client: OnceCell::new(),
            health: Mutex::default(),
        }
    }

    pub fn request_target(&self) -> Result<RequestTarget, ModelError> {
        RequestTarget::new(&self.config, &self.secrets).map_err(|cause| self.failed(&cause))
    }

    pub fn failed(&self, cause: &str) -> ModelError {
        ModelError { kind: ModelErrorKind::Failed, message: self.describe(cause) }
    }

    pub async fn client(&self, target: &RequestTarget) -> Result<&reqwest::Client, RequestFailure> {
        let client = self.client.get_or_try_init(|| outbound::client(&target.url)).await;
        client.map_err(|cause| RequestFailure::new(FailureClass::Refused, cause))
    }

    /// Fails if `work` takes longer than the model may be silent.
    pub async fn with_stall_timeout<T>(&self, work: impl Future<Output = T>) -> Result<T, RequestFailure> {
        let limit = self.config.stall_seconds.0;
        tokio::time::timeout(limit, work).await.map_err(|_| {
            let cause = format!("it sent nothing for {} s (`stall_seconds`)", limit.as_secs_f64());
            RequestFailure::new(FailureClass::Transient, cause)
        })
    }

    pub fn takes_images(&self) -> bool {
        self.config.images.unwrap_or(self.config.provider.api_format().takes_images())
    }

    /// Wraps what the model attached to a reply, for [`Reply::extra`].
    pub fn wrap_provider_data(&self, attached: impl Serialize) -> Option<String> {
        serde_json::to_string(&ProviderData { from: self.origin.clone(), attached }).ok()
    }

    /// What [`Self::wrap_provider_data`] wrapped, if this model wrote it.
    pub fn unwrap_provider_data<T: DeserializeOwned>(&self, extra: Option<&str>) -> Option<T> {
        let extra: ProviderData<T> = serde_json::from_str(extra?).ok()?;
        (extra.from == self.origin).then_some(extra.attached)
    }

    pub fn record_success(&self, answer: RawReply, sent: RequestSize) -> Reply {
        *self.health() = ModelHealth { last_answer: Some(Instant::now()), outage: None };
        let reply = answer.into_reply(sent, self.config.price);
        self.limiter.charge(reply.usage.tokens().saturating_sub(sent.tokens()));
        reply
    }

    /// The wait before retry number `retry`, from 0; none if there should be no such retry.
    pub fn retry_delay(&self, retry: u32, failure: &RequestFailure) -> Option<Duration> {
        let worth_it = match failure.class {
            FailureClass::Transient => true,
            FailureClass::Unreachable => retry < RETRIES_IF_NEVER_REACHED || self.health().last_answer.is_some(),
            FailureClass::Overflow
            | FailureClass::NoBalance
            | FailureClass::Unauthorized
            | FailureClass::NotFound
            | FailureClass::Refused => false,
        };
        if !worth_it || failure.retry_after.is_some_and(|asked| asked > MAX_RETRY_AFTER) {
            return None;
        }
        let backoff = self.config.retry_policy.delays().nth(retry as usize)?;
        let Some(asked) = failure.retry_after else { return Some(backoff) };
        self.limiter.pause_for(asked);
        Some(backoff.max(asked.mul_f64(1.0 + fastrand::f64() / 10.0)))
    }

    /// The error for a request that will not be retried. If the model has answered other requests since
    /// `retrying_since`, it is not down.
    pub fn give_up(&self, failure: &RequestFailure, retries: u32, retrying_since: Instant) -> ModelError {
        let mut health = self.health();
        let serves_others =
            failure.class == FailureClass::Transient && health.last_answer.is_some_and(|at| at > retrying_since);
        let down = if health.last_answer.is_some() && !serves_others {
            ModelErrorKind::Outage
        } else {
            ModelErrorKind::Failed
        };
        let (kind, hint) = match failure.class {
            FailureClass::Overflow => {
                (ModelErrorKind::Overflow, "set `context_window` to the model's real window".into())
            }
            FailureClass::NoBalance => (ModelErrorKind::Outage, "top up the account".into()),
            FailureClass::Unauthorized => match self.config.key_variable() {
                Some(variable) => (ModelErrorKind::Failed, format!("{IF_WRONG_KEY} {variable}")),
                None => (ModelErrorKind::Failed, "no key was sent: name its variable with `api_key_env`".into()),
            },
            FailureClass::NotFound => {
                (ModelErrorKind::Failed, "check `name`, and `base_url`, which often ends in /v1".into())
            }
            FailureClass::Refused => (ModelErrorKind::Failed, "check the model's entry in the cluster file".into()),
            FailureClass::Unreachable => {
                let proxy = outbound::proxy_variable().map(|variable| format!(", and {variable} or NO_PROXY"));
                (down, format!("{IF_UNREACHABLE}{}", proxy.unwrap_or_default()))
            }
            FailureClass::Transient => match failure.retry_after.filter(|asked| *asked > MAX_RETRY_AFTER) {
                Some(asked) => (ModelErrorKind::Outage, format!("it asks for a wait of {} s", asked.as_secs())),
                None => (down, IF_PASSING.into()),
            },
        };
        let tries = if retries > 0 { format!(" (tried {} times)", retries + 1) } else { String::new() };
        let error = ModelError { kind, message: format!("{}{tries}; {hint}", self.describe(&failure.cause)) };
        if !serves_others
            && matches!(failure.class, FailureClass::NoBalance | FailureClass::Unreachable | FailureClass::Transient)
        {
            health.outage = Some((Instant::now(), error.clone()));
        }
        error
    }

    /// The error of the model's last outage, if that was within [`OUTAGE_COOLDOWN`].
    pub fn recent_outage(&self) -> Option<ModelError> {
        self.health()
            .outage
            .as_ref()
            .filter(|(since, _)| since.elapsed() < OUTAGE_COOLDOWN)
            .map(|(_, error)| error.clone())
    }

    /// One line, safe to show and store. It is redacted before it is cut, so that no half of a secret is left.
    pub fn describe(&self, cause: &str) -> String {
        let address = self.config.url().map(|url| format!(" at {}", outbound::display_url(&url))).unwrap_or_default();
        let cause = self.secrets.redact(cause).split_whitespace().collect::<Vec<_>>().join(" ");
        // The cause comes first, since a pane or a progress line shows only the start.
        let line = format!(
            "model `{}`: {} ({}{address})",
            self.name,
            summary_line(cause.trim_end_matches('.'), 500),
            self.config.name
        );
        escape_control_line(&self.secrets.redact(&line))
    }

    fn health(&self) -> MutexGuard<'_, ModelHealth> {
        self.health.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Whether a task's error says that its model was given up on for a cause that may pass by itself.
pub fn may_pass(error: &str) -> bool {
    [IF_UNREACHABLE, IF_PASSING].iter().any(|hint| error.contains(hint))
}

/// Whether it says that the cause may lie with this machine, so that another might succeed.
pub fn may_be_local(error: &str) -> bool {
    [IF_UNREACHABLE, IF_WRONG_KEY].iter().any(|hint| error.contains(hint))
}
