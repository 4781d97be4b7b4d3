//! `mcp`: the cluster's servers, from the shell.

use futures_util::future::join_all;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};

use super::*;
use crate::{
    client::Client,
    config::{Cluster, WORKSPACE},
    executor::Executor,
    mcp::McpHost,
    protocol::{Command, QueryClient, ServerView, summary_line},
    secrets::Secrets,
};

const NO_ENGINE: &str = "no engine is running, and so no server; `flightdeck mcp tools` starts and tries them";

#[derive(clap::Subcommand)]
pub enum McpCommand {
    /// Start the servers, or one, and list their tools
    Tools {
        /// The server's name [default: all servers]
        server: Option<String>,
        /// Print an array, with whole descriptions and schemas
        #[arg(long)]
        json: bool,
    },
    /// Call a tool by hand, through the gate, as a run of its own
    Call {
        /// SERVER TOOL [JSON], or SERVER__TOOL [JSON]: the arguments are a JSON object
        #[arg(required = true, num_args = 1..=3, value_name = "WORDS")]
        words: Vec<String>,
        #[command(flatten)]
        options: HeadlessOptions,
    },
    /// Show how each server of the running engine is doing
    Status {
        /// Print an array, with each server's tools, who may use them, and its last lines of log
        #[arg(long)]
        json: bool,
    },
    /// Have the running engine start a server afresh
    Restart {
        /// The server's name
        server: String,
    },
    /// Log in to a remote server, in a browser
    Login {
        /// The server's name
        server: String,
    },
}

impl McpCommand {
    pub async fn execute(self, global: &GlobalArgs) -> CliResult {
        match self {
            Self::Call { words, options } => call(global, words, options).await,
            Self::Status { json } => status(global, json).await.map(|()| CliExit::Done),
            Self::Restart { server } => {
                let restart = async |client: &Client| client.submit(Command::RestartServer { server }).await;
                output::println(&with_running_engine(global, NO_ENGINE, restart).await?.message)?;
                Ok(CliExit::Done)
            }
            Self::Login { server } => without_engine(global, async |host, _| login(host, &server).await).await,
            Self::Tools { server, json } => {
                without_engine(global, async |host, cluster| list_tools(host, cluster, server, json).await).await
            }
        }
    }
}

async fn call(global: &GlobalArgs, mut words: Vec<String>, options: HeadlessOptions) -> CliResult {
    let json = words.pop_if(|last| last.trim_start().starts_with('{')).unwrap_or_else(|| "{}".into());
    let arguments = crate::protocol::json::parse_exact(&json)
        .map_err(|error| EngineError::invalid(format!("the arguments are not JSON: {error}")))?;
    let named = match words.as_slice() {
        [server, tool] => Some((server.as_str(), tool.as_str())),
        [both] => both.split_once("__"),
        _ => None,
    };
    let (server, tool) =
        named.ok_or_else(|| EngineError::invalid("expected SERVER TOOL or SERVER__TOOL, then a JSON object"))?;
    let command = Command::CallTool { server: server.into(), tool: tool.into(), arguments };
    run::run_and_print(global, HeadlessWork::Start(command), options).await
}

async fn status(global: &GlobalArgs, as_json: bool) -> CliResult<()> {
    let servers = with_running_engine(global, NO_ENGINE, async |client| client.servers().await).await?;
    let row = |ServerView { status, agents, .. }: &ServerView| {
        let pool = format!("{} busy on {}", status.busy, status.connections);
        let p95 = or_dash(status.p95_ms.map(|ms| format!("{ms:.0}")));
        let [protocol, error] = [&status.protocol, &status.error].map(|text| or_dash(text.as_ref()));
        row![status.name, status.state, protocol, status.tools.len(), p95, pool, agents.join(", "), error]
    };
    if as_json {
        return output::json(&servers);
    }
    let titles = ["server", "state", "protocol", "tools", "p95 ms", "pool", "agents", "fault"];
    output::print_table(&titles, servers.iter().map(row))
}

/// With no engine there is no gate, so this is for listing and logging in, never for calls.
async fn without_engine(global: &GlobalArgs, work: impl AsyncFnOnce(&McpHost, &Cluster) -> CliResult) -> CliResult {
    let secrets = Secrets::default();
    let cluster = std::sync::Arc::new(global.load_cluster(&secrets)?);
    let executor = Executor::new(cluster.clone(), &global.state_folder()?, &secrets);
    let outcome = work(&executor.host, &cluster).await;
    executor.shutdown().await;
    outcome
}

async fn list_tools(host: &McpHost, cluster: &Cluster, only: Option<String>, as_json: bool) -> CliResult {
    let enabled = cluster.servers.iter().filter(|(_, server)| !server.disabled).map(|(name, _)| name.as_str());
    let servers: Vec<&str> = match &only {
        Some(one) => vec![one],
        None => enabled.chain([WORKSPACE]).collect(),
    };
    let listed = join_all(servers.iter().map(|server| host.tools(server))).await;
    let tools = listed.iter().flatten().flat_map(|tools| tools.iter());
    if as_json {
        let record = |tool: &std::sync::Arc<crate::mcp::ToolDef>| {
            json!({
                "name": tool.spec.name,
                "server": tool.server,
                "description": tool.spec.description,
                "read_only": tool.read_only,
                "open_world": tool.open_world,
                "schema": tool.schema,
            })
        };
        output::json(&tools.map(record).collect::<Vec<_>>())?;
    } else {
        let rows = tools.map(|tool| {
            let kind = match (tool.read_only, tool.open_world) {
                (true, false) => "reads",
                (true, true) => "reads, open world",
                (false, _) => "may write",
            };
            row![tool.spec.name, kind, summary_line(&tool.spec.description, 80)]
        });
        output::print_table(&["tool", "kind", "description"], rows)?;
    }
    for status in host.status().iter().filter(|status| servers.contains(&status.name.as_str())) {
        for warning in &status.warnings {
            output::eprintln(&format!("note: server {}: {warning}", status.name));
        }
    }
    let failures = listed.into_iter().filter_map(Result::err).map(|error| report_error(EngineError::refused(error)));
    Ok(failures.max().unwrap_or(CliExit::Done))
}

async fn login(host: &McpHost, server: &str) -> CliResult {
    let login = host.login(server).await.map_err(EngineError::refused)?;
    output::eprintln(
        "Open this address in a browser. If that is on another machine, paste here the address that it ends at.",
    );
    output::println(login.address())?;
    let pasted = async {
        let mut lines = BufReader::new(tokio::io::stdin()).lines();
        while let Ok(Some(line)) = lines.next_line().await {
            if line.contains("://") {
                return line;
            }
        }
        std::future::pending().await
    };
    login.finish(pasted).await.map_err(EngineError::refused)?;
    let tools = host.tools(server).await.map_err(EngineError::refused)?;
    output::println(&format!("Logged in to {server}, which has {} tool(s).", tools.len()))?;
    Ok(CliExit::Done)
}
