//! `grep`: lines by regular expression, with exact totals. It uses ripgrep's searcher.

use std::{
    borrow::Cow,
    fmt::Write,
    io::{self, Read},
    path::Path,
};

use encoding_rs::UTF_8;
use grep_matcher::{LineTerminator, Matcher};
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{Searcher, SearcherBuilder, Sink, SinkMatch};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::walk::{FileWalk, MAX_LIST_BYTES, result_limit};
use crate::{
    protocol::{escape_control_line, pluralize},
    workspace::{
        ToolOutcome, Workspace,
        files::{
            reader::{MAX_LINE_BYTES, TextReader, count_lines, first_line},
            root::listed_file,
        },
        protection::{approval, filter::PathFilter},
        server::structured_result,
    },
};

const MAX_EXCERPT_BYTES: usize = 240;
/// For a compiled pattern, and for its cache.
const MAX_REGEX_BYTES: usize = 10 << 20;
/// In a line that is searched in parts, a match of up to this length is always found.
const MAX_MATCH_BYTES: usize = 128 << 10;
/// A part starts with this much of the text before it, so that `^` and `\b` do not match at the cut.
const CONTEXT_BYTES: usize = 16;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GrepRequest {
    pattern: String,
    #[serde(default)]
    path: String,
    glob: Option<String>,
    exclude: Option<String>,
    hide: Option<String>,
    limit: Option<usize>,
}

struct GrepSearch<'a> {
    pattern: &'a RegexMatcher,
    hide: Option<RegexMatcher>,
    cancel: &'a CancellationToken,
    limit: usize,
    lines: String,
    matches: Vec<Value>,
    total: usize,
    long_lines: usize,
}

/// Receives the matching lines of one block.
struct BlockSink<'a, 's> {
    search: &'a mut GrepSearch<'s>,
    path: &'a Path,
    block: &'a str,
    /// The number of the line that starts at `counted`.
    line: usize,
    counted: usize,
}

impl GrepRequest {
    pub fn run(self, workspace: &Workspace, filter: PathFilter, cancel: &CancellationToken) -> ToolOutcome {
        let place = workspace.root.resolve(&self.path, true)?;
        let pattern = &compile("pattern", &self.pattern)?;
        let hide =
            self.hide.as_deref().filter(|hide| !hide.is_empty()).map(|hide| compile("hide", hide)).transpose()?;
        let (limit, lines, matches) = (result_limit(self.limit), String::new(), Vec::new());
        let mut search = GrepSearch { pattern, hide, cancel, limit, lines, matches, total: 0, long_lines: 0 };
        let mut searcher = SearcherBuilder::new()
            .line_terminator(LineTerminator::crlf())
            .line_number(false)
            .bom_sniffing(false)
            .build();
        let all_private = approval::is_private(&workspace.root, &place);
        let (mut buffer, mut files, mut searched) = (Vec::new(), 0, 0);
        let globs = [self.glob.as_deref(), self.exclude.as_deref()];
        let skipped = FileWalk::run(&workspace.root, &place, globs, filter, cancel, &mut |found, skipped| {
            if all_private || found.is_private {
                skipped.private += 1;
                return Ok(());
            }
            let (file, metadata) = listed_file(found.dir, found.name)?;
            // Knowing the length saves the read that would find the end.
            let file = file.take(metadata.len());
            // Searching the redacted text means that no pattern can probe a secret, and no excerpt can cut one.
            let Some(mut reader) = TextReader::open(file, &workspace.secrets, &mut buffer)? else {
                skipped.binary += 1;
                return Ok(());
            };
            let before = search.total;
            search.file(&mut searcher, &mut reader, found.path)?;
            files += usize::from(search.total > before);
            searched += 1;
            Ok(())
        })?;

        let GrepSearch { mut lines, matches, total, long_lines, .. } = search;
        _ = write!(lines, "[{} in {files} of {}", pluralize(total, "line"), pluralize(searched, "file"));
        if matches.len() < total {
            _ = write!(lines, ", {} shown", matches.len());
        }
        if long_lines > 0 {
            let (count, line, max_match) = (pluralize(long_lines, "line"), MAX_LINE_BYTES >> 20, MAX_MATCH_BYTES >> 10);
            _ = write!(lines, "; in {count} of over {line} MiB, a match longer than {max_match} KiB may be missed");
        }
        _ = write!(lines, "{}]", skipped.note());
        let data =
            json!({"matches": matches, "total": total, "files": files, "searched": searched, "skipped": skipped});
        Ok(structured_result(lines, data))
    }
}

impl GrepSearch<'_> {
    fn file(&mut self, searcher: &mut Searcher, reader: &mut TextReader, path: &Path) -> io::Result<()> {
        let mut line = 1;
        while !self.cancel.is_cancelled() {
            let block = reader.peek()?;
            if block.is_partial {
                self.long_line(reader, path, line)?;
                line += 1;
                continue;
            }
            let text = decode(block.bytes);
            let pattern = self.pattern;
            let sink = BlockSink { search: self, path, block: &text, line, counted: 0 };
            searcher.search_slice(pattern, text.as_bytes(), sink)?;
            if block.is_last {
                break;
            }
            if self.has_room() {
                line += count_lines(block.bytes);
            }
            let length = block.bytes.len();
            reader.consume(length);
        }
        Ok(())
    }

    /// Searches one line that is too long to hold, in parts that overlap.
    fn long_line(&mut self, reader: &mut TextReader, path: &Path, line: usize) -> io::Result<()> {
        let (mut shown, mut is_hidden, mut from) = (None, false, 0);
        while !self.cancel.is_cancelled() {
            let block = reader.peek()?;
            let (part, goes_on) = (first_line(block.bytes), block.is_partial);
            let text = decode(part);
            let text = without_ending(&text);
            // A match near the cut is left to the next part, which has the text that follows it.
            let is_settled = |start: &usize| !goes_on || start + MAX_MATCH_BYTES < text.len();
            let start_of_match = |pattern| find(pattern, text, from).filter(is_settled);
            if shown.is_none() {
                shown = start_of_match(self.pattern).map(|start| excerpt(text, start));
            }
            is_hidden = is_hidden || self.hide.as_ref().and_then(start_of_match).is_some();
            let length = part.len();
            if !goes_on {
                reader.consume(length);
                break;
            }
            reader.consume(length - MAX_MATCH_BYTES - 2 * CONTEXT_BYTES);
            from = CONTEXT_BYTES;
        }
        self.long_lines += 1;
        if let Some(shown) = shown {
            self.total += 1;
            if self.has_room() {
                self.list(path, line, (!is_hidden).then_some(shown));
            }
        }
        Ok(())
    }

    fn has_room(&self) -> bool {
        self.matches.len() < self.limit && self.lines.len() < MAX_LIST_BYTES
    }

    fn list(&mut self, path: &Path, line: usize, text: Option<String>) {
        let path = path.to_string_lossy();
        let shown = text.as_ref().map(|text| format!(":{text}")).unwrap_or_default();
        _ = writeln!(self.lines, "{}:{line}{shown}", escape_control_line(&path));
        self.matches.push(json!({"path": path, "line": line, "text": text}));
    }
}

impl Sink for BlockSink<'_, '_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch) -> io::Result<bool> {
        self.search.total += 1;
        if self.search.has_room() {
            let range = found.bytes_range_in_buffer();
            self.line += count_lines(&self.block.as_bytes()[self.counted..range.start]);
            self.counted = range.start;
            let text = without_ending(&self.block[range]);
            let is_hidden = self.search.hide.as_ref().is_some_and(|hide| find(hide, text, 0).is_some());
            let shown = (!is_hidden).then(|| excerpt(text, find(self.search.pattern, text, 0).unwrap_or(0)));
            self.search.list(self.path, self.line, shown);
        }
        Ok(true)
    }
}

fn compile(argument: &str, pattern: &str) -> Result<RegexMatcher, String> {
    let mut builder = RegexMatcherBuilder::new();
    builder.multi_line(true).crlf(true).size_limit(MAX_REGEX_BYTES).dfa_size_limit(MAX_REGEX_BYTES);
    builder.build(pattern).map_err(|error| format!("`{argument}` is not a regular expression for one line: {error}"))
}

/// Where the first match at or after `from` starts.
fn find(pattern: &RegexMatcher, text: &str, from: usize) -> Option<usize> {
    pattern.find_at(text.as_bytes(), from).ok().flatten().map(|found| found.start())
}

/// Bytes that are not UTF-8 become U+FFFD, so that `.` matches them.
fn decode(bytes: &[u8]) -> Cow<'_, str> {
    UTF_8.decode_without_bom_handling(bytes).0
}

fn without_ending(line: &str) -> &str {
    line.strip_suffix('\n').map_or(line, |line| line.strip_suffix('\r').unwrap_or(line))
}

/// A long line is shown around its first match, with `…` where it is cut.
fn excerpt(line: &str, hit: usize) -> String {
    if line.len() <= MAX_EXCERPT_BYTES {
        return line.into();
    }
    let start = line.floor_char_boundary(hit.saturating_sub(MAX_EXCERPT_BYTES / 4));
    let end = line.floor_char_boundary(start + MAX_EXCERPT_BYTES);
    let mark = |cut: bool| if cut { "…" } else { "" };
    format!("{}{}{}", mark(start > 0), &line[start..end], mark(end < line.len()))
}
