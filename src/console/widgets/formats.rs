//! Renders code, tables and bytes as rows, and picks the format of an artifact.

use synoptic::TokOpt;

use crate::console::prelude::*;

/// Highlighting is slow on more than this, so longer code, and longer lines, stay plain.
const MAX_HIGHLIGHT_BYTES: usize = 64 << 10;
const MAX_HIGHLIGHT_LINE_BYTES: usize = 400;
const MIN_COLUMN_WIDTH: usize = 4;

/// Each list starts with the extension that the highlighter knows, followed by other names in files and code fences.
const LANGUAGES: &[&[&str]] = &[
    &["rs", "rust"],
    &["py", "python"],
    &["js", "javascript", "mjs", "jsx"],
    &["ts", "typescript", "tsx"],
    &["sh", "bash", "shell"],
    &["c", "h"],
    &["cpp", "cc", "hpp"],
    &["cs", "csharp"],
    &["rb", "ruby"],
    &["kt", "kotlin"],
    &["yaml", "yml"],
    &["html", "htm"],
    &["xml", "svg"],
    &["diff", "patch"],
    &["go"],
    &["java"],
    &["swift"],
    &["php"],
    &["lua"],
    &["sql"],
    &["css"],
    &["toml"],
    &["json"],
];

fn language(name: &str) -> Option<&'static str> {
    LANGUAGES.iter().find(|names| names.iter().any(|own| own.eq_ignore_ascii_case(name))).map(|names| names[0])
}

pub fn format_of(artifact: &Artifact) -> TextFormat {
    let ending = artifact.name.rsplit_once('.').map_or(String::new(), |(_, ending)| ending.to_lowercase());
    match (&*artifact.media_type, ending.as_str()) {
        ("text/markdown", _) | (_, "md") => TextFormat::Markdown,
        ("text/csv", _) | (_, "csv") => TextFormat::Table(b','),
        (_, "tsv") => TextFormat::Table(b'\t'),
        (_, "json") => TextFormat::Json,
        _ => language(&ending).map_or(TextFormat::Json, TextFormat::Code),
    }
}

/// Wraps escaped spans, which may hold line ends, and keeps their styles.
pub(super) fn wrap_spans(spans: &[Span<'static>], width: usize) -> Vec<Line<'static>> {
    let whole: String = spans.iter().map(|span| &*span.content).collect();
    let mut pieces = spans.iter().map(|span| (span.content.len(), span.style));
    let (mut left, mut style) = (0_usize, ratatui::style::Style::new());
    let mut styled = |mut text: &str| {
        let mut row = Vec::new();
        while !text.is_empty() {
            if left == 0 {
                (left, style) = pieces.next().unwrap_or((text.len(), style));
            }
            let (now, later) = text.split_at(text.len().min(left));
            row.push(Span::styled(now.to_owned(), style));
            text = later;
            left -= now.len();
        }
        Line::from(row)
    };
    let mut rows = Vec::new();
    for line in whole.strip_suffix('\n').unwrap_or(&whole).split('\n') {
        rows.extend(wrap(line, width).into_iter().map(&mut styled));
        styled("\n");
    }
    rows
}

pub(super) fn code_rows(code: &str, name: &str, width: usize) -> Vec<Line<'static>> {
    let ending = if code.len() <= MAX_HIGHLIGHT_BYTES { language(name) } else { None };
    let Some(mut highlighter) = ending.and_then(|ending| synoptic::from_extension(ending, 4)) else {
        return wrapped(code, Tone::Plain, width);
    };
    let code = readable(code);
    let lines: Vec<_> = code.lines().map(|line| truncate(line, MAX_HIGHLIGHT_LINE_BYTES).to_owned()).collect();
    highlighter.run(&lines);
    let span = |token| match token {
        TokOpt::None(text) => Span::raw(text),
        TokOpt::Some(text, kind) => {
            let tone = match kind.as_str() {
                "comment" => Tone::Dim,
                "string" | "character" | "insertion" => Tone::Good,
                "keyword" | "tag" | "header" => Tone::Paused,
                "digit" | "boolean" => Tone::Accent,
                "function" | "macro" | "struct" | "type" | "key" | "attribute" | "table" => Tone::Working,
                "deletion" => Tone::Bad,
                _ => Tone::Plain,
            };
            Span::styled(text, tone.style())
        }
    };
    let rows = code.lines().zip(&lines).enumerate().flat_map(|(number, (whole, start))| {
        let rest = Span::raw(whole[start.len()..].to_owned());
        let spans: Vec<_> = highlighter.line(number, start).into_iter().map(span).chain([rest]).collect();
        wrap_spans(&spans, width)
    });
    rows.collect()
}

pub(super) fn csv_rows(text: &str, delimiter: u8, width: usize) -> Vec<Line<'static>> {
    let mut reader =
        csv::ReaderBuilder::new().has_headers(false).flexible(true).delimiter(delimiter).from_reader(text.as_bytes());
    let records = reader.records().flatten().map(|record| record.iter().map(str::to_owned).collect());
    table_rows(&records.collect::<Vec<_>>(), width, 1)
}

/// The first row is the head. Numbers stand to the right, and the widest columns are cut first.
/// A long cell wraps over up to `max_cell_rows` rows, and is cut after that.
pub(super) fn table_rows(table: &[Vec<String>], width: usize, max_cell_rows: usize) -> Vec<Line<'static>> {
    let all = table.iter().map(Vec::len).max().unwrap_or(0);
    let shown = all.min((width / (MIN_COLUMN_WIDTH + 2)).max(1));
    let column = |index: usize| table.iter().filter_map(move |row| row.get(index));
    let mut widths: Vec<_> = (0..shown).map(|index| widest(column(index), width).max(1)).collect();
    while widths.iter().sum::<usize>() + 2 * shown > width + 1
        && let Some(widest) = widths.iter_mut().filter(|cells| **cells > MIN_COLUMN_WIDTH).max()
    {
        *widest -= 1;
    }
    let is_number = |cell: &String| cell.is_empty() || cell.trim().parse::<f64>().is_ok();
    let numeric: Vec<_> = (0..shown).map(|index| column(index).skip(1).all(is_number)).collect();
    let lines = |cells: &Vec<String>, tone: Tone| {
        let mut rest: Vec<&str> = (0..shown).map(|index| cells.get(index).map_or("", String::as_str)).collect();
        let mut lines = Vec::new();
        loop {
            let mut row = Row::new();
            for (index, text) in rest.iter_mut().enumerate() {
                let end = if lines.len() + 1 < max_cell_rows { wrap(text, widths[index])[0].len() } else { text.len() };
                let cell = tone.on(text[..end].trim_end());
                row =
                    if numeric[index] { row.right(widths[index], cell) } else { row.left(widths[index], [cell]) }.gap();
                *text = text[end..].trim_start();
            }
            lines.push(row.line(0));
            if rest.iter().all(|text| text.is_empty()) {
                return lines;
            }
        }
    };
    let mut rows: Vec<_> = table.iter().take(1).flat_map(|head| lines(head, Tone::Strong)).collect();
    let rules: Vec<_> = widths.iter().map(|cells| shapes("─").repeat(*cells)).collect();
    rows.push(Tone::Border.on(rules.join("  ")).into());
    rows.extend(table.iter().skip(1).flat_map(|cells| lines(cells, Tone::Plain)));
    if shown < all {
        rows.insert(0, Tone::Attention.on(format!("The first {shown} of {all} columns")).into());
    }
    rows
}

/// `offset` is where in the whole these bytes start.
pub fn hex_rows(bytes: &[u8], offset: u64, width: usize) -> impl Iterator<Item = [Span<'static>; 3]> {
    let across = if width >= 75 { 16 } else { 8 };
    bytes.chunks(across).zip((offset..).step_by(across)).map(move |(bytes, offset)| {
        let digits: String = bytes.iter().map(|byte| format!("{byte:02x} ")).collect();
        let characters = bytes.iter().map(|byte| if matches!(byte, b' '..=b'~') { char::from(*byte) } else { '.' });
        let digits = Tone::Plain.on(format!("{digits:<0$} ", 3 * across));
        [Tone::Dim.on(format!("{offset:08x}  ")), digits, Tone::Accent.on(characters.collect::<String>())]
    })
}
