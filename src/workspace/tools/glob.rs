//! `glob`: files by name, with exact totals by extension.

use std::{cmp::Reverse, collections::BTreeMap, fmt::Write, path::Path};

use serde::Deserialize;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::walk::{FileWalk, MAX_LIST_BYTES, result_limit};
use crate::{
    protocol::{escape_control_line, pluralize},
    workspace::{ToolOutcome, Workspace, protection::filter::PathFilter, server::structured_result},
};

/// How many extensions are listed, most files first.
const MAX_KINDS: usize = 100;
const MAX_EXTENSION_BYTES: usize = 16;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GlobRequest {
    pattern: String,
    #[serde(default)]
    path: String,
    exclude: Option<String>,
    limit: Option<usize>,
}

impl GlobRequest {
    pub fn run(self, workspace: &Workspace, filter: PathFilter, cancel: &CancellationToken) -> ToolOutcome {
        let place = workspace.root.resolve(&self.path, true)?;
        let (mut lines, mut files) = (String::new(), Vec::new());
        let mut kinds = BTreeMap::<String, (usize, u64)>::new();
        let globs = [Some(self.pattern.as_str()), self.exclude.as_deref()];
        let skipped = FileWalk::run(&workspace.root, &place, globs, filter, cancel, &mut |found, _| {
            let size = found.dir.symlink_metadata(found.name)?.len();
            let path = found.path.to_string_lossy();
            let (count, bytes) = kinds.entry(extension(&workspace.secrets.redact(&path))).or_default();
            *count += 1;
            *bytes = bytes.saturating_add(size);
            if files.len() < result_limit(self.limit) && lines.len() < MAX_LIST_BYTES {
                _ = writeln!(lines, "{}", escape_control_line(&path));
                files.push(path.into_owned());
            }
            Ok(())
        })?;

        let mut kinds: Vec<_> = kinds.into_iter().collect();
        kinds.sort_by_key(|(_, (count, _))| Reverse(*count));
        let total: usize = kinds.iter().map(|(_, (count, _))| count).sum();
        let bytes = kinds.iter().fold(0_u64, |sum, (_, (_, bytes))| sum.saturating_add(*bytes));
        let total_kinds = kinds.len();
        kinds.truncate(MAX_KINDS);
        _ = write!(lines, "[{}", pluralize(total, "file"));
        if files.len() < total {
            let name = |kind: &str| if kind.is_empty() { "no extension".into() } else { format!(".{kind}") };
            let counts: Vec<_> = kinds.iter().map(|(kind, (count, _))| format!("{} {count}", name(kind))).collect();
            let others = if total_kinds > MAX_KINDS { " and others" } else { "" };
            _ = write!(lines, " ({}{others}), {} shown", counts.join(", "), files.len());
        }
        _ = write!(lines, "{}]", skipped.note());
        let kinds =
            kinds.iter().map(|(kind, (count, bytes))| json!({"extension": kind, "files": count, "bytes": bytes}));
        let data = json!({
            "files": files, "total": total, "bytes": bytes,
            "kinds": kinds.collect::<Vec<_>>(), "total_kinds": total_kinds, "skipped": skipped,
        });
        Ok(structured_result(lines, data))
    }
}

/// In lower case. What follows a dot is an extension only if it is a short word.
fn extension(path: &str) -> String {
    let is_word = |word: &&str| word.len() <= MAX_EXTENSION_BYTES && word.chars().all(char::is_alphanumeric);
    Path::new(path).extension().and_then(|word| word.to_str()).filter(is_word).unwrap_or_default().to_lowercase()
}
