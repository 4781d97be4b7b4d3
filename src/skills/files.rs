//! Lists and reads a skill's files, and refuses any path that leads outside the skill.

use std::{
    ffi::OsStr,
    path::{Component, Path, PathBuf},
};

use include_dir::{Dir, DirEntry};

use crate::config::read_text;

pub const MAX_FILES: usize = 5000;
/// Tools' own folders, which are no part of a skill.
pub const IGNORED_NAMES: [&str; 5] = [".git", "node_modules", "__pycache__", ".venv", ".DS_Store"];

#[derive(Debug)]
pub enum SkillFiles {
    Bundled(&'static Dir<'static>),
    Disk {
        /// Canonical: its folder, and if `SKILL.md` is a link into another skill folder, that one too.
        folders: Vec<PathBuf>,
        /// Whether it holds anything but Markdown and licences.
        may_have_scripts: bool,
    },
}

impl SkillFiles {
    pub fn folders(&self) -> &[PathBuf] {
        match self {
            Self::Bundled(_) => &[],
            Self::Disk { folders, .. } => folders,
        }
    }

    /// The canonical path of one of its files. `name` comes from a model or a stranger.
    pub fn locate(&self, name: &str) -> Result<PathBuf, String> {
        let folders = self.folders();
        let found = folders.iter().find_map(|folder| folder.join(name).canonicalize().ok());
        // Every refusal has the same message, so that it reveals nothing about files outside the skill.
        let within = |path: &PathBuf| {
            let mut inner = folders.iter().filter_map(|folder| path.strip_prefix(folder).ok());
            inner.any(|inner| !inner.iter().any(is_private)) && path.is_file()
        };
        found.filter(within).ok_or_else(|| no_file(name))
    }

    pub fn read(&self, name: &str) -> Result<String, String> {
        match self {
            Self::Disk { .. } => {
                read_text(&self.locate(name)?).map_err(|error| format!("cannot read `{name}`: {error}"))
            }
            Self::Bundled(folder) => {
                let inner: PathBuf = Path::new(name).components().filter(|part| *part != Component::CurDir).collect();
                let text = folder.get_file(folder.path().join(inner)).and_then(|file| file.contents_utf8());
                text.map(Into::into).ok_or_else(|| no_file(name))
            }
        }
    }

    /// The sorted relative paths of all its files but `SKILL.md`.
    pub fn list(&self) -> Vec<String> {
        let mut names = Vec::new();
        if let Self::Bundled(top) = self {
            let mut queue: Vec<_> = top.entries().iter().collect();
            while let Some(entry) = queue.pop() {
                queue.extend(entry.children());
                if let DirEntry::File(file) = entry
                    && let Ok(name) = file.path().strip_prefix(top.path())
                {
                    names.push(name.to_string_lossy().into_owned());
                }
            }
        }
        for folder in self.folders() {
            let files = walk(folder)
                .take(MAX_FILES)
                .filter_map(|path| Some(path.strip_prefix(folder).ok()?.to_str()?.to_owned()));
            names.extend(files.filter(|name| self.locate(name).is_ok()));
        }
        names.retain(|name| !is_skill_file(name.as_ref()));
        names.sort();
        names.dedup();
        names
    }
}

/// Everything below `folder` that is not a folder. Links are not followed.
pub fn walk(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let mut walk = ignore::WalkBuilder::new(folder);
    walk.standard_filters(false).sort_by_file_name(Ord::cmp);
    walk.filter_entry(|entry| !IGNORED_NAMES.iter().any(|name| entry.file_name() == *name));
    walk.build()
        .flatten()
        .filter(|entry| entry.file_type().is_some_and(|kind| !kind.is_dir()))
        .map(|entry| entry.into_path())
}

pub fn is_skill_file(name: &OsStr) -> bool {
    name.eq_ignore_ascii_case("SKILL.md")
}

fn is_private(name: &OsStr) -> bool {
    let name = name.to_string_lossy().to_lowercase();
    name.starts_with(".env") || name == ".git"
}

fn no_file(name: &str) -> String {
    format!("the skill has no file `{name}`")
}
