//! One step of a task: a model's reply, or a node of a flow.

pub mod compaction;
pub mod final_answer;
pub mod model;
pub mod nodes;

use super::Context;
use crate::protocol::*;

const MAX_TOOL_NAME_BYTES: usize = 256;

/// `arguments` must have been sanitized.
pub fn new_call(cx: &mut Context, tool: &str, arguments: &str) -> NewCall {
    let id = cx.ids().call.advance();
    let tool = truncate(&cx.secrets.redact(tool), MAX_TOOL_NAME_BYTES).into();
    NewCall { id, wire_id: format!("call_{id}").into(), tool, arguments: cx.journal.store(arguments), undoes: None }
}
