//! The lifecycle of tasks and calls.
//!
//! A transition is a function that takes a [`Context`], reads the state, emits events and queues effects. Parts
//! that need data of their own, such as the scheduler, keep it up to date from those events. Only `event_loop` holds all
//! of the parts, and it passes each input to the one that handles it.

mod backends;
mod builtins;
mod call;
mod context;
mod event_loop;
mod history;
mod inbox;
mod ingress;
mod input;
mod period_budgets;
mod playback;
mod scheduler;
mod step;
mod task;
#[cfg(test)]
mod testing;
mod workers;

use backends::Backends;
pub use call::results::EDIT_NOTE;
use context::Context;
pub use event_loop::{EngineHandle, EngineSetup, start, start_with};
pub use ingress::schedules::schedule_states;
use input::{Effect, Input, InputSender, OutgoingCall};

use crate::protocol::EngineError;

type Result<T = (), E = EngineError> = std::result::Result<T, E>;

fn refuse<T>(reason: impl Into<String>) -> Result<T> {
    Err(EngineError::Refused(reason.into()))
}
