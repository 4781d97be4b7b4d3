//! The connection to NATS, and the cluster's subjects, queue, bucket and store there. Each is made when it is missing.

use std::{
    error::Error,
    fmt::{Debug, Display},
    sync::Arc,
    time::Duration,
};

use async_nats::{
    Client, ConnectErrorKind, ConnectOptions, Event,
    jetstream::{self, consumer, context, kv, object_store, stream},
};
use tokio::sync::watch;

use super::wire::{EngineSessionId, WorkerId};
use crate::{
    config::{FleetConfig, read_text, slug},
    protocol::{Hash, truncate},
};

pub(super) const ENGINE_KEY: &str = "engine";
const REQUEST_TIMEOUT: Duration = Duration::from_secs(2);
/// How long the name of an engine that died stays taken for one with another state folder.
const ENGINE_KEY_TTL: Duration = Duration::from_secs(10);
/// A ticket that a worker has not used by then goes to another.
const TICKET_ACK_TIMEOUT: Duration = Duration::from_secs(3);
const TICKET_TTL: Duration = Duration::from_secs(60);
const OBJECT_TTL: Duration = Duration::from_secs(600);
/// The `max_bytes` to try for a stream, in turn. Some accounts refuse -1, which is no limit, and some have little room.
const STREAM_SIZES: [i64; 2] = [-1, 2 << 20];
const OBJECT_STORE_SIZES: [i64; 4] = [-1, 256 << 20, 64 << 20, 8 << 20];
const REPLICAS: usize = 3;

#[derive(Clone)]
pub struct NatsBus {
    pub(super) client: Client,
    pub(super) jetstream: jetstream::Context,
    name: Arc<str>,
    /// Changes with each new connection.
    connected: watch::Receiver<bool>,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot connect to NATS at {url}: {cause}; {hint}")]
pub struct NatsConnectError {
    url: String,
    cause: String,
    hint: &'static str,
    /// Trying again will not help.
    pub permanent: bool,
}

/// Any name as one token of a subject, and as part of a stream's name.
fn subject_token(name: &str) -> String {
    let plain = slug(name, |ch| ch.is_ascii_alphanumeric());
    format!("{}-{}", truncate(&plain, 24), truncate(&Hash::of(name.as_bytes()).to_string(), 8))
}

impl NatsBus {
    /// Once it has connected, it connects again by itself.
    pub async fn connect(config: &FleetConfig) -> Result<Self, NatsConnectError> {
        let connect_error =
            |cause: String, hint, permanent| NatsConnectError { url: config.url.clone(), cause, hint, permanent };
        let (events, connected) = watch::channel(true);
        let mut options = ConnectOptions::new()
            .name("flightdeck")
            .require_tls(config.needs_tls())
            .ping_interval(Duration::from_secs(5))
            .request_timeout(Some(REQUEST_TIMEOUT))
            .reconnect_delay_callback(|attempts| Duration::from_millis(50 * attempts.min(20) as u64))
            .event_callback(move |event| {
                match event {
                    Event::Connected => _ = events.send_if_modified(|up| !std::mem::replace(up, true)),
                    Event::Disconnected => _ = events.send_replace(false),
                    other => tracing::warn!(%other, "NATS"),
                }
                std::future::ready(())
            });
        if let Some(token) = &config.token {
            options = options.token(token.clone());
        }
        if let Some((user, password)) = config.user.clone().zip(config.password.clone()) {
            options = options.user_and_password(user, password);
        }
        if let Some(file) = &config.credentials_file {
            let read = read_text(file).and_then(|text| options.credentials(&text));
            options = read.map_err(|error| connect_error(error.to_string(), "check `fleet.credentials_file`", true))?;
        }
        if let Some(file) = &config.ca_file {
            options = options.add_root_certificates(file.clone());
        }
        if let Some((certificate, key)) = config.cert_file.clone().zip(config.key_file.clone()) {
            options = options.add_client_certificate(certificate, key);
        }
        let client = options.connect(config.urls().collect::<Vec<_>>()).await.map_err(|error| {
            let (hint, permanent) = match error.kind() {
                ConnectErrorKind::Authentication | ConnectErrorKind::AuthorizationViolation => {
                    ("check the login under `fleet`", true)
                }
                _ if config.needs_tls() => ("it must be running, with TLS and a certificate that is trusted", false),
                _ => ("start it with `nats-server -js`, or fix `fleet.url`", false),
            };
            connect_error(error.to_string(), hint, permanent)
        })?;
        let mut jetstream = jetstream::new(client.clone());
        jetstream.set_timeout(REQUEST_TIMEOUT);
        Ok(Self { client, jetstream, name: subject_token(&config.name).into(), connected })
    }

    /// Makes the queue and the bucket, which shows that JetStream is there and may be used.
    pub async fn prepare(&self) -> Result<(), String> {
        self.queue().await.and(self.bucket().await.map(drop))
    }

    /// Raises the streams that were made while a server of the cluster was down. Says which are still short, if any.
    pub async fn raise_replicas(&self) -> Option<String> {
        self.client.server_info().cluster?;
        let mut short = Vec::new();
        for prefix in ["", "KV_", "OBJ_"] {
            let name = format!("{prefix}flightdeck-{}", self.name);
            // One that is missing is made when it is needed.
            let Ok(stream) = self.jetstream.get_stream(&name).await else { continue };
            let mut info = stream.cached_info().clone();
            if info.config.num_replicas < REPLICAS {
                let raised = stream::Config { num_replicas: REPLICAS, ..info.config.clone() };
                info = self.jetstream.update_stream(raised).await.unwrap_or(info);
            }
            let followers = info.cluster.iter().flat_map(|cluster| &cluster.replicas);
            let replicas = 1 + followers.filter(|follower| !follower.offline).count();
            if replicas < REPLICAS {
                short.push(format!("{name} has {replicas}"));
            }
        }
        (!short.is_empty()).then(|| {
            format!(
                "a stream needs {REPLICAS} replicas to outlive a NATS server, and {}; the engine adds the rest once {REPLICAS} servers are up",
                short.join(", ")
            )
        })
    }

    pub(super) fn is_connected(&self) -> bool {
        *self.connected.borrow()
    }

    pub(super) async fn wait_connected(&self) {
        let _ = self.connected.clone().wait_for(|up| *up).await;
    }

    /// What the server held for this connection may be gone after this.
    pub(super) fn connection_changed(&self) -> impl Future<Output = ()> + use<> {
        let mut connected = self.connected.clone();
        connected.mark_unchanged();
        async move { _ = connected.changed().await }
    }

    pub(super) fn heartbeat_subject(&self, session: EngineSessionId) -> String {
        format!("flightdeck.{}.engine.{session}", self.name)
    }

    /// Towards the engine, and towards the worker.
    pub(super) fn channel_subjects(&self, worker: WorkerId) -> [String; 2] {
        ["from", "to"].map(|way| format!("flightdeck.{}.{way}.{worker}", self.name))
    }

    pub(super) fn ticket_subject(&self, agent: &str) -> String {
        format!("flightdeck.{}.work.{}", self.name, subject_token(agent))
    }

    pub(super) async fn queue(&self) -> Result<stream::Stream, String> {
        self.stream(stream::Config {
            name: format!("flightdeck-{}", self.name),
            subjects: vec![format!("flightdeck.{}.work.*", self.name)],
            retention: stream::RetentionPolicy::WorkQueue,
            max_age: TICKET_TTL,
            duplicate_window: 5 * REQUEST_TIMEOUT,
            ..Default::default()
        })
        .await
    }

    /// The one consumer that all the workers of an agent pull from.
    pub(super) async fn ticket_consumer(&self, agent: &str) -> Result<consumer::PullConsumer, String> {
        let config = consumer::pull::Config {
            durable_name: Some(subject_token(agent)),
            filter_subject: self.ticket_subject(agent),
            ack_wait: TICKET_ACK_TIMEOUT,
            max_waiting: 10_000,
            ..Default::default()
        };
        self.queue().await?.get_or_create_consumer(&subject_token(agent), config).await.map_err(jetstream_error)
    }

    /// Its stream is made directly, since `create_key_value` fails on NATS 2.9.
    pub(super) async fn bucket(&self) -> Result<kv::Store, String> {
        let bucket = format!("flightdeck-{}", self.name);
        self.stream(stream::Config {
            name: format!("KV_{bucket}"),
            subjects: vec![format!("$KV.{bucket}.>")],
            max_messages_per_subject: 1,
            max_age: ENGINE_KEY_TTL,
            allow_rollup: true,
            deny_delete: true,
            ..Default::default()
        })
        .await?;
        self.jetstream.get_key_value(bucket).await.map_err(jetstream_error)
    }

    pub(super) async fn object_store(&self) -> Result<object_store::ObjectStore, String> {
        let bucket = format!("flightdeck-{}", self.name);
        if let Ok(store) = self.jetstream.get_object_store(&bucket).await {
            return Ok(store);
        }
        let config = object_store::Config { bucket, max_age: OBJECT_TTL, ..Default::default() };
        let make = |num_replicas, storage, max_bytes| {
            let config = object_store::Config { num_replicas, storage, max_bytes, ..config.clone() };
            self.jetstream.create_object_store(config)
        };
        self.create(&OBJECT_STORE_SIZES, make).await
    }

    async fn stream(&self, config: stream::Config) -> Result<stream::Stream, String> {
        let make = |num_replicas, storage, max_bytes| {
            self.jetstream.get_or_create_stream(stream::Config { num_replicas, storage, max_bytes, ..config.clone() })
        };
        self.create(&STREAM_SIZES, make).await
    }

    /// Makes a stream in the best way that the server and the account permit: with enough replicas to outlive the
    /// loss of a server, as large as `sizes` allows, and in memory. An account does not state all of its limits, so each way is tried.
    async fn create<T, E: Error + 'static, F>(
        &self,
        sizes: &[i64],
        make: impl Fn(usize, stream::StorageType, i64) -> F,
    ) -> Result<T, String>
    where
        F: Future<Output = Result<T, E>>,
    {
        let replicas: &[usize] = if self.client.server_info().cluster.is_some() { &[REPLICAS, 1] } else { &[1] };
        let mut refusal = String::new();
        let storages = [stream::StorageType::Memory, stream::StorageType::File];
        for (&replicas, &size, storage) in itertools::iproduct!(replicas, sizes, storages) {
            match make(replicas, storage, size).await {
                Err(error) if !is_timeout(&error) => refusal = jetstream_error(error),
                made => return made.map_err(jetstream_error),
            }
        }
        Err(refusal)
    }
}

pub(super) fn jetstream_error(error: impl Error + 'static) -> String {
    if is_timeout(&error) {
        return "JetStream does not answer; a cluster of NATS servers needs most of them up".into();
    }
    format!(
        "JetStream cannot be used ({error}); NATS must run with `-js`, and this account must have it, with room for 3 streams and 12 MiB"
    )
}

/// Each operation of async-nats has its own error type, which either has a kind for a timeout or wraps one that does.
fn is_timeout(error: &(dyn Error + 'static)) -> bool {
    has_kind(error, context::RequestErrorKind::TimedOut)
        || has_kind(error, context::CreateStreamErrorKind::TimedOut)
        || has_kind(error, stream::ConsumerErrorKind::TimedOut)
        || has_kind(error, kv::EntryErrorKind::TimedOut)
        || has_kind(error, kv::UpdateErrorKind::TimedOut)
        || error.source().is_some_and(is_timeout)
}

fn has_kind<K: Clone + Debug + Display + PartialEq + 'static>(error: &(dyn Error + 'static), kind: K) -> bool {
    error.downcast_ref::<async_nats::error::Error<K>>().is_some_and(|error| error.kind() == kind)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timeout_is_known_by_its_kind_and_not_by_its_text() {
        let timeout = context::RequestError::new(context::RequestErrorKind::TimedOut);
        assert!(is_timeout(&kv::EntryError::with_source(kv::EntryErrorKind::Other, timeout)));
        assert!(is_timeout(&context::CreateStreamError::new(context::CreateStreamErrorKind::TimedOut)));
        assert!(!is_timeout(&context::RequestError::with_source(context::RequestErrorKind::Other, "timed out")));
    }
}
