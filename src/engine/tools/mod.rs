//! Runs the built-in tools, which the gate has let through like any other.

mod artifacts;
mod delegate;
mod mesh;
mod planning;
mod question;
mod search;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Engine, Result};
use crate::{executor::ToolOutput, gate::BuiltinTool, protocol::*};

/// A tool's result, or `None` if its call stays open. An error is a result too, which the model sees.
type Ran = Result<Option<ToolOutput>>;

impl Engine {
    pub(super) fn run_builtin(&mut self, call: CallId, tool: BuiltinTool, arguments: Value) -> Result {
        let ran = match tool {
            BuiltinTool::WriteTodos => parse(arguments).and_then(|arguments| self.write_todos(call, arguments)),
            BuiltinTool::Notes => parse(arguments).and_then(|arguments| self.notes(call, arguments)),
            BuiltinTool::SearchTools => parse(arguments).and_then(|arguments| self.search_tools(call, arguments)),
            BuiltinTool::CallTool => super::refuse("Not run: `call_tool` cannot call itself."),
            BuiltinTool::Review => parse(arguments).and_then(|arguments| self.review(call, arguments)),
            BuiltinTool::FindAgents => parse(arguments).and_then(|arguments| self.find_agents(call, arguments)),
            BuiltinTool::Announce => parse(arguments).and_then(|arguments| self.announce_topic(call, arguments)),
            BuiltinTool::Claim => parse(arguments).and_then(|claim| self.offer(call, claim)).map(|()| None),
            BuiltinTool::Task => parse(arguments).and_then(|arguments| self.delegate(call, arguments)),
            BuiltinTool::Subtask => parse(arguments).and_then(|arguments| self.subtask(call, arguments)),
            BuiltinTool::Ask => parse(arguments).and_then(|arguments| self.ask_question(call, arguments)),
            BuiltinTool::PublishArtifact => {
                parse(arguments).and_then(|arguments| self.publish_artifact(call, arguments))
            }
            BuiltinTool::ReadArtifact => parse(arguments).and_then(|arguments| self.read_artifact(call, arguments)),
        };
        let returned = match ran {
            Err(damage) if self.journal.error().is_some() => return Err(damage),
            Err(refusal) => ToolOutput::error(refusal.to_string()),
            Ok(Some(returned)) => returned,
            Ok(None) => return Ok(()),
        };
        self.finish_at_once(call, returned);
        Ok(())
    }
}

fn parse<T: DeserializeOwned>(arguments: Value) -> Result<T> {
    serde_json::from_value(arguments)
        .map_err(|error| EngineError::Refused(format!("Not run: invalid arguments: {error}")))
}

fn done(text: impl Into<String>) -> Ran {
    Ok(Some(ToolOutput::ok(text)))
}
