//! What all requests to one model share: its connections, its key, its rate limits, and what is known of its health.

use std::{sync::Mutex, time::Duration};

use reqwest::header::HeaderMap;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::{sync::OnceCell, time::Instant};

use super::{
    ModelError, ModelErrorKind,
    failure::{FailureClass, RequestFailure},
    rate_limit::ModelRateLimiter,
    reply::RawReply,
    target::RequestTarget,
    token::TokenCommand,
    usage,
};
use crate::{
    config::{ModelConfig, Provider},
    outbound,
    protocol::{Usage, driver::ModelErrorClass, escape_control_line, locked, summary_line},
    secrets::Secrets,
};

/// Enough to ride out a server that is just starting, and few enough to report a wrong address at once.
const RETRIES_IF_NEVER_REACHED: u32 = 2;
/// Each such retry is paid for, and a model that fails three times in a row will seldom do better.
const RETRIES_IF_NO_ANSWER: u32 = 2;
/// After two quick retries, a throttled request waits this long, so that the default policy outlasts a minute.
const THROTTLE_WAIT: Duration = Duration::from_secs(20);
const QUICK_RETRIES_IF_THROTTLED: u32 = 2;
const MAX_RETRY_AFTER: Duration = Duration::from_secs(300);
/// How long a model that is down is skipped in favour of its fallbacks.
const OUTAGE_COOLDOWN: Duration = Duration::from_secs(60);

pub struct ModelEndpoint {
    pub name: String,
    pub config: ModelConfig,
    pub limiter: ModelRateLimiter,
    /// Labels the provider data of this model's replies, which no other model would accept.
    origin: String,
    secrets: Secrets,
    token_command: Option<TokenCommand>,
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
            token_command: config.api_key_command.clone().map(TokenCommand::new),
            client: OnceCell::new(),
            health: Mutex::default(),
        }
    }

    pub fn request_target(&self) -> Result<RequestTarget, ModelError> {
        RequestTarget::new(&self.config, &self.secrets).map_err(|cause| self.failed(&cause))
    }

    /// The target's headers, with a token if the model has a command for one.
    pub async fn headers(&self, target: &RequestTarget) -> Result<HeaderMap, RequestFailure> {
        let Some(command) = &self.token_command else { return Ok(target.headers.clone()) };
        let headers = Box::pin(command.token(&self.secrets)).await.and_then(|token| target.headers_with_token(&token));
        headers.map_err(|cause| RequestFailure::new(FailureClass::NoToken, cause))
    }

    /// Makes the next request get a new token. False if the model has no command for one.
    pub async fn expire_token(&self) -> bool {
        let Some(command) = &self.token_command else { return false };
        command.expire().await;
        true
    }

    pub fn failed(&self, cause: &str) -> ModelError {
        ModelError::failed(self.describe(cause))
    }

    pub async fn client(&self, target: &RequestTarget) -> Result<&reqwest::Client, RequestFailure> {
        let client = self.client.get_or_try_init(|| Box::pin(outbound::client(&target.url))).await;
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

    /// Wraps what the model attached to a reply, for the reply's `extra`.
    pub fn wrap_provider_data(&self, attached: impl Serialize) -> Option<String> {
        serde_json::to_string(&ProviderData { from: self.origin.clone(), attached }).ok()
    }

    /// What [`Self::wrap_provider_data`] wrapped, if this model wrote it.
    pub fn unwrap_provider_data<T: DeserializeOwned>(&self, extra: Option<&str>) -> Option<T> {
        let extra: ProviderData<T> = serde_json::from_str(extra?).ok()?;
        (extra.from == self.origin).then_some(extra.attached)
    }

    /// Notes that the model has replied, and returns what the reply used.
    pub fn record_reply(&self, answer: &RawReply, sent_tokens: u64) -> Usage {
        *locked(&self.health) = ModelHealth { last_answer: Some(Instant::now()), outage: None };
        let usage = usage::of_reply(answer, sent_tokens, &self.config);
        self.limiter.charge(usage.tokens().saturating_sub(sent_tokens));
        usage
    }

    /// The wait before retry number `retry`, from 0; none if there should be no such retry.
    pub fn retry_delay(&self, retry: u32, failure: &RequestFailure) -> Option<Duration> {
        let worth_it = match failure.class {
            FailureClass::Transient | FailureClass::Throttled => true,
            FailureClass::NoAnswer | FailureClass::CallAsText => retry < RETRIES_IF_NO_ANSWER,
            FailureClass::Unreachable => retry < RETRIES_IF_NEVER_REACHED || locked(&self.health).last_answer.is_some(),
            _ => false,
        };
        if !worth_it || excessive_wait(failure).is_some() {
            return None;
        }
        let backoff = self.config.retry_policy.delays().nth(retry as usize)?;
        let is_still_throttled = failure.class == FailureClass::Throttled && retry >= QUICK_RETRIES_IF_THROTTLED;
        let Some(asked) = failure.retry_after.or(is_still_throttled.then_some(THROTTLE_WAIT)) else {
            return Some(backoff);
        };
        self.limiter.pause_for(asked);
        Some(backoff.max(asked.mul_f64(1.0 + fastrand::f64() / 10.0)))
    }

    /// The error for a request that will not be retried. If the model has answered other requests since
    /// `retrying_since`, it is not down.
    pub fn give_up(&self, failure: &RequestFailure, retries: u32, retrying_since: Instant) -> ModelError {
        let mut health = locked(&self.health);
        let has_answered = health.last_answer.is_some();
        let is_busy = matches!(failure.class, FailureClass::Transient | FailureClass::Throttled);
        let is_unreachable = failure.class == FailureClass::Unreachable;
        let serves_others = is_busy && health.last_answer.is_some_and(|at| at > retrying_since);
        let is_down = (is_busy || is_unreachable) && !serves_others;
        let asks_long_wait = is_busy && excessive_wait(failure).is_some();
        let kind = match failure.class {
            FailureClass::Overflow => ModelErrorKind::Overflow,
            FailureClass::NoBalance => ModelErrorKind::Outage,
            _ if asks_long_wait || (is_down && has_answered) => ModelErrorKind::Outage,
            _ => ModelErrorKind::Failed,
        };
        let has_key = self.token_command.is_some() || self.config.key_variable().is_some();
        let class = ModelErrorClass {
            transient: is_unreachable || (is_busy && !asks_long_wait),
            local: is_unreachable
                || failure.class == FailureClass::NoToken
                || (failure.class == FailureClass::Unauthorized && has_key),
        };
        let mut hint = self.hint(failure);
        let may_be_another_protocol = self.config.provider == Provider::Openai
            && self.config.base_url.is_some()
            && !has_answered
            && matches!(failure.class, FailureClass::NotFound | FailureClass::Transient);
        if may_be_another_protocol {
            hint += ". If the server speaks only chat completions, use `provider: openai-compatible`";
        }
        let tries = if retries > 0 { format!(" (tried {} times)", retries + 1) } else { String::new() };
        let error = ModelError { kind, class, message: format!("{}{tries}; {hint}", self.describe(&failure.cause)) };
        if is_down || failure.class == FailureClass::NoBalance {
            health.outage = Some((Instant::now(), error.clone()));
        }
        error
    }

    /// What the operator can do about a failure.
    fn hint(&self, failure: &RequestFailure) -> String {
        match failure.class {
            FailureClass::Overflow => "set `context_window` to the model's real window".into(),
            FailureClass::NoBalance => "top up the account, or raise its spend limit".into(),
            FailureClass::Unauthorized => match (self.config.key_variable(), &self.token_command) {
                (Some(variable), _) => format!("check the key in {variable}"),
                (None, Some(_)) => "check the account that `api_key_command` is signed in to".into(),
                (None, None) => "no key was sent: name its variable with `api_key_env`".into(),
            },
            FailureClass::NotFound => "check `name`, and `base_url`, which often ends in /v1".into(),
            FailureClass::Refused | FailureClass::Repairable(_) => "check the model's entry in the cluster file".into(),
            FailureClass::Blocked | FailureClass::NoAnswer => "reword the task, or use another model".into(),
            FailureClass::CallAsText => "turn on the server's tool-call parser for this model".into(),
            FailureClass::NoToken => "check that the command works in a terminal".into(),
            FailureClass::Unreachable => {
                let proxy = outbound::proxy_variable().map(|variable| format!(", and {variable} or NO_PROXY"));
                format!("check that the server is running, and `base_url`{}", proxy.unwrap_or_default())
            }
            FailureClass::Transient | FailureClass::Throttled => match excessive_wait(failure) {
                Some(asked) => format!("it asks for a wait of {} s", asked.as_secs()),
                None => "try later, or give the model `fallbacks`".into(),
            },
        }
    }

    /// The error of the model's last outage, if that was within [`OUTAGE_COOLDOWN`].
    pub fn recent_outage(&self) -> Option<ModelError> {
        let (since, error) = locked(&self.health).outage.clone()?;
        (since.elapsed() < OUTAGE_COOLDOWN).then_some(error)
    }

    /// One line, safe to show and store. It is redacted before it is cut, so that no half of a secret is left.
    pub fn describe(&self, cause: &str) -> String {
        let address = self.config.url().map(|url| format!(" at {}", outbound::display_url(&url))).unwrap_or_default();
        let cause = self.secrets.redact(cause).split_whitespace().collect::<Vec<_>>().join(" ");
        let cause = summary_line(cause.trim_end_matches('.'), 500);
        // The cause comes first, since a pane or a progress line shows only the start.
        let line = format!("model `{}`: {cause} ({}{address})", self.name, self.config.name);
        escape_control_line(&self.secrets.redact(&line))
    }
}

/// The wait that the server asks for, if that is too long to retry after.
fn excessive_wait(failure: &RequestFailure) -> Option<Duration> {
    failure.retry_after.filter(|asked| *asked > MAX_RETRY_AFTER)
}
