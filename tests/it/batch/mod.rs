//! `run --batch`, on the real binary with a scripted model.

mod again;
mod console;
mod expected;
mod files;
mod numbers;
mod results;

use serde_json::{Value, json};

use crate::support::*;

const WORKER: &str = "
mcp_servers: { test: { command: $SERVER } }
agents: { worker: { mcp_servers: [test, workspace] }, other: {} }
";

/// The model layer gives up at once, which leaves retrying to the batch.
const IMPATIENT: &str = "
models:
  default: { provider: openai-compatible, name: scripted, base_url: \"$MODEL\", retry_policy: { max_retries: 0 } }
";

fn write_lines<'a>(project: &Project, lines: impl IntoIterator<Item = (&'a str, Vec<Value>)>) {
    let line = |(id, steps)| format!("{}\n", json!({"id": id, "prompt": script(steps)}));
    project.write("lines.jsonl", &lines.into_iter().map(line).collect::<String>());
}

fn batch<'a>(more: &[&'a str]) -> Vec<&'a str> {
    [&["run", "--batch", "lines.jsonl", "--out", "out"], more].concat()
}

#[track_caller]
fn result(project: &Project, id: &str) -> Value {
    serde_json::from_str(&project.read(&format!("out/{id}.json")).unwrap()).unwrap()
}
