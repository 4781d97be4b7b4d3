//! The handle through which the console and the CLI reach an engine, in this process or behind a socket.

mod follower;
mod load;
mod on_ask;

use std::{path::PathBuf, sync::Arc};

use futures_util::{Stream, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use tokio::sync::{broadcast, mpsc, oneshot, watch};

use crate::protocol::*;
pub use follower::Follower;
pub use on_ask::OnAsk;

const LIVE_UPDATE_BACKLOG: usize = 1024;
const CHUNK_BYTES: u64 = 8 << 20;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ClientRequest {
    Submit(Submission),
    Query(Query),
}

pub type Responder = oneshot::Sender<EngineResult<Answer>>;

/// How a client stands to its engine. The default is that of an engine in the client's own process.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ConnectionState {
    pub is_remote: bool,
    /// The engine refuses its commands.
    pub read_only: bool,
    /// Why there is no line, while it dials again.
    pub lost: Option<String>,
}

/// The far end of a [`Client`].
pub struct ServerEnd {
    pub requests: mpsc::UnboundedReceiver<(ClientRequest, Responder)>,
    pub live_updates: broadcast::Sender<LiveUpdate>,
    pub connection: watch::Sender<ConnectionState>,
}

/// Saves a task's run as a test case of this name, and returns the case's file. It blocks.
pub type CaseSaver = Arc<dyn Fn(TaskId, &str) -> EngineResult<PathBuf> + Send + Sync>;

#[derive(Clone)]
pub struct Client {
    actor: Text,
    requests: mpsc::UnboundedSender<(ClientRequest, Responder)>,
    live_updates: broadcast::Sender<LiveUpdate>,
    batches: Option<BatchHandle>,
    case_saver: Option<CaseSaver>,
    connection: watch::Receiver<ConnectionState>,
}

impl QueryClient for Client {
    fn query(&self, query: Query) -> impl Future<Output = EngineResult<Answer>> + Send {
        self.request(ClientRequest::Query(query))
    }
}

impl Client {
    /// `actor` is journalled with every command that the client sends.
    pub fn new(actor: &str) -> (Self, ServerEnd) {
        let (requests, receiver) = mpsc::unbounded_channel();
        let live_updates = broadcast::Sender::new(LIVE_UPDATE_BACKLOG);
        let (connection, watched) = watch::channel(ConnectionState::default());
        let client = Self {
            actor: actor.into(),
            requests,
            live_updates: live_updates.clone(),
            connection: watched,
            batches: None,
            case_saver: None,
        };
        (client, ServerEnd { requests: receiver, live_updates, connection })
    }

    /// The same client, with `role` added to its actor's name.
    pub fn acting_as(&self, role: &str) -> Self {
        self.named(&format!("{} ({role})", self.actor))
    }

    /// The same client, for another actor.
    pub fn named(&self, actor: &str) -> Self {
        Self { actor: actor.into(), ..self.clone() }
    }

    pub fn with_batches(&self, batches: BatchHandle) -> Self {
        Self { batches: Some(batches), ..self.clone() }
    }

    /// `None` where no batch can be started.
    pub fn batches(&self) -> Option<BatchHandle> {
        self.batches.clone()
    }

    pub fn with_case_saver(&self, saver: CaseSaver) -> Self {
        Self { case_saver: Some(saver), ..self.clone() }
    }

    pub async fn save_case(&self, task: TaskId, name: String) -> EngineResult<PathBuf> {
        let elsewhere = || EngineError::refused("a test can be saved only in a console on the cluster's own machine");
        let save = self.case_saver.clone().ok_or_else(elsewhere)?;
        tokio::task::spawn_blocking(move || save(task, &name)).await.map_err(EngineError::refused)?
    }

    pub fn connection(&self) -> watch::Receiver<ConnectionState> {
        self.connection.clone()
    }

    pub fn live_updates(&self) -> broadcast::Receiver<LiveUpdate> {
        self.live_updates.subscribe()
    }

    /// Sent when called, not when awaited, so requests reach the engine in the order they were made.
    pub fn request(&self, request: ClientRequest) -> impl Future<Output = EngineResult<Answer>> + use<> {
        let (responder, answer) = oneshot::channel();
        let _ = self.requests.send((request, responder));
        async { answer.await.unwrap_or(Err(EngineError::Stopped)) }
    }

    pub fn submit(&self, command: Command) -> impl Future<Output = EngineResult<CommandOutput>> + use<> {
        let id = uuid::Uuid::new_v4().simple().to_string();
        let answer = self.request(ClientRequest::Submit(Submission { id, actor: self.actor.clone(), command }));
        async {
            match answer.await? {
                Answer::Done(done) => Ok(done),
                _ => Err(EngineError::wrong_answer()),
            }
        }
    }

    /// Every event of `scope` up to `until`, fetched a page at a time.
    pub async fn events(&self, scope: EventScope, until: Seq) -> EngineResult<Vec<Arc<Event>>> {
        self.events_after(scope, 0, until).await
    }

    pub async fn events_after(&self, scope: EventScope, after: Seq, until: Seq) -> EngineResult<Vec<Arc<Event>>> {
        let mut events: Vec<Arc<Event>> = Vec::new();
        loop {
            let after = events.last().map_or(after, |event| event.seq);
            let page = self.page(scope, after, until).await?;
            if page.is_empty() {
                return Ok(events);
            }
            events.extend(page);
        }
    }

    /// The events of these tasks that the run's outline leaves out.
    pub async fn steps(&self, run: RunId, tasks: Vec<TaskId>) -> EngineResult<Vec<Arc<Event>>> {
        let mut events = Vec::new();
        for page in self.step_events(run, tasks).await?.chunks(MAX_EVENTS_BY_NUMBER) {
            events.extend(self.events_by_number(page.into()).await?);
        }
        Ok(events)
    }

    /// At most `limit` bytes of a payload, from `offset`.
    pub async fn bytes(&self, payload: &Payload, offset: u64, limit: u64) -> EngineResult<Vec<u8>> {
        match payload {
            Payload::Inline(text) => Ok(text.bytes().skip(offset as usize).take(limit as usize).collect()),
            // As one frame it would hold up all else on the line, and on a slow one look like silence.
            Payload::Blob(blob) if offset == 0 && limit >= blob.bytes && self.connection.borrow().is_remote => {
                self.chunks(payload).try_concat().await
            }
            Payload::Blob(blob) => Ok(self.blob(blob.hash, offset, limit).await?.0),
        }
    }

    /// A whole payload, a piece at a time. The last piece is an error if the content has changed on disk.
    pub fn chunks(&self, payload: &Payload) -> impl Stream<Item = EngineResult<Vec<u8>>> + use<> {
        let start = (self.clone(), payload.clone(), blake3::Hasher::new());
        stream::try_unfold(start, async |(client, payload, mut read)| {
            let piece = match &payload {
                _ if read.count() >= payload.bytes() => return Ok(None),
                Payload::Inline(text) => text.as_bytes().to_vec(),
                // The journal finds an offset by walking to it, so pieces of one size would take quadratic time.
                Payload::Blob(blob) => client.blob(blob.hash, read.count(), CHUNK_BYTES.max(blob.bytes / 16)).await?.0,
            };
            let is_last = piece.is_empty() || read.update(&piece).count() >= payload.bytes();
            match &payload {
                Payload::Blob(blob) if is_last && !read.finalize().as_bytes().starts_with(&blob.hash.0) => {
                    Err(EngineError::Refused(format!("the journal is damaged: blob {} has changed", blob.hash)))
                }
                _ => Ok(Some((piece, (client, payload, read)))),
            }
        })
    }

    pub async fn text(&self, payload: &Payload) -> EngineResult<String> {
        self.bytes(payload, 0, payload.bytes()).await.map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
    }

    /// `Null` if the payload is not JSON.
    pub async fn json(&self, payload: &Payload) -> EngineResult<serde_json::Value> {
        Ok(serde_json::from_str(&self.text(payload).await?).unwrap_or_default())
    }
}
