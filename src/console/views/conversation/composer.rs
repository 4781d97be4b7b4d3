//! The editor at the foot of a conversation. It steers a live task, follows up on an ended one, or answers a question.

use std::{cell::Cell, rc::Rc};

use super::{MessageEditor, Recipient};
use crate::console::{
    context::requests::resolve_command,
    dialogs::fork::ForkDialog,
    input::commands::{self, COMMANDS},
    prelude::*,
};

const MAX_ROWS: usize = 6;

pub struct Composer {
    pub message: MessageEditor,
    pub is_focused: bool,
    /// The question that was on view when the operator began to type. The text is its answer.
    pub question: Option<(CallId, Seq)>,
    /// The task that a follow-up was sent to. A second one must wait for the fork, or it would replace the first.
    followed_up: Rc<Cell<Option<TaskId>>>,
}

impl Composer {
    pub fn new(task: TaskId, cx: &Context) -> Self {
        // Drafts are kept under the first task of a conversation, since each follow-up is a new task.
        let first_task = cx.store.attempts(task).last().map_or(task, |first| first.id);
        let message = MessageEditor::new(first_task, "", cx);
        Self { message, is_focused: false, question: None, followed_up: Rc::default() }
    }

    /// Why the task cannot be sent a message, if it cannot.
    pub fn obstacle(task: &Task, cx: &Context) -> Option<String> {
        if cx.scrubber.is_some() || cx.connection.read_only {
            Some("This console is read-only.".into())
        } else if let Some(fork) = task.replaced_by {
            Some(format!("This attempt was replaced by {fork}."))
        } else if !task.driver.capabilities().takes_messages {
            Some(format!("{} does not read messages. Press {} for a new task.", task.agent, key_for(Action::NewTask)))
        } else {
            None
        }
    }

    pub fn height(&self, width: usize) -> usize {
        1 + self.message.editor.rows(width.saturating_sub(5)).min(MAX_ROWS)
    }

    pub fn draw(&mut self, frame: &mut Frame, area: Rect, task: &Task, cx: &Context) {
        let title = match (self.question, task.is_live()) {
            (Some(_), _) => "Your answer",
            (None, true) => "Message",
            (None, false) => "Follow up",
        };
        let is_usable = self.question.is_some() || Self::obstacle(task, cx).is_none();
        let inside = padded(divider(frame, area, if is_usable { title } else { "No messages" }));
        let [mark, text] = Layout::horizontal([Constraint::Length(2), Constraint::Fill(1)]).areas(inside);
        put(frame, mark, [if self.is_focused { Tone::Heading } else { Tone::Dim }.on("›").into()]);
        self.message.editor.draw(frame, text, self.is_focused);
        if self.message.editor.text().is_empty() {
            let placeholder = match Self::obstacle(task, cx) {
                _ if self.is_focused => "@ names a file or artifact, / a skill or command".into(),
                Some(why) => why,
                None => format!("Press {} to write to {}.", key_for(Action::Steer), task.agent),
            };
            put(frame, text, [Tone::Dim.on(placeholder).into()]);
        }
    }

    /// Returns false if the action is not the composer's.
    pub fn act(&mut self, action: Action, id: TaskId, cx: &mut Context) -> bool {
        let Some(task) = cx.store.tasks.get(&id) else { return false };
        if self.message.choose_suggestion(action, Recipient::of(task), cx) {
            return true;
        }
        match action {
            Action::Back => {
                self.is_focused = false;
                self.question = None;
            }
            Action::Submit => match console_command(&self.message.editor.text(), cx) {
                Some(line) => match commands::execute(line, Some(id), cx) {
                    Ok(()) => self.message.clear(),
                    Err(error) => cx.show_error(error),
                },
                None => self.send(id, cx),
            },
            _ => return self.message.act(action, |cx| sent_messages(id, cx), cx),
        }
        true
    }

    fn send(&mut self, id: TaskId, cx: &mut Context) {
        let (task, text) = (&cx.store.tasks[&id], self.message.editor.text());
        if text.trim().is_empty() {
            return;
        }
        let command = if let Some(question) = self.question.take() {
            self.is_focused = Self::obstacle(task, cx).is_none();
            resolve_command(question, InboxDecision::Answer { text: text.clone() })
        } else if let Some(why) = Self::obstacle(task, cx) {
            return cx.show_error(why);
        } else if task.is_live() {
            Command::Steer { task: id, text: text.clone() }
        } else if task.parent.is_some() {
            // Its parent may have used its answer, so the dialog first shows what else would run again.
            let dialog = ForkDialog::new(task.follow_up(text), cx);
            return cx.open(dialog);
        } else if self.followed_up.replace(Some(id)) == Some(id) {
            return cx.show_status("Your last message is still on its way. Press Enter again in a moment.");
        } else {
            Command::Fork { spec: task.follow_up(text.clone()), confirmed: Vec::new(), undo: false }
        };
        self.message.clear();
        let (followed_up, key) = (self.followed_up.clone(), self.message.draft_key);
        cx.submit_or(command, move |cx, _| {
            followed_up.set(None);
            cx.keep_draft(key, text);
        });
    }
}

/// `/usage 30` stands for `:usage 30`, unless the project has a command of that name.
fn console_command<'a>(text: &'a str, cx: &Context) -> Option<&'a str> {
    let line = text.strip_prefix('/')?;
    let name = line.split_whitespace().next()?;
    let is_projects = cx.cluster.commands.iter().any(|(own, _)| own == name);
    (!is_projects && COMMANDS.iter().any(|command| command.name == name)).then_some(line)
}

fn sent_messages(task: TaskId, cx: &Context) -> Vec<Payload> {
    let mut sent = Vec::new();
    for entry in Conversation::new(&cx.store, &cx.store.tasks[&task]).entries() {
        if let ConversationEntry::Message { from: Participant::Operator, text, .. } = entry {
            sent.push(text.clone());
        }
    }
    sent
}
