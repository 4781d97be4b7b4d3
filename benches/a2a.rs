//! What `serve` spends on a task, beside the Python SDK's server on SQLite, and whether busy streams lose updates.
//!
//! No model is involved: the agents are flows, and the Python agent echoes. It needs
//! Linux, and the SDK comes from `tests/interop/run`. `A2A_BENCH_SCALE=10` divides the sizes by 10.
#![allow(clippy::unwrap_used, dead_code)]

#[path = "../tests/interop/a2a_sdk.rs"]
mod a2a_sdk;
mod harness;
#[path = "../tests/it/support/mod.rs"]
mod support;

use std::time::Instant;

use futures_util::{StreamExt, future::join_all, stream};
use harness::meter::cpu_ms;
use rustix::process::Pid;
use serde_json::{Value, json};
use support::*;

const CALLERS: usize = 32;

const CLUSTER: &str = "
agent_defaults: { max_concurrency: 1000 }
agents:
  echo: { flow: echo.yaml }
  chatty: { flow: chatty.yaml }
serve: { agents: [echo, chatty], limits: { requests_per_second: 1000000 } }
";

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let scale: usize = std::env::var("A2A_BENCH_SCALE").map_or(1, |scale| scale.parse().unwrap());
    let (streams, updates) = (500 / scale, 500 / scale);
    let project = Project::new(CLUSTER);
    let publish = |name: &str, content: &str| json!({"tool": "publish_artifact", "arguments": {"name": name, "content": content}});
    project.write(
        "echo.yaml",
        &json!({"nodes": {"echo": publish("echo", "{{ input }}")}, "result": "{{ input }}"}).to_string(),
    );
    let mut nodes = json!({"start": {"tool": "ask", "arguments": {"question": "Ready?"}}});
    for index in 0..updates {
        let mut node = publish(&index.to_string(), "update");
        node["needs"] = json!([index.checked_sub(1).map_or("start".into(), |before| format!("n{before}"))]);
        nodes[format!("n{index}")] = node;
    }
    project.write("chatty.yaml", &format!("{:#}", json!({"nodes": nodes})));
    let mut server = project.spawn(&["serve", "--listen", "127.0.0.1:0", "--no-auth"]);
    let (url, pid) = (server.url(), server.pid());

    let ours = tasks_per_cpu_second("flightdeck", &format!("{url}/agents/echo"), pid, 20_000 / scale).await;
    let python = a2a_sdk::SdkAgent::start(1, &["JSONRPC", "poll", &project.path("tasks.db")]);
    let theirs =
        tasks_per_cpu_second("Python SDK, SQLite", &python.url, Pid::from_child(&python.process), 1000 / scale).await;
    println!("{:<20} {:8.1} times the tasks per CPU second", "ratio", ours / theirs);
    drop(python);
    busy_streams(&format!("{url}/agents/chatty"), streams, updates).await;
}

fn http() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap()
}

async fn post(http: &reqwest::Client, url: &str, method: &str, params: Value) -> reqwest::Response {
    let body = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).to_string();
    http.post(url)
        .header("content-type", "application/json")
        .header("a2a-version", "1.0")
        .body(body)
        .send()
        .await
        .unwrap()
}

async fn send(http: &reqwest::Client, url: &str, task: Option<&Value>) -> Value {
    let mut message =
        json!({"messageId": uuid::Uuid::new_v4().to_string(), "role": "ROLE_USER", "parts": [{"text": "hello"}]});
    task.into_iter().for_each(|task| message["taskId"] = task["id"].clone());
    let params = json!({"message": message, "configuration": {"returnImmediately": task.is_some()}});
    let reply = post(http, url, "SendMessage", params).await.bytes().await.unwrap();
    serde_json::from_slice::<Value>(&reply).unwrap()["result"]["task"].take()
}

async fn tasks_per_cpu_second(who: &str, url: &str, pid: Pid, tasks: usize) -> f64 {
    let http = http();
    let one = async |_| assert_eq!(send(&http, url, None).await["status"]["state"], "TASK_STATE_COMPLETED");
    // The first makes the tables; the others warm up.
    one(0).await;
    stream::iter(0..CALLERS).for_each_concurrent(CALLERS, one).await;
    let (cpu, began) = (cpu_ms(pid), Instant::now());
    stream::iter(0..tasks).for_each_concurrent(CALLERS, one).await;
    let (rate, by_clock) = (1e3 * tasks as f64 / (cpu_ms(pid) - cpu), tasks as f64 / began.elapsed().as_secs_f64());
    println!("{who:<20} {rate:8.0} tasks per CPU second, {by_clock:.0} per second ({tasks} tasks, {CALLERS} at once)");
    rate
}

/// Each task waits at a question until every stream is open, so that all of them are at once.
async fn busy_streams(url: &str, streams: usize, updates: usize) {
    let http = http();
    let tasks = join_all((0..streams).map(|_| send(&http, url, None))).await;
    let open = join_all(tasks.iter().map(|task| post(&http, url, "SubscribeToTask", json!({"id": task["id"]})))).await;
    let read = async |response: reqwest::Response| {
        let (mut events, mut in_order, mut last) =
            (sse_stream::SseByteStream::new(response.bytes_stream()), 0, Value::Null);
        while let Some(event) = events.next().await {
            let Some(data) = event.unwrap().data else { continue };
            last = serde_json::from_str::<Value>(&data).unwrap()["result"].take();
            let name = last["artifactUpdate"]["artifact"]["name"].as_str();
            in_order += usize::from(name.is_some_and(|name| name.parse() == Ok(in_order)));
        }
        assert_eq!(last["statusUpdate"]["status"]["state"], "TASK_STATE_COMPLETED");
        in_order
    };
    let began = Instant::now();
    let answers = join_all(tasks.iter().map(|task| send(&http, url, Some(task))));
    let (_, counts) = tokio::join!(answers, join_all(open.into_iter().map(read)));
    let (received, seconds) = (counts.iter().sum::<usize>(), began.elapsed().as_secs_f64());
    let lost = streams * updates - received;
    println!("{streams} streams of {updates} updates: {received} in order, {lost} lost, in {seconds:.1} s");
    assert_eq!(lost, 0);
}
