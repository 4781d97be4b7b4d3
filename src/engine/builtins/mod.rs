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
    Result, call::results::finish_at_once, context::Context, input::Input, refuse, scheduler::work_queue,
    task::PreparedAgent,
};
use crate::{executor::ToolOutput, gate::BuiltinTool, protocol::*};

/// A tool's result, or `None` if its call stays open. An error is a result too, which the model sees.
type BuiltinResult = Result<Option<String>>;

pub fn run(cx: &mut Context, prepared: &PreparedAgent, call: CallId, tool: BuiltinTool, arguments: Value) -> Result {
    let output = match run_tool(cx, prepared, call, tool, arguments) {
        Ok(Some(text)) => ToolOutput::ok(text),
        Ok(None) => return Ok(()),
        Err(damage) if cx.journal.failure().is_some() => return Err(damage),
        Err(error) => ToolOutput::error(error.to_string()),
    };
    finish_at_once(cx, call, output);
    Ok(())
}

fn run_tool(
    cx: &mut Context,
    prepared: &PreparedAgent,
    call: CallId,
    tool: BuiltinTool,
    arguments: Value,
) -> BuiltinResult {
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
struct Announcement {
    topic: String,
    text: String,
}

/// Whoever starts the subscribers' tasks also ends the call.
fn announce(cx: &mut Context, call: CallId, Announcement { topic, text }: Announcement) -> BuiltinResult {
    cx.emit(cx.state.calls[&call].task, EventKind::CallStarted { call, writes: false });
    cx.send(Input::Announced { call, topic, text });
    Ok(None)
}
