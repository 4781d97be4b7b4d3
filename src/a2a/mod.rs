//! A2A: its dialects, the client for remote agents, and our tasks and messages in the SDK's types.

mod dialect;
mod discover;
mod exchange;
pub mod guard;
mod parts;
mod peer;
mod reply;
mod report;
mod view;

pub use dialect::*;
pub use discover::Card;
pub use exchange::*;
pub use parts::*;
pub use peer::*;
pub use reply::{Events, Miss};
pub use report::*;
pub use view::*;
