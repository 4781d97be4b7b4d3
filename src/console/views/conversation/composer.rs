//! The editor at the foot of a conversation. It steers a live task, follows up on an ended one, or answers a question.

use std::{cell::Cell, rc::Rc};

use super::mentions::Mentions;
use crate::console::{
    context::{MessageDrafts, requests::resolve_command},
    dialogs::fork::ForkDialog,
    prelude::*,
    terminal::external::TerminalAction,
};

const MAX_ROWS: usize = 6;

pub struct Composer {
    pub editor: Editor,
    pub is_focused: bool,
    /// The question that was on view when the operator began to type. The text is its answer.
    pub question: Option<(CallId, Seq)>,
    mentions: Mentions,
    /// While earlier messages are browsed: how many back the editor is, and what had been typed before.
    history: Option<(usize, String)>,
    /// The task that a follow-up was sent to. A second one must wait for the fork, or it would replace the first.
    followed_up: Rc<Cell<Option<TaskId>>>,
    /// Where unsent text goes when the view closes, however it is closed.
    drafts: (MessageDrafts, TaskId),
}

impl Drop for Composer {
    fn drop(&mut self) {
        let ((drafts, key), text) = (&self.drafts, self.editor.text());
        if !text.is_empty() {
            drafts.borrow_mut().insert(*key, text);
        }
    }
}

/// Drafts are kept under the first task of a conversation, since each follow-up is a new task.
fn draft_key(task: TaskId, cx: &Context) -> TaskId {
    cx.store.attempts(task).last().map_or(task, |first| first.id)
}

impl Composer {
    pub fn new(task: TaskId, cx: &Context) -> Self {
        let drafts = (cx.input.message_drafts.clone(), draft_key(task, cx));
        let (mentions, followed_up) = Default::default();
        Self {
            editor: Editor::new("", ""),
            is_focused: false,
            question: None,
            mentions,
            history: None,
            followed_up,
            drafts,
        }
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

    /// Takes in text that waits for this composer: a draft, a refused message, or what was written in `$EDITOR`.
    pub fn restore_draft(&mut self, cx: &Context) {
        let Some(draft) = cx.input.message_drafts.borrow_mut().remove(&self.drafts.1) else { return };
        let typed = self.editor.text();
        self.editor = Editor::new(&if typed.is_empty() { draft } else { format!("{draft}\n{typed}") }, "");
    }

    fn take_text(&mut self) -> String {
        std::mem::replace(&mut self.editor, Editor::new("", "")).text()
    }

    pub fn height(&self, width: usize) -> usize {
        1 + self.editor.rows(width.saturating_sub(5)).min(MAX_ROWS)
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
        self.editor.draw(frame, text, self.is_focused);
        if self.editor.text().is_empty() {
            let placeholder = match Self::obstacle(task, cx) {
                _ if self.is_focused => "@ names a file or artifact, / a skill or command".into(),
                Some(why) => why,
                None => format!("Press {} to write to {}.", key_for(Action::Steer), task.agent),
            };
            put(frame, text, [Tone::Dim.on(placeholder).into()]);
        }
    }

    pub fn draw_suggestions(&mut self, frame: &mut Frame, area: Rect, task: &Task, cx: &Context) {
        if self.is_focused {
            self.mentions.draw(frame, area, &self.editor, task, cx);
        }
    }

    /// Returns false if the action is not the composer's.
    pub fn act(&mut self, action: Action, id: TaskId, cx: &mut Context) -> bool {
        let Some(task) = cx.store.tasks.get(&id) else { return false };
        self.restore_draft(cx);
        if self.mentions.act(action, &mut self.editor, task, cx) {
            return true;
        }
        let key = self.drafts.1;
        match action {
            Action::Back => {
                self.is_focused = false;
                self.question = None;
            }
            Action::Older if self.editor.move_up() => {}
            Action::Newer if self.editor.move_down() => {}
            Action::Older | Action::Newer => self.recall(action == Action::Older, task, cx),
            Action::OpenInEditor => cx.effects.terminal_actions.push(TerminalAction::Compose(key, self.take_text())),
            Action::Submit => self.send(id, key, cx),
            _ => return false,
        }
        true
    }

    pub fn paste(&mut self, text: &str, cx: &Context) {
        if !super::mentions::paste_image(text, &mut self.editor, cx) {
            self.editor.paste(text);
        }
    }

    /// Puts an older or newer message of this conversation in the editor.
    fn recall(&mut self, older: bool, task: &Task, cx: &Context) {
        let mut sent = Vec::new();
        for entry in Conversation::new(&cx.store, task).entries() {
            if let ConversationEntry::Message { from: Participant::Operator, text, .. } = entry {
                sent.push(text.clone());
            }
        }
        let (back, typed) = self.history.take().unwrap_or_else(|| (0, self.editor.text()));
        let back = if older { back + 1 } else { back.saturating_sub(1) }.min(sent.len());
        if back == 0 {
            self.editor = Editor::new(&typed, "");
            return;
        }
        self.history = Some((back, typed));
        match sent.swap_remove(sent.len() - back) {
            Payload::Inline(text) => self.editor = Editor::new(&text, ""),
            long => {
                let key = self.drafts.1;
                self.take_text();
                cx.query_or_report(
                    async move |client| client.text(&long).await,
                    move |cx, text| cx.keep_draft(key, text),
                );
            }
        }
    }

    fn send(&mut self, id: TaskId, key: TaskId, cx: &mut Context) {
        let (task, text) = (&cx.store.tasks[&id], self.editor.text());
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
        self.take_text();
        self.history = None;
        let followed_up = self.followed_up.clone();
        cx.submit_or(command, move |cx, _| {
            followed_up.set(None);
            cx.keep_draft(key, text);
        });
    }

    pub fn has_suggestions(&self) -> bool {
        self.mentions.is_open()
    }
}
