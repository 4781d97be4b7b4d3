//! Writes text, tables and JSON with control characters escaped, and asks questions at the terminal.

pub mod entries;
pub mod printer;

use std::io::{self, IsTerminal, Write};

use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use super::CliResult;
use crate::protocol::{escape_control, escape_control_json, escape_control_line};

/// A closed pipe, as after `head`, is not an error.
pub fn write_bytes(bytes: &[u8]) -> CliResult<()> {
    try_write(bytes).map(drop)
}

/// Returns false if the pipe is closed.
pub fn try_write(bytes: &[u8]) -> CliResult<bool> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        written => Ok(written.is_ok()),
    }
}

/// A pipe or a file gets the content as it is. For a terminal, control characters are escaped.
pub fn write_content(content: &[u8]) -> CliResult<()> {
    if io::stdout().is_terminal() {
        write_bytes(escape_control(&String::from_utf8_lossy(content)).as_bytes())
    } else {
        write_bytes(content)
    }
}

pub fn println(text: &str) -> CliResult<()> {
    write_bytes(format!("{}\n", escape_control(text)).as_bytes())
}

pub fn json(value: &impl Serialize) -> CliResult<()> {
    write_bytes((escape_control_json(&serde_json::to_string_pretty(value)?) + "\n").as_bytes())
}

/// Ignores errors, because the terminal may be gone.
pub fn eprintln(text: &str) {
    let _ = io::stderr().write_all(format!("{}\n", escape_control(text)).as_bytes());
}

pub fn eprint_lines(lines: &[String]) {
    for line in lines {
        eprintln(line);
    }
}

/// The cells of a table's row, from values of any type that can be displayed.
macro_rules! row {
    ($($cell:expr),+ $(,)?) => { vec![$($cell.to_string()),+] };
}
pub(super) use row;

pub fn print_table(titles: &[&str], rows: impl Iterator<Item = Vec<String>>) -> CliResult<()> {
    println(&table(titles, rows))
}

pub fn table(titles: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let rows = std::iter::once(title_row(titles)).chain(rows).collect();
    align_rows(rows, &mut vec![0; titles.len()]).trim_end().into()
}

pub fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".into(), |value| value.to_string())
}

pub fn title_row(titles: &[&str]) -> Vec<String> {
    titles.iter().map(|title| title.to_uppercase()).collect()
}

/// A line for each row. The columns are widened to fit them all.
pub fn align_rows(mut rows: Vec<Vec<String>>, widths: &mut [usize]) -> String {
    let width_of = |cell: &str| if cell.is_ascii() { cell.len() } else { cell.width() };
    for row in &mut rows {
        for (cell, width) in row.iter_mut().zip(&mut *widths) {
            *cell = escape_control_line(cell);
            *width = width_of(cell).max(*width);
        }
    }
    let mut text = String::new();
    for row in rows {
        let mut gap = 0;
        for (cell, width) in row.iter().zip(&*widths) {
            text.extend(std::iter::repeat_n(' ', gap));
            text.push_str(cell);
            gap = width - width_of(cell) + 2;
        }
        text.truncate(text.trim_end_matches(' ').len());
        text.push('\n');
    }
    text
}

/// Whether a person can both see a question and answer it.
pub fn can_ask() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// One line from the person at the terminal; `None` if there is none.
pub fn prompt(question: &str) -> Option<String> {
    if !io::stdin().is_terminal() {
        return None;
    }
    let _ = write!(io::stderr(), "{question} ");
    io::stdin().lines().next()?.ok().map(|line| line.trim().to_lowercase())
}

pub fn confirm(question: &str) -> bool {
    prompt(&format!("{question} [y/N]")).is_some_and(|answer| ["y", "yes"].contains(&answer.as_str()))
}
