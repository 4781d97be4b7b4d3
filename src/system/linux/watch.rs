//! Learns from inotify what has changed in some folders.
//!
//! The kernel queues an event before the change returns, so a read of the queue misses nothing that came before it.

use std::{
    collections::{HashMap, HashSet},
    ffi::OsStr,
    io,
    mem::MaybeUninit,
    os::{fd::OwnedFd, unix::ffi::OsStrExt},
    path::{Path, PathBuf},
};

use rustix::{
    fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags},
    io::Errno,
};

/// Knows which entries have been made, removed or renamed.
pub struct FolderWatch {
    inotify: OwnedFd,
    folders: HashMap<i32, PathBuf>,
}

impl FolderWatch {
    pub fn new() -> io::Result<Self> {
        Ok(Self { inotify: inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?, folders: HashMap::new() })
    }

    /// How many folders this process may watch. The other half of the user's limit is left for editors and the like.
    pub fn max_folders() -> usize {
        let limit = std::fs::read_to_string("/proc/sys/fs/inotify/max_user_watches").unwrap_or_default();
        limit.trim().parse::<usize>().unwrap_or(0) / 2
    }

    pub fn folder_count(&self) -> usize {
        self.folders.len()
    }

    /// Call it before listing the folder. Its entries are reported as if they were in `reported_as`.
    pub fn add(&mut self, folder: &Path, reported_as: &Path) -> io::Result<()> {
        // On a network disk, inotify misses what other machines do.
        if !super::is_on_local_disk(folder)? {
            return Err(io::ErrorKind::Unsupported.into());
        }
        let entries = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE | WatchFlags::ATTRIB;
        let id = inotify::add_watch(&self.inotify, folder, entries | WatchFlags::MOVE_SELF | WatchFlags::ONLYDIR)?;
        self.folders.insert(id, reported_as.into());
        Ok(())
    }

    /// Whether, since the last call, a folder has changed, or a file or link for which `matters` is true.
    pub fn take_changes(&mut self, mut matters: impl FnMut(&Path) -> bool) -> bool {
        let mut buffer = [MaybeUninit::uninit(); 16 << 10];
        let (mut events, mut has_changed) = (inotify::Reader::new(&self.inotify, &mut buffer), false);
        loop {
            let event = match events.next() {
                Ok(event) => event,
                Err(error) => return has_changed || error != Errno::AGAIN,
            };
            let flags = event.events();
            if flags.contains(ReadFlags::IGNORED) {
                self.folders.remove(&event.wd());
            }
            has_changed = has_changed
                || match (self.folders.get(&event.wd()), event.file_name()) {
                    (Some(folder), Some(name)) if !flags.contains(ReadFlags::ISDIR) => {
                        !flags.contains(ReadFlags::ATTRIB) && matters(&folder.join(OsStr::from_bytes(name.to_bytes())))
                    }
                    // It is about a folder, or the queue has overflowed.
                    _ => true,
                };
        }
    }
}

/// Knows in which folders nothing has happened, so that their files need not be looked at. Where inotify is off, or its
/// limits are reached, no folder counts as quiet.
#[derive(Default)]
pub struct QuietFolders {
    inotify: Option<OwnedFd>,
    folders: HashMap<i32, PathBuf>,
    /// The folders that have had no event since they were last found unchanged.
    pub quiet: HashSet<PathBuf>,
}

impl QuietFolders {
    /// False if the folder cannot be watched.
    pub fn add(&mut self, root: &Path, folder: &Path) -> bool {
        if self.inotify.is_none() {
            self.inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok();
        }
        let Some(inotify) = &self.inotify else { return false };
        let events = WatchFlags::ALL_EVENTS - WatchFlags::ACCESS - WatchFlags::OPEN - WatchFlags::CLOSE_NOWRITE;
        let Ok(descriptor) = inotify::add_watch(inotify, root.join(folder), events) else { return false };
        self.folders.insert(descriptor, folder.into());
        true
    }

    pub fn read_events(&mut self) {
        let Some(inotify) = &self.inotify else { return };
        let mut buffer = [MaybeUninit::uninit(); 8192];
        let mut reader = inotify::Reader::new(inotify, &mut buffer);
        while let Ok(event) = reader.next() {
            // The folders below one that has moved get no event of their own.
            if event.events().intersects(ReadFlags::QUEUE_OVERFLOW | ReadFlags::MOVE_SELF) {
                self.quiet.clear();
            } else if let Some(folder) = self.folders.get(&event.wd()) {
                self.quiet.remove(folder);
            }
        }
    }
}
