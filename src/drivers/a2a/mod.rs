//! Drives a remote A2A agent's task: a call that sends the work, then for each question a call that asks and one that answers.
//!
//! Like a flow it keeps nothing. After a restart it asks for the same calls, and gets those that ended from the journal.

mod exchange;
mod result;

use std::{collections::HashMap, sync::Arc};

use ::a2a as sdk;
use exchange::{DeliveryState, RemoteClient, RemoteExchange};
use result::RemoteStatus;
use serde_json::{Value, json};
use tokio::{sync::watch, task::JoinHandle};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{CallEvent, Driver, DriverCall, DriverChannel, DriverFuture, DriverServices, DriverStart, TaskView};
use crate::{
    a2a::REQUEST_TIMEOUT,
    config::Agent,
    protocol::{driver::*, *},
    state::{Call, Task},
};

/// A send has the name and arguments of a delegation, so that one rule covers both.
const SEND_TOOL: &str = "task";

pub struct A2aDriver {
    services: DriverServices,
    clients: HashMap<Text, Arc<RemoteClient>>,
    /// The latest send of each live task.
    sends: HashMap<TaskId, OpenSend>,
    /// Counts the sends that have no remote task yet, and the cancellations under way.
    busy: TaskTracker,
}

/// The driver is busy until this is dropped.
type BusyGuard = Box<dyn Send + Sync>;

struct OpenSend {
    /// Ends with the reason, if nobody can tell what became of the message.
    running: JoinHandle<Option<String>>,
    /// Keeps a message that has not gone from going.
    withdrawn: CancellationToken,
    /// The remote task, once the agent has named it.
    accepted: watch::Receiver<Option<RemoteTask>>,
}

impl A2aDriver {
    pub fn new(services: DriverServices) -> Self {
        Self { services, clients: HashMap::new(), sends: HashMap::new(), busy: TaskTracker::new() }
    }

    fn client(&mut self, agent: &Agent) -> Option<Arc<RemoteClient>> {
        let remote = agent.a2a.as_ref()?;
        if self.clients.get(&agent.name).is_none_or(|client| client.remote != *remote) {
            self.clients.insert(agent.name.clone(), Arc::new(RemoteClient::new(remote.clone())));
        }
        self.clients.get(&agent.name).cloned()
    }

    fn hold_busy(&self) -> BusyGuard {
        let events = self.services.events.clone();
        Box::new(scopeguard::guard(self.busy.token(), move |token| {
            drop(token);
            events(CallEvent::Idle);
        }))
    }
}

impl Driver for A2aDriver {
    fn start(&mut self, DriverStart { mut channel, view, .. }: DriverStart) -> Result<DriverFuture, String> {
        let (agent, description) = (view.task.agent.clone(), view.text(&view.task.description)?);
        Ok(Box::pin(async move {
            let outcome = converse(&mut channel, &agent, description).await;
            channel.finish(outcome).await;
        }))
    }

    fn cancel(&mut self, view: TaskView, agent: Option<&Arc<Agent>>) {
        let send = self.sends.remove(&view.task.id);
        let has_ended = |call: &CallId| {
            let details = view.state.calls[call].output.as_ref().and_then(|output| output.structured.as_ref());
            RemoteStatus::parse(details.map(Payload::preview)).ended
        };
        let known = match view.task.remote.as_deref() {
            Some((call, _)) if has_ended(call) => return,
            None if send.is_none() => return,
            remote => remote.map(|(_, remote)| remote.clone()),
        };
        if let Some(send) = &send {
            send.withdrawn.cancel();
        }
        let (client, trace) = (agent.and_then(|agent| self.client(agent)), view.state.trace_parent(view.task));
        let cancel = async move {
            let remote = match send {
                Some(send) if known.is_none() => send.wait_for_remote_task().await?,
                Some(send) => {
                    send.running.abort();
                    known
                }
                None => known,
            };
            let Some(remote) = remote else { return Ok::<_, String>(()) };
            let client = client.ok_or("the cluster file no longer has its address")?;
            let canceled = async { client.peer().await?.cancel(&remote, trace).await }.await;
            canceled.map_err(|error| format!("its task {} could not be canceled: {error}", remote.id))
        };
        let (task, events, busy) = (view.task.id, self.services.events.clone(), self.hold_busy());
        tokio::spawn(async move {
            if let Err(cause) = cancel.await {
                let text = format!("The remote agent of {task} may still be at work: {cause}");
                events(CallEvent::Warning { task, text });
            }
            drop(busy);
        });
    }

    /// A first message may have arrived, and there is no remote task in which to look for it.
    fn can_recover(&self, task: &Task, _: &Call) -> bool {
        task.remote.is_some()
    }

    fn tools(&self) -> Vec<ToolSpec> {
        let text = json!({"type": "string"});
        let parameters =
            json!({"type": "object", "properties": {"agent": text, "description": text}, "required": ["description"]});
        vec![ToolSpec { name: SEND_TOOL.into(), description: "Send a message to the remote agent.".into(), parameters }]
    }

    fn execute(&mut self, view: TaskView, agent: &Agent, call: DriverCall) {
        let Some(client) = self.client(agent) else { return };
        let delivery = match view.task.remote.as_deref() {
            Some((accepted, _)) if *accepted == call.call.id => DeliveryState::Delivered,
            Some(_) if call.is_resent => DeliveryState::MaybeDelivered,
            _ => DeliveryState::NotSent,
        };
        let exchange = RemoteExchange {
            call: call.call.id,
            client,
            message: message_for(view, agent, &call),
            delivery,
            retry_approved: call.call.was_unknown,
            trace: view.state.trace_parent(view.task),
            retries: agent.tool_retry_policy,
            withdrawn: CancellationToken::new(),
            accepted: watch::Sender::new(None),
            busy: (delivery != DeliveryState::Delivered).then(|| self.hold_busy()),
            services: self.services.clone(),
        };
        let (withdrawn, accepted) = (exchange.withdrawn.clone(), exchange.accepted.subscribe());
        self.sends.insert(view.task.id, OpenSend { running: tokio::spawn(exchange.run()), withdrawn, accepted });
    }

    fn is_busy(&self) -> bool {
        !self.busy.is_empty()
    }
}

async fn converse(channel: &mut DriverChannel, agent: &str, mut text: Text) -> Result<String, String> {
    let mut previous = None;
    let mut call = async |name: String, tool: &str, arguments: Value| {
        let name = Text::from(name);
        let needs = previous.replace(name.clone()).into_iter().collect();
        let node = NodeCall { name, needs, tool: tool.into(), arguments, undoes: None };
        let result = channel.call(node).await.ok_or("it was stopped")?;
        if result.ok { Ok(result) } else { Err(result.text.to_string()) }
    };
    let mut round = 0;
    loop {
        round += 1;
        let reply = call(format!("send {round}"), SEND_TOOL, json!({"agent": agent, "description": text})).await?;
        let Some(to) = RemoteStatus::parse(reply.structured.as_deref()).asks else { return Ok(reply.text.to_string()) };
        text = call(format!("question {round}"), "ask", json!({"question": reply.text, "to": to})).await?.text;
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
