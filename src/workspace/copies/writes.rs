//! The patch of a task that has no private copy, worked out from its writes and what they replaced.

use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
};

use base64::prelude::*;
use serde_json::Value;

use super::{CopyStore, EntryKind, Patch, objects::changed_paths, patch::FileVersion};
use crate::{
    protocol::{CopyState, Hash},
    secrets::Secrets,
};

pub enum FileWrite {
    /// A call of a file tool, with the arguments of the `restore_file` call that takes it back.
    Tool { arguments: Value, restore: Value },
    /// The changes of a task below, from its private copy.
    Applied { undo: CopyState },
}

/// Each file's first and last version.
type Versions = BTreeMap<PathBuf, [Option<FileVersion>; 2]>;

/// A file's content, and whether it is executable.
type FileBefore = (Vec<u8>, bool);

impl CopyStore {
    /// `writes` are in the order in which they were made.
    pub fn patch_of_writes(&self, workspace: &Path, writes: &[FileWrite], secrets: &Secrets) -> io::Result<Patch> {
        let files = versions_of(self, workspace, writes)?;
        let mut patch = Patch::default();
        for (path, [old, new]) in files.iter().filter(|(_, [old, new])| old != new) {
            patch.add(path, old.as_ref(), new.as_ref(), secrets);
        }
        Ok(patch)
    }

    /// Each file that these writes changed, as it was before them, or `None` if it did not exist. It leaves out links,
    /// and files that are too large for a patch.
    pub fn files_before(
        &self,
        workspace: &Path,
        writes: &[FileWrite],
    ) -> io::Result<Vec<(String, Option<FileBefore>)>> {
        let mut files = Vec::new();
        for (path, [before, _]) in versions_of(self, workspace, writes)? {
            let Some(path) = path.to_str().map(String::from) else { continue };
            match before {
                None => files.push((path, None)),
                Some(FileVersion { kind, content: Some(content) }) if kind != EntryKind::Link => {
                    files.push((path, Some((content, kind == EntryKind::Executable))));
                }
                Some(_) => {}
            }
        }
        Ok(files)
    }
}

fn versions_of(store: &CopyStore, workspace: &Path, writes: &[FileWrite]) -> io::Result<Versions> {
    let mut files = Versions::new();
    for (index, write) in writes.iter().enumerate() {
        match write {
            FileWrite::Tool { arguments, restore } => {
                add_call(&mut files, workspace, arguments, restore, &writes[index + 1..])
            }
            FileWrite::Applied { undo } => {
                let [old, new] = store.objects.differences([undo.files, undo.base])?;
                for path in changed_paths(&old, &new) {
                    let load = |tree| FileVersion::load(&store.objects, tree, path);
                    files.entry(path.clone()).or_insert([load(&old)?, None])[1] = load(&new)?;
                }
            }
        }
    }
    Ok(files)
}

fn add_call(files: &mut Versions, workspace: &Path, arguments: &Value, restore: &Value, later: &[FileWrite]) {
    let Some(path) = restore["path"].as_str().map(Path::new) else { return };
    let (before, latest) = (replaced(restore), files.get(path).and_then(|[_, latest]| latest.clone()));
    let target = restore["from"].as_str().map_or(path, Path::new);
    let after = serde_json::from_value::<Hash>(restore["expect"].clone()).ok().map(|hash| {
        // The journal has what a call left only by its hash, so the content is looked for where it may be.
        let source = before.as_ref().or(latest.as_ref());
        let known = source.and_then(|file| file.content.clone());
        let own = [written(arguments, known.as_deref()), known].into_iter().flatten();
        let replaced_later = later.iter().filter_map(|write| match write {
            FileWrite::Tool { restore, .. } => replaced(restore)?.content,
            FileWrite::Applied { .. } => None,
        });
        let on_disk = [workspace.join(target)]
            .into_iter()
            .filter(|path| path.is_file())
            .filter_map(|path| std::fs::read(path).ok());
        let content = own.chain(replaced_later).chain(on_disk).find(|content| Hash::of(content) == hash);
        FileVersion { kind: source.map_or(EntryKind::File, |file| file.kind), content }
    });
    if target == path {
        files.entry(path.into()).or_insert([before, None])[1] = after;
    } else {
        files.entry(path.into()).or_insert([after.clone(), None])[1] = None;
        files.entry(target.into()).or_default()[1] = after;
    }
}

fn replaced(restore: &Value) -> Option<FileVersion> {
    let text = restore["content"].as_str()?;
    let content = if restore["base64"] == true { BASE64_STANDARD.decode(text).ok() } else { Some(text.into()) };
    let is_executable = restore["mode"].as_u64().is_some_and(|mode| mode & 0o100 != 0);
    Some(FileVersion { kind: if is_executable { EntryKind::Executable } else { EntryKind::File }, content })
}

/// What `write_file` or `edit_file` leaves in a file of plain text.
fn written(arguments: &Value, before: Option<&[u8]>) -> Option<Vec<u8>> {
    if let Some(content) = arguments["content"].as_str() {
        return Some(content.into());
    }
    let (old, new) = (arguments["old_string"].as_str()?, arguments["new_string"].as_str()?);
    Some(str::from_utf8(before?).ok()?.replace(old, new).into())
}
