//! A model's step: sending it the history, and taking in its reply.

use std::collections::HashSet;

use base64::{Engine, prelude::BASE64_STANDARD};

use super::{final_answer::check_answer, new_call};
use crate::{
    engine::{
        Context, Result,
        call::results::refuse_arguments,
        playback,
        scheduler::pause,
        task::{TaskRuntime, limits},
    },
    gate::sanitize_text,
    protocol::{driver::DriverInstruction, json::Exact, *},
    state::Task,
};

const CUT_OFF: &str = include_str!("../../../assets/prompts/cut-off.md");

pub fn begin_step(cx: &mut Context, runtime: &mut TaskRuntime, id: TaskId) -> Result {
    if has_answered(&cx.state.tasks[&id]) {
        return check_answer(cx, &runtime.agent, id);
    }
    if crate::engine::period_budgets::hold_if_spent(cx, id)? || !limits::check_step(cx, &runtime.agent, id) {
        return Ok(());
    }
    if cx.state.tasks[&id].steps.is_empty() {
        playback::repeat_messages(cx, id);
    }
    let request = runtime.window.next_request(&cx.state, &cx.state.tasks[&id]);
    let keeps_own_context = cx.state.tasks[&id].driver.capabilities().has_own_model;
    if !keeps_own_context && super::compaction::compact_if_needed(cx, runtime, id, request.tokens)? {
        return Ok(());
    }
    cx.emit(id, EventKind::StepBegun { task: id, context_tokens: request.tokens, window: runtime.window.size });
    runtime.window.note_sent(&request.turns);
    let image = |data: Payload| Ok(BASE64_STANDARD.encode(cx.journal.bytes(&data, 0, data.bytes())?).into());
    let turns = request.turns.into_iter().map(|turn| turn.try_map(|text| cx.journal.text(&text), image));
    let (step, turns) = (cx.state.tasks[&id].steps.len() as u32, turns.collect::<Result<_, _>>()?);
    runtime.instruct(DriverInstruction::Step { step, turns, reset: request.is_whole });
    Ok(())
}

/// A message that came in while the model wrote its answer earns it one more step.
fn has_answered(task: &Task) -> bool {
    task.steps.last().is_some_and(|step| step.is_answer()) && task.pending_messages.is_empty()
}

pub fn on_reply(cx: &mut Context, runtime: &TaskRuntime, id: TaskId, reply: Reply) {
    let (agent, prepared) = (&runtime.agent, runtime.prepared(&runtime.agent.name));
    let mut wire_ids = HashSet::new();
    let mut invalid = Vec::new();
    let mut calls = Vec::with_capacity(reply.calls.len());
    for proposed in &reply.calls {
        let unwrapped = unwrap_call(proposed);
        let ProposedCall { tool, arguments, .. } = unwrapped.as_ref().unwrap_or(proposed);
        let schema = prepared.and_then(|prepared| prepared.tools.get(tool)).map(|tool| tool.kind.schema());
        let sanitized = sanitize_text(arguments, reply.cut_off, schema, &cx.secrets);
        let mut call = new_call(cx, tool, &sanitized.arguments);
        if !proposed.wire_id.is_empty() && wire_ids.insert(&proposed.wire_id) {
            call.wire_id = cx.secrets.redact(&proposed.wire_id).into();
        }
        invalid.extend(sanitized.error.map(|error| (call.id, error)));
        calls.push(call);
    }
    let opened: Vec<CallId> = calls.iter().map(|call| call.id).collect();
    record_reply(cx, id, &reply, calls);
    pause::break_at_calls(cx, id, &opened);
    for (call, error) in invalid {
        refuse_arguments(cx, call, &error);
    }
    if opened.is_empty() && reply.cut_off {
        cx.steer(id, Participant::Engine, CUT_OFF.trim());
    }
    playback::repeat_messages(cx, id);
    // An error here is a damaged journal, which has stopped everything already.
    if cx.state.tasks[&id].limit.is_some() {
        let _ = limits::finish_early(cx, id);
    } else if has_answered(&cx.state.tasks[&id]) {
        let _ = check_answer(cx, agent, id);
    }
}

pub fn record_reply(cx: &mut Context, task: TaskId, reply: &Reply, calls: Vec<NewCall>) {
    let text = cx.store_redacted(&reply.text);
    let [extra, reasoning] = [&reply.extra, &reply.reasoning].map(|text| Some(cx.store_redacted(text.as_ref()?)));
    let model = reply.model.as_ref().map(|name| truncate(&cx.secrets.redact(name), 200).into());
    let Reply { cut_off, usage, .. } = *reply;
    cx.emit(task, EventKind::Replied { task, text, reasoning, extra, model, cut_off, calls, usage });
}

/// The call inside a `call_tool`, so that the gate judges the tool that it names.
pub fn unwrap_call(proposed: &ProposedCall) -> Option<ProposedCall> {
    if proposed.tool != "call_tool" {
        return None;
    }
    let Exact::Object(wrapped) = Exact::parse(&proposed.arguments).ok()? else { return None };
    let arguments = wrapped.get("arguments").map_or_else(|| "null".into(), ToString::to_string);
    Some(ProposedCall { tool: wrapped.get("name")?.as_str()?.into(), arguments, ..ProposedCall::default() })
}
