//! Makes the one call of a task that the operator or a gateway caller has asked for.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Driver, DriverFuture, DriverStart, TaskView};
use crate::{
    config::Agent,
    protocol::{OPERATOR, driver::*},
};

/// As JSON, it is the task's description.
#[derive(Serialize, Deserialize)]
pub struct DirectCall {
    /// With none, the tool is looked for on all the servers that a caller has.
    pub server: Option<String>,
    /// The server's own name for it, or the one that agents see.
    pub tool: String,
    pub arguments: Value,
}

pub struct DirectDriver;

impl Driver for DirectDriver {
    fn start(&mut self, DriverStart { mut channel, view, tools, .. }: DriverStart) -> Result<DriverFuture, String> {
        let DirectCall { server, tool, arguments } = call_of(view)?;
        let offered = server.and(tools).and_then(|tools| tools.offered_name(&tool));
        let node =
            NodeCall { name: "call".into(), needs: Vec::new(), tool: offered.unwrap_or(tool), arguments, undoes: None };
        Ok(Box::pin(async move {
            if let Some(result) = channel.call(node).await {
                let text = result.text.to_string();
                channel.finish(if result.ok { Ok(text) } else { Err(text) }).await;
            }
        }))
    }
}

fn call_of(view: TaskView) -> Result<DirectCall, String> {
    serde_json::from_value(view.json(&view.task.description)?).map_err(|error| error.to_string())
}

/// The agent that stands for whoever makes the call. It has only the tool's server, so that no other can fail it.
pub fn agent_of(view: TaskView) -> Result<Agent, String> {
    let server = call_of(view)?.server;
    if &*view.task.agent == OPERATOR {
        return Ok(Agent::for_direct_calls(OPERATOR, server.into_iter().collect()));
    }
    let mut agent = view.cluster.caller_agent(&view.task.agent)?;
    agent.mcp_servers.retain(|own| server.as_ref().is_none_or(|server| own == server));
    Ok(agent)
}
