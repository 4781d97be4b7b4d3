//! Child processes that see little of our environment and never outlive us, and confinement for those we do not trust.

mod confine;
mod environment;
mod group;
mod job;
mod output;
mod scratch;
mod self_test;
mod toolchains;

pub use confine::{can_confine, can_enforce_read_only, check_sandbox, confines_without_namespaces};
pub use environment::{find_program, join_path, minimal_environment, passes_through, path_folders, path_outside};
pub use group::ProcessGroup;
pub use job::{ProcessExit, SandboxedProcess};
pub use output::ProcessOutput;
pub use scratch::{is_in_scratch_folder, scratch_folder};
pub use toolchains::create_package_cache;

pub use crate::system::{
    FileCall, FileCheck, FolderView, FolderWatch, Loopback, MountedView, NetworkAccess, ReplacedFolder, ResourceLimits,
    SandboxPolicy, can_guard_paths, confines_signals, reports_file_calls, supports_mount_masks,
};
