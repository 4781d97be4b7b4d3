//! The MCP host against the protocol's reference server, on each transport that it has.

use std::{process::Stdio, time::Duration};

use flightdeck::{
    mcp::{McpCaller, McpHost, McpNotice},
    protocol::{CallId, SpanId, TaskId, TraceId, TraceParent},
    sandbox::{ProcessGroup, minimal_environment},
    secrets::Secrets,
};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};

/// The reference server would listen on every interface.
const LOOPBACK_ONLY: &str = "import net from 'node:net'; const listen = net.Server.prototype.listen; \
    net.Server.prototype.listen = function (port, ...rest) { return listen.call(this, Number(port), '127.0.0.1', ...rest) }";

pub fn host(entry: Value) -> McpHost {
    McpHost::new(&[("s".to_owned(), serde_json::from_value(entry).unwrap())].into(), Secrets::default())
}

/// The result, as JSON text.
pub async fn call(host: &McpHost, task: u32, tool: &str, arguments: Value) -> String {
    let tools = host.tools("s").await.unwrap();
    let tool =
        tools.iter().find(|known| known.name == tool).unwrap_or_else(|| panic!("no {tool}: {:?}", host.status()));
    let (agent, trace) =
        ("tester".into(), TraceParent { trace: TraceId([7; 16]), span: SpanId([1; 8]), sampled: true });
    let caller = McpCaller {
        task: TaskId(task),
        call: CallId(1),
        agent,
        trace,
        meta: Default::default(),
        lease: Default::default(),
    };
    let result = host.call(tool, arguments.as_object().unwrap().clone(), caller).await.unwrap();
    assert_ne!(result.is_error, Some(true), "{result:?}");
    json!(result).to_string()
}

pub async fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").await.unwrap().local_addr().unwrap().port()
}

async fn everything_on(transport: &str, port: u16) -> ProcessGroup {
    let script = percent_encoding::utf8_percent_encode(LOOPBACK_ONLY, percent_encoding::NON_ALPHANUMERIC);
    let mut command = tokio::process::Command::new("mcp-server-everything");
    command.arg(transport).env_clear().envs(minimal_environment(&Secrets::default())).env("PORT", port.to_string());
    command.env("NODE_OPTIONS", format!("--import=data:text/javascript,{script}"));
    let mut group = ProcessGroup::spawn(command.stdout(Stdio::null()).stderr(Stdio::null())).unwrap();
    while TcpStream::connect(("127.0.0.1", port)).await.is_err() {
        assert_eq!(group.child.try_wait().unwrap(), None);
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    group
}

async fn use_every_feature(host: &McpHost) {
    let mut notices = host.notices();
    let operator = tokio::spawn(async move {
        let mut progress = 0;
        while let Some(notice) = notices.recv().await {
            match notice {
                McpNotice::Question(question) => {
                    question.answer.send(json!({"name": "Ada"}).as_object().cloned()).unwrap()
                }
                McpNotice::Progress { .. } => progress += 1,
                _ => {}
            }
        }
        progress
    });
    for (tool, arguments, expected) in [
        ("echo", json!({"message": "你好"}), "Echo: 你好"),
        ("get-tiny-image", json!({}), r#""mimeType":"image/png""#),
        ("get-structured-content", json!({"location": "Chicago"}), r#""structuredContent":{"temperature""#),
        ("get-resource-links", json!({"count": 1}), r#""type":"resource_link""#),
        ("trigger-long-running-operation", json!({"duration": 1, "steps": 4}), "completed"),
        ("trigger-elicitation-request", json!({}), "Name: Ada"),
        ("simulate-research-query", json!({"topic": "tides"}), "Research Report: tides"),
        ("resources/templates/list", json!({}), "demo://resource/dynamic/text/{resourceId}"),
        ("resources/read", json!({"uri": "demo://resource/dynamic/text/7"}), "Resource 7"),
        ("prompts/get", json!({"name": "args-prompt", "arguments": {"city": "Oslo"}}), "Oslo"),
    ] {
        let result = call(host, 1, tool, arguments).await;
        assert!(result.contains(expected), "{tool}: {result}");
    }
    drop(host.notices());
    assert!(operator.await.unwrap() > 0);
    assert_eq!(host.status()[0].warnings, [""; 0]);
}

#[tokio::test]
async fn everything_works_over_stdio() {
    let host = host(json!({"command": "mcp-server-everything"}));
    use_every_feature(&host).await;
    host.shutdown().await;
}

#[tokio::test]
async fn everything_works_from_a_bare_url_and_again_after_it_restarts() {
    for (mode, path, transport) in [("streamableHttp", "mcp", "http"), ("sse", "sse", "sse")] {
        let port = free_port().await;
        let server = everything_on(mode, port).await;
        let host = host(json!({"url": format!("http://127.0.0.1:{port}/{path}")}));
        use_every_feature(&host).await;
        assert_eq!(host.status()[0].transport.as_deref(), Some(transport));
        server.end(Duration::from_millis(200)).await;
        let _server = everything_on(mode, port).await;
        assert!(call(&host, 1, "echo", json!({"message": "again"})).await.contains("Echo: again"));
        host.shutdown().await;
    }
}

#[tokio::test]
async fn the_time_server_speaks_the_stateless_revision_and_passes_its_health_checks() {
    let sent = tempfile::NamedTempFile::new().unwrap();
    let args = json!(["-c", "tee \"$0\" | mcp-server-time", sent.path()]);
    let host = host(json!({"command": "sh", "args": args, "health_seconds": 0.1}));
    let arguments = json!({"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Shanghai"});
    host.tools("s").await.unwrap();
    // This revision has no ping, so each check lists the tools. Two missed checks would be logged before a third began.
    let three_checks = async {
        while std::fs::read_to_string(&sent).unwrap().matches("tools/list").count() < 4 {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(20), three_checks).await.expect("the health checks run");
    assert!(call(&host, 1, "convert_time", arguments).await.contains("T20:00:00+08:00"));
    let status = &host.status()[0];
    assert_eq!(status.protocol.as_deref(), Some("2026-07-28"));
    assert!(!status.log.iter().any(|line| line.starts_with("health")), "{status:?}");
    host.shutdown().await;
}

#[tokio::test]
async fn each_task_drives_a_browser_of_its_own() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    let page = async |uri: axum::http::Uri| axum::response::Html(format!("<h1>Page {}</h1>", &uri.path()[1..]));
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(page)).into_future());
    let folder = tempfile::tempdir().unwrap();
    let args = ["--headless", "--isolated", "--no-sandbox", "--executable-path", "/usr/bin/chromium"];
    let host = host(json!({"command": "playwright-mcp", "args": args, "cwd": folder.path(), "timeout_seconds": 120}));
    for (task, name) in [(1, "one"), (2, "two")] {
        call(&host, task, "browser_navigate", json!({"url": format!("{origin}/{name}")})).await;
    }
    for (task, heading) in [(1, "Page one"), (2, "Page two")] {
        let snapshot = call(&host, task, "browser_snapshot", json!({})).await;
        assert!(snapshot.contains(heading), "{snapshot}");
    }
    host.shutdown().await;
    // Playwright starts Chromium in a process group of its own, and in the server's folder.
    let in_folder =
        |process: &std::fs::DirEntry| process.path().join("cwd").read_link().is_ok_and(|cwd| cwd == folder.path());
    let gone = async {
        while std::fs::read_dir("/proc").unwrap().flatten().any(|process| in_folder(&process)) {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(30), gone).await.unwrap();
}

#[test]
fn structured_image_and_linked_results_of_the_everything_server_become_artifacts() {
    use crate::support::{Project, call, script};
    let project = Project::new(
        "mcp_servers: { all: { command: mcp-server-everything } }\nagents: { lead: { mcp_servers: [all] } }",
    );
    let calls = [
        call("all__get-structured-content", serde_json::json!({"location": "Chicago"})),
        call("all__get-tiny-image", serde_json::json!({})),
        call("all__get-resource-links", serde_json::json!({"count": 1})),
    ];
    project.ok(&["run", &script(calls), "--on-ask", "allow"]);
    assert_eq!(project.column("artifacts", "media_type"), ["application/json", "image/png", "text/uri-list"]);
    assert!(project.ok(&["artifact", "a2"]).stdout.contains("PNG"));
}
