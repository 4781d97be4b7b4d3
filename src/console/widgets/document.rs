//! Long text with headings and fields, and the pager that scrolls it.
//!
//! A view builds its document afresh for each frame, which is cheap: a payload is held by reference, and the pager
//! keeps its wrapped rows from one frame to the next.

use std::{collections::HashMap, rc::Rc};

use super::{
    formats::{code_rows, csv_rows, diff_rows, json_rows},
    markdown::markdown_rows,
};
use crate::console::{context::requests::PayloadContent, prelude::*, theme::quoted};

/// Only the start of a longer text is shown, except in an approval.
const MAX_TEXT_BYTES: u64 = 1 << 20;
const MAX_PREVIEW_BYTES: u64 = 16 << 10;
const LABEL_WIDTH: usize = 10;

type Rows = Rc<Vec<Line<'static>>>;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum TextFormat {
    Prose(Tone),
    /// JSON by name and value; anything else as prose.
    Json,
    Markdown,
    /// Markdown whose line breaks are kept, as in a chat.
    Reply,
    /// A table with this delimiter between its fields.
    Table(u8),
    Code(&'static str),
    /// What is being approved: whole, with every hidden character shown.
    ExactJson,
    ExactDiff,
}

enum DocumentPart {
    Line(Vec<Span<'static>>),
    Field(String, usize, Tone, String),
    Text(Text, TextFormat),
}

pub struct Document<'a> {
    pub cx: &'a Context,
    /// Every payload has been fetched.
    pub complete: bool,
    is_preview: bool,
    parts: Vec<DocumentPart>,
}

impl<'a> Document<'a> {
    pub fn new(cx: &'a Context) -> Self {
        Self { cx, complete: true, is_preview: false, parts: Vec::new() }
    }

    /// A document that fetches only enough of each payload to fill a pane.
    pub fn preview(cx: &'a Context) -> Self {
        Self { is_preview: true, ..Self::new(cx) }
    }

    /// One line, cut to the width.
    pub fn line(&mut self, spans: impl IntoIterator<Item = Span<'static>>) {
        self.parts.push(DocumentPart::Line(spans.into_iter().collect()));
    }

    pub fn blank(&mut self) {
        if !self.parts.is_empty() {
            self.line([]);
        }
    }

    pub fn heading(&mut self, title: &str, note: &str) {
        self.blank();
        self.line([Tone::Heading.on(title), Tone::Dim.on(format!("  {note}"))]);
    }

    pub fn field(&mut self, label: &str, tone: Tone, value: impl Into<String>) {
        self.labelled(label, LABEL_WIDTH, tone, value);
    }

    /// Adds a field for each of the values, which may be an `Option`.
    pub fn fields(&mut self, label: &str, tone: Tone, values: impl IntoIterator<Item = impl AsRef<str>>) {
        for value in values {
            self.field(label, tone, value.as_ref());
        }
    }

    pub fn labelled(&mut self, label: &str, label_width: usize, tone: Tone, value: impl Into<String>) {
        self.parts.push(DocumentPart::Field(label.into(), label_width, tone, value.into()));
    }

    pub fn text(&mut self, tone: Tone, text: impl Into<String>) {
        self.labelled("", 0, tone, text);
    }

    pub fn prose(&mut self, payload: &Payload) {
        self.prose_in(Tone::Plain, payload);
    }

    pub fn prose_in(&mut self, tone: Tone, payload: &Payload) {
        self.payload(payload, TextFormat::Prose(tone));
    }

    /// What an agent said: Markdown, unless it is JSON.
    pub fn answer(&mut self, payload: &Payload) {
        let is_json = ["{", "[{", "[\"", "[\n"].iter().any(|start| payload.preview().starts_with(start));
        self.payload(payload, if is_json { TextFormat::Json } else { TextFormat::Reply });
    }

    /// Adds text that the console wrote itself, whose symbols ASCII mode replaces.
    pub fn remark(&mut self, tone: Tone, text: &str) {
        self.text(tone, shapes(text));
    }

    pub fn payload(&mut self, payload: &Payload, format: TextFormat) {
        let limit = match format {
            _ if self.is_preview => MAX_PREVIEW_BYTES,
            TextFormat::ExactJson | TextFormat::ExactDiff => u64::MAX,
            _ => MAX_TEXT_BYTES,
        };
        let content = self.cx.content(payload, limit);
        self.complete &= matches!(content, Some(Ok(_)));
        match content {
            Some(Ok(PayloadContent::Text(text))) if text.is_empty() => self.text(Tone::Dim, "(empty)"),
            Some(Ok(PayloadContent::Text(text))) => {
                self.parts.push(DocumentPart::Text(text, format));
                if payload.bytes() > limit {
                    self.remark(Tone::Attention, &format!("… the first {} of {}", size(limit), size(payload.bytes())));
                }
            }
            Some(Ok(PayloadContent::Binary)) => self.text(Tone::Dim, format!("{}, not text", size(payload.bytes()))),
            Some(Err(error)) => self.text(Tone::Bad, format!("This text cannot be fetched: {error}")),
            None => self.remark(Tone::Dim, &format!("Fetching {}…", size(payload.bytes()))),
        }
    }
}

#[derive(Clone, Default)]
pub struct Pager {
    top: usize,
    last_top: usize,
    page: usize,
    /// Wrapped rows by the text's address, format and width. The entry holds the text, so the address stays valid.
    laid_out: HashMap<(usize, TextFormat, usize), (Text, Rows)>,
}

impl Pager {
    pub fn act(&mut self, action: Action) -> bool {
        let Some(top) = move_index(action, self.top, self.last_top, self.page.saturating_sub(1)) else { return false };
        self.top = top;
        true
    }

    pub fn scroll_to_top(&mut self) {
        self.top = 0;
    }

    pub fn is_scrolled(&self) -> bool {
        self.top > 0
    }

    pub fn overflows(&self) -> bool {
        self.last_top > 0
    }

    pub fn lay_out(&mut self, document: Document, width: usize) -> WrappedPage {
        let mut before = std::mem::take(&mut self.laid_out);
        let parts = document.parts.into_iter().map(|part| match part {
            DocumentPart::Line(spans) => Rc::new(vec![Line::from(fit(spans, width))]),
            DocumentPart::Field(label, label_width, tone, value) => {
                Rc::new(field_rows(&label, label_width, tone, &value, width))
            }
            DocumentPart::Text(text, format) => {
                let key = (text.as_ptr() as usize, format, width);
                let fresh =
                    || before.remove(&key).unwrap_or_else(|| (text.clone(), Rc::new(rows(&text, format, width))));
                self.laid_out.entry(key).or_insert_with(fresh).1.clone()
            }
        });
        WrappedPage(parts.collect())
    }

    /// Draws as much as fits.
    pub fn show(&mut self, frame: &mut Frame, area: Rect, page: &WrappedPage) {
        self.page = area.height.into();
        self.last_top = page.height().saturating_sub(self.page);
        self.top = self.top.min(self.last_top);
        put(frame, area, page.0.iter().flat_map(|rows| rows.iter()).skip(self.top).cloned());
    }

    /// Like `draw`, but does not say how much more there is.
    pub fn draw_start(&mut self, frame: &mut Frame, area: Rect, document: Document) {
        let page = self.lay_out(document, area.width.into());
        self.show(frame, area, &page);
    }

    /// Draws inside a border, and says on its lower line how much there is still to see.
    pub fn draw(&mut self, frame: &mut Frame, area: Rect, document: Document) {
        self.draw_start(frame, area, document);
        self.draw_position(frame, area);
    }

    /// Says on the line beneath `area` how much there is still to see.
    pub fn draw_position(&self, frame: &mut Frame, area: Rect) {
        let note = match self.last_top - self.top {
            _ if !self.overflows() => return,
            0 => Tone::Dim.on("end"),
            below => Tone::Accent.on(format!("↓ {}  {}", count(below, "more line"), key_for(Action::PageDown))),
        };
        label_right(frame, line_below(area).intersection(frame.area()), vec![note]);
    }
}

/// A document wrapped to a width.
#[derive(Default)]
pub struct WrappedPage(Vec<Rows>);

impl WrappedPage {
    pub fn row(&self, index: usize) -> Option<&Line<'static>> {
        self.0.iter().flat_map(|rows| rows.iter()).nth(index)
    }

    pub fn height(&self) -> usize {
        self.0.iter().map(|rows| rows.len()).sum()
    }
}

fn field_rows(label: &str, label_width: usize, tone: Tone, value: &str, width: usize) -> Vec<Line<'static>> {
    let label_width = label_width.min(width / 2);
    let mut rows = wrapped(value, tone, width - label_width);
    for (position, row) in rows.iter_mut().enumerate() {
        row.spans.splice(0..0, fit(vec![Tone::Dim.on(if position == 0 { label } else { "" })], label_width));
    }
    rows
}

fn rows(text: &str, format: TextFormat, width: usize) -> Vec<Line<'static>> {
    let mut rows = match format {
        TextFormat::Prose(tone) => wrapped(text, tone, width),
        TextFormat::Json => json_rows(text, readable, width).unwrap_or_else(|| wrapped(text, Tone::Plain, width)),
        TextFormat::ExactJson => {
            json_rows(text, exact, width).unwrap_or_else(|| wrapped(&exact(text), Tone::Plain, width))
        }
        TextFormat::Markdown => markdown_rows(text, width, false),
        TextFormat::Reply => markdown_rows(text, width, true),
        TextFormat::Table(delimiter) => csv_rows(text, delimiter, width),
        TextFormat::Code(language) => code_rows(text, language, width),
        TextFormat::ExactDiff => diff_rows(&exact(text), width),
    };
    for span in rows.iter_mut().flat_map(|row| &mut row.spans) {
        span.style = quoted(span.style);
    }
    rows
}
