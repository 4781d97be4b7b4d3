//! What the engine, its drivers and its clients say to each other: plain data, no I/O.

mod a2a;
mod batch;
mod budget;
mod capabilities;
mod changes;
mod command;
pub mod driver;
mod enums;
mod escape;
mod event;
mod event_data;
mod event_payloads;
mod gateway;
mod ids;
pub mod json;
mod outline;
mod payload;
mod query;
mod rule;
mod status;
mod time;
mod trace;
mod trigger;
mod turn;

use std::{
    collections::VecDeque,
    io,
    sync::{Mutex, MutexGuard, PoisonError},
};

pub use self::a2a::*;
pub use batch::*;
pub use budget::*;
pub use capabilities::*;
pub use changes::*;
pub use command::*;
pub use enums::*;
pub use escape::*;
pub use event::*;
pub use event_data::*;
pub use gateway::*;
pub use ids::*;
pub use outline::*;
pub use payload::*;
pub use query::*;
pub use rule::*;
pub use status::*;
pub use time::*;
pub use trace::*;
pub use trigger::*;
pub use turn::*;

/// Ignores poisoning, since no lock is held across a step that could leave its value half changed.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Adds an item, and drops the oldest ones so that at most `max` remain.
pub fn push_bounded<T>(items: &mut VecDeque<T>, item: T, max: usize) {
    items.push_back(item);
    items.drain(..items.len().saturating_sub(max));
}

/// Turns the error for a missing file into `None`.
pub fn if_found<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}
