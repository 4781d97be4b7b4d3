//! Decides whether a command that runs unasked, being read-only or in a private copy, may have a repository's history.

use std::path::Path;

use super::{GitRunner, Repository, read_paths};
use crate::shell::{CommandLine, SimpleCommand};

const EVERY_PATH: &str = r#"
git ls-files -z > "$1/paths"
git log --all --reflog --root -m --format= --name-only --no-renames --no-show-signature -z >> "$1/paths"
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

/// Whether any commit has a hidden file. A history that cannot be listed in time counts as having one.
pub fn may_hold_hidden_files(
    runner: &GitRunner,
    repository: &Repository,
    is_hidden: &mut dyn FnMut(&Path) -> bool,
) -> bool {
    let Some(folder) = runner.query(repository, EVERY_PATH) else { return true };
    let Some(mut paths) = read_paths(repository, &folder, "paths") else { return true };
    paths.sort_unstable();
    paths.dedup();
    paths.iter().any(|path| is_hidden(path))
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
