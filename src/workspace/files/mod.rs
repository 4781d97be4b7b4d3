//! Files in the workspace: resolving and opening paths, reading text, and what each task has seen.

pub mod history;
pub mod ignore_rules;
pub mod reader;
pub mod root;
pub mod temp_file;
pub mod text;

use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash},
    path::{Path, PathBuf},
};

/// The paths in a folder. It has none if it cannot be listed.
pub fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

/// A quick hash that is the same in each process.
pub fn fingerprint(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}
