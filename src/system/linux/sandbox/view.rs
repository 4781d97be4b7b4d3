//! Mounts a folder or an overlay at another folder's path, in namespaces that commands then join.

use std::{
    ffi::{CStr, CString},
    fs::File,
    io,
    os::{
        fd::AsFd,
        unix::{ffi::OsStrExt, process::CommandExt},
    },
    path::{Path, PathBuf},
    process::{Child, Stdio},
};

use rustix::{
    fs::{CWD, FileType, Mode, mknodat},
    mount::{MountFlags, MountPropagationFlags, mount, mount_bind_recursive, mount_change, mount_remount},
    thread::{LinkNameSpaceType, move_into_link_name_space},
};

use super::{mounts::MountPlan, shell_after};
use crate::system::FolderView;

/// An idle process holds the namespaces. It ends when this is dropped, or when our process ends and closes its input.
pub struct MountedView {
    pub view: FolderView,
    holder: Child,
}

impl MountedView {
    /// The paths in `options` are relative to `folder`.
    pub fn overlay(folder: &Path, options: &'static CStr, shown_at: &Path) -> io::Result<Self> {
        let mut mounted =
            hold(folder, shown_at, move |at| mount(c"overlay", at, c"overlay", MountFlags::empty(), options))?;
        let its_root = PathBuf::from(format!("/proc/{}/root", mounted.holder.id()));
        mounted.view.files = its_root.join(shown_at.strip_prefix("/").unwrap_or(shown_at));
        // Some systems keep us out of another process's root.
        mounted.view.files.read_dir()?;
        Ok(mounted)
    }

    /// An overlay remembers what it has found below it, and cannot list a folder that has been removed there since.
    /// Remounting it makes it forget every entry that is not in use.
    pub fn forget_entries(&self) -> io::Result<()> {
        let Some(namespaces) = Namespaces::of_view(Some(&self.view))? else { return Ok(()) };
        let target = CString::new(self.view.shown_at.as_os_str().as_bytes())?;
        let mut command = shell_after(":", move || {
            namespaces.enter()?;
            Ok(mount_remount(target.as_c_str(), MountFlags::empty(), c"")?)
        });
        command.status().map(drop)
    }

    /// Hides whatever an overlay's lower layers have at this path.
    pub fn create_whiteout(path: &Path) -> io::Result<()> {
        Ok(mknodat(CWD, path, FileType::CharacterDevice, Mode::empty(), 0)?)
    }

    pub fn bind(files: &Path, shown_at: &Path) -> io::Result<Self> {
        hold(files, shown_at, |at| mount_bind_recursive(c".", at))
    }
}

impl Drop for MountedView {
    fn drop(&mut self) {
        _ = self.holder.kill();
        _ = self.holder.wait();
    }
}

fn hold(
    folder: &Path,
    shown_at: &Path,
    mount_at: impl Fn(&CStr) -> rustix::io::Result<()> + Send + Sync + 'static,
) -> io::Result<MountedView> {
    let (plan, target) = (MountPlan::trial(), CString::new(shown_at.as_os_str().as_bytes())?);
    let mut command = shell_after("read _", move || {
        plan.enter_user_namespace()?;
        mount_change(c"/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
        Ok(mount_at(&target)?)
    });
    let holder = command.current_dir(folder).process_group(0).stdin(Stdio::piped()).spawn()?;
    let view = FolderView { files: folder.into(), shown_at: shown_at.into(), namespaces_of: Some(holder.id()) };
    Ok(MountedView { view, holder })
}

/// A user namespace and one that it owns, opened before the fork.
#[derive(Debug)]
pub(super) struct Namespaces {
    user: File,
    owned: File,
}

impl Namespaces {
    /// `kind` is the owned one's name in `/proc/PID/ns`.
    pub fn of_process(pid: u32, kind: &str) -> io::Result<Self> {
        let open = |kind: &str| File::open(format!("/proc/{pid}/ns/{kind}"));
        Ok(Self { user: open("user")?, owned: open(kind)? })
    }

    /// A child must enter these before it makes or joins any other namespace.
    pub fn of_view(view: Option<&FolderView>) -> io::Result<Option<Self>> {
        view.and_then(|view| view.namespaces_of).map(|holder| Self::of_process(holder, "mnt")).transpose()
    }

    /// Runs in the child, between `fork` and `exec`.
    pub fn enter(&self) -> io::Result<()> {
        move_into_link_name_space(self.user.as_fd(), Some(LinkNameSpaceType::User))?;
        Ok(move_into_link_name_space(self.owned.as_fd(), None)?)
    }
}
