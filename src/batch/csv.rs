//! CSV. It is split here because the usual readers let a stray quote swallow the rows after it without a word.

use std::io;

use super::{
    input::LineFields,
    rows::{MAX_LINE_BYTES, RowReader, TextRow, trimmed},
};
use crate::protocol::json::Exact;

const SEPARATORS: [char; 4] = [',', ';', '\t', '|'];

pub struct CsvHeader {
    separator: char,
    names: Vec<String>,
}

/// The cells of one record, which a quoted cell can spread over several rows.
#[derive(Default)]
struct RecordParser {
    done: Vec<String>,
    cell: String,
    position: CellPosition,
    stray_quote: bool,
}

#[derive(Default, Clone, Copy, PartialEq)]
enum CellPosition {
    #[default]
    Start,
    Bare,
    Quoted,
    AfterQuote,
}

impl RecordParser {
    /// True if the record ends with this row.
    fn push_row(&mut self, row: &str, separator: char) -> bool {
        let mut characters = row.chars().peekable();
        while let Some(character) = characters.next() {
            match (self.position, character) {
                (CellPosition::Quoted, '"') if characters.next_if_eq(&'"').is_none() => {
                    self.position = CellPosition::AfterQuote
                }
                (CellPosition::Quoted, _) => self.cell.push(character),
                _ if character == separator => self.end_cell(),
                (CellPosition::Start | CellPosition::AfterQuote, ' ') => {}
                (CellPosition::Start, '"') => self.position = CellPosition::Quoted,
                _ => {
                    self.stray_quote |= self.position == CellPosition::AfterQuote;
                    self.position = CellPosition::Bare;
                    self.cell.push(character);
                }
            }
        }
        let ends = self.position != CellPosition::Quoted;
        if ends {
            self.end_cell()
        } else {
            self.cell.push('\n')
        }
        ends
    }

    fn end_cell(&mut self) {
        self.done.push(trimmed(&self.cell).into());
        self.cell.clear();
        self.position = CellPosition::Start;
    }
}

impl CsvHeader {
    /// Returns `None` unless the row has the columns `id` and `prompt`.
    pub fn parse(row: &str) -> Option<Self> {
        SEPARATORS.into_iter().find_map(|separator| {
            let mut cells = RecordParser::default();
            cells.push_row(row, separator);
            let has = |name: &str| cells.done.iter().any(|cell| cell.eq_ignore_ascii_case(name));
            (has("id") && has("prompt")).then_some(Self { separator, names: cells.done })
        })
    }

    pub fn repeated_name(&self) -> Option<&str> {
        let mut seen = std::collections::HashSet::new();
        self.names.iter().find(|name| !name.is_empty() && !seen.insert(name.to_lowercase())).map(String::as_str)
    }

    /// The record that begins with `first`, by column; `None` if it is blank, a rule or the header again.
    pub fn read_record(&self, first: TextRow, rows: &mut RowReader) -> io::Result<Result<Option<LineFields>, String>> {
        let (mut cells, mut row, mut error, began) = (RecordParser::default(), first, None, rows.number);
        loop {
            error = error.or(row.error);
            if cells.push_row(&row.text, self.separator) {
                break;
            }
            match rows.read()? {
                Some(next) if cells.cell.len() <= MAX_LINE_BYTES => row = next,
                _ => return Ok(Err(format!("a quote is not closed, so all up to line {} was skipped", rows.number))),
            }
        }
        Ok(if let Some(error) = error {
            Err(error.into())
        } else if cells.stray_quote {
            let location = if row.number > began {
                format!(" on line {}, which was skipped too", row.number)
            } else {
                String::new()
            };
            Err(format!("text follows a closing quote{location}; quote the whole cell, and double each quote in it"))
        } else if self.has_extra_cells(&cells.done) {
            Err(format!("it has more cells than the header has names; quote a cell that holds {:?}", self.separator))
        } else if cells.done.iter().all(|cell| cell.chars().all(|character| "-:+=".contains(character)))
            || cells.done == self.names
        {
            Ok(None)
        } else {
            let pairs = self.names.iter().cloned().zip(cells.done).filter(|(name, _)| !name.is_empty());
            Ok(Some(pairs.map(|(name, cell)| (name, Exact::Other(cell.into()))).collect()))
        })
    }

    /// Spreadsheets pad a header with nameless columns, so only the named ones count.
    fn has_extra_cells(&self, cells: &[String]) -> bool {
        let last = self.names.iter().rposition(|name| !name.is_empty()).unwrap_or_default();
        cells.iter().skip(last + 1).any(|cell| !cell.is_empty())
    }
}
