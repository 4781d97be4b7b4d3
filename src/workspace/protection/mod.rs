//! Which paths are protected, private or hidden by policy.

pub mod approval;
pub mod filter;
pub mod git_credentials;
pub mod git_hooks;
pub mod private;
pub mod programs;
pub mod protected;
