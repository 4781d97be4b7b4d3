//! macOS. This code is compiled and linted on Linux, and has not yet been run on a Mac.

pub mod process;
pub mod sandbox;
mod seatbelt;
mod watch;

pub use watch::{FolderWatch, QuietFolders};

pub const USES_LAUNCHD: bool = true;

/// What every confined program may read. `/System` as a whole is left out, since the user's volume is mounted in it.
pub const SYSTEM_FOLDERS: &str = "/bin /sbin /usr /opt /nix /etc /etc/resolv.conf /Applications /System/Library \
    /System/Cryptexes /System/Volumes/Preboot/Cryptexes /System/iOSSupport /Library/Apple /Library/Developer \
    /Library/Frameworks /Library/Java /Library/Perl /Library/Python /Library/Ruby \
    /Library/Preferences/com.apple.dt.Xcode.plist /var/db/dyld /var/db/timezone /var/select";

/// Why a command outside a private copy needs a person.
pub const WHY_COMMANDS_ASK: &str = "on macOS, a command can leave a process behind that creates protected files";

/// What `check` says is weaker about private copies.
pub const FULL_COPY_NOTES: &[&str] = &[
    "each copy is a clone of every file, and Seatbelt keeps commands in it",
    "commands see the copy at its own path, and have no localhost, so a test that listens needs the network",
    "private files such as .env are left out of the copy",
    "a hostile command could leave a process running, which stays in its sandbox",
];

/// Whether only this machine changes the files there, and their times come from its clock.
pub fn is_on_local_disk(path: &std::path::Path) -> std::io::Result<bool> {
    Ok(rustix::fs::statfs(path)?.f_flags & libc::MNT_LOCAL as u32 != 0)
}
