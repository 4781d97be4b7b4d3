//! Calls that come through the MCP gateway: a caller's tools, its wait for a result, and its going away.

use std::collections::HashMap;

use serde_json::Value;

use super::{Engine, Result, commit::Effect, refuse, sessions::Sessions};
use crate::{
    client::Responder,
    gate::ToolRegistry,
    protocol::*,
    state::{Call, CallPhase, Task},
};

const WITHDRAWN: &str = "withdrawn: its caller has gone";

/// The calls whose tasks are live.
#[derive(Default)]
pub struct Gateway {
    calls: HashMap<TaskId, Visit>,
    /// How many of them each caller has.
    queues: HashMap<Text, u32>,
    pub(super) sessions: Sessions,
}

impl Gateway {
    /// Whose servers and background commands a task uses: its own, or its session's.
    pub fn holder_for(&self, task: TaskId) -> TaskId {
        self.calls.get(&task).map_or(task, |visit| visit.holder)
    }
}

struct Visit {
    holder: TaskId,
    /// With what it has been told already.
    waiter: Option<(CallStatus, Responder)>,
    abandoned: bool,
}

impl Engine {
    /// A server that cannot start is left out, and its health says why.
    pub(super) fn answer_tools(&self, caller: &str, responder: Responder) {
        let (agent, host) = (self.cluster.caller_agent(caller).map_err(EngineError::Refused), self.site.host.clone());
        let list = async move {
            let agent = agent?;
            let listed = futures_util::future::join_all(agent.mcp_servers.iter().map(|server| host.tools(server)));
            let catalogues = listed.await.into_iter().flatten().collect();
            let kit = ToolRegistry::of_servers(&agent, &catalogues);
            let granted = catalogues.iter().flat_map(|tools| tools.iter()).filter(|tool| kit.allows(&tool.spec.name));
            let granted = granted.map(|tool| GrantedTool {
                spec: ToolSpec { parameters: tool.schema.clone(), ..tool.spec.clone() },
                read_only: tool.read_only,
                open_world: tool.open_world,
            });
            Ok(Answer::Tools(granted.collect()))
        };
        tokio::spawn(async move { responder.send(list.await) });
    }

    pub(super) fn call_for(&mut self, session: GatewaySession, tool: &str, arguments: Value) -> Result<CommandOutput> {
        let caller = session.caller.as_str();
        let agent = self.cluster.caller_agent(caller).map_err(EngineError::Refused)?;
        let most = self.cluster.serve.limits.max_queue.get();
        if self.gateway.queues.get(caller).is_some_and(|open| *open >= most) {
            return refuse(format!("{most} of this caller's calls are open, which is `serve.limits.max_queue`"));
        }
        let has_it = |server: &&String| {
            self.site.host.known_tools(server).is_some_and(|tools| tools.iter().any(|own| own.spec.name == tool))
        };
        let is_prefix =
            |server: &&String| tool.strip_prefix(server.as_str()).is_some_and(|rest| rest.starts_with("__"));
        let server = agent.mcp_servers.iter().find(has_it).or_else(|| agent.mcp_servers.iter().find(is_prefix));
        let done = self.start_single_call(caller, server.map(String::as_str), tool, arguments)?;
        let task = done.task.unwrap_or_default();
        let holder = self.gateway.sessions.join(session, task);
        self.gateway.calls.insert(task, Visit { holder, waiter: None, abandoned: false });
        *self.gateway.queues.entry(agent.name).or_default() += 1;
        Ok(done)
    }

    pub(super) fn await_call_status(&mut self, id: TaskId, known: CallStatus, responder: Responder) {
        if let Some(visit) = self.gateway.calls.get_mut(&id) {
            visit.waiter = Some((known, responder));
            return self.attend_caller(id);
        }
        let answer = self.recall(id).map(drop).map(|()| Answer::CallStatus(self.call_status(&self.state.tasks[&id])));
        self.after_commit(Effect::Answer(responder, answer));
    }

    pub(super) fn withdraw(&mut self, id: TaskId) -> Result<String> {
        if !self.recall(id)?.is_gateway_call() {
            return refuse(format!("{id} is no caller's call"));
        }
        self.note_unacknowledged(id);
        self.gateway.calls.entry(id).and_modify(|visit| visit.abandoned = true);
        self.attend_caller(id);
        if self.state.tasks[&id].is_live() {
            self.notice(id, &format!("The caller of {id} has gone, and will not hear how its write ends."));
        }
        Ok(format!("Withdrew {id}."))
    }

    /// No caller's connection outlasts an engine.
    pub(super) fn withdraw_all(&mut self) {
        let open = self.state.tasks.values().filter(|task| task.is_live() && task.is_gateway_call());
        for id in open.map(|task| task.id).collect::<Vec<_>>() {
            self.note_unacknowledged(id);
            match self
                .sole_call(&self.state.tasks[&id])
                .filter(|call| call.succeeded())
                .and_then(|call| call.output.clone())
            {
                Some(output) => self.complete(id, self.state.whole_result(&output).clone()),
                None => self.cancel(id, WITHDRAWN),
            }
        }
    }

    /// Runs whenever the task has woken.
    pub(super) fn attend_caller(&mut self, id: TaskId) {
        let Some(abandoned) = self.gateway.calls.get(&id).map(|visit| visit.abandoned) else { return };
        let task = &self.state.tasks[&id];
        // To cancel a write under way would make its outcome unknown, so it is left to finish.
        let finishes =
            |call: &Call| matches!((call.phase, call.writes), (CallPhase::Running, true) | (CallPhase::Ended(_), _));
        if abandoned && task.is_live() && !self.sole_call(task).is_some_and(finishes) {
            self.cancel(id, WITHDRAWN);
        }
        let task = &self.state.tasks[&id];
        let status = self.call_status(task);
        let due = self.gateway.calls.get_mut(&id).and_then(|visit| visit.waiter.take_if(|(known, _)| *known != status));
        if !task.is_live() {
            self.gateway.queues.entry(task.agent.clone()).and_modify(|open| *open -= 1);
            self.gateway.calls.remove(&id).into_iter().for_each(|visit| self.leave_session(visit.holder));
        }
        if let Some((_, responder)) = due {
            self.after_commit(Effect::Answer(responder, Ok(Answer::CallStatus(status))));
        }
    }

    pub(super) fn sole_call(&self, task: &Task) -> Option<&Call> {
        self.state.calls.get(task.step(1)?.calls.first()?)
    }

    fn call_status(&self, task: &Task) -> CallStatus {
        let call = self.sole_call(task);
        let Some(end) = &task.end else {
            return CallStatus::Open(call.and_then(|call| Some((call.id, self.state.inbox.get(&call.id)?.ask.kind))));
        };
        let Some((call, output)) = call.and_then(|call| Some((call, call.output.as_ref()?))) else {
            let fate = if call.is_some() { "Its outcome is unknown, and it may have taken effect" } else { "Not run" };
            let text = Payload::Inline(format!("{fate}: {}", end.error.as_deref().unwrap_or_default()).into());
            return CallStatus::Ended(Box::new(ToolResult { failed: true, text, ..ToolResult::default() }));
        };
        let artifacts = self.state.runs[&task.run].artifacts.iter().map(|artifact| &self.state.artifacts[artifact]);
        CallStatus::Ended(Box::new(ToolResult {
            failed: !call.succeeded(),
            text: self.state.whole_result(output).clone(),
            structured: output.structured.clone(),
            files: artifacts.filter(|file| file.call == call.id && !file.auxiliary).cloned().collect(),
            edited: call.proposed.is_some().then(|| call.arguments.clone()),
        }))
    }
}
