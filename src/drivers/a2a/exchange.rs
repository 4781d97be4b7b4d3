//! One message to a remote agent: gets it there at most once, then follows its task until that ends or asks.

use std::{sync::Arc, time::Duration};

use ::a2a::{self as sdk, StreamResponse};
use backon::{BackoffBuilder, ExponentialBuilder};
use futures_util::StreamExt;
use tokio::{
    sync::{Mutex, watch},
    time::Instant,
};
use tokio_util::sync::CancellationToken;

use super::{BusyGuard, result::output_of};
use crate::{
    a2a::{PeerError, PeerEvents, PeerRequest, REQUEST_TIMEOUT, RemotePeer, adk, is_ended_or_waiting, text_of},
    config::{RemoteAgentConfig, RetryPolicy},
    drivers::{CallEvent, DriverServices},
    executor::CallOutcome,
    protocol::*,
};

const MIN_POLL_INTERVAL: Duration = Duration::from_millis(50);
const MAX_POLL_INTERVAL: Duration = Duration::from_secs(2);
/// How long a task may go on showing the question that was just answered, before that counts as asking it again.
const ANSWER_GRACE: Duration = Duration::from_secs(5);

/// A remote agent whose card is read when it is first needed, and again after a failure.
pub struct RemoteClient {
    pub remote: RemoteAgentConfig,
    peer: Mutex<Option<Arc<RemotePeer>>>,
}

impl RemoteClient {
    pub fn new(remote: RemoteAgentConfig) -> Self {
        Self { remote, peer: Mutex::default() }
    }

    pub async fn peer(&self) -> Result<Arc<RemotePeer>, PeerError> {
        let mut peer = self.peer.lock().await;
        match &*peer {
            Some(peer) => Ok(peer.clone()),
            None => Ok(peer.insert(Arc::new(RemotePeer::connect(&self.remote).await?)).clone()),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum DeliveryState {
    NotSent,
    /// An answer that may have arrived before a restart.
    MaybeDelivered,
    Delivered,
}

pub struct RemoteExchange {
    pub call: CallId,
    pub client: Arc<RemoteClient>,
    /// It has the same id on every attempt, and names its task if it is not the first.
    pub message: sdk::Message,
    pub delivery: DeliveryState,
    /// A person has been told that its outcome is unknown, and has asked to try again.
    pub retry_approved: bool,
    pub trace: TraceParent,
    pub retries: RetryPolicy,
    /// Once set, a message that has not been sent yet is never sent.
    pub withdrawn: CancellationToken,
    /// Takes the remote task, once the agent has named it.
    pub accepted: watch::Sender<Option<RemoteTask>>,
    /// Held until then, since an engine that stopped earlier could not find that task again.
    pub busy: Option<BusyGuard>,
    pub services: DriverServices,
}

enum ExchangeError {
    Failed(String),
    /// Its task may exist, or may have ended, and we cannot tell.
    Unknown(String),
}

impl RemoteExchange {
    /// Reports the call's outcome. Returns the reason, if nobody can tell what became of the message.
    pub async fn run(mut self) -> Option<String> {
        let settled = self.deliver_and_follow().await;
        if settled.is_err() {
            self.client.peer.lock().await.take();
        }
        let secrets = &self.services.secrets;
        let outcome = match settled {
            Ok(task) => CallOutcome::Returned(output_of(task, &self.client, secrets).await),
            Err(ExchangeError::Failed(cause)) => {
                CallOutcome::error(&format!("The remote agent gave no result: {cause}"), secrets)
            }
            Err(ExchangeError::Unknown(cause)) => CallOutcome::Unknown(secrets.redact_owned(cause)),
        };
        let unknown = if let CallOutcome::Unknown(cause) = &outcome { Some(cause.clone()) } else { None };
        (self.services.events)(CallEvent::Finished { call: self.call, outcome });
        unknown
    }

    /// The remote task, once it has ended or waits for input. A bare message counts as a completed task.
    async fn deliver_and_follow(&mut self) -> Result<sdk::Task, ExchangeError> {
        let mut task = empty_task(self.message.task_id.clone().unwrap_or_default(), self.message.context_id.clone());
        let mut waits = self.retries.delays();
        let (mut answered, mut events) = (None, None);
        while self.delivery != DeliveryState::Delivered {
            let error = match self.deliver(&mut task, &mut answered).await {
                Ok(stream) => {
                    events = stream;
                    if !task.id.is_empty() {
                        self.accepted.send_replace(Some(remote_ids(&task)));
                        (self.services.events)(CallEvent::Accepted { call: self.call, remote: remote_ids(&task) });
                        self.busy = None;
                    }
                    break;
                }
                Err(PeerError::Refused { message, .. }) => {
                    return Err(ExchangeError::Failed(format!("it refused: {message}")));
                }
                Err(PeerError::Lost(error)) if task.id.is_empty() || self.delivery == DeliveryState::MaybeDelivered => {
                    return Err(ExchangeError::Unknown(format!("the message may have arrived, but {error}")));
                }
                Err(PeerError::Lost(error)) => {
                    self.delivery = DeliveryState::MaybeDelivered;
                    error
                }
                Err(PeerError::Unsent(error)) => error,
            };
            let Some(wait) = waits.next() else {
                let error = format!("it cannot be reached: {error}");
                if self.delivery == DeliveryState::NotSent {
                    return Err(ExchangeError::Failed(error));
                }
                return Err(ExchangeError::Unknown(error));
            };
            (self.services.events)(CallEvent::Retrying { call: self.call, error, wait });
            tokio::time::sleep(wait).await;
        }
        self.follow(task, answered, events).await
    }

    /// `answered` becomes the status that an answer is a reply to.
    async fn deliver(
        &mut self,
        task: &mut sdk::Task,
        answered: &mut Option<sdk::TaskStatus>,
    ) -> Result<Option<PeerEvents>, PeerError> {
        let peer = self.client.peer().await?;
        if !task.id.is_empty() {
            match peer.get(&remote_ids(task), self.trace).await {
                Ok(now) => *task = now,
                Err(error) if error.is_not_understood() => {}
                Err(PeerError::Lost(error)) => return Err(PeerError::Unsent(error)),
                Err(error) => return Err(error),
            }
            let history = task.history.as_deref().unwrap_or_default();
            let at_work = matches!(task.status.state, sdk::TaskState::Working | sdk::TaskState::Submitted);
            let arrived = history.iter().any(|heard| heard.message_id == self.message.message_id);
            if arrived || task.status.state.is_terminal() || (at_work && self.delivery == DeliveryState::MaybeDelivered)
            {
                return Ok(None);
            }
            if self.delivery == DeliveryState::MaybeDelivered && history.is_empty() {
                return Err(PeerError::Lost("its task keeps no history that would show it".into()));
            }
            self.delivery = DeliveryState::NotSent;
            *answered = Some(task.status.clone());
        }
        if self.withdrawn.is_cancelled() {
            return Err(PeerError::refused("the message was withdrawn".into()));
        }
        let mut message = self.message.clone();
        adk::answer_open_calls(&task.status, &mut message);
        let cannot_stream = |error: &PeerError| {
            error.is_not_understood()
                || matches!(error, PeerError::Refused { code: sdk::error_code::UNSUPPORTED_OPERATION, .. })
        };
        let request = if peer.card.streams { PeerRequest::Stream(&message) } else { PeerRequest::Send(&message) };
        let (first, events) = match peer.call(request, self.trace).await {
            Err(error) if peer.card.streams && cannot_stream(&error) => {
                peer.call(PeerRequest::Send(&message), self.trace).await?
            }
            reply => reply?,
        };
        match first {
            // A message that names a task may be no more than a remark on it.
            StreamResponse::Message(message) if message.task_id.is_none() || events.is_none() => {
                task.status =
                    sdk::TaskStatus { state: sdk::TaskState::Completed, message: Some(message), timestamp: None };
                Ok(None)
            }
            first => {
                self.apply_event(task, first);
                Ok(events)
            }
        }
    }

    async fn follow(
        &self,
        mut task: sdk::Task,
        answered: Option<sdk::TaskStatus>,
        events: Option<PeerEvents>,
    ) -> Result<sdk::Task, ExchangeError> {
        let (began, mut known) = (Instant::now(), remote_ids(&task));
        let settled = |task: &sdk::Task| {
            is_ended_or_waiting(&task.status.state)
                && (answered.as_ref() != Some(&task.status) || began.elapsed() > ANSWER_GRACE)
        };
        if let Some(events) = events {
            self.read_stream(&mut task, events, &settled).await;
        }
        if known.id.is_empty() || known.context.is_empty() {
            known = remote_ids(&task);
        }
        // An agent without tasks may stream one message, which names a task all the same.
        let only_spoke = task.status.state == sdk::TaskState::Unspecified && task.status.message.is_some();
        let backoff = ExponentialBuilder::new().with_min_delay(MIN_POLL_INTERVAL).with_max_delay(MAX_POLL_INTERVAL);
        let mut delays = backoff.with_factor(1.5).without_max_times().build();
        let (mut last_reached, mut subscribes) = (Instant::now(), true);
        while !settled(&task) {
            let fetched = async {
                let peer = self.client.peer().await?;
                Ok((peer.get(&known, self.trace).await?, peer))
            };
            match fetched.await {
                Ok((now, _)) if settled(&now) => return Ok(now),
                Ok((now, peer)) => {
                    self.apply_event(&mut task, StreamResponse::Task(now));
                    if subscribes && peer.card.streams && !is_ended_or_waiting(&task.status.state) {
                        subscribes = self.wait_for_change(&peer, task.clone(), &settled).await;
                    }
                    last_reached = Instant::now();
                }
                Err(PeerError::Refused { .. }) if only_spoke => task.status.state = sdk::TaskState::Completed,
                // It may have done the work, so a failure would invite its parent to have it done twice.
                Err(PeerError::Refused { code, message }) if code != sdk::error_code::INTERNAL_ERROR => {
                    let why = format!("its task {} cannot be followed to its end: {message}", task.id);
                    if self.retry_approved && code == sdk::error_code::TASK_NOT_FOUND {
                        return Err(ExchangeError::Failed(why));
                    }
                    return Err(ExchangeError::Unknown(format!("{why}; approve to look again")));
                }
                Err(error) if last_reached.elapsed() > self.client.remote.reconnect_seconds.0 => {
                    let why = format!("its task {} is out of reach ({error}); approve to look again", task.id);
                    return Err(ExchangeError::Unknown(why));
                }
                Err(_) => {}
            }
            tokio::time::sleep(delays.next().unwrap_or(MAX_POLL_INTERVAL)).await;
        }
        Ok(task)
    }

    /// A stream that is joined late has gaps, so it only says when to look. False if the agent has no such streams.
    async fn wait_for_change(
        &self,
        peer: &RemotePeer,
        mut task: sdk::Task,
        settled: &impl Fn(&sdk::Task) -> bool,
    ) -> bool {
        match tokio::time::timeout(REQUEST_TIMEOUT, peer.call(PeerRequest::Subscribe(&task.id), self.trace)).await {
            Ok(Ok((first, Some(events)))) => {
                self.apply_event(&mut task, first);
                self.read_stream(&mut task, events, settled).await;
                true
            }
            Ok(Err(PeerError::Refused { .. }) | Ok(_)) => false,
            Ok(Err(_)) | Err(_) => true,
        }
    }

    /// Until the task settles, or the stream ends, breaks or falls silent.
    async fn read_stream(&self, task: &mut sdk::Task, mut events: PeerEvents, settled: &impl Fn(&sdk::Task) -> bool) {
        while !settled(task)
            && let Ok(Some(Ok(event))) = tokio::time::timeout(REQUEST_TIMEOUT, events.next()).await
        {
            self.apply_event(task, event);
        }
    }

    fn apply_event(&self, task: &mut sdk::Task, event: StreamResponse) {
        match event {
            StreamResponse::Task(whole) => {
                let known = task.artifacts.take();
                *task = whole;
                task.artifacts = task.artifacts.take().or(known);
            }
            StreamResponse::Message(message) => {
                if let Some(id) = &message.task_id {
                    task.id.clone_from(id);
                }
                task.status.message = Some(message);
            }
            StreamResponse::StatusUpdate(update) => {
                task.id = update.task_id;
                task.context_id = update.context_id;
                // The last thing that it said may be all the result there is.
                let earlier = std::mem::replace(&mut task.status, update.status).message;
                task.history = earlier.map(|said| vec![said]).or(task.history.take());
            }
            StreamResponse::ArtifactUpdate(update) => {
                let (artifact, append) = (update.artifact, update.append);
                task.id = update.task_id;
                task.context_id = update.context_id;
                let artifacts = task.artifacts.get_or_insert_default();
                let same = |known: &&mut sdk::Artifact| {
                    known.artifact_id == artifact.artifact_id && (append == Some(true) || !known.artifact_id.is_empty())
                };
                match artifacts.iter_mut().rev().find(same) {
                    Some(known) if append == Some(true) => known.parts.extend(artifact.parts),
                    Some(known) => *known = artifact,
                    None => artifacts.push(artifact),
                }
                return;
            }
        }
        if let Some(said) = &task.status.message {
            let message = Some(summary_line(&self.services.secrets.redact(&text_of(&said.parts)), 200));
            let progress = LiveUpdate::Progress { call: self.call, done: 0.0, total: None, message };
            let _ = self.services.live_updates.send(progress);
        }
    }
}

fn remote_ids(task: &sdk::Task) -> RemoteTask {
    RemoteTask { id: task.id.clone(), context: task.context_id.clone() }
}

fn empty_task(id: String, context: Option<String>) -> sdk::Task {
    let status = sdk::TaskStatus { state: sdk::TaskState::Unspecified, message: None, timestamp: None };
    sdk::Task { id, context_id: context.unwrap_or_default(), status, artifacts: None, history: None, metadata: None }
}
