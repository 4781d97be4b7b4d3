//! The editor for a message to an agent, with suggestions, earlier messages, `$EDITOR` and a draft that is never lost.

use super::mentions::{Mentions, Recipient, image_path, mention};
use crate::console::{context::MessageDrafts, prelude::*, terminal::external::TerminalAction};

pub struct MessageEditor {
    pub editor: Editor,
    pub mentions: Mentions,
    /// While earlier messages are browsed: how many back the editor is, and what had been typed before.
    history: Option<(usize, String)>,
    /// Where unsent text goes when the view closes, however it is closed.
    drafts: MessageDrafts,
    pub draft_key: TaskId,
    placeholder: &'static str,
}

impl Drop for MessageEditor {
    fn drop(&mut self) {
        let text = self.editor.text();
        if !text.is_empty() {
            self.drafts.borrow_mut().insert(self.draft_key, text);
        }
    }
}

impl MessageEditor {
    pub fn new(draft_key: TaskId, placeholder: &'static str, cx: &Context) -> Self {
        let (editor, drafts) = (Editor::new("", placeholder), cx.input.message_drafts.clone());
        Self { editor, mentions: Mentions::default(), history: None, drafts, draft_key, placeholder }
    }

    /// Takes in text that waits for this editor: a draft, a refused message, or what was written in `$EDITOR`.
    pub fn restore_draft(&mut self) {
        let Some(draft) = self.drafts.borrow_mut().remove(&self.draft_key) else { return };
        let typed = self.editor.text();
        self.set_text(&if typed.is_empty() { draft } else { format!("{draft}\n{typed}") });
    }

    fn set_text(&mut self, text: &str) {
        self.editor = Editor::new(text, self.placeholder);
    }

    pub fn clear(&mut self) {
        self.set_text("");
        self.history = None;
    }

    /// Returns whether the action went to the list of suggestions.
    pub fn choose_suggestion(&mut self, action: Action, to: Recipient, cx: &Context) -> bool {
        self.restore_draft();
        self.mentions.act(action, &mut self.editor, to, cx)
    }

    /// Returns false if the action is not the editor's. `sent` gives the earlier messages, oldest first.
    pub fn act(&mut self, action: Action, sent: impl FnOnce(&Context) -> Vec<Payload>, cx: &mut Context) -> bool {
        match action {
            Action::Older | Action::Newer if self.editor.move_row(action == Action::Older) => {}
            Action::Older | Action::Newer => self.recall(action == Action::Older, sent(cx), cx),
            Action::OpenInEditor => {
                cx.effects.terminal_actions.push(TerminalAction::Compose(self.draft_key, self.editor.text()));
                self.clear();
            }
            _ => return false,
        }
        true
    }

    /// Pastes text into the editor. An image's path becomes a mention of that file.
    pub fn paste(&mut self, pasted: &str, cx: &Context) {
        let Some(path) = image_path(pasted) else { return self.editor.paste(pasted) };
        self.editor.paste(&mention(&path.to_string_lossy()));
        cx.query_or_report(
            async |client| client.workspace_files().await,
            move |cx, files| {
                if !path.starts_with(&files.root) {
                    let warning =
                        format!("Agents can read only files under {}. Copy the image there first.", files.root);
                    cx.status.show(Tone::Attention, warning);
                }
            },
        );
    }

    fn recall(&mut self, older: bool, mut sent: Vec<Payload>, cx: &Context) {
        let (back, typed) = self.history.take().unwrap_or_else(|| (0, self.editor.text()));
        let back = if older { back + 1 } else { back.saturating_sub(1) }.min(sent.len());
        if back == 0 {
            return self.set_text(&typed);
        }
        self.history = Some((back, typed));
        match sent.swap_remove(sent.len() - back) {
            Payload::Inline(text) => self.set_text(&text),
            long => {
                let key = self.draft_key;
                self.set_text("");
                cx.query_or_report(
                    async move |client| client.text(&long).await,
                    move |cx, text| cx.keep_draft(key, text),
                );
            }
        }
    }
}
