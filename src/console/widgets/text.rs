//! Makes outside text fit to draw, and measures, cuts and wraps it in terminal cells.

use ratatui::buffer::CellWidth;
use unicode_segmentation::UnicodeSegmentation;

use crate::console::{prelude::*, theme::quoted};

/// This is more than any screen shows on one line.
const MAX_LINE_BYTES: usize = 2000;
const JOINER: char = '\u{200d}';

/// Escapes text for reading: colour codes are dropped, line ends are normalised, and tabs become spaces.
pub fn readable(text: &str) -> String {
    let mut pieces = text.split("\x1b[");
    let mut plain = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match piece.trim_start_matches(|c: char| c.is_ascii_digit() || c == ';' || c == ':').strip_prefix(['m', 'K']) {
            Some(rest) => plain.push_str(rest),
            None => plain.extend(["\x1b[", piece]),
        }
    }
    // Terminals disagree on the width of joined emoji, and agree on that of their parts.
    escape_control(&plain.replace("\r\n", "\n").replace(JOINER, "")).replace('\t', "    ")
}

/// Escapes text for approval: nothing is dropped, and invisible or space-like characters are shown by their code.
pub fn exact(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in escape_control(text).chars() {
        match character {
            '\t' => shown.push_str(&shapes("→   ")),
            '\u{a0}'
            | '\u{17b4}'
            | '\u{17b5}'
            | '\u{180b}'..='\u{180f}'
            | '\u{2000}'..='\u{200a}'
            | '\u{202f}'
            | '\u{205f}'
            | '\u{2800}'
            | '\u{fe00}'..='\u{fe0f}'
            | '\u{1bca0}'..='\u{1bca3}'
            | '\u{1d173}'..='\u{1d17a}' => shown += &format!("<U+{:04X}>", u32::from(character)),
            _ => shown.push(character),
        }
    }
    shown
}

/// The start of a text, readable and on one line.
pub fn one_line(text: &str) -> String {
    let text = truncate(text, MAX_LINE_BYTES);
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        text.to_owned()
    } else {
        readable(text).replace('\n', " ")
    }
}

/// The pieces that a terminal draws as one, with their offsets and widths. The text must be escaped.
fn glyphs(text: &str) -> Box<dyn Iterator<Item = (usize, usize)> + '_> {
    if text.is_ascii() {
        Box::new((0..text.len()).map(|offset| (offset, 1)))
    } else {
        Box::new(text.grapheme_indices(true).map(|(offset, glyph)| (offset, glyph.cell_width().into())))
    }
}

pub fn width_of(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { glyphs(text).map(|(_, width)| width).sum() }
}

pub fn spans_width(spans: &[Span]) -> usize {
    spans.iter().map(|span| width_of(&span.content)).sum()
}

/// One line of text in at most `width` cells, ending in `…` if it was longer.
pub fn cut(text: &str, width: usize) -> String {
    let text = one_line(text);
    if width_of(&text) <= width {
        return text;
    }
    let mut used = 0;
    let end = glyphs(&text).find(|(_, cells)| {
        used += cells;
        used >= width
    });
    if width == 0 { String::new() } else { text[..end.map_or(0, |(offset, _)| offset)].to_owned() + &shapes("…") }
}

/// The [`summary_line`] of a text, for quoting.
pub fn excerpt(text: &str, bytes: usize) -> String {
    let line = summary_line(text, bytes);
    match line.strip_suffix('…') {
        Some(start) if line != text.trim() => start.to_owned() + &shapes("…"),
        _ => line,
    }
}

/// Breaks one escaped line into rows of at most `width` cells, after a space where it can. Nothing is dropped.
pub fn wrap(line: &str, width: usize) -> Vec<&str> {
    let mut rows = Vec::new();
    let (mut start, mut used) = (0, 0);
    // The last place to break at, and the cells before it.
    let mut gap = None;
    for (offset, cells) in glyphs(line) {
        if cells > 1 && offset > start {
            gap = Some((offset, used));
        }
        if used + cells > width && offset > start {
            let (end, before) = gap.take().filter(|(_, before)| *before > width / 3).unwrap_or((offset, used));
            rows.push(&line[start..end]);
            start = end;
            used -= before;
        }
        used += cells;
        if line[offset..].starts_with(' ') && line.as_bytes().get(offset + 1).is_some_and(u8::is_ascii) {
            gap = Some((offset + 1, used));
        }
    }
    rows.push(&line[start..]);
    rows
}

/// Any text, readable, wrapped and quoted.
pub fn wrapped(text: &str, tone: Tone, width: usize) -> Vec<Line<'static>> {
    let row = |row: &str| Line::from(Span::styled(row.to_owned(), quoted(tone.style())));
    readable(text).trim_end().split('\n').flat_map(|line| wrap(line, width)).map(row).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn colour_codes_are_dropped_for_reading_and_shown_for_approving() {
        let text = "\x1b[1;31mred\x1b[0m\ta\r\nb\rc\x1b[2J\u{fe01}";
        assert_eq!(readable(text), "red    a\nb␍c␛[2J\u{fe01}");
        assert_eq!(exact(text), "␛[1;31mred␛[0m→   a␍\nb␍c␛[2J<U+FE01>");
    }

    #[test]
    fn wide_characters_are_never_split_by_a_cut() {
        assert_eq!(["你好世界", "你好…", "你…", "…", ""], [8, 6, 4, 2, 0].map(|width| cut("你好世界", width)));
    }

    #[test]
    fn wrapping_prefers_spaces_and_keeps_every_character() {
        assert_eq!(wrap("one two three", 8), ["one two ", "three"]);
        assert_eq!(wrap("a 你好世界🚀", 7), ["a 你好", "世界🚀"]);
        assert_eq!(wrap("abcdefg", 3), ["abc", "def", "g"]);
        assert_eq!(wrap("你好", 0), ["你", "好"]);
    }
}
