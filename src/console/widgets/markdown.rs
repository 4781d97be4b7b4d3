//! Markdown as styled rows.

use pulldown_cmark::{CodeBlockKind, Event, HeadingLevel, Options, Parser, Tag, TagEnd};
use ratatui::style::Style;

use super::formats::{code_rows, table_rows, wrap_spans};
use crate::console::prelude::*;

const MAX_CELL_ROWS: usize = 50;

/// Deeper lists and quotes are indented no further.
const MAX_INDENT: usize = 8;

#[derive(Default)]
struct MarkdownWriter {
    width: usize,
    rows: Vec<Line<'static>>,
    /// The paragraph under way.
    spans: Vec<Span<'static>>,
    styles: Vec<Style>,
    /// For each open item or quote, what starts its next row and what starts those after.
    margins: Vec<(String, String)>,
    /// The next number of each open list.
    lists: Vec<Option<u64>>,
    links: Vec<String>,
    language: String,
    table: Vec<Vec<String>>,
}

pub fn markdown_rows(text: &str, width: usize, keeps_line_breaks: bool) -> Vec<Line<'static>> {
    let mut writer = MarkdownWriter { width, ..MarkdownWriter::default() };
    let options = Options::ENABLE_TABLES | Options::ENABLE_TASKLISTS | Options::ENABLE_STRIKETHROUGH;
    for event in Parser::new_ext(text.trim_start_matches('\u{feff}'), options) {
        match event {
            Event::Start(tag) => writer.start(tag),
            Event::End(tag) => writer.end(tag),
            Event::Code(code) => writer.add(&code, Tone::Accent.style()),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => writer.add(&text, Style::new()),
            Event::SoftBreak if keeps_line_breaks => writer.flush(),
            Event::SoftBreak => writer.add(" ", Style::new()),
            Event::HardBreak => writer.flush(),
            Event::TaskListMarker(done) => writer.add(if done { "[x] " } else { "[ ] " }, Tone::Dim.style()),
            Event::Rule => {
                writer.gap();
                writer.emit(vec![Tone::Border.on(shapes("─").repeat(writer.room())).into()]);
            }
            _ => {}
        }
    }
    writer.flush();
    writer.rows
}

impl MarkdownWriter {
    /// Text is escaped after parsing, because an entity such as `&#27;` becomes a control character only then.
    fn add(&mut self, text: &str, style: Style) {
        let style = self.styles.iter().fold(Style::new(), |all, each| all.patch(*each)).patch(style);
        self.spans.push(Span::styled(readable(text), style));
    }

    fn take_text(&mut self) -> String {
        self.spans.drain(..).map(|span| span.content).collect()
    }

    fn room(&self) -> usize {
        self.width.saturating_sub(self.margins.iter().take(MAX_INDENT).map(|(_, rest)| width_of(rest)).sum())
    }

    fn emit(&mut self, rows: Vec<Line<'static>>) {
        for mut row in rows {
            let margins = self.margins.iter_mut().take(MAX_INDENT);
            let margin: String = margins.map(|(next, rest)| std::mem::replace(next, rest.clone())).collect();
            row.spans.insert(0, Tone::Dim.on(margin));
            self.rows.push(row);
        }
    }

    fn flush(&mut self) {
        if !self.spans.is_empty() {
            let rows = wrap_spans(&std::mem::take(&mut self.spans), self.room());
            self.emit(rows);
        }
    }

    /// Adds a blank row between blocks, except within a list.
    fn gap(&mut self) {
        self.flush();
        if self.lists.is_empty() && self.rows.last().is_some_and(|row| !row.spans.is_empty()) {
            self.rows.push(Line::default());
        }
    }

    fn start(&mut self, tag: Tag) {
        let mut style = Style::new();
        match tag {
            Tag::Paragraph | Tag::HtmlBlock | Tag::Table(_) => self.gap(),
            Tag::Heading { level, .. } => {
                self.gap();
                style = if level <= HeadingLevel::H2 { Tone::Heading } else { Tone::Strong }.style();
                style = if level == HeadingLevel::H1 { style.underlined() } else { style };
            }
            Tag::BlockQuote(_) => {
                self.gap();
                self.margins.push((shapes("│ ").into(), shapes("│ ").into()));
            }
            Tag::CodeBlock(kind) => {
                self.gap();
                self.language = if let CodeBlockKind::Fenced(name) = kind { name.to_string() } else { String::new() };
                self.margins.push(("  ".into(), "  ".into()));
            }
            Tag::List(first) => {
                self.gap();
                self.lists.push(first);
            }
            Tag::Item => {
                let number =
                    self.lists.last_mut().and_then(Option::as_mut).map(|next| std::mem::replace(next, *next + 1));
                let bullet = number.map_or(shapes("• ").into(), |number| format!("{number}. "));
                self.margins.push((bullet.clone(), " ".repeat(width_of(&bullet))));
            }
            Tag::TableHead | Tag::TableRow => self.table.push(Vec::new()),
            Tag::Emphasis => style = style.italic(),
            Tag::Strong => style = style.bold(),
            Tag::Strikethrough => style = style.crossed_out(),
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                self.links.push(dest_url.to_string());
                style = style.underlined();
            }
            _ => {}
        }
        self.styles.push(style);
    }

    fn end(&mut self, tag: TagEnd) {
        self.styles.pop();
        match tag {
            TagEnd::Paragraph | TagEnd::HtmlBlock | TagEnd::Heading(_) => self.flush(),
            TagEnd::Item | TagEnd::BlockQuote(_) => {
                self.flush();
                self.margins.pop();
            }
            TagEnd::CodeBlock => {
                let rows = code_rows(&self.take_text(), &self.language, self.room());
                self.emit(rows);
                self.margins.pop();
            }
            TagEnd::List(_) => {
                self.lists.pop();
            }
            TagEnd::TableCell => {
                let cell = self.take_text();
                if let Some(row) = self.table.last_mut() {
                    row.push(cell);
                }
            }
            TagEnd::Table => {
                let rows = table_rows(&std::mem::take(&mut self.table), self.room(), MAX_CELL_ROWS);
                self.emit(rows);
            }
            // Where a link leads is always shown, since its words may say anything.
            TagEnd::Link | TagEnd::Image => {
                if let Some(address) = self.links.pop()
                    && self.spans.last().is_none_or(|text| text.content != address)
                {
                    self.add(&format!(" ({address})"), Tone::Dim.style());
                }
            }
            _ => {}
        }
    }
}
