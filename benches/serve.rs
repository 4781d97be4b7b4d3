//! What `serve` spends on the gateway, on attached clients and on monitoring, at usual sizes and at ten times those.
//!
//! A scripted model answers at once; no LLM is involved. It needs Linux, and `cargo build --release --example test_server`.
#![allow(clippy::unwrap_used, dead_code)]

mod harness;
#[path = "../tests/it/support/mod.rs"]
mod support;

use base64::{Engine, prelude::BASE64_STANDARD};
use flightdeck::{
    client::Client,
    client::Follower,
    protocol::{EventKind, EventScope, QueryClient, Seq},
    serve::control::{AttachOptions, AttachTarget},
};
use futures_util::{StreamExt, stream};
use harness::{figure, heading, meter, row};
use serde_json::{Value, json};
use support::*;

const OPERATOR: &str = "operators-token-0123456789";
const CALLS: usize = 5000;
const TOKENS: usize = 5000;
/// A call's arguments may have 64 MiB.
const PUBLISHED_BYTES: usize = 60_000_000;
const SENT_BYTES: usize = 100_000_000;

struct Served {
    process: Running,
    url: String,
    http: reqwest::Client,
}

impl Served {
    fn start(project: &mut Project) -> Self {
        project.env.push(("FLIGHTDECK_OPERATOR_TOKEN".into(), OPERATOR.into()));
        let mut process = project.spawn(&["serve", "--listen", "127.0.0.1:0", "--no-auth"]);
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        Self { url: process.url(), process, http }
    }

    async fn post(&self, path: &str, method: &str, params: Value) -> String {
        let request = self.http.post(format!("{}{path}", self.url)).header("content-type", "application/json");
        let body = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).to_string();
        let response = request.header("accept", "application/json, text/event-stream").body(body).send().await;
        response.unwrap().text().await.unwrap()
    }

    async fn task(&self, text: &str) {
        self.task_with(json!({"text": text})).await;
    }

    /// Follows an A2A stream to its end, and returns the task's id.
    async fn task_with(&self, part: Value) -> String {
        let message = json!({"messageId": uuid::Uuid::new_v4().to_string(), "role": "ROLE_USER", "parts": [part]});
        let events = self.post("/", "SendStreamingMessage", json!({"message": message})).await;
        assert!(events.contains("TASK_STATE_COMPLETED"), "{events}");
        let first = events.lines().find_map(|line| line.strip_prefix("data: ")).unwrap();
        serde_json::from_str::<Value>(first).unwrap()["result"]["task"]["id"].as_str().unwrap().into()
    }

    /// A client by URL that takes every event and signal, as a console does, and draws nothing.
    async fn attach(&self) -> Client {
        let destination = AttachTarget::Url { url: self.url.parse().unwrap(), token: OPERATOR.into() };
        let client =
            AttachOptions { target: destination, actor: "bench".into(), read_only: true }.open().await.unwrap();
        let (mut follower, ..) = Follower::start_at(client.clone(), Seq::MAX).await.unwrap();
        tokio::spawn(async move { while follower.next().await.is_ok() {} });
        client
    }

    async fn measure(&self, what: &str, times: usize, work: impl Future<Output = ()>) {
        let process = self.process.pid();
        let cpu = meter::cpu_ms(process);
        work.await;
        let each = (meter::cpu_ms(process) - cpu) / times as f64;
        let each = if each < 1.0 { format!("{each:.2}") } else { figure(each) };
        row([what.into(), each, figure(meter::megabytes(process, "VmHWM").unwrap())]);
    }
}

/// The model, which streams many tokens if it is asked to, and a collector that takes every span.
async fn stand_ins() -> String {
    let reply = async |request: String| {
        let chunk = |text, end: Value| {
            format!(
                "data: {}\n\n",
                json!({"choices": [{"index": 0, "delta": {"content": text}, "finish_reason": end}]})
            )
        };
        let many = chunk("word ", Value::Null).repeat(if request.contains("at length") { TOKENS } else { 0 });
        ([("content-type", "text/event-stream")], many + &chunk("Done.", json!("stop")) + "data: [DONE]\n\n")
    };
    let routes =
        axum::Router::new().route("/v1/traces", axum::routing::post(async |_: axum::body::Bytes| ())).fallback(reply);
    let port = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", port.local_addr().unwrap());
    tokio::spawn(axum::serve(port, routes).into_future());
    url
}

fn project(stand_ins: &str, cluster: &str) -> Project {
    Project::new(&format!(
        "models: {{ default: {{ provider: openai-compatible, name: scripted, base_url: '{stand_ins}/v1' }} }}\n\
         serve: {{ limits: {{ requests_per_second: 1000000, max_body_bytes: 200000000 }} }}\n{cluster}"
    ))
}

/// Each server has 10 tools, and the calls go to one after the other.
async fn gateway(stand_ins: &str, servers: usize) {
    let entries: String = (0..servers).map(|number| format!("  s{number}: {{ command: $SERVER }}\n")).collect();
    let mut project = project(stand_ins, &format!("agents: {{ lead: {{}} }}\nmcp_servers:\n{entries}"));
    let (served, tools) = (Served::start(&mut project), servers * 10);
    let list = async |_| assert!(served.post("/mcp", "tools/list", json!({})).await.contains("s0__echo"));
    list(0).await;
    served.measure(&format!("Gateway: a list of {tools} tools"), 200, stream::iter(0..200).for_each(list)).await;
    let call = async |number: usize| {
        let params = json!({"name": format!("s{}__echo", number % servers), "arguments": {"text": "hello"}});
        assert!(served.post("/mcp", "tools/call", params).await.contains("hello"));
    };
    for callers in [1, 32] {
        let what = format!("Gateway: a call, {tools} tools, {callers} at once");
        served.measure(&what, CALLS, stream::iter(0..CALLS).for_each_concurrent(callers, call)).await;
    }
}

async fn wide_run(stand_ins: &str, tasks: usize) {
    let team = "limits: { max_tasks: 20000, max_tokens: 1000000000 }\n\
                agents: { lead: { flow: flow.yaml, subagents: [worker] }, worker: { max_concurrency: 50 } }\n";
    let node = json!({"agent": "worker", "description": "Job {{ item }}.", "for_each": format!("range({tasks})")});
    let traced = format!("monitoring: {{ traces: {{ endpoint: '{stand_ins}' }} }}");
    for (how, more, attached) in [("", "", false), (", attached", "", true), (", traced", &traced, false)] {
        let mut project = project(stand_ins, &format!("{team}{more}"));
        project.write("flow.yaml", &json!({"nodes": {"all": node}, "result": "ok"}).to_string());
        let served = Served::start(&mut project);
        if attached {
            served.attach().await;
        }
        // A scrape is answered once monitoring has caught up.
        let work = async {
            served.task("go").await;
            served.http.get(format!("{}/metrics", served.url)).send().await.unwrap().error_for_status().unwrap();
        };
        served.measure(&format!("A task in an A2A run of {}{how}", figure(tasks as f64)), tasks, work).await;
    }
}

async fn long_replies(stand_ins: &str) {
    let mut project = project(stand_ins, "agents: { lead: {} }");
    let served = Served::start(&mut project);
    let replies = || stream::iter(0..50).for_each(async |_| served.task("Answer at length.").await);
    served.measure(&format!("A reply of {TOKENS} tokens"), 50, replies()).await;
    served.attach().await;
    served.measure(&format!("A reply of {TOKENS} tokens, attached"), 50, replies()).await;
}

/// Each is fetched from a new engine, so that the peak is that of the fetch.
async fn large_artifacts(stand_ins: &str) {
    let mut project = project(stand_ins, "agents: { lead: { flow: flow.yaml } }");
    let arguments = json!({"name": "large.txt", "content": format!("{{{{ input * {} }}}}", PUBLISHED_BYTES / 1000)});
    let node = json!({"tool": "publish_artifact", "arguments": arguments, "when": "input | length == 1000"});
    project.write("flow.yaml", &json!({"nodes": {"make": node}, "result": "ok"}).to_string());
    let task = Served::start(&mut project).task_with(json!({"text": "x".repeat(1000)})).await;

    let served = Served::start(&mut project);
    let download = async {
        let response = served.http.get(format!("{}/agents/lead/tasks/{task}/artifacts/a1", served.url)).send().await;
        assert_eq!(response.unwrap().bytes().await.unwrap().len(), PUBLISHED_BYTES);
    };
    served.measure("An artifact of 60 MB, by its A2A URL", 1, download).await;
    let file = json!({"raw": BASE64_STANDARD.encode(vec![0xff; SENT_BYTES]), "filename": "large.bin"});
    served.measure("A file of 100 MB, from an A2A caller", 1, async { drop(served.task_with(file).await) }).await;
    drop(served);

    let served = Served::start(&mut project);
    let client = served.attach().await;
    let events = client.events(EventScope::All, client.overview().await.unwrap().seq).await.unwrap();
    let content = events.iter().rev().find_map(|event| match &event.kind {
        EventKind::ArtifactPublished(artifact) => Some(&artifact.content),
        _ => None,
    });
    let fetch = async { assert_eq!(client.bytes(content.unwrap(), 0, u64::MAX).await.unwrap().len(), SENT_BYTES) };
    served.measure("An artifact of 100 MB, to an attached client", 1, fetch).await;
}

#[tokio::main]
async fn main() {
    let stand_ins = stand_ins().await;
    heading(&["For each", "CPU ms", "Peak MB"]);
    for servers in [5, 50] {
        gateway(&stand_ins, servers).await;
    }
    for tasks in [1000, 10_000] {
        wide_run(&stand_ins, tasks).await;
    }
    long_replies(&stand_ins).await;
    large_artifacts(&stand_ins).await;
}
