//! Lays out one file's diff as rows: numbered, wrapped, and with the changed part of a line standing out.

use std::ops::Range;

use super::patch::{DiffLine, FileDiff};
use crate::console::{prelude::*, theme::quoted};

/// A file may have very many rows, so a row gets its styles only when it is drawn.
pub struct DiffRow {
    pub hunk: usize,
    /// Its line's place in the hunk. `None` for a heading.
    pub line: Option<usize>,
    text: Box<str>,
    tone: Tone,
    /// The bytes of `text` that stand out.
    changed: Range<usize>,
    /// It continues the line of the row above.
    is_wrapped: bool,
    /// The width of the line numbers.
    digits: u8,
}

impl DiffRow {
    fn heading(hunk: usize, tone: Tone, text: &str) -> Self {
        Self { hunk, line: None, text: exact(text).into(), tone, changed: 0..0, is_wrapped: false, digits: 0 }
    }

    pub fn spans(&self, file: &FileDiff) -> Vec<Span<'static>> {
        let Some(place) = self.line else { return vec![self.tone.on(&self.text)] };
        let (line, digits) = (&file.hunks[self.hunk].lines[place], usize::from(self.digits));
        let number = if self.is_wrapped || line.sign == '\\' { String::new() } else { line.number.to_string() };
        let sign = if self.is_wrapped { Tone::Dim.on("↪") } else { self.tone.on(line.sign.to_string()) };
        let style = quoted(self.tone.style());
        vec![
            Tone::Dim.on(format!("{number:>digits$} ")),
            sign,
            Span::styled(self.text[..self.changed.start].to_owned(), style),
            Span::styled(self.text[self.changed.clone()].to_owned(), style.reversed()),
            Span::styled(self.text[self.changed.end..].to_owned(), style),
        ]
    }
}

pub fn lay_out(file: &FileDiff, width: usize) -> Vec<DiffRow> {
    let mut rows: Vec<_> = file.notes.iter().map(|note| DiffRow::heading(0, Tone::Attention, note)).collect();
    let last_number = file.hunks.iter().flat_map(|hunk| &hunk.lines).map(|line| line.number).max();
    let digits = last_number.unwrap_or(0).to_string().len();
    for (index, hunk) in file.hunks.iter().enumerate() {
        rows.push(DiffRow::heading(index, Tone::Accent, &hunk.header));
        let texts: Vec<String> = hunk.lines.iter().map(|line| exact(&line.text)).collect();
        let changed = changed_parts(&hunk.lines, &texts);
        for (place, (text, changed)) in texts.into_iter().zip(changed).enumerate() {
            let mut start = 0;
            for piece in wrap(&text, width.saturating_sub(digits + 2).max(1)) {
                let [from, to] = [changed.start, changed.end].map(|at| at.saturating_sub(start).min(piece.len()));
                rows.push(DiffRow {
                    hunk: index,
                    line: Some(place),
                    text: piece.into(),
                    tone: diff_tone(hunk.lines[place].sign),
                    changed: from..to,
                    is_wrapped: start > 0,
                    digits: digits as u8,
                });
                start += piece.len();
            }
        }
    }
    if rows.is_empty() {
        rows.push(DiffRow::heading(0, Tone::Dim, "An empty file"));
    }
    rows
}

/// Where some removed lines are followed by as many added ones, the bytes in which each pair differs.
fn changed_parts(lines: &[DiffLine], texts: &[String]) -> Vec<Range<usize>> {
    let (mut parts, mut at) = (vec![0..0; lines.len()], 0);
    let run = |from: usize, sign| lines[from..].iter().take_while(|line| line.sign == sign).count();
    while at < lines.len() {
        let removed = run(at, '-');
        let added = run(at + removed, '+');
        if removed == added {
            for old in at..at + removed {
                let new = old + removed;
                let start = shared_bytes(texts[old].chars(), texts[new].chars());
                let end = shared_bytes(texts[old][start..].chars().rev(), texts[new][start..].chars().rev());
                // Lines that share only their indentation have changed as a whole.
                if end > 0 || !texts[old][..start].trim().is_empty() {
                    parts[old] = start..texts[old].len() - end;
                    parts[new] = start..texts[new].len() - end;
                }
            }
        }
        at += (removed + added).max(1);
    }
    parts
}

fn shared_bytes(one: impl Iterator<Item = char>, other: impl Iterator<Item = char>) -> usize {
    one.zip(other).take_while(|(a, b)| a == b).map(|(character, _)| character.len_utf8()).sum()
}

#[cfg(test)]
mod tests {
    use super::{super::patch::parse, *};

    #[test]
    fn the_rows_of_a_long_hunk_hold_little_more_than_its_text() {
        let added = "+let value = compute();\n".repeat(1000);
        let files = parse(&format!("diff --git a/a b/a\n--- a/a\n+++ b/a\n@@ -0,0 +1,1000 @@\n{added}"));
        let rows = lay_out(&files[0], 80);
        let bytes: usize = rows.iter().map(|row| size_of_val(row) + row.text.len()).sum();
        assert!(bytes < added.len() + 80 * rows.len(), "{bytes}");
        assert_eq!(Line::from(rows[1000].spans(&files[0])).to_string(), "1000 +let value = compute();");
    }
}
