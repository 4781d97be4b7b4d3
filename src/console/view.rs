//! The interface of everything on the app's stack: a full view, or a dialog over one.

use super::prelude::*;

pub trait View {
    /// The keymap's scopes that it listens to, in order of precedence.
    fn scopes(&self) -> &'static [KeyScope];

    fn draw(&mut self, frame: &mut Frame, area: Rect, cx: &Context);

    /// Returns false to leave the action to the app.
    fn act(&mut self, action: Action, cx: &mut Context) -> bool;

    /// A view replaces an open one of the same name, so pressing a key twice does not open it twice.
    fn name(&self) -> Option<&'static str> {
        if self.is_dialog() { None } else { Some(std::any::type_name::<Self>()) }
    }

    /// A dialog is drawn over the view beneath it, and takes every key, so the global keys do not work in it.
    fn is_dialog(&self) -> bool {
        !self.scopes().contains(&KeyScope::Global)
    }

    /// The editor that receives pasted text and unbound keys.
    fn editor(&mut self) -> Option<&mut Editor> {
        None
    }

    fn paste(&mut self, text: &str, _cx: &mut Context) {
        if let Some(editor) = self.editor() {
            editor.paste(text);
        }
    }

    /// The one task that the view is about. The view acts on it, shows its steps, and closes when it is gone.
    fn subject(&self) -> Option<TaskId> {
        None
    }

    /// The task that keys and commands act on.
    fn task(&self, cx: &Context) -> Option<TaskId> {
        self.subject().or_else(|| cx.selected_task())
    }

    /// The steps that it shows. In a long run, it is not drawn and takes no action until they have been read.
    fn steps_shown(&self, _cx: &Context) -> Option<StepScope> {
        self.subject().map(StepScope::Task)
    }

    /// Replaces the text of a key's hint. An empty text hides it.
    fn hint(&self, _action: Action, _cx: &Context) -> Option<&'static str> {
        None
    }

    /// The list that a click selects in.
    fn cursor(&mut self) -> Option<&mut Cursor> {
        None
    }

    /// The mouse was clicked there, or its wheel turned. Returns whether to open the selected row.
    fn on_mouse(&mut self, at: Position, clicked: bool, _cx: &mut Context) -> bool {
        clicked && self.cursor().is_some_and(|cursor| cursor.click(at))
    }

    fn copyable(&self, _cx: &Context) -> Option<Payload> {
        None
    }

    /// Whether to poll the servers while this view is on top.
    fn shows_servers(&self) -> bool {
        false
    }

    /// Called when the view above it has closed.
    fn on_reveal(&mut self) {}

    /// Whether it has nothing left to show.
    fn should_close(&self, cx: &Context) -> bool {
        self.subject().is_some_and(|task| !cx.store.tasks.contains_key(&task))
    }
}
