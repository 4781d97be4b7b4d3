//! The files outside `.git` that Git runs or takes its settings from.

use std::{
    fs,
    io::Read,
    path::{Path, PathBuf},
};

use crate::{config::expand_home, workspace::files::root::real_path};

/// Ends a loop of includes.
const MAX_SETTINGS_FILES: usize = 32;
const MAX_SETTINGS_BYTES: u64 = 1 << 20;

/// For the work tree at `folder`: its hooks folders, what the links in them lead to, and included settings files.
/// They need not exist. Git itself is not asked, since this is needed for every write.
pub fn paths(folder: &Path) -> Vec<PathBuf> {
    let Some((git, common)) = git_folders(folder) else { return Vec::new() };
    let home = std::env::home_dir().unwrap_or_default();
    let mut settings = vec![common.join("config"), git.join("config.worktree")];
    settings.extend([home.join(".gitconfig"), home.join(".config/git/config")]);
    let settings = read_settings(settings);
    let mut hooks = vec![common.join("hooks")];
    for (key, value) in settings.iter().flat_map(|(_, text)| entries(text)) {
        if key == "core.hookspath" || key == "core.fsmonitor" {
            hooks.push(folder.join(expand_home(&value)));
        }
    }
    let mut all: Vec<_> = settings.into_iter().map(|(file, _)| file).collect();
    for hooks in hooks {
        let entries = fs::read_dir(&hooks).into_iter().flatten().flatten();
        all.extend(entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink())).map(|it| it.path()));
        all.push(hooks);
    }
    all.push(git);
    all.iter().filter(|path| path.is_absolute()).filter_map(|path| real_path(path).ok()).collect()
}

/// These settings files and those that they include, each with its text.
pub(super) fn read_settings(mut files: Vec<PathBuf>) -> Vec<(PathBuf, String)> {
    let mut settings = Vec::new();
    while let Some(file) = files.get(settings.len()).cloned() {
        let text = read(&file);
        for (key, value) in entries(&text) {
            if settings.len() < MAX_SETTINGS_FILES && (key == "include.path" || key == "includeif.path") {
                files.push(file.with_file_name("").join(expand_home(&value)));
            }
        }
        settings.push((file, text));
    }
    settings
}

/// The Git folder of the work tree at `folder`, and the one that it shares with the repository's other work trees.
pub fn git_folders(folder: &Path) -> Option<(PathBuf, PathBuf)> {
    let mut git = folder.join(".git");
    if !git.exists() {
        return None;
    }
    // A linked work tree or a submodule keeps its files elsewhere.
    if let Some(elsewhere) = read(&git).strip_prefix("gitdir:") {
        git = folder.join(elsewhere.trim());
    }
    let common = git.join(read(&git.join("commondir")).trim());
    Some((git, common))
}

/// Empty unless it is a regular file: opening a pipe would block.
pub fn read(file: &Path) -> String {
    let mut bytes = Vec::new();
    if file.is_file() {
        _ = fs::File::open(file).and_then(|file| file.take(MAX_SETTINGS_BYTES).read_to_end(&mut bytes));
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

/// Each `section.key` in lower case, with its value.
pub(super) fn entries(text: &str) -> Vec<(String, String)> {
    let (mut section, mut entries) = ("", Vec::new());
    for mut line in text.trim_start_matches('\u{feff}').lines().map(str::trim) {
        if let Some((header, rest)) = line.strip_prefix('[').and_then(|line| line.rsplit_once(']')) {
            (section, line) = (header.split_whitespace().next().unwrap_or_default(), rest);
        }
        let Some((key, value)) = line.split_once('=') else { continue };
        let value = match value.trim().strip_prefix('"') {
            Some(quoted) => quoted.split('"').next(),
            None => value.split(['#', ';']).next().map(str::trim),
        };
        if let Some(value) = value.filter(|value| !value.is_empty()) {
            entries.push((format!("{section}.{}", key.trim()).to_lowercase(), value.into()));
        }
    }
    entries
}
