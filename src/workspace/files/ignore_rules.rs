//! Git's ignore rules, as they apply in one folder. A file of rules is compiled only when a path is judged by it.

use std::{
    cell::OnceCell,
    path::{Path, PathBuf},
};

use cap_std::fs::Dir;
use ignore::gitignore::{Gitignore, GitignoreBuilder, gitconfig_excludes_path};

use super::{
    fingerprint,
    root::{read_within, regular_file},
};

const MAX_FILE_BYTES: u64 = 4 << 20;

/// Weakest first.
#[derive(Default)]
pub struct IgnoreRules(Vec<RuleFile>);

struct RuleFile {
    folder: PathBuf,
    text: Vec<u8>,
    /// Stands for this file and the weaker ones.
    key: u64,
    compiled: OnceCell<Gitignore>,
}

impl IgnoreRules {
    /// The rules that do not come from the workspace's own `.gitignore` files.
    pub fn outside(workspace: &Path) -> Self {
        let mut rules = Self::default();
        // Running any Python test leaves these, also in a folder that has no rules.
        rules.push(workspace, b"__pycache__/".into());
        let Some(repository) = workspace.ancestors().find(|folder| folder.join(".git").exists()) else { return rules };
        // A file may be a link, as to a folder of dotfiles.
        let read = |file: &Path| read_rule_file_at(&file.canonicalize().ok()?);
        rules.inherit(repository, workspace, gitconfig_excludes_path(), read);
        rules
    }

    /// Adds the rules of `user_file`, of the repository at `top`, and of its folders above `start`. A file is skipped
    /// if it ignores all of `start`, as one in a home folder's repository may.
    pub fn inherit(
        &mut self,
        top: &Path,
        start: &Path,
        user_file: Option<PathBuf>,
        read: fn(&Path) -> Option<Vec<u8>>,
    ) {
        let above = start.ancestors().skip(1).take_while(|folder| folder.starts_with(top));
        let mut files: Vec<_> = above.map(|folder| (folder, folder.join(".gitignore"))).collect();
        files.push((top, top.join(".git/info/exclude")));
        files.extend(user_file.map(|file| (top, file)));
        for (folder, file) in files.into_iter().rev() {
            let Some(text) = read(&file) else { continue };
            if folder == start || !compile(folder, &text).matched_path_or_any_parents(start, true).is_ignore() {
                self.push(folder, text);
            }
        }
    }

    pub fn push(&mut self, folder: &Path, text: Vec<u8>) {
        let key = fingerprint((self.key(), folder, &text));
        self.0.push(RuleFile { folder: folder.into(), text, key, compiled: OnceCell::new() });
    }

    pub fn file_count(&self) -> usize {
        self.0.len()
    }

    /// Goes back to the rules that there were at an earlier [`Self::file_count`].
    pub fn truncate(&mut self, file_count: usize) {
        self.0.truncate(file_count);
    }

    /// Changes when the rules do.
    pub fn key(&self) -> u64 {
        self.0.last().map_or(0, |file| file.key)
    }

    pub fn ignores(&self, path: &Path, is_folder: bool) -> bool {
        let files = self.0.iter().rev().map(|file| file.compiled.get_or_init(|| compile(&file.folder, &file.text)));
        let rule = files.map(|rules| rules.matched(path, is_folder)).find(|rule| !rule.is_none());
        rule.is_some_and(|rule| rule.is_ignore())
    }
}

/// `None` unless it is a regular file of a sensible size.
pub fn read_rule_file(dir: &Dir, name: &str) -> Option<Vec<u8>> {
    read_within(&regular_file(dir, name.as_ref()).ok()?, MAX_FILE_BYTES).ok()?
}

/// Like [`read_rule_file`], for a file whose folder is not open.
pub fn read_rule_file_at(path: &Path) -> Option<Vec<u8>> {
    let dir = Dir::open_ambient_dir(path.parent()?, cap_std::ambient_authority()).ok()?;
    read_rule_file(&dir, path.file_name()?.to_str()?)
}

fn compile(folder: &Path, text: &[u8]) -> Gitignore {
    let mut builder = GitignoreBuilder::new(folder);
    for line in String::from_utf8_lossy(text).trim_start_matches('\u{feff}').lines() {
        // Git also passes over a pattern that it cannot read.
        _ = builder.add_line(None, line);
    }
    builder.build().unwrap_or_else(|_| Gitignore::empty())
}

#[cfg(test)]
mod tests {
    use std::{fs, process::Command};

    use super::*;

    #[test]
    fn an_exclude_file_that_is_too_large_or_a_pipe_is_skipped() {
        let folder = tempfile::tempdir().unwrap();
        let (root, exclude) = (folder.path(), folder.path().join(".git/info/exclude"));
        let is_ignored = || IgnoreRules::outside(root).ignores(&root.join("made-up"), false);
        fs::create_dir_all(root.join(".git/info")).unwrap();
        fs::write(&exclude, "made-up\n").unwrap();
        assert!(is_ignored());
        fs::write(&exclude, format!("made-up\n{}", "#".repeat(MAX_FILE_BYTES as usize))).unwrap();
        assert!(!is_ignored());
        fs::remove_file(&exclude).unwrap();
        assert!(Command::new("mkfifo").arg(&exclude).status().unwrap().success());
        assert!(!is_ignored());
    }
}
