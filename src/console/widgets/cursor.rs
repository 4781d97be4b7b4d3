//! A list's selection and scrolling. Only the rows on the screen are ever built.

use std::ops::Range;

use crate::console::prelude::*;

#[derive(Default)]
pub struct Cursor {
    pub index: usize,
    /// Stays on the last row as rows are added.
    pub following: bool,
    follows_at_end: bool,
    top: usize,
    page: usize,
    /// Where its rows were last drawn.
    rows: Rect,
    moved: bool,
}

/// The index that a movement key leads to from `from`, at most `last`.
pub fn move_index(action: Action, from: usize, last: usize, page: usize) -> Option<usize> {
    let to = match action {
        Action::Down | Action::ScrollDown => from + 1,
        Action::Up | Action::ScrollUp => from.saturating_sub(1),
        Action::PageDown => from + page.max(1),
        Action::PageUp => from.saturating_sub(page.max(1)),
        Action::Top => 0,
        Action::Bottom => last,
        _ => return None,
    };
    Some(to.min(last))
}

impl Cursor {
    /// Stays on the last row of a growing list, now and whenever the operator moves back there.
    pub fn follow_end(&mut self) {
        self.following = true;
        self.follows_at_end = true;
    }

    pub fn act(&mut self, action: Action, len: usize) -> bool {
        let last = len.saturating_sub(1);
        let Some(index) = move_index(action, self.index.min(last), last, self.page) else { return false };
        self.index = index;
        self.following = self.follows_at_end && index == last;
        self.moved = true;
        true
    }

    /// Selects the row that was drawn there. Returns whether it was selected already.
    pub fn click(&mut self, at: Position) -> bool {
        if !self.rows.contains(at) {
            return false;
        }
        let index = self.top + usize::from(at.y - self.rows.y);
        self.following = false;
        self.moved = true;
        std::mem::replace(&mut self.index, index) == index
    }

    /// Whether the operator has moved it since this was last asked.
    pub fn take_moved(&mut self) -> bool {
        std::mem::take(&mut self.moved)
    }

    /// The rows to draw in `area`, scrolled so that the selected one is among them.
    pub fn window(&mut self, len: usize, area: Rect) -> Range<usize> {
        let last = len.saturating_sub(1);
        self.page = area.height.into();
        self.index = if self.following { last } else { self.index.min(last) };
        self.top = self.top.max((self.index + 1).saturating_sub(self.page)).min(self.index);
        self.top = self.top.min(len.saturating_sub(self.page));
        self.rows = split_top(area, len - self.top).0;
        self.top..len.min(self.top + self.page)
    }

    /// Draws the rows of the last `window`, after a gutter that marks the selected one.
    pub fn draw(&self, frame: &mut Frame, area: Rect, highlight: Highlight, rows: impl IntoIterator<Item = Row>) {
        let lines = rows.into_iter().zip(self.top..).map(|(row, index)| {
            let mut line = row.line(usize::from(area.width).saturating_sub(1));
            let highlight = if index == self.index { highlight } else { Highlight::None };
            let (gutter, tone) = match highlight {
                Highlight::None => (Span::raw(" "), Tone::Plain),
                Highlight::Gutter => (Tone::Dim.on("▌"), Tone::Plain),
                Highlight::Full => (Tone::Accent.on("▌"), Tone::Selected),
            };
            line.spans.insert(0, gutter);
            line.style(tone.style())
        });
        put(frame, area, lines);
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Highlight {
    None,
    Gutter,
    Full,
}
