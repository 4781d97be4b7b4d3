//! Reads a text file of any size block by block, with known secrets redacted and every line where it was.

use std::io::{self, Cursor, Read};

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use memchr::{memchr, memrchr};

use super::text::{self, SNIFFED_BYTES};
use crate::secrets::Secrets;

const READ_BYTES: usize = 64 << 10;
/// Some secrets are known by the text that leads up to them, so each search for secrets starts this far back.
const LOOK_BACK_BYTES: usize = 512;
/// A longer line comes in several blocks.
pub const MAX_LINE_BYTES: usize = 4 << 20;

pub struct TextReader<'a> {
    source: Box<dyn Read + 'a>,
    secrets: &'a Secrets,
    /// `start..ready` is redacted text that has not been consumed. `ready..filled` may hold the start of a secret.
    buffer: &'a mut Vec<u8>,
    start: usize,
    ready: usize,
    filled: usize,
    ended: bool,
}

pub struct TextBlock<'a> {
    /// Whole lines, unless `is_partial`. Empty only at the end of the file.
    pub bytes: &'a [u8],
    /// These bytes are all of one line, which goes on after them.
    pub is_partial: bool,
    /// The file is known to end with these bytes.
    pub is_last: bool,
}

impl<'a> TextReader<'a> {
    /// `None` for a binary file. The caller owns `buffer` so that one allocation serves many files.
    pub fn open(source: impl Read + 'a, secrets: &'a Secrets, buffer: &'a mut Vec<u8>) -> io::Result<Option<Self>> {
        let mut reader =
            Self { source: Box::new(source), secrets, buffer, start: 0, ready: 0, filled: 0, ended: false };
        while reader.filled < SNIFFED_BYTES && !reader.ended {
            reader.read_more()?;
        }
        let head = &reader.buffer[..reader.filled];
        if text::is_binary(head) {
            return Ok(None);
        }
        match Encoding::for_bom(head) {
            None => {}
            Some((encoding, length)) if encoding == UTF_8 => (reader.start, reader.ready) = (length, length),
            Some(_) => {
                let whole = Cursor::new(head.to_vec()).chain(reader.source);
                reader.source = Box::new(DecodeReaderBytesBuilder::new().strip_bom(true).build(whole));
                (reader.filled, reader.ended) = (0, false);
            }
        }
        reader.redact();
        Ok(Some(reader))
    }

    /// The text that comes next. It stays there until it is consumed.
    pub fn peek(&mut self) -> io::Result<TextBlock<'_>> {
        let mut searched = 0;
        let (length, is_partial) = loop {
            let text = &self.buffer[self.start..self.ready];
            // Waiting for half a read makes a small file one block.
            if self.ended || text.len() >= READ_BYTES / 2 {
                let first_line = &text[..text.len().min(MAX_LINE_BYTES + 1)];
                let has_line_end = memchr(b'\n', &first_line[searched..]).is_some();
                searched = first_line.len();
                if !has_line_end && text.len() > MAX_LINE_BYTES {
                    break (text::char_start(text, MAX_LINE_BYTES), true);
                }
                if self.ended {
                    break (text.len(), false);
                }
                if has_line_end && let Some(last) = memrchr(b'\n', text) {
                    break (last + 1, false);
                }
            }
            self.read_more()?;
            self.redact();
        };
        let end = self.start + length;
        Ok(TextBlock { bytes: &self.buffer[self.start..end], is_partial, is_last: self.ended && end == self.ready })
    }

    pub fn consume(&mut self, bytes: usize) {
        self.start += bytes;
    }

    fn read_more(&mut self) -> io::Result<()> {
        let dropped = self.start.saturating_sub(LOOK_BACK_BYTES);
        if dropped > 0 {
            self.buffer.copy_within(dropped..self.filled, 0);
            (self.start, self.ready, self.filled) = (self.start - dropped, self.ready - dropped, self.filled - dropped);
        }
        let end = self.filled + READ_BYTES;
        if self.buffer.len() < end {
            self.buffer.resize(end, 0);
        }
        let count = self.source.read(&mut self.buffer[self.filled..end])?;
        self.filled += count;
        self.ended = count == 0;
        Ok(())
    }

    /// Moves `ready` past all the text that the next read cannot turn into a secret.
    fn redact(&mut self) {
        let from = self.ready.saturating_sub(LOOK_BACK_BYTES);
        let text = &self.buffer[from..self.filled];
        // A secret that starts before this point is whole. A later one waits for the next read.
        let decided = if self.ended { self.filled } else { self.filled.saturating_sub(self.secrets.max_match_len()) };
        if !self.secrets.found_in(text) {
            self.ready = self.ready.max(decided);
            return;
        }
        let (mut redacted, mut copied, mut offset) = (Vec::<u8>::new(), self.ready, from);
        for chunk in text.utf8_chunks() {
            for span in self.secrets.spans(chunk.valid()) {
                let (start, end) = (copied.max(offset + span.start), offset + span.end);
                if start < end && start < decided {
                    redacted.extend(&self.buffer[copied..start]);
                    redacted.extend(text::marker_for(&self.buffer[start..end]).bytes());
                    copied = end;
                }
            }
            offset += chunk.valid().len() + chunk.invalid().len();
        }
        let end = self.ready + redacted.len();
        self.buffer.splice(self.ready..copied, redacted);
        self.filled = end + (self.filled - copied);
        self.ready = end + decided.saturating_sub(copied);
        self.buffer.truncate(self.filled + READ_BYTES);
    }
}

pub fn count_lines(bytes: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', bytes).count()
}

/// The first line, with its ending.
pub fn first_line(bytes: &[u8]) -> &[u8] {
    memchr(b'\n', bytes).map_or(bytes, |end| &bytes[..=end])
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, sample::select, test_runner::TestRunner};

    use super::*;

    /// Gives at most so many bytes to each read.
    struct SmallReads<'a>(&'a [u8], usize);

    impl Read for SmallReads<'_> {
        fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
            let most = self.1.min(into.len());
            self.0.read(&mut into[..most])
        }
    }

    #[test]
    fn a_file_reads_the_same_wherever_its_reads_end() {
        let secrets = Secrets::default();
        let known = ["sk-0123456789", "sk-0123456789-and-more", "clé one\nclé two", "postgres"];
        known.iter().for_each(|secret| secrets.register(secret));
        let words = [&known[..], &["sk-0123", "-and", "\n", "好", " ", " password = "]].concat();
        let holds = |(words, step, utf16): (Vec<&str>, usize, bool)| {
            let mark: &[u8] = if utf16 { b"\xff\xfe" } else { b"" };
            let file = text::encode_like(mark, ".".repeat(SNIFFED_BYTES) + &words.concat());
            let (mut buffer, mut read) = (Vec::new(), Vec::<u8>::new());
            let mut reader = TextReader::open(SmallReads(&file, step), &secrets, &mut buffer)?.expect("it is text");
            while let bytes @ [_, ..] = reader.peek()?.bytes {
                let length = bytes.len();
                read.extend(bytes);
                reader.consume(length);
            }
            assert_eq!(String::from_utf8_lossy(&read), text::redacted(&file, &secrets));
            Ok(())
        };
        TestRunner::deterministic().run(&(vec(select(words), 0..30), 5..60_usize, proptest::bool::ANY), holds).unwrap();
    }
}
