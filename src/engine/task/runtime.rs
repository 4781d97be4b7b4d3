//! What a task has in memory while it runs: its agent's definition, its tools, and the channel to its driver.

use std::{collections::HashMap, sync::Arc};

use tokio::{
    sync::{mpsc, oneshot},
    task::AbortHandle,
};

use super::{PreparedAgent, prepared_agent::PreparedAgents, recover};
use crate::{
    config::Agent,
    drivers::PendingRequest,
    engine::{
        Backends, Context,
        call::external,
        inbox::outage,
        step::{self, compaction::ContextWindow, nodes::Nodes},
    },
    protocol::{driver::*, *},
    state::Task,
};

/// The runtimes of all the tasks that have one.
pub struct Runtimes {
    /// Boxed, because up to half of the table is empty.
    pub(super) tasks: HashMap<TaskId, Box<TaskRuntime>>,
    pub(super) prepared: PreparedAgents,
    /// By model, the window that the prepared agents were made with.
    pub(super) windows: HashMap<String, u64>,
    pub(super) last_epoch: u64,
    /// While the files of skills are being checked, the tasks that wait for that.
    pub(super) awaiting_skills: Option<Vec<TaskId>>,
    pub(super) driver_requests: mpsc::UnboundedSender<PendingRequest>,
}

pub struct TaskRuntime {
    /// As it was defined when the runtime was made. A reload does not change it.
    pub agent: Arc<Agent>,
    pub nodes: Nodes,
    pub window: ContextWindow,
    /// One of its servers has other tools now.
    pub is_outdated: bool,
    /// The calls up to this one were made before this start of the driver.
    pub last_earlier_call: CallId,
    pub(super) stage: SetupStage,
    /// Tells this start of the driver from earlier ones.
    pub(super) epoch: u64,
    /// The agents whose tools it calls: its own, or for an undo those that wrote.
    pub(super) tool_owners: Vec<Arc<Agent>>,
    /// Starts the servers, and then is the driver, unless that runs on another host.
    pub(super) background: Option<AbortHandle>,
    pub(super) has_driver: bool,
    pub(super) request: OpenRequest,
}

pub(super) enum SetupStage {
    CheckingSkills,
    FindingHosts,
    LoadingTools,
    /// With one for each of `tool_owners`.
    Ready(Vec<Arc<PreparedAgent>>),
}

/// The driver's latest request.
#[derive(Default)]
pub(super) struct OpenRequest {
    id: u64,
    /// `None` once it has been answered.
    responder: Option<oneshot::Sender<DriverInstruction>>,
    /// Kept in case the request is repeated.
    answer: Option<DriverInstruction>,
}

impl TaskRuntime {
    pub fn is_ready(&self) -> bool {
        matches!(self.stage, SetupStage::Ready(_))
    }

    /// Whether it is being set up, or its driver has the turn.
    pub fn is_working(&self) -> bool {
        !self.is_ready() || (self.has_driver && !self.awaits_instruction())
    }

    pub fn awaits_instruction(&self) -> bool {
        self.request.responder.is_some()
    }

    pub fn wants_step(&self, task: &Task) -> bool {
        if task.driver.capabilities().uses_model {
            self.awaits_instruction() && task.open.is_empty()
        } else {
            self.nodes.has_pending()
        }
    }

    pub fn prepared(&self, agent: &str) -> Option<&Arc<PreparedAgent>> {
        let SetupStage::Ready(prepared) = &self.stage else { return None };
        prepared.iter().find(|prepared| &*prepared.agent.name == agent)
    }

    pub fn instruct(&mut self, instruction: DriverInstruction) {
        if let Some(responder) = self.request.responder.take() {
            self.request.answer = Some(instruction.clone());
            let _ = responder.send(instruction);
        }
    }

    fn uses(&self, server: &str) -> bool {
        self.agent.mcp_servers.iter().any(|own| own == server)
    }
}

impl Drop for TaskRuntime {
    fn drop(&mut self) {
        if let Some(background) = &self.background {
            background.abort();
        }
    }
}

impl Runtimes {
    pub fn new(driver_requests: mpsc::UnboundedSender<PendingRequest>) -> Self {
        let (tasks, prepared) = Default::default();
        Self { tasks, prepared, windows: HashMap::new(), last_epoch: 0, awaiting_skills: None, driver_requests }
    }

    pub fn get(&self, id: TaskId) -> Option<&TaskRuntime> {
        self.tasks.get(&id).map(Box::as_ref)
    }

    pub fn get_mut(&mut self, id: TaskId) -> Option<&mut TaskRuntime> {
        self.tasks.get_mut(&id).map(Box::as_mut)
    }

    pub fn on_event(&mut self, cx: &mut Context, backends: &mut Backends, event: &Event) {
        match &event.kind {
            EventKind::TaskEnded { task: id, .. } => {
                let task = &cx.state.tasks[id];
                let agent = self.tasks.get(id).map(|runtime| &runtime.agent).or(cx.cluster.agents.get(&*task.agent));
                backends.drivers.get(task.driver).cancel(cx.task_view(*id), agent);
                self.deactivate(cx, backends, *id);
            }
            EventKind::BlockedByOutage { task, .. } => self.deactivate(cx, backends, *task),
            // A flow's driver has seen the old result, so a new driver reads them all again.
            EventKind::CallReplaced { task, .. } if !cx.state.tasks[task].driver.capabilities().uses_model => {
                self.deactivate(cx, backends, *task)
            }
            EventKind::CallEnded { call, .. } => {
                let call = &cx.state.calls[call];
                if let Some(runtime) = self.tasks.get_mut(&call.task) {
                    runtime.nodes.on_call_ended(call.id);
                    let view = cx.task_view(call.task);
                    backends.drivers.get(view.task.driver).on_call_ended(view, call);
                }
            }
            _ => {}
        }
    }

    /// Stops the task's driver. If the task is live, another is started when it is next advanced.
    pub fn deactivate(&mut self, cx: &mut Context, backends: &mut Backends, id: TaskId) {
        if self.tasks.remove(&id).is_some() {
            backends.remote.release(id);
            cx.wake(id);
        }
        // An ended task is activated again if one of its unknown writes is to run again, so this may happen twice.
        if cx.state.tasks.get(&id).is_none_or(|task| !task.is_live()) {
            backends.executor.end_if_unused(id);
        }
    }

    /// Nothing of the task may be under way.
    pub fn move_to_another_host(&mut self, cx: &mut Context, backends: &mut Backends, id: TaskId) {
        self.deactivate(cx, backends, id);
        recover::report_ended_jobs(cx, id, recover::MOVED);
    }

    pub fn mark_outdated(&mut self, server: &str) {
        for runtime in self.tasks.values_mut().filter(|runtime| runtime.uses(server)) {
            runtime.is_outdated = true;
        }
    }

    pub fn user_of(&self, server: &str) -> Option<TaskId> {
        self.tasks.iter().find(|(_, runtime)| runtime.uses(server)).map(|(task, _)| *task)
    }

    /// Tasks that start from now on get new definitions.
    pub fn clear_prepared_agents(&mut self) {
        self.prepared = PreparedAgents::default();
    }

    pub fn on_request(&mut self, cx: &mut Context, (request, responder): PendingRequest) {
        let DriverRequest { task, epoch, id, report } = request;
        // Dropping the responder tells an outdated driver to stop.
        let Some(runtime) = self.tasks.get_mut(&task) else { return };
        if runtime.epoch != epoch || id < runtime.request.id {
            return;
        }
        let earlier =
            std::mem::replace(&mut runtime.request, OpenRequest { id, responder: Some(responder), answer: None });
        if earlier.id == id {
            if let Some(answer) = earlier.answer {
                runtime.instruct(answer);
            }
            return;
        }
        match report {
            DriverReport::Ready => {}
            DriverReport::Retrying { error, wait_ms } => {
                runtime.instruct(DriverInstruction::Acknowledged);
                let error = cx.secrets.redact(&error).into();
                cx.emit(task, EventKind::Retried { task, call: None, error, wait_ms });
            }
            DriverReport::Replied(reply) => step::model::on_reply(cx, runtime, task, reply),
            DriverReport::Called(call) => external::on_call(cx, task, *call),
            DriverReport::Lost { error, may_restart } => external::on_lost(cx, task, &error, may_restart),
            DriverReport::Summarised { summary, usage } => runtime.window.on_summary(cx, task, summary, usage),
            DriverReport::Overflowed { error } => runtime.window.on_overflow(cx, task, error),
            DriverReport::ProviderDown { error, transient } => outage::block(cx, task, &error, transient),
            DriverReport::Nodes(nodes) => runtime.nodes.on_requested(&cx.state, task, nodes),
            DriverReport::Finished { result } => runtime.nodes.conclusion = Some(Ok(result)),
            DriverReport::Failed { error, class } => runtime.nodes.conclusion = Some(Err((error, class))),
        }
        cx.wake(task);
    }
}
