//! Finds the credentials in a repository's settings, such as a token in a remote's URL or the header that CI leaves.

use std::{
    fs,
    path::{Path, PathBuf},
};

use url::Url;

use super::git_hooks::{entries, git_folders, read, read_settings};
use crate::{
    secrets::{Secrets, is_secret_name},
    workspace::files::children,
};

/// A shorter user name in a URL is taken to be a name, and not a token.
const MIN_TOKEN_BYTES: usize = 20;
/// How many folders deep a submodule's Git folder is looked for.
const MAX_MODULE_DEPTH: usize = 8;

/// Registers the credentials in the settings and the reflog of a Git folder, its work trees and its submodules. Returns
/// each file that holds a known secret, with its redacted text.
pub fn register(git_folder: &Path, secrets: &Secrets) -> Vec<(PathBuf, String)> {
    let mut redacted = Vec::new();
    for folder in folders_in(git_folder) {
        for (file, text) in read_settings(["config", "config.worktree"].map(|name| folder.join(name)).into()) {
            register_in(&text, secrets);
            if secrets.found_in(text.as_bytes()) {
                redacted.push((file, secrets.redact_owned(text)));
            }
        }
        // The reflog has the arguments of each `git pull`, which may include a URL.
        let log = folder.join("logs/HEAD");
        if log.is_file() {
            register_urls(&fs::read(log).unwrap_or_default(), secrets);
        }
    }
    redacted
}

/// Registers the credentials in every reflog, which takes longer than [`register`]. Returns each log that holds a known
/// secret, with its redacted text.
pub fn register_logs(git_folder: &Path, secrets: &Secrets) -> Vec<(PathBuf, String)> {
    let mut redacted = Vec::new();
    for folder in folders_in(git_folder) {
        let entries = ignore::WalkBuilder::new(folder.join("logs")).standard_filters(false).build().flatten();
        for file in entries.filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file())) {
            let log = fs::read(file.path()).unwrap_or_default();
            register_urls(&log, secrets);
            if secrets.found_in(&log) {
                redacted.push((file.into_path(), secrets.redact_owned(String::from_utf8_lossy(&log).into())));
            }
        }
    }
    redacted
}

/// As [`register`], for the repository whose work tree is at `folder`, and for its list of submodules.
pub fn register_work_tree(folder: &Path, secrets: &Secrets) {
    if let Some((_, common)) = git_folders(folder) {
        register(&common, secrets);
        register_urls(read(&folder.join(".gitmodules")).as_bytes(), secrets);
    }
}

/// The Git folder itself, and those of its linked work trees and its submodules.
pub fn folders_in(git_folder: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    if git_folder.join("HEAD").is_file() {
        find_folders(git_folder, MAX_MODULE_DEPTH, &mut found);
    }
    found
}

fn find_folders(folder: &Path, depth: usize, found: &mut Vec<PathBuf>) {
    // A submodule's name may have slashes, so there may be plain folders on the way to it.
    let mut below = vec![folder.to_owned()];
    if folder.join("HEAD").is_file() {
        found.push(folder.to_owned());
        below = vec![folder.join("modules"), folder.join("worktrees")];
    }
    if depth > 0 {
        for child in below.iter().flat_map(|folder| children(folder)).filter(|child| child.is_dir()) {
            find_folders(&child, depth - 1, found);
        }
    }
}

pub fn register_urls(text: &[u8], secrets: &Secrets) {
    for start in memchr::memmem::find_iter(text, b"http") {
        let word = text[start..].split(|byte| byte.is_ascii_whitespace() || *byte == b'"').next().unwrap_or_default();
        let word = String::from_utf8_lossy(word);
        let Ok(url) = Url::parse(&word) else { continue };
        secrets.register_credentials_in(&word);
        // Azure DevOps puts the organisation's name there, and again in the path.
        if url.username().len() >= MIN_TOKEN_BYTES && !url.path().contains(url.username()) {
            secrets.register(url.username());
        }
    }
}

fn register_in(settings: &str, secrets: &Secrets) {
    // A URL may also be in a section's header, as in `[url "https://token@host/"]`.
    register_urls(settings.as_bytes(), secrets);
    for (key, value) in entries(settings) {
        let key = key.rsplit('.').next().unwrap_or_default();
        match value.split_once(':') {
            Some((name, header)) if key == "extraheader" && is_secret_name(name) => {
                secrets.register(header.split_whitespace().next_back().unwrap_or_default())
            }
            _ if key == "smtppass" => secrets.register(&value),
            _ => secrets.register_setting(key, &value),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tokens_are_found_in_urls_headers_and_settings_and_names_are_not() {
        let settings = r#"
            [remote "origin"]
                url = https://me:made-up-1-abcdef@example.invalid/a.git
                pushurl=https://made-up-2-abcdefghijklmnop@example.invalid/a.git
            [url "https://made-up-3-abcdefghijklmnop:x-oauth-basic@example.invalid/"]
                insteadOf = https://a-long-organisation-name@example.invalid/a-long-organisation-name/
            [http "https://example.invalid/"]
                extraheader = AUTHORIZATION: basic made-up-4-abcdef
            [github]
                token = made-up-5-abcdef
            [sendemail]
                smtpPass = made-up-6-abcdef
            [credential]
                helper = "!f() { echo password=made-up-7-abcdef; }; f"
            [user]
                signingkey = 0123456789ABCDEF"#;
        let secrets = Secrets::default();
        register_in(settings, &secrets);
        let redacted = secrets.redact(settings);
        assert!(!redacted.contains("made-up"), "{redacted}");
        assert!(redacted.contains("a-long-organisation-name@") && redacted.contains("0123456789ABCDEF"), "{redacted}");
    }
}
