//! Linux.

pub mod process;
pub mod sandbox;
mod watch;

use std::{io, path::Path};

pub use watch::{FolderWatch, QuietFolders};

pub const USES_LAUNCHD: bool = false;

/// What every confined program may read. Home folders are left out: they hold keys, and the start-up files that set
/// our environment.
pub const SYSTEM_FOLDERS: &str = "/bin /sbin /usr /lib /lib32 /lib64 /opt /nix /snap /etc /etc/resolv.conf /proc /sys";

/// Why a command outside a private copy needs a person where [`sandbox::supports_mount_masks`] is false.
pub const WHY_COMMANDS_ASK: &str = "user namespaces are off here, so a command cannot be kept from protected files";

/// What `check` says is weaker about private copies in that case.
pub const FULL_COPY_NOTES: &[&str] = &[
    "user namespaces are off, so each copy is a full one, and Landlock and seccomp keep commands in it",
    "commands see the copy at its own path, and have no localhost, so a test that listens needs the network",
    "private files such as .env are left out of the copy, and a rule that hides a file makes commands ask",
    "a hostile command could read a private file in Git's history, or change modes and times outside the copy",
];

/// Whether only this machine changes the files there, and their times come from its clock.
pub fn is_on_local_disk(path: &Path) -> io::Result<bool> {
    /// ext4, XFS, Btrfs, tmpfs, F2FS, ZFS and overlays.
    const LOCAL_FILE_SYSTEMS: [u32; 7] =
        [0xEF53, 0x5846_5342, 0x9123_683E, 0x0102_1994, 0xF2F5_2010, 0x2FC1_2FC1, 0x794C_7630];
    Ok(LOCAL_FILE_SYSTEMS.contains(&(rustix::fs::statfs(path)?.f_type as u32)))
}
