//! A run as its caller sees it: the run's events, folded into a list of updates that only grows.
//!
//! A stream or a webhook is a place in that list, so a slow one holds nothing up and misses nothing.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
};

use tokio::sync::watch;

use super::push::PushConfigs;
use crate::protocol::*;

/// Shown in place of the real cause, which names the cluster's addresses, files and accounts.
const INTERNAL_FAILURE: &str = "The agent's model or one of its servers failed. Its operator can see why.";

pub struct TaskProjection {
    pub run: RunId,
    /// Where its first message came from.
    pub origin: MessageOrigin,
    pub log: watch::Sender<UpdateLog>,
    pub webhooks: Mutex<PushConfigs>,
}

#[derive(Default)]
pub struct UpdateLog {
    pub updates: Vec<Arc<TaskUpdate>>,
    /// Where the latest status is among them.
    pub status_index: usize,
    pub state: TaskState,
    /// The root has made a call.
    pub made_call: bool,
    root: TaskId,
    /// The model or a server of a task below the root has failed.
    had_internal_failure: bool,
    /// The open questions that the caller may answer.
    questions: Vec<(CallId, Payload)>,
    for_operator: BTreeSet<CallId>,
}

pub struct TaskUpdate {
    pub seq: Seq,
    pub at: Time,
    pub change: TaskChange,
}

pub enum TaskChange {
    CallerMessage { message_id: Text, text: Payload },
    Status { state: TaskState, said: Option<Payload> },
    Artifact(Box<Artifact>),
    Result(Payload),
}

impl TaskProjection {
    /// `None` unless the event is a caller's message.
    pub fn open(event: &Event) -> Option<Self> {
        let EventKind::A2aMessageReceived { task, origin, .. } = &event.kind else { return None };
        let mut log = UpdateLog { root: *task, ..UpdateLog::default() };
        log.set_status(event, TaskState::Submitted, None);
        log.fold(event);
        let log = watch::Sender::new(log);
        Some(Self { run: event.run?, origin: (**origin).clone(), log, webhooks: Mutex::default() })
    }

    /// `None` for a run that no caller started.
    pub fn from_events(events: &[Arc<Event>]) -> Option<Self> {
        let mut events = events.iter();
        let projection = events.find_map(|event| Self::open(event))?;
        for event in events {
            projection.apply(event);
        }
        Some(projection)
    }

    /// An ended task never changes, whatever the operator does with its run.
    pub fn apply(&self, event: &Event) {
        self.log.send_if_modified(|log| {
            let before = log.updates.len();
            if !log.state.has_ended() {
                log.fold(event);
            }
            log.updates.len() > before
        });
    }

    /// The task's id for its caller. The suffix tells it from the same run id in any other journal.
    pub fn id(&self) -> String {
        match self.origin.id_suffix {
            Some(suffix) => format!("{}-{suffix}", self.run),
            None => self.run.to_string(),
        }
    }

    pub fn state(&self) -> TaskState {
        self.log.borrow().state
    }

    pub fn len(&self) -> usize {
        self.log.borrow().updates.len()
    }

    pub fn changed_at(&self) -> Time {
        self.log.borrow().status().at
    }

    /// How many updates there were once this message had been taken in.
    pub fn len_at(&self, id: &str) -> usize {
        let is_it = |update: &Arc<TaskUpdate>| matches!(&update.change, TaskChange::CallerMessage { message_id, .. } if **message_id == *id);
        let log = self.log.borrow();
        log.updates.iter().rposition(is_it).map_or(log.updates.len(), |index| index + 1)
    }

    /// Waits for the update at `index`. `None` if the task has ended before it.
    pub async fn wait_for_update(&self, index: usize) -> Option<Arc<TaskUpdate>> {
        let mut log = self.log.subscribe();
        let log = log.wait_for(|log| index < log.updates.len() || log.state.has_ended()).await.ok()?;
        log.updates.get(index).cloned()
    }
}

fn is_internal_failure(code: Option<FailureCode>) -> bool {
    matches!(code, Some(FailureCode::Model | FailureCode::Setup))
}

impl UpdateLog {
    pub fn status(&self) -> &Arc<TaskUpdate> {
        &self.updates[self.status_index]
    }

    fn fold(&mut self, event: &Event) {
        match &event.kind {
            EventKind::A2aMessageReceived { origin, text, .. } => {
                // It answers the oldest question. The status comes first, so that it is true as of the message.
                if !self.questions.is_empty() {
                    self.questions.remove(0);
                    self.refresh_status(event);
                }
                let message_id = origin.message_id.clone();
                self.push(event, TaskChange::CallerMessage { message_id, text: text.clone() });
            }
            EventKind::TaskCreated(new) if new.fork.as_ref().is_some_and(|fork| fork.replaces == self.root) => {
                self.root = new.task
            }
            EventKind::StepBegun { task, .. } | EventKind::NodeBegun { task, .. } if *task == self.root => {
                self.made_call |= matches!(event.kind, EventKind::NodeBegun { .. });
                if self.state == TaskState::Submitted {
                    self.refresh_status(event);
                }
            }
            EventKind::Replied { task, text, calls, .. } if *task == self.root && !calls.is_empty() => {
                self.made_call = true;
                if !text.preview().trim().is_empty() {
                    self.set_status(event, TaskState::Working, Some(text.clone()));
                }
            }
            EventKind::CallAdded { task, .. } if *task == self.root => self.made_call = true,
            EventKind::CallerAsked { call, text } => {
                let position = self.questions.partition_point(|(earlier, _)| earlier < call);
                self.questions.insert(position, (*call, text.clone()));
                if position == 0 {
                    self.refresh_status(event);
                }
            }
            EventKind::InboxItemRaised { id, .. } if !self.questions.iter().any(|(call, _)| call == id) => {
                let is_first = self.for_operator.insert(*id) && self.for_operator.len() == 1;
                if is_first && self.questions.is_empty() {
                    self.refresh_status(event);
                }
            }
            EventKind::Approved { call, .. }
            | EventKind::FormAnswered { call, .. }
            | EventKind::CallEnded { call, .. } => {
                let was_shown = self.questions.first().is_some_and(|(first, _)| first == call);
                self.questions.retain(|(open, _)| open != call);
                let was_last =
                    self.for_operator.remove(call) && self.for_operator.is_empty() && self.questions.is_empty();
                let is_ending = matches!(event.kind, EventKind::CallEnded { state: CallState::Canceled, .. });
                if was_last || (was_shown && !is_ending) {
                    self.refresh_status(event);
                }
            }
            EventKind::ArtifactPublished(artifact) if !artifact.auxiliary => {
                self.push(event, TaskChange::Artifact(artifact.clone()))
            }
            EventKind::TaskEnded { task, cause: Some(EndCause::Forked), .. } if *task == self.root => {
                self.refresh_status(event)
            }
            EventKind::TaskEnded { task, state, result, error, code, .. } if *task == self.root => {
                // What a task that failed had so far is a record of its calls, and stays inside.
                let result = if *state == TaskState::Completed { result.clone() } else { None };
                if let Some(result) = &result {
                    self.push(event, TaskChange::Result(result.clone()));
                }
                // A flow fails with the error of the task below it that did.
                let is_private =
                    is_internal_failure(*code) || (*code == Some(FailureCode::Call) && self.had_internal_failure);
                let error = if is_private { Some(INTERNAL_FAILURE.into()) } else { error.clone() };
                self.set_status(event, *state, result.or(error.map(Payload::Inline)));
            }
            EventKind::TaskEnded { code, .. } => self.had_internal_failure |= is_internal_failure(*code),
            _ => {}
        }
    }

    /// What waits for the operator is no question to the caller, so the task is still working.
    fn refresh_status(&mut self, event: &Event) {
        match self.questions.first() {
            Some((_, question)) => self.set_status(event, TaskState::InputRequired, Some(question.clone())),
            None => {
                let waits =
                    (!self.for_operator.is_empty()).then(|| Payload::Inline("Waiting for the operator.".into()));
                self.set_status(event, TaskState::Working, waits)
            }
        }
    }

    fn set_status(&mut self, event: &Event, state: TaskState, said: Option<Payload>) {
        self.state = state;
        self.status_index = self.updates.len();
        self.push(event, TaskChange::Status { state, said });
    }

    fn push(&mut self, event: &Event, change: TaskChange) {
        self.updates.push(Arc::new(TaskUpdate { seq: event.seq, at: event.at, change }));
    }
}
