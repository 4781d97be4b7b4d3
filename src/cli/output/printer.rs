//! Prints a table or a JSON array of any length, some rows at a time.

use crate::{
    cli::{CliResult, output},
    protocol::escape_control_json,
};

/// Rows are held until they have this much text. So a table of usual length has one set of widths.
const MAX_BUFFERED_BYTES: usize = 1 << 20;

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
        Self { widths: Some(vec![0; titles.len()]), rows: vec![output::title_row(titles)], ..Self::default() }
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
            None => output::write_bytes(if self.begun { b"\n]\n" } else { b"[]\n" }),
        }
    }

    fn flush(&mut self) -> CliResult<()> {
        let (rows, mut text) = (std::mem::take(&mut self.rows), String::with_capacity(2 * self.bytes));
        match &mut self.widths {
            Some(widths) => text = output::align_rows(rows, widths),
            None => {
                for json in rows.iter().flatten() {
                    text.push(if self.begun { ',' } else { '[' });
                    self.begun = true;
                    text.extend(escape_control_json(json).lines().flat_map(|line| ["\n  ", line]));
                }
            }
        }
        self.bytes = 0;
        self.closed = !output::try_write(text.as_bytes())?;
        Ok(())
    }
}
