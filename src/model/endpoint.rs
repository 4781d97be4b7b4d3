//! What all requests to one model share: its connections, its key, its pace, and what is known of its health.

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::{sync::OnceCell, time::Instant};

use super::{
    ErrorKind, ModelError,
    access::Access,
    failure::{Class, Failure},
    pace::Pace,
    tally::{Answer, Estimate},
};
use crate::{
    config::ModelConfig,
    outbound,
    protocol::{Reply, gist, inert_line},
    secrets::Secrets,
};

/// Enough to ride out a server that is just starting, and few enough to report a wrong address at once.
const IF_WRONG_KEY: &str = "check the key in";
const IF_UNREACHABLE: &str = "check that the server is running, and `base_url`";
const IF_PASSING: &str = "try later, or give the model `fallbacks`";
const RETRIES_IF_NEVER_REACHED: u32 = 2;
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(300);
/// How long its fallbacks stand in for a model before it is tried again.
const REST: Duration = Duration::from_secs(60);

pub struct Endpoint {
    name: String,
    pub config: ModelConfig,
    pub pace: Pace,
    /// Marks what this model attached to its replies, which no other would accept.
    origin: String,
    secrets: Secrets,
    client: OnceCell<reqwest::Client>,
    health: Mutex<Health>,
}

#[derive(Default)]
struct Health {
    last_answer: Option<Instant>,
    outage: Option<(Instant, ModelError)>,
}

#[derive(Serialize, Deserialize)]
struct Extra<T> {
    from: String,
    attached: T,
}

impl Endpoint {
    pub fn new(name: &str, config: &ModelConfig, secrets: &Secrets) -> Self {
        Self {
            name: name.into(),
            config: config.clone(),
            pace: Pace::new(config),
            origin: format!("{}/{}", config.provider.name(), config.name),
            secrets: secrets.clone(),
            client: OnceCell::new(),
            health: Mutex::default(),
        }
    }

    pub fn access(&self) -> Result<Access, ModelError> {
        Access::new(&self.config, &self.secrets).map_err(|cause| self.failed(&cause))
    }

    pub fn failed(&self, cause: &str) -> ModelError {
        ModelError { kind: ErrorKind::Failed, message: self.describe(cause) }
    }

    pub async fn client(&self, access: &Access) -> Result<&reqwest::Client, Failure> {
        let client = self.client.get_or_try_init(|| outbound::client(&access.url)).await;
        client.map_err(|cause| Failure::new(Class::Refused, cause))
    }

    /// Fails if `work` takes longer than the model may be silent.
    pub async fn unless_stalled<T>(&self, work: impl Future<Output = T>) -> Result<T, Failure> {
        let limit = self.config.stall_seconds.0;
        tokio::time::timeout(limit, work).await.map_err(|_| {
            let cause = format!("it sent nothing for {} s (`stall_seconds`)", limit.as_secs_f64());
            Failure::new(Class::Passing, cause)
        })
    }

    pub fn takes_images(&self) -> bool {
        self.config.images.unwrap_or(self.config.provider.wire().takes_images())
    }

    /// Wraps what the model attached to a reply, for [`Reply::extra`].
    pub fn seal(&self, attached: impl Serialize) -> Option<String> {
        serde_json::to_string(&Extra { from: self.origin.clone(), attached }).ok()
    }

    /// What [`Self::seal`] wrapped, if this model wrote it.
    pub fn unseal<T: DeserializeOwned>(&self, extra: Option<&str>) -> Option<T> {
        let extra: Extra<T> = serde_json::from_str(extra?).ok()?;
        (extra.from == self.origin).then_some(extra.attached)
    }

    pub fn accept(&self, answer: Answer, sent: Estimate) -> Reply {
        *self.health() = Health { last_answer: Some(Instant::now()), outage: None };
        let reply = answer.tally(sent, self.config.price);
        self.pace.charge(reply.usage.tokens().saturating_sub(sent.tokens()));
        reply
    }

    /// The wait before retry number `retry`, from 0; none if there should be no such retry.
    pub fn wait_before(&self, retry: u32, failure: &Failure) -> Option<Duration> {
        let worth_it = match failure.class {
            Class::Passing => true,
            Class::Unreachable => retry < RETRIES_IF_NEVER_REACHED || self.health().last_answer.is_some(),
            Class::Overflow | Class::NoBalance | Class::Unauthorized | Class::NotFound | Class::Refused => false,
        };
        let backoff = self.config.retry_policy.waits().nth(retry as usize).filter(|_| worth_it)?;
        let Some(asked) = failure.retry_after else { return Some(backoff) };
        (asked <= LONGEST_RETRY_AFTER).then(|| {
            self.pace.hold(asked);
            backoff.max(asked.mul_f64(1.0 + fastrand::f64() / 10.0))
        })
    }

    /// If the model has answered others since `retrying_since`, it is not down: the fault is this request's.
    pub fn give_up(&self, failure: &Failure, retries: u32, retrying_since: Instant) -> ModelError {
        let mut health = self.health();
        let serves_others = failure.class == Class::Passing && health.last_answer.is_some_and(|at| at > retrying_since);
        let down = if health.last_answer.is_some() && !serves_others { ErrorKind::Outage } else { ErrorKind::Failed };
        let (kind, hint) = match failure.class {
            Class::Overflow => (ErrorKind::Overflow, "set `context_window` to the model's real window".into()),
            Class::NoBalance => (ErrorKind::Outage, "top up the account".into()),
            Class::Unauthorized => match self.config.key_variable() {
                Some(variable) => (ErrorKind::Failed, format!("{IF_WRONG_KEY} {variable}")),
                None => (ErrorKind::Failed, "no key was sent: name its variable with `api_key_env`".into()),
            },
            Class::NotFound => (ErrorKind::Failed, "check `name`, and `base_url`, which often ends in /v1".into()),
            Class::Refused => (ErrorKind::Failed, "check the model's entry in the cluster file".into()),
            Class::Unreachable => {
                let proxy = outbound::proxy_variable().map(|variable| format!(", and {variable} or NO_PROXY"));
                (down, format!("{IF_UNREACHABLE}{}", proxy.unwrap_or_default()))
            }
            Class::Passing => match failure.retry_after.filter(|asked| *asked > LONGEST_RETRY_AFTER) {
                Some(asked) => (ErrorKind::Outage, format!("it asks for a wait of {} s", asked.as_secs())),
                None => (down, IF_PASSING.into()),
            },
        };
        let tries = if retries > 0 { format!(" (tried {} times)", retries + 1) } else { String::new() };
        let error = ModelError { kind, message: format!("{}{tries}; {hint}", self.describe(&failure.cause)) };
        if !serves_others && matches!(failure.class, Class::NoBalance | Class::Unreachable | Class::Passing) {
            health.outage = Some((Instant::now(), error.clone()));
        }
        error
    }

    /// Why the model was given up on, if that was a moment ago.
    pub fn recent_outage(&self) -> Option<ModelError> {
        self.health().outage.as_ref().filter(|(since, _)| since.elapsed() < REST).map(|(_, error)| error.clone())
    }

    /// One line, safe to show and store. It is redacted before it is cut, so that no half of a secret is left.
    pub fn describe(&self, cause: &str) -> String {
        let place = self.config.url().map(|url| format!(" at {}", outbound::shown(&url))).unwrap_or_default();
        let cause = self.secrets.redact(cause).split_whitespace().collect::<Vec<_>>().join(" ");
        // The cause comes first, since a pane or a progress line shows only the start.
        let line =
            format!("model `{}`: {} ({}{place})", self.name, gist(cause.trim_end_matches('.'), 500), self.config.name);
        inert_line(&self.secrets.redact(&line))
    }

    fn health(&self) -> MutexGuard<'_, Health> {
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
