//! Searches folders for skills, and notes enough of what it saw to tell later whether anything has changed.

use std::{
    collections::{HashSet, VecDeque},
    fs::{self, DirEntry, Metadata},
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use include_dir::{Dir, include_dir};

use super::{
    Skill, SkillImplementation,
    files::{IGNORED_NAMES, SkillFiles, is_skill_file, walk},
};
use crate::{
    config::{FileStamp, read_text},
    protocol::SkillLayer,
};

static BUNDLED: Dir = include_dir!("$CARGO_MANIFEST_DIR/skills");

const MAX_DEPTH: usize = 6;
const MAX_FOLDERS: usize = 50_000;
/// Starts the name of a folder that `skills add` is still filling.
pub const STAGING_PREFIX: &str = ".flightdeck-";

#[derive(Default)]
pub struct SkillDiscovery {
    pub skills: Vec<Skill>,
    pub skipped: Vec<SkippedSkill>,
    pub roots: Vec<PathBuf>,
    /// Where links to skills, and to folders of them, lead.
    pub link_targets: Vec<PathBuf>,
    stamps: Vec<(PathBuf, Option<FileStamp>)>,
    seen: HashSet<(u64, u64)>,
}

pub struct SkippedSkill {
    pub path: PathBuf,
    pub layer: SkillLayer,
    pub reason: String,
}

impl SkillDiscovery {
    pub fn add_bundled(&mut self) {
        for folder in BUNDLED.dirs() {
            let (files, path) =
                (SkillFiles::Bundled(folder), Path::new("(bundled)").join(folder.path()).join("SKILL.md"));
            let skill =
                files.read("SKILL.md").and_then(|text| Skill::parse(&text, path.clone(), SkillLayer::Bundled, files));
            self.record(skill, path, SkillLayer::Bundled);
        }
    }

    /// A folder that has been searched before, by any path, is not searched again.
    pub fn search(&mut self, root: &Path, layer: SkillLayer) {
        self.roots.push(root.into());
        // For each folder: the path that led to it, its canonical path if that is known, and its depth.
        let mut queue = VecDeque::from([(root.to_owned(), None, 0)]);
        while let Some((folder, real, depth)) = queue.pop_front() {
            let Some(metadata) = self.stamp(&folder).ok().filter(Metadata::is_dir) else {
                if let Ok(target) = folder.read_link()
                    && !folder.exists()
                {
                    let reason = format!("it is a link to {}, which does not exist", target.display());
                    self.record(Err(reason), folder, layer);
                }
                continue;
            };
            if self.seen.len() >= MAX_FOLDERS {
                let reason = format!("the search stopped here, after {MAX_FOLDERS} folders");
                return self.record(Err(reason), folder, layer);
            } else if !self.seen.insert((metadata.dev(), metadata.ino())) {
                continue;
            }
            let (real, entries) = match self.open(&folder, real) {
                Ok(opened) => opened,
                Err(error) => {
                    self.record(Err(format!("cannot list it: {error}")), folder, layer);
                    continue;
                }
            };
            if let Some(file) = entries.iter().find(|entry| is_skill_file(&entry.file_name())) {
                let skill = self.read(file, real, &entries, layer);
                self.record(skill, file.path(), layer);
                continue;
            }
            for entry in entries.iter().filter(|entry| may_hold_skills(entry)) {
                let is_link = entry.file_type().is_ok_and(|kind| kind.is_symlink());
                if depth < MAX_DEPTH {
                    queue.push_back((entry.path(), (!is_link).then(|| real.join(entry.file_name())), depth + 1));
                } else {
                    self.record(Err(format!("it is more than {MAX_DEPTH} folders deep")), entry.path(), layer);
                }
            }
        }
    }

    /// The skills that have been found since the last call. A later search may find them again.
    pub fn take_skills(&mut self) -> Vec<Skill> {
        self.seen.clear();
        std::mem::take(&mut self.skills)
    }

    /// Costs one `stat` for each folder and `SKILL.md`.
    pub fn is_stale(&self) -> bool {
        self.stamps.iter().any(|(path, stamp)| path.metadata().ok().as_ref().map(FileStamp::from) != *stamp)
    }

    fn open(&mut self, folder: &Path, real: Option<PathBuf>) -> io::Result<(PathBuf, Vec<DirEntry>)> {
        let real = real.map_or_else(|| self.follow(folder), Ok)?;
        let mut entries = fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()?;
        entries.sort_by_cached_key(DirEntry::file_name);
        Ok((real, entries))
    }

    fn follow(&mut self, link: &Path) -> io::Result<PathBuf> {
        link.canonicalize().inspect(|target| self.link_targets.push(target.clone()))
    }

    fn read(
        &mut self,
        file: &DirEntry,
        folder: PathBuf,
        entries: &[DirEntry],
        layer: SkillLayer,
    ) -> Result<Skill, String> {
        let (path, unreadable) = (file.path(), |error| format!("cannot read it: {error}"));
        if !self.stamp(&path).map_err(unreadable)?.is_file() {
            return Err("it is not a file".into());
        }
        let mut folders = vec![folder];
        if file.file_type().is_ok_and(|kind| kind.is_symlink()) {
            let target = self.follow(&path).map_err(unreadable)?;
            if target.file_name().is_some_and(is_skill_file)
                && let Some(folder) = target.parent()
            {
                folders.push(folder.into());
                self.link_targets.push(folder.into());
            }
        }
        let is_prose = |name: String| name.ends_with(".md") || name.starts_with("license") || name == "references";
        let may_have_scripts = folders.len() > 1
            || !entries.iter().all(|entry| is_prose(entry.file_name().to_string_lossy().to_lowercase()));
        let (text, own_folder) = (read_text(&path).map_err(unreadable)?, folders[0].clone());
        let skill = Skill::parse(&text, path, layer, SkillFiles::Disk { folders, may_have_scripts })?;
        // These files are watched too: a flow is read only now, and a missing script may be added later.
        let has_flow =
            skill.typed.as_ref().is_some_and(|typed| matches!(typed.implementation, SkillImplementation::Flow(_)));
        if has_flow || (skill.typed.is_none() && text.contains("input_schema:")) {
            for file in walk(&own_folder).take(100) {
                let _ = self.stamp(file.parent().unwrap_or(&own_folder));
                let _ = self.stamp(&file);
            }
        }
        Ok(skill)
    }

    fn stamp(&mut self, path: &Path) -> io::Result<Metadata> {
        let metadata = path.metadata();
        self.stamps.push((path.into(), metadata.as_ref().ok().map(FileStamp::from)));
        metadata
    }

    fn record(&mut self, skill: Result<Skill, String>, path: PathBuf, layer: SkillLayer) {
        match skill {
            Ok(skill) => self.skills.push(skill),
            Err(reason) => self.skipped.push(SkippedSkill { path, layer, reason }),
        }
    }
}

fn may_hold_skills(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy().into_owned();
    !IGNORED_NAMES.contains(&name.as_str())
        && !name.starts_with(STAGING_PREFIX)
        && entry.file_type().is_ok_and(|kind| !kind.is_file())
}

impl SkippedSkill {
    pub fn name(&self) -> String {
        let own = self.path.file_name().unwrap_or_default();
        if is_skill_file(own) { super::skill::folder_name(&self.path) } else { own.to_string_lossy().into_owned() }
    }
}
