//! Read as OTLP's JSON; the interop tests decode its protobuf.

use flightdeck::protocol::TraceParent;

use super::*;
use crate::serve::{
    outside::{NEW, Outsider},
    serve,
};

fn traced(sink: &Sink, cluster: &str, variables: &[(&str, &str)]) -> Project {
    let mut project = Project::new(cluster);
    let usual = [("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json"), ("OTEL_EXPORTER_OTLP_ENDPOINT", &sink.url)];
    project.env.extend(usual.iter().chain(variables).map(|(name, value)| (name.to_string(), value.to_string())));
    project
}

fn spans(sink: &Sink) -> Vec<Value> {
    let of = |body: &Value| body["resourceSpans"][0]["scopeSpans"][0]["spans"].as_array().unwrap().clone();
    sink.bodies().iter().flat_map(of).collect()
}

fn named<'a>(spans: &'a [Value], name: &str) -> &'a Value {
    spans.iter().find(|span| span["name"] == name).unwrap_or_else(|| panic!("no {name} in {spans:#?}"))
}

fn attribute<'a>(of: &'a Value, key: &str) -> &'a str {
    let found = of["attributes"].as_array().unwrap().iter().find(|attribute| attribute["key"] == key);
    found.and_then(|attribute| attribute["value"]["stringValue"].as_str()).unwrap_or_default()
}

/// Each span with its parent's name, sorted.
fn edges(spans: &[Value]) -> Vec<String> {
    let edge = |span: &Value| {
        let parent = spans.iter().find(|other| other["spanId"] == span["parentSpanId"]);
        let parent = parent.map_or(&span["parentSpanId"], |parent| &parent["name"]);
        format!("{} > {}", parent.as_str().unwrap(), span["name"].as_str().unwrap())
    };
    let mut edges: Vec<String> = spans.iter().map(edge).collect();
    edges.sort();
    edges
}

#[test]
fn a_server_is_sent_the_span_of_its_call_in_the_runs_own_trace() {
    let sink = Sink::start();
    let project = traced(&sink, TEAM, &[]);
    let overheard = format!("sh, args: [-c, 'tee -a \"$0\" | \"$1\"', '{}', $SERVER]", project.path("heard"));
    project.configure(&(TEAM.replace("$SERVER", &overheard) + "monitoring:\n"));
    project.ok(&["run", "--agent", "worker", &script([calls(1, "test__echo")])]);

    let (spans, heard) = (spans(&sink), project.read("heard").unwrap());
    let span = named(&spans, "execute_tool test__echo");
    let [trace, id] = ["traceId", "spanId"].map(|key| span[key].as_str().unwrap());
    assert!(heard.contains(&format!("\"traceparent\":\"00-{trace}-{id}-01\"")), "{heard}");
    assert_eq!(project.column("events", "trace").last().unwrap(), trace);
    assert_eq!(attribute(span, "mcp.method.name"), "tools/call");
}

#[test]
fn two_clusters_that_speak_a2a_make_one_tree_though_their_ids_are_alike() {
    let sink = Sink::start();
    let far = traced(&sink, TEAM, &[]);
    let (_running, url) = serve(&far, &["--no-auth"]);
    let cluster = format!("agents:\n  near: {{ subagents: [partner] }}\n  partner: {{ a2a: '{url}' }}\nmonitoring:");
    let work = script([delegate("partner", [json!("from afar")])]);
    traced(&sink, &cluster, &[]).ok(&["run", "--on-ask", "allow", &work]).says("from afar");

    let spans = wait_for("the far spans", || Some(spans(&sink)).filter(|spans| spans.len() >= 7));
    let expected = [
        " > invoke_agent near",
        "execute_tool task > invoke_agent partner",
        "invoke_agent lead > chat scripted",
        "invoke_agent near > chat scripted",
        "invoke_agent near > chat scripted",
        "invoke_agent near > execute_tool task",
        "invoke_agent partner > invoke_agent lead",
    ];
    assert_eq!(edges(&spans), expected);
    assert!(spans.iter().all(|span| span["traceId"] == spans[0]["traceId"]));
}

#[tokio::test]
async fn a_call_through_the_gateway_joins_its_callers_trace_and_the_next_run_does_not() {
    let (sink, trace, parent) = (Sink::start(), "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7");
    let project = traced(&sink, TEAM, &[]);
    let (_running, url) = serve(&project, &["--no-auth"]);
    let meta = json!({"traceparent": format!("00-{trace}-{parent}-01")});
    let params = json!({"name": "test__echo", "arguments": {"text": "a"}, "_meta": meta});
    Outsider::connect(&url, "none", NEW).await.send("tools/call", params).await.result().await;
    project.ok(&["run", "hello"]);

    let spans = wait_for("the spans", || Some(spans(&sink)).filter(|spans| spans.len() >= 4));
    let joined: Vec<Value> = spans.into_iter().filter(|span| span["traceId"] == trace).collect();
    let top = format!("{parent} > invoke_agent caller");
    assert_eq!(edges(&joined), [&top, "invoke_agent caller > execute_tool test__echo"]);
}

#[test]
fn a_run_that_parks_fails_and_is_forked_over_many_commands_is_one_tree_with_no_span_twice() {
    let sink = Sink::start();
    let project = traced(&sink, &format!("{TEAM}monitoring: {{}}"), &[]);
    project.exits(3, &["run", "--agent", "worker", &script([project.append("x"), http_error(400, "no")])]);
    project.ok(&["deny", "c1"]);
    project.exits(1, &["resume"]);
    project.spawn(&["fork", "t1", "--agent", "other"]).finish();
    project.spawn(&["resume"]).finish();

    let spans = spans(&sink);
    let expected = [
        " > invoke_agent worker",
        "invoke_agent other > chat scripted",
        "invoke_agent worker > chat scripted",
        "invoke_agent worker > chat scripted",
        "invoke_agent worker > execute_tool test__append",
        "invoke_agent worker > invoke_agent other",
    ];
    assert_eq!(edges(&spans), expected);
    let failures = ["execute_tool test__append", "invoke_agent worker"].map(|name| named(&spans, name));
    assert_eq!(failures.map(|span| attribute(span, "error.type")), ["denied", "model"]);
    assert_eq!(failures.map(|span| span["status"]["code"].clone()), [2, 2]);
}

#[test]
fn content_is_sent_only_on_request_and_then_without_secrets() {
    let secret = "sk-0123456789abcdef0123";
    let text = format!("private {secret} {}", "x".repeat(600));
    let work = script([call("test__fail", json!({"text": "private"})), json!("private")]) + &text;
    for (block, wanted) in [("{}", false), ("{ traces: { content: true } }", true)] {
        let sink = Sink::start();
        traced(&sink, &format!("{TEAM}monitoring: {block}"), &[("API_KEY", secret)])
            .ok(&["run", "--agent", "worker", &work]);
        let spans = spans(&sink);
        let all = json!(spans).to_string();
        assert_eq!((all.contains("private"), all.contains(secret)), (wanted, false));
        let input = attribute(named(&spans, "invoke_agent worker"), "gen_ai.input.messages");
        assert_eq!(input.contains(&"x".repeat(600)), wanted);
    }
}

#[test]
fn the_usual_variables_shape_the_export() {
    let sink = Sink::start();
    let variables = [
        ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", &*format!("{}/whole", sink.url)),
        ("OTEL_EXPORTER_OTLP_HEADERS", "authorization=Basic%20YTpi==, x-team=a"),
        ("OTEL_SERVICE_NAME", "desk"),
        ("OTEL_RESOURCE_ATTRIBUTES", "service.name=beaten,region=eu%2C1"),
        ("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "1"),
    ];
    let project = traced(&sink, &format!("{TEAM}monitoring:"), &variables);
    project.ok(&["run", "hello"]);
    let [first, _] = &sink.posted()[..] else { panic!("{:?}", sink.bodies()) };
    assert_eq!([&first.path, first.headers["authorization"].to_str().unwrap()], ["/whole", "Basic YTpi=="]);
    let resource = &sink.bodies()[0]["resourceSpans"][0]["resource"];
    assert_eq!([attribute(resource, "service.name"), attribute(resource, "region")], ["desk", "eu,1"]);

    let own = Sink::start();
    project.configure(&format!("{TEAM}monitoring: {{ traces: {{ endpoint: '{}/otel/' }} }}", own.url));
    project.ok(&["run", "hello"]);
    let first = &own.posted()[0];
    assert_eq!((&*first.path, first.headers.get("authorization")), ("/otel/v1/traces", None));
}

#[test]
fn nothing_is_sent_unasked_or_when_a_variable_says_so() {
    let sink = Sink::start();
    let plain = traced(&sink, TEAM, &[]);
    plain.ok(&["run", "hello"]);
    assert!(!plain.state.join("alerts.json").exists());
    for (variable, says) in [
        (("OTEL_SDK_DISABLED", "TRUE"), ""),
        (("OTEL_TRACES_EXPORTER", "none"), ""),
        (("OTEL_TRACES_SAMPLER", "parentbased_always_off"), ""),
        (("OTEL_EXPORTER_OTLP_ENDPOINT", "collector"), "No traces are sent: OTEL_EXPORTER_OTLP_ENDPOINT is not"),
    ] {
        traced(&sink, &format!("{TEAM}monitoring:"), &[variable]).ok(&["run", "hello"]).says(says);
    }
    assert_eq!(sink.posted().len(), 0);
}

#[test]
fn a_collector_that_hangs_or_rejects_holds_up_no_run_and_its_losses_are_counted() {
    let small = [("OTEL_BSP_MAX_QUEUE_SIZE", "4"), ("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "1")];
    let hangs = Sink::answering(|_| None);
    let rejects = Sink::answering(|_| Some((200, r#"{"partialSuccess":{"rejectedSpans":"1","errorMessage":"old"}}"#)));
    for (sink, variables, cause, lost) in
        [(hangs, &small[..], "its queue is full", "23 item(s)"), (rejects, &[], "rejects 1 span(s): old", "item(s)")]
    {
        let project = traced(&sink, &format!("{TEAM}monitoring:"), variables);
        let ran = project.ok(&["run", "--agent", "worker", &script([calls(20, "test__echo")])]);
        ran.says(cause).says(&format!("{lost} were not delivered to traces"));
    }
}

#[test]
fn a_traceparent_that_the_standard_rules_out_is_passed_over() {
    let good = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";
    assert_eq!(TraceParent::parse(good).unwrap().to_string(), good);
    assert!(TraceParent::parse(&format!("01{}-more", &good[2..])).is_some());
    let zero = good.replace("00f067aa0ba902b7", "0000000000000000");
    for bad in ["", &good[1..], &format!("{good}-more"), &format!("ff{}", &good[2..]), &zero, &good.replace("-4", "-+")]
    {
        assert_eq!(TraceParent::parse(bad), None, "{bad}");
    }
}

#[test]
fn a_variable_that_is_not_supported_gets_a_warning_and_traces_go_on() {
    for variable in [
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"),
        ("OTEL_TRACES_SAMPLER", "xray"),
        ("OTEL_BSP_SCHEDULE_DELAY", "5s"),
        ("OTEL_BSP_MAX_QUEUE_SIZE", "0"),
        ("OTEL_RESOURCE_ATTRIBUTES", "region"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "a b=c"),
    ] {
        let sink = Sink::start();
        traced(&sink, &format!("{TEAM}monitoring:"), &[variable]).ok(&["run", "hello"]).says(variable.0);
        assert!(!sink.posted().is_empty(), "{variable:?}");
    }
}

#[tokio::test]
async fn a_caller_that_does_not_sample_its_trace_gets_no_spans() {
    let sink = Sink::start();
    let project = traced(&sink, TEAM, &[]);
    let (_running, url) = serve(&project, &["--no-auth"]);
    let meta = json!({"traceparent": "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-00"});
    let params = json!({"name": "test__echo", "arguments": {"text": "a"}, "_meta": meta});
    Outsider::connect(&url, "none", NEW).await.send("tools/call", params).await.result().await;
    project.ok(&["run", "hello"]);

    let spans = wait_for("the spans", || Some(spans(&sink)).filter(|spans| spans.len() >= 2));
    assert_eq!(edges(&spans), [" > invoke_agent lead", "invoke_agent lead > chat scripted"]);
    assert_eq!(attribute(&spans[0], "gen_ai.conversation.id"), "t2");
}

#[test]
fn a_chat_span_has_the_model_that_answered_and_why_it_stopped() {
    let sink = Sink::start();
    let work = script([calls(1, "test__echo"), json!({"text": "half", "finish": "length"}), json!("whole")]);
    traced(&sink, &format!("{TEAM}monitoring:"), &[]).ok(&["run", "--agent", "worker", &work]);
    let mut reasons = Vec::new();
    for span in spans(&sink).iter().filter(|span| span["name"] == "chat scripted") {
        assert_eq!(attribute(span, "gen_ai.response.model"), "scripted-1");
        let mut all = span["attributes"].as_array().unwrap().iter();
        let found = all.find(|attribute| attribute["key"] == "gen_ai.response.finish_reasons").unwrap();
        reasons.push(found["value"]["arrayValue"]["values"][0]["stringValue"].clone());
    }
    assert_eq!(reasons, ["tool_call", "length", "stop"]);
}
