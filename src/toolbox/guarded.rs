//! The protected paths that exist now, found so that a shell command can be kept from them.

use std::{
    ffi::OsStr,
    fs, io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use super::{
    protect::{STEERING, is_private_name},
    root::{Root, folded, real},
};
use crate::protocol::Hash;

/// Each costs a mount.
const MAX_GUARDED: usize = 2000;

#[derive(Default)]
pub struct Guarded {
    /// Files and folders that steer agents.
    pub steering: Vec<(PathBuf, Identity)>,
    /// `.env*`, and folders that cannot be listed, since they might hold one.
    private: Vec<PathBuf>,
}

/// Of the folder that an entry is in, its name, and where it leads if it is a link. That outlasts an editor's save and
/// a move of the folder.
pub type Identity = Hash;

fn identity(folder: u64, path: &Path) -> Identity {
    let link = path.read_link().unwrap_or_default();
    let [name, link] = [path.file_name().unwrap_or_default(), link.as_os_str()].map(OsStr::as_encoded_bytes);
    Hash::of(&[&folder.to_le_bytes()[..], name, b"/", link].concat())
}

/// Tells by its name, and whether it is a link, if an entry of the folder steers agents.
fn steers_in(root: &Root, folder: &Path) -> impl Fn(&OsStr, bool) -> bool {
    let above = folded(folder.file_name().unwrap_or_default());
    let fenced = root.fence.protected.iter().filter(|path| path.parent() == Some(folder));
    let named = STEERING.iter().filter_map(|(name, _)| match name.split_once('/') {
        Some((parent, name)) => (parent == above).then_some(name),
        None => Some(*name),
    });
    let names: Vec<_> =
        fenced.filter_map(|path| path.file_name()).chain(named.map(AsRef::as_ref)).map(folded).collect();
    move |name, is_link| {
        let lower = folded(name);
        // Links are not followed here, so one in place of `.claude` counts as the skills that it may lead to.
        let opens = |(path, _): &(&str, _)| path.split_once('/').is_some_and(|(first, _)| first == lower);
        names.contains(&lower) || (is_link && STEERING.iter().any(opens))
    }
}

/// The names on the way to `path` that steer agents, whether or not they exist.
pub fn steering_on_the_way<'a>(root: &'a Root, path: &'a Path) -> impl Iterator<Item = (&'a Path, Identity)> {
    path.ancestors().filter_map(|entry| {
        let folder = entry.parent().filter(|folder| folder.starts_with(&root.path))?;
        let inode = || folder.metadata().map_or(0, |folder| folder.ino());
        steers_in(root, folder)(entry.file_name()?, entry.is_symlink()).then(|| (entry, identity(inode(), entry)))
    })
}

impl Guarded {
    /// Lists every folder, ignored ones too.
    pub fn find(root: &Root) -> Self {
        let (mut found, mut ahead) = (Self::default(), vec![root.path.clone()]);
        while let Some(folder) = ahead.pop() {
            if found.search(root, &folder, &mut ahead).is_err() {
                found.private.push(folder);
            }
        }
        found
    }

    fn search(&mut self, root: &Root, folder: &Path, ahead: &mut Vec<PathBuf>) -> io::Result<()> {
        let steers = steers_in(root, folder);
        // A folder that can be listed but not entered hides its files from a mount, though not from a later `chmod`.
        let inode = folder.join(".").metadata()?.ino();
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            let name = entry.file_name();
            if is_private_name(&name) {
                self.private.push(entry.path());
                continue;
            }
            let kind = entry.file_type()?;
            if steers(&name, kind.is_symlink()) {
                self.steering.push((entry.path(), identity(inode, &entry.path())));
            }
            if kind.is_dir() && name != ".git" && !root.is_state(&entry.path()) {
                ahead.push(entry.path());
            }
        }
        Ok(())
    }

    /// What a command must not change, and what it must not read.
    pub fn covers(&self, root: &Root) -> Result<[Vec<PathBuf>; 2], String> {
        if self.steering.len() + self.private.len() > MAX_GUARDED {
            return Err(format!("the workspace has over {MAX_GUARDED} protected paths to guard; set `unlock`"));
        }
        let target = |path: &PathBuf| real(path, true, &mut Vec::new()).ok().filter(|to| to.exists());
        let inside = |path: &PathBuf| path.starts_with(&root.path);
        // The fence may hold the root itself, or a folder above it.
        let whole = root.fence.protected.iter().find(|path| root.path.starts_with(path)).map(|_| &root.path);
        let steering = self.steering.iter().map(|(path, _)| path).chain(whole);
        let private = self.private.iter().filter_map(target).filter(inside);
        Ok([steering.filter_map(target).filter(inside).collect(), private.collect()])
    }
}
