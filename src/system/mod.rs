//! All that differs between operating systems. No other module asks which system it is on.
//!
//! `linux/` and `macos/` offer the same items, which are listed here.

#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(target_os = "macos", path = "macos/mod.rs")]
mod native;
mod policy;
// The profile is plain text, so its tests also run on Linux.
#[cfg(all(test, target_os = "linux"))]
#[path = "macos/seatbelt.rs"]
mod seatbelt;

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
compile_error!("Flightdeck runs on Linux and macOS. On Windows, use WSL.");

pub use native::{
    FULL_COPY_NOTES, FolderWatch, QuietFolders, SYSTEM_FOLDERS, USES_LAUNCHD, WHY_COMMANDS_ASK, is_on_local_disk,
    process::{
        boot_id, group_members, memory_exceeds, offer_to_oom_killer, own_program, path_of, process_stats,
        return_large_buffers, total_memory, wait_for_hang_up,
    },
    sandbox::{
        Loopback, MountedView, add_connection_attempt, can_guard_paths, check_sandbox, confine, confines_signals,
        reports_file_calls, supports_mount_masks,
    },
};
pub use policy::{FileCall, FileCheck, FolderView, NetworkAccess, ReplacedFolder, ResourceLimits, SandboxPolicy};
