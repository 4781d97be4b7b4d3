//! Drives a remote agent's task: a call that sends the work, then for each question a call that asks and one that answers.
//!
//! Like a flow it keeps nothing. After a restart it asks for the same calls, and gets those that ended from the journal.

use serde_json::{Value, json};

use super::DriverChannel;
use crate::protocol::{Text, driver::*};

pub async fn drive(mut link: DriverChannel, agent: Text, description: Text) {
    let mut calls = Calls { link: &mut link, last: None };
    let outcome = calls.converse(&agent, description).await;
    link.finish(outcome).await;
}

struct Calls<'a> {
    link: &'a mut DriverChannel,
    last: Option<Text>,
}

impl Calls<'_> {
    async fn converse(&mut self, agent: &str, mut text: Text) -> Result<String, String> {
        let mut round = 0;
        loop {
            round += 1;
            let reply =
                self.make(format!("send {round}"), "task", json!({"agent": agent, "description": text})).await?;
            let details: Value = reply.structured.and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default();
            let Some(to) = details["asks"].as_str() else { return Ok(reply.text.to_string()) };
            text = self.make(format!("question {round}"), "ask", json!({"question": reply.text, "to": to})).await?.text;
        }
    }

    async fn make(&mut self, name: String, tool: &str, arguments: Value) -> Result<NodeResult, String> {
        let name = Text::from(name);
        let needs = Vec::from_iter(self.last.replace(name.clone()));
        let node = NodeCall { name, needs, tool: tool.into(), arguments, undoes: None };
        let result = match self.link.report(DriverReport::Nodes(vec![node])).await {
            DriverInstruction::Results(mut results) => results.pop(),
            _ => None,
        };
        match result.ok_or("it was stopped")? {
            result if result.ok => Ok(result),
            result => Err(result.text.to_string()),
        }
    }
}
