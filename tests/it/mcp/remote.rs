use axum::{http::StatusCode, response::IntoResponse};

use super::{peer::Peer, *};

const PATHS: [&str; 3] = ["/mcp", "/old", "/ws"];

#[tokio::test]
async fn a_bare_url_finds_its_transport_and_its_generation() {
    for (path, stateless, transport, protocol) in [
        ("/mcp", false, "http", "2025-06-18"),
        ("/mcp", true, "http", "2026-07-28"),
        ("/old", false, "sse", "2025-06-18"),
        ("/ws", false, "websocket", "2025-06-18"),
        ("/ws", true, "websocket", "2026-07-28"),
    ] {
        let web = Web::serve(Peer { stateless, ..Peer::default() }).await;
        let host = host(json!({"url": web.url(path)}));
        assert_eq!(call(&host, "write", json!({})).await.unwrap(), "write");
        let status = &host.status()[0];
        assert_eq!((status.transport.as_deref(), status.protocol.as_deref()), (Some(transport), Some(protocol)));
        let meta = &web.peer().heard("tools/call")[0]["_meta"];
        assert_eq!(meta["flightdeck/agent"], "tester");
        assert_eq!(meta["traceparent"], format!("00-{}-0101010101010101-01", "07".repeat(16)));
        host.shutdown().await;
    }
}

#[tokio::test]
async fn a_restart_mid_call_loses_that_call_and_the_next_reconnects() {
    for path in PATHS {
        let web = Web::serve(Peer::default()).await;
        let host = host(json!({"url": web.url(path), "timeout_seconds": 600}));
        let restart = async {
            until(|| host.status()[0].log.iter().any(|line| line == "log: hanging")).await;
            web.restart();
        };
        let (outcome, ()) = tokio::join!(call(&host, "hang", json!({})), restart);
        assert!(matches!(outcome, Err(McpFailure::Lost(_))), "{path}: {outcome:?}");
        assert_eq!(call(&host, "count", json!({})).await.unwrap(), "2", "{path}");
    }
}

#[tokio::test]
async fn calls_to_a_forgotten_session_arrive_once_and_in_order_in_a_new_one() {
    let web = Web::serve(Peer::default()).await;
    let host = host(json!({"url": web.url("/mcp"), "max_concurrency": 1}));
    host.tools("s").await.unwrap();
    web.restart();
    let counts = join_all((0..3).map(|_| call(&host, "count", json!({})))).await;
    assert_eq!(counts, ["1", "2", "3"].map(|count| Ok(count.into())));
    assert_eq!(web.peer().sessions, 2);
}

#[tokio::test]
async fn a_status_says_whether_the_call_may_have_arrived() {
    for path in ["/mcp", "/old"] {
        for (status, verdict) in [(429, "NotSent"), (413, "Refused"), (403, "Refused"), (502, "Lost"), (303, "Lost")] {
            let web = Web::serve(Peer::default()).await;
            let host = host(json!({"url": web.url(path)}));
            host.tools("s").await.unwrap();
            web.guard(move |_| Some((StatusCode::from_u16(status).unwrap(), [("location", "/")]).into_response()));
            let failure = call(&host, "write", json!({})).await.unwrap_err();
            assert!(format!("{failure:?}").starts_with(verdict), "{path} {status}: {failure:?}");
        }
    }
}

#[tokio::test]
async fn credentials_go_in_a_header_or_the_url_and_a_refusal_shows_neither() {
    for path in PATHS {
        let web = Web::serve(Peer::default()).await;
        web.guard(|request| {
            let by_header = request.headers().get("authorization").is_some_and(|value| value == "Bearer right");
            let by_url = request.uri().query() == Some("t=right") || request.uri().path().starts_with("/old/");
            (!by_header && !by_url).then(|| StatusCode::UNAUTHORIZED.into_response())
        });
        let with =
            |token: &str| host(json!({"url": web.url(path), "headers": {"Authorization": format!("Bearer {token}")}}));
        assert!(call(&with("right"), "write", json!({})).await.is_ok());
        assert!(call(&host(json!({"url": web.url(path) + "?t=right"})), "write", json!({})).await.is_ok());
        let error = with("wrong").tools("s").await.unwrap_err();
        assert_eq!(error, "the server `s` did not start: it refused the login; check the credentials in its entry");
        let error = host(json!({"url": web.url(path) + "?t=wrong"})).tools("s").await.unwrap_err();
        assert!(error.contains("needs a login") && !error.contains("wrong"), "{error}");
    }
}

#[tokio::test]
async fn a_closed_port_and_a_wrong_path_are_told_apart() {
    // Bound and not listening, so that nobody else can have the port.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let origin = format!("http://{}", closed.local_addr().unwrap());
    let error = host(json!({"url": format!("{origin}/private-path")})).tools("s").await.unwrap_err();
    assert!(error.contains(&format!("cannot be reached at {origin}: ")) && !error.contains("private"), "{error}");
    let web = Web::serve(Peer::default()).await;
    let error = host(json!({"url": web.url("/nothing")})).tools("s").await.unwrap_err();
    assert!(error.contains("HTTP 404") && error.contains("check that `url` is its MCP endpoint"), "{error}");
}

#[tokio::test]
async fn a_remote_servers_hints_are_believed_only_when_it_is_trusted() {
    let web = Web::serve(Peer::default()).await;
    let tools = host(json!({"url": web.url("/mcp")})).tools("s").await.unwrap();
    assert!(tools.iter().all(|tool| !tool.read_only));
    let tools = host(json!({"url": web.url("/mcp"), "trusted": true})).tools("s").await.unwrap();
    assert!(tools.iter().all(|tool| tool.read_only == (tool.name != "write")));
}
