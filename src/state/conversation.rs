//! A task read as a conversation. The console and `show` both display these entries.

use super::{Call, State, Step, Task, TaskEnd};
use crate::protocol::*;

/// A conversation is a list of sections: the prompt, one for each step, and the ending.
/// A reader asks only for the sections that it shows.
pub struct Conversation<'a> {
    pub task: &'a Task,
    state: &'a State,
    /// The attempts that were retried, rewound or reassigned, oldest first, each with the section that lists it.
    replaced: Vec<(u32, &'a Task)>,
}

#[derive(Clone, Copy)]
pub enum ConversationEntry<'a> {
    /// The prompt, or a later message. The model has not seen a pending one yet.
    Message {
        from: Participant,
        text: &'a Payload,
        is_pending: bool,
    },
    /// An earlier attempt went on from here, and was replaced.
    ReplacedAttempt(&'a Task),
    Reasoning {
        agent: &'a str,
        text: &'a Payload,
    },
    Reply {
        agent: &'a str,
        text: &'a Payload,
    },
    /// The model is writing its reply to this step.
    AwaitedReply(&'a Step),
    Call(&'a Call),
    /// The task's result, if it is not the text of its last reply.
    Result(&'a Payload),
    End(&'a TaskEnd),
}

impl<'a> Conversation<'a> {
    pub fn new(state: &'a State, task: &'a Task) -> Self {
        let (mut replaced, mut kept) = (Vec::new(), task.steps.len());
        for attempt in state.attempts(task.id) {
            kept = kept.min(attempt.kept_steps());
            if let Some(fork) = &attempt.fork
                && !state.is_follow_up(attempt)
            {
                replaced.extend(state.tasks.get(&fork.replaces).map(|old| (kept as u32 + 1, old)));
            }
        }
        replaced.reverse();
        Self { task, state, replaced }
    }

    /// The number of the last section. Section 0 is the prompt, and section N is step N.
    pub fn last_section(&self) -> u32 {
        self.task.steps.len() as u32 + 1
    }

    pub fn section(&self, number: u32) -> Vec<ConversationEntry<'a>> {
        let task = self.task;
        if number == 0 {
            let first_message = self.state.runs.get(&task.run).and_then(|run| run.messages.first());
            let from = match (task.parent, first_message) {
                (None, Some(message)) => message.from,
                (parent, _) => parent.into(),
            };
            return vec![ConversationEntry::Message { from, text: &task.description, is_pending: false }];
        }
        let mut entries = Vec::new();
        for (section, attempt) in &self.replaced {
            if *section == number {
                entries.push(ConversationEntry::ReplacedAttempt(attempt));
            }
        }
        let step = task.step(number);
        for message in task.messages_at(number) {
            let is_pending = step.is_none();
            entries.push(ConversationEntry::Message { from: message.from, text: &message.text, is_pending });
        }
        match step {
            Some(step) => self.add_step(&mut entries, step, number),
            None => self.add_ending(&mut entries),
        }
        entries
    }

    pub fn entries(&self) -> impl Iterator<Item = ConversationEntry<'a>> {
        (0..=self.last_section()).flat_map(|number| self.section(number))
    }

    fn add_step(&self, entries: &mut Vec<ConversationEntry<'a>>, step: &'a Step, number: u32) {
        if let Some(reply) = &step.reply {
            // After a reassignment, the kept steps are another agent's.
            let author = self.state.attempts(self.task.id).find(|attempt| attempt.kept_steps() < number as usize);
            let agent = &*author.unwrap_or(self.task).agent;
            entries.extend(reply.reasoning.as_ref().map(|text| ConversationEntry::Reasoning { agent, text }));
            if reply.text.bytes() > 0 {
                entries.push(ConversationEntry::Reply { agent, text: &reply.text });
            }
        } else if step.awaits_model() && self.task.is_live() {
            entries.push(ConversationEntry::AwaitedReply(step));
        }
        entries.extend(self.state.get_calls(&step.calls).map(ConversationEntry::Call));
    }

    fn add_ending(&self, entries: &mut Vec<ConversationEntry<'a>>) {
        let Some(end) = &self.task.end else { return };
        let last_reply = self.task.steps.last().and_then(|step| step.reply.as_ref()).map(|reply| &reply.text);
        if let Some(result) = &end.result
            && result.bytes() > 0
            && Some(result) != last_reply
        {
            entries.push(ConversationEntry::Result(result));
        }
        entries.push(ConversationEntry::End(end));
    }
}

impl Task {
    /// The fork that goes on with this ended task's conversation: it keeps every step, and is given `text`.
    pub fn follow_up(&self, text: String) -> ForkSpec {
        ForkSpec { task: self.id, at: Some(self.steps_taken()), note: Some(text), ..ForkSpec::default() }
    }
}

impl State {
    /// Whether the task goes on from the answer of the task that it replaces, and so is a further turn and not a retry.
    pub fn is_follow_up(&self, task: &Task) -> bool {
        let Some(fork) = task.fork.as_ref().filter(|fork| fork.from == fork.replaces) else { return false };
        self.tasks.get(&fork.from).is_some_and(|before| {
            before.state() == TaskState::Completed
                && before.steps.len() == fork.keep.len()
                && before.last_step().is_some_and(Step::is_answer)
        })
    }

    /// The task, or the last of the follow-ups that went on from it.
    pub fn latest_turn(&self, mut task: TaskId) -> TaskId {
        while let Some(next) = self.tasks.get(&task).and_then(|task| self.tasks.get(&task.replaced_by?))
            && self.is_follow_up(next)
        {
            task = next.id;
        }
        task
    }

    /// The task that holds the whole conversation which `task` is part of. A replaced attempt stands for itself.
    pub fn conversation_task(&self, task: TaskId) -> TaskId {
        if self.latest_turn(task) == task { task } else { self.latest_fork(task) }
    }
}
