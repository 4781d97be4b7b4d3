//! Runs the built-in tools, which the gate has let through like any other.

mod artifacts;
mod delegate;
mod planning;
mod question;
mod search;

pub use question::answer_question;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use super::{
    Context, Input, Result,
    call::{ReadyCall, results::finish_at_once},
    refuse,
    scheduler::work_queue,
};
use crate::{executor::ToolOutput, gate::BuiltinTool, protocol::*};

/// A tool's result, or `None` if its call stays open. An error is a result too, which the model sees.
type BuiltinResult = Result<Option<String>>;

pub fn run(cx: &mut Context, call: ReadyCall, tool: BuiltinTool) -> Result {
    let id = call.id;
    let output = match run_tool(cx, call, tool) {
        Ok(Some(text)) => ToolOutput::ok(text),
        Ok(None) => return Ok(()),
        Err(damage) if cx.journal.error().is_some() => return Err(damage),
        Err(error) => ToolOutput::error(error.to_string()),
    };
    finish_at_once(cx, id, output);
    Ok(())
}

fn run_tool(cx: &mut Context, call: ReadyCall, tool: BuiltinTool) -> BuiltinResult {
    let ReadyCall { id: call, prepared, arguments, .. } = call;
    match tool {
        BuiltinTool::Task => delegate::task(cx, &prepared.agent, call, parse(arguments)?),
        BuiltinTool::Subtask => delegate::subtask(cx, call, parse(arguments)?),
        BuiltinTool::Review => delegate::review(cx, call, parse(arguments)?),
        BuiltinTool::Claim => work_queue::enqueue(cx, call, parse(arguments)?).map(|()| None),
        BuiltinTool::Ask => question::ask(cx, call, parse(arguments)?),
        BuiltinTool::PublishArtifact => artifacts::publish_artifact(cx, call, parse(arguments)?),
        BuiltinTool::ReadArtifact => artifacts::read_artifact(cx, &prepared.tools, call, parse(arguments)?),
        BuiltinTool::WriteTodos => planning::write_todos(cx, call, parse(arguments)?),
        BuiltinTool::Notes => planning::notes(cx, call, parse(arguments)?),
        BuiltinTool::SearchTools => search::search_tools(prepared, parse(arguments)?),
        BuiltinTool::FindAgents => search::find_agents(cx, &prepared.agent, call, parse(arguments)?),
        BuiltinTool::Announce => announce(cx, call, parse(arguments)?),
        BuiltinTool::CallTool => refuse("Not run: `call_tool` cannot call itself."),
    }
}

fn parse<T: DeserializeOwned>(arguments: Value) -> Result<T> {
    serde_json::from_value(arguments).or_else(|error| refuse(format!("Not run: invalid arguments: {error}")))
}

#[derive(Deserialize)]
pub struct Announcement {
    pub topic: String,
    pub text: String,
}

/// Whoever starts the subscribers' tasks also ends the call.
fn announce(cx: &mut Context, call: CallId, announcement: Announcement) -> BuiltinResult {
    cx.emit(cx.state.calls[&call].task, EventKind::CallStarted { call, writes: false });
    cx.send(Input::Announced(call, announcement));
    Ok(None)
}
