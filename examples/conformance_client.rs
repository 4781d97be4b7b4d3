//! Drives Flightdeck's own MCP host for the official conformance suite; see `docs/reference/mcp-conformance.md`.
//!
//! It plays only the parts of the people and the model: it follows a login's redirects, accepts forms as they
//! stand, and calls each tool once.

use flightdeck::{
    config::ServerConfig,
    mcp::{McpCaller, McpHost, McpNotice},
    protocol::{CallId, ServerState, SpanId, TaskId, TraceId, TraceParent},
    secrets::Secrets,
};
use serde_json::{Map, Value, json};

const MOST_LOGINS: usize = 3;

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let scenario = std::env::var("MCP_CONFORMANCE_SCENARIO")?;
    let context: Value = serde_json::from_str(&std::env::var("MCP_CONFORMANCE_CONTEXT").unwrap_or("{}".into()))?;
    let oauth = json!({
        "client_id": context["client_id"],
        "client_secret": context["client_secret"],
        "issuer": context["issuer"],
        "private_key": context["private_key_pem"],
        "identity_provider": context.get("idp_issuer").map(|issuer| json!({
            "issuer": issuer,
            "endpoint": context["idp_token_endpoint"],
            "client_id": context["idp_client_id"],
            "id_token": context["idp_id_token"],
        })),
        "client_credentials": scenario.contains("client-credentials"),
        "client_metadata_url": scenario.ends_with("cimd").then_some("https://conformance-test.local/client-metadata.json"),
    });
    let config: ServerConfig = serde_json::from_value(json!({"url": std::env::args().next_back(), "oauth": oauth}))?;
    let (host, logins) =
        (McpHost::new(&[("suite".to_owned(), config)].into(), Secrets::default()), tempfile::tempdir()?);
    host.set_login_folder(logins.path().into());
    let mut notices = host.notices();
    tokio::spawn(async move {
        while let Some(notice) = notices.recv().await {
            if let McpNotice::Question(question) = notice {
                _ = question.answer.send(Some(Map::new()));
            }
        }
    });
    let mut outcome = use_tools(&host, &context).await;
    for _ in 0..MOST_LOGINS {
        if outcome.is_ok() || host.status()[0].state != ServerState::NeedsLogin {
            break;
        }
        let login = host.login("suite").await.map_err(anyhow::Error::msg)?;
        tokio::spawn(reqwest::get(login.address().to_owned()));
        login.finish(std::future::pending()).await.map_err(anyhow::Error::msg)?;
        outcome = use_tools(&host, &context).await;
    }
    host.shutdown().await;
    outcome
}

async fn use_tools(host: &McpHost, context: &Value) -> anyhow::Result<()> {
    let tools = host.tools("suite").await.map_err(anyhow::Error::msg)?;
    let sample = |(name, field): (&String, &Value)| {
        let value = match (name.as_str(), field["type"].as_str()) {
            ("schema", _) => tools[0].schema.clone(),
            (_, Some("number" | "integer")) => 2.into(),
            (_, Some("boolean")) => true.into(),
            (_, Some("object")) => json!({}),
            _ => "test".into(),
        };
        (name.clone(), value)
    };
    for (number, tool) in (1..).zip(tools.iter()) {
        let given = context["toolCalls"].as_array().into_iter().flatten().find(|call| call["name"] == tool.name);
        let arguments = match given.and_then(|call| call["arguments"].as_object()) {
            Some(arguments) => arguments.clone(),
            None => tool.schema["properties"].as_object().into_iter().flatten().map(sample).collect(),
        };
        let trace = TraceParent { trace: TraceId([1; 16]), span: SpanId([1; 8]), sampled: true };
        let caller = McpCaller {
            task: TaskId(1),
            call: CallId(number),
            agent: "suite".into(),
            trace,
            meta: Map::new(),
            lease: Default::default(),
        };
        host.call(tool, arguments, caller).await?;
    }
    Ok(())
}
