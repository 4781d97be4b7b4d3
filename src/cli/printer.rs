//! Prints a table or a JSON array of any length, some rows at a time.

use super::{Outcome, output};
use crate::protocol::inert_json;

/// Rows are held until they have this much text. So a table of usual length has one set of widths.
const HELD_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Printer {
    /// Of a table's columns, which only ever widen; `None` for an array.
    widths: Option<Vec<usize>>,
    rows: Vec<Vec<String>>,
    bytes: usize,
    begun: bool,
    unread: bool,
}

impl Printer {
    /// Each of its rows has one cell, of JSON.
    pub fn array() -> Self {
        Self::default()
    }

    pub fn table(titles: &[&str]) -> Self {
        Self { widths: Some(vec![0; titles.len()]), rows: vec![output::title_row(titles)], ..Self::default() }
    }

    /// Whoever reads the output, such as `head`, has seen enough.
    pub fn is_unread(&self) -> bool {
        self.unread
    }

    pub fn add(&mut self, row: Vec<String>) -> Outcome<()> {
        self.bytes += row.iter().map(String::len).sum::<usize>();
        self.rows.push(row);
        if self.bytes < HELD_BYTES { Ok(()) } else { self.print() }
    }

    pub fn finish(mut self) -> Outcome<()> {
        self.print()?;
        match self.widths {
            Some(_) => Ok(()),
            None => output::bytes(if self.begun { b"\n]\n" } else { b"[]\n" }),
        }
    }

    fn print(&mut self) -> Outcome<()> {
        let (rows, mut text) = (std::mem::take(&mut self.rows), String::with_capacity(2 * self.bytes));
        match &mut self.widths {
            Some(widths) => text = output::aligned(rows, widths),
            None => rows.iter().flatten().for_each(|json| {
                text.push(if std::mem::replace(&mut self.begun, true) { ',' } else { '[' });
                inert_json(json).lines().for_each(|line| text.extend(["\n  ", line]));
            }),
        }
        (self.bytes, self.unread) = (0, !output::offer(text.as_bytes())?);
        Ok(())
    }
}
