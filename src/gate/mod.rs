//! The one path of every call: is it this agent's tool, schema, policy, inbox; then run, redact and offload.
//!
//! The gate decides and executes. The engine commits between the two.

mod authorize;
mod builtin;
mod changes;
mod convert;
mod external;
mod policy;
mod registry;
mod rule_check;
mod same_call;
mod sanitize;
mod search;

pub use authorize::*;
pub use builtin::{AskAudience, BuiltinTool, builtin_names};
pub use policy::{PolicyMatch, commands_of};
pub use registry::*;
pub use rule_check::unknown_argument;
pub use same_call::call_fingerprint;
pub use sanitize::*;
pub use search::search_rules_of;
