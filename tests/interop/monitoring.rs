//! A real Prometheus scrapes the metrics, and OpenTelemetry's own definitions decode the spans. The model is scripted.

#[allow(dead_code, reason = "the other test binary uses the rest")]
#[path = "../it/monitoring/sink.rs"]
pub mod sink;

use std::process::Command;

use serde_json::{Value, json};
use sink::Sink;

use crate::support::*;

fn work() -> String {
    let calls = json!([call("test__echo", json!({"text": "a"})), call("test__fail", json!({"text": "b"}))]);
    script([delegate("worker", [calls, json!("done")]), json!("done")])
}

#[tokio::test]
async fn prometheus_scrapes_the_metrics_with_the_token() {
    let project = Project::new(TEAM);
    let mut serving = project.spawn(&["serve", "--listen", "127.0.0.1:0"]);
    let target = serving.url().replace("http://", "");
    project.ok(&["run", &work()]);

    let job = json!({
        "job_name": "flightdeck", "scrape_interval": "1s", "static_configs": [{"targets": [target]}],
        "authorization": {"credentials_file": project.state.join("token")},
    });
    project.write("prometheus.yml", &json!({"scrape_configs": [job]}).to_string());
    let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let mut prometheus = Command::new("prometheus");
    prometheus.current_dir(&project.dir).args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"]);
    prometheus.arg(format!("--web.listen-address={address}"));
    let _prometheus = project.spawn_command(prometheus);

    let ask = |query: &str| {
        let mut promtool = Command::new("promtool");
        promtool.args(["query", "instant", "-o", "json", &format!("http://{address}"), query]);
        let answer: Value = serde_json::from_slice(&promtool.output().unwrap().stdout).ok()?;
        answer[0]["value"][1].as_str().map(str::to_owned)
    };
    assert_eq!(wait_for("a scrape", || ask("up")), "1");
    for (query, value) in [
        (r#"sum(flightdeck_tasks_total{state="completed"})"#, "2"),
        (r#"sum(flightdeck_mcp_calls_total{state="ok"}) / sum(flightdeck_mcp_calls_total)"#, "0.5"),
        (r#"sum(flightdeck_tokens_total{kind="output"})"#, "40"),
        ("histogram_quantile(0.95, flightdeck_model_duration_seconds_bucket) > bool 0", "1"),
        ("flightdeck_backlog", "0"),
    ] {
        assert_eq!(ask(query).as_deref(), Some(value), "{query}");
    }

    let token = std::fs::read_to_string(project.state.join("token")).unwrap();
    let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let page = http.get(format!("http://{target}/metrics")).bearer_auth(token.trim()).send().await.unwrap();
    let samples = page.text().await.unwrap().lines().filter(|line| !line.starts_with('#')).count();
    assert_eq!(ask(r#"count({__name__=~"flightdeck_.+"})"#), Some(samples.to_string()));
}

/// The names below `parent`, indented; those of one parent in order of their start, then by name.
fn tree(spans: &[Value], parent: &Value, depth: usize) -> String {
    let mut children: Vec<&Value> = spans.iter().filter(|span| span["parent"] == *parent).collect();
    children.sort_by_key(|span| (span["start"].as_u64(), span["name"].as_str()));
    let line = |span: &Value| {
        let [name, kind, status] = ["name", "kind", "status"].map(|key| span[key].as_str().unwrap());
        let words = format!("{name} {kind} {status}").replace("SPAN_KIND_", "").replace("STATUS_CODE_", "");
        format!("{}{words}\n{}", "  ".repeat(depth), tree(spans, &span["id"], depth + 1))
    };
    children.into_iter().map(line).collect()
}

fn decode(project: &Project, sink: &Sink) -> Vec<Value> {
    let mut python = Command::new("python3");
    python.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/interop/monitoring_decode.py"));
    for (number, posted) in sink.posted().iter().enumerate() {
        let media_type = posted.headers["content-type"].to_str().unwrap();
        assert_eq!([&posted.path, media_type], ["/v1/traces", "application/x-protobuf"]);
        let file = project.path(&format!("{number}.pb"));
        std::fs::write(&file, &posted.body).unwrap();
        python.arg(file);
    }
    serde_json::from_value(project.spawn_command(python).exits(0).json()).unwrap()
}

#[test]
fn spans_decode_with_the_official_definitions_into_the_runs_tree() {
    let sink = Sink::start();
    let project = Project::new(&format!("{TEAM}monitoring: {{ traces: {{ endpoint: '{}' }} }}", sink.url));
    project.ok(&["run", &work()]);

    let spans = decode(&project, &sink);
    let expected = "\
invoke_agent lead INTERNAL UNSET
  chat scripted CLIENT UNSET
  execute_tool task INTERNAL UNSET
    invoke_agent worker INTERNAL UNSET
      chat scripted CLIENT UNSET
      execute_tool test__echo CLIENT UNSET
      execute_tool test__fail CLIENT ERROR
      chat scripted CLIENT UNSET
  chat scripted CLIENT UNSET
";
    assert_eq!((&*tree(&spans, &json!(""), 0), spans.len()), (expected, 9));
    let trace = project.column("events", "trace").pop().unwrap();
    for span in &spans {
        assert_eq!([&span["trace"], &span["service"], &span["scope"]], [&trace, "flightdeck", "flightdeck"]);
        let parent = spans.iter().find(|other| other["id"] == span["parent"]).unwrap_or(span);
        assert!([&parent["start"], &span["start"], &span["end"], &parent["end"]].map(Value::as_u64).is_sorted());
    }
    let chat = &spans.iter().find(|span| span["name"] == "chat scripted").unwrap()["attributes"];
    let keys = ["operation.name", "provider.name", "request.model", "request.stream", "usage.output_tokens"];
    let values = keys.map(|key| &chat[format!("gen_ai.{key}")]);
    assert_eq!(json!(values), json!(["chat", "openai-compatible", "scripted", true, 10]));
    assert!(chat["gen_ai.response.finish_reasons"][0].is_string(), "{chat}");
}
