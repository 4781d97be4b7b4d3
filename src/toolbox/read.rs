//! `list_dir` and `read_file`.

use std::fmt::Write;

use base64::prelude::*;
use rmcp::model::{CallToolResult, ContentBlock};
use serde::Deserialize;
use serde_json::json;

use super::{
    Grant, Workspace, change::fingerprint, protect, root::read_within, server::answer, text, tools::Access, walk,
};
use crate::protocol::{counted, inert_line};

/// The largest file that is read or searched.
pub const MAX_FILE_BYTES: u64 = 256 << 20;
const MAX_ENTRIES: usize = 1000;
const DEFAULT_LINES: usize = 2000;
const MAX_PAGE_BYTES: usize = 2 << 20;
/// The most that model providers take.
const MAX_IMAGE_BYTES: usize = 5 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ListDir {
    #[serde(default)]
    path: String,
}

impl ListDir {
    pub fn run(self, workspace: &Workspace) -> Result<CallToolResult, String> {
        let root = &workspace.root;
        let place = root.resolve(&self.path, true)?;
        let all = root.folder(&place.path).and_then(|dir| walk::entries(root, &dir, &root.path.join(&place.path)));
        let all = all.map_err(|error| place.blame(error))?;
        let (mut lines, mut entries) = (String::new(), Vec::new());
        for (name, kind) in all.iter().take(MAX_ENTRIES) {
            let (kind, sign) = match kind {
                _ if kind.is_file() => ("file", ""),
                _ if kind.is_dir() => ("folder", "/"),
                _ if kind.is_symlink() => ("link", " (link)"),
                _ => ("special", " (special)"),
            };
            let name = name.to_string_lossy();
            _ = writeln!(lines, "{}{sign}", inert_line(&name));
            entries.push(json!({"name": name, "kind": kind}));
        }
        match all.len() {
            0 => lines += "[empty folder]",
            total if total > MAX_ENTRIES => {
                _ = write!(lines, "[first {MAX_ENTRIES} of {total} entries; find others with glob]");
            }
            _ => {}
        }
        Ok(answer(lines, json!({"entries": entries, "total": all.len()})))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ReadFile {
    path: String,
    offset: Option<usize>,
    limit: Option<usize>,
}

impl ReadFile {
    pub fn run(self, workspace: &Workspace, grant: &Grant) -> Result<CallToolResult, String> {
        let root = &workspace.root;
        let place = root.resolve(&self.path, true)?;
        protect::enforce(root, &place, Access::Read, grant.by_person)?;
        let mut bytes = Vec::new();
        let read = root.file(&place).and_then(|file| read_within(&file, MAX_FILE_BYTES, &mut bytes).map(|()| file.1));
        let metadata = read.map_err(|error| place.blame(error))?;
        workspace.tasks.saw(grant.task, &place, Some(fingerprint(Some(&bytes), &metadata)));
        let size = bytes.len();
        let block = match image_type(&bytes) {
            Some(_) if size > MAX_IMAGE_BYTES => {
                Err(format!("is an image of {size} bytes, and the limit is {} MiB", MAX_IMAGE_BYTES >> 20))
            }
            Some(_) if workspace.secrets.found_in(&bytes) => Err("is an image that holds a secret".into()),
            Some(media_type) => Ok(ContentBlock::image(BASE64_STANDARD.encode(&bytes), media_type)),
            None if text::is_binary(&bytes) => Err(format!("is a binary file of {size} bytes")),
            None => self.page(&text::shown(&bytes, &workspace.secrets)).map(ContentBlock::text),
        };
        Ok(CallToolResult::success(vec![block.map_err(|cause| format!("{place} {cause}"))?]))
    }

    /// The lines asked for, as they are; then a note, if the file goes on.
    fn page(&self, text: &str) -> Result<String, String> {
        let skipped = self.offset.unwrap_or(1).saturating_sub(1);
        let limit = self.limit.filter(|limit| *limit > 0).unwrap_or(DEFAULT_LINES);
        let total = text.lines().count();
        if skipped > 0 && skipped >= total {
            return Err(format!("has only {}", counted(total, "line")));
        }
        let (mut page, mut last) = (String::new(), skipped);
        for line in text.split_inclusive('\n').skip(skipped).take(limit) {
            if !page.is_empty() && page.len() + line.len() > MAX_PAGE_BYTES {
                break;
            }
            let (kept, cut) = line.split_at(line.floor_char_boundary(MAX_PAGE_BYTES));
            page += kept;
            last += 1;
            if !cut.is_empty() {
                _ = writeln!(page, "\n[line {last} has {} more bytes; search it with grep]", cut.len());
            }
        }
        if last < total {
            _ = write!(page, "[lines {}-{last} of {total}; go on with offset {}]", skipped + 1, last + 1);
        }
        Ok(page)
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
