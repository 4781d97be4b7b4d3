//! The numbered rows of a text file, read as they are needed, whichever line ending it has.

use std::{
    fs::File,
    io::{self, BufRead, BufReader},
};

use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};

pub const MAX_LINE_BYTES: usize = 16 << 20;

pub struct TextRow {
    pub number: u64,
    pub text: String,
    /// Why `text` is not what the file holds.
    pub error: Option<&'static str>,
}

pub struct RowReader {
    reader: BufReader<DecodeReaderBytes<File, Vec<u8>>>,
    /// The number of the last row that was read.
    pub number: u64,
    after_return: bool,
}

impl RowReader {
    pub fn new(file: File) -> Self {
        let decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
        Self { reader: BufReader::new(decoded), number: 0, after_return: false }
    }

    pub fn read(&mut self) -> io::Result<Option<TextRow>> {
        let mut bytes = Vec::new();
        loop {
            let ready = self.reader.fill_buf()?;
            if ready.is_empty() && bytes.is_empty() {
                return Ok(None);
            }
            if std::mem::take(&mut self.after_return) && ready.starts_with(b"\n") {
                self.reader.consume(1);
                continue;
            }
            let end = memchr::memchr2(b'\n', b'\r', ready);
            let (length, last) = (end.unwrap_or(ready.len()), end.is_some() || ready.is_empty());
            if bytes.len() <= MAX_LINE_BYTES {
                bytes.extend_from_slice(&ready[..length]);
            }
            self.after_return = ready.get(length) == Some(&b'\r');
            self.reader.consume(length + usize::from(end.is_some()));
            if last {
                break;
            }
        }
        self.number += 1;
        let (text, error) = match String::from_utf8(bytes) {
            Ok(text) if text.len() > MAX_LINE_BYTES => (text, Some("it is longer than 16 MiB")),
            Ok(text) => (text, None),
            Err(error) => {
                (String::from_utf8_lossy(error.as_bytes()).into(), Some("it is not UTF-8; save the file as UTF-8"))
            }
        };
        Ok(Some(TextRow { number: self.number, text, error }))
    }
}

/// Files that were joined end to end keep their byte-order marks, and Windows's `copy` ends one with Ctrl-Z.
pub fn trimmed(text: &str) -> &str {
    text.trim_matches(|character: char| character.is_whitespace() || matches!(character, '\u{feff}' | '\u{1a}'))
}
