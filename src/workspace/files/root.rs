//! The workspace's folder: where a path really leads, and handles that cannot be led anywhere else.
//!
//! A path is resolved once, links and all, and checked. It is then opened name by name without following links, so
//! a link that appears in between fails the call instead of redirecting it.

use std::{
    ffi::{OsStr, OsString},
    fs::{File, Metadata},
    io::{self, Read},
    path::{Component, Path, PathBuf},
};

use cap_std::fs::Dir;
use rustix::fs::{Mode, OFlags};

use crate::{protocol::escape_control_line, sandbox::FolderView, workspace::ProtectedPaths};

/// Linux's own limits.
const MAX_LINKS: usize = 40;
const MAX_PATH_BYTES: usize = 4096;

pub struct WorkspaceRoot {
    /// Canonical.
    pub path: PathBuf,
    pub protection: ProtectedPaths,
    /// For a private copy, which agents know by the real workspace's path.
    pub view: Option<FolderView>,
}

/// A path inside the root, free of links and `..`. It need not exist.
#[derive(Debug, Clone, derive_more::Display)]
#[display("{}", escape_control_line(&self.key()))]
pub struct ResolvedPath {
    /// Relative to the root, and empty for the root itself.
    pub path: PathBuf,
    /// Each spelling of it on the way here, one for each link followed.
    pub aliases: Vec<PathBuf>,
}

impl WorkspaceRoot {
    pub fn open(path: &Path, mut protection: ProtectedPaths) -> io::Result<Self> {
        let path = path.canonicalize()?;
        protection.state_dir = real_path(&std::path::absolute(&protection.state_dir)?)?;
        open_root(&path)?;
        Ok(Self { path, protection, view: None })
    }

    /// With `follow` off, a link in the last position is itself the place.
    pub fn resolve(&self, given: &str, follow: bool) -> Result<ResolvedPath, String> {
        if given.len() > MAX_PATH_BYTES || given.contains('\0') {
            return Err(format!("a path has at most {MAX_PATH_BYTES} bytes, and no NUL"));
        }
        let mut aliases = Vec::new();
        let full = self
            .resolve_links(&self.path.join(given), follow, &mut aliases)
            .map_err(|error| format!("{given}: {error}"))?;
        let Ok(path) = full.strip_prefix(&self.path) else {
            return Err(format!(
                "{given} is outside the workspace, which is {}. Give a path relative to that folder",
                self.shown_path().display()
            ));
        };
        if self.is_state(&full) {
            return Err(format!("{given} is in Flightdeck's state folder, which no tool can reach"));
        }
        let aliases = aliases.iter().filter_map(|alias| alias.strip_prefix(&self.path).ok().map(Path::to_owned));
        Ok(ResolvedPath { path: path.into(), aliases: aliases.collect() })
    }

    pub fn is_state(&self, full: &Path) -> bool {
        match &self.view {
            // The copy itself is kept in the state folder.
            Some(view) => is_within(&view.to_shown(full), &self.protection.state_dir),
            None => is_within(full, &self.protection.state_dir),
        }
    }

    /// The path by which agents know the root.
    pub fn shown_path(&self) -> &Path {
        self.view.as_ref().map_or(&self.path, |view| &view.shown_at)
    }

    /// Like [`real_path`], as an agent sees it: a way into the real workspace leads into its private copy.
    pub fn real_path(&self, path: &Path) -> io::Result<PathBuf> {
        self.resolve_links(path, true, &mut Vec::new())
    }

    /// Like [`resolve_links`], as an agent sees it.
    pub fn resolve_links(&self, path: &Path, follow: bool, aliases: &mut Vec<PathBuf>) -> io::Result<PathBuf> {
        let Some(view) = &self.view else { return resolve_links(path, follow, aliases) };
        let resolved = follow_links(&view.to_shown(path), follow, aliases, |at| view.to_files(at).read_link());
        for alias in aliases {
            *alias = view.to_files(alias);
        }
        Ok(view.to_files(&resolved?))
    }

    /// The root is opened by its path each time, as the shell does, so both see the same folder if it is replaced.
    pub fn folder(&self, path: &Path) -> io::Result<Dir> {
        let root = open_root(&self.path).map_err(|error| {
            io::Error::other(format!("the workspace {} cannot be opened: {error}", self.path.display()))
        })?;
        folder_below(&root, path)
    }

    pub fn file(&self, place: &ResolvedPath) -> io::Result<(File, Metadata)> {
        regular_file(&self.folder(place.parent())?, place.name())
    }
}

impl ResolvedPath {
    pub fn parent(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    pub fn name(&self) -> &OsStr {
        self.path.file_name().unwrap_or(OsStr::new("."))
    }

    /// The one spelling that policy, diffs and receipts use.
    pub fn key(&self) -> String {
        if self.path.as_os_str().is_empty() { ".".into() } else { self.path.to_string_lossy().into_owned() }
    }

    pub fn describe_error(&self, error: io::Error) -> String {
        match error.kind() {
            io::ErrorKind::NotFound => format!("{self} does not exist"),
            io::ErrorKind::IsADirectory => format!("`{self}` is a folder, not a file. List it with list_dir"),
            io::ErrorKind::NotADirectory => {
                format!("{self} is not a folder, or lies below a file. Read a file with read_file")
            }
            _ => format!("{self}: {error}"),
        }
    }
}

/// Like `Path::starts_with`, in any letter case: some file systems make no difference.
pub fn is_within(path: &Path, folder: &Path) -> bool {
    let mut names = path.iter();
    folder.iter().all(|wanted| names.next().is_some_and(|name| name == wanted || fold_case(name) == fold_case(wanted)))
}

/// The name in lower case. It goes through upper case first, because such file systems also take `ſ` for `s`.
pub fn fold_case(name: &OsStr) -> String {
    let name = name.to_string_lossy();
    if name.is_ascii() { name.to_ascii_lowercase() } else { name.to_uppercase().to_lowercase() }
}

/// Like `canonicalize`, for an absolute path that need not exist.
pub fn real_path(path: &Path) -> io::Result<PathBuf> {
    resolve_links(path, true, &mut Vec::new())
}

/// Like [`real_path`], and adds to `aliases` the spelling of the path at each link that it follows.
pub fn resolve_links(path: &Path, follow: bool, aliases: &mut Vec<PathBuf>) -> io::Result<PathBuf> {
    follow_links(path, follow, aliases, Path::read_link)
}

fn follow_links(
    path: &Path,
    follow: bool,
    aliases: &mut Vec<PathBuf>,
    read_link: impl Fn(&Path) -> io::Result<PathBuf>,
) -> io::Result<PathBuf> {
    let backwards = |path: &Path| path.iter().rev().map(OsString::from).collect::<Vec<_>>();
    let (mut at, mut remaining) = (PathBuf::new(), backwards(path));
    while let Some(name) = remaining.pop() {
        match Path::new(&name).components().next() {
            Some(Component::CurDir) | None => continue,
            Some(Component::ParentDir) => _ = at.pop(),
            Some(_) => at.push(name),
        }
        if (follow || !remaining.is_empty())
            && let Ok(target) = read_link(&at)
        {
            if aliases.len() == MAX_LINKS {
                return Err(rustix::io::Errno::LOOP.into());
            }
            aliases.push(at.iter().chain(remaining.iter().rev().map(OsString::as_os_str)).collect());
            at.pop();
            remaining.extend(backwards(&target));
        }
    }
    Ok(at)
}

fn open_root(path: &Path) -> io::Result<Dir> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(Dir::from_std_file(rustix::fs::open(path, flags, Mode::empty())?.into()))
}

fn open(dir: &Dir, name: &OsStr, flags: OFlags) -> io::Result<File> {
    Ok(rustix::fs::openat(dir, name, flags | OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())?
        .into())
}

pub fn subfolder(dir: &Dir, name: &OsStr) -> io::Result<Dir> {
    open(dir, name, OFlags::DIRECTORY).map(Dir::from_std_file)
}

/// Opens a folder at any depth, name by name.
pub fn folder_below(top: &Dir, path: &Path) -> io::Result<Dir> {
    path.iter().try_fold(top.try_clone()?, |dir, name| subfolder(&dir, name))
}

/// Like [`folder_below`]. It makes the folders that are missing, and counts them in `made`.
pub fn make_folder_below(top: &Dir, path: &Path, made: &mut usize) -> io::Result<Dir> {
    path.iter().try_fold(top.try_clone()?, |dir, name| match subfolder(&dir, name) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            dir.create_dir(name)?;
            *made += 1;
            subfolder(&dir, name)
        }
        opened => opened,
    })
}

/// Removes up to `count` folders above `path`, for as long as they are empty.
pub fn remove_empty_parents(top: &Dir, path: &Path, count: usize) {
    let mut folders = path.ancestors().skip(1).take(count).filter_map(|path| path.parent().zip(path.file_name()));
    _ = folders.try_for_each(|(parent, name)| folder_below(top, parent)?.remove_dir(name));
}

/// Refuses all else before opening it: opening a device can act on it, and opening a FIFO can block for ever.
pub fn regular_file(dir: &Dir, name: &OsStr) -> io::Result<(File, Metadata)> {
    match dir.symlink_metadata(name)?.file_type() {
        kind if kind.is_file() => {}
        kind if kind.is_dir() => {
            return Err(io::Error::new(io::ErrorKind::IsADirectory, "it is a folder, not a regular file"));
        }
        kind if kind.is_symlink() => return Err(not_regular_file("a symbolic link")),
        _ => return Err(not_regular_file("a device, socket or pipe")),
    }
    listed_file(dir, name)
}

fn not_regular_file(what: &str) -> io::Error {
    io::Error::other(format!("it is {what}, not a regular file"))
}

/// Opens an entry that has just been seen to be a regular file.
pub fn listed_file(dir: &Dir, name: &OsStr) -> io::Result<(File, Metadata)> {
    let file = open(dir, name, OFlags::NONBLOCK | OFlags::NOCTTY)?;
    let metadata = file.metadata()?;
    if metadata.is_file() { Ok((file, metadata)) } else { Err(not_regular_file("changing")) }
}

/// The file's content, or `None` if it has more than `limit` bytes.
pub fn read_within((file, metadata): &(File, Metadata), limit: u64) -> io::Result<Option<Vec<u8>>> {
    if metadata.len() > limit {
        return Ok(None);
    }
    let mut bytes = Vec::with_capacity(metadata.len() as usize);
    file.take(limit).read_to_end(&mut bytes)?;
    Ok(Some(bytes))
}
