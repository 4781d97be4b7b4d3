//! Which files instruct agents or are run by other tools, so that changing them needs a person.

use std::{collections::HashSet, path::Path, sync::LazyLock};

use crate::workspace::files::root::{WorkspaceRoot, fold_case, is_within};

pub const DEFINITION: &str = "is part of the cluster's own definition";
pub const PROGRAM: &str = "is code that Flightdeck runs outside the sandbox";
pub const RUNS_BY_ITSELF: &str = "is run by other tools without asking";

/// Each reason, with the names that it applies to at any depth. A name has at most one slash.
#[rustfmt::skip]
pub const NAMES: &[(&str, &[&str])] = &[
    ("belongs to a Git repository's own files", &[".git"]),
    ("is a cluster file", &["flightdeck.yaml"]),
    ("holds instructions or settings for agents", &[
        "AGENTS.md", "AGENT.md", "AGENTS.override.md", "CLAUDE.md", "CLAUDE.local.md", "GEMINI.md", "QWEN.md",
        ".mcp.json", ".agents", ".claude", ".codex", ".gemini", ".qwen", ".cursor", ".cursorrules", ".windsurf",
        ".windsurfrules", ".clinerules", ".roo", ".roomodes", ".continue", ".kiro", ".amazonq", ".junie", ".goosehints",
        ".aider.conf.yml", ".opencode", "opencode.json", "opencode.jsonc", ".github/copilot-instructions.md",
        ".github/instructions", ".github/prompts", ".github/agents", ".github/skills", ".github/hooks",
    ]),
    (RUNS_BY_ITSELF, &[
        ".vscode", ".idea", ".zed", ".devcontainer", ".devcontainer.json", ".nvim.lua", ".exrc", ".dir-locals.el",
        ".envrc", "mise.toml", ".mise.toml", "mise.local.toml", ".mise.local.toml", ".cargo/config.toml", ".cargo/config",
        ".bashrc", ".bash_profile", ".profile", ".zshrc", ".zshenv", ".zprofile", ".gitconfig", ".gitmodules",
        ".husky", ".githooks", ".pre-commit-config.yaml", ".pre-commit-config.yml", "lefthook.yml", "lefthook.yaml",
        ".lefthook.yml", ".lefthook.yaml", "lefthook-local.yml", ".lefthook",
        ".github/workflows", ".github/actions", ".gitea/workflows", ".forgejo/workflows", ".gitlab-ci.yml",
        ".circleci", ".buildkite", ".travis.yml", ".drone.yml", ".woodpecker", ".woodpecker.yml", "Jenkinsfile",
        "azure-pipelines.yml", "bitbucket-pipelines.yml",
    ]),
];

/// Each part of each listed name, in lower case. Every file of the workspace is looked up before a task's first command.
static NAME_PARTS: LazyLock<HashSet<String>> = LazyLock::new(|| {
    NAMES.iter().flat_map(|(_, names)| *names).flat_map(|name| name.split('/')).map(str::to_ascii_lowercase).collect()
});

/// Installed packages carry their authors' editor and CI settings, which no tool reads from there.
const PACKAGE_FOLDERS: [&str; 2] = ["node_modules", "site-packages"];
/// These count even there.
const ALWAYS: [&str; 3] = [".git", "AGENTS.md", "flightdeck.yaml"];

/// Why the entry at the whole path `entry` is protected, apart from the folders that it is in. It need not exist.
pub fn protection_reason(root: &WorkspaceRoot, entry: &Path, is_link: bool) -> Option<&'static str> {
    // A link on the way to a protected path decides what is at that path.
    let names = |protected: &Path| {
        if is_link {
            is_within(protected, entry)
        } else {
            protected.as_os_str().len() == entry.as_os_str().len() && is_within(protected, entry)
        }
    };
    let programs = &root.protection.programs;
    if root.protection.protected.iter().any(|path| names(path)) {
        Some(DEFINITION)
    } else if programs.paths.iter().any(|path| names(path)) || programs.is_module(entry, is_link) {
        Some(PROGRAM)
    } else {
        reason_by_name(entry.strip_prefix(&root.path).ok()?, is_link)
    }
}

/// `path` starts at the root.
pub fn reason_by_name(path: &Path, is_link: bool) -> Option<&'static str> {
    let (name, folder) = (fold_case(path.file_name()?), path.parent()?);
    if name.ends_with(".code-workspace") {
        return Some(RUNS_BY_ITSELF);
    }
    if !NAME_PARTS.contains(&name) {
        return None;
    }
    let fits = |listed: &&&str| match listed.strip_prefix('.').and_then(|_| listed.split_once('/')) {
        Some((parent, _)) if is_link && name == parent => true,
        Some((parent, child)) => name == child && fold_case(folder.file_name().unwrap_or_default()) == parent,
        None => name.eq_ignore_ascii_case(listed),
    };
    let (cause, listed) = NAMES.iter().find_map(|(cause, names)| Some((*cause, names.iter().find(fits)?)))?;
    let is_in_package = folder.iter().any(|part| PACKAGE_FOLDERS.iter().any(|packages| part == *packages));
    (!is_in_package || ALWAYS.contains(listed)).then_some(cause)
}
