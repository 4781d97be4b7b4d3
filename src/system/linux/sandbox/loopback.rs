//! A private network with only a loopback interface, so that programs in it can reach each other and nothing else.

use std::{io, os::fd::AsRawFd, process::Stdio, sync::LazyLock};

use rustix::{net, thread::UnshareFlags};

use super::{mounts::MountPlan, shell_after, view::Namespaces};
use crate::system::FolderView;

/// A network namespace that several programs can share, and the user namespace that owns it.
#[derive(Debug)]
pub struct Loopback {
    pub(super) namespaces: Namespaces,
}

/// Whether this system lets us make one. The first call starts a process to find out.
pub fn is_supported() -> bool {
    static WORKS: LazyLock<bool> = LazyLock::new(|| Loopback::create(None).is_ok());
    *WORKS
}

impl Loopback {
    /// Only a process with one thread can make a user namespace, so a short-lived child does it.
    /// For commands with a `view`, it is made within the namespaces of that.
    pub fn create(view: Option<&FolderView>) -> io::Result<Self> {
        let view = Namespaces::of_view(view)?;
        let plan = MountPlan::trial();
        let mut command = shell_after("read _", move || {
            if let Some(view) = &view {
                view.enter()?;
            }
            plan.enter_user_namespace()?;
            enter_new()
        });
        let mut child = command.stdin(Stdio::piped()).spawn()?;
        let namespaces = Namespaces::of_process(child.id(), "net");
        // Waiting closes its input, which ends it.
        child.wait()?;
        Ok(Self { namespaces: namespaces? })
    }
}

/// Moves the calling process, which has just made a user namespace, into a new network with its loopback up.
#[allow(unsafe_code)]
pub(super) fn enter_new() -> io::Result<()> {
    // SAFETY: the danger of `unshare` is in `UnshareFlags::FILES`, which is not used.
    // Zero is valid for every field of `ifreq`, which outlives the call that reads it.
    unsafe {
        rustix::thread::unshare_unsafe(UnshareFlags::NEWNET)?;
        let socket =
            net::socket_with(net::AddressFamily::INET, net::SocketType::DGRAM, net::SocketFlags::CLOEXEC, None)?;
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&[b'l' as libc::c_char, b'o' as libc::c_char]);
        request.ifr_ifru.ifru_flags = libc::IFF_UP as libc::c_short;
        if libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &raw const request) < 0 {
            return Err(io::Error::last_os_error());
        }
    }
    Ok(())
}
