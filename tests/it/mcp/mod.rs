//! The MCP host against real servers.

mod commands;
mod engine;
mod files;
mod limits;
mod login;
mod peer;
mod protocol;
mod remote;
mod stdio;
mod unusual_json;
mod web;

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

pub use engine::with_a_form_waiting;
use flightdeck::{
    config::ServerConfig,
    mcp::{McpCaller, McpFailure, McpHost, McpNotice},
    protocol::{CallId, ServerState, SpanId, TaskId, TraceId, TraceParent},
    secrets::Secrets,
};
use futures_util::future::join_all;
use serde_json::{Value, json};
use web::Web;

pub use crate::support::test_server;

/// A host whose one server is called `s`.
fn host(entry: Value) -> McpHost {
    let config: ServerConfig = serde_json::from_value(entry).unwrap();
    McpHost::new(&[("s".to_owned(), config)].into(), Secrets::default())
}

/// An entry for a shell script, in which `$0` is the test server.
fn script(text: &str) -> Value {
    json!({"command": "sh", "args": ["-c", text, test_server()]})
}

fn caller(task: u32) -> McpCaller {
    let (agent, trace) =
        ("tester".into(), TraceParent { trace: TraceId([7; 16]), span: SpanId([1; 8]), sampled: true });
    McpCaller {
        task: TaskId(task),
        call: CallId(task),
        agent,
        trace,
        meta: Default::default(),
        lease: Default::default(),
    }
}

async fn call_as(host: &McpHost, task: u32, tool: &str, arguments: Value) -> Result<String, McpFailure> {
    let tools = host.tools("s").await.map_err(McpFailure::NotSent)?;
    let tool = tools.iter().find(|known| known.name == tool).unwrap();
    let result = host.call(tool, arguments.as_object().unwrap().clone(), caller(task)).await?;
    Ok(result.content.iter().filter_map(|block| block.as_text()).map(|block| block.text.as_str()).collect())
}

async fn call(host: &McpHost, tool: &str, arguments: Value) -> Result<String, McpFailure> {
    call_as(host, 1, tool, arguments).await
}

async fn until(condition: impl Fn() -> bool) {
    let waiting = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), waiting).await.unwrap();
}

fn read(path: &Path) -> String {
    std::fs::read_to_string(path).unwrap_or_default()
}

async fn offered(host: &McpHost) -> Vec<String> {
    host.tools("s").await.unwrap().iter().map(|tool| tool.spec.name.clone()).collect()
}
