//! One task on rig, which stores nothing: for a worker with one stdio MCP server, or for a lead over such workers.

use std::sync::Arc;

use anyhow::{Result, bail};
use rig::{
    message::ToolName,
    prelude::*,
    providers::openai::OpenAIConfig,
    tool::{DynamicTool, ToolExecutionError, ToolOutput, rmcp::McpConnection},
};
use rmcp::{ServiceExt, transport::TokioChildProcess};
use serde_json::json;

/// More turns, and more calls at once, than any workload has.
const PLENTY: usize = 20_000;

/// rig has no delegation of its own, so the lead gets the worker as a tool.
fn delegation(worker: Agent) -> Result<DynamicTool> {
    let (worker, text) = (Arc::new(worker), json!({"type": "string"}));
    let parameters = json!({"type": "object", "properties": {"agent": text, "description": text}});
    Ok(DynamicTool::new(ToolName::new("task")?, "Gives the worker a task.", parameters, move |arguments| {
        let (worker, job) = (Arc::clone(&worker), String::from(arguments["description"].as_str().unwrap_or("")));
        Box::pin(async move {
            match worker.prompt(job).await {
                Ok(reply) => Ok(ToolOutput::text(reply.output())),
                Err(error) => Err(ToolExecutionError::other(error.to_string())),
            }
        })
    }))
}

#[tokio::main]
async fn main() -> Result<()> {
    let words = Vec::from_iter(std::env::args());
    let [_, role, url, prompt, program, arguments @ ..] = words.as_slice() else {
        bail!("usage: rig-driver lead|worker URL PROMPT SERVER [ARGUMENT...]");
    };
    let mut server = tokio::process::Command::new(program);
    server.args(arguments);
    let session = McpConnection::new(().serve(TokioChildProcess::new(server)?).await?);
    let mut tools = Vec::new();
    for tool in session.tools().await? {
        tools.push(DynamicTool::try_from(tool)?);
    }

    let provider = OpenAIConfig::new("none").with_base_url(url.clone()).client();
    let with =
        |tools| AgentBuilder::new(provider.chat("scripted")).default_max_turns(PLENTY).dynamic_tools(tools).build();
    let agent = if role == "lead" { with(vec![delegation(with(tools))?]) } else { with(tools) };
    println!("{}", agent.prompt(prompt.clone()).tool_concurrency(PLENTY).await?.output());
    session.close().await;
    Ok(())
}
