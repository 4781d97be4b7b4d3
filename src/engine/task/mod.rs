//! A task's life: how it is created, made ready to run, advanced, limited and ended.

pub mod advance;
pub mod copies;
pub mod create;
pub mod end;
pub mod limits;
mod prepared_agent;
mod prompt;
pub mod propagate;
pub mod recover;
mod runtime;
mod setup;
pub mod summary;

pub use prepared_agent::PreparedAgent;
pub use runtime::{Runtimes, TaskRuntime};
pub use setup::LoadedTools;

use super::{Context, Result, refuse};
use crate::protocol::*;

/// Gives a live task a message from the operator.
pub fn steer(cx: &mut Context, id: TaskId, text: &str) -> Result<String> {
    if !cx.load_live_task(id)?.driver.capabilities().takes_messages {
        return refuse(format!("no model drives {id}, so nothing would read a message"));
    }
    if text.trim().is_empty() {
        return Err(EngineError::Invalid("the message is empty".into()));
    }
    let text = cx.cluster.expand_command(text.into()).map_err(EngineError::Invalid)?;
    cx.steer(id, Participant::Operator, &text);
    Ok(format!("{id} will see the message before its next step."))
}
