//! Finds the credentials in a repository's settings, such as a token in a remote's URL or the header that CI leaves.

use std::path::{Path, PathBuf};

use url::Url;

use super::git_hooks::{entries, read};
use crate::{
    secrets::{Secrets, is_secret_name},
    workspace::files::children,
};

/// A shorter user name in a URL is taken to be a name, and not a token.
const MIN_TOKEN_BYTES: usize = 20;
/// How many folders deep a submodule's Git folder is looked for.
const MAX_MODULE_DEPTH: usize = 8;

/// Registers the credentials in the settings of a Git folder and its submodules. Returns each file that holds a known
/// secret, with its redacted text.
pub fn register(git_folder: &Path, secrets: &Secrets) -> Vec<(PathBuf, String)> {
    let mut files = Vec::new();
    if git_folder.join("HEAD").is_file() {
        find_settings(git_folder, MAX_MODULE_DEPTH, &mut files);
    }
    let mut redacted = Vec::new();
    for file in files {
        let text = read(&file);
        register_in(&text, secrets);
        if secrets.found_in(text.as_bytes()) {
            redacted.push((file, secrets.redact_owned(text)));
        }
    }
    redacted
}

fn find_settings(folder: &Path, depth: usize, found: &mut Vec<PathBuf>) {
    let is_git_folder = folder.join("HEAD").is_file();
    if is_git_folder {
        found.extend(["config", "config.worktree"].map(|name| folder.join(name)));
    }
    if depth > 0 {
        // A submodule's name may have slashes.
        let below = if is_git_folder { folder.join("modules") } else { folder.to_owned() };
        for child in children(&below).filter(|child| child.is_dir()) {
            find_settings(&child, depth - 1, found);
        }
    }
}

fn register_in(settings: &str, secrets: &Secrets) {
    // A URL may also be in a section's header, as in `[url "https://token@host/"]`.
    for word in settings.split(|character: char| character.is_whitespace() || character == '"') {
        let Some(text) = word.find("http").map(|start| &word[start..]) else { continue };
        let Ok(url) = Url::parse(text) else { continue };
        secrets.register_credentials_in(text);
        // Azure DevOps puts the organisation's name there, and again in the path.
        if url.username().len() >= MIN_TOKEN_BYTES && !url.path().contains(url.username()) {
            secrets.register(url.username());
        }
    }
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
