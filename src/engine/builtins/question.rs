//! `ask`: a task waits for an answer from the operator, its parent or its A2A caller.

use serde::Deserialize;

use super::BuiltinResult;
use crate::{
    engine::{Context, Result, call::results::finish_call, inbox, task::propagate::waiting_call},
    executor::ToolOutput,
    protocol::*,
    state::{CallPhase, State},
};

const MAX_QUESTION_BYTES: usize = 4000;

#[derive(Deserialize)]
pub struct QuestionRequest {
    question: String,
    to: Option<String>,
}

pub fn ask(cx: &mut Context, call: CallId, QuestionRequest { question, to }: QuestionRequest) -> BuiltinResult {
    let task = &cx.state.tasks[&cx.state.calls[&call].task];
    let (id, run) = (task.id, &cx.state.runs[&task.run]);
    let recipient = match task.parent {
        // A flow cannot answer, so the operator does.
        Some(parent)
            if to.as_deref() == Some("parent") && cx.state.tasks[&parent].driver.capabilities().takes_messages =>
        {
            Participant::Task(parent)
        }
        _ if run.caller.is_some() && run.root == id && to.as_deref() != Some("operator") => Participant::Caller(run.id),
        _ => Participant::Operator,
    };
    cx.send_message(id, MessageKind::Question, Participant::Task(id), recipient, &question);
    if let Participant::Task(parent) = recipient {
        cx.emit(id, EventKind::ParentAsked { call });
        let relayed = relayed_question(cx, call)?;
        match waiting_call(&cx.state, &cx.state.tasks[&id]) {
            Some(waiting) => finish_call(cx, waiting, ToolOutput::ok(relayed)),
            None => cx.steer(parent, Participant::Task(id), &relayed),
        }
        return Ok(None);
    }
    if let Participant::Caller(_) = recipient {
        let text = cx.store_redacted(&question);
        cx.emit(id, EventKind::CallerAsked { call, text });
    }
    inbox::enqueue(cx, call, id, InboxRequest::human_only(ItemKind::Question, truncate(&question, MAX_QUESTION_BYTES)));
    Ok(None)
}

pub fn question_for_parent(state: &State, child: TaskId) -> Option<CallId> {
    let mut questions = state.tasks[&child].open.questions.iter().copied();
    questions.find(|call| state.calls[call].phase == CallPhase::Question { to_parent: true })
}

/// The question as the parent is told it.
pub fn relayed_question(cx: &Context, call: CallId) -> Result<String> {
    let call = &cx.state.calls[&call];
    let arguments = cx.journal.json(&call.arguments)?;
    let (id, question) = (call.task, arguments["question"].as_str().unwrap_or_default());
    Ok(format!(
        "Task {id} is not done. It asks: {question}\nAnswer with subtask (id {id}, action message); that call returns its result."
    ))
}

pub fn answer_question(cx: &mut Context, question: CallId, from: Participant, text: &str) {
    let task = cx.state.calls[&question].task;
    cx.send_message(task, MessageKind::Answer, from, Participant::Task(task), text);
    let answer = cx.secrets.redact(text);
    finish_call(cx, question, ToolOutput::ok(answer));
}
