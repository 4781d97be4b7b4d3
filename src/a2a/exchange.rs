//! One message to a remote agent: gets it there at most once, then follows its task until that ends or asks.

use std::{sync::Arc, time::Duration};

use ::a2a::{self as sdk, StreamResponse};
use futures_util::StreamExt;
use tokio::{sync::Mutex, time::Instant};
use tokio_util::sync::CancellationToken;

use super::{Events, Miss, Operation, PATIENCE, Peer, Subject, is_settled, text_of};
use crate::{
    config::{Remote, RetryPolicy},
    protocol::*,
};

const FIRST_POLL: Duration = Duration::from_millis(50);
const SLOWEST_POLL: Duration = Duration::from_secs(2);
/// How long a task may go on showing the question that was just answered, before that counts as asking it again.
const ANSWER_GRACE: Duration = Duration::from_secs(5);

/// A remote agent whose card is read when it is first needed, and again after a failure.
pub struct Contact {
    pub remote: Remote,
    peer: Mutex<Option<Arc<Peer>>>,
}

impl Contact {
    pub fn new(remote: Remote) -> Self {
        Self { remote, peer: Mutex::default() }
    }

    pub async fn peer(&self) -> Result<Arc<Peer>, Miss> {
        let mut peer = self.peer.lock().await;
        match &*peer {
            Some(peer) => Ok(peer.clone()),
            None => Ok(peer.insert(Arc::new(Peer::find(&self.remote).await?)).clone()),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Delivery {
    Due,
    /// An answer that may have arrived before a restart.
    Doubtful,
    Arrived,
}

pub struct Exchange<F> {
    pub contact: Arc<Contact>,
    /// It has the same id on every attempt, and names its task if it is not the first.
    pub message: sdk::Message,
    pub delivery: Delivery,
    /// A person has been told that its outcome is unknown, and has asked to try again.
    pub doubted: bool,
    pub trace: TraceParent,
    pub retries: RetryPolicy,
    /// Once set, a message that has not gone stays here.
    pub withdrawn: CancellationToken,
    pub tell: F,
}

pub enum Word {
    Accepted(RemoteTask),
    Retrying { error: String, wait: Duration },
    Progress(String),
}

pub enum Halt {
    Failed(String),
    /// Its task may exist, or may have ended, and we cannot tell.
    Unknown(String),
}

impl<F: Fn(Word)> Exchange<F> {
    /// The remote task, once it has ended or waits for input. A bare message counts as a completed task.
    pub async fn settle(&mut self) -> Result<sdk::Task, Halt> {
        let settled = self.deliver_and_follow().await;
        if settled.is_err() {
            self.contact.peer.lock().await.take();
        }
        settled
    }

    async fn deliver_and_follow(&mut self) -> Result<sdk::Task, Halt> {
        let mut task = blank(self.message.task_id.clone().unwrap_or_default(), self.message.context_id.clone());
        let mut waits = self.retries.waits();
        let (mut answered, mut events) = (None, None);
        while self.delivery != Delivery::Arrived {
            let error = match self.deliver(&mut task, &mut answered).await {
                Ok(stream) => {
                    (events, self.delivery) = (stream, Delivery::Arrived);
                    if !task.id.is_empty() {
                        (self.tell)(Word::Accepted(names_of(&task)));
                    }
                    break;
                }
                Err(Miss::Refused { message, .. }) => return Err(Halt::Failed(format!("it refused: {message}"))),
                Err(Miss::Lost(error)) if task.id.is_empty() || self.delivery == Delivery::Doubtful => {
                    return Err(Halt::Unknown(format!("the message may have arrived, but {error}")));
                }
                Err(Miss::Lost(error)) => {
                    self.delivery = Delivery::Doubtful;
                    error
                }
                Err(Miss::Unsent(error)) => error,
            };
            let Some(wait) = waits.next() else {
                let halt = if self.delivery == Delivery::Due { Halt::Failed } else { Halt::Unknown };
                return Err(halt(format!("it cannot be reached: {error}")));
            };
            (self.tell)(Word::Retrying { error, wait });
            tokio::time::sleep(wait).await;
        }
        self.follow(task, answered, events).await
    }

    /// `answered` becomes the status that an answer is a reply to.
    async fn deliver(
        &mut self,
        task: &mut sdk::Task,
        answered: &mut Option<sdk::TaskStatus>,
    ) -> Result<Option<Events>, Miss> {
        let peer = self.contact.peer().await?;
        if !task.id.is_empty() {
            match peer.get(&names_of(task), self.trace).await {
                Ok(now) => *task = now,
                Err(miss) if miss.is_not_understood() => {}
                Err(Miss::Lost(error)) => return Err(Miss::Unsent(error)),
                Err(miss) => return Err(miss),
            }
            let history = task.history.as_deref().unwrap_or_default();
            let at_work = matches!(task.status.state, sdk::TaskState::Working | sdk::TaskState::Submitted);
            let arrived = history.iter().any(|heard| heard.message_id == self.message.message_id);
            if arrived || task.status.state.is_terminal() || (at_work && self.delivery == Delivery::Doubtful) {
                return Ok(None);
            }
            if self.delivery == Delivery::Doubtful && history.is_empty() {
                return Err(Miss::Lost("its task keeps no history that would show it".into()));
            }
            self.delivery = Delivery::Due;
            *answered = Some(task.status.clone());
        }
        if self.withdrawn.is_cancelled() {
            return Err(Miss::refused("the message was withdrawn".into()));
        }
        let message = Subject::Message(&self.message);
        let cannot_stream = |miss: &Miss| {
            miss.is_not_understood()
                || matches!(miss, Miss::Refused { code: sdk::error_code::UNSUPPORTED_OPERATION, .. })
        };
        let operation = if peer.card.streams { Operation::Stream } else { Operation::Send };
        let (first, events) = match peer.call(operation, &message, self.trace).await {
            Err(miss) if peer.card.streams && cannot_stream(&miss) => {
                peer.call(Operation::Send, &message, self.trace).await?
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
                self.absorb(task, first);
                Ok(events)
            }
        }
    }

    async fn follow(
        &self,
        mut task: sdk::Task,
        answered: Option<sdk::TaskStatus>,
        events: Option<Events>,
    ) -> Result<sdk::Task, Halt> {
        let (began, mut known) = (Instant::now(), names_of(&task));
        let settled = |task: &sdk::Task| {
            is_settled(&task.status.state)
                && (answered.as_ref() != Some(&task.status) || began.elapsed() > ANSWER_GRACE)
        };
        if let Some(events) = events {
            self.read(&mut task, events, &settled).await;
        }
        if known.id.is_empty() || known.context.is_empty() {
            known = names_of(&task);
        }
        // An agent without tasks may stream one message, which names a task all the same.
        let only_spoke = task.status.state == sdk::TaskState::Unspecified && task.status.message.is_some();
        let (mut wait, mut last_reached, mut subscribes) = (FIRST_POLL, Instant::now(), true);
        while !settled(&task) {
            let looked = async {
                let peer = self.contact.peer().await?;
                Ok((peer.get(&known, self.trace).await?, peer))
            };
            match looked.await {
                Ok((now, _)) if settled(&now) => return Ok(now),
                Ok((now, peer)) => {
                    self.absorb(&mut task, StreamResponse::Task(now));
                    if subscribes && peer.card.streams && !is_settled(&task.status.state) {
                        subscribes = self.await_news(&peer, task.clone(), &settled).await;
                    }
                    last_reached = Instant::now();
                }
                Err(Miss::Refused { .. }) if only_spoke => task.status.state = sdk::TaskState::Completed,
                // It may have done the work, so a failure would invite its parent to have it done twice.
                Err(Miss::Refused { code, message }) if code != sdk::error_code::INTERNAL_ERROR => {
                    let why = format!("its task {} cannot be followed to its end: {message}", task.id);
                    return Err(match self.doubted && code == sdk::error_code::TASK_NOT_FOUND {
                        true => Halt::Failed(why),
                        false => Halt::Unknown(format!("{why}; approve to look again")),
                    });
                }
                Err(miss) if last_reached.elapsed() > self.contact.remote.reconnect_seconds.0 => {
                    let id = &task.id;
                    return Err(Halt::Unknown(format!(
                        "its task {id} is out of reach ({miss}); approve to look again"
                    )));
                }
                Err(_) => {}
            }
            tokio::time::sleep(wait).await;
            wait = SLOWEST_POLL.min(wait * 3 / 2);
        }
        Ok(task)
    }

    /// A stream that is joined late has gaps, so it only says when to look. False if the agent has no such streams.
    async fn await_news(&self, peer: &Peer, mut task: sdk::Task, settled: &impl Fn(&sdk::Task) -> bool) -> bool {
        let subject = Subject::Task(&task.id);
        match tokio::time::timeout(PATIENCE, peer.call(Operation::Subscribe, &subject, self.trace)).await {
            Ok(Ok((first, Some(events)))) => {
                self.absorb(&mut task, first);
                self.read(&mut task, events, settled).await;
                true
            }
            Ok(Err(Miss::Refused { .. }) | Ok(_)) => false,
            Ok(Err(_)) | Err(_) => true,
        }
    }

    /// Until the task settles, or the stream ends, breaks or falls silent.
    async fn read(&self, task: &mut sdk::Task, mut events: Events, settled: &impl Fn(&sdk::Task) -> bool) {
        while !settled(task)
            && let Ok(Some(Ok(event))) = tokio::time::timeout(PATIENCE, events.next()).await
        {
            self.absorb(task, event);
        }
    }

    fn absorb(&self, task: &mut sdk::Task, event: StreamResponse) {
        match event {
            StreamResponse::Task(whole) => {
                let known = task.artifacts.take();
                *task = whole;
                task.artifacts = task.artifacts.take().or(known);
            }
            StreamResponse::Message(message) => {
                message.task_id.iter().for_each(|id| task.id.clone_from(id));
                task.status.message = Some(message);
            }
            StreamResponse::StatusUpdate(update) => {
                (task.id, task.context_id) = (update.task_id, update.context_id);
                // The last thing that it said may be all the result there is.
                let earlier = std::mem::replace(&mut task.status, update.status).message;
                task.history = earlier.map(|said| vec![said]).or(task.history.take());
            }
            StreamResponse::ArtifactUpdate(sdk::TaskArtifactUpdateEvent {
                task_id,
                context_id,
                artifact,
                append,
                ..
            }) => {
                (task.id, task.context_id) = (task_id, context_id);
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
            (self.tell)(Word::Progress(text_of(&said.parts)));
        }
    }
}

fn names_of(task: &sdk::Task) -> RemoteTask {
    RemoteTask { id: task.id.clone(), context: task.context_id.clone() }
}

fn blank(id: String, context: Option<String>) -> sdk::Task {
    let status = sdk::TaskStatus { state: sdk::TaskState::Unspecified, message: None, timestamp: None };
    sdk::Task { id, context_id: context.unwrap_or_default(), status, artifacts: None, history: None, metadata: None }
}
