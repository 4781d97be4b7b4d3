//! The tools that change files. Each only makes a plan, which can then be shown as a diff or applied.

use std::{
    borrow::Cow,
    fs::Metadata,
    io::{self, Read},
    os::unix::fs::MetadataExt,
};

use serde::Deserialize;

use super::restore::RestoreFile;
use crate::{
    protocol::{Hash, splice},
    workspace::{
        Workspace,
        files::{
            root::{ResolvedPath, WorkspaceRoot, read_within},
            text,
        },
    },
};

/// The largest file that can be edited, or compared line by line.
pub const MAX_LOADED_BYTES: u64 = 16 << 20;
const MAX_REPLACEMENTS: usize = 1_000_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub enum ChangeRequest {
    #[serde(rename = "write_file")]
    Write { path: String, content: String },
    #[serde(rename = "edit_file")]
    Edit(EditFile),
    #[serde(rename = "delete_file")]
    Delete { path: String },
    #[serde(rename = "move_file")]
    Move { from: String, to: String },
    #[serde(rename = "restore_file")]
    Restore(RestoreFile),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EditFile {
    path: String,
    old_string: String,
    new_string: String,
    #[serde(default)]
    replace_all: bool,
}

/// A file as it is now.
pub struct FileSnapshot {
    /// `None` past [`MAX_LOADED_BYTES`]; `hash` is then of the file's identity, size and time of change.
    pub bytes: Option<Vec<u8>>,
    pub hash: Hash,
    pub metadata: Metadata,
}

pub struct ChangePlan {
    pub path: ResolvedPath,
    pub before: Option<FileSnapshot>,
    pub effect: FileEffect,
    /// How many folders above `path` to remove afterwards, if they are empty.
    pub prune: usize,
}

pub enum FileEffect {
    /// Without a mode, the file keeps its own.
    Put {
        bytes: Vec<u8>,
        mode: Option<u32>,
    },
    Remove,
    MoveTo(ResolvedPath),
}

impl FileSnapshot {
    /// `None` if there is no such file.
    pub fn take(root: &WorkspaceRoot, place: &ResolvedPath) -> Result<Option<Self>, String> {
        let file = match root.file(place) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            file => file.map_err(|error| place.describe_error(error))?,
        };
        let bytes = read_within(&file, MAX_LOADED_BYTES).map_err(|error| place.describe_error(error))?;
        let hash = bytes.as_deref().map_or_else(|| metadata_hash(&file.1), Hash::of);
        Ok(Some(Self { hash, bytes, metadata: file.1 }))
    }

    /// An error says why new text must not take its place: a model cannot have read it as it is.
    fn text(&self) -> Result<Cow<'_, str>, String> {
        let bytes = self.bytes.as_ref().ok_or_else(too_large)?;
        text::decode_lossless(bytes).ok_or_else(|| "it is not UTF-8 text, so writing text to it would damage it".into())
    }

    pub fn mode(&self) -> u32 {
        self.metadata.mode() & 0o7777
    }
}

/// The `hash` that a [`FileSnapshot`] of the file would have, without holding its content.
pub fn fingerprint(file: impl Read, metadata: &Metadata) -> io::Result<Hash> {
    if metadata.len() > MAX_LOADED_BYTES {
        return Ok(metadata_hash(metadata));
    }
    Ok(blake3::Hasher::new().update_reader(file.take(MAX_LOADED_BYTES))?.finalize().into())
}

fn metadata_hash(file: &Metadata) -> Hash {
    Hash::of(format!("{} {} {} {}", file.ino(), file.len(), file.mtime(), file.mtime_nsec()).as_bytes())
}

impl ChangePlan {
    /// Each place that it touches, with what is there now.
    pub fn touched(&self) -> impl Iterator<Item = (&ResolvedPath, Option<Hash>)> {
        let destination = if let FileEffect::MoveTo(to) = &self.effect { Some((to, None)) } else { None };
        [(&self.path, self.before.as_ref().map(|before| before.hash))].into_iter().chain(destination)
    }

    /// Where the file ends up.
    pub fn target(&self) -> &ResolvedPath {
        if let FileEffect::MoveTo(to) = &self.effect { to } else { &self.path }
    }

    pub fn for_move(root: &WorkspaceRoot, from: &str, to: &str) -> Result<Self, String> {
        let (place, before) = existing(root, from, false)?;
        let to = resolve_file(root, to, false)?;
        if FileSnapshot::take(root, &to)?.is_some() {
            return Err(format!("{to} already exists; delete it first, or choose another name"));
        }
        Ok(Self { path: place, before: Some(before), effect: FileEffect::MoveTo(to), prune: 0 })
    }

    fn for_write(place: ResolvedPath, before: Option<FileSnapshot>, text: String) -> Result<Self, String> {
        if before.as_ref().is_some_and(|before| before.metadata.permissions().readonly()) {
            return Err(format!("{place} is read-only"));
        }
        let old = before.as_ref().and_then(|before| before.bytes.as_deref());
        let bytes = text::encode_like(old.unwrap_or_default(), text);
        Ok(Self { path: place, before, effect: FileEffect::Put { bytes, mode: None }, prune: 0 })
    }
}

impl ChangeRequest {
    /// The size of the text that the caller wrote.
    pub fn text_bytes(&self) -> usize {
        match self {
            Self::Write { content, .. } => content.len(),
            Self::Edit(edit) => edit.old_string.len() + edit.new_string.len(),
            Self::Delete { .. } | Self::Move { .. } | Self::Restore(_) => 0,
        }
    }

    pub fn plan(&self, workspace: &Workspace) -> Result<ChangePlan, String> {
        let root = &workspace.root;
        match self {
            Self::Write { path, content } => {
                let place = resolve_file(root, path, true)?;
                let before = FileSnapshot::take(root, &place)?;
                let old = before.as_ref().map(FileSnapshot::text).transpose();
                let old =
                    old.map_err(|cause| format!("{place}: {cause}. To discard all that it holds, delete it first"))?;
                let ending = old.and_then(|old| text::line_ending(&old));
                ChangePlan::for_write(place, before, text::with_line_ending(content, ending))
            }
            Self::Edit(edit) => {
                let (place, before) = existing(root, &edit.path, true)?;
                let edited = edit.apply(&place, &before, workspace).map_err(|cause| format!("{place}: {cause}"))?;
                ChangePlan::for_write(place, Some(before), edited)
            }
            Self::Delete { path } => {
                let (place, before) = existing(root, path, false)?;
                Ok(ChangePlan { path: place, before: Some(before), effect: FileEffect::Remove, prune: 0 })
            }
            Self::Move { from, to } => ChangePlan::for_move(root, from, to),
            Self::Restore(restore) => restore.plan(root),
        }
    }
}

impl EditFile {
    fn apply(&self, place: &ResolvedPath, file: &FileSnapshot, workspace: &Workspace) -> Result<String, String> {
        let old = file.text()?;
        if self.old_string.is_empty() || self.old_string == self.new_string {
            return Err("old_string must have some text, and differ from new_string".into());
        }
        // Text inside a secret does not count: an edit could otherwise guess at it, or split it to get it shown.
        let secrets = workspace.secrets.spans(&old);
        let outside_secrets = text::occurrences(&old, &self.old_string).filter(|range| {
            let next = secrets.partition_point(|secret| secret.end <= range.start);
            secrets.get(next).is_none_or(|secret| range.end <= secret.start)
        });
        let found: Vec<_> = outside_secrets.take(MAX_REPLACEMENTS + 1).collect();
        match found.len() {
            count if count > MAX_REPLACEMENTS => {
                Err(format!("old_string occurs more than {MAX_REPLACEMENTS} times; add the text around it"))
            }
            0 => {
                let error = "old_string was not found; read the file and copy the text exactly, without line numbers";
                let shown = text::redacted(file.bytes.as_deref().unwrap_or_default(), &workspace.secrets);
                match workspace.nearest_lines(place, &shown, &self.old_string) {
                    Some(nearest) => Err(format!("{error}. {nearest}")),
                    None => Err(error.into()),
                }
            }
            count @ 2.. if !self.replace_all => {
                Err(format!("old_string occurs {count} times; add the text around it, or set replace_all"))
            }
            count if count.saturating_mul(self.new_string.len()) as u64 > MAX_LOADED_BYTES => Err(too_large()),
            _ => {
                let usual = text::line_ending(&old);
                let ending = |range| text::line_ending(&old[range]).or(usual);
                Ok(splice(&old, found, |range| text::with_line_ending(&self.new_string, ending(range))))
            }
        }
    }
}

fn too_large() -> String {
    format!("only files of up to {} MiB can be edited or overwritten", MAX_LOADED_BYTES >> 20)
}

fn resolve_file(root: &WorkspaceRoot, path: &str, follow: bool) -> Result<ResolvedPath, String> {
    if path.ends_with('/') {
        return Err(format!("{path} names a folder; give a file's name"));
    }
    root.resolve(path, follow)
}

fn existing(root: &WorkspaceRoot, path: &str, follow: bool) -> Result<(ResolvedPath, FileSnapshot), String> {
    let place = resolve_file(root, path, follow)?;
    let snapshot =
        FileSnapshot::take(root, &place)?.ok_or_else(|| place.describe_error(io::ErrorKind::NotFound.into()))?;
    Ok((place, snapshot))
}
