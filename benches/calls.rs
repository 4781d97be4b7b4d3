//! What the gate and the journal add to a read-only call: this process's CPU per call, beside a bare rmcp client's.
//!
//! `cargo build --release --example test_server && cargo bench --bench calls`. Linux only. The calls are a flow's nodes,
//! so the figure also holds the cost of driving them.

use std::{path::PathBuf, process::Stdio};

use anyhow::{Context, Result, ensure};
use flightdeck::{
    client::Client,
    config::Cluster,
    engine::{self, EngineSetup},
    journal::StateFolder,
    protocol::{Command, QueryClient, TaskState},
    secrets::Secrets,
};
use futures_util::future::try_join_all;
use rmcp::{ServiceExt, model::CallToolRequestParams};
use serde_json::{Map, Value, json};

const CALLS: usize = 20_000;
const NODES: usize = 200;

fn server() -> PathBuf {
    PathBuf::from(env!("CARGO_BIN_EXE_flightdeck")).with_file_name("examples/test_server")
}

/// User and system time of all threads, which the kernel counts in hundredths of a second.
fn cpu_ms() -> Result<f64> {
    let stat = std::fs::read_to_string("/proc/self/stat")?;
    let fields = stat.rsplit(')').next().context("no fields")?.split_whitespace();
    Ok(fields.skip(11).take(2).map(str::parse::<f64>).sum::<Result<f64, _>>()? * 10.0)
}

fn arguments(number: usize) -> Map<String, Value> {
    Map::from_iter([("text".into(), format!("{number:0200}").into())])
}

async fn bare(callers: usize) -> Result<f64> {
    let mut child = tokio::process::Command::new(server())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()?;
    let client = ().serve(child.stdout.take().zip(child.stdin.take()).context("no pipes")?).await?;
    let before = cpu_ms()?;
    let caller = |_| {
        let peer = client.peer().clone();
        tokio::spawn(async move {
            for number in 0..CALLS / callers {
                peer.call_tool(CallToolRequestParams::new("echo").with_arguments(arguments(number))).await?;
            }
            anyhow::Ok(())
        })
    };
    try_join_all((0..callers).map(caller)).await?.into_iter().collect::<Result<()>>()?;
    Ok((cpu_ms()? - before) / CALLS as f64)
}

async fn gated(callers: usize) -> Result<f64> {
    let folder = tempfile::tempdir()?;
    let node = |number: usize| {
        let needs = Vec::from_iter(number.checked_sub(1).map(|before| format!("n{before}")));
        (format!("n{number}"), json!({"tool": "test__echo", "arguments": arguments(number), "needs": needs}))
    };
    let agent = json!({"flow": "flow.yaml", "mcp_servers": ["test"], "max_concurrency": callers});
    let file = json!({"mcp_servers": {"test": {"command": server()}}, "agents": {"caller": agent}});
    std::fs::write(
        folder.path().join("flow.yaml"),
        json!({"nodes": Map::from_iter((0..NODES).map(node))}).to_string(),
    )?;
    std::fs::write(folder.path().join("flightdeck.yaml"), file.to_string())?;

    let (secrets, (client, port)) = (Secrets::default(), Client::new("bench"));
    let cluster = Cluster::load(&folder.path().join("flightdeck.yaml"), &secrets)?;
    let engine = engine::start(
        EngineSetup { folder: StateFolder::open(&folder.path().join("state"))?, cluster, secrets },
        port,
    )?;
    let before = cpu_ms()?;
    try_join_all((0..CALLS / NODES).map(|_| client.submit(Command::Run { prompt: "go".into(), agent: None }))).await?;
    client.wait_idle(None).await?;
    let spent = cpu_ms()? - before;
    let runs = client.runs(None, u32::MAX).await?;
    ensure!(
        runs.len() == CALLS / NODES && runs.iter().all(|run| run.state == TaskState::Completed),
        "a run did not complete"
    );
    engine.stop()?;
    Ok(spent / CALLS as f64)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    for callers in [1, 100] {
        let (bare, gated) = (bare(callers).await?, gated(callers).await?);
        println!(
            "{callers:3} caller(s): bare {bare:.3} ms, gated and journalled {gated:.3} ms, added {:.3} ms of CPU a call",
            gated - bare
        );
    }
    Ok(())
}
