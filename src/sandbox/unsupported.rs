//! Confinement on systems other than Linux: there is none.

use std::{io, path::Path};

use tokio::process::Command;

use super::{FileCall, FileCheck, FolderView, NetworkAccess, SandboxPolicy};

pub fn check(_: &NetworkAccess) -> Result<(), String> {
    Err("confinement needs Linux".into())
}

pub fn supports_mount_masks() -> bool {
    false
}

pub fn confines_signals() -> bool {
    false
}

#[derive(Debug)]
pub struct Loopback;

impl Loopback {
    pub fn create(_: Option<&FolderView>) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

/// It cannot be made, so folders are listed each time.
pub enum FolderWatch {}

impl FolderWatch {
    pub fn new() -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn max_folders() -> usize {
        0
    }

    pub fn folder_count(&self) -> usize {
        match *self {}
    }

    pub fn add(&mut self, _: &Path, _: &Path) -> io::Result<()> {
        match *self {}
    }

    pub fn take_changes(&mut self, _: impl FnMut(&Path) -> bool) -> bool {
        match *self {}
    }
}

pub struct MountedView {
    pub view: FolderView,
}

impl MountedView {
    pub fn overlay(_: &Path, _: &'static std::ffi::CStr, _: &Path) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn forget_entries(&self) -> io::Result<()> {
        Ok(())
    }

    pub fn bind(_: &Path, _: &Path) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

pub struct Supervisor(FileCheck);

impl Supervisor {
    pub fn start(self) -> io::Result<()> {
        (self.0)(0, FileCall::Unknown);
        Ok(())
    }
}

pub fn confine(
    _: &mut Command,
    _: &SandboxPolicy,
    _: &Path,
    check: Option<FileCheck>,
) -> io::Result<Option<Supervisor>> {
    Ok(check.map(Supervisor))
}
