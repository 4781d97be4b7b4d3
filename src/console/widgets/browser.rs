//! A table above, and beneath it a document about the selected row.

use crate::console::prelude::*;

#[derive(Default)]
pub struct Browser {
    pub cursor: Cursor,
    pager: Pager,
}

impl Browser {
    /// Draws the table in at most half of `area`, and returns the rest.
    pub fn table(
        &mut self,
        frame: &mut Frame,
        area: Rect,
        (title, note): (&str, Vec<Span<'static>>),
        headers: Row,
        len: usize,
        row: impl FnMut(usize) -> Row,
    ) -> Rect {
        let (top, rest) = split_top(area, (len + 3).min(usize::from(area.height) / 2));
        let inside = border(frame, top, title, note, true);
        let list = column_headers(frame, inside, headers);
        let rows = self.cursor.window(len, list).map(row);
        self.cursor.draw(frame, list, Highlight::Full, rows);
        rest
    }

    pub fn detail(&mut self, frame: &mut Frame, area: Rect, title: &str, document: Document) {
        let inside = padded(border(frame, area, title, Vec::new(), false));
        self.pager.draw(frame, inside, document);
    }

    pub fn act(&mut self, action: Action, len: usize) -> bool {
        match action {
            Action::ScrollDown | Action::ScrollUp => self.pager.act(action),
            Action::PageDown | Action::PageUp if self.pager.overflows() => self.pager.act(action),
            _ if self.cursor.act(action, len) => {
                self.pager.scroll_to_top();
                true
            }
            _ => false,
        }
    }
}

pub fn header(name: &str) -> Span<'static> {
    Tone::Dim.on(name)
}

/// Draws the names of a list's columns. Returns the room beneath.
pub fn column_headers(frame: &mut Frame, area: Rect, headers: Row) -> Rect {
    let (line, rest) = split_top(area, 1);
    let mut headers = headers.line(usize::from(area.width).saturating_sub(1));
    headers.spans.insert(0, Span::raw(" "));
    put(frame, line, [headers]);
    rest
}

/// A view with nothing in it, and why.
pub fn empty_view(frame: &mut Frame, area: Rect, title: &str, text: &str) {
    let inside = border(frame, area, title, Vec::new(), true);
    empty_state(frame, inside, text);
}

pub fn nothing_has_run() -> String {
    format!("Nothing has run yet.\nPress {} to start a task.", key_for(Action::NewTask))
}

/// What a view says in place of a list that has not come, or is empty.
pub fn why_empty<T>(answer: Option<&Result<T, EngineError>>, none: &str) -> String {
    match answer {
        None => "Loading…".into(),
        Some(Err(error)) => error.to_string(),
        Some(Ok(_)) => none.into(),
    }
}
