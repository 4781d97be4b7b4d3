//! Renders JSON, diffs, code, tables and bytes as rows, and picks the format of an artifact.

use serde_json::Value;
use synoptic::TokOpt;

use crate::console::prelude::*;

/// Highlighting is slow on more than this, so longer code, and longer lines, stay plain.
const MAX_HIGHLIGHT_BYTES: usize = 64 << 10;
const MAX_HIGHLIGHT_LINE_BYTES: usize = 400;
const MIN_COLUMN_WIDTH: usize = 4;
/// Indentation stops here, so that a deep JSON value keeps room on the screen.
const MAX_INDENT: usize = 8;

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

/// JSON by name and value, with multi-line strings as the lines they are. `clean` escapes strings.
/// `None` unless the text is a JSON object or array.
pub(super) fn json_rows(text: &str, clean: fn(&str) -> String, width: usize) -> Option<Vec<Line<'static>>> {
    let value = serde_json::from_str(text).ok().filter(|value: &Value| value.is_object() || value.is_array())?;
    let rows = member_rows(&value, 0, clean, width);
    Some(if rows.is_empty() { vec![Tone::Dim.on(value.to_string()).into()] } else { rows })
}

fn member_rows(parent: &Value, depth: usize, clean: fn(&str) -> String, width: usize) -> Vec<Line<'static>> {
    let name_of = |key: &str| format!("{}: ", clean(key).replace('\n', "␊"));
    let members: Vec<(String, &Value)> = match parent {
        Value::Object(members) => members.iter().map(|(key, value)| (name_of(key), value)).collect(),
        Value::Array(items) => items.iter().map(|item| ("- ".into(), item)).collect(),
        _ => return Vec::new(),
    };
    let indent = "  ".repeat(depth.min(MAX_INDENT));
    let label = |name: &str| Span::styled(format!("{indent}{name}"), Tone::Accent.style());
    let mut rows = Vec::new();
    for (name, value) in members {
        let nested = member_rows(value, depth + 1, clean, width);
        let text = match value {
            _ if !nested.is_empty() => String::new(),
            Value::String(text) if text.contains('\n') => clean(text),
            Value::String(text) => format!("\"{}\"", clean(text)),
            scalar => scalar.to_string(),
        };
        if !text.contains('\n') && indent.len() + width_of(&name) + width_of(&text) <= width {
            rows.push(Line::from(vec![label(&name), Span::raw(text)]));
        } else {
            rows.extend(wrap(&name, width.saturating_sub(indent.len())).into_iter().map(|row| label(row).into()));
            // The bar stops a line of a string from looking like another argument.
            let lines = if nested.is_empty() { text.split('\n').collect() } else { Vec::new() };
            for line in lines {
                for (position, row) in wrap(line, width.saturating_sub(indent.len() + 2)).into_iter().enumerate() {
                    let bar = Tone::Dim.on(format!("{indent}{} ", shapes(if position == 0 { "│" } else { "↪" })));
                    rows.push(Line::from(vec![bar, Span::raw(row.to_owned())]));
                }
            }
        }
        rows.extend(nested);
    }
    rows
}

/// The values of a call's arguments, for a row.
pub fn arguments_summary(arguments: &Payload) -> String {
    let Some(members) = arguments.leading_members() else { return excerpt(arguments.preview(), 200) };
    let values =
        members.values().map(|value| value.as_str().map_or_else(|| value.to_string(), |text| excerpt(text, 200)));
    values.collect::<Vec<_>>().join("  ")
}

/// The tone of a diff's line, by its first character.
pub fn diff_tone(sign: char) -> Tone {
    match sign {
        '+' => Tone::Good,
        '-' => Tone::Bad,
        '@' | '\\' => Tone::Dim,
        _ => Tone::Plain,
    }
}

pub(super) fn diff_rows(diff: &str, width: usize) -> Vec<Line<'static>> {
    let mut rows = Vec::new();
    // The heading already names the file. Only before the first hunk is a `---` line not a removed one.
    for line in diff.lines().skip_while(|line| line.starts_with("--- ") || line.starts_with("+++ ")) {
        let (sign, rest) = line.split_at_checked(1).unwrap_or(("", line));
        let style = sign.chars().next().map_or(Tone::Plain, diff_tone).style();
        for (position, row) in wrap(rest, width.saturating_sub(1)).into_iter().enumerate() {
            let sign = if position == 0 { Span::styled(sign.to_owned(), style) } else { Tone::Dim.on(shapes("↪")) };
            rows.push(Line::from(vec![sign, Span::styled(row.to_owned(), style)]));
        }
    }
    rows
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
