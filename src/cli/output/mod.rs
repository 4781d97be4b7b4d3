//! Writes text, tables and JSON with control characters escaped, and asks questions at the terminal.

pub mod entries;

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
fn try_write(bytes: &[u8]) -> CliResult<bool> {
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

fn title_row(titles: &[&str]) -> Vec<String> {
    titles.iter().map(|title| title.to_uppercase()).collect()
}

/// A line for each row. The columns are widened to fit them all.
fn align_rows(mut rows: Vec<Vec<String>>, widths: &mut [usize]) -> String {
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

/// Rows are held until they have this much text. So a table of usual length has one set of widths.
const MAX_BUFFERED_BYTES: usize = 1 << 20;

/// Prints a table or a JSON array of any length, some rows at a time.
#[derive(Default)]
pub struct RowPrinter {
    /// The widths of a table's columns, which only grow; `None` for an array.
    widths: Option<Vec<usize>>,
    rows: Vec<Vec<String>>,
    bytes: usize,
    begun: bool,
    closed: bool,
}

impl RowPrinter {
    /// With `json` it prints an array, and each row has one cell, of JSON.
    pub fn new(titles: &[&str], json: bool) -> Self {
        if json {
            return Self::default();
        }
        Self { widths: Some(vec![0; titles.len()]), rows: vec![title_row(titles)], ..Self::default() }
    }

    /// Whether the reader, such as `head`, has closed the pipe.
    pub fn is_closed(&self) -> bool {
        self.closed
    }

    pub fn add(&mut self, row: Vec<String>) -> CliResult<()> {
        self.bytes += row.iter().map(String::len).sum::<usize>();
        self.rows.push(row);
        if self.bytes < MAX_BUFFERED_BYTES { Ok(()) } else { self.flush() }
    }

    pub fn finish(mut self) -> CliResult<()> {
        self.flush()?;
        match self.widths {
            Some(_) => Ok(()),
            None => write_bytes(if self.begun { b"\n]\n" } else { b"[]\n" }),
        }
    }

    fn flush(&mut self) -> CliResult<()> {
        let (rows, mut text) = (std::mem::take(&mut self.rows), String::with_capacity(2 * self.bytes));
        match &mut self.widths {
            Some(widths) => text = align_rows(rows, widths),
            None => {
                for json in rows.iter().flatten() {
                    text.push(if self.begun { ',' } else { '[' });
                    self.begun = true;
                    text.extend(escape_control_json(json).lines().flat_map(|line| ["\n  ", line]));
                }
            }
        }
        self.bytes = 0;
        self.closed = !try_write(text.as_bytes())?;
        Ok(())
    }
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
