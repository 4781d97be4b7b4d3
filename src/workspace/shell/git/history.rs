//! Decides what a command that runs unasked, being read-only or in a private copy, may read of a repository's history.

use std::{collections::HashSet, ffi::OsStr, fs, os::unix::ffi::OsStrExt, path::Path};

use super::{GitRunner, Repository};
use crate::shell::{CommandLine, SimpleCommand};

const EVERY_FILE: &str = r#"
git ls-files --stage -z > "$1/index"
if git rev-parse -q --verify HEAD >&2; then git ls-tree -r -z HEAD; fi > "$1/head"
git log --all --reflog --root -m --format= --raw --no-abbrev --no-renames --no-show-signature -z > "$1/history"
"#;

/// Options with which none of the commands below prints the content of a committed file.
#[rustfmt::skip]
const SUMMARY_OPTIONS: &[&str] = &[
    "--", "-s", "-b", "-sb", "-a", "-r", "-n", "-z", "-w", "-uno", "-uall", "--short", "--branch", "--porcelain",
    "--untracked-files", "--ignored", "--oneline", "--graph", "--decorate", "--all", "--format", "--pretty", "--date",
    "--since", "--until", "--author", "--grep", "--max-count", "--reverse", "--no-merges", "--stat", "--shortstat",
    "--numstat", "--name-only", "--name-status", "--no-color", "--show-current", "--show-toplevel", "--abbrev-ref",
    "--list", "--others", "--exclude-standard", "--tags",
];
const SUMMARY_COMMANDS: [&str; 7] = ["status", "log", "branch", "tag", "ls-files", "rev-parse", "describe"];

pub struct ReadableBlobs {
    pub ids: HashSet<String>,
    /// A hidden file may once have had another name, so then `ids` has only the current versions of the other files.
    pub has_hidden_files: bool,
}

/// A blob that is in no commit and not in the index has no known name, so it is never readable. `None` if the history
/// cannot be listed in time.
pub fn readable_blobs(
    runner: &GitRunner,
    repository: &Repository,
    is_hidden: &mut dyn FnMut(&Path) -> bool,
) -> Option<ReadableBlobs> {
    let folder = runner.query(repository, EVERY_FILE)?;
    let [index, head, history] = ["index", "head", "history"].map(|name| fs::read(folder.path().join(name)).ok());
    let (index, head, history) = (index?, head?, history?);
    let (index, head, history) = (parse_files(&index, b'\t'), parse_files(&head, b'\t'), parse_files(&history, 0));
    let mut hidden_paths: HashSet<&[u8]> = index.iter().chain(&history).map(|file| file.path).collect();
    hidden_paths.retain(|path| is_hidden(&repository.work_tree.join(OsStr::from_bytes(path))));
    let is_open = |file: &&FileVersion| !hidden_paths.contains(file.path);
    let hidden_ids: HashSet<&str> = index.iter().chain(&history).filter(|it| !is_open(it)).map(|it| it.id).collect();

    let committed = if hidden_paths.is_empty() { &history } else { &head };
    let committed = committed.iter().filter(|file| !hidden_ids.contains(file.id));
    let ids = index.iter().chain(committed).filter(is_open).map(|file| file.id.to_owned()).collect();
    Some(ReadableBlobs { ids, has_hidden_files: !hidden_paths.is_empty() })
}

struct FileVersion<'a> {
    id: &'a str,
    path: &'a [u8],
}

/// Each entry has some fields, `separator`, a path and a NUL. The last id among the fields is the file's.
fn parse_files(mut list: &[u8], separator: u8) -> Vec<FileVersion<'_>> {
    let mut files = Vec::new();
    while let Some(start) = memchr::memchr(separator, list)
        && let Some(length) = memchr::memchr(0, &list[start + 1..])
    {
        let mut fields = str::from_utf8(&list[..start]).unwrap_or_default().split(' ');
        let id = fields.rfind(|field| field.len() >= 40).unwrap_or_default();
        files.push(FileVersion { id, path: &list[start + 1..][..length] });
        list = &list[start + length + 2..];
    }
    files
}

/// Whether the line can show only names, messages and the uncommitted changes of files that are not hidden.
pub fn only_summarizes(source: &str, may_compare_with_head: bool, repository: &Repository) -> bool {
    let line = CommandLine::parse(source);
    let is_safe = |command| is_summary(command, may_compare_with_head, &repository.work_tree);
    line.hazard.is_none() && !source.contains('<') && line.commands.iter().all(is_safe)
}

fn is_summary(command: &SimpleCommand, may_compare_with_head: bool, work_tree: &Path) -> bool {
    if command.words.iter().any(|word| word.is_computed) {
        return false;
    }
    let words: Vec<&str> = command.words.iter().map(|word| word.text.as_str()).collect();
    let is_count = |word: &str| word.trim_start_matches(['-', 'n']).chars().all(|c| c.is_ascii_digit());
    let is_option = |word: &str| {
        word.starts_with('-') && (is_count(word) || SUMMARY_OPTIONS.contains(&word.split('=').next().unwrap_or(word)))
    };
    match words.as_slice() {
        ["echo", ..] | ["wc", "-l"] => true,
        ["head" | "tail", rest @ ..] => rest.iter().all(|word| is_count(word)),
        ["git", "--no-pager", "diff", rest @ ..] | ["git", "diff", rest @ ..] => {
            let separator = rest.iter().position(|word| *word == "--");
            rest[..separator.unwrap_or(rest.len())].iter().all(|word| match *word {
                "HEAD" | "--cached" | "--staged" => may_compare_with_head,
                _ if word.starts_with('-') => is_option(word),
                // Without `--`, Git refuses a word that names both a file and a revision.
                _ => separator.is_none() && is_plain_path(word) && work_tree.join(word).exists(),
            }) && rest.iter().all(|word| !word.starts_with('/') && !word.contains(".."))
        }
        ["git", "--no-pager", name, rest @ ..] | ["git", name, rest @ ..] => {
            SUMMARY_COMMANDS.contains(name) && rest.iter().all(|word| !word.starts_with('-') || is_option(word))
        }
        _ => false,
    }
}

fn is_plain_path(word: &str) -> bool {
    !word.contains([':', '^', '~', '@'])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_lines_that_print_no_committed_content_are_summaries() {
        let work_tree = std::path::PathBuf::from(env!("CARGO_MANIFEST_DIR"));
        let repository = Repository { git_dir: work_tree.clone(), common: work_tree.clone(), work_tree };
        let safe = ["git status -sb && git diff src | head -n 20", "git log --oneline -5 main", "git diff HEAD -- a"];
        for line in safe {
            assert!(only_summarizes(line, true, &repository), "{line}");
        }
        assert!(!only_summarizes("git diff --cached", false, &repository));
        let revealing = [
            "git show HEAD:a",
            "git log -p",
            "git log -L1,2:a",
            "git log -Sx",
            "git log *",
            "git status -v",
            "git diff HEAD~1",
            "git diff src --",
            "git -c a=b status",
            "git status; python3 a.py",
            "git status; head .git/lfs/a",
            "./git status",
        ];
        for line in revealing {
            assert!(!only_summarizes(line, true, &repository), "{line}");
        }
    }
}
