//! Lays out one file's diff as rows: numbered, wrapped, and with the changed part of a line standing out.

use std::ops::Range;

use super::patch::{DiffLine, FileDiff};
use crate::console::{prelude::*, theme::quoted};

pub struct DiffRow {
    pub hunk: usize,
    /// Its line's place in the hunk. `None` for a heading.
    pub line: Option<usize>,
    pub spans: Vec<Span<'static>>,
}

pub fn lay_out(file: &FileDiff, width: usize) -> Vec<DiffRow> {
    let heading = |hunk, span| DiffRow { hunk, line: None, spans: vec![span] };
    let mut rows: Vec<_> = file.notes.iter().map(|note| heading(0, Tone::Attention.on(exact(note)))).collect();
    let last_number = file.hunks.iter().flat_map(|hunk| &hunk.lines).map(|line| line.number).max();
    let digits = last_number.unwrap_or(0).to_string().len();
    for (index, hunk) in file.hunks.iter().enumerate() {
        rows.push(heading(index, Tone::Accent.on(exact(&hunk.header))));
        let texts: Vec<String> = hunk.lines.iter().map(|line| exact(&line.text)).collect();
        let changed = changed_parts(&hunk.lines, &texts);
        for (place, line) in hunk.lines.iter().enumerate() {
            let wrapped = line_rows(line, &texts[place], &changed[place], digits, width);
            rows.extend(wrapped.into_iter().map(|spans| DiffRow { hunk: index, line: Some(place), spans }));
        }
    }
    if rows.is_empty() {
        rows.push(heading(0, Tone::Dim.on("An empty file")));
    }
    rows
}

fn line_rows(
    line: &DiffLine,
    text: &str,
    changed: &Range<usize>,
    digits: usize,
    width: usize,
) -> Vec<Vec<Span<'static>>> {
    let tone = match line.sign {
        '+' => Tone::Good,
        '-' => Tone::Bad,
        '\\' => Tone::Dim,
        _ => Tone::Plain,
    };
    let (style, mut rows, mut start) = (quoted(tone.style()), Vec::new(), 0);
    for piece in wrap(text, width.saturating_sub(digits + 2).max(1)) {
        let number = if start == 0 && line.sign != '\\' { line.number.to_string() } else { String::new() };
        let sign = if start == 0 { tone.on(line.sign.to_string()) } else { Tone::Dim.on("↪") };
        let [from, to] = [changed.start, changed.end].map(|at| at.saturating_sub(start).min(piece.len()));
        rows.push(vec![
            Tone::Dim.on(format!("{number:>digits$} ")),
            sign,
            Span::styled(piece[..from].to_owned(), style),
            Span::styled(piece[from..to].to_owned(), style.reversed()),
            Span::styled(piece[to..].to_owned(), style),
        ]);
        start += piece.len();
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
