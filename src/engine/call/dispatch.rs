//! Takes a call through the gate: refuses it, puts it in the inbox, or commits its start so that it is sent.

use serde_json::Value;

use super::{
    Dispatcher,
    results::{end_call, finish_call, record_result},
    skills,
};
use crate::{
    engine::{
        Result,
        backends::Backends,
        builtins,
        context::Context,
        inbox::{self, rules},
        input::{Effect, OutgoingCall},
        task::{PreparedAgent, TaskRuntime, limits},
    },
    executor::{AuthorizedCall, CallTarget, ToolOutput},
    gate::{GateDecision, Preflight, ToolKind},
    mcp::McpCaller,
    protocol::*,
    state::{COPY_REASON, Call, CallPhase, Task},
    workspace::{CallGrant, CallInspection},
};

impl Dispatcher {
    pub fn startable_calls(&self, cx: &Context, task: &Task) -> Vec<CallId> {
        let is_startable =
            |call: &CallId| task.may_start_calls_of(cx.state.calls[call].step) && !self.previewing.contains(call);
        task.open.ready.iter().copied().filter(is_startable).collect()
    }

    pub fn dispatch(&mut self, cx: &mut Context, backends: &Backends, runtime: &TaskRuntime, id: CallId) -> Result {
        let call = &cx.state.calls[&id];
        // An earlier call of the same step may have ended the task, or paused it.
        if call.phase != CallPhase::Ready || !cx.state.tasks[&call.task].may_start_calls_of(call.step) {
            return Ok(());
        }
        let Some(prepared) = runtime.prepared(&cx.state.author_of(call).agent) else {
            finish_call(cx, id, ToolOutput::error("Not run: its agent is no longer in the cluster."));
            return Ok(());
        };
        if let Some(refusal) = limits::check_call_cap(&cx.state, call, &prepared.agent, &self.previewing) {
            let output = CallOutput { text: cx.store_redacted(&refusal), is_over_cap: true, ..CallOutput::default() };
            record_result(cx, id, CallState::Error, output);
            return Ok(());
        }
        let (arguments, tool) = (cx.journal.json(&call.arguments)?, prepared.tools.get(&call.tool));
        if call.external.is_some() {
            return self.dispatch_external(cx, backends, runtime, id, arguments);
        }
        let definition = match tool.map(|tool| &tool.kind) {
            Some(ToolKind::Mcp(tool)) => Some(tool.definition),
            _ => None,
        };
        if let Some(definition) = definition {
            rules::pin_rules(cx, &mut self.gate, id, definition);
        }
        let call = &cx.state.calls[&id];
        // The task is advanced again, and its host is then asked to look at the call.
        let Ok(inspection) = backends.inspect(cx, call, &arguments) else { return Ok(()) };
        let script_guard = prepared.tools.skills.as_ref().and_then(|_| match backends.host_for(cx, call) {
            Some(host) => host.capabilities.script_guard.clone(),
            None => backends.executor.script_guard(),
        });
        let may_write = tool.is_some_and(|tool| may_write(call, &tool.kind, inspection.as_ref()));
        let mut decision =
            self.gate.authorize(&cx.state, call, &arguments, &prepared.tools, Preflight { inspection, script_guard });
        if !matches!(decision, GateDecision::Refuse(..))
            && let Some(tool) = tool
            && let Some(reason) =
                self.repeated_write(cx, &backends.executor, id, &tool.kind.spec().parameters, may_write)?
        {
            decision = GateDecision::Ask { reason, needs_person: true };
        }
        if may_write && cx.state.may_repeat_original(&cx.state.calls[&id]) {
            decision = decision.require_person(COPY_REASON);
        }
        match decision {
            GateDecision::Refuse(state, reason) => end_call(cx, id, state, &reason),
            GateDecision::Ask { reason, needs_person } => {
                let request = InboxRequest { definition, ..inbox::approval(&reason, needs_person) };
                let hints = self.gate.hint_grant(&cx.state, &cx.state.calls[&id], &prepared.tools);
                self.request_approval(cx, backends, id, arguments, hints, request);
            }
            GateDecision::Run(ToolKind::Builtin(tool, _)) => builtins::run(cx, prepared, id, tool, arguments)?,
            GateDecision::Run(ToolKind::Mcp(tool)) => {
                self.start(cx, backends, prepared, id, CallTarget::Mcp(tool), arguments)
            }
            GateDecision::Run(ToolKind::Skill { .. }) => {
                if let Some(script) = skills::run(cx, &backends.executor, prepared, id, &arguments) {
                    self.start(cx, backends, prepared, id, script, arguments);
                }
            }
            // It is not marked as a write, because its driver knows better whether it may be made again.
            GateDecision::Run(ToolKind::Driver(_)) => start_in_driver(cx, id, arguments, false),
        }
        Ok(())
    }

    fn start(
        &self,
        cx: &mut Context,
        backends: &Backends,
        prepared: &PreparedAgent,
        id: CallId,
        target: CallTarget,
        arguments: Value,
    ) {
        let call = &cx.state.calls[&id];
        let (task, owner) = (call.task, backends.shared.owner_for(call.task));
        let mut grant = CallGrant {
            by_person: call.approval.as_ref().is_some_and(|approval| approval.by_person),
            base: call.approval.as_ref().map(|approval| approval.base.clone()).unwrap_or_default(),
            task: owner,
            root: backends.root_for(cx, call),
            search_rules: self.gate.search_rules(&cx.state, call),
            hints: self.gate.hint_grant(&cx.state, call, &prepared.tools),
            numbers_lines: cx.state.tasks[&task].driver.capabilities().uses_model,
        };
        // The operator's edit may name another file. It may be created unseen, but not overwritten.
        if call.proposed.is_some()
            && let Ok(Some(preview)) = backends.preview(cx, call, arguments.clone()).make()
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
        let outgoing = match host {
            Some(host) => OutgoingCall::Remote(host, authorized),
            None => OutgoingCall::Local(authorized),
        };
        cx.after_commit(Effect::SendCall(id, cx.journal.last(), Box::new(outgoing)));
    }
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
