//! A copy of a Git folder, which a command sees in its place. So the command cannot read what the user stages or commits
//! while it runs, and its `HEAD` never names a commit that it does not have.
//!
//! An agent may have made the folder, so no link in it is followed.

use std::{
    collections::{BTreeSet, HashSet},
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use cap_std::{ambient_authority, fs::Dir};

use super::Repository;
use crate::{
    sandbox::{self, ReplacedFolder},
    workspace::{
        files::root::{WorkspaceRoot, folder_below, listed_file, subfolder},
        protection::private::{UNFINISHED_WORK_FOLDERS, is_saved_diff},
    },
};

/// A larger object or pack is mounted, and not copied. Git never changes one.
const MAX_COPIED_BYTES: u64 = 1 << 20;

enum Treatment {
    Copy,
    /// The command sees the real file or folder.
    Mount,
    Skip,
}

/// Chooses by an entry's real path, and by its size if it is not a folder.
type Chooser<'a> = &'a dyn Fn(&Path, Option<u64>) -> Treatment;

pub struct Snapshot {
    pub folder: ReplacedFolder,
    source: Dir,
    target: Dir,
}

impl Snapshot {
    /// One for each outermost Git folder, with those of the submodules and work trees in it. Each shows the real object
    /// stores at first. The branches and their logs are copied only if `freezes_refs`.
    pub fn take_all(root: &WorkspaceRoot, repositories: &[Repository], freezes_refs: bool) -> io::Result<Vec<Self>> {
        let git_dirs: BTreeSet<_> = repositories.iter().flat_map(|it| [&*it.common, &*it.git_dir]).collect();
        let mut snapshots = Vec::<Self>::new();
        for path in &git_dirs {
            if snapshots.last().is_some_and(|outer| path.starts_with(&outer.folder.path)) {
                continue;
            }
            let source = match path.strip_prefix(&root.path) {
                Ok(inside) => root.folder(inside)?,
                Err(_) => Dir::open_ambient_dir(path, ambient_authority())?,
            };
            let content = Arc::new(sandbox::scratch_folder()?);
            let target = Dir::open_ambient_dir(content.path(), ambient_authority())?;
            let folder = ReplacedFolder { path: path.into(), content, kept: Vec::new() };
            let mut snapshot = Self { folder, source, target };
            snapshot.copy(path, &|path, size| treatment(&git_dirs, path, size.is_none(), freezes_refs))?;
            snapshots.push(snapshot);
        }
        Ok(snapshots)
    }

    /// Adds these files of an object store, and moves in the packs from the folder `packs`.
    pub fn add_objects(&mut self, store: &Path, files: &HashSet<PathBuf>, packs: &Path) -> io::Result<()> {
        self.copy(store, &|path, size| match size {
            None if path.parent() == Some(store) => Treatment::Copy,
            Some(size) if files.contains(path) && size > MAX_COPIED_BYTES => Treatment::Mount,
            Some(_) if files.contains(path) => Treatment::Copy,
            _ => Treatment::Skip,
        })?;
        let packs = Dir::open_ambient_dir(packs, ambient_authority())?;
        for entry in packs.entries()? {
            let name = entry?.file_name();
            packs.rename(&name, &self.target, self.inside(store).join("pack").join(&name))?;
        }
        Ok(())
    }

    fn inside<'a>(&self, path: &'a Path) -> &'a Path {
        path.strip_prefix(&self.folder.path).unwrap_or(path)
    }

    /// Copies the content of a folder that the snapshot already has.
    fn copy(&mut self, folder: &Path, choose: Chooser) -> io::Result<()> {
        let inside = self.inside(folder);
        let (source, target) = (folder_below(&self.source, inside)?, folder_below(&self.target, inside)?);
        self.copy_entries(&source, &target, folder, choose)
    }

    fn copy_entries(&mut self, source: &Dir, target: &Dir, folder: &Path, choose: Chooser) -> io::Result<()> {
        for entry in source.entries()? {
            // A file may go while we copy, and one that we cannot read is of no use to the command either.
            if let Err(error) = self.copy_entry(source, target, &folder.join(entry?.file_name()), choose)
                && !matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied)
            {
                return Err(error);
            }
        }
        Ok(())
    }

    fn copy_entry(&mut self, source: &Dir, target: &Dir, path: &Path, choose: Chooser) -> io::Result<()> {
        let name = path.file_name().unwrap_or_default();
        let metadata = source.symlink_metadata(name)?;
        match choose(path, (!metadata.is_dir()).then_some(metadata.len())) {
            Treatment::Skip => {}
            _ if metadata.is_symlink() => target.symlink_contents(source.read_link_contents(name)?, name)?,
            Treatment::Copy if metadata.is_dir() => {
                target.create_dir(name)?;
                self.copy_entries(&subfolder(source, name)?, &subfolder(target, name)?, path, choose)?;
            }
            Treatment::Copy if metadata.is_file() => {
                let (mut file, metadata) = listed_file(source, name)?;
                let mut copy = target.create(name)?.into_std();
                io::copy(&mut file, &mut copy)?;
                // Git compares the time of the index with those of the files.
                copy.set_modified(metadata.modified()?)?;
            }
            Treatment::Copy => {}
            Treatment::Mount => {
                if metadata.is_dir() {
                    target.create_dir(name)?
                } else {
                    target.write(name, "")?
                }
                self.folder.kept.push(path.into());
            }
        }
        Ok(())
    }
}

/// Folders that are not named here, such as `lfs` and `rr-cache`, may hold the content of files.
fn treatment(git_dirs: &BTreeSet<&Path>, path: &Path, is_folder: bool, freezes_refs: bool) -> Treatment {
    if is_saved_diff(path) {
        return Treatment::Skip;
    }
    let leads_to_git_dir = git_dirs.range(path..).next().is_some_and(|next| next.starts_with(path));
    // The last entry on the way to `path` that is directly in a Git folder.
    let top = path.ancestors().find(|it| it.parent().is_some_and(|parent| git_dirs.contains(parent))).unwrap_or(path);
    match top.file_name().and_then(|name| name.to_str()) {
        _ if leads_to_git_dir || (top == path && !is_folder) => Treatment::Copy,
        // A log's messages can hold a URL with a token, so the command never sees the ones that are written meanwhile.
        Some("logs" | "refs" | "reftable") if freezes_refs => Treatment::Copy,
        Some(name) if UNFINISHED_WORK_FOLDERS.contains(&name) => Treatment::Copy,
        Some("hooks" | "info" | "objects" | "refs") => Treatment::Mount,
        _ => Treatment::Skip,
    }
}
