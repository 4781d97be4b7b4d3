//! Files as text: reading them, hiding their secrets, and writing them back the way they were saved.

use std::{borrow::Cow, ops::Range};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use super::reader::count_lines;
use crate::{
    protocol::splice,
    secrets::{REDACTION_MARKER, Secrets},
};

/// How much of a file decides whether it is binary; as in Git.
pub const SNIFFED_BYTES: usize = 8000;

pub fn is_binary(bytes: &[u8]) -> bool {
    // The byte-order mark of UTF-32 starts like that of UTF-16.
    let has_mark = Encoding::for_bom(bytes).is_some() && !bytes.starts_with(b"\xff\xfe\0\0");
    !has_mark && memchr::memchr(0, &bytes[..bytes.len().min(SNIFFED_BYTES)]).is_some()
}

/// A file's text, if [`encode_like`] would turn it into the same bytes again.
pub fn decode_lossless(bytes: &[u8]) -> Option<Cow<'_, str>> {
    let (text, _, malformed) = UTF_8.decode(bytes);
    (!malformed && !is_binary(bytes)).then_some(text)
}

/// The start of the UTF-8 character that holds byte `at`, or the end of `bytes` if that comes first.
pub fn char_start(bytes: &[u8], at: usize) -> usize {
    if at >= bytes.len() {
        return bytes.len();
    }
    let is_continuation = |byte: u8| byte & 0xc0 == 0x80;
    (at.saturating_sub(3)..=at).rfind(|start| !is_continuation(bytes[*start])).unwrap_or(at)
}

/// What is shown in place of a secret. It has as many lines.
pub fn marker_for(secret: &[u8]) -> String {
    REDACTION_MARKER.to_owned() + &"\n".repeat(count_lines(secret))
}

/// The text that may be shown, with every line where it was.
pub fn redacted<'a>(bytes: &'a [u8], secrets: &Secrets) -> Cow<'a, str> {
    let text = UTF_8.decode(bytes).0;
    let spans = secrets.spans(&text);
    if spans.is_empty() {
        return text;
    }
    splice(&text, spans, |span| marker_for(text[span].as_bytes())).into()
}

/// Where `wanted` is in `text`, whichever line endings each has.
pub fn occurrences(text: &str, wanted: &str) -> impl Iterator<Item = Range<usize>> {
    let (plain, wanted) = (text.replace("\r\n", "\n"), wanted.replace("\r\n", "\n"));
    let mut endings = text.match_indices("\r\n").peekable();
    let (mut from, mut dropped) = (0, 0);
    // Turns a position in `plain` into one in `text`. It is asked in rising order.
    let mut original = move |at: usize| {
        while endings.next_if(|(ending, _)| ending - dropped < at).is_some() {
            dropped += 1;
        }
        at + dropped
    };
    std::iter::from_fn(move || {
        let start = from + plain[from..].find(&wanted)?;
        from = start + wanted.len();
        Some(original(start)..original(from))
    })
}

/// The line ending that most lines have, if any has one.
pub fn line_ending(text: &str) -> Option<&'static str> {
    let lines = text.matches('\n').count();
    (lines > 0).then(|| if text.matches("\r\n").count() * 2 > lines { "\r\n" } else { "\n" })
}

pub fn with_line_ending(text: &str, ending: Option<&str>) -> String {
    ending.map_or_else(|| text.into(), |ending| text.replace("\r\n", "\n").replace('\n', ending))
}

/// Encodes `text` with the byte-order mark that `old` has, if it has one.
pub fn encode_like(old: &[u8], text: String) -> Vec<u8> {
    let Some((encoding, length)) = Encoding::for_bom(old) else { return text.into_bytes() };
    let (mut bytes, text) = (old[..length].to_vec(), text.strip_prefix('\u{feff}').unwrap_or(&text));
    match encoding {
        _ if encoding == UTF_16LE => bytes.extend(text.encode_utf16().flat_map(u16::to_le_bytes)),
        _ if encoding == UTF_16BE => bytes.extend(text.encode_utf16().flat_map(u16::to_be_bytes)),
        _ => bytes.extend(text.as_bytes()),
    }
    bytes
}

/// Adds lines to a unified diff, each after `sign`.
pub fn write_diff_lines<'a>(diff: &mut String, sign: char, lines: impl Iterator<Item = &'a str>) {
    for line in lines {
        diff.push(sign);
        *diff += line;
        if !line.ends_with('\n') {
            *diff += "\n\\ No newline at end of file\n";
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::test_runner::TestRunner;

    use super::*;

    #[test]
    fn an_edit_is_the_same_whichever_line_endings_the_file_and_the_model_use() {
        let holds = |(text, wanted, [in_file, in_wanted]): (String, String, [String; 2])| {
            let saved = with_line_ending(&text, Some(&in_file));
            let edited = splice(&saved, occurrences(&saved, &wanted.replace('\n', &in_wanted)).collect(), |_| "X");
            assert_eq!(edited, text.replace(&wanted, "X").replace('\n', &in_file));
            Ok(())
        };
        TestRunner::deterministic().run(&("[aé\n]{0,12}", "[aé\n]{1,3}", ["\r?\n"; 2]), holds).unwrap();
    }
}
