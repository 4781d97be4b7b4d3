//! Git's ignore rules, as they apply in one folder. A file of rules is compiled only when a path is judged by it.

use std::{
    cell::OnceCell,
    path::{Path, PathBuf},
};

use ignore::gitignore::{Gitignore, GitignoreBuilder, gitconfig_excludes_path};

use super::cache::fingerprint;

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
        let mut files = Vec::from_iter(gitconfig_excludes_path().map(|file| (repository, file)));
        files.push((repository, repository.join(".git/info/exclude")));
        let above: Vec<&Path> =
            workspace.ancestors().skip(1).take_while(|folder| folder.starts_with(repository)).collect();
        files.extend(above.into_iter().rev().map(|folder| (folder, folder.join(".gitignore"))));
        for (folder, file) in files {
            let Ok(text) = std::fs::read(file) else { continue };
            // A repository that ignores the whole workspace, such as one of a home folder, has no say in it.
            if folder == workspace || !compile(folder, &text).matched_path_or_any_parents(workspace, true).is_ignore() {
                rules.push(folder, text);
            }
        }
        rules
    }

    pub fn push(&mut self, folder: &Path, text: Vec<u8>) {
        let key = fingerprint((self.key(), folder, &text));
        self.0.push(RuleFile { folder: folder.into(), text, key, compiled: OnceCell::new() });
    }

    pub fn pop(&mut self) {
        self.0.pop();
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

fn compile(folder: &Path, text: &[u8]) -> Gitignore {
    let mut builder = GitignoreBuilder::new(folder);
    for line in String::from_utf8_lossy(text).trim_start_matches('\u{feff}').lines() {
        // Git also passes over a pattern that it cannot read.
        _ = builder.add_line(None, line);
    }
    builder.build().unwrap_or_else(|_| Gitignore::empty())
}
