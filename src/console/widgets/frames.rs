//! Borders, dialog boxes and empty states.

use ratatui::{
    layout::Margin,
    style::Style,
    widgets::{Block, BorderType, Clear},
};

use crate::console::prelude::*;

/// Draws lines from the top of `area`, as many as fit.
pub fn put(frame: &mut Frame, area: Rect, lines: impl IntoIterator<Item = Line<'static>>) {
    for (row, line) in area.rows().zip(lines) {
        frame.buffer_mut().set_style(row, line.style);
        frame.buffer_mut().set_line(row.x, row.y, &line, row.width);
    }
}

/// Draws a border with a title, and a note at its right if there is room. Returns the inside.
pub fn border(frame: &mut Frame, area: Rect, title: &str, note: Vec<Span<'static>>, focused: bool) -> Rect {
    let (line, heading) = if focused { (Tone::Accent, Tone::Heading) } else { (Tone::Border, Tone::Dim) };
    let block = Block::bordered().border_type(BorderType::Rounded).border_style(line.style());
    let inside = block.inner(area);
    frame.render_widget(block, area);
    let edge = Rect { height: area.height.min(1), ..area }.inner(Margin::new(1, 0));
    let title = heading.on(format!(" {} ", cut(title, usize::from(edge.width).saturating_sub(2))));
    let room = Rect { width: edge.width.saturating_sub(width_of(&title.content) as u16), ..edge };
    label_right(frame, Rect { x: edge.right() - room.width, ..room }, note);
    label(frame, edge, vec![title]);
    inside
}

fn label(frame: &mut Frame, area: Rect, spans: Vec<Span<'static>>) {
    let area = Rect { width: area.width.min(spans_width(&spans) as u16), ..area };
    frame.render_widget(Clear, area);
    put(frame, area, [Line::from(spans)]);
}

/// Writes on the right end of a border's line, if it fits.
pub fn label_right(frame: &mut Frame, line: Rect, mut spans: Vec<Span<'static>>) {
    let width = spans_width(&spans) + 3;
    if !spans.is_empty() && width <= usize::from(line.width) {
        spans.insert(0, Span::raw(" "));
        spans.push(Span::raw(" "));
        label(frame, Rect { x: line.right() - width as u16, width: width as u16, ..line }, spans);
    }
}

pub fn line_below(area: Rect) -> Rect {
    Rect { y: area.bottom(), height: 1, ..area }
}

pub fn padded(area: Rect) -> Rect {
    area.inner(Margin::new(1, 0))
}

/// Cuts `rows` off the top of an area, or as many as it has.
pub fn split_top(area: Rect, rows: usize) -> (Rect, Rect) {
    let height = rows.min(area.height.into()) as u16;
    (Rect { height, ..area }, Rect { y: area.y + height, height: area.height - height, ..area })
}

/// Cuts `rows` off the bottom of an area. The upper part comes first.
pub fn split_bottom(area: Rect, rows: usize) -> (Rect, Rect) {
    split_top(area, usize::from(area.height).saturating_sub(rows))
}

/// A line across a pane, with a title. Returns the room beneath.
pub fn divider(frame: &mut Frame, area: Rect, title: &str) -> Rect {
    let (line, rest) = split_top(area, 1);
    let title = Tone::Dim.on(format!(" {} ", cut(title, usize::from(area.width).saturating_sub(4))));
    put(frame, line, [Line::from(vec![Tone::Border.on("─"), title, Tone::Border.on("─".repeat(area.width.into()))])]);
    rest
}

/// The width inside a dialog that is drawn over `area`.
pub fn dialog_width(area: Rect) -> usize {
    // A margin of a few columns would show only fragments of what is behind.
    let outer = if area.width < 100 { area.width } else { (area.width / 5 * 3).clamp(80, 110) };
    usize::from(outer.saturating_sub(4))
}

/// Draws a box in the middle of `area`, with room for `rows`. Returns that room.
pub fn dialog(frame: &mut Frame, area: Rect, title: &str, rows: usize) -> Rect {
    let (width, height) = (dialog_width(area) + 4, (rows + 2).min(area.height.into()));
    let outer = area.centered(Constraint::Length(width as u16), Constraint::Length(height as u16));
    clear(frame, outer);
    padded(border(frame, outer, title, Vec::new(), true))
}

/// Blanks an area, and any wide character that reaches into it from the left.
pub fn clear(frame: &mut Frame, area: Rect) {
    frame.render_widget(Clear, area);
    for y in area.top()..area.bottom() {
        let beside = area.x.checked_sub(1).and_then(|x| frame.buffer_mut().cell_mut((x, y)));
        if let Some(cell) = beside.filter(|cell| width_of(cell.symbol()) > 1) {
            cell.reset();
        }
    }
}

/// Dims what is drawn in `area`, behind a dialog.
pub fn fade(frame: &mut Frame, area: Rect) {
    frame.buffer_mut().set_style(area, Style::reset().patch(Tone::Border.style()));
}

/// Says in the middle of `area` why it is empty, and what to press.
pub fn empty_state(frame: &mut Frame, area: Rect, text: &str) {
    let area = padded(area);
    let lines = wrapped(&shapes(text), Tone::Dim, area.width.into());
    let (_, area) = split_top(area, usize::from(area.height).saturating_sub(lines.len()) / 2);
    frame.render_widget(ratatui::text::Text::from(lines).centered(), area);
}
