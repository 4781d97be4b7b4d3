//! Drives a remote A2A agent's task: a call that sends the work, then for each question a call that asks and one that answers.
//!
//! Like a flow it keeps nothing. After a restart it asks for the same calls, and gets those that ended from the journal.

mod result;
mod send;

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use result::RemoteStatus;
use send::OpenSend;
use serde_json::{Value, json};

use super::{Driver, DriverCall, DriverChannel, DriverFuture, DriverServices, DriverStart, TaskView};
use crate::{
    a2a::RemoteClient,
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
    busy: Arc<AtomicUsize>,
}

impl A2aDriver {
    pub fn new(services: DriverServices) -> Self {
        Self { services, clients: HashMap::new(), sends: HashMap::new(), busy: Arc::default() }
    }

    fn client(&mut self, agent: &Agent) -> Option<Arc<RemoteClient>> {
        let remote = agent.a2a.as_ref()?;
        if self.clients.get(&agent.name).is_none_or(|client| client.remote != *remote) {
            self.clients.insert(agent.name.clone(), Arc::new(RemoteClient::new(remote.clone())));
        }
        self.clients.get(&agent.name).cloned()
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
        let remote = match view.task.remote.as_deref() {
            Some((call, _)) if has_ended(call) => return,
            remote => remote.map(|(_, remote)| remote.clone()),
        };
        if send.is_some() || remote.is_some() {
            let client = agent.and_then(|agent| self.client(agent));
            self.cancel_remote_task(view, client, send, remote);
        }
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
        if let Some(client) = self.client(agent) {
            let send = self.send(view, agent, client, call);
            self.sends.insert(view.task.id, send);
        }
    }

    fn is_busy(&self) -> bool {
        self.busy.load(Ordering::Relaxed) > 0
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
