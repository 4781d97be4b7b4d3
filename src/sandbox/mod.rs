//! Child processes that see little of our environment and never outlive us, and confinement for those we do not trust.

mod confine;
mod environment;
mod file_call;
mod group;
mod job;
mod limits;
mod output;
#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(not(target_os = "linux"), path = "unsupported.rs")]
mod platform;
mod scratch;
mod search_path;
mod toolchains;
mod view;

pub use confine::{
    NetworkAccess, RIPGREP_SETTINGS, SandboxPolicy, can_confine, can_enforce_read_only, confines_without_namespaces,
};
pub use environment::minimal_environment;
pub use file_call::{FileCall, FileCheck};
pub use group::ProcessGroup;
pub use job::{ProcessExit, SandboxedProcess};
pub use limits::ResourceLimits;
pub use output::ProcessOutput;
pub use platform::{FolderWatch, Loopback, MountedView, confines_signals, supports_mount_masks};
pub use scratch::{is_in_scratch_folder, scratch_folder};
pub use search_path::{find_program, join_path, passes_through, path_folders, path_outside};
pub use toolchains::prepare_package_cache;
pub use view::FolderView;
