//! A single call that no agent makes: the operator's by hand, or a caller's through the gateway.
//!
//! Each is a run of its own, so it is judged, journalled and recovered like any other.

use serde_json::{Value, json};

use super::{Engine, Result};
use crate::{
    config::Agent,
    gate::sanitize_arguments,
    protocol::{driver::NodeCall, *},
    state::Task,
};

impl Engine {
    /// `name` stands for its agent. With no `server`, the tool is looked for on all that a caller has.
    pub(super) fn start_single_call(
        &mut self,
        name: &str,
        server: Option<&str>,
        tool: &str,
        arguments: Value,
    ) -> Result<CommandOutput> {
        let admitted =
            sanitize_arguments(json!({"server": server, "tool": tool, "arguments": arguments}), &self.secrets);
        if let Some(fault) = admitted.error {
            return Err(EngineError::Invalid(fault));
        }
        let task = self.state.last_ids.task.advance();
        let description = self.journal.store(&admitted.arguments);
        self.create(task, NewTask::new(task, None, name.into(), DriverKind::Direct, description));
        self.activity.drive(task);
        Ok(CommandOutput { task: Some(task), message: format!("{task} calls {tool}.") })
    }

    /// The agent that stands for whoever makes the call. It has only the tool's server, so no other can fail it.
    pub(super) fn hand_agent(&self, task: &Task) -> Result<Agent, String> {
        let order = self.journal.json(&task.description).map_err(|error| error.to_string())?;
        let server = order["server"].as_str();
        if &*task.agent == Agent::OPERATOR {
            return Ok(Agent::by_hand(Agent::OPERATOR, server.into_iter().map(String::from).collect()));
        }
        let mut agent = self.cluster.caller_agent(&task.agent)?;
        agent.mcp_servers.retain(|own| server.is_none_or(|server| own == server));
        Ok(agent)
    }

    pub(super) fn hand_call(&self, task: &Task) -> Result<NodeCall, String> {
        let mut order = self.journal.json(&task.description).map_err(|error| error.to_string())?;
        let [server, tool] = ["server", "tool"].map(|key| order[key].as_str().unwrap_or_default().to_owned());
        let offered = self
            .site
            .host
            .known_tools(&server)
            .and_then(|tools| Some(tools.iter().find(|own| own.name == tool)?.spec.name.clone()));
        Ok(NodeCall {
            name: "call".into(),
            needs: Vec::new(),
            tool: offered.unwrap_or(tool),
            arguments: order["arguments"].take(),
            undoes: None,
        })
    }
}
