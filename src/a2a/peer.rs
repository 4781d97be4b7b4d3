//! Requests to one remote agent, in the version and binding that it turns out to speak.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::{Duration, Instant},
};

use ::a2a as sdk;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{
    Method, RequestBuilder,
    header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue},
};
use serde_json::{Value, json};
use url::Url;

use super::{
    Card, Events, Miss, Operation, VERSION_HEADER, Version,
    discover::{discover, is_local},
    guard, legacy_event, reply,
};
use crate::{config::Remote, outbound, protocol::*};

/// How long a request that does no work may take, and a stream stay silent, before the task is looked at again.
pub const PATIENCE: Duration = Duration::from_secs(30);

const LOOK_BEFORE_CANCEL: Duration = Duration::from_secs(2);

fn is_another(known: &RemoteTask, now: &sdk::Task) -> bool {
    !known.context.is_empty() && !now.context_id.is_empty() && known.context != now.context_id
}

pub enum Subject<'a> {
    Message(&'a sdk::Message),
    Task(&'a str),
}

pub struct Peer {
    pub card: Card,
    pub remote: Remote,
    /// The configured URL, with the client and the credentials for its origin.
    home: (Url, reqwest::Client, HeaderMap),
    /// For the card's endpoint.
    http: reqwest::Client,
    legacy: AtomicBool,
}

impl Peer {
    pub async fn find(remote: &Remote) -> Result<Self, Miss> {
        let url = Url::parse(&remote.url).map_err(|error| Miss::refused(error.to_string()))?;
        let header = |(name, value): (&String, &String)| {
            let mut value = HeaderValue::try_from(value).ok()?;
            value.set_sensitive(true);
            Some((HeaderName::try_from(name).ok()?, value))
        };
        let headers: HeaderMap = remote.headers.iter().filter_map(header).collect();
        let client = outbound::client(&url).await.map_err(Miss::refused)?;
        let card = discover(&client, &url, &headers).await?;
        let http = match card.endpoint.origin() == url.origin() {
            true => client.clone(),
            false => {
                let next_door = card.endpoint.host() == url.host() || (is_local(&url) && is_local(&card.endpoint));
                let barred =
                    |error| Miss::refused(format!("its card leads to {}: {error}", outbound::shown(&card.endpoint)));
                guard::client(&card.endpoint, remote.allow_private || next_door).await.map_err(barred)?
            }
        };
        let legacy = AtomicBool::new(card.version == Version::Legacy);
        Ok(Self { card, remote: remote.clone(), home: (url, client, headers), http, legacy })
    }

    /// The first event, and for a stream those after it. A card may be wrong about the version, so both are tried.
    pub async fn call(
        &self,
        operation: Operation,
        subject: &Subject<'_>,
        trace: TraceParent,
    ) -> Result<(sdk::StreamResponse, Option<Events>), Miss> {
        let legacy = self.legacy.load(Relaxed);
        match self.attempt(operation, subject, trace, legacy).await {
            Err(miss) if miss.is_not_understood() && !self.card.rest => {
                let other = self.attempt(operation, subject, trace, !legacy).await;
                if other.as_ref().is_err_and(Miss::is_not_understood) {
                    return Err(miss);
                }
                self.legacy.store(!legacy, Relaxed);
                other
            }
            answer => answer,
        }
    }

    /// An agent that has lost its tasks may give the id to a new one, which is then in another context.
    pub async fn get(&self, task: &RemoteTask, trace: TraceParent) -> Result<sdk::Task, Miss> {
        match self.call(Operation::Get, &Subject::Task(&task.id), trace).await?.0 {
            sdk::StreamResponse::Task(now) if is_another(task, &now) => Err(Miss::Refused {
                code: sdk::error_code::TASK_NOT_FOUND,
                message: format!("it now has another task under the id {}", task.id),
            }),
            sdk::StreamResponse::Task(task) => Ok(task),
            _ => Err(Miss::refused("asked for a task, it sent something else".into())),
        }
    }

    /// A task that has ended already needs no cancelling, and another that has taken its id is left alone.
    pub async fn cancel(&self, task: &RemoteTask, trace: TraceParent) -> Result<(), Miss> {
        let subject = Subject::Task(&task.id);
        let looked = tokio::time::timeout(LOOK_BEFORE_CANCEL, self.call(Operation::Get, &subject, trace)).await;
        if matches!(looked, Ok(Ok((sdk::StreamResponse::Task(now), _))) if is_another(task, &now)) {
            return Ok(());
        }
        match self.call(Operation::Cancel, &subject, trace).await {
            Err(miss) if !self.get(task, trace).await.is_ok_and(|task| task.status.state.is_terminal()) => Err(miss),
            _ => Ok(()),
        }
    }

    /// Fetches a file that the agent has named.
    pub async fn download(&self, url: &str) -> Result<Vec<u8>, String> {
        let url = Url::parse(url).map_err(|error| error.to_string())?;
        let known = [&self.home.0, &self.card.endpoint].iter().any(|known| known.origin() == url.origin());
        let request = match known {
            true => self.request(Method::GET, url),
            false => guard::client(&url, self.remote.allow_private).await.map_err(|error| error.to_string())?.get(url),
        };
        guard::download(request, guard::LARGEST_BODY).await
    }

    /// Credentials go only to the origin that they were configured for.
    fn request(&self, method: Method, url: Url) -> RequestBuilder {
        let (home, client, credentials) = &self.home;
        match url.origin() == home.origin() {
            true => client.request(method, url).headers(credentials.clone()),
            false => self.http.request(method, url),
        }
    }

    async fn attempt(
        &self,
        operation: Operation,
        subject: &Subject<'_>,
        trace: TraceParent,
        legacy: bool,
    ) -> Result<(sdk::StreamResponse, Option<Events>), Miss> {
        let version = if legacy { Version::Legacy } else { Version::Current };
        let streams = matches!(operation, Operation::Stream | Operation::Subscribe);
        let mut request = (self.worded(operation, subject, version))
            .header(VERSION_HEADER, version.number())
            .header(ACCEPT, if streams { "text/event-stream" } else { "application/json" })
            .header("traceparent", trace.to_string());
        if matches!(operation, Operation::Get | Operation::Cancel) {
            request = request.timeout(PATIENCE);
        }
        let began = Instant::now();
        let response = request.send().await.map_err(|error| match error.is_connect() || error.is_redirect() {
            true => Miss::Unsent(outbound::cause(&error)),
            false => Miss::Lost(outbound::cause(&error)),
        })?;
        reply::read(response, began.elapsed()).await
    }

    fn worded(&self, operation: Operation, subject: &Subject, version: Version) -> RequestBuilder {
        let mut params = match (subject, version) {
            (Subject::Task(id), _) => json!({"id": id}),
            (Subject::Message(message), Version::Current) => json!({"message": message}),
            (Subject::Message(message), Version::Legacy) => {
                json!({"message": legacy_event(&sdk::StreamResponse::Message((*message).clone()))})
            }
        };
        // Its task's id must be journalled as early as can be, so the send does not wait for the work.
        match (operation, version) {
            (Operation::Send, Version::Current) => params["configuration"] = json!({"returnImmediately": true}),
            (Operation::Send, Version::Legacy) => {
                params["configuration"] = json!({"blocking": false, "acceptedOutputModes": []})
            }
            _ => {}
        }
        let mut url = self.card.endpoint.clone();
        let post = |url, body: Value| {
            self.request(Method::POST, url).header(CONTENT_TYPE, "application/json").body(body.to_string())
        };
        let tenant = self.card.tenant.as_deref().filter(|_| version == Version::Current);
        if !self.card.rest {
            tenant.into_iter().for_each(|tenant| params["tenant"] = tenant.into());
            return post(
                url,
                json!({"jsonrpc": "2.0", "id": 1, "method": operation.method(version), "params": params}),
            );
        }
        const SEGMENT: &percent_encoding::AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
        let segment = |text: &str| format!("/{}", utf8_percent_encode(text, SEGMENT));
        let path = match (operation, subject) {
            (Operation::Stream, Subject::Message(_)) => "/message:stream".into(),
            (_, Subject::Message(_)) => "/message:send".into(),
            (Operation::Cancel, Subject::Task(id)) => format!("/tasks{}:cancel", segment(id)),
            (Operation::Subscribe, Subject::Task(id)) => format!("/tasks{}:subscribe", segment(id)),
            (_, Subject::Task(id)) => format!("/tasks{}", segment(id)),
        };
        url.set_path(&format!("{}{}{path}", url.path().trim_end_matches('/'), tenant.map(segment).unwrap_or_default()));
        if operation == Operation::Get { self.request(Method::GET, url) } else { post(url, params) }
    }
}
