//! What to try next, when a call names a path or a text that is not there.
//!
//! A hint shows names and lines that the call did not ask for, so it has only those that its caller could read unasked.

use std::{fmt::Write, io, path::Path};

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::{
    SearchRules, Workspace,
    files::root::{ResolvedPath, fold_case},
    protection::filter::PathFilter,
    tools::walk::{self, FileWalk},
};
use crate::{
    config::{RuleInput, RuleMatcher, WORKSPACE},
    protocol::{Action, escape_control_line, truncate},
};

const MAX_NEAR_PATHS: usize = 3;
const MAX_LISTED_ENTRIES: usize = 30;
const MAX_SEARCHED_FILES: usize = 5000;
const MIN_NAME_SIMILARITY: f64 = 0.75;
const MIN_LINE_SIMILARITY: f64 = 0.6;
const MAX_COMPARED_LINES: usize = 50_000;
const MAX_SHOWN_LINES: usize = 12;
const MAX_LINE_BYTES: usize = 300;

/// The gate gives this to a caller that has `read_file`.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct HintGrant {
    /// The caller has `list_dir` too.
    pub may_list: bool,
    pub rules: SearchRules,
}

/// Decides which paths a hint may tell about.
struct HintFilter<'a> {
    matchers: Vec<RuleMatcher>,
    lineage: Vec<&'a str>,
    workspace: &'a Path,
}

impl<'a> HintFilter<'a> {
    fn new(grant: &'a HintGrant, workspace: &'a Path) -> Self {
        let matchers = grant.rules.rules.iter().filter_map(|rule| RuleMatcher::new(rule.clone()).ok()).collect();
        Self { matchers, lineage: grant.rules.lineage.iter().map(String::as_str).collect(), workspace }
    }

    /// Whether each of these tools would run on the path without asking.
    fn allows(&self, tools: &[&str], path: &Path) -> bool {
        let arguments = json!({"path": path.to_string_lossy()});
        tools.iter().all(|tool| {
            let tool = format!("{WORKSPACE}__{tool}");
            let call =
                RuleInput { tool: &tool, lineage: &self.lineage, arguments: &arguments, workspace: self.workspace };
            let matching = self.matchers.iter().filter(|matcher| matcher.matches(&call));
            let actions: Vec<Action> = matching.map(|matcher| matcher.rule.action).collect();
            !actions.contains(&Action::Deny) && actions.first() != Some(&Action::Ask)
        })
    }

    fn allows_name(&self, path: &Path) -> bool {
        let tools = ["read_file", "list_dir", "glob"];
        let mut paths = path.ancestors().filter(|path| !path.as_os_str().is_empty());
        paths.all(|path| self.allows(&tools, path))
    }
}

impl Workspace {
    /// The same server, whose errors have the hints that this grant allows.
    pub fn with_hints(self, grant: Option<Box<HintGrant>>) -> Self {
        Self { hints: grant.map(Into::into), ..self }
    }

    /// Adds to the error of a call what to try next, if its path leads nowhere.
    pub(super) fn with_path_hint(&self, tool: &str, arguments: &Value, error: String) -> String {
        let given = match tool {
            "move_file" => arguments["from"].as_str(),
            "list_dir" | "read_file" | "glob" | "grep" | "edit_file" | "delete_file" => arguments["path"].as_str(),
            _ => None,
        };
        match given.and_then(|given| self.path_hint(given)) {
            Some(hint) => format!("{error}. {hint}"),
            None => error,
        }
    }

    fn path_hint(&self, given: &str) -> Option<String> {
        let wanted = match self.root.resolve(given, true) {
            Ok(place) => {
                let found = self.root.folder(place.parent()).and_then(|dir| dir.symlink_metadata(place.name()));
                if !found.is_err_and(|error| error.kind() == io::ErrorKind::NotFound) {
                    return None;
                }
                place.path
            }
            // Of a path outside the workspace, only the last name is a guide.
            Err(_) if Path::new(given).is_absolute() && !self.root.is_state(Path::new(given)) => {
                Path::new(given).file_name()?.into()
            }
            Err(_) => return None,
        };
        let general = "Find the right path with glob or list_dir.";
        let Some(grant) = &self.hints else { return Some(general.into()) };
        let filter = HintFilter::new(grant, &self.root.path);
        let (folder, dir) = wanted.ancestors().skip(1).find_map(|path| Some((path, self.root.folder(path).ok()?)))?;
        let mut entries = walk::entries(&self.root, &dir, &self.root.path.join(folder)).unwrap_or_default();
        entries.truncate(MAX_SEARCHED_FILES);

        let name = fold_case(wanted.file_name()?);
        let mut near: Vec<_> = entries.iter().map(|(entry, _)| folder.join(entry)).collect();
        near.extend(self.files_named(&name));
        let mut near: Vec<_> = near.into_iter().map(|path| (similarity(&name, &path), path)).collect();
        near.retain(|(score, path)| *score >= MIN_NAME_SIMILARITY && filter.allows_name(path));
        near.sort_by(|one, other| other.0.total_cmp(&one.0));
        let quoted = near.iter().map(|(_, path)| format!("`{}`", escape_control_line(&path.to_string_lossy())));
        let mut names: Vec<_> = quoted.unique().take(MAX_NEAR_PATHS).collect();
        if !names.is_empty() {
            return Some(format!("Did you mean {}?", names.join(" or ")));
        }

        let folder_key = if folder.as_os_str().is_empty() { Path::new(".") } else { folder };
        if !grant.may_list || !filter.allows(&["list_dir"], folder_key) {
            return Some(general.into());
        }
        let mut visible = entries.iter().filter(|(entry, _)| filter.allows_name(&folder.join(entry)));
        for (entry, kind) in visible.by_ref().take(MAX_LISTED_ENTRIES) {
            let name = escape_control_line(&folder.join(entry).to_string_lossy());
            names.push(if kind.is_dir() { name + "/" } else { name });
        }
        if visible.next().is_some() {
            names.push("and more".into());
        }
        Some(if names.is_empty() { general.into() } else { format!("These exist: {}. {general}", names.join(", ")) })
    }

    /// Files with this name in any letter case, among the first few thousand that Git does not ignore.
    fn files_named(&self, name: &str) -> Vec<std::path::PathBuf> {
        let (mut found, mut seen, enough) = (Vec::new(), 0, CancellationToken::new());
        let Ok(top) = self.root.resolve(".", true) else { return found };
        // The walk reports an error when it is stopped, and what it has found by then still counts.
        _ = FileWalk::run(&self.root, &top, [None, None], PathFilter::default(), &enough, &mut |file, _| {
            if fold_case(file.name) == name {
                found.push(file.path.to_owned());
            }
            seen += 1;
            if seen == MAX_SEARCHED_FILES {
                enough.cancel();
            }
            Ok(())
        });
        found
    }

    /// The lines of `text` that are most like `wanted`, for an edit that matched nothing. Secrets must be redacted.
    pub(super) fn nearest_lines(&self, place: &ResolvedPath, text: &str, wanted: &str) -> Option<String> {
        if !HintFilter::new(self.hints.as_ref()?, &self.root.path).allows(&["read_file"], &place.path) {
            return None;
        }
        let wanted: Vec<&str> = wanted.lines().take(MAX_SHOWN_LINES).map(comparable).collect();
        let (offset, longest) = wanted.iter().enumerate().max_by_key(|(_, line)| line.len())?;
        let lines: Vec<&str> = text.lines().take(MAX_COMPARED_LINES).collect();
        let mut best: Option<(f64, usize)> = None;
        for (index, line) in lines.iter().enumerate() {
            let score = strsim::sorensen_dice(longest, comparable(line));
            if longest.is_empty() || score < MIN_LINE_SIMILARITY {
                continue;
            }
            // Among lines that are alike, the one with the right neighbours wins.
            let start = index.saturating_sub(offset);
            let same = wanted.iter().zip(&lines[start..]).filter(|(one, other)| **one == comparable(other)).count();
            if best.is_none_or(|(most, _)| score + same as f64 > most) {
                best = Some((score + same as f64, start));
            }
        }
        let (_, start) = best?;
        let mut shown = format!("The nearest text starts at line {}:", start + 1);
        for line in lines[start..].iter().take(wanted.len()) {
            _ = write!(shown, "\n{}", truncate(line, MAX_LINE_BYTES));
        }
        Some(shown)
    }
}

fn comparable(line: &str) -> &str {
    truncate(line.trim(), MAX_LINE_BYTES)
}

/// From 0 to 1. `name` is in lower case. A name that differs only in its extension is near.
fn similarity(name: &str, path: &Path) -> f64 {
    let other = fold_case(path.file_name().unwrap_or_default());
    let score = strsim::normalized_damerau_levenshtein(name, &other);
    if Path::new(name).file_stem() == Path::new(&other).file_stem() { score.max(MIN_NAME_SIMILARITY) } else { score }
}
