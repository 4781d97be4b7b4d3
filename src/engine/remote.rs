//! A remote task's sends: commits each before it goes, journals the remote's id for it, and cancels what is left behind.

use std::{collections::HashMap, sync::Arc};

use ::a2a as sdk;
use serde_json::json;
use tokio::task::AbortHandle;
use tokio_util::sync::CancellationToken;

use super::{Engine, Input, commit::Effect};
use crate::{
    a2a::{self, DeliveryState, ExchangeError, MessageContents, RemoteClient, RemoteEvent, RemoteExchange},
    config::{Agent, AnsweredBy},
    executor::{CallOutcome, OutputFile, ToolOutput},
    protocol::*,
    secrets::Secrets,
    state::CallPhase,
};

const ENDED: &str = r#"{"ended":true}"#;

#[derive(Default)]
pub struct Remotes {
    contacts: HashMap<Text, Arc<RemoteClient>>,
    sends: HashMap<CallId, Sending>,
    cancels: usize,
}

/// It outlives its task if that ends before the remote agent has said what to cancel.
struct Sending {
    task: TaskId,
    contact: Arc<RemoteClient>,
    trace: TraceParent,
    flight: AbortHandle,
    withdrawn: CancellationToken,
    accepted: bool,
}

pub enum RemoteNews {
    Word(CallId, RemoteEvent),
    Settled(CallId, CallOutcome),
    Canceled(TaskId, Result<(), String>),
}

impl Remotes {
    /// Stopping now would lose track of a remote task.
    pub fn is_unsettled(&self) -> bool {
        self.cancels > 0 || self.sends.values().any(|send| !send.accepted)
    }

    fn contact(&mut self, agent: &Agent) -> Option<Arc<RemoteClient>> {
        let remote = agent.a2a.as_ref()?;
        if self.contacts.get(&agent.name).is_none_or(|contact| contact.remote != *remote) {
            self.contacts.insert(agent.name.clone(), Arc::new(RemoteClient::new(remote.clone())));
        }
        self.contacts.get(&agent.name).cloned()
    }
}

impl Engine {
    pub(super) fn start_send(&mut self, id: CallId, text: String) {
        let call = &self.state.calls[&id];
        let task = &self.state.tasks[&call.task];
        let delivery = match &task.remote {
            Some(remote) if remote.0 == id => DeliveryState::Delivered,
            Some(_) if call.started.is_some() && call.approval.is_none() => DeliveryState::MaybeDelivered,
            _ => DeliveryState::NotSent,
        };
        self.emit(task.id, EventKind::CallStarted { call: id, writes: false });
        self.journal.require_sync();
        self.after_commit(Effect::SendRemote(id, text, delivery));
    }

    /// A first message that may have arrived, with no task to look for it in.
    pub(super) fn is_unanswered_send(&self, id: CallId) -> bool {
        let task = &self.state.tasks[&self.state.calls[&id].task];
        task.driver == DriverKind::Remote && task.remote.is_none()
    }

    pub(super) fn send_remote(&mut self, id: CallId, text: String, delivery: DeliveryState) {
        let Some(call) = self.state.calls.get(&id).filter(|call| call.phase == CallPhase::Running) else { return };
        let task = &self.state.tasks[&call.task];
        let Some(agent) = self.seats.get(&task.id).map(|seat| &seat.agent) else { return };
        let Some(contact) = self.remotes.contact(agent) else { return };
        let (trace, withdrawn) = (self.state.trace_parent(task), CancellationToken::new());
        let data = (agent.has_json_input() && call.step == 1).then(|| json::parse_keeping_digits(&text).ok()).flatten();
        let known = task.remote.as_ref().map(|remote| &remote.1);
        let message = sdk::Message {
            message_id: uuid::Builder::from_random_bytes(
                Hash::of(format!("{} {id} {}", trace.trace, call.opened.0).as_bytes()).0,
            )
            .into_uuid()
            .to_string(),
            task_id: known.map(|known| known.id.clone()),
            context_id: known.map(|known| known.context.clone()).filter(|context| !context.is_empty()),
            ..sdk::Message::new(sdk::Role::User, vec![data.map_or_else(|| sdk::Part::text(text), sdk::Part::data)])
        };
        let (inputs, words, secrets) = (self.inputs.clone(), self.inputs.clone(), self.secrets.clone());
        let mut exchange = RemoteExchange {
            client: contact.clone(),
            message,
            delivery,
            retry_approved: call.was_unknown,
            trace,
            retries: agent.tool_retry_policy,
            withdrawn: withdrawn.clone(),
            on_event: move |word| _ = words.send(Input::Remote(RemoteNews::Word(id, word))),
        };
        let flight = tokio::spawn(async move {
            let withdrawn = exchange.withdrawn.clone();
            let given_up = async {
                withdrawn.cancelled().await;
                tokio::time::sleep(a2a::REQUEST_TIMEOUT).await;
            };
            let settled = tokio::select! {
                settled = exchange.run() => settled,
                () = given_up => Err(ExchangeError::Unknown("it never named its task".into())),
            };
            let outcome = match settled {
                Ok(task) => CallOutcome::Returned(returned(task, &exchange.client, &secrets).await),
                Err(ExchangeError::Failed(why)) => CallOutcome::Returned(ToolOutput::error(
                    secrets.redact(&format!("The remote agent gave no result: {why}")),
                )),
                Err(ExchangeError::Unknown(why)) => CallOutcome::Unknown(secrets.redact_owned(why)),
            };
            let _ = inputs.send(Input::Remote(RemoteNews::Settled(id, outcome)));
        });
        let (flight, accepted) = (flight.abort_handle(), delivery == DeliveryState::Delivered);
        self.remotes.sends.insert(id, Sending { task: task.id, contact, trace, flight, withdrawn, accepted });
    }

    pub(super) fn on_remote(&mut self, news: RemoteNews) {
        match news {
            RemoteNews::Word(id, word) => self.on_word(id, word),
            RemoteNews::Settled(id, outcome) => match (self.remotes.sends.remove(&id), outcome) {
                (Some(send), CallOutcome::Unknown(why)) if send.withdrawn.is_cancelled() => {
                    self.left_running(send.task, &why)
                }
                (Some(send), _) if send.withdrawn.is_cancelled() => {}
                (Some(_), CallOutcome::Returned(returned)) => self.finish_call(id, returned),
                (Some(_), CallOutcome::Unknown(why)) => self.raise_unknown(id, &why),
                (None, _) | (_, CallOutcome::Stale) => {}
            },
            RemoteNews::Canceled(task, outcome) => {
                self.remotes.cancels -= 1;
                outcome.err().into_iter().for_each(|why| self.left_running(task, &why));
            }
        }
    }

    fn on_word(&mut self, call: CallId, word: RemoteEvent) {
        let Some(send) = self.remotes.sends.get_mut(&call) else { return };
        let task = send.task;
        match word {
            RemoteEvent::Accepted(remote) if send.withdrawn.is_cancelled() => {
                send.flight.abort();
                let (contact, trace) = (send.contact.clone(), send.trace);
                self.remotes.sends.remove(&call);
                self.cancel_remote(task, contact, remote, trace);
            }
            _ if send.withdrawn.is_cancelled() => {}
            RemoteEvent::Accepted(remote) => {
                send.accepted = true;
                let [id, context] = [remote.id, remote.context].map(|name| self.secrets.redact_owned(name));
                let remote = RemoteTask { id, context };
                self.emit(task, EventKind::RemoteAccepted { call, remote });
                self.commits.hurry();
            }
            RemoteEvent::Retrying { error, wait } => {
                let (error, wait_ms) = (self.secrets.redact(&error).into(), wait.as_millis() as u64);
                self.emit(task, EventKind::Retried { task, call: Some(call), error, wait_ms });
            }
            RemoteEvent::Progress(said) => {
                let message = Some(summary_line(&self.secrets.redact(&said), 200));
                let _ = self.signals.send(LiveUpdate::Progress { call, done: 0.0, total: None, message });
            }
        }
    }

    /// For a task that is ending: asks its remote agent to stop too.
    pub(super) fn stop_remote(&mut self, id: TaskId) {
        let task = &self.state.tasks[&id];
        if task.driver != DriverKind::Remote {
            return;
        }
        let (remote, trace) = (task.remote.clone(), self.state.trace_parent(task));
        let agent = self.seats.get(&id).map(|seat| &seat.agent).or(self.cluster.agents.get(&*task.agent)).cloned();
        for call in task.open.all() {
            let Some(send) = self.remotes.sends.get(&call) else { continue };
            send.withdrawn.cancel();
            if remote.is_some() {
                send.flight.abort();
                self.remotes.sends.remove(&call);
            }
            self.end_call(call, CallState::Canceled, "Canceled. The remote agent is asked to stop.");
        }
        let Some((call, remote)) = remote.map(|remote| *remote) else { return };
        let details = self.state.calls[&call].output.as_ref().and_then(|output| output.structured.as_ref());
        if details.is_none_or(|details| details.preview() != ENDED) {
            match agent.and_then(|agent| self.remotes.contact(&agent)) {
                Some(contact) => self.cancel_remote(id, contact, remote, trace),
                None => self.left_running(id, "the cluster file no longer has its address"),
            }
        }
    }

    fn cancel_remote(&mut self, task: TaskId, contact: Arc<RemoteClient>, remote: RemoteTask, trace: TraceParent) {
        self.remotes.cancels += 1;
        let inputs = self.inputs.clone();
        tokio::spawn(async move {
            let outcome = async { contact.peer().await?.cancel(&remote, trace).await }.await;
            let outcome = outcome.map_err(|miss| format!("its task {} could not be canceled: {miss}", remote.id));
            let _ = inputs.send(Input::Remote(RemoteNews::Canceled(task, outcome)));
        });
    }

    fn left_running(&mut self, task: TaskId, why: &str) {
        if self.recall(task).is_ok() {
            self.notice(task, &format!("The remote agent of {task} may still be at work: {why}"));
        }
    }
}

/// The result of the call that a settled remote task answers. Its artifacts are taken when it has ended.
async fn returned(task: sdk::Task, contact: &RemoteClient, secrets: &Secrets) -> ToolOutput {
    use sdk::TaskState::*;
    let download =
        |url: String| async move { contact.peer().await.map_err(|miss| miss.to_string())?.download(&url).await };
    let (state, mut made, mut said) = (task.status.state, MessageContents::default(), MessageContents::default());
    for artifact in task.artifacts.into_iter().flatten().filter(|_| state.is_terminal()) {
        made.add(artifact.parts, "", artifact.name.as_deref(), download).await;
    }
    let last_words = task.history.into_iter().flatten().rfind(|message| message.role == sdk::Role::Agent);
    if let Some(message) = task.status.message.or(last_words.filter(|_| made.text.is_empty())) {
        said.add(message.parts, "\n", None, download).await;
    }
    let mut text = match state {
        // JSON stays whole, for a flow or an output schema to read.
        Completed if serde_json::from_str::<serde::de::IgnoredAny>(&made.text).is_ok() => made.text,
        Completed if made.text.contains(said.text.trim()) => made.text,
        Completed => format!("{}\n\n{}", made.text, said.text).trim_start().into(),
        InputRequired if said.text.is_empty() => "The remote agent needs more input, and does not say what.".into(),
        InputRequired => said.text,
        AuthRequired => format!("The remote agent needs authorization. Answer when it is given. {}", said.text),
        Rejected => format!("The remote agent rejected the task. {}", said.text),
        Canceled => format!("The remote agent canceled the task. {}", said.text),
        _ => format!("The remote agent failed. {}\n{}", said.text, made.text).trim_end().into(),
    };
    made.missing.iter().chain(&said.missing).for_each(|line| text += &format!("\n[{line}]"));
    let mut files = Vec::new();
    for file in made.files.into_iter().chain(said.files) {
        match without_secrets(file, secrets) {
            Ok(Attachment { name, media_type, bytes }) => {
                files.push(OutputFile { name, media_type, bytes, auxiliary: false })
            }
            Err(line) => text += &format!("\n[{line}]"),
        }
    }
    let structured = match (&state, contact.remote.questions) {
        (InputRequired, AnsweredBy::Parent) => json!({"asks": "parent"}),
        (InputRequired | AuthRequired, _) => json!({"asks": "operator"}),
        _ => json!({"ended": true}),
    };
    let failed = state.is_terminal() && state != Completed;
    ToolOutput { text: secrets.redact_owned(text), failed, structured: Some(structured), files, restore: None }
}

/// Text is redacted. Other content cannot be, so it is kept only if it holds no secret.
pub(super) fn without_secrets(file: Attachment, secrets: &Secrets) -> Result<Attachment, String> {
    let name = secrets.redact_owned(file.name);
    let bytes = match String::from_utf8(file.bytes.0) {
        Ok(text) => secrets.redact_owned(text).into_bytes(),
        Err(error) if secrets.found_in(error.as_bytes()) => {
            return Err(format!("{name} holds a secret, and was left out"));
        }
        Err(error) => error.into_bytes(),
    };
    Ok(Attachment { name, media_type: secrets.redact_owned(file.media_type), bytes: Binary(bytes) })
}
