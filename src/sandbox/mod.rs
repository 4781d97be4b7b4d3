//! Child processes that see little of our environment and never outlive us, and confinement for those we do not trust.

mod confine;
mod environment;
mod group;
mod job;
mod output;
#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(not(target_os = "linux"), path = "elsewhere.rs")]
mod platform;

pub use confine::{Confinement, Network, can_cover};
pub use environment::minimal_environment;
pub use group::Group;
pub use job::{Ending, Job};
pub use output::Output;
