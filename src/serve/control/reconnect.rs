//! A client that survives a lost connection: it reconnects, and repeats the queries that were open, so no event is missed.

use std::{io, time::Duration};

use backon::{BackoffBuilder, ExponentialBuilder};
use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use url::Url;

use super::*;
use crate::client::{Client, Responder, ServerEnd};

/// A small query this often detects a connection that has died silently, as when the network changes.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(5);
const REPLY_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(3);
const RETRY_BACKOFF: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(100)).with_max_delay(MAX_RETRY_DELAY);

/// A command is never sent again or late: the engine that answers next may not know whether it was applied.
const OUTCOME_UNKNOWN: &str =
    "The connection was lost before the engine answered. Look whether the command took effect.";
const NOT_SENT: &str = "There is no connection to the engine, so nothing was sent.";

#[derive(Clone)]
pub enum AttachTarget {
    Folder(StateFolder),
    Url { url: Url, token: String },
}

#[derive(Clone)]
pub struct AttachOptions {
    pub target: AttachTarget,
    pub actor: String,
    pub read_only: bool,
}

struct Reconnector {
    options: AttachOptions,
    port: ServerEnd,
    /// Queries to send after reconnecting.
    pending: Vec<(ClientRequest, Responder)>,
    /// The newest event seen, which shows whether the next engine has the same journal.
    last_event: Option<(Seq, Time)>,
}

impl AttachOptions {
    /// The client is told that the engine has gone only if one comes back with another journal.
    pub async fn open(self) -> io::Result<Client> {
        let engine = self.dial().await?;
        let newest = async { event_at(&engine, engine.overview().await?.seq).await };
        let last_event = newest.await.map_err(io::Error::other)?;
        let (client, port) = Client::new(&self.actor);
        port.connection.send_replace(engine.connection().borrow().clone());
        tokio::spawn(Reconnector { options: self, port, pending: Vec::new(), last_event }.run(engine));
        Ok(client)
    }

    async fn dial(&self) -> io::Result<Client> {
        let dialled = async {
            match &self.target {
                AttachTarget::Folder(folder) => dial(folder, &self.actor, self.read_only).await,
                AttachTarget::Url { url, token } => websocket::dial(url, token, &self.actor, self.read_only).await,
            }
        };
        timeout(REPLY_TIMEOUT, dialled).await.map_err(|_| io::Error::other("it does not answer"))?
    }
}

async fn event_at(engine: &Client, seq: Seq) -> Result<Option<(Seq, Time)>, EngineError> {
    let events = engine.page(EventScope::All, seq.saturating_sub(1), seq).await?;
    Ok(events.last().map(|event| (event.seq, event.at)))
}

impl Reconnector {
    async fn run(mut self, mut engine: Client) -> Option<()> {
        loop {
            self.relay(engine).await?;
            engine = self.reconnect().await?;
            self.port.connection.send_replace(engine.connection().borrow().clone());
        }
    }

    /// Returns when the connection is lost, or with `None` when the client has been dropped.
    async fn relay(&mut self, engine: Client) -> Option<()> {
        let lost = CancellationToken::new();
        let forward = |(request, mut responder): (ClientRequest, Responder)| {
            let answer = lost.run_until_cancelled(engine.request(request.clone()));
            async move {
                tokio::select! {
                    answer = answer => Some((request, responder, answer.unwrap_or(Err(EngineError::Stopped)))),
                    () = responder.closed() => None,
                }
            }
        };
        let mut open: FuturesUnordered<_> = std::mem::take(&mut self.pending).into_iter().map(forward).collect();
        let mut heartbeat = std::pin::pin!(async {
            sleep(HEARTBEAT_INTERVAL).await;
            while timeout(REPLY_TIMEOUT, engine.runs(None, 1)).await.is_ok_and(|runs| runs != Err(EngineError::Stopped))
            {
                sleep(HEARTBEAT_INTERVAL).await;
            }
        });
        let mut signals = engine.live_updates();
        while !(lost.is_cancelled() && open.is_empty()) {
            tokio::select! {
                request = self.port.requests.recv(), if !lost.is_cancelled() => open.push(forward(request?)),
                () = &mut heartbeat, if !lost.is_cancelled() => lost.cancel(),
                signal = signals.recv() => drop(signal.map(|signal| self.port.live_updates.send(signal))),
                Some(answered) = open.next() => match answered {
                    Some((request, responder, Err(EngineError::Stopped))) => {
                        lost.cancel();
                        self.defer_or_refuse(request, responder, OUTCOME_UNKNOWN);
                    }
                    Some((_, responder, answer)) => {
                        if let Ok(Answer::Follow(batch)) = &answer {
                            self.last_event = batch.events.last().map(|event| (event.seq, event.at)).or(self.last_event);
                        }
                        let _ = responder.send(answer);
                    }
                    None => {}
                },
            }
        }
        Some(())
    }

    fn defer_or_refuse(&mut self, request: ClientRequest, responder: Responder, error: &str) {
        self.pending.retain(|(_, responder)| !responder.is_closed());
        match request {
            ClientRequest::Query(_) => self.pending.push((request, responder)),
            ClientRequest::Submit(_) => _ = responder.send(Err(EngineError::Refused(error.into()))),
        }
    }

    /// `None` when the client has been dropped, or the journal is no longer the one that it has followed.
    async fn reconnect(&mut self) -> Option<Client> {
        let (options, last_event, connection) = (self.options.clone(), self.last_event, self.port.connection.clone());
        let mut dialled = std::pin::pin!(async {
            let mut why = "the engine has stopped or cannot be reached".to_owned();
            for delay in RETRY_BACKOFF.without_max_times().build() {
                connection.send_modify(|connection| connection.lost = Some(why));
                sleep(delay).await;
                why = match options.dial().await {
                    Ok(engine) => {
                        match timeout(REPLY_TIMEOUT, event_at(&engine, last_event.map_or(0, |(seq, _)| seq))).await {
                            Ok(Ok(event)) => return (event == last_event).then_some(engine),
                            _ => "the engine does not answer".into(),
                        }
                    }
                    Err(error) if error.kind() == io::ErrorKind::NotFound => "no engine is running".into(),
                    Err(error) => error.to_string(),
                };
            }
            None
        });
        loop {
            tokio::select! {
                engine = &mut dialled => return engine,
                request = self.port.requests.recv() => {
                    let (request, responder) = request?;
                    self.defer_or_refuse(request, responder, NOT_SENT);
                }
            }
        }
    }
}
