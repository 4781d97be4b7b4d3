//! Asks what to do with running work when the operator quits a console that runs its own engine.

use super::{confirm_key, draw_form, list_keys};
use crate::console::prelude::*;

#[derive(Default)]
pub struct QuitDialog(Pager);

/// Asks first if work would stop. A remote engine keeps running, and a replay has no work.
pub fn quit(cx: &mut Context) {
    if live_tasks(cx) > 0 && !cx.connection.is_remote && cx.scrubber.is_none() {
        cx.open(QuitDialog::default());
    } else {
        cx.navigate(Navigation::Quit(ConsoleExit::Quit));
    }
}

fn live_tasks(cx: &Context) -> usize {
    cx.store.runs.values().map(|run| run.live_tasks).sum()
}

impl View for QuitDialog {
    fn scopes(&self) -> &'static [KeyScope] {
        &[KeyScope::Confirm, KeyScope::Quit, KeyScope::Move]
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, cx: &Context) {
        let mut document = Document::new(cx);
        let live = count(live_tasks(cx), "task");
        let text =
            format!("Work is still running ({live}). It is saved, and continues the next time you open the console.");
        document.text(Tone::Plain, text);
        document.blank();
        let answers = [
            (confirm_key(Action::Submit), " yes   "),
            (confirm_key(Action::Back), " no   "),
            (key_for(Action::Background), " carry on in the background"),
        ];
        list_keys(&mut document, &answers);
        draw_form(frame, area, "Quit?", 0, &mut self.0, document);
    }

    fn act(&mut self, action: Action, cx: &mut Context) -> bool {
        match action {
            Action::Submit | Action::Quit => cx.navigate(Navigation::Quit(ConsoleExit::Quit)),
            Action::Background => cx.navigate(Navigation::Quit(ConsoleExit::Background)),
            _ => return self.0.act(action),
        }
        true
    }
}
