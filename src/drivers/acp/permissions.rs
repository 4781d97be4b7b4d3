//! Follows an external agent's own tool calls: those that it asks permission for, and those that it only reports.

use serde_json::{Value, json};

use super::{
    CallNotice,
    connection::{AgentError, AgentResult},
    session::{Session, TurnStage, Waiter},
    tool_call::{CallStage, ToolCall},
};
use crate::{
    drivers::CallEvent,
    executor::{CallOutcome, ToolOutput},
    protocol::{CallId, driver::CallOrigin},
};

const MAX_OPEN_CALLS: usize = 1000;
const NO_RESULT: &str = "The agent ended its turn without reporting how this call ended.";

impl Session<'_> {
    /// Takes the call out of those that are open, with this update applied.
    fn updated_call(&mut self, update: Value) -> AgentResult<(String, ToolCall)> {
        if self.tool_calls.len().max(self.waiting.len()) > MAX_OPEN_CALLS {
            return Err(AgentError::Failed(format!("it has more than {MAX_OPEN_CALLS} calls open")));
        }
        let id = update["toolCallId"].as_str().unwrap_or_default().to_owned();
        let mut call = self.tool_calls.remove(&id).unwrap_or_default();
        call.update(update);
        if call.stage == CallStage::Reported && call.is_for_gateway(&self.task.tools) {
            call.stage = CallStage::ForGateway;
        }
        Ok((id, call))
    }

    pub(super) fn on_tool_update(&mut self, update: Value) -> AgentResult {
        let is_known = update["toolCallId"].as_str().is_some_and(|id| self.tool_calls.contains_key(id));
        // Agents go on describing a call after it has ended.
        if !is_known && update["sessionUpdate"] != "tool_call" && update["title"].is_null() {
            return Ok(());
        }
        self.was_refused &= is_known;
        let (id, call) = self.updated_call(update)?;
        match (call.has_failed(), &call.stage) {
            (None, _) => _ = self.tool_calls.insert(id, call),
            (Some(failed), CallStage::Allowed(allowed)) => self.finish_call(*allowed, call.result(), failed),
            (Some(_), CallStage::ForGateway) | (Some(true), CallStage::Refused | CallStage::Asked(_)) => {}
            // It never asked, or went ahead without permission.
            (Some(failed), _) => self.report_observed(&call, call.result(), failed)?,
        }
        Ok(())
    }

    pub(super) fn on_permission_request(&mut self, request: Value, params: Value) -> AgentResult {
        if !matches!(self.turn, TurnStage::Running(_)) {
            if let Some(call) = params["toolCall"]["toolCallId"].as_str().and_then(|id| self.tool_calls.get_mut(id)) {
                call.stage = CallStage::Refused;
            }
            return self.choose(&request, None);
        }
        self.was_refused = false;
        let (id, mut call) = self.updated_call(params["toolCall"].clone())?;
        let options = params["options"].clone();
        if call.stage == CallStage::ForGateway {
            self.choose(&request, option(&options, "allow_once"))?;
        } else {
            if let CallStage::Allowed(earlier) = call.stage {
                self.finish_call(earlier, "The agent asked for a further permission for this call.".into(), false);
            }
            let (tool, arguments) = self.name_call(&call);
            let wire_id = self.report_call(tool, &arguments, CallOrigin::Permission)?;
            call.stage = CallStage::Asked(wire_id.clone());
            self.waiting.insert(wire_id, Waiter::Permission { request, tool_call: id.clone(), options });
        }
        self.tool_calls.insert(id, call);
        Ok(())
    }

    pub(super) fn on_notice(&mut self, notice: CallNotice) -> AgentResult {
        let (CallNotice::Allowed { wire_id, .. } | CallNotice::Ended { wire_id, .. }) = &notice;
        let asked = CallStage::Asked(wire_id.clone());
        match (self.waiting.remove(wire_id), notice) {
            (Some(Waiter::Gateway(responder)), CallNotice::Ended { text, failed, .. }) => {
                self.needs_prompt |= responder.send((text, failed)).is_err() || !self.is_in_turn();
            }
            (Some(Waiter::Permission { request, tool_call, options }), notice) => {
                let open = self.tool_calls.get_mut(&tool_call).filter(|call| call.stage == asked);
                // "Allow always" would let later calls run unseen, so it is never chosen.
                match (notice, open, option(&options, "allow_once")) {
                    (CallNotice::Allowed { call, .. }, Some(open), Some(allow)) => {
                        open.stage = CallStage::Allowed(call);
                        return self.choose(&request, Some(allow));
                    }
                    (notice, open, _) => {
                        let mut reason = "Not permitted, because the agent no longer waits for the answer.";
                        if let Some(open) = open {
                            (open.stage, self.was_refused) = (CallStage::Refused, true);
                            reason = "Not run: the agent offers no way to allow this call only once.";
                        }
                        if let CallNotice::Allowed { call, .. } = notice {
                            self.finish_call(call, reason.into(), true);
                        }
                        return self.choose(&request, option(&options, "reject_once"));
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// At the end of a turn, for the calls whose end was never reported.
    pub(super) fn close_calls(&mut self) -> AgentResult {
        let mut calls: Vec<ToolCall> = self.tool_calls.drain().map(|(_, call)| call).collect();
        calls.sort_by_key(|call| call.began);
        for call in calls {
            match call.stage {
                CallStage::Allowed(allowed) => self.finish_call(allowed, NO_RESULT.into(), false),
                CallStage::Reported => self.report_observed(&call, NO_RESULT.into(), true)?,
                CallStage::Asked(_) | CallStage::Refused | CallStage::ForGateway => {}
            }
        }
        Ok(())
    }

    fn name_call(&self, call: &ToolCall) -> (String, Value) {
        call.name_and_arguments(self.task.config.preset_settings().has_command_as_title)
    }

    fn report_observed(&mut self, call: &ToolCall, text: String, failed: bool) -> AgentResult {
        let (tool, arguments) = self.name_call(call);
        self.report_call(tool, &arguments, CallOrigin::Observed { text, failed, took: call.began.elapsed() }).map(drop)
    }

    fn finish_call(&self, call: CallId, text: String, failed: bool) {
        let services = &self.task.services;
        let outcome = CallOutcome::Returned(ToolOutput { text, failed, ..ToolOutput::default() });
        (services.events)(CallEvent::Finished { call, outcome: outcome.redacted(&services.secrets) });
    }

    /// Answers a permission request. With no option, it is canceled.
    fn choose(&self, request: &Value, option: Option<&Value>) -> AgentResult {
        let outcome = match option {
            Some(id) => json!({"outcome": "selected", "optionId": id}),
            None => json!({"outcome": "cancelled"}),
        };
        self.connection.respond(request, json!({"outcome": outcome}))
    }
}

/// The id of the first option of this kind.
fn option<'a>(options: &'a Value, kind: &str) -> Option<&'a Value> {
    options.as_array()?.iter().find(|option| option["kind"] == kind)?.get("optionId")
}
