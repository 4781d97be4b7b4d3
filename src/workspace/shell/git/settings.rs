//! The user's own Git settings, cut down to those that a command needs. The rest can hold tokens or start programs.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use crate::sandbox::path_outside;

#[rustfmt::skip]
const KEPT: &[&str] = &[
    "user.name", "user.email", "author.name", "author.email", "committer.name", "committer.email", "init.defaultbranch",
    "core.autocrlf", "core.eol", "core.quotepath", "pull.rebase", "pull.ff", "safe.directory",
];

/// The files for a command's home folder. Git itself is asked, since the identity may depend on the folder.
pub fn user_files(root: &Path) -> Vec<(PathBuf, Vec<u8>)> {
    let mut git = Command::new("git");
    git.args(["config", "--list", "--show-scope", "-z"]).env("PATH", path_outside(root)).current_dir(root);
    let listed = git.stdin(Stdio::null()).output().map(|output| output.stdout).unwrap_or_default();
    let listed = String::from_utf8_lossy(&listed);
    let fields: Vec<&str> = listed.split('\0').collect();

    let home = env::home_dir().unwrap_or_default();
    let mut ignore_file = env::var_os("XDG_CONFIG_HOME").map_or(home.join(".config"), PathBuf::from).join("git/ignore");
    let mut settings = String::new();
    for entry in fields.chunks_exact(2).filter(|entry| entry[0] == "global") {
        let Some((key, value)) = entry[1].split_once('\n') else { continue };
        if key == "core.excludesfile" {
            ignore_file = value.strip_prefix("~/").map_or_else(|| value.into(), |rest| home.join(rest));
        } else if KEPT.contains(&key) {
            settings += &entry_text(key, value);
        }
    }
    for role in ["author", "committer"] {
        for part in ["name", "email"] {
            if let Ok(value) = env::var(format!("GIT_{role}_{part}").to_uppercase()) {
                settings += &entry_text(&format!("{role}.{part}"), &value);
            }
        }
    }
    let mut files = vec![(".gitconfig".into(), settings.into_bytes())];
    if ignore_file.is_absolute() && ignore_file.is_file() && !crate::sandbox::passes_through(&ignore_file, root) {
        files.extend(fs::read(ignore_file).ok().map(|patterns| (".config/git/ignore".into(), patterns)));
    }
    files
}

fn entry_text(key: &str, value: &str) -> String {
    let (section, name) = key.split_once('.').unwrap_or_default();
    let value = value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
    format!("[{section}]\n\t{name} = \"{value}\"\n")
}
