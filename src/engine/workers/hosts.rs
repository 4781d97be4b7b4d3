//! What the engine asks of workers: to take a task, run its model, look at its calls, and run them.

use super::Workers;
use crate::{
    config::Agent,
    engine::{
        Context, Result,
        backends::{RemoteHost, RemoteHosts},
    },
    executor::{AuthorizedCall, CallTarget},
    fleet::wire::*,
    gate::bundled_tool,
    protocol::*,
    state::Call,
};

impl RemoteHosts for Workers {
    fn place(&mut self, cx: &mut Context, task: TaskId, agent: &Agent) -> bool {
        if self.placements.entry(task).or_default().queued.is_some() {
            return false;
        }
        // A direct call belongs to no agent, so it always runs here.
        if agent.is_direct || !cx.cluster.runs_on_workers(&agent.name) || self.host_of(task, &agent.name).is_some() {
            return true;
        }
        self.connect(cx);
        self.enqueue(cx, task, &agent.name);
        false
    }

    fn host_of(&self, task: TaskId, agent: &str) -> Option<&RemoteHost> {
        self.placements.get(&task)?.hosts.iter().find(|host| &*host.agent == agent)
    }

    fn runs_remotely(&self, cx: &Context, task: TaskId, agent: &str) -> bool {
        let is_placed = self.placements.get(&task).is_some_and(|placement| placement.queued.is_none());
        if is_placed { self.host_of(task, agent).is_some() } else { cx.cluster.runs_on_workers(agent) }
    }

    fn is_waiting(&self, task: TaskId) -> bool {
        self.placements.get(&task).is_some_and(|placement| placement.queued.is_some())
    }

    fn must_move(&self, task: TaskId) -> bool {
        let mut hosts = self.placements.get(&task).into_iter().flat_map(|placement| &placement.hosts);
        hosts.any(|host| self.workers.get(&host.id).is_none_or(|worker| worker.is_draining))
    }

    /// An idle task stays on its worker, with its browser and its background commands, but takes no room there.
    fn set_idle(&mut self, task: TaskId, is_idle: bool) {
        let Some(placement) = self.placements.get_mut(&task) else { return };
        for host in &placement.hosts {
            if let Some(worker) = self.workers.get_mut(&host.id)
                && let Some(was_idle) = worker.tasks.get_mut(&task)
                && *was_idle != is_idle
            {
                *was_idle = is_idle;
                worker.channel.send(ToWorker::SetIdle { task, is_idle });
                placement.fresh_preflights.clear();
            }
        }
    }

    fn release(&mut self, task: TaskId) {
        self.dequeue(task);
        for host in self.placements.remove(&task).into_iter().flat_map(|placement| placement.hosts) {
            if let Some(worker) = self.workers.get_mut(&host.id)
                && worker.tasks.remove(&task).is_some()
            {
                worker.channel.send(ToWorker::Release(task));
            }
        }
    }

    fn host_count(&self, agent: &str) -> usize {
        self.workers.values().filter(|worker| worker.serves(agent)).count()
    }

    fn waiting(&self, agent: &str) -> usize {
        self.queues.get(agent).map_or(0, |queue| queue.waiting.len())
    }

    fn start_driver(&mut self, cx: &Context, task: TaskId, epoch: u64) -> Result<(), String> {
        let host = self.placements.get(&task).and_then(|placement| placement.hosts.first());
        let (host, worker) =
            host.and_then(|host| Some((host, self.workers.get_mut(&host.id)?))).ok_or("its worker has gone")?;
        let snapshot = cx.state.tasks[&task].prompt.as_ref().ok_or("it has no prompt")?;
        let model = snapshot.model.clone();
        if let Some(agent) =
            worker.agents.get_mut(&host.agent).filter(|agent| agent.prompts.get(&model) != Some(snapshot))
        {
            let text = |payload| cx.journal.text(payload).map_err(|error| error.to_string());
            let (prompt, tools) = (text(&snapshot.prompt)?, text(&snapshot.tools)?);
            worker.channel.send(ToWorker::SetPrompt { agent: host.agent.clone(), model: model.clone(), prompt, tools });
            agent.prompts.insert(model.clone(), snapshot.clone());
        }
        worker.channel.send(ToWorker::Drive { task, epoch, model });
        Ok(())
    }

    /// All of a task's calls wait for the worker to look, so that they start in their order.
    fn await_preflight(&mut self, cx: &Context, task: TaskId, calls: &[CallId]) -> Result<bool> {
        let Some(placement) = self.placements.get_mut(&task).filter(|placement| !placement.hosts.is_empty()) else {
            return Ok(false);
        };
        let (mut unseen, mut worker) = (Vec::new(), None);
        for call in calls.iter().filter(|call| !placement.fresh_preflights.contains(call)) {
            let call = &cx.state.calls[call];
            let agent = &cx.state.author_of(call).agent;
            if let Some(host) = placement.hosts.iter().find(|host| host.agent == *agent)
                && bundled_tool(&call.tool).is_some()
            {
                worker.get_or_insert(host.id);
                unseen.push(PreflightCall {
                    call: call.id,
                    copy: cx.state.copy_for(call),
                    tool: call.tool.clone(),
                    arguments: cx.journal.json(&call.arguments)?,
                });
            }
        }
        let was_awaited = std::mem::replace(&mut placement.awaits_preflight, worker.is_some());
        match worker {
            None => placement.fresh_preflights.clear(),
            Some(_) if was_awaited => {}
            Some(worker) => {
                let root = cx.state.own_workspace(task).map(Into::into);
                self.send(worker, ToWorker::Preflight { task, root, calls: unseen });
            }
        }
        Ok(worker.is_some())
    }

    fn preflight(&self, call: &Call) -> Option<&WorkerPreflight> {
        self.placements.get(&call.task)?.preflights.get(&call.id)
    }

    fn send_call(&mut self, host: WorkerId, call: &Call, authorized: AuthorizedCall) -> bool {
        let AuthorizedCall { target, grant, arguments, caller, .. } = authorized;
        let uses_workspace = bundled_tool(&call.tool).is_some() || matches!(target, CallTarget::Script(..));
        let copy =
            if uses_workspace { grant.root.as_deref().and_then(|root| self.copies.owner_of(root)) } else { None };
        let granted = GrantedCall { tool: call.tool.clone(), copy, writes: target.writes(), arguments, grant, caller };
        self.calls.insert(call.id, (host, call.task));
        self.send(host, ToWorker::Run(Box::new(granted)))
    }

    fn abort_call(&mut self, call: CallId) {
        if let Some((worker, _)) = self.calls.remove(&call) {
            self.send(worker, ToWorker::Abort(call));
        }
    }
}
