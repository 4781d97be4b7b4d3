//! Requests to one remote agent, in the version and binding that it turns out to speak.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::{Duration, Instant},
};

use ::a2a as sdk;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{
    Method, RequestBuilder,
    header::{ACCEPT, CONTENT_TYPE, HeaderMap},
};
use serde_json::{Value, json};
use url::Url;

use super::{
    A2aOperation, A2aVersion, PeerError, RemoteCard, VERSION_HEADER,
    discover::{discover, is_local},
    downgrade_message,
    reply::{self, PeerReply},
    ssrf,
};
use crate::{config::RemoteAgentConfig, outbound, protocol::*};

/// How long a request that does no work may take, and a stream stay silent, before the task is looked at again.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

const CANCEL_CHECK_TIMEOUT: Duration = Duration::from_secs(2);
const PATH_SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

fn is_different_task(known: &RemoteTask, now: &sdk::Task) -> bool {
    !known.context.is_empty() && !now.context_id.is_empty() && known.context != now.context_id
}

/// A request to a remote agent, with its message or the id of its task.
#[derive(Clone, Copy)]
pub enum PeerRequest<'a> {
    Send(&'a sdk::Message),
    Stream(&'a sdk::Message),
    Get(&'a str),
    Cancel(&'a str),
    Subscribe(&'a str),
}

pub struct RemotePeer {
    pub card: RemoteCard,
    allow_private: bool,
    /// The configured URL, with the client and the credentials for its origin.
    home: (Url, reqwest::Client, HeaderMap),
    /// For the card's endpoint.
    http: reqwest::Client,
    legacy: AtomicBool,
}

impl RemotePeer {
    pub async fn connect(remote: &RemoteAgentConfig) -> Result<Self, PeerError> {
        let url = Url::parse(&remote.url).map_err(|error| PeerError::refused(error.to_string()))?;
        let headers: HeaderMap =
            remote.headers.iter().filter_map(|(name, value)| outbound::sensitive_header(name, value)).collect();
        let client = outbound::client(&url).await.map_err(PeerError::refused)?;
        let card = discover(&client, &url, &headers).await?;
        let mut http = client.clone();
        if card.endpoint.origin() != url.origin() {
            let same_host = card.endpoint.host() == url.host() || (is_local(&url) && is_local(&card.endpoint));
            let shown = outbound::display_url(&card.endpoint);
            let blocked = |error: String| PeerError::refused(format!("its card leads to {shown}: {error}"));
            http = ssrf::pinned_client(&card.endpoint, remote.allow_private || same_host).await.map_err(blocked)?;
        }
        let legacy = AtomicBool::new(card.version == A2aVersion::Legacy);
        Ok(Self { card, allow_private: remote.allow_private, home: (url, client, headers), http, legacy })
    }

    /// A card may be wrong about the version, so both are tried.
    pub async fn call(&self, request: PeerRequest<'_>, trace: TraceParent) -> PeerReply {
        let legacy = self.legacy.load(Relaxed);
        match self.attempt(request, trace, legacy).await {
            Err(error) if error.is_not_understood() && !self.card.rest => {
                let other = self.attempt(request, trace, !legacy).await;
                if other.as_ref().is_err_and(PeerError::is_not_understood) {
                    return Err(error);
                }
                self.legacy.store(!legacy, Relaxed);
                other
            }
            answer => answer,
        }
    }

    /// An agent that has lost its tasks may give the id to a new one, which is then in another context.
    pub async fn get(&self, task: &RemoteTask, trace: TraceParent) -> Result<sdk::Task, PeerError> {
        match self.call(PeerRequest::Get(&task.id), trace).await?.0 {
            sdk::StreamResponse::Task(now) if is_different_task(task, &now) => Err(PeerError::Refused {
                code: sdk::error_code::TASK_NOT_FOUND,
                message: format!("it now has another task under the id {}", task.id),
            }),
            sdk::StreamResponse::Task(task) => Ok(task),
            _ => Err(PeerError::refused("asked for a task, it sent something else".into())),
        }
    }

    /// A task that has ended already needs no cancelling, and another that has taken its id is left alone.
    pub async fn cancel(&self, task: &RemoteTask, trace: TraceParent) -> Result<(), PeerError> {
        let fetched = tokio::time::timeout(CANCEL_CHECK_TIMEOUT, self.call(PeerRequest::Get(&task.id), trace)).await;
        if matches!(fetched, Ok(Ok((sdk::StreamResponse::Task(now), _))) if is_different_task(task, &now)) {
            return Ok(());
        }
        match self.call(PeerRequest::Cancel(&task.id), trace).await {
            Err(error) if !self.get(task, trace).await.is_ok_and(|task| task.status.state.is_terminal()) => Err(error),
            _ => Ok(()),
        }
    }

    /// Fetches a file that the agent has named.
    pub async fn download(&self, url: &str) -> Result<Vec<u8>, String> {
        let url = Url::parse(url).map_err(|error| error.to_string())?;
        let known = [&self.home.0, &self.card.endpoint].iter().any(|known| known.origin() == url.origin());
        let request = if known {
            self.request(Method::GET, url)
        } else {
            ssrf::pinned_client(&url, self.allow_private).await?.get(url)
        };
        ssrf::download(request, ssrf::MAX_BODY_BYTES).await
    }

    /// Credentials go only to the origin that they were configured for.
    fn request(&self, method: Method, url: Url) -> RequestBuilder {
        let (home, client, credentials) = &self.home;
        if url.origin() == home.origin() {
            return client.request(method, url).headers(credentials.clone());
        }
        self.http.request(method, url)
    }

    async fn attempt(&self, request: PeerRequest<'_>, trace: TraceParent, legacy: bool) -> PeerReply {
        let version = if legacy { A2aVersion::Legacy } else { A2aVersion::Current };
        let streams = matches!(request, PeerRequest::Stream(_) | PeerRequest::Subscribe(_));
        let mut builder = (self.build_request(request, version))
            .header(VERSION_HEADER, version.to_string())
            .header(ACCEPT, if streams { "text/event-stream" } else { "application/json" })
            .header("traceparent", trace.to_string());
        if matches!(request, PeerRequest::Get(_) | PeerRequest::Cancel(_)) {
            builder = builder.timeout(REQUEST_TIMEOUT);
        }
        let began = Instant::now();
        let response = builder.send().await.map_err(|error| {
            let cause = outbound::root_cause(&error);
            if error.is_connect() || error.is_redirect() { PeerError::Unsent(cause) } else { PeerError::Lost(cause) }
        })?;
        reply::read(response, began.elapsed()).await
    }

    fn build_request(&self, request: PeerRequest, version: A2aVersion) -> RequestBuilder {
        let segment = |text: &str| format!("/{}", utf8_percent_encode(text, PATH_SEGMENT));
        let of_task = |operation, id, action| (operation, format!("/tasks{}{action}", segment(id)), json!({"id": id}));
        let (operation, path, mut params) = match request {
            PeerRequest::Send(message) => (A2aOperation::Send, "/message:send".into(), json!({"message": message})),
            PeerRequest::Stream(message) => {
                (A2aOperation::Stream, "/message:stream".into(), json!({"message": message}))
            }
            PeerRequest::Get(id) => of_task(A2aOperation::Get, id, ""),
            PeerRequest::Cancel(id) => of_task(A2aOperation::Cancel, id, ":cancel"),
            PeerRequest::Subscribe(id) => of_task(A2aOperation::Subscribe, id, ":subscribe"),
        };
        if let (A2aVersion::Legacy, Some(message)) = (version, params.get_mut("message")) {
            *message = downgrade_message(message.take());
        }
        // Its task's id must be journalled as early as can be, so the send does not wait for the work.
        if operation == A2aOperation::Send {
            params["configuration"] = match version {
                A2aVersion::Current => json!({"returnImmediately": true}),
                A2aVersion::Legacy => json!({"blocking": false, "acceptedOutputModes": []}),
            };
        }
        let mut url = self.card.endpoint.clone();
        let post = |url, body: Value| {
            self.request(Method::POST, url).header(CONTENT_TYPE, "application/json").body(body.to_string())
        };
        let tenant = if version == A2aVersion::Current { self.card.tenant.as_deref() } else { None };
        if !self.card.rest {
            if let Some(tenant) = tenant {
                params["tenant"] = tenant.into();
            }
            let method = operation.method(version);
            return post(url, json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}));
        }
        url.set_path(&format!("{}{}{path}", url.path().trim_end_matches('/'), tenant.map(segment).unwrap_or_default()));
        if operation == A2aOperation::Get { self.request(Method::GET, url) } else { post(url, params) }
    }
}
