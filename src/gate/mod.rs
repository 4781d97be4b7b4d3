//! The one path of every call: is it this agent's tool, schema, policy, inbox; then run, redact and offload.
//!
//! The gate decides and executes. The engine commits between the two.

mod admit;
mod builtin;
mod execute;
mod judge;
mod kit;
mod policy;
mod remote;
mod rule_check;
mod same_call;
mod search;
mod site;

pub use admit::*;
pub use builtin::Builtin;
pub use execute::*;
pub use judge::*;
pub use kit::*;
pub use policy::Ruling;
pub use rule_check::unknown_argument;
pub use same_call::call_fingerprint;
pub use site::{Site, mount_workspace, tool_for_call};
