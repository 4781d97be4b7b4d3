//! What the app asks of anything on its stack: a full view, or a dialog over one.

use super::prelude::*;

pub trait View {
    /// The keymap's scopes that it listens to, in order of precedence.
    fn scopes(&self) -> &'static [KeyScope];

    fn draw(&mut self, frame: &mut Frame, area: Rect, cx: &Context);

    /// Returns false to leave the action to the app.
    fn act(&mut self, action: Action, cx: &mut Context) -> bool;

    /// Views with the same name take each other's place, so that a key pressed twice does not pile them up.
    fn name(&self) -> Option<&'static str> {
        None
    }

    /// A dialog is drawn over the view beneath it.
    fn is_dialog(&self) -> bool {
        false
    }

    /// Takes pastes, and the keys that no scope binds.
    fn editor(&mut self) -> Option<&mut Editor> {
        None
    }

    /// The task that keys and commands act on.
    fn task(&self, cx: &Context) -> Option<TaskId> {
        cx.selected_task()
    }

    /// Other words for a key's hint; an empty one hides it.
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

    /// The servers are asked after for as long as it is on top.
    fn shows_servers(&self) -> bool {
        false
    }

    /// The view above it has closed.
    fn on_reveal(&mut self) {}

    /// It has nothing left to show, and closes.
    fn should_close(&self, _cx: &Context) -> bool {
        false
    }
}
