//! The calls of an external agent: journals each as it comes, and takes its permission requests through the gate.

use std::time::Duration;

use serde_json::Value;

use super::{
    Dispatcher, ReadyCall,
    dispatch::start_in_driver,
    results::{end_call, finish_call, refuse_arguments},
};
use crate::{
    engine::{
        Backends, Context, Input, Result, inbox, playback,
        scheduler::pause,
        step::{
            model::{record_reply, unwrap_call},
            new_call,
        },
        task::{end, limits},
    },
    executor::ToolOutput,
    gate::{GateDecision, sanitize_text},
    protocol::{driver::*, *},
};

const NOT_RUN: &str = "Not run, because the agent was restarted first. It is permitted, so make the same call again.";

/// A call begins a step's calls if the step has no reply yet. Otherwise it joins those that are under way.
pub fn on_call(cx: &mut Context, id: TaskId, AgentCall { reply, call, origin }: AgentCall) {
    if cx.state.tasks[&id].awaits_model() {
        record_reply(cx, id, &reply, Vec::new());
    }
    let unwrapped = unwrap_call(&call);
    let ProposedCall { tool, arguments, .. } = unwrapped.as_ref().unwrap_or(&call);
    let sanitized = sanitize_text(arguments, false, None, &cx.secrets);
    let new = NewCall { wire_id: call.wire_id.as_str().into(), ..new_call(cx, tool, &sanitized.arguments) };
    let call = new.id;
    let (external, took) = match &origin {
        CallOrigin::Gateway => (None, Duration::ZERO),
        CallOrigin::Permission => (Some(ExternalCall::Gated), Duration::ZERO),
        CallOrigin::Observed { took, .. } => (Some(ExternalCall::Observed), *took),
    };
    cx.emit(id, EventKind::CallAdded { task: id, call: new, external, took_us: took.as_micros() as u64 });
    if let CallOrigin::Observed { text, failed, .. } = origin {
        cx.emit(id, EventKind::CallStarted { call, writes: may_write(tool) });
        let text = cx.secrets.redact_owned(text);
        finish_call(cx, call, ToolOutput { text, failed, ..ToolOutput::default() });
    } else {
        pause::break_at_calls(cx, id, &[call]);
        if let Some(error) = sanitized.error {
            refuse_arguments(cx, call, &error);
        }
    }
    playback::repeat_messages(cx, id);
    if cx.state.tasks[&id].limit.is_some() {
        // An error here is a damaged journal, which has stopped everything already.
        let _ = limits::finish_early(cx, id);
    }
}

/// The agent's process has gone. Its approved calls that have no result become unknown outcomes.
pub fn on_lost(cx: &mut Context, id: TaskId, error: &str, may_restart: bool) {
    if may_restart {
        cx.warn(id, &format!("The agent is started again: {error}"));
        cx.send(Input::HostLost { task: id, cause: "the agent's process ended".into() });
    } else {
        end::fail(cx, id, FailureCode::Model, error);
    }
}

fn may_write(tool: &str) -> bool {
    !matches!(
        tool,
        "workspace__read_file" | "workspace__grep" | "external__read" | "external__search" | "external__think"
    )
}

impl Dispatcher {
    pub(super) fn dispatch_external(&mut self, cx: &mut Context, backends: &mut Backends, ready: ReadyCall) -> Result {
        let ReadyCall { id, arguments, runtime, .. } = ready;
        let call = &cx.state.calls[&id];
        let writes = may_write(&call.tool);
        let inspection = backends.inspect(cx, call, &arguments).ok().flatten();
        let decision = backends.gate.authorize_external(&cx.state, call, &runtime.agent, &arguments, inspection);
        match self.ask_if_repeated(cx, &backends.executor, id, &Value::Null, writes, decision)? {
            GateDecision::Refuse(_, reason) => end_call(cx, id, CallState::Denied, &reason),
            GateDecision::Ask { reason, needs_person } => {
                let preview = backends.preview(cx, &cx.state.calls[&id], arguments, None);
                self.request_approval(cx, id, inbox::approval(&reason, needs_person), preview)
            }
            // The process that asked has gone.
            _ if id <= runtime.last_earlier_call => end_call(cx, id, CallState::Canceled, NOT_RUN),
            _ => start_in_driver(cx, id, arguments, writes),
        }
        Ok(())
    }
}
