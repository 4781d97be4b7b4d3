//! CSV. It is split here because the usual readers let a stray quote swallow the rows after it without a word.

use std::io;

use serde_json::{Map, Value};

use super::rows::{LONGEST_LINE, Row, Rows, trimmed};

const SEPARATORS: [char; 4] = [',', ';', '\t', '|'];

pub struct Header {
    separator: char,
    names: Vec<String>,
}

/// The cells of one record, which a quoted cell can spread over several rows.
#[derive(Default)]
struct Cells {
    done: Vec<String>,
    cell: String,
    at: At,
    stray_quote: bool,
}

#[derive(Default, Clone, Copy, PartialEq)]
enum At {
    #[default]
    Start,
    Bare,
    Quoted,
    AfterQuote,
}

impl Cells {
    /// True if the record ends with this row.
    fn take(&mut self, row: &str, separator: char) -> bool {
        let mut letters = row.chars().peekable();
        while let Some(letter) = letters.next() {
            match (self.at, letter) {
                (At::Quoted, '"') if letters.next_if_eq(&'"').is_none() => self.at = At::AfterQuote,
                (At::Quoted, _) => self.cell.push(letter),
                _ if letter == separator => self.close(),
                (At::Start | At::AfterQuote, ' ') => {}
                (At::Start, '"') => self.at = At::Quoted,
                _ => {
                    self.stray_quote |= self.at == At::AfterQuote;
                    self.at = At::Bare;
                    self.cell.push(letter);
                }
            }
        }
        let ends = self.at != At::Quoted;
        if ends {
            self.close()
        } else {
            self.cell.push('\n')
        }
        ends
    }

    fn close(&mut self) {
        self.done.push(trimmed(&self.cell).into());
        self.cell.clear();
        self.at = At::Start;
    }
}

impl Header {
    /// If the row has the columns `id` and `prompt`.
    pub fn of(row: &str) -> Option<Self> {
        SEPARATORS.into_iter().find_map(|separator| {
            let mut cells = Cells::default();
            cells.take(row, separator);
            let has = |name: &str| cells.done.iter().any(|cell| cell.eq_ignore_ascii_case(name));
            (has("id") && has("prompt")).then_some(Self { separator, names: cells.done })
        })
    }

    pub fn repeated_name(&self) -> Option<&str> {
        let mut seen = std::collections::HashSet::new();
        self.names.iter().find(|name| !name.is_empty() && !seen.insert(name.to_lowercase())).map(String::as_str)
    }

    /// The record that begins with `first`, by column; `None` if it is blank, a rule or the header again.
    pub fn record(&self, first: Row, rows: &mut Rows) -> io::Result<Result<Option<Map<String, Value>>, String>> {
        let (mut cells, mut row, mut fault, began) = (Cells::default(), first, None, rows.number());
        loop {
            fault = fault.or(row.fault);
            if cells.take(&row.text, self.separator) {
                break;
            }
            match rows.read()? {
                Some(next) if cells.cell.len() <= LONGEST_LINE => row = next,
                _ => return Ok(Err(format!("a quote is not closed, so all up to line {} was skipped", rows.number()))),
            }
        }
        Ok(if let Some(fault) = fault {
            Err(fault.into())
        } else if cells.stray_quote {
            let reach = if row.number > began {
                format!(" on line {}, which was skipped too", row.number)
            } else {
                String::new()
            };
            Err(format!("text follows a closing quote{reach}; quote the whole cell, and double each quote in it"))
        } else if self.spills(&cells.done) {
            Err(format!("it has more cells than the header has names; quote a cell that holds {:?}", self.separator))
        } else if cells.done.iter().all(|cell| cell.chars().all(|letter| "-:+=".contains(letter)))
            || cells.done == self.names
        {
            Ok(None)
        } else {
            let pairs = self.names.iter().cloned().zip(cells.done).filter(|(name, _)| !name.is_empty());
            Ok(Some(pairs.map(|(name, cell)| (name, cell.into())).collect()))
        })
    }

    /// Spreadsheets pad a header with nameless columns, so only the named ones count.
    fn spills(&self, cells: &[String]) -> bool {
        let last = self.names.iter().rposition(|name| !name.is_empty()).unwrap_or_default();
        cells.iter().skip(last + 1).any(|cell| !cell.is_empty())
    }
}
