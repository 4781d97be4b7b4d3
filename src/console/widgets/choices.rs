//! A dialog's field that holds one of a few values.

use crate::console::prelude::*;

pub const FIELD_LABEL_WIDTH: usize = 9;

#[derive(Clone)]
pub struct Choice<T> {
    label: &'static str,
    options: Vec<(String, T)>,
    index: usize,
}

/// The next or previous index in a list of `len`, wrapping around.
pub fn cycle(index: usize, len: usize, forward: bool) -> usize {
    (index + if forward { 1 } else { len.saturating_sub(1) }) % len.max(1)
}

/// The start of a dialog's field.
pub fn field_label(label: &str, focused: bool) -> Row {
    Row::new().left(FIELD_LABEL_WIDTH - 1, [if focused { Tone::Heading } else { Tone::Dim }.on(label)])
}

impl<T: Clone + PartialEq> Choice<T> {
    /// `first` is chosen at the start.
    pub fn new(label: &'static str, first: (String, T), others: impl IntoIterator<Item = (String, T)>) -> Self {
        Self { label, options: std::iter::once(first).chain(others).collect(), index: 0 }
    }

    pub fn starting_at(mut self, value: &T) -> Self {
        self.index = self.options.iter().position(|(_, option)| option == value).unwrap_or(0);
        self
    }

    pub fn value(&self) -> T {
        self.options[self.index].1.clone()
    }

    pub fn cycle(&mut self, forward: bool) {
        self.index = cycle(self.index, self.options.len(), forward);
    }

    pub fn line(&self, focused: bool, width: usize) -> Line<'static> {
        field_label(self.label, focused).fill(self.spans(focused, width.saturating_sub(FIELD_LABEL_WIDTH))).line(width)
    }

    /// The value alone.
    pub fn spans(&self, focused: bool, width: usize) -> [Span<'static>; 3] {
        let (arrows, tone) = if focused { (Tone::Heading, Tone::Selected) } else { (Tone::Border, Tone::Plain) };
        let words = cut(&self.options[self.index].0, width.saturating_sub(5));
        [arrows.on("‹"), tone.on(format!(" {words} ")), arrows.on("›")]
    }
}
