//! What judges a task's calls, and where its work runs: in this process, or on another host.

use std::{collections::HashMap, path::PathBuf, sync::Arc};

use serde_json::Value;

use super::{Context, Result};
use crate::{
    config::Agent,
    drivers::Drivers,
    executor::{AuthorizedCall, Executor, PreviewJob},
    fleet::wire::{WorkerCapabilities, WorkerId, WorkerPreflight},
    gate::{Gate, bundled_tool},
    protocol::*,
    state::Call,
    workspace::{CallInspection, HintGrant},
};

pub struct Backends<R: ?Sized = dyn RemoteHosts> {
    pub gate: Gate,
    pub executor: Executor,
    pub drivers: Drivers,
    /// Maps a task to the task whose servers and background commands it uses.
    pub resource_owners: HashMap<TaskId, TaskId>,
    pub remote: R,
}

/// Other processes that run the models and calls of some agents.
pub trait RemoteHosts: Send {
    /// Finds a host for this agent's part of a task. False if the task must wait; it is woken when it has one.
    fn place(&mut self, cx: &mut Context, task: TaskId, agent: &Agent) -> bool;
    /// `None` if this agent's part of the task runs in this process.
    fn host_of(&self, task: TaskId, agent: &str) -> Option<&RemoteHost>;
    /// Whether this agent's part of the task runs on another host, or would if it began now.
    fn runs_remotely(&self, cx: &Context, task: TaskId, agent: &str) -> bool;
    fn is_waiting(&self, task: TaskId) -> bool;
    /// Whether the task's host is about to stop, so that the task should move.
    fn must_move(&self, task: TaskId) -> bool;
    fn set_idle(&mut self, task: TaskId, is_idle: bool);
    /// Takes a task out of the queue, or off its hosts. Its calls in flight go on.
    fn release(&mut self, task: TaskId);
    fn host_count(&self, agent: &str) -> usize;
    /// How many of the agent's tasks wait for a host.
    fn waiting(&self, agent: &str) -> usize;
    /// The task's prompt must have been recorded.
    fn start_driver(&mut self, cx: &Context, task: TaskId, epoch: u64) -> Result<(), String>;
    /// Has the task's host look at what these calls would touch. True until it has.
    fn await_preflight(&mut self, cx: &Context, task: TaskId, calls: &[CallId]) -> Result<bool>;
    fn preflight(&self, call: &Call) -> Option<&WorkerPreflight>;
    /// False if the host has gone.
    fn send_call(&mut self, host: WorkerId, call: &Call, authorized: AuthorizedCall) -> bool;
    fn abort_call(&mut self, call: CallId);
}

/// The host of one agent's part of a task.
pub struct RemoteHost {
    pub agent: Text,
    pub id: WorkerId,
    pub capabilities: Arc<WorkerCapabilities>,
}

/// The call's host has not looked at it yet, so it is not known where its paths lead.
pub struct PreflightPending;

impl Backends {
    pub fn host_for(&self, cx: &Context, call: &Call) -> Option<&RemoteHost> {
        self.remote.host_of(call.task, &cx.state.author_of(call).agent)
    }

    /// The root of a workspace call: the private copy that it works in, or its run's own workspace, if there is either.
    pub fn root_for(&self, cx: &Context, call: &Call) -> Option<PathBuf> {
        // An offline test makes no copy, and sends no write.
        if cx.is_offline_test() {
            return cx.state.own_workspace(call.task).map(Into::into);
        }
        self.executor.root_for(&cx.state, call)
    }

    /// Whether the call is for the workspace of another host.
    pub fn is_remote_workspace_call(&self, cx: &Context, call: &Call) -> bool {
        bundled_tool(&call.tool).is_some() && self.remote.runs_remotely(cx, call.task, &cx.state.author_of(call).agent)
    }

    /// What policy should see of a workspace call. `None` for a call that it judges by its arguments as they are.
    pub fn inspect(
        &self,
        cx: &Context,
        call: &Call,
        arguments: &Value,
    ) -> Result<Option<CallInspection>, PreflightPending> {
        if self.is_remote_workspace_call(cx, call) {
            return Ok(self.remote.preflight(call).ok_or(PreflightPending)?.inspection.clone());
        }
        if call.external.is_some() {
            let workspace = self.executor.workspace.as_ref();
            let copy = workspace.and_then(|workspace| workspace.with_root(self.root_for(cx, call).as_deref()).ok());
            return Ok(copy.zip(bundled_tool(&call.tool)).map(|(copy, tool)| copy.inspect_external(tool, arguments)));
        }
        Ok(self.executor.inspect(self.root_for(cx, call).as_deref(), &call.tool, arguments))
    }

    /// The work of finding what a workspace write would change.
    pub fn preview(&self, cx: &Context, call: &Call, arguments: Value, hints: Option<Box<HintGrant>>) -> PreviewJob {
        // In a test nobody reads the diff, and the files may no longer be as they were recorded.
        // An external agent's call has no arguments from which to make one.
        if cx.playbacks.is_some() || call.external.is_some() {
            return PreviewJob::Done(Ok(None));
        }
        if !self.is_remote_workspace_call(cx, call) {
            return match self.executor.preview(self.root_for(cx, call).as_deref(), &call.tool, arguments) {
                PreviewJob::Pending { workspace, tool, arguments } => {
                    PreviewJob::Pending { workspace: workspace.with_hints(hints), tool, arguments }
                }
                done => done,
            };
        }
        PreviewJob::Done(match self.remote.preflight(call) {
            Some(preflight) => preflight.preview.clone(),
            None => Err("Not run: its file has changed, and its worker has left. Read it again.".into()),
        })
    }
}
