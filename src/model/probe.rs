//! Tests a model over two turns. Most of what providers refuse is in a tool's schema, or in the history of a call.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::{Conversation, ModelError, Models, RequestPrefix};
use crate::{
    config::Agent,
    protocol::{ProposedCall, ToolSpec, Turn, TurnCall},
};

const PROMPT: &str = "This is a test of the connection. Use no tool but `echo`.";
const REQUEST: &str = "Call the tool `echo` twice in one reply: with the text \"ready\", and with the text \"steady\". \
                       When you have the results, say \"done\".";

#[derive(Debug)]
pub struct ProbeResult {
    /// Of the first turn.
    pub latency: Duration,
    /// How many calls its first reply had.
    pub calls: usize,
}

impl Models {
    /// Succeeds if the model itself, not a fallback, makes well-formed calls when asked to, and then takes their
    /// results. It is sent the agent's settings and tools. No tool is run.
    pub async fn probe_as(
        &self,
        model: &str,
        agent: Option<&Agent>,
        tools: &[ToolSpec],
    ) -> Result<ProbeResult, ModelError> {
        let text = json!({"type": "string", "description": "The text to repeat."});
        let mut offered = vec![ToolSpec {
            name: "echo".into(),
            description: "Repeats a text.".into(),
            parameters: json!({"type": "object", "properties": {"text": text}, "required": ["text"]}),
        }];
        offered.extend_from_slice(tools);
        let endpoint = self.endpoint(model)?;
        let mut conversation = Conversation::new(RequestPrefix::new(vec![endpoint], agent, PROMPT, &offered)?);
        conversation.push(Turn::User(REQUEST.into()));
        let started = Instant::now();
        let reply = conversation.ask(&mut |_| {}).await?;
        let latency = started.elapsed();

        let is_well_formed = |call: &ProposedCall| {
            offered.iter().any(|tool| tool.name == call.tool)
                && serde_json::from_str(&call.arguments).is_ok_and(|arguments: Value| arguments.is_object())
        };
        if reply.calls.is_empty() || !reply.calls.iter().all(is_well_formed) {
            return Err(endpoint.failed(if reply.cut_off {
                "it reached its output limit before it made a call; raise `max_tokens`"
            } else if reply.calls.is_empty() {
                "it answers, but made no tool call when asked to; choose a model that can, or turn tools on in its server"
            } else {
                "it answers, but its tool call was malformed; choose a model that is trained to use tools"
            }));
        }

        let mut calls: Vec<TurnCall> = Vec::new();
        for (index, call) in reply.calls.iter().enumerate() {
            let has_own_id = !call.wire_id.is_empty() && calls.iter().all(|other| *other.wire_id != *call.wire_id);
            let wire_id = if has_own_id { call.wire_id.clone() } else { format!("call_c{index}") };
            let (tool, arguments) = (call.tool.as_str().into(), call.arguments.as_str().into());
            calls.push(TurnCall { wire_id: wire_id.into(), tool, arguments });
        }
        let (text, extra) = (reply.text.as_str().into(), reply.extra.as_deref().map(Into::into));
        conversation.push(Turn::Assistant { text, extra, calls: calls.clone() });
        for TurnCall { wire_id, tool, .. } in calls {
            conversation.push(Turn::Result { wire_id, tool, text: "ok".into(), failed: false, images: Vec::new() });
        }
        conversation.ask(&mut |_| {}).await.map_err(|error| ModelError {
            message: format!("{} (in the second turn, which has the results of its calls)", error.message),
            ..error
        })?;
        Ok(ProbeResult { latency, calls: reply.calls.len() })
    }
}
