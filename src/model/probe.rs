//! Tests a model with one real tool call.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::{Conversation, ModelError, Models, RequestPrefix};
use crate::protocol::{ToolSpec, Turn, Usage};

const REQUEST: &str = "Call the tool `echo` with the text \"ready\".";

#[derive(Debug)]
pub struct ProbeResult {
    pub latency: Duration,
    pub usage: Usage,
}

impl Models {
    /// Succeeds if the model itself, not a fallback, makes a well-formed call when asked to.
    pub async fn probe(&self, model: &str) -> Result<ProbeResult, ModelError> {
        let echo = ToolSpec {
            name: "echo".into(),
            description: "Repeats a text.".into(),
            parameters: json!({"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}),
        };
        let endpoint = self.endpoint(model)?;
        let mut conversation = Conversation::new(RequestPrefix::new(vec![endpoint], None, "", &[echo])?);
        conversation.push(Turn::User(REQUEST.into()));
        let started = Instant::now();
        let reply = conversation.ask(&mut |_| {}).await?;
        let cause = match reply.calls.first() {
            Some(call)
                if call.tool == "echo"
                    && serde_json::from_str(&call.arguments).is_ok_and(|all: Value| all["text"].is_string()) =>
            {
                return Ok(ProbeResult { latency: started.elapsed(), usage: reply.usage });
            }
            _ if reply.cut_off => "it reached its output limit before it made a call; raise `max_tokens`",
            Some(_) => "it answers, but its tool call was malformed; choose a model that is trained to use tools",
            None => {
                "it answers, but made no tool call when asked to; choose a model that can, or turn tools on in its server"
            }
        };
        Err(endpoint.failed(cause))
    }
}
