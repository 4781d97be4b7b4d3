//! `inspect`: one step of a task, exactly as it happened.

use std::fmt::Write;

use serde_json::{Value, json};

use super::*;
use crate::{
    client::Client,
    protocol::*,
    state::{State, Task},
};

#[derive(clap::Args)]
pub struct InspectArgs {
    /// The task's id, such as t3
    task: TaskId,
    /// Which step, from 1 [default: the last, which for a failed task is where it failed]
    #[arg(long, value_name = "N")]
    step: Option<u32>,
    /// Print an object, which also has the tools' schemas
    #[arg(long)]
    json: bool,
}

impl InspectArgs {
    pub async fn execute(self, global: &GlobalArgs) -> CliResult<()> {
        let record = EngineSession::with(global, SessionMode::Read, async |session| {
            let state = session.state(self.task).await?;
            let task = &state.tasks[&self.task];
            step_record(&session.client, &state, task, self.step.unwrap_or_else(|| state.default_step(task))).await
        });
        let record = record.await?;
        if self.json {
            return output::json(&record);
        }
        output::println(render(&record).trim_end())
    }
}

async fn step_record(client: &Client, state: &State, task: &Task, number: u32) -> CliResult<Value> {
    let error = task.end.as_ref().and_then(|end| end.error.as_ref());
    let Some(step) = task.step(number) else {
        let cause = error.map(|error| format!(". It ended: {error}")).unwrap_or_default();
        return Err(EngineError::refused(format!("{} has {} step(s){cause}", task.id, task.steps.len())));
    };
    let mut sent = Value::Null;
    if let Some(brief) = &step.prompt {
        let mut turns = Vec::new();
        for turn in state.transcript(task, number) {
            turns.push(turn_record(client, turn).await?);
        }
        let (prompt, tools) = (client.text(&brief.prompt).await?, records::parsed(client, Some(&brief.tools)).await?);
        sent = json!({"model": brief.model, "prompt": prompt, "tools": tools, "turns": turns});
    }
    let mut calls = Vec::new();
    for call in &step.calls {
        let mut record = records::call(client, state, &state.calls[call]).await?;
        record["corrected"] = task.correction(*call).is_some().into();
        if let Some(correction) = task.correction(*call) {
            record["result"] = client.text(&correction.text).await?.into();
            record["state"] = json!(if correction.failed { CallState::Error } else { CallState::Ok });
        }
        calls.push(record);
    }
    let reply = step.reply.as_ref();
    let retries = step.retries.iter().map(|retry| json!({"time": records::time(retry.at), "call": retry.call, "error": retry.error, "wait_ms": retry.wait_ms}));
    Ok(json!({
        "task": task.id,
        "agent": task.agent,
        "state": task.state(),
        "error": error,
        "step": number,
        "steps": task.steps.len(),
        "node": step.node.as_ref().map(|node| &node.name),
        "began": records::time(step.began),
        "sent": sent,
        "retries": retries.collect::<Vec<_>>(),
        "reply": records::text(client, reply.map(|reply| &reply.text)).await?,
        "model_ms": reply.map(|reply| reply.at.since(step.began).as_millis() as u64),
        "usage": reply.map(|reply| reply.usage),
        "calls": calls,
    }))
}

async fn turn_record(client: &Client, turn: Turn<Payload>) -> CliResult<Value> {
    Ok(match turn {
        Turn::User(text) => json!({"role": "user", "text": client.text(&text).await?}),
        Turn::Assistant { text, extra, calls } => {
            let mut asked = Vec::new();
            for call in calls {
                asked.push(json!({"id": call.wire_id, "tool": call.tool, "arguments": records::parsed(client, Some(&call.arguments)).await?}));
            }
            json!({"role": "assistant", "text": client.text(&text).await?, "calls": asked, "extra": records::text(client, extra.as_ref()).await?})
        }
        Turn::Result { wire_id, text, failed, images, .. } => {
            json!({"role": "tool", "id": wire_id, "text": client.text(&text).await?, "failed": failed, "images": images.len()})
        }
    })
}

fn render(record: &Value) -> String {
    let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let each = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let [task, agent, state, step, steps, began] =
        ["task", "agent", "state", "step", "steps", "began"].map(|key| plain(&record[key]));
    let mut page = format!("{task} {agent} ({state}), step {step} of {steps}, begun {began}\n");
    let mut section = |title: String, body: &Value| {
        if !body.is_null() {
            let indented: String = plain(body).lines().map(|line| format!("  {line}\n")).collect();
            let _ = write!(page, "\n{title}\n{indented}");
        }
    };
    section("Cause".into(), &record["error"]);
    section("Node".into(), &record["node"]);
    let sent = &record["sent"];
    let tools: Vec<String> = each(&sent["tools"]).iter().map(|tool| plain(&tool["name"])).collect();
    section(format!("Sent to {}, with the tools {}", plain(&sent["model"]), tools.join(", ")), &sent["prompt"]);
    for turn in each(&sent["turns"]) {
        let calls: String = each(&turn["calls"])
            .iter()
            .map(|call| format!("\n{} {}", plain(&call["tool"]), call["arguments"]))
            .collect();
        section(format!("Sent as {}", plain(&turn["role"])), &(plain(&turn["text"]) + &calls).trim_start().into());
    }
    for retry in each(&record["retries"]) {
        section(format!("Retried after {} ms", retry["wait_ms"]), &retry["error"]);
    }
    let (took, usage) = (&record["model_ms"], &record["usage"]);
    section(format!("Reply, in {took} ms ({} tokens in, {} out)", usage["input"], usage["output"]), &record["reply"]);
    for call in each(&record["calls"]) {
        section(format!("Call {} {}", plain(&call["id"]), plain(&call["tool"])), &call["arguments"]);
        let corrected = if call["corrected"] == true { ", corrected" } else { "" };
        let took = call["latency_ms"].as_f64().map(|ms| format!(", in {ms} ms")).unwrap_or_default();
        let result = call["result"].as_str().unwrap_or_default();
        section(format!("Result: {}{corrected}{took}", plain(&call["state"])), &result.into());
    }
    page
}
