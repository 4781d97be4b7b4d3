//! One line of a table: fixed columns, and one that takes the room left.

use crate::console::prelude::*;

#[derive(Default)]
pub struct Row {
    before: Vec<Span<'static>>,
    filling: Option<Vec<Span<'static>>>,
    after: Vec<Span<'static>>,
}

impl Row {
    pub fn new() -> Self {
        Self::default()
    }

    fn push(mut self, spans: impl IntoIterator<Item = Span<'static>>) -> Self {
        if self.filling.is_some() { &mut self.after } else { &mut self.before }.extend(spans);
        self
    }

    pub fn gap(self) -> Self {
        self.push([Span::raw(" ")])
    }

    /// A column as wide as its text. Like every column, it is followed by a gap.
    pub fn text(self, span: Span<'static>) -> Self {
        self.push([span]).gap()
    }

    /// A column of no width is left out.
    pub fn left(self, width: usize, spans: impl IntoIterator<Item = Span<'static>>) -> Self {
        if width == 0 { self } else { self.push(fit(spans.into_iter().collect(), width)).gap() }
    }

    pub fn right(self, width: usize, span: Span<'static>) -> Self {
        let padding = " ".repeat(width.saturating_sub(width_of(&span.content)));
        self.left(width, [Span::raw(padding), span])
    }

    /// Adds a right-aligned column for each width.
    pub fn figures<const N: usize>(self, widths: [usize; N], spans: [Span<'static>; N]) -> Self {
        widths.into_iter().zip(spans).fold(self, |row, (width, span)| row.right(width, span))
    }

    pub fn fill(mut self, spans: impl IntoIterator<Item = Span<'static>>) -> Self {
        self.filling = Some(spans.into_iter().collect());
        self
    }

    pub fn line(self, width: usize) -> Line<'static> {
        let Self { mut before, filling, after } = self;
        let room = width.saturating_sub(spans_width(&before) + spans_width(&after) + 1);
        before.extend(fit(filling.unwrap_or_default(), room));
        before.push(Span::raw(" "));
        before.extend(after);
        Line::from(before)
    }
}

/// Cuts or pads to exactly `width` cells.
pub fn fit(spans: Vec<Span<'static>>, width: usize) -> Vec<Span<'static>> {
    let mut fitted = Vec::with_capacity(spans.len() + 1);
    let mut room = width;
    for span in spans {
        let cells = width_of(&span.content);
        if cells > room {
            let text = cut(&span.content, room);
            room = room.saturating_sub(width_of(&text));
            fitted.push(Span::styled(text, span.style));
            break;
        }
        room -= cells;
        fitted.push(span);
    }
    fitted.push(Span::raw(" ".repeat(room)));
    fitted
}

/// The width for a column of these texts.
pub fn widest<T: AsRef<str>>(texts: impl IntoIterator<Item = T>, at_most: usize) -> usize {
    texts.into_iter().map(|text| width_of(&one_line(text.as_ref()))).max().unwrap_or(0).min(at_most)
}
