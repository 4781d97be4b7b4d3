//! Globs over names and over paths.

use std::path::Path;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// As long as a path can be.
const MAX_GLOB_BYTES: usize = 4096;

/// A list of globs over names.
#[derive(Debug, Clone, Default, derive_more::PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "Vec<String>")]
#[schemars(with = "Vec<String>")]
pub struct Globs {
    patterns: Vec<String>,
    /// `None` matches everything, and costs nothing to build.
    #[partial_eq(skip)]
    set: Option<GlobSet>,
}

impl Globs {
    pub fn any() -> Self {
        Self { patterns: vec!["*".into()], set: None }
    }

    pub fn one(pattern: &str) -> Result<Self, String> {
        vec![pattern.to_owned()].try_into()
    }

    pub fn patterns(&self) -> &[String] {
        &self.patterns
    }

    pub fn matches(&self, name: &str) -> bool {
        !self.patterns.is_empty() && self.set.as_ref().is_none_or(|set| set.is_match(name))
    }
}

impl TryFrom<Vec<String>> for Globs {
    type Error = String;

    fn try_from(patterns: Vec<String>) -> Result<Self, String> {
        Ok(Self { set: Some(compile(&patterns, false)?), patterns })
    }
}

impl Serialize for Globs {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.patterns.serialize(serializer)
    }
}

pub fn is_glob(name: &str) -> bool {
    name.contains(['*', '?', '[', '{'])
}

fn check_length(pattern: &str) -> Result<(), String> {
    if pattern.len() > MAX_GLOB_BYTES {
        return Err(format!("a glob is longer than {MAX_GLOB_BYTES} bytes"));
    }
    Ok(())
}

pub(super) fn compile(patterns: &[String], as_paths: bool) -> Result<GlobSet, String> {
    let mut set = GlobSetBuilder::new();
    for pattern in patterns {
        check_length(pattern)?;
        set.add(GlobBuilder::new(pattern).literal_separator(as_paths).build().map_err(|error| error.to_string())?);
    }
    set.build().map_err(|error| error.to_string())
}

/// A glob over paths from the workspace's root.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct PathGlob(Globs);

impl TryFrom<String> for PathGlob {
    type Error = String;

    fn try_from(pattern: String) -> Result<Self, String> {
        let patterns = vec![normalise(&pattern)];
        if leaves_root(&patterns[0]) {
            return Err(format!("`{pattern}` is outside the workspace"));
        }
        Ok(Self(Globs { set: Some(compile(&patterns, true)?), patterns }))
    }
}

impl PathGlob {
    pub fn matches(&self, path: &str) -> bool {
        self.0.matches(path)
    }

    /// The folder that it starts with: its parts before the first one with a wildcard.
    pub fn folder(&self) -> std::path::PathBuf {
        self.0.patterns[0].split('/').take_while(|name| !is_glob(name)).collect()
    }
}

pub(super) fn leaves_root(path: &str) -> bool {
    path.starts_with(['/', '~']) || path.split('/').next() == Some("..")
}

/// Resolves `.`, `..` and doubled slashes without looking at any disk.
pub fn normalise(path: &str) -> String {
    let absolute = path.starts_with('/');
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." if parts.last().is_some_and(|last| *last != "..") => {
                parts.pop();
            }
            ".." if absolute => {}
            _ => parts.push(part),
        }
    }
    format!("{}{}", if absolute { "/" } else { "" }, parts.join("/"))
}

/// The `private_files` key: globs in any letter case. One without a slash matches a name at any depth, and one with a
/// slash starts at the root. One that starts with `!` names files that are not private, although their names look it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Vec<String>", into = "Vec<String>")]
#[schemars(with = "Vec<String>")]
pub struct PrivateFiles {
    added: Globs,
    exempt: Globs,
}

impl PrivateFiles {
    /// `path` starts at the workspace's root.
    pub fn matches(&self, path: &Path) -> bool {
        self.added.set.as_ref().is_some_and(|set| set.is_match(path))
    }

    /// Whether the built-in names do not apply to `path`, which starts at the workspace's root.
    pub fn exempts(&self, path: &Path) -> bool {
        let is_named = |part: &Path| self.exempt.set.as_ref().is_some_and(|set| set.is_match(part));
        !self.exemptions().is_empty() && path.ancestors().any(is_named)
    }

    /// The globs that start with `!`, as they were written.
    pub fn exemptions(&self) -> &[String] {
        self.exempt.patterns()
    }
}

impl TryFrom<Vec<String>> for PrivateFiles {
    type Error = String;

    fn try_from(patterns: Vec<String>) -> Result<Self, String> {
        let (exempt, added) = patterns.into_iter().partition(|pattern| pattern.starts_with('!'));
        Ok(Self { added: compile_private(added)?, exempt: compile_private(exempt)? })
    }
}

impl From<PrivateFiles> for Vec<String> {
    fn from(files: PrivateFiles) -> Self {
        [files.added.patterns, files.exempt.patterns].concat()
    }
}

fn compile_private(patterns: Vec<String>) -> Result<Globs, String> {
    let mut set = GlobSetBuilder::new();
    for written in &patterns {
        check_length(written)?;
        let pattern = written.strip_prefix('!').unwrap_or(written);
        let path = normalise(pattern.trim_start_matches('/'));
        if path.is_empty() || leaves_root(&path) {
            return Err(format!("`{written}` names nothing inside the workspace"));
        }
        let glob = if pattern.trim_end_matches('/').contains('/') { path } else { format!("**/{path}") };
        let glob = GlobBuilder::new(&glob).literal_separator(true).case_insensitive(true).build();
        set.add(glob.map_err(|error| error.to_string())?);
    }
    Ok(Globs { set: Some(set.build().map_err(|error| error.to_string())?), patterns })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_glob_of_private_files_has_the_length_limit_of_other_globs() {
        let of_length = |length| PrivateFiles::try_from(vec!["a".repeat(length)]);
        assert!(of_length(MAX_GLOB_BYTES).is_ok());
        assert_eq!(of_length(MAX_GLOB_BYTES + 1).unwrap_err(), "a glob is longer than 4096 bytes");
    }
}
