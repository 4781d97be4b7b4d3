//! Calls that come through the MCP gateway: a caller's tools, its session, its wait for a result, and its going away.

use std::collections::HashMap;

use crate::{
    client::Responder,
    engine::{Backends, Context, Effect, Result, refuse, task::end},
    gate::ToolRegistry,
    protocol::*,
    state::{Call, CallPhase, State, Task},
};

const WITHDRAWN: &str = "withdrawn: its caller has gone";

#[derive(Default)]
pub struct Gateway {
    /// The calls whose tasks are live.
    calls: HashMap<TaskId, GatewayCall>,
    /// How many of them each caller has.
    open_counts: HashMap<Text, u32>,
    /// The calls of a session share the servers and background commands of its first call.
    first_calls: HashMap<GatewaySession, TaskId>,
}

#[derive(Default)]
struct GatewayCall {
    /// With the status that it has been told already.
    waiter: Option<(CallStatus, Responder)>,
    is_abandoned: bool,
}

impl Gateway {
    /// Finds the server of a caller's tool, unless the caller has too many calls open.
    pub fn find_server(&self, cx: &Context, backends: &Backends, caller: &str, tool: &str) -> Result<Option<String>> {
        let agent = cx.cluster.caller_agent(caller).map_err(EngineError::Refused)?;
        let max = cx.cluster.serve.limits.max_queue.get();
        if self.open_counts.get(caller).is_some_and(|open| *open >= max) {
            return refuse(format!("{max} of this caller's calls are open, which is `serve.limits.max_queue`"));
        }
        let host = &backends.executor.host;
        let has_tool = |server: &&String| {
            host.known_tools(server).is_some_and(|tools| tools.iter().any(|own| own.spec.name == tool))
        };
        let is_prefix =
            |server: &&String| tool.strip_prefix(server.as_str()).is_some_and(|rest| rest.starts_with("__"));
        Ok(agent.mcp_servers.iter().find(has_tool).or_else(|| agent.mcp_servers.iter().find(is_prefix)).cloned())
    }

    pub fn add(&mut self, backends: &mut Backends, session: GatewaySession, task: TaskId) {
        *self.open_counts.entry(session.caller.as_str().into()).or_default() += 1;
        let owner = *self.first_calls.entry(session).or_insert(task);
        // The session counts as a user too, so that the owner's resources outlast each of its calls.
        if owner == task {
            backends.executor.retain(owner);
        }
        backends.executor.retain(owner);
        backends.resource_owners.insert(task, owner);
        self.calls.insert(task, GatewayCall::default());
    }

    pub fn end_session(&mut self, backends: &mut Backends, session: &GatewaySession) -> String {
        if let Some(owner) = self.first_calls.remove(session) {
            backends.executor.release(owner);
        }
        "The session has ended.".into()
    }

    /// Answers once the call no longer stands as `known`.
    pub fn await_status(
        &mut self,
        cx: &mut Context,
        backends: &mut Backends,
        id: TaskId,
        known: CallStatus,
        responder: Responder,
    ) {
        if let Some(call) = self.calls.get_mut(&id) {
            call.waiter = Some((known, responder));
            return self.attend(cx, backends, id);
        }
        let answer = cx.load_task(id).map(drop).map(|()| Answer::CallStatus(call_status(cx, backends, id)));
        cx.after_commit(Effect::Answer(responder, answer));
    }

    pub fn withdraw(&mut self, cx: &mut Context, backends: &mut Backends, id: TaskId) -> Result<String> {
        if !cx.load_task(id)?.is_gateway_call() {
            return refuse(format!("{id} is no caller's call"));
        }
        note_unacknowledged(cx, id);
        if let Some(call) = self.calls.get_mut(&id) {
            call.is_abandoned = true;
        }
        self.attend(cx, backends, id);
        if cx.state.tasks[&id].is_live() {
            cx.warn(id, &format!("The caller of {id} has gone, and will not hear how its write ends."));
        }
        Ok(format!("Withdrew {id}."))
    }

    /// No caller's connection outlasts an engine.
    pub fn withdraw_all(cx: &mut Context) {
        let open = cx.state.tasks.values().filter(|task| task.is_live() && task.is_gateway_call());
        for id in open.map(|task| task.id).collect::<Vec<_>>() {
            note_unacknowledged(cx, id);
            let call = sole_call(&cx.state, &cx.state.tasks[&id]);
            let output = call.filter(|call| call.succeeded()).and_then(|call| call.output.as_ref());
            match output.map(|output| cx.state.whole_result(output).clone()) {
                Some(result) => end::complete(cx, id, result),
                None => end::cancel(cx, id, WITHDRAWN),
            }
        }
    }

    /// Tells the caller of a task how it now stands, if it is a gateway call. Call it whenever a task has been advanced.
    pub fn attend(&mut self, cx: &mut Context, backends: &mut Backends, id: TaskId) {
        let Some(call) = self.calls.get_mut(&id) else { return };
        let task = &cx.state.tasks[&id];
        // Cancelling a write under way would make its outcome unknown, so it is left to finish.
        let must_finish =
            |call: &Call| matches!((call.phase, call.writes), (CallPhase::Running, true) | (CallPhase::Ended(_), _));
        if call.is_abandoned && task.is_live() && !sole_call(&cx.state, task).is_some_and(must_finish) {
            end::cancel(cx, id, WITHDRAWN);
        }
        let status = call_status(cx, backends, id);
        if let Some((_, responder)) = call.waiter.take_if(|(known, _)| *known != status) {
            cx.after_commit(Effect::Answer(responder, Ok(Answer::CallStatus(status))));
        }
        let task = &cx.state.tasks[&id];
        if !task.is_live() {
            self.calls.remove(&id);
            self.open_counts.entry(task.agent.clone()).and_modify(|open| *open -= 1);
            if let Some(owner) = backends.resource_owners.remove(&id) {
                backends.executor.release(owner);
            }
        }
    }
}

/// A server that cannot start is left out, and its health says why.
pub fn answer_tools(cx: &Context, backends: &Backends, caller: &str, responder: Responder) {
    let (agent, host) = (cx.cluster.caller_agent(caller).map_err(EngineError::Refused), backends.executor.host.clone());
    let list = async move {
        let agent = agent?;
        let listed = futures_util::future::join_all(agent.mcp_servers.iter().map(|server| host.tools(server)));
        let lists = listed.await.into_iter().flatten().collect();
        let registry = ToolRegistry::of_servers(&agent, &lists);
        let granted = lists.iter().flat_map(|list| list.iter()).filter(|tool| registry.allows(&tool.spec.name));
        let granted = granted.map(|tool| GrantedTool {
            spec: ToolSpec { parameters: tool.schema.clone(), ..tool.spec.clone() },
            read_only: tool.read_only,
            open_world: tool.open_world,
            hints: tool.hints,
        });
        Ok(Answer::ToolsOf(granted.collect()))
    };
    tokio::spawn(async move { responder.send(list.await) });
}

/// Records that a caller has gone without the result of its write, and may send it again.
pub fn note_unacknowledged(cx: &mut Context, id: TaskId) {
    let task = &cx.state.tasks[&id];
    let Some(call) = sole_call(&cx.state, task) else { return };
    if call.writes && !cx.state.unacknowledged.contains_key(&call.id) {
        // The caller would send again what it proposed, not what the operator made of it.
        let arguments = call.proposed.as_ref().unwrap_or(&call.arguments).clone();
        let write =
            UnacknowledgedWrite { call: call.id, caller: task.agent.clone(), tool: call.tool.clone(), arguments };
        cx.record(None, EventKind::WriteUnacknowledged(Box::new(write)));
    }
}

fn sole_call<'a>(state: &'a State, task: &Task) -> Option<&'a Call> {
    state.calls.get(task.step(1)?.calls.first()?)
}

/// The server of the tool has been started for the call, so its tools are known.
fn is_granted(cx: &Context, backends: &Backends, caller: &str, tool: &str) -> bool {
    let Ok(agent) = cx.cluster.caller_agent(caller) else { return false };
    let lists = agent.mcp_servers.iter().filter_map(|server| backends.executor.host.known_tools(server)).collect();
    ToolRegistry::of_servers(&agent, &lists).allows(tool)
}

fn call_status(cx: &Context, backends: &Backends, id: TaskId) -> CallStatus {
    let (state, task): (&State, _) = (&cx.state, &cx.state.tasks[&id]);
    let call = sole_call(state, task);
    let Some(end) = &task.end else {
        return CallStatus::Open(call.and_then(|call| Some((call.id, state.inbox.get(&call.id)?.ask.kind))));
    };
    let Some((call, output)) = call.and_then(|call| Some((call, call.output.as_ref()?))) else {
        let fate = if call.is_some() { "Its outcome is unknown, and it may have taken effect" } else { "Not run" };
        let text = Payload::Inline(format!("{fate}: {}", end.error.as_deref().unwrap_or_default()).into());
        return CallStatus::Ended(Box::new(ToolResult { failed: true, text, ..ToolResult::default() }));
    };
    let artifacts = state.runs[&task.run].artifacts.iter().map(|artifact| &state.artifacts[artifact]);
    CallStatus::Ended(Box::new(ToolResult {
        failed: !call.succeeded(),
        is_unknown_tool: call.started.is_none() && !is_granted(cx, backends, &task.agent, &call.tool),
        text: state.whole_result(output).clone(),
        structured: output.structured.clone(),
        files: artifacts.filter(|file| file.call == call.id && !file.auxiliary).cloned().collect(),
        edited: call.proposed.is_some().then(|| call.arguments.clone()),
    }))
}
