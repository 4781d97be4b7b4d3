//! `ask`: a task waits for an answer from the operator or from its parent.

use serde::Deserialize;

use super::Ran;
use crate::{
    engine::{Engine, Result},
    executor::ToolOutput,
    protocol::*,
    state::CallPhase,
};

#[derive(Deserialize)]
pub struct Question {
    question: String,
    to: Option<String>,
}

impl Engine {
    pub(super) fn ask_question(&mut self, call: CallId, Question { question, to }: Question) -> Ran {
        let id = self.state.calls[&call].task;
        // A flow cannot answer, so the operator does.
        let can_answer = |parent: &TaskId| self.state.tasks[parent].driver == DriverKind::Model;
        let parent = self.state.tasks[&id].parent.filter(|_| to.as_deref() == Some("parent")).filter(can_answer);
        let caller = self.caller_of(id).filter(|_| to.as_deref() != Some("operator"));
        self.send_message(
            id,
            MessageKind::Question,
            (Participant::Task(id), caller.unwrap_or(parent.into())),
            &question,
        );
        if caller.is_some() {
            let text = self.take_in(&question);
            self.emit(id, EventKind::CallerAsked { call, text });
        }
        let Some(parent) = parent else {
            self.raise(call, id, InboxRequest::human_only(ItemKind::Question, truncate(&question, 4000)));
            return Ok(None);
        };
        self.emit(id, EventKind::ParentAsked { call });
        let relay = self.relay_of(call)?;
        match self.call_awaiting(&self.state.tasks[&id]) {
            Some(waiting) => self.finish_call(waiting, ToolOutput::ok(relay)),
            None => self.tell(parent, Participant::Task(id), &relay),
        }
        Ok(None)
    }

    pub(super) fn question_for_parent(&self, child: TaskId) -> Option<CallId> {
        self.state.tasks[&child]
            .open
            .questions
            .iter()
            .copied()
            .find(|call| self.state.calls[call].phase == CallPhase::Question { to_parent: true })
    }

    /// The question as the parent is told it.
    pub(super) fn relay_of(&self, question: CallId) -> Result<String> {
        let call = &self.state.calls[&question];
        let arguments = self.journal.json(&call.arguments)?;
        let (id, question) = (call.task, arguments["question"].as_str().unwrap_or_default());
        Ok(format!(
            "Task {id} is not done. It asks: {question}\nAnswer with subtask (id {id}, action message); that call returns its result."
        ))
    }

    pub(in crate::engine) fn answer_question(&mut self, question: CallId, from: Participant, text: &str) {
        let task = self.state.calls[&question].task;
        self.send_message(task, MessageKind::Answer, (from, Participant::Task(task)), text);
        self.finish_call(question, ToolOutput::ok(self.secrets.redact(text)));
    }
}
