//! A model's step: sending it the history, and taking in its reply.

use std::collections::HashSet;

use base64::{Engine as _, prelude::BASE64_STANDARD};

use super::{Engine, Result};
use crate::{
    executor::ToolOutput,
    gate::sanitize_text,
    protocol::{driver::DriverInstruction, *},
};

const CUT_OFF: &str = include_str!("../../assets/prompts/cut-off.md");

impl Engine {
    pub(super) fn begin_step(&mut self, id: TaskId) -> Result {
        if self.has_answered(id) {
            return self.weigh_answer(id);
        }
        // Whatever ends this early, the task is to be looked at again.
        self.wake(id);
        if !self.within_limits(id) {
            return Ok(());
        }
        let (turns, afresh, context_tokens) = self.next_request(&self.state.tasks[&id]);
        if self.compact_if_needed(id, context_tokens)? {
            return Ok(());
        }
        let window = self.window(&self.state.tasks[&id]).unwrap_or_default();
        self.emit(id, EventKind::StepBegun { task: id, context_tokens, window });
        self.note_sent(id, &turns);
        let image = |data: Payload| Ok(BASE64_STANDARD.encode(self.journal.bytes(&data, 0, data.bytes())?).into());
        let turns = turns
            .into_iter()
            .map(|turn| turn.try_map(|text| self.journal.text(&text), image))
            .collect::<Result<_, _>>()?;
        let step = self.state.tasks[&id].steps.len() as u32;
        self.seats.entry(id).and_modify(|seat| seat.answer(DriverInstruction::Step { step, turns, afresh }));
        Ok(())
    }

    /// A message that came in while the model wrote its answer earns one more step.
    fn has_answered(&self, id: TaskId) -> bool {
        let task = &self.state.tasks[&id];
        task.steps.last().is_some_and(|step| step.is_answer()) && task.pending_messages.is_empty()
    }

    pub(super) fn on_reply(&mut self, id: TaskId, reply: Reply) {
        let mut wire_ids = HashSet::new();
        let mut faults = Vec::new();
        let mut calls = Vec::with_capacity(reply.calls.len());
        for proposed in &reply.calls {
            let unwrapped = unwrap_call(proposed);
            let (tool, arguments) =
                unwrapped.as_ref().map_or((&proposed.tool, &proposed.arguments), |(tool, arguments)| (tool, arguments));
            let admitted = sanitize_text(arguments, reply.cut_off, &self.secrets);
            let mut call = self.new_call(tool, &admitted.arguments);
            if !proposed.wire_id.is_empty() && wire_ids.insert(&proposed.wire_id) {
                call.wire_id = self.secrets.redact(&proposed.wire_id).into();
            }
            faults.extend(admitted.error.map(|fault| (call.id, fault)));
            calls.push(call);
        }
        let opened: Vec<CallId> = calls.iter().map(|call| call.id).collect();
        let (text, extra) = (self.take_in(&reply.text), reply.extra.map(|extra| self.take_in(&extra)));
        self.emit(id, EventKind::Replied { task: id, text, extra, usage: reply.usage, calls });
        self.break_at_calls(id, &opened);
        faults.into_iter().for_each(|(call, fault)| self.refuse_arguments(call, &fault));

        if opened.is_empty() && reply.cut_off {
            self.tell(id, Participant::Engine, CUT_OFF.trim());
        }
        // An error here is a damaged journal, which has stopped everything already.
        if self.state.tasks[&id].limit.is_some() {
            let _ = self.finish_early(id);
        } else if self.has_answered(id) {
            let _ = self.weigh_answer(id);
        }
    }

    pub(super) fn new_call(&mut self, tool: &str, arguments: &str) -> NewCall {
        let id = self.state.last_ids.call.advance();
        let tool = truncate(&self.secrets.redact(tool), 256).into();
        NewCall {
            id,
            wire_id: format!("call_{id}").into(),
            tool,
            arguments: self.journal.store(arguments),
            undoes: None,
        }
    }

    pub(super) fn refuse_arguments(&mut self, call: CallId, fault: &str) {
        self.finish_call(call, ToolOutput::error(format!("Not run: {fault}.")));
    }
}

/// The tool and arguments inside a `call_tool`.
fn unwrap_call(proposed: &ProposedCall) -> Option<(String, String)> {
    if proposed.tool != "call_tool" {
        return None;
    }
    let json::Exact::Object(wrapped) = json::Exact::parse(&proposed.arguments).ok()? else { return None };
    let arguments = wrapped.get("arguments").map(ToString::to_string).unwrap_or_else(|| "null".into());
    Some((wrapped.get("name")?.as_str()?.into(), arguments))
}
