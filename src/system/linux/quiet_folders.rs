//! Knows in which folders nothing has happened, so that their files need not be looked at. It uses inotify.
//!
//! Where it is off, or its limits are reached, no folder counts as quiet.

use std::{
    collections::{HashMap, HashSet},
    os::fd::OwnedFd,
    path::{Path, PathBuf},
};

use rustix::fs::inotify::{CreateFlags, ReadFlags, Reader, WatchFlags, add_watch, init};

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
            self.inotify = init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok();
        }
        let Some(inotify) = &self.inotify else { return false };
        let events = WatchFlags::ALL_EVENTS - WatchFlags::ACCESS - WatchFlags::OPEN - WatchFlags::CLOSE_NOWRITE;
        let Ok(descriptor) = add_watch(inotify, root.join(folder), events) else { return false };
        self.folders.insert(descriptor, folder.into());
        true
    }

    pub fn read_events(&mut self) {
        let Some(inotify) = &self.inotify else { return };
        let mut buffer = [std::mem::MaybeUninit::uninit(); 8192];
        let mut reader = Reader::new(inotify, &mut buffer);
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
