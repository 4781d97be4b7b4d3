//! Makes a task ready to run: checks its skills, finds its hosts, starts its servers, and starts its driver.

use std::sync::Arc;

use futures_util::future::{join_all, try_join_all};
use tokio::task::AbortHandle;

use super::{PreparedAgent, Runtimes, TaskRuntime, end, runtime::SetupStage};
use crate::{
    config::Agent,
    drivers::{self, DriverChannel, DriverStart},
    engine::{
        Backends, Context, Input, Result, inbox, playback,
        step::{compaction::ContextWindow, nodes::Nodes},
    },
    gate::{ToolLists, tool_lists},
    protocol::*,
    skills::SkillLibrary,
};

pub struct LoadedTools {
    task: TaskId,
    epoch: u64,
    /// With one for each agent whose tools the task calls.
    tools: Result<Vec<ToolLists>, String>,
}

impl Runtimes {
    /// Gives a task a runtime. [`Self::continue_setup`] takes it from there.
    pub(super) fn activate(&mut self, cx: &mut Context, backends: &mut Backends, id: TaskId) {
        let view = cx.task_view(id);
        let agent = match drivers::agent_of(view) {
            Ok(agent) => agent,
            Err(error) => return self.on_setup_failed(cx, backends, id, &error),
        };
        self.last_epoch += 1;
        let runtime = TaskRuntime {
            tool_owners: drivers::tool_owners(view, &agent),
            agent,
            nodes: Nodes::new(&cx.state, view.task),
            window: ContextWindow::default(),
            is_outdated: false,
            last_earlier_call: cx.state.last_ids.call,
            stage: self.first_stage(cx, backends, id),
            epoch: self.last_epoch,
            background: None,
            has_driver: false,
            request: Default::default(),
        };
        self.tasks.insert(id, Box::new(runtime));
    }

    /// Each task that starts gets the skills as they are on disk now. It may have to wait for them to be checked.
    fn first_stage(&mut self, cx: &Context, backends: &Backends, id: TaskId) -> SetupStage {
        if self.awaiting_skills.is_none()
            && let Some(check) = backends.executor.skills_check()
        {
            let inputs = cx.inputs.clone();
            tokio::task::spawn_blocking(move || _ = inputs.send(Input::SkillsChecked(check())));
            self.awaiting_skills = Some(Vec::new());
        }
        let Some(waiting) = &mut self.awaiting_skills else { return SetupStage::FindingHosts };
        waiting.push(id);
        SetupStage::CheckingSkills
    }

    pub fn on_skills_checked(&mut self, cx: &mut Context, backends: &mut Backends, changed: Option<SkillLibrary>) {
        if backends.executor.update_skills(changed) {
            self.clear_prepared_agents();
        }
        for id in self.awaiting_skills.take().unwrap_or_default() {
            if let Some(runtime) = self.tasks.get_mut(&id)
                && matches!(runtime.stage, SetupStage::CheckingSkills)
            {
                runtime.stage = SetupStage::FindingHosts;
                cx.wake(id);
            }
        }
    }

    pub fn refresh_skills_now(&mut self, backends: &mut Backends) {
        if backends.executor.refresh_skills() {
            self.clear_prepared_agents();
        }
    }

    /// Finds a host for each agent whose tools the task calls, and then starts the servers that run in this process.
    pub(super) fn continue_setup(&mut self, cx: &mut Context, backends: &mut Backends, id: TaskId) {
        let Some(runtime) = self.tasks.get_mut(&id) else { return };
        if !matches!(runtime.stage, SetupStage::FindingHosts)
            || !runtime.tool_owners.iter().all(|agent| backends.remote.place(cx, id, agent))
        {
            return;
        }
        runtime.stage = SetupStage::LoadingTools;
        backends.executor.begin_task(id);
        let (host, epoch) = (&backends.executor.host, runtime.epoch);
        let known_tools = |agent: &Arc<Agent>| match backends.remote.host_of(id, &agent.name) {
            Some(remote) => Some(remote.capabilities.tool_lists.clone()),
            None => agent.mcp_servers.iter().map(|server| host.known_tools(server)).collect(),
        };
        let known: Vec<Option<ToolLists>> = runtime.tool_owners.iter().map(known_tools).collect();
        let mut unasked = Vec::new();
        if let Some(model) = model_of(&cx.state.tasks[&id], &runtime.agent) {
            unasked = backends.executor.models.without_window(model);
            unasked.retain(|model| cx.cluster.asks_window(model));
        }
        if unasked.is_empty() && known.iter().all(Option::is_some) {
            let tools = Ok(known.into_iter().flatten().collect());
            return self.on_tools_loaded(cx, backends, LoadedTools { task: id, epoch, tools });
        }
        let (host, models, agents) = (host.clone(), backends.executor.models.clone(), runtime.tool_owners.clone());
        runtime.background = Some(cx.spawn(async move {
            let each = agents.iter().zip(known).map(|(agent, known)| async {
                if let Some(known) = known { Ok(known) } else { tool_lists(&host, agent).await }
            });
            let windows = join_all(unasked.iter().map(|model| models.ask_window(model)).collect::<Vec<_>>());
            let (tools, _) = tokio::join!(try_join_all(each.collect::<Vec<_>>()), windows);
            Input::ToolsLoaded(LoadedTools { task: id, epoch, tools })
        }));
    }

    pub fn on_tools_loaded(&mut self, cx: &mut Context, backends: &mut Backends, loaded: LoadedTools) {
        let id = loaded.task;
        if let Err(error) = self.finish_setup(cx, backends, loaded) {
            self.on_setup_failed(cx, backends, id, &error);
            cx.wake(id);
        }
    }

    fn finish_setup(&mut self, cx: &mut Context, backends: &mut Backends, loaded: LoadedTools) -> Result<(), String> {
        let LoadedTools { task: id, epoch, tools } = loaded;
        let Some(runtime) = self.tasks.get_mut(&id).filter(|runtime| runtime.epoch == epoch) else { return Ok(()) };
        let tools = tools?;
        // A server may tell its window only after a first task, and the requests to Ollama name that window.
        if let Some(model) = model_of(&cx.state.tasks[&id], &runtime.agent) {
            let window = backends.executor.models.context_window(model);
            if self.windows.insert(model.to_owned(), window).is_some_and(|earlier| earlier != window) {
                self.prepared = Default::default();
            }
        }
        let agents = runtime.tool_owners.iter().zip(tools);
        let prepared: Vec<_> = agents.map(|(agent, tools)| self.prepared.get(cx, backends, agent, tools)).collect();
        if cx.state.tasks[&id].is_live() {
            let channel = DriverChannel::new(id, runtime.epoch, self.driver_requests.clone());
            runtime.background = start_driver(cx, backends, runtime, prepared.first().map(Arc::as_ref), channel)?;
            runtime.has_driver = true;
        }
        runtime.stage = SetupStage::Ready(prepared);
        cx.wake(id);
        Ok(())
    }

    fn on_setup_failed(&mut self, cx: &mut Context, backends: &mut Backends, id: TaskId, error: &str) {
        let task = &cx.state.tasks[&id];
        if !task.is_live() {
            inbox::raise_not_run_again(cx, id, error);
        } else if task.steps.len() == task.kept_steps() {
            end::fail(cx, id, FailureCode::Setup, error);
        } else {
            // Work that has begun is not thrown away for a variable or a server that is missing today.
            let reason = Some(format!("fault: {}", cx.secrets.redact(error)).into());
            cx.emit(id, EventKind::Paused { task: id, alone: true, reason });
        }
        self.deactivate(cx, backends, id);
    }
}

/// `None` unless a model drives the task.
fn model_of<'a>(task: &'a crate::state::Task, agent: &'a Agent) -> Option<&'a str> {
    let chosen = task.fork.as_ref().and_then(|fork| fork.model.as_deref());
    task.driver.capabilities().uses_cluster_model().then(|| chosen.unwrap_or(&agent.model))
}

/// `None` for a driver that runs on another host.
fn start_driver(
    cx: &mut Context,
    backends: &mut Backends,
    runtime: &mut TaskRuntime,
    prepared: Option<&PreparedAgent>,
    channel: DriverChannel,
) -> Result<Option<AbortHandle>, String> {
    let (id, mut prefixes) = (channel.task, None);
    let kind = cx.state.tasks[&id].driver;
    drivers::check_agent_fits(&cx.state.tasks[&id], &runtime.agent)?;
    if kind.capabilities().uses_model
        && let Some(prepared) = prepared
    {
        let prompt = prepared.record_prompt(cx, backends, id)?;
        if kind.capabilities().uses_cluster_model() {
            let own_window = || backends.executor.models.context_window(&prompt.snapshot.model);
            runtime.window = ContextWindow::new(playback::recorded_window(cx, id).unwrap_or_else(own_window));
            if prompt.prefixes.is_none() {
                return backends.remote.start_driver(cx, id, runtime.epoch).map(|()| None);
            }
        }
        prefixes = prompt.prefixes;
    }
    let (view, tools) = (cx.task_view(id), prepared.map(|prepared| &prepared.tools));
    let start = DriverStart { channel, view, agent: &runtime.agent, executor: &backends.executor, tools, prefixes };
    let driver = backends.drivers.get(kind).start(start)?;
    Ok(Some(tokio::spawn(driver).abort_handle()))
}
