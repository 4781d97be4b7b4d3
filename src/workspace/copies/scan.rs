//! Takes a snapshot of the files in a folder that Git would not ignore. The folder need not be a repository.

use std::{
    collections::{BTreeSet, HashMap},
    ffi::OsStr,
    io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use cap_std::fs::{Dir, Metadata, MetadataExt};
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::objects::{Entry, EntryKind, ObjectStore, Tree, entries_under};
use crate::{
    protocol::Hash,
    workspace::files::root::{fold_case, listed_file, read_within, regular_file, subfolder},
};

const MAX_IGNORE_FILE_BYTES: u64 = 4 << 20;
const MAX_DEPTH: usize = 256;

/// The hashes of files that have been read, with what `stat` said of each at the time.
#[derive(Default)]
pub struct HashCache(HashMap<PathBuf, ([i64; 6], Hash)>);

pub struct Scan<'a> {
    pub objects: &'a ObjectStore,
    pub cache: &'a mut HashCache,
    /// The real workspace, whose place decides which rules from outside it apply.
    pub workspace: &'a Path,
    /// Files that count even if a rule ignores them.
    pub tracked: &'a Tree,
    /// Paths that stay ignored whatever the rules now say.
    pub ignored: &'a BTreeSet<PathBuf>,
    /// For an overlay, its writable layer and the files below that. What is not in the layer cannot have changed.
    pub layers: Option<(&'a Path, &'a Tree)>,
    pub found: Snapshot,
}

#[derive(Default)]
pub struct Snapshot {
    pub tree: Tree,
    /// The outermost files and folders that were left out.
    pub ignored: BTreeSet<PathBuf>,
    /// Has been given the files' times and modes, which the tree does not hold.
    pub metadata: blake3::Hasher,
}

impl Scan<'_> {
    pub fn run(mut self, root: &Path) -> io::Result<Snapshot> {
        let dir = Dir::open_ambient_dir(root, cap_std::ambient_authority())?;
        self.folder(&dir, Path::new(""), &mut outer_rules(self.workspace), false)?;
        Ok(self.found)
    }

    fn folder(&mut self, dir: &Dir, folder: &Path, rules: &mut Vec<Gitignore>, in_ignored: bool) -> io::Result<()> {
        if folder.iter().count() > MAX_DEPTH {
            return Err(io::Error::other(format!("folders are nested over {MAX_DEPTH} deep")));
        }
        let outer = rules.len();
        if let Ok(Some(text)) =
            regular_file(dir, ".gitignore".as_ref()).and_then(|file| read_within(&file, MAX_IGNORE_FILE_BYTES))
        {
            rules.extend(parse_rules(&self.workspace.join(folder), &text));
        }
        for entry in dir.entries()? {
            let name = entry?.file_name();
            let path = folder.join(&name);
            match self.entry(dir, &name, &path, rules, in_ignored) {
                Ok(()) => {}
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                // What cannot be read must not look deleted.
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => self.keep(self.tracked, &path),
                Err(error) => return Err(io::Error::other(format!("{}: {error}", name.display()))),
            }
        }
        rules.truncate(outer);
        Ok(())
    }

    fn keep(&mut self, from: &Tree, path: &Path) {
        self.found.tree.extend(entries_under(from, path).map(|(path, entry)| (path.clone(), *entry)));
    }

    fn entry(
        &mut self,
        dir: &Dir,
        name: &OsStr,
        path: &Path,
        rules: &mut Vec<Gitignore>,
        in_ignored: bool,
    ) -> io::Result<()> {
        if fold_case(name) == ".git" {
            return Ok(());
        }
        if let Some((upper, lower)) = self.layers
            && upper.join(path).symlink_metadata().is_err()
        {
            self.keep(lower, path);
            return Ok(());
        }
        let (metadata, full) = (dir.symlink_metadata(name)?, self.workspace.join(path));
        let rule = rules.iter().rev().map(|rules| rules.matched(&full, metadata.is_dir())).find(|rule| !rule.is_none());
        let is_ignored = in_ignored || self.ignored.contains(path) || rule.is_some_and(|rule| rule.is_ignore());
        if is_ignored && entries_under(self.tracked, path).next().is_none() {
            self.found.ignored.insert(path.into());
        } else if metadata.is_dir() {
            self.folder(&subfolder(dir, name)?, path, rules, is_ignored)?;
        } else if let Some(entry) = self.cached_entry(dir, name, path, &metadata)? {
            self.found.metadata.update(
                &[metadata.mtime(), metadata.mtime_nsec(), metadata.mode().into()].map(i64::to_le_bytes).concat(),
            );
            self.found.tree.insert(path.into(), entry);
        }
        Ok(())
    }

    fn cached_entry(&mut self, dir: &Dir, name: &OsStr, path: &Path, stat: &Metadata) -> io::Result<Option<Entry>> {
        let stamp =
            [stat.ino() as i64, stat.len() as i64, stat.mtime(), stat.mtime_nsec(), stat.ctime(), stat.ctime_nsec()];
        if let Some((known, hash)) = self.cache.0.get(path)
            && *known == stamp
        {
            return Ok(kind_of(stat).map(|kind| Entry { kind, hash: *hash }));
        }
        // A file that was changed within the clock's last tick can change again and keep its times.
        let tick = Duration::from_millis(if stat.ctime_nsec() == 0 { 2000 } else { 20 });
        let changed = SystemTime::UNIX_EPOCH + Duration::new(stat.ctime().max(0) as u64, stat.ctime_nsec() as u32);
        let is_settled = changed.elapsed().is_ok_and(|age| age > tick);
        let entry = read_entry(self.objects, dir, name, stat)?;
        if is_settled && let Some(entry) = entry {
            self.cache.0.insert(path.into(), (stamp, entry.hash));
        }
        Ok(entry)
    }
}

fn kind_of(metadata: &Metadata) -> Option<EntryKind> {
    if metadata.is_symlink() {
        Some(EntryKind::Link)
    } else if !metadata.is_file() {
        None
    } else if metadata.mode() & 0o100 != 0 {
        Some(EntryKind::Executable)
    } else {
        Some(EntryKind::File)
    }
}

/// Stores a file or a link. `None` for anything else.
pub fn read_entry(objects: &ObjectStore, dir: &Dir, name: &OsStr, metadata: &Metadata) -> io::Result<Option<Entry>> {
    let Some(kind) = kind_of(metadata) else { return Ok(None) };
    let hash = if kind == EntryKind::Link {
        objects.store(dir.read_link_contents(name)?.as_os_str().as_bytes())?
    } else {
        objects.store_file(&listed_file(dir, name)?.0)?
    };
    Ok(Some(Entry { kind, hash }))
}

/// The rules that do not come from the workspace's own `.gitignore` files, weakest first.
fn outer_rules(workspace: &Path) -> Vec<Gitignore> {
    // Running any Python test leaves these, also in a folder that has no rules.
    let mut rules = Vec::from_iter(parse_rules(workspace, b"__pycache__/"));
    let Some(repository) = workspace.ancestors().find(|folder| folder.join(".git").exists()) else { return rules };
    rules.push(GitignoreBuilder::new(repository).build_global().0);
    let mut files = vec![(repository, repository.join(".git/info/exclude"))];
    let above: Vec<&Path> = workspace.ancestors().skip(1).take_while(|folder| folder.starts_with(repository)).collect();
    files.extend(above.into_iter().rev().map(|folder| (folder, folder.join(".gitignore"))));
    for (folder, file) in files {
        let Some(found) = std::fs::read(file).ok().and_then(|text| parse_rules(folder, &text)) else { continue };
        // A repository that ignores the whole workspace, such as one of a home folder, has no say in it.
        if folder == workspace || !found.matched_path_or_any_parents(workspace, true).is_ignore() {
            rules.push(found);
        }
    }
    rules
}

fn parse_rules(folder: &Path, text: &[u8]) -> Option<Gitignore> {
    let mut builder = GitignoreBuilder::new(folder);
    for line in String::from_utf8_lossy(text).trim_start_matches('\u{feff}').lines() {
        // Git also passes over a pattern that it cannot read.
        _ = builder.add_line(None, line);
    }
    builder.build().ok()
}
