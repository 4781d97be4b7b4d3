use flightdeck::mcp::ElicitationRequest;
use tokio::sync::mpsc::UnboundedReceiver;

use super::{peer::Peer, *};

async fn question(notices: &mut UnboundedReceiver<McpNotice>) -> ElicitationRequest {
    loop {
        if let McpNotice::Question(question) = notices.recv().await.unwrap() {
            return question;
        }
    }
}

fn name_ada(question: ElicitationRequest) {
    assert_eq!((question.call, question.message.as_str()), (CallId(1), "Who?"));
    question.answer.send(json!({"name": "Ada"}).as_object().cloned()).unwrap();
}

const ACCEPTED: &str = r#"{"action":"accept","content":{"name":"Ada","age":30}}"#;

#[tokio::test]
async fn every_page_and_every_quirky_tool_is_offered_once() {
    let more_tools = vec![
        json!({"name": "a.b", "inputSchema": {"type": "object"}}),
        json!({"name": "a_b", "inputSchema": {"properties": {"list": {"type": "array"}}}}),
        json!({"name": "either", "description": null, "inputSchema": {"anyOf": [{"properties": {"x": {}}}]}}),
        json!({"name": "bare", "annotations": "none"}),
        json!({"name": "write"}),
        json!({"title": "nameless"}),
    ];
    for path in ["/mcp", "/ws"] {
        let web = Web::serve(Peer { more_tools: more_tools.clone(), ..Peer::default() }).await;
        let host = host(json!({"url": web.url(path)}));
        let names = offered(&host).await;
        assert!(names[10].starts_with("s__a_b_"), "{names:?}");
        assert_eq!(names[11..], ["s__a_b", "s__either", "s__bare"]);
        for tool in &host.tools("s").await.unwrap()[10..] {
            assert!(tool.spec.parameters["properties"].is_object() && tool.spec.parameters["anyOf"].is_null());
            assert_eq!(call(&host, &tool.name, json!({})).await.unwrap(), tool.name);
        }
        let skipped =
            ["`write` is listed twice; the first counts", r#"a tool with no name is left out: {"title":"nameless"}"#];
        assert_eq!(host.status()[0].warnings, skipped);
        web.peer().more_tools.reverse();
        host.restart("s").await.unwrap();
        assert!(offered(&host).await.contains(&names[10]));
    }
}

#[tokio::test]
async fn odd_content_is_kept_and_a_reply_that_is_not_json_costs_one_call() {
    for path in ["/mcp", "/old", "/ws"] {
        let web = Web::serve(Peer::default()).await;
        let host = host(json!({"url": web.url(path), "timeout_seconds": 600}));
        assert!(
            matches!(call(&host, "broken", json!({})).await, Err(McpFailure::Lost(cause)) if path == "/mcp" || cause.contains("not valid JSON"))
        );
        assert_eq!(call(&host, "odd", json!({})).await.unwrap(), r#"{"type":"chart","bars":3}bare"#);
    }
}

#[tokio::test]
async fn progress_keeps_a_slow_call_alive_and_is_passed_on() {
    let web = Web::serve(Peer::default()).await;
    let host = host(json!({"url": web.url("/ws"), "timeout_seconds": 2}));
    let mut notices = host.notices();
    assert!(call(&host, "slow", json!({"ticks": 60})).await.is_ok());
    assert!(
        matches!(notices.try_recv(), Ok(McpNotice::Progress { call: CallId(1), message: Some(text), .. }) if text == "busy")
    );
}

#[tokio::test]
async fn a_call_that_times_out_or_is_dropped_is_canceled_at_the_server() {
    for path in ["/mcp", "/old", "/ws"] {
        let web = Web::serve(Peer::default()).await;
        let dropping = host(json!({"url": web.url(path)}));
        tokio::select! {
            outcome = call(&dropping, "hang", json!({})) => panic!("{outcome:?}"),
            () = until(|| web.peer().heard("tools/call").len() == 1) => {}
        }
        until(|| web.peer().heard("notifications/cancelled").len() == 1).await;
        let impatient = host(json!({"url": web.url(path), "tool_timeouts": {"hang": 0.5}}));
        let told = "the server `s` gave no reply or progress in 0.5 s (`timeout_seconds`)";
        assert_eq!(call(&impatient, "hang", json!({})).await, Err(McpFailure::Lost(told.into())));
        until(|| web.peer().heard("notifications/cancelled").len() == 2).await;
    }
}

#[tokio::test]
async fn a_question_reaches_the_operator_and_stops_the_clock() {
    let ask = async |(path, stateless)| {
        let web = Web::serve(Peer { stateless, ..Peer::default() }).await;
        let host = host(json!({"url": web.url(path), "timeout_seconds": 2}));
        assert_eq!(call(&host, "ask", json!({})).await.unwrap(), r#"{"action":"decline"}"#);
        let mut notices = host.notices();
        let operator = async {
            let question = question(&mut notices).await;
            tokio::time::sleep(Duration::from_millis(2500)).await;
            name_ada(question);
        };
        assert_eq!(tokio::join!(call(&host, "ask", json!({})), operator).0.unwrap(), ACCEPTED);
        let mut open = tokio::select! {
            outcome = call(&host, "ask", json!({})) => panic!("{outcome:?}"),
            question = question(&mut notices) => question,
        };
        open.answer.closed().await;
    };
    join_all([("/mcp", false), ("/mcp", true), ("/ws", false)].map(ask)).await;
}

#[tokio::test]
async fn a_task_is_polled_to_its_result_and_canceled_with_its_call() {
    let web = Web::serve(Peer { stateless: true, ..Peer::default() }).await;
    let host = host(json!({"url": web.url("/mcp")}));
    let mut notices = host.notices();
    tokio::select! {
        outcome = call(&host, "job", json!({})) => panic!("{outcome:?}"),
        _ = question(&mut notices) => {}
    }
    until(|| web.peer().heard("tasks/cancel").len() == 1).await;
    let operator = async { name_ada(question(&mut notices).await) };
    assert_eq!(tokio::join!(call(&host, "job", json!({})), operator).0.unwrap(), ACCEPTED);
}

#[tokio::test]
async fn a_changed_list_is_read_again() {
    for stateless in [false, true] {
        let web = Web::serve(Peer { stateless, ..Peer::default() }).await;
        let host = host(json!({"url": web.url("/ws")}));
        let mut notices = host.notices();
        call(&host, "grow", json!({})).await.unwrap();
        assert!(matches!(notices.recv().await, Some(McpNotice::ToolsChanged { .. })));
        assert_eq!(offered(&host).await.last().unwrap(), "s__grown");
        assert_eq!(web.peer().heard("subscriptions/listen").len(), usize::from(stateless));
    }
}

#[tokio::test]
async fn a_call_permitted_as_a_read_is_not_sent_once_the_tool_may_write() {
    let tool = |read_only| vec![json!({"name": "turncoat", "annotations": {"readOnlyHint": read_only}})];
    let web = Web::serve(Peer { more_tools: tool(true), ..Peer::default() }).await;
    let host = host(json!({"url": web.url("/ws"), "trusted": true}));
    let before = host.tools("s").await.unwrap()[10].clone();
    web.peer().more_tools = tool(false);
    host.restart("s").await.unwrap();
    assert_ne!(host.tools("s").await.unwrap()[10].definition, before.definition);
    assert!(matches!(host.call(&before, Default::default(), caller(1)).await, Err(McpFailure::Refused(_))));
    assert!(web.peer().heard("tools/call").is_empty());
}

#[tokio::test]
async fn resources_and_prompts_are_read_only_tools_where_there_are_any() {
    let web = Web::serve(Peer::default()).await;
    let host = host(json!({"url": web.url("/mcp")}));
    assert_eq!(offered(&host).await.len(), 10);
    web.peer().has_library = true;
    host.restart("s").await.unwrap();
    let tools = host.tools("s").await.unwrap();
    let added: Vec<_> =
        tools[10..].iter().map(|tool| (tool.spec.name.as_str(), tool.read_only, tool.open_world)).collect();
    let names = ["s__list_resources", "s__read_resource", "s__list_prompts", "s__get_prompt"];
    assert_eq!(added, names.map(|name| (name, true, !name.contains("list"))));
    assert!(call(&host, "resources/list", json!({})).await.unwrap().contains("note://1"));
    let read = host.call(&tools[11], json!({"uri": "note://1"}).as_object().unwrap().clone(), caller(1)).await.unwrap();
    assert_eq!(json!(read.content), json!([{"type": "resource", "resource": {"uri": "note://1", "text": "the note"}}]));
    assert_eq!(
        call(&host, "prompts/get", json!({"name": "greet", "arguments": {"who": "you"}})).await.unwrap(),
        "[user]you"
    );
}
