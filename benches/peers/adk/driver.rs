//! One task on adk-rust, with sessions in memory: for a worker with one stdio MCP server, or for a lead over such workers.

use std::sync::Arc;

use adk_rust::{
    Content, ToolExecutionStrategy,
    agent::LlmAgentBuilder,
    futures::StreamExt,
    model::{OpenAICompatible, OpenAICompatibleConfig},
    runner::Runner,
    session::{CreateRequest, InMemorySessionService, SessionService},
    tool::{
        AgentTool,
        mcp::{
            McpToolset,
            rmcp::{ServiceExt, transport::TokioChildProcess},
        },
    },
};
use anyhow::{Result, bail};
use serde_json::json;

/// More turns than any workload has.
const PLENTY: u32 = 20_000;

#[tokio::main]
async fn main() -> Result<()> {
    let words = Vec::from_iter(std::env::args());
    let [_, role, url, prompt, program, arguments @ ..] = words.as_slice() else {
        bail!("usage: adk-driver lead|worker URL PROMPT SERVER [ARGUMENT...]");
    };
    let mut server = tokio::process::Command::new(program);
    server.args(arguments);
    let tools = Arc::new(McpToolset::new(().serve(TokioChildProcess::new(server)?).await?));
    let model = Arc::new(OpenAICompatible::new(OpenAICompatibleConfig::new("none", "scripted").with_base_url(url))?);
    let named = |name| {
        let builder = LlmAgentBuilder::new(name).model(model.clone()).max_iterations(PLENTY);
        builder.tool_execution_strategy(ToolExecutionStrategy::Parallel)
    };

    // An agent that is used as a tool gives the tool its name.
    let mut agent = Arc::new(named("task").toolset(tools).build()?);
    if role == "lead" {
        let text = json!({"type": "string"});
        let parameters = json!({"type": "object", "properties": {"agent": text, "description": text}});
        let delegation = Arc::new(AgentTool::new(agent).input_schema(parameters));
        agent = Arc::new(named("lead").tool(delegation).parallelize_agent_delegations(true).build()?);
    }

    let sessions = Arc::new(InMemorySessionService::new());
    let (app_name, user_id, session_id) = ("bench".into(), "user".into(), Some("session".into()));
    sessions.create(CreateRequest { app_name, user_id, session_id, state: Default::default() }).await?;
    let runner = Runner::builder().app_name("bench").agent(agent).session_service(sessions).build()?;
    let mut events = runner.run_str("user", "session", Content::new("user").with_text(prompt)).await?;
    while let Some(event) = events.next().await {
        event?;
    }
    Ok(())
}
