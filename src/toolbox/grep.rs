//! `grep`: lines by regular expression, with exact totals.

use std::{fmt::Write, io::Read};

use regex::Regex;
use rmcp::model::CallToolResult;
use serde::Deserialize;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::{
    Workspace, protect,
    read::MAX_FILE_BYTES,
    root::{read_within, regular_file},
    server::answer,
    text::{self, SNIFFED_BYTES},
    walk::{MAX_LIST_BYTES, Walk, listed},
};
use crate::protocol::{counted, inert_line};

const MAX_EXCERPT_BYTES: usize = 240;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Grep {
    pattern: String,
    #[serde(default)]
    path: String,
    glob: Option<String>,
    exclude: Option<String>,
    hide: Option<String>,
    limit: Option<usize>,
}

impl Grep {
    pub fn run(self, workspace: &Workspace, cancel: &CancellationToken) -> Result<CallToolResult, String> {
        let place = workspace.root.resolve(&self.path, true)?;
        let pattern = compile("pattern", &self.pattern)?;
        let hide =
            self.hide.as_deref().filter(|hide| !hide.is_empty()).map(|hide| compile("hide", hide)).transpose()?;
        let all_private = protect::is_private(&place);
        let (mut lines, mut matches, mut bytes) = (String::new(), Vec::new(), Vec::new());
        let (mut total, mut files, mut searched) = (0, 0, 0);
        let globs = [self.glob.as_deref(), self.exclude.as_deref()];
        let skipped = Walk::run(&workspace.root, &place, globs, cancel, &mut |found, skipped| {
            if all_private || found.path.iter().any(protect::is_private_name) {
                skipped.private += 1;
                return Ok(());
            }
            let file = regular_file(found.dir, found.name)?;
            bytes.clear();
            (&file.0).take(SNIFFED_BYTES as u64).read_to_end(&mut bytes)?;
            if text::is_binary(&bytes) {
                skipped.binary += 1;
                return Ok(());
            }
            if bytes.len() == SNIFFED_BYTES {
                read_within(&file, MAX_FILE_BYTES, &mut bytes)?;
            }
            // Searching the redacted text means that no pattern can probe a secret, and no excerpt can cut one.
            let (content, before) = (text::shown(&bytes, &workspace.secrets), total);
            for (line, number) in content.lines().zip(1_u64..) {
                let Some(hit) = pattern.find(line) else { continue };
                total += 1;
                if matches.len() < listed(self.limit) && lines.len() < MAX_LIST_BYTES {
                    let path = found.path.to_string_lossy();
                    let text =
                        hide.as_ref().is_none_or(|hide| !hide.is_match(line)).then(|| excerpt(line, hit.start()));
                    let shown = text.as_ref().map(|text| format!(":{text}")).unwrap_or_default();
                    _ = writeln!(lines, "{}:{number}{shown}", inert_line(&path));
                    matches.push(json!({"path": path, "line": number, "text": text}));
                }
            }
            files += usize::from(total > before);
            searched += 1;
            Ok(())
        })?;

        _ = write!(lines, "[{} in {files} of {}", counted(total, "line"), counted(searched, "file"));
        if matches.len() < total {
            _ = write!(lines, ", {} shown", matches.len());
        }
        _ = write!(lines, "{}]", skipped.note());
        let data =
            json!({"matches": matches, "total": total, "files": files, "searched": searched, "skipped": skipped});
        Ok(answer(lines, data))
    }
}

fn compile(argument: &str, pattern: &str) -> Result<Regex, String> {
    Regex::new(pattern).map_err(|error| format!("`{argument}` is not a regular expression: {error}"))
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
