//! Files as text: reading them, hiding their secrets, and writing them back the way they were saved.

use std::{borrow::Cow, ops::Range};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use crate::secrets::{MARKER, Secrets};

/// How much of a file decides whether it is binary; as in Git.
pub const SNIFFED_BYTES: usize = 8000;

pub fn is_binary(bytes: &[u8]) -> bool {
    Encoding::for_bom(bytes).is_none() && bytes[..bytes.len().min(SNIFFED_BYTES)].contains(&0)
}

/// The text that may be shown, with every line where it was.
pub fn shown<'a>(bytes: &'a [u8], secrets: &Secrets) -> Cow<'a, str> {
    let text = UTF_8.decode(bytes).0;
    let spans = secrets.spans(&text);
    if spans.is_empty() {
        return text;
    }
    splice(&text, spans, |span| MARKER.chars().chain(text[span].chars().filter(|c| *c == '\n')).collect()).into()
}

/// Replaces ranges that are in order and apart.
pub fn splice(text: &str, ranges: Vec<Range<usize>>, replacement: impl Fn(Range<usize>) -> String) -> String {
    let (mut spliced, mut from) = (String::with_capacity(text.len()), 0);
    for range in ranges {
        spliced += &text[from..range.start];
        from = range.end;
        spliced += &replacement(range);
    }
    spliced + &text[from..]
}

/// Where `wanted` is in `text`, whichever line endings each has.
pub fn occurrences(text: &str, wanted: &str) -> Vec<Range<usize>> {
    let wanted = wanted.replace("\r\n", "\n");
    let dropped: Vec<usize> = text.match_indices("\r\n").enumerate().map(|(before, (at, _))| at - before).collect();
    let original = |at: usize| at + dropped.partition_point(|dropped| *dropped < at);
    text.replace("\r\n", "\n").match_indices(&wanted).map(|(at, _)| original(at)..original(at + wanted.len())).collect()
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

#[cfg(test)]
mod tests {
    use proptest::test_runner::TestRunner;

    use super::*;

    #[test]
    fn an_edit_is_the_same_whichever_line_endings_the_file_and_the_model_use() {
        let holds = |(text, wanted, [in_file, in_wanted]): (String, String, [String; 2])| {
            let saved = with_line_ending(&text, Some(&in_file));
            let edited = splice(&saved, occurrences(&saved, &wanted.replace('\n', &in_wanted)), |_| "X".into());
            assert_eq!(edited, text.replace(&wanted, "X").replace('\n', &in_file));
            Ok(())
        };
        TestRunner::deterministic().run(&("[aé\n]{0,12}", "[aé\n]{1,3}", ["\r?\n"; 2]), holds).unwrap();
    }
}
