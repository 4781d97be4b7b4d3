//! What decides a task's steps. A driver never touches the journal, policy or inbox.
//!
//! A new kind of driver needs a variant of [`DriverKind`], and an implementation of [`Driver`] in a folder here. The
//! compiler then points to each `match` that must know of it.

mod a2a;
pub mod acp;
mod channel;
mod direct;
pub mod flow;
pub mod model;
mod recorded;
pub mod undo;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

pub use channel::*;
pub use direct::DirectCall;
use futures_util::future::BoxFuture;
use serde_json::Value;
use tokio::sync::broadcast;

use crate::{
    config::{Agent, Cluster},
    executor::{CallOutcome, Executor},
    gate::ToolRegistry,
    journal::Payloads,
    protocol::*,
    recording::Playbacks,
    secrets::Secrets,
    state::{Call, State, Task},
};

/// One kind of driver. What it can do is in [`DriverKind::capabilities`].
pub trait Driver: Send {
    /// Returns the work of driving one task, which talks to the engine over `start.channel`. The engine drops it to stop it.
    fn start(&mut self, start: DriverStart) -> Result<DriverFuture, String>;

    /// Stops whatever the driver has outside this process for a task that has ended.
    fn cancel(&mut self, _view: TaskView, _agent: Option<&Arc<Agent>>) {}

    /// Whether a call that was running when the engine stopped, or its host was lost, is safe to make again.
    fn can_recover(&self, _task: &Task, call: &Call) -> bool {
        !call.writes
    }

    /// The tools that the driver runs itself. Their calls pass the gate like any other.
    fn tools(&self) -> Vec<ToolSpec> {
        Vec::new()
    }

    /// Runs a call of one of [`Self::tools`], whose start is on disk. It ends with [`CallEvent::Finished`].
    fn execute(&mut self, _view: TaskView, _agent: &Agent, _call: DriverCall) {}

    /// Tells a driver that cannot wait for the end of a step that one of its calls has a result.
    fn on_call_ended(&mut self, _view: TaskView, _call: &Call) {}

    /// Whether stopping the engine now would lose track of something. [`CallEvent::Idle`] follows when that changes.
    fn is_busy(&self) -> bool {
        false
    }
}

pub type DriverFuture = BoxFuture<'static, ()>;

/// What a driver may read about a task.
#[derive(Clone, Copy)]
pub struct TaskView<'a> {
    pub task: &'a Task,
    pub state: &'a State,
    pub cluster: &'a Cluster,
    pub payloads: &'a dyn Payloads,
}

pub struct DriverStart<'a> {
    pub channel: DriverChannel,
    pub view: TaskView<'a>,
    pub agent: &'a Agent,
    pub executor: &'a Executor,
    pub tools: Option<&'a ToolRegistry>,
    /// For a driver that uses a model.
    pub prefixes: Option<model::RequestPrefixes>,
}

pub struct DriverCall<'a> {
    pub call: &'a Call,
    pub arguments: Value,
    /// It was under way when the engine stopped, so it may have arrived.
    pub is_resent: bool,
}

/// News of calls under way, from the driver, executor or worker that runs them.
pub enum CallEvent {
    /// An outside agent has taken the work of this call.
    Accepted { call: CallId, remote: RemoteTask },
    /// An attempt has failed, and the next follows after `wait`.
    Retrying { call: CallId, error: String, wait: Duration },
    /// The call is over, though its outcome may be unknown.
    Finished { call: CallId, outcome: CallOutcome },
    /// Something that the operator should see, and that ends nothing.
    Warning { task: TaskId, text: String },
    /// A driver may no longer be busy.
    Idle,
}

/// What every driver is made with.
#[derive(Clone)]
pub struct DriverServices {
    pub secrets: Secrets,
    pub live_updates: broadcast::Sender<LiveUpdate>,
    pub events: Arc<dyn Fn(CallEvent) + Send + Sync>,
}

/// One driver of each kind, made when it is first needed.
pub struct Drivers {
    services: DriverServices,
    made: BTreeMap<DriverKind, Box<dyn Driver>>,
}

impl Drivers {
    pub fn new(services: DriverServices, playbacks: Option<&Playbacks>) -> Self {
        let mut made: BTreeMap<DriverKind, Box<dyn Driver>> = BTreeMap::new();
        if let Some(playbacks) = playbacks.filter(|playbacks| playbacks.is_offline) {
            made.insert(DriverKind::Model, Box::new(recorded::RecordedModelDriver(playbacks.clone())));
        }
        // An external agent runs its own tools, so nothing could keep it from writing. No test starts one.
        if let Some(playbacks) = playbacks {
            made.insert(DriverKind::External, Box::new(recorded::RecordedModelDriver(playbacks.clone())));
        }
        Self { services, made }
    }

    pub fn get(&mut self, kind: DriverKind) -> &mut dyn Driver {
        let driver = self.made.entry(kind).or_insert_with(|| match kind {
            DriverKind::Model => Box::new(model::ModelDriver(self.services.clone())),
            DriverKind::Flow => Box::new(flow::FlowDriver),
            DriverKind::Remote => Box::new(a2a::A2aDriver::new(self.services.clone())),
            DriverKind::External => Box::new(acp::AcpDriver::new(self.services.clone())),
            DriverKind::Undo => Box::new(undo::UndoDriver),
            DriverKind::Direct => Box::new(direct::DirectDriver),
        });
        driver.as_mut()
    }

    pub fn is_busy(&self) -> bool {
        self.made.values().any(|driver| driver.is_busy())
    }
}

impl TaskView<'_> {
    fn text(&self, payload: &Payload) -> Result<Text, String> {
        self.payloads.text(payload).map_err(|error| error.to_string())
    }

    fn json(&self, payload: &Payload) -> Result<Value, String> {
        self.payloads.json(payload).map_err(|error| error.to_string())
    }
}

/// The definition whose limits a task runs under.
pub fn agent_of(view: TaskView) -> Result<Arc<Agent>, String> {
    match (&view.task.undo, view.task.driver) {
        (Some(job), _) => agent_of(TaskView { task: &view.state.tasks[&job.of], ..view }),
        (None, DriverKind::Direct) => direct::agent_of(view).map(Arc::new),
        (None, _) => view.cluster.agent(&view.task.agent).cloned(),
    }
}

/// The agents whose tools a task calls: its own, or for an undo those that made the writes.
pub fn tool_owners(view: TaskView, own: &Arc<Agent>) -> Vec<Arc<Agent>> {
    let Some(job) = &view.task.undo else { return vec![own.clone()] };
    let writers = job.calls.iter().map(|call| &view.state.tasks[&view.state.calls[call].task]);
    let distinct: BTreeMap<&Text, &Task> = writers.map(|writer| (&writer.agent, writer)).collect();
    distinct.into_values().filter_map(|task| agent_of(TaskView { task, ..view }).ok()).collect()
}

/// The cluster file may have made the agent another kind since the task began.
pub fn check_agent_fits(task: &Task, agent: &Agent) -> Result<(), String> {
    if task.driver.capabilities().is_agents_own && task.skill.is_none() && agent.driver() != task.driver {
        return Err(format!("`{}` is no longer a {} agent; fork the task to start it afresh", task.agent, task.driver));
    }
    Ok(())
}
