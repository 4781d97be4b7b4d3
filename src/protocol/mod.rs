//! What the engine, its drivers and its clients say to each other: plain data, no I/O.

mod a2a;
mod batch;
mod command;
pub mod driver;
mod enums;
mod escape;
mod event;
mod fleet;
mod gateway;
mod ids;
pub mod json;
mod payload;
mod query;
mod rule;
mod server;
mod skill;
mod time;
mod trace;
mod turn;

pub use self::a2a::*;
pub use batch::*;
pub use command::*;
pub use enums::*;
pub use escape::*;
pub use event::*;
pub use fleet::*;
pub use gateway::*;
pub use ids::*;
pub use payload::*;
pub use query::*;
pub use rule::*;
pub use server::*;
pub use skill::*;
pub use time::*;
pub use trace::*;
pub use turn::*;
