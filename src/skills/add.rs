//! Installs skills from a folder or a Git repository, by copying files. It runs nothing of theirs.

use std::{
    fs, io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use tempfile::TempDir;

use super::{
    Skill,
    discover::{STAGING_PREFIX, SkillDiscovery},
    files::{MAX_FILES, walk},
    script::{interpreter, is_executable},
};
use crate::{
    config::{is_name_char, slug},
    protocol::SkillLayer,
};

const MAX_SKILL_BYTES: u64 = 200 << 20;

/// A folder of skills, or a temporary clone of a repository.
pub struct SkillSource {
    /// Canonical. No link is followed out of it.
    root: PathBuf,
    folder: PathBuf,
    _clone: Option<TempDir>,
}

/// One skill, ready to be shown and then installed.
pub struct SkillPackage {
    pub skill: Skill,
    /// Each file's name within the skill, and where it really is.
    pub files: Vec<(PathBuf, PathBuf)>,
    /// Links that lead out of the source or to a folder, and whatever else is not a file.
    pub left_out: Vec<PathBuf>,
}

impl SkillSource {
    /// `source` is a path, a Git URL with an optional `#sub/folder`, or the address of a folder on GitHub.
    /// Git is not taken from `workspace`, where an agent could have put it.
    pub fn fetch(source: &str, workspace: &Path) -> Result<Self, String> {
        if let Ok(path) = Path::new(source).canonicalize() {
            let folder = if path.is_dir() { &path } else { path.parent().unwrap_or(&path) };
            return Ok(Self { root: folder.into(), folder: folder.into(), _clone: None });
        }
        let (url, branch, inner) = split_source(source);
        if !url.contains(':') && !Path::new(url).is_dir() {
            return Err(format!("`{source}` is neither a folder nor a Git URL"));
        }
        let clone = tempfile::tempdir().map_err(|error| error.to_string())?;
        // A skill at the top of a repository, with no `name`, is named after it.
        let name = folder_for(
            url.trim_end_matches('/').trim_end_matches(".git").rsplit(['/', ':']).next().unwrap_or_default(),
        );
        let top = clone.path().canonicalize().map_err(|error| error.to_string())?.join(name);
        let mut git = Command::new("git");
        git.env("PATH", crate::sandbox::path_outside(workspace));
        git.args(["-c", "core.hooksPath=/dev/null", "-c", "protocol.ext.allow=never", "clone", "--quiet", "--depth=1"]);
        git.args(branch.map(|branch| format!("--branch={branch}"))).args(["--", url]).arg(&top);
        let output = git.env("GIT_LFS_SKIP_SMUDGE", "1").stdin(Stdio::null()).output();
        let output = output.map_err(|error| format!("cannot run git: {error}"))?;
        if !output.status.success() {
            return Err(format!("git could not clone it: {}", String::from_utf8_lossy(&output.stderr).trim()));
        }
        let folder = top.join(inner).canonicalize().ok().filter(|folder| folder.starts_with(&top) && folder.is_dir());
        Ok(Self {
            folder: folder.ok_or_else(|| format!("the repository has no folder `{inner}`"))?,
            root: top,
            _clone: Some(clone),
        })
    }

    /// The skills in it, and a line for each that cannot be installed.
    pub fn packages(&self) -> (Vec<SkillPackage>, Vec<String>) {
        let mut search = SkillDiscovery::default();
        search.search(&self.folder, SkillLayer::Project);
        let line = |path: &Path, reason: &str| {
            format!("{}: {reason}", path.strip_prefix(&self.root).unwrap_or(path).display())
        };
        let mut refused: Vec<String> =
            search.skipped.iter().map(|skipped| line(&skipped.path, &skipped.reason)).collect();
        let mut packages = Vec::new();
        for skill in search.skills {
            let path = skill.path.clone();
            match self.package(skill) {
                Ok(package) => packages.push(package),
                Err(reason) => refused.push(line(&path, &reason)),
            }
        }
        (packages, refused)
    }

    fn package(&self, skill: Skill) -> Result<SkillPackage, String> {
        let real = |path: &Path| path.canonicalize().ok().filter(|real| real.starts_with(&self.root) && real.is_file());
        real(&skill.path).ok_or("it is a link that leads out of the source")?;
        let (mut files, mut left_out, mut bytes) = (Vec::new(), Vec::new(), 0);
        let folder = &skill.files.folders()[0];
        for path in walk(folder) {
            let name = path.strip_prefix(folder).unwrap_or(&path).to_owned();
            match real(&path) {
                Some(real) => {
                    bytes += real.metadata().map_or(0, |metadata| metadata.len());
                    files.push((name, real));
                }
                None => left_out.push(name),
            }
            if files.len() > MAX_FILES || bytes > MAX_SKILL_BYTES {
                return Err(format!("it has over {MAX_FILES} files or {} MiB", MAX_SKILL_BYTES >> 20));
            }
        }
        Ok(SkillPackage { skill, files, left_out })
    }
}

impl SkillPackage {
    /// The files that could be run.
    pub fn scripts(&self) -> impl Iterator<Item = &(PathBuf, PathBuf)> {
        self.files.iter().filter(|(name, real)| name.starts_with("scripts") || interpreter(real).is_some())
    }

    /// Returns its new folder, which appears whole or not at all. Another version goes beside the one that is there.
    pub fn install(&self, root: &Path, replace: bool) -> Result<PathBuf, String> {
        let mut target = root.join(folder_for(&self.skill.name));
        let mut there = SkillDiscovery::default();
        there.search(&target, SkillLayer::Project);
        if !replace
            && let Some(version) = &self.skill.version
            && let [old] = there.skills.as_slice()
            && old.version != self.skill.version
        {
            target = root.join(format!("{}@{}", folder_for(&self.skill.name), folder_for(version)));
        }
        if !replace && target.symlink_metadata().is_ok() {
            return Err(format!("{} exists; `--force` replaces it", target.display()));
        }
        self.copy(root, &target).map_err(|error| format!("cannot write {}: {error}", target.display()))?;
        Ok(target)
    }

    fn copy(&self, root: &Path, target: &Path) -> io::Result<()> {
        fs::create_dir_all(root)?;
        let staging = tempfile::Builder::new().prefix(STAGING_PREFIX).tempdir_in(root)?;
        let (new, old) = (staging.path().join("new"), staging.path().join("old"));
        for (name, real) in &self.files {
            let copy = new.join(name);
            fs::create_dir_all(copy.parent().unwrap_or(&new))?;
            io::copy(&mut fs::File::open(real)?, &mut fs::File::create(&copy)?)?;
            if is_executable(real) {
                fs::set_permissions(&copy, fs::Permissions::from_mode(0o755))?;
            }
        }
        if target.symlink_metadata().is_ok() {
            fs::rename(target, &old)?;
        }
        fs::rename(&new, target).inspect_err(|_| drop(fs::rename(&old, target)))
    }
}

/// The name comes from outside, so it is never used as a path as it is.
fn folder_for(name: &str) -> String {
    let name = slug(name, is_name_char);
    let name = name.trim_start_matches(['.', '-']);
    if name.is_empty() { "skill".into() } else { name.into() }
}

/// Splits a source into its repository, its branch and the folder within.
fn split_source(source: &str) -> (&str, Option<&str>, &str) {
    if let Some((url, inner)) = source.split_once('#') {
        return (url, None, inner);
    }
    if source.starts_with("http")
        && let Some((url, rest)) = ["/-/tree/", "/tree/", "/blob/"].iter().find_map(|mark| source.split_once(mark))
    {
        let (branch, inner) = rest.split_once('/').unwrap_or((rest, ""));
        return (url, Some(branch), inner.trim_end_matches("SKILL.md"));
    }
    (source, None, "")
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_address_of_a_folders_page_names_its_repository_and_branch() {
        let split = super::split_source("https://example.com/team/skills/tree/main/skills/pdf");
        assert_eq!(split, ("https://example.com/team/skills", Some("main"), "skills/pdf"));
    }
}
