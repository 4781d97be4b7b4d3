//! Starts a single call that no agent makes: the operator's by hand, or a caller's through the gateway.
//!
//! Each is a run of its own, so it is judged, journalled and recovered like any other.

use serde_json::json;

use crate::{
    config::suggest,
    drivers::DirectCall,
    engine::{Context, Result, task::create},
    gate::sanitize_arguments,
    protocol::*,
};

/// The caller's name stands for the task's agent.
pub fn start(cx: &mut Context, caller: &str, call: DirectCall, trace: Option<TraceParent>) -> Result<CommandOutput> {
    let sanitized = sanitize_arguments(json!(call), &cx.secrets);
    if let Some(error) = sanitized.error {
        return Err(EngineError::Invalid(error));
    }
    let (task, description) = (cx.ids().task.advance(), cx.journal.store(&sanitized.arguments));
    create::create_run(cx, NewTask::new(task, None, caller.into(), DriverKind::Direct, description), trace);
    Ok(CommandOutput { task: Some(task), message: format!("{task} calls {}.", call.tool) })
}

pub fn check_server(cx: &Context, server: &str) -> Result {
    if cx.cluster.server_names().any(|name| name == server) {
        return Ok(());
    }
    Err(EngineError::Invalid(format!("there is no server `{server}`; {}", suggest(server, cx.cluster.server_names()))))
}
