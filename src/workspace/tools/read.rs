//! `list_dir` and `read_file`.

use std::{
    fmt::Write,
    io::{self, Read, Seek},
};

use base64::prelude::*;
use rmcp::model::{CallToolResult, ContentBlock};
use serde::Deserialize;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::{PathAccess, change::fingerprint, walk};
use crate::{
    protocol::{escape_control_line, pluralize},
    workspace::{
        CallGrant, ToolOutcome, Workspace,
        files::{
            reader::{TextReader, count_lines, first_line},
            text::{self, SNIFFED_BYTES},
        },
        protection::{approval, filter::PathFilter},
        server::structured_result,
    },
};

/// A larger file is read only up to the end of the page, so its lines are not counted.
const MAX_COUNTED_BYTES: u64 = 256 << 20;
const MAX_ENTRIES: usize = 1000;
const DEFAULT_LINES: usize = 2000;
const MAX_PAGE_BYTES: usize = 2 << 20;
/// Room in a page for the number before each line.
const LINE_NUMBER_BYTES: usize = 12;
/// The most that model providers take.
const MAX_IMAGE_BYTES: u64 = 5 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ListDir {
    #[serde(default)]
    path: String,
}

impl ListDir {
    pub fn run(self, workspace: &Workspace, mut filter: PathFilter) -> ToolOutcome {
        let root = &workspace.root;
        let place = root.resolve(&self.path, true)?;
        let all = root.folder(&place.path).and_then(|dir| walk::entries(root, &dir, &root.path.join(&place.path)));
        let mut all = all.map_err(|error| place.describe_error(error))?;
        let found = all.len();
        all.retain(|(name, kind)| !filter.hides(&place.path.join(name), kind.is_dir()));
        let denied = found - all.len();
        let (mut lines, mut entries) = (String::new(), Vec::new());
        for (name, kind) in all.iter().take(MAX_ENTRIES) {
            let (kind, sign) = match kind {
                _ if kind.is_file() => ("file", ""),
                _ if kind.is_dir() => ("folder", "/"),
                _ if kind.is_symlink() => ("link", " (link)"),
                _ => ("special", " (special)"),
            };
            let name = name.to_string_lossy();
            _ = writeln!(lines, "{}{sign}", escape_control_line(&name));
            entries.push(json!({"name": name, "kind": kind}));
        }
        match all.len() {
            0 if denied == 0 => lines += "[empty folder]",
            total if total > MAX_ENTRIES => {
                _ = write!(lines, "[first {MAX_ENTRIES} of {total} entries; find others with glob]");
            }
            _ => {}
        }
        if denied > 0 {
            _ = write!(lines, "[left out by policy: {denied}]");
        }
        Ok(structured_result(lines, json!({"entries": entries, "total": all.len(), "skipped": {"denied": denied}})))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ReadFile {
    path: String,
    offset: Option<usize>,
    /// The byte of the first line to start at, from 1.
    column: Option<usize>,
    limit: Option<usize>,
}

/// The lines that a call asks for, gathered as the file goes by.
#[derive(Default)]
struct FilePage {
    first: usize,
    limit: usize,
    is_numbered: bool,
    /// How many bytes of the first line are still to be passed over.
    to_skip: usize,
    bytes: Vec<u8>,
    /// The last line on the page, or 0.
    last: usize,
    /// How many bytes of the first line did not fit.
    cut: usize,
    /// A line that comes after the page has been seen.
    is_full: bool,
    /// How many lines the file has, if it was read to its end.
    total: Option<usize>,
    is_malformed: bool,
}

impl ReadFile {
    pub fn run(self, workspace: &Workspace, grant: &CallGrant, cancel: &CancellationToken) -> ToolOutcome {
        let root = &workspace.root;
        let place = root.resolve(&self.path, true)?;
        approval::enforce(root, &place, PathAccess::Read, grant.by_person)?;
        let describe = |error| place.describe_error(error);
        let (mut file, metadata) = root.file(&place).map_err(describe)?;
        let (size, mut bytes) = (metadata.len(), Vec::new());
        let hash = fingerprint(&file, &metadata).map_err(describe)?;
        workspace.tasks.history().record_read(grant.task, &place, Some(hash));
        file.rewind().map_err(describe)?;
        // A log that keeps growing is read as far as it went when it was opened.
        let mut file = file.take(size);
        file.by_ref().take(SNIFFED_BYTES as u64).read_to_end(&mut bytes).map_err(describe)?;
        let block = match image_type(&bytes) {
            Some(_) if size > MAX_IMAGE_BYTES => {
                Err(format!("is an image of {size} bytes, and the limit is {} MiB", MAX_IMAGE_BYTES >> 20))
            }
            Some(media_type) => {
                file.read_to_end(&mut bytes).map_err(describe)?;
                if workspace.secrets.found_in(&bytes) {
                    Err("is an image that holds a secret".into())
                } else {
                    Ok(ContentBlock::image(BASE64_STANDARD.encode(&bytes), media_type))
                }
            }
            None => {
                let mut buffer = Vec::new();
                match TextReader::open(bytes.as_slice().chain(file), &workspace.secrets, &mut buffer)
                    .map_err(describe)?
                {
                    Some(reader) => {
                        self.render(self.page(reader, size, grant.numbers_lines, cancel).map_err(describe)?, size)
                    }
                    None => Err(format!("is a binary file of {size} bytes")),
                }
            }
        };
        Ok(CallToolResult::success(vec![block.map_err(|cause| format!("{place} {cause}"))?]))
    }

    fn column(&self) -> usize {
        self.column.unwrap_or(1).max(1)
    }

    fn page(
        &self,
        mut reader: TextReader,
        size: u64,
        is_numbered: bool,
        cancel: &CancellationToken,
    ) -> io::Result<FilePage> {
        let mut page = FilePage {
            first: self.offset.unwrap_or(1).max(1),
            limit: self.limit.filter(|limit| *limit > 0).unwrap_or(DEFAULT_LINES),
            to_skip: self.column() - 1,
            is_numbered,
            ..FilePage::default()
        };
        let (mut line, mut is_inside_line) = (1, false);
        while !page.is_full || size <= MAX_COUNTED_BYTES {
            if cancel.is_cancelled() {
                return Err(io::Error::other("canceled"));
            }
            let block = reader.peek()?.bytes;
            if block.is_empty() {
                page.total = Some(line - 1 + usize::from(is_inside_line));
                break;
            }
            page.is_malformed = page.is_malformed || str::from_utf8(block).is_err();
            let next_line = line + count_lines(block);
            let mut rest = block;
            while next_line >= page.first && !page.is_full && !rest.is_empty() {
                let part = first_line(rest);
                page.add(line, part);
                line += 1;
                rest = &rest[part.len()..];
            }
            line = next_line;
            is_inside_line = !block.ends_with(b"\n");
            let length = block.len();
            reader.consume(length);
        }
        Ok(page)
    }

    /// The lines asked for, with their numbers if a model reads them; then a note, if the file goes on.
    fn render(&self, page: FilePage, size: u64) -> Result<ContentBlock, String> {
        let FilePage { first, last, cut, .. } = page;
        if last == 0 && first > 1 {
            return Err(format!("has only {}", pluralize(page.total.unwrap_or(0), "line")));
        }
        if page.to_skip > 0 {
            return Err(format!("has only {} in line {first}", pluralize(self.column() - 1 - page.to_skip, "byte")));
        }
        let mut text = String::from_utf8_lossy(&page.bytes).into_owned();
        if page.is_numbered {
            text = text.split_inclusive('\n').zip(first..).map(|(line, number)| format!("{number}\t{line}")).collect();
            if text.is_empty() {
                text += "[empty file]";
            }
        }
        if cut > 0 {
            let column = self.column() + page.bytes.len();
            _ = writeln!(
                text,
                "\n[line {last} has {cut} more bytes; search it with grep, or go on with column {column}]"
            );
        }
        if page.is_full {
            let whole = page.total.map_or_else(|| format!("a file of {size} bytes"), |total| total.to_string());
            _ = write!(text, "[lines {first}-{last} of {whole}; go on with offset {}]", last + 1);
        }
        if page.is_malformed {
            if !text.ends_with('\n') {
                text.push('\n');
            }
            text += "[This file is not UTF-8. Its other bytes are shown as \u{fffd}, and it cannot be edited or overwritten.]";
        }
        Ok(ContentBlock::text(text))
    }
}

impl FilePage {
    /// Takes a line, or the next part of one that is longer than a page.
    fn add(&mut self, line: usize, part: &[u8]) {
        if line == self.first {
            let skipped = self.to_skip.min(part.len());
            self.to_skip -= skipped;
            let part = &part[skipped..];
            let kept = if self.cut > 0 { 0 } else { text::char_start(part, MAX_PAGE_BYTES - self.bytes.len()) };
            self.bytes.extend(&part[..kept]);
            self.cut += part.len() - kept;
            self.last = line;
        } else if line > self.first {
            let numbers = if self.is_numbered { (line - self.first) * LINE_NUMBER_BYTES } else { 0 };
            let size = self.bytes.len() + part.len() + numbers;
            self.is_full = self.cut > 0 || line - self.first >= self.limit || size > MAX_PAGE_BYTES;
            if !self.is_full {
                self.bytes.extend(part);
                self.last = line;
            }
        }
    }
}

/// The formats that models take, by their signatures.
fn image_type(bytes: &[u8]) -> Option<&'static str> {
    match bytes {
        [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
        [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] if text::is_binary(bytes) => Some("image/gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("image/webp"),
        _ => None,
    }
}
