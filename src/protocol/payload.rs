//! Text and bytes as events carry them: short text in place, the rest by reference.

use std::{ops::Range, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_with::{As, base64::Base64};

use super::Hash;

/// Shared, immutable text.
pub type Text = Arc<str>;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Payload {
    Inline(Text),
    Blob(Arc<Blob>),
}

/// A reference to content in the journal's blob store.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Blob {
    #[serde(rename = "blob")]
    pub hash: Hash,
    pub bytes: u64,
    /// The start of the content; empty when it is not text.
    pub preview: Box<str>,
}

impl Payload {
    /// The whole of a short text, or the start of a long one.
    pub fn preview(&self) -> &str {
        match self {
            Self::Inline(text) => text,
            Self::Blob(blob) => &blob.preview,
        }
    }

    /// For a JSON object, the members that its preview holds. The last may be cut short.
    pub fn leading_members(&self) -> Option<serde_json::Map<String, serde_json::Value>> {
        let start = self.preview();
        // Long text is cut within a string, or else after some whole member.
        let whole_members = start.rsplit_once(",\"").map_or(start, |(members, _)| members);
        let closed = [(start, ""), (start.trim_end_matches('\\'), "…\"}"), (whole_members, "}")];
        closed.into_iter().find_map(|(json, end)| serde_json::from_str(&format!("{json}{end}")).ok())
    }

    pub fn hash(&self) -> Hash {
        match self {
            Self::Inline(text) => Hash::of(text.as_bytes()),
            Self::Blob(blob) => blob.hash,
        }
    }

    pub fn bytes(&self) -> u64 {
        match self {
            Self::Inline(text) => text.len() as u64,
            Self::Blob(blob) => blob.bytes,
        }
    }
}

impl Default for Payload {
    fn default() -> Self {
        Self::Inline(Text::default())
    }
}

/// The longest start of `text` that fits in `bytes`.
pub fn truncate(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// The first line of `text` that is not blank, cut to about `bytes`.
pub fn summary_line(text: &str, bytes: usize) -> String {
    let text = text.trim();
    let line = truncate(text.lines().next().unwrap_or_default(), bytes);
    if line.len() < text.len() { format!("{line}…") } else { line.to_owned() }
}

/// Replaces the given ranges of `text`. They must be in order and must not overlap.
pub fn splice<S: AsRef<str>>(text: &str, ranges: Vec<Range<usize>>, replacement: impl Fn(Range<usize>) -> S) -> String {
    let (mut spliced, mut from) = (String::with_capacity(text.len()), 0);
    for range in ranges {
        spliced += &text[from..range.start];
        from = range.end;
        spliced += replacement(range).as_ref();
    }
    spliced + &text[from..]
}

/// `1 file`, `2 files`.
pub fn pluralize(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Bytes that cross the control socket as Base64.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Binary(#[serde(with = "As::<Base64>")] pub Vec<u8>);
