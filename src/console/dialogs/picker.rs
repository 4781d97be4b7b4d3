//! A dialog that offers a list, describes the selected row, and passes the chosen one to a callback.

use super::{draw_form, value_or_placeholder};
use crate::console::prelude::*;

type OnChoose<T> = Box<dyn Fn(&T, &mut Context)>;

pub struct Picker<T> {
    pub title: String,
    pub options: Loading<Vec<T>>,
    /// Shown when there are no options.
    pub empty_text: &'static str,
    pub row: fn(&T, &[T]) -> Row,
    pub describe: fn(&T, &mut Document),
    pub choose: OnChoose<T>,
    pub cursor: Cursor,
    pub pager: Pager,
}

impl<T> View for Picker<T> {
    fn scopes(&self) -> &'static [KeyScope] {
        &[KeyScope::Pick, KeyScope::Move, KeyScope::Dialog]
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, cx: &Context) {
        let mut document = Document::new(cx);
        let options = value_or_placeholder(&mut document, &self.options).map(Vec::as_slice);
        match options.map(|options| options.get(self.cursor.index)) {
            Some(Some(option)) => {
                document.line([]);
                (self.describe)(option, &mut document);
            }
            Some(None) => document.text(Tone::Dim, self.empty_text),
            None => {}
        }
        let options = options.unwrap_or_default();
        let shown = options.len().min(usize::from(area.height / 2).max(3));
        let title = match options.len() {
            all if all > shown => format!("{} · {}/{all}", self.title, self.cursor.index + 1),
            _ => self.title.clone(),
        };
        let list = draw_form(frame, area, &title, shown, &mut self.pager, document);
        let rows = options[self.cursor.window(options.len(), list)].iter().map(|option| (self.row)(option, options));
        self.cursor.draw(frame, list, Highlight::Full, rows);
    }

    fn act(&mut self, action: Action, cx: &mut Context) -> bool {
        let options = self.options.value().map_or(&[][..], Vec::as_slice);
        match (action, options.get(self.cursor.index)) {
            (Action::Open, Some(option)) => {
                cx.close();
                (self.choose)(option, cx);
                true
            }
            (Action::PageDown | Action::PageUp, _) => self.pager.act(action),
            _ => self.cursor.act(action, options.len()),
        }
    }

    fn hint(&self, action: Action, _cx: &Context) -> Option<&'static str> {
        match action {
            Action::Submit | Action::Next => Some(""),
            Action::Down => Some("next"),
            _ => None,
        }
    }
}
