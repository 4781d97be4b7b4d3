//! Sends one message to a remote agent, and cancels the remote task when ours ends first.

use std::sync::{Arc, atomic::Ordering};

use ::a2a as sdk;
use tokio::{sync::watch, task::JoinHandle};
use tokio_util::sync::CancellationToken;

use super::{A2aDriver, result::output_of};
use crate::{
    a2a::{DeliveryState, ExchangeError, REQUEST_TIMEOUT, RemoteClient, RemoteEvent, RemoteExchange},
    config::Agent,
    drivers::{CallEvent, DriverCall, DriverServices, TaskView},
    executor::{CallOutcome, ToolOutput},
    protocol::*,
};

pub struct OpenSend {
    /// Ends with the reason, if nobody can tell what became of the message.
    running: JoinHandle<Option<String>>,
    /// Keeps a message that has not gone from going.
    withdrawn: CancellationToken,
    /// The remote task, once the agent has named it.
    accepted: watch::Receiver<Option<RemoteTask>>,
}

impl A2aDriver {
    /// The driver is busy until the returned value is dropped.
    fn hold_busy(&self) -> impl Drop + use<> {
        self.busy.fetch_add(1, Ordering::Relaxed);
        scopeguard::guard((self.busy.clone(), self.services.events.clone()), |(count, events)| {
            count.fetch_sub(1, Ordering::Relaxed);
            events(CallEvent::Idle);
        })
    }

    pub(super) fn send(&self, view: TaskView, agent: &Agent, client: Arc<RemoteClient>, call: DriverCall) -> OpenSend {
        let (id, trace) = (call.call.id, view.state.trace_parent(view.task));
        let delivery = match view.task.remote.as_deref() {
            Some((accepted, _)) if *accepted == id => DeliveryState::Delivered,
            Some(_) if call.is_resent => DeliveryState::MaybeDelivered,
            _ => DeliveryState::NotSent,
        };
        let (accept, accepted) = watch::channel(None);
        let (services, withdrawn) = (self.services.clone(), CancellationToken::new());
        let busy = std::sync::Mutex::new((delivery != DeliveryState::Delivered).then(|| self.hold_busy()));
        let on_event = move |event| match event {
            RemoteEvent::Accepted(remote) => {
                accept.send_replace(Some(remote.clone()));
                (services.events)(CallEvent::Accepted { call: id, remote });
                drop(busy.lock().map(|mut busy| busy.take()));
            }
            RemoteEvent::Retrying { error, wait } => (services.events)(CallEvent::Retrying { call: id, error, wait }),
            RemoteEvent::Progress(text) => {
                let message = Some(summary_line(&services.secrets.redact(&text), 200));
                let _ = services.live_updates.send(LiveUpdate::Progress { call: id, done: 0.0, total: None, message });
            }
        };
        let mut exchange = RemoteExchange {
            client,
            message: message_for(view, agent, &call),
            delivery,
            retry_approved: call.call.was_unknown,
            trace,
            retries: agent.tool_retry_policy,
            withdrawn: withdrawn.clone(),
            on_event,
        };
        let DriverServices { secrets, events, .. } = self.services.clone();
        let running = tokio::spawn(async move {
            let outcome = match exchange.run().await {
                Ok(task) => CallOutcome::Returned(output_of(task, &exchange.client, &secrets).await),
                Err(ExchangeError::Failed(cause)) => CallOutcome::Returned(ToolOutput::error(
                    secrets.redact(&format!("The remote agent gave no result: {cause}")),
                )),
                Err(ExchangeError::Unknown(cause)) => CallOutcome::Unknown(secrets.redact_owned(cause)),
            };
            let unknown = if let CallOutcome::Unknown(cause) = &outcome { Some(cause.clone()) } else { None };
            events(CallEvent::Finished { call: id, outcome });
            unknown
        });
        OpenSend { running, withdrawn, accepted }
    }

    pub(super) fn cancel_remote_task(
        &self,
        view: TaskView,
        client: Option<Arc<RemoteClient>>,
        send: Option<OpenSend>,
        known: Option<RemoteTask>,
    ) {
        let (task, trace) = (view.task.id, view.state.trace_parent(view.task));
        let (events, busy) = (self.services.events.clone(), self.hold_busy());
        if let Some(send) = &send {
            send.withdrawn.cancel();
        }
        let cancel = async move {
            let remote = match (known, send) {
                (None, Some(send)) => send.wait_for_remote_task().await?,
                (known, send) => {
                    send.inspect(|send| send.running.abort());
                    known
                }
            };
            let Some(remote) = remote else { return Ok(()) };
            let client = client.ok_or("the cluster file no longer has its address")?;
            let canceled = async { client.peer().await?.cancel(&remote, trace).await }.await;
            canceled.map_err(|error| format!("its task {} could not be canceled: {error}", remote.id))
        };
        tokio::spawn(async move {
            if let Err(cause) = cancel.await {
                let text = format!("The remote agent of {task} may still be at work: {cause}");
                events(CallEvent::Warning { task, text });
            }
            drop(busy);
        });
    }
}

impl OpenSend {
    /// A message that is on its way can be canceled only once the agent has named its task. `None` if it made none.
    async fn wait_for_remote_task(mut self) -> Result<Option<RemoteTask>, String> {
        let _abort = scopeguard::guard(self.running.abort_handle(), |running| running.abort());
        let was_finished = self.running.is_finished();
        let named = async { self.accepted.wait_for(Option::is_some).await.ok().and_then(|remote| remote.clone()) };
        match tokio::time::timeout(REQUEST_TIMEOUT, named).await {
            Ok(Some(remote)) => Ok(Some(remote)),
            // The outcome of a send that had finished has been reported already.
            Ok(None) if was_finished => Ok(None),
            Ok(None) => self.running.await.ok().flatten().map_or(Ok(None), Err),
            Err(_) => Err("it never named its task".into()),
        }
    }
}

/// The message has the same id on every attempt, so that the remote agent can tell a repeat.
fn message_for(view: TaskView, agent: &Agent, DriverCall { call, arguments, .. }: &DriverCall) -> sdk::Message {
    let text = arguments["description"].as_str().unwrap_or_default();
    let part = match json::parse_keeping_digits(text) {
        Ok(data) if agent.has_json_input() && call.step == 1 => sdk::Part::data(data),
        _ => sdk::Part::text(text),
    };
    let seed = format!("{} {} {}", view.state.trace_parent(view.task).trace, call.id, call.opened.0);
    let remote = view.task.remote.as_ref().map(|remote| &remote.1);
    sdk::Message {
        message_id: uuid::Builder::from_random_bytes(Hash::of(seed.as_bytes()).0).into_uuid().to_string(),
        task_id: remote.map(|remote| remote.id.clone()),
        context_id: remote.map(|remote| remote.context.clone()).filter(|context| !context.is_empty()),
        ..sdk::Message::new(sdk::Role::User, vec![part])
    }
}
