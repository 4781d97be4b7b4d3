//! A2A: its dialects, the client for remote agents, and our tasks and messages in the SDK's types.

pub mod adk;
mod compat;
mod discover;
mod parts;
mod peer;
mod reply;
pub mod ssrf;
mod view;

pub use compat::*;
pub use discover::RemoteCard;
pub use parts::*;
pub use peer::*;
pub use reply::{PeerError, PeerEvents};
pub use view::*;
