//! Takes a call through the gate: refuses it, puts it in the inbox, or commits its start so that it is sent.

use serde_json::Value;

use super::{
    Dispatcher, ReadyCall,
    results::{end_call, finish_at_once, finish_call, record_result},
};
use crate::{
    engine::{
        Backends, Context, Effect, OutgoingCall, Result, builtins,
        inbox::{self, rules},
        task::{TaskRuntime, create, limits},
    },
    executor::{AuthorizedCall, CallTarget, ToolOutput},
    gate::{GateDecision, Preflight, ToolKind},
    mcp::McpCaller,
    protocol::*,
    skills::SkillAction,
    state::{Call, CallPhase, Task},
    workspace::{CallGrant, CallInspection},
};

impl Dispatcher {
    pub fn startable_calls(&self, cx: &Context, task: &Task) -> Vec<CallId> {
        let is_startable =
            |call: &CallId| task.may_start_calls_of(cx.state.calls[call].step) && !self.previewing.contains_key(call);
        task.open.ready.iter().copied().filter(is_startable).collect()
    }

    pub fn dispatch(&mut self, cx: &mut Context, backends: &mut Backends, runtime: &TaskRuntime, id: CallId) -> Result {
        let call = &cx.state.calls[&id];
        // An earlier call of the same step may have ended the task, or paused it.
        if call.phase != CallPhase::Ready || !cx.state.tasks[&call.task].may_start_calls_of(call.step) {
            return Ok(());
        }
        let Some(prepared) = runtime.prepared(&cx.state.author_of(call).agent) else {
            finish_call(cx, id, ToolOutput::error("Not run: its agent is no longer in the cluster."));
            return Ok(());
        };
        let is_asking = |other| self.previewing.contains_key(&other);
        if let Some(refusal) = limits::check_call_cap(&cx.state, call, &prepared.agent, is_asking) {
            let output = CallOutput { text: cx.store_redacted(&refusal), is_over_cap: true, ..CallOutput::default() };
            record_result(cx, id, CallState::Error, output);
            return Ok(());
        }
        let ready = ReadyCall { id, arguments: cx.journal.json(&call.arguments)?, runtime, prepared };
        if call.external.is_some() {
            return self.dispatch_external(cx, backends, ready);
        }
        let tool = prepared.tools.get(&call.tool);
        let definition = match tool.map(|tool| &tool.kind) {
            Some(ToolKind::Mcp(tool)) => Some(tool.definition),
            _ => None,
        };
        if let Some(definition) = definition {
            rules::pin_rules(cx, &mut backends.gate, id, definition);
        }
        let call = &cx.state.calls[&id];
        // The task is advanced again, and its host is then asked to look at the call.
        let Ok(inspection) = backends.inspect(cx, call, &ready.arguments) else { return Ok(()) };
        let script_guard = prepared.tools.skills.as_ref().and_then(|_| match backends.host_for(cx, call) {
            Some(host) => host.capabilities.script_guard.clone(),
            None => backends.executor.script_guard(),
        });
        let may_write = tool.is_some_and(|tool| may_write(call, &tool.kind, inspection.as_ref()));
        let preflight = Preflight { inspection, script_guard };
        let decision = backends.gate.authorize(&cx.state, call, &ready.arguments, &prepared.tools, preflight);
        let schema = tool.map_or(&Value::Null, |tool| &tool.kind.spec().parameters);
        match self.ask_if_repeated(cx, &backends.executor, id, schema, may_write, decision)? {
            GateDecision::Refuse(state, reason) => end_call(cx, id, state, &reason),
            GateDecision::Ask { reason, needs_person } => {
                let request = InboxRequest { definition, ..inbox::approval(&reason, needs_person) };
                let call = &cx.state.calls[&id];
                let hints = backends.gate.hint_grant(&cx.state, call, &prepared.tools);
                let preview = backends.preview(cx, call, ready.arguments, hints);
                self.request_approval(cx, id, request, preview);
            }
            GateDecision::Run(ToolKind::Builtin(tool, _)) => builtins::run(cx, ready, tool)?,
            GateDecision::Run(ToolKind::Mcp(tool)) => start(cx, backends, ready, CallTarget::Mcp(tool)),
            GateDecision::Run(ToolKind::Skill { .. }) => run_skill(cx, backends, ready),
            // It is not marked as a write, because its driver knows better whether it may be made again.
            GateDecision::Run(ToolKind::Driver(_)) => start_in_driver(cx, id, ready.arguments, false),
        }
        Ok(())
    }
}

fn start(cx: &mut Context, backends: &Backends, call: ReadyCall, target: CallTarget) {
    let ReadyCall { id, arguments, prepared, .. } = call;
    let call = &cx.state.calls[&id];
    let (task, owner) = (call.task, *backends.resource_owners.get(&call.task).unwrap_or(&call.task));
    let mut grant = CallGrant {
        by_person: call.approval.as_ref().is_some_and(|approval| approval.by_person),
        base: call.approval.as_ref().map(|approval| approval.base.clone()).unwrap_or_default(),
        task: owner,
        root: backends.root_for(cx, call),
        search_rules: backends.gate.search_rules(&cx.state, call),
        hints: backends.gate.hint_grant(&cx.state, call, &prepared.tools),
        numbers_lines: cx.state.tasks[&task].driver.capabilities().uses_model,
    };
    // The operator's edit may name another file. It may be created unseen, but not overwritten.
    if call.proposed.is_some()
        && let Ok(Some(preview)) = backends.preview(cx, call, arguments.clone(), None).make()
    {
        for path in preview.base.into_keys() {
            grant.base.entry(path).or_insert(None);
        }
    }
    let trace = TraceParent { span: call.span(), ..cx.state.trace_parent(&cx.state.tasks[&task]) };
    let (agent, (meta, lease)) = (prepared.agent.name.clone(), Default::default());
    let caller = McpCaller { task: owner, call: id, agent, trace, meta, lease };
    let host = backends.host_for(cx, call).map(|host| host.id);

    cx.emit(task, EventKind::CallStarted { call: id, writes: target.writes() });
    if target.writes() {
        cx.journal.require_sync();
    }
    let arguments = if let Value::Object(fields) = arguments { fields } else { Default::default() };
    let authorized = AuthorizedCall { target, grant, arguments, caller, retries: prepared.agent.tool_retry_policy };
    cx.after_commit(Effect::SendCall(id, cx.journal.last(), Box::new(OutgoingCall::Tool(authorized, host))));
}

fn may_write(call: &Call, tool: &ToolKind, inspection: Option<&CallInspection>) -> bool {
    match tool {
        ToolKind::Mcp(tool) => !tool.read_only && !inspection.is_some_and(|inspection| inspection.read_only),
        ToolKind::Skill { runs_script, .. } => *runs_script,
        // A message that a remote agent is known to have is only followed up, and not sent again.
        ToolKind::Driver(_) => call.started.is_none() || call.was_unknown,
        ToolKind::Builtin(..) => false,
    }
}

pub(super) fn start_in_driver(cx: &mut Context, id: CallId, arguments: Value, writes: bool) {
    let call = &cx.state.calls[&id];
    let is_resent = call.started.is_some() && call.approval.is_none();
    cx.emit(call.task, EventKind::CallStarted { call: id, writes });
    cx.journal.require_sync();
    cx.after_commit(Effect::SendCall(id, cx.journal.last(), Box::new(OutgoingCall::Driver { arguments, is_resent })));
}

/// Answers a call of a skill's tool, or starts its script or its flow.
fn run_skill(cx: &mut Context, backends: &Backends, ready: ReadyCall) {
    let ReadyCall { id: call, prepared, .. } = ready;
    let (task, tool) = (cx.state.calls[&call].task, cx.state.calls[&call].tool.clone());
    let action = match &prepared.tools.skills {
        Some(skills) => skills.resolve(&tool, &ready.arguments),
        None => Err("this agent has no skills".into()),
    };
    let output = match action {
        Ok(SkillAction::Script(script)) => match backends.executor.workspace.clone() {
            Some(workspace) => return start(cx, backends, ready, CallTarget::Script(Box::new(script), workspace)),
            None => ToolOutput::error("Not run: the workspace cannot be opened. `flightdeck check` says why."),
        },
        Ok(SkillAction::Flow { .. }) => match create::check_room_for_child(cx, task) {
            Ok(()) => {
                // The flow is a child task of the same agent, so it has that agent's tools and no others.
                let new = create::new_task(cx, &prepared.agent, &ready.arguments.to_string(), Some(task));
                create::create_child(cx, call, NewTask { driver: DriverKind::Flow, skill: Some(tool), ..new });
                return;
            }
            Err(error) => ToolOutput::error(error.to_string()),
        },
        Ok(SkillAction::Loaded { skill, text }) => {
            cx.emit(task, EventKind::SkillLoaded { call, skill: skill.label().into() });
            ToolOutput::ok(cx.secrets.redact(&text))
        }
        Ok(SkillAction::Text(text)) => ToolOutput::ok(cx.secrets.redact(&text)),
        Err(error) => ToolOutput::error(cx.secrets.redact(&error)),
    };
    finish_at_once(cx, call, output);
}
