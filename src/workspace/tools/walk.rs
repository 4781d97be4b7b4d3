//! The files that `glob` and `grep` look at, in order of path, and a count of all that they pass over.

use std::{
    ffi::{OsStr, OsString},
    io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use cap_std::fs::{Dir, FileType};
use globset::{GlobBuilder, GlobMatcher};
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use crate::workspace::{
    files::{
        ignore_rules::{IgnoreRules, read_rule_file, read_rule_file_at},
        root::{ResolvedPath, WorkspaceRoot, subfolder},
    },
    protection::{
        filter::PathFilter,
        private::{is_private_entry, is_saved_diff, private_part},
    },
};

const MAX_DEPTH: usize = 200;
const DEFAULT_RESULTS: usize = 100;
const MAX_RESULTS: usize = 5000;
/// However long the paths are, a list of results fits in one message.
pub const MAX_LIST_BYTES: usize = 1 << 20;

/// How many results a search lists. All are counted.
pub fn result_limit(limit: Option<usize>) -> usize {
    limit.unwrap_or(DEFAULT_RESULTS).min(MAX_RESULTS)
}

#[derive(Default, Serialize)]
pub struct SkippedCounts {
    pub ignored_files: usize,
    pub ignored_folders: usize,
    pub excluded: usize,
    pub links: usize,
    pub special: usize,
    pub unreadable: usize,
    pub private: usize,
    pub binary: usize,
    /// Files and folders that a `deny` or `ask` rule covers.
    pub denied: usize,
}

impl SkippedCounts {
    /// The end of a search's last line.
    pub fn note(&self) -> String {
        let counts = [
            (self.ignored_files, "files in .gitignore"),
            (self.ignored_folders, "folders in .gitignore"),
            (self.excluded, "excluded"),
            (self.links, "links"),
            (self.special, "special"),
            (self.unreadable, "unreadable"),
            (self.private, "private"),
            (self.binary, "binary"),
            (self.denied, "by policy"),
        ];
        let notes: Vec<_> = counts.iter().filter(|(n, _)| *n > 0).map(|(n, what)| format!("{what}: {n}")).collect();
        if notes.is_empty() { String::new() } else { format!("; left out {}", notes.join(", ")) }
    }
}

pub struct FoundFile<'a> {
    pub dir: &'a Dir,
    pub name: &'a OsStr,
    /// Relative to the root.
    pub path: &'a Path,
    pub is_private: bool,
}

pub struct FileWalk<'a> {
    root: &'a WorkspaceRoot,
    /// Absolute. Globs start here.
    start: PathBuf,
    include: Option<GlobMatcher>,
    exclude: Option<GlobMatcher>,
    filter: PathFilter,
    cancel: &'a CancellationToken,
    rules: IgnoreRules,
    skipped: SkippedCounts,
    /// The folder that is being listed is private, or is in one that is.
    in_private_folder: bool,
}

type FileVisitor<'a> = dyn FnMut(FoundFile, &mut SkippedCounts) -> io::Result<()> + 'a;

impl<'a> FileWalk<'a> {
    /// Calls `visit` with each regular file at or below `place` that passes the globs. Links are never followed.
    pub fn run(
        root: &'a WorkspaceRoot,
        place: &ResolvedPath,
        [include, exclude]: [Option<&str>; 2],
        filter: PathFilter,
        cancel: &'a CancellationToken,
        visit: &mut FileVisitor,
    ) -> Result<SkippedCounts, String> {
        let full = root.path.join(&place.path);
        let parent = root.folder(place.parent()).map_err(|error| place.describe_error(error))?;
        let kind = parent.symlink_metadata(place.name()).map_err(|error| place.describe_error(error))?.file_type();
        let start = if kind.is_dir() { full.clone() } else { root.path.join(place.parent()) };
        let compile = |glob: Option<&str>| glob.filter(|glob| !glob.is_empty()).map(|glob| matcher(glob, &start));
        let (include, exclude) = (compile(include).transpose()?, compile(exclude).transpose()?);
        let mut walk = Self {
            root,
            start,
            include,
            exclude,
            filter,
            cancel,
            rules: IgnoreRules::default(),
            skipped: SkippedCounts::default(),
            in_private_folder: private_part(&root.protection.private, &place.path).is_some(),
        };
        if kind.is_dir() {
            // Rules that hide the start itself are dropped, because it was asked for by name.
            let top = full.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(&root.path);
            walk.rules.inherit(top, &full, None, read_rule_file_at);
            let folder = subfolder(&parent, place.name()).and_then(|dir| walk.folder(&dir, &full, 0, visit));
            folder.map_err(|error| place.describe_error(error))?;
        } else {
            walk.entry(&parent, &full, kind, 0, visit);
        }
        if cancel.is_cancelled() { Err("canceled".into()) } else { Ok(walk.skipped) }
    }

    fn folder(&mut self, dir: &Dir, full: &Path, depth: usize, visit: &mut FileVisitor) -> io::Result<()> {
        let (entries, inherited) = (entries(self.root, dir, full)?, self.rules.file_count());
        if let Some(text) = read_rule_file(dir, ".gitignore") {
            self.rules.push(full, text);
        }
        for (name, kind) in entries.iter().filter(|(name, _)| name != ".git") {
            if self.cancel.is_cancelled() {
                break;
            }
            self.entry(dir, &full.join(name), *kind, depth, visit);
        }
        self.rules.truncate(inherited);
        Ok(())
    }

    fn entry(&mut self, dir: &Dir, full: &Path, kind: FileType, depth: usize, visit: &mut FileVisitor) {
        let Some(name) = full.file_name() else { return };
        let (below, path) = (relative_to(&self.start, full), relative_to(&self.root.path, full));
        if !kind.is_dir() && self.include.as_ref().is_some_and(|glob| !glob.is_match(below)) {
            return;
        }
        let ignored = self.rules.ignores(full, kind.is_dir());
        match kind {
            _ if self.exclude.as_ref().is_some_and(|glob| glob.is_match(below)) => self.skipped.excluded += 1,
            _ if ignored && kind.is_dir() => self.skipped.ignored_folders += 1,
            _ if ignored => self.skipped.ignored_files += 1,
            _ if self.filter.hides(path, kind.is_dir()) => self.skipped.denied += 1,
            _ if kind.is_symlink() => self.skipped.links += 1,
            _ if kind.is_dir() => {
                let outer = self.in_private_folder;
                self.in_private_folder = self.is_private(path);
                let read = depth < MAX_DEPTH
                    && subfolder(dir, name).and_then(|dir| self.folder(&dir, full, depth + 1, visit)).is_ok();
                self.in_private_folder = outer;
                self.skipped.unreadable += usize::from(!read);
            }
            _ if kind.is_file() => {
                let read =
                    visit(FoundFile { dir, name, path, is_private: self.is_private(path) }, &mut self.skipped).is_ok();
                self.skipped.unreadable += usize::from(!read);
            }
            _ => self.skipped.special += 1,
        }
    }

    fn is_private(&self, path: &Path) -> bool {
        self.in_private_folder || is_private_entry(&self.root.protection.private, path) || is_saved_diff(path)
    }
}

/// Like `strip_prefix`, for a `path` that was made by joining names to `folder`. It need not compare the parts.
fn relative_to<'a>(folder: &Path, path: &'a Path) -> &'a Path {
    let rest = path.as_os_str().as_bytes().strip_prefix(folder.as_os_str().as_bytes()).unwrap_or_default();
    Path::new(OsStr::from_bytes(rest.strip_prefix(b"/").unwrap_or(rest)))
}

/// A folder's entries by name, without the state folder.
pub fn entries(root: &WorkspaceRoot, dir: &Dir, full: &Path) -> io::Result<Vec<(OsString, FileType)>> {
    let may_hold_state = root.protection.state_dir.iter().count() == full.iter().count() + 1;
    let mut entries = Vec::new();
    for entry in dir.entries()? {
        let entry = entry?;
        let (name, mut kind) = (entry.file_name(), entry.file_type()?);
        if kind == FileType::unknown() {
            kind = entry.metadata()?.file_type();
        }
        if !(may_hold_state && root.is_state(&full.join(&name))) {
            entries.push((name, kind));
        }
    }
    entries.sort_unstable_by(|(one, _), (other, _)| one.cmp(other));
    Ok(entries)
}

/// As in `.gitignore`: a glob without a slash matches a name at any depth.
fn matcher(glob: &str, start: &Path) -> Result<GlobMatcher, String> {
    let anchored = match Path::new(glob).strip_prefix(start) {
        Ok(below) => below.to_string_lossy().into_owned(),
        Err(_) if glob.contains('/') => glob.trim_start_matches("./").trim_start_matches('/').into(),
        Err(_) => format!("**/{glob}"),
    };
    let compiled = GlobBuilder::new(&anchored).literal_separator(true).build();
    Ok(compiled.map_err(|error| format!("`{glob}` is not a glob: {}", error.kind()))?.compile_matcher())
}
