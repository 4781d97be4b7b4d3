//! The MCP gateway: an outside client, the real binary and real servers.

use base64::{Engine, prelude::BASE64_STANDARD};
use rustix::process::Pid;
use serde_json::json;

use super::{outside::*, *};

const GUEST: &str = "guests-token-0123456789";
const GRANTS: &str = "
serve:
  tokens:
    guest: { token_env: GUEST, mcp_servers: [test], tools: [echo, 'test__append*'] }
    partner: { token_env: PARTNER }
";

fn with_guest(more: &str) -> Project {
    let mut project = project(&format!("{TEAM}{GRANTS}{more}"));
    project.env.extend([("GUEST".into(), GUEST.into()), ("PARTNER".into(), "partners-token".into())]);
    project
}

#[tokio::test]
async fn a_caller_has_only_the_tools_that_its_token_is_granted() {
    let project = with_guest("");
    let (_running, url) = serve(&project, &[]);
    assert_eq!(http().post(format!("{url}/mcp")).send().await.unwrap().status(), 401);
    assert_eq!(http().post(format!("{url}/mcp")).bearer_auth(OPERATOR).send().await.unwrap().status(), 403);
    for version in [OLD, NEW] {
        let guest = Outsider::connect(&url, GUEST, version).await;
        assert_eq!(
            guest.tools().await,
            ["test__echo", "test__append", "test__append_and_wait", "test__append_and_die"]
        );
        let echoed = guest.call(call("test__echo", json!({"text": "hello"}))).await;
        assert_eq!(echoed["content"], json!([{"type": "text", "text": "hello"}]));
        for tool in ["test__env", "workspace__read_file", "read_artifact", "task"] {
            let refused = guest.start(call(tool, json!({"name": "HOME"}))).await.next().await;
            let error = &refused["error"];
            assert!(
                error["code"] == -32602 && error["message"].as_str().unwrap().contains("is not one of"),
                "{refused}"
            );
        }
        assert!(error(&guest.call(call("test__echo", json!({"text": 1}))).await).contains("invalid arguments"));
        assert!(error(&guest.call(call("test__echo", json!({"text": GUEST}))).await).contains("hold a secret"));
    }
    assert!(project.column("calls", "agent").iter().all(|agent| agent == "guest"));
    assert_eq!(Outsider::connect(&url, "partners-token", NEW).await.tools().await, [""; 0]);
    let all = Outsider::connect(&url, TOKEN, NEW).await.tools().await;
    assert!(["test__env", "workspace__write_file"].iter().all(|tool| all.contains(&tool.to_string())), "{all:?}");
}

#[tokio::test]
async fn a_write_waits_for_the_operator_and_the_caller_hears_of_it() {
    let project = with_guest("");
    let (_running, url) = serve(&project, &[]);
    let (old, new) = (Outsider::connect(&url, GUEST, OLD).await, Outsider::connect(&url, GUEST, NEW).await);
    let mut edited = old.start(project.append("a")).await;
    let first = edited.progress("c1 waits for the operator's approval").await;
    let mut denied = new.start(project.append("b")).await;
    denied.progress("c2 waits").await;
    // With no token for progress, and so no message for a long time.
    let quiet =
        new.send("tools/call", json!({"name": "test__append", "arguments": project.append("c")["arguments"]})).await;
    assert!(edited.progress("c1 waits").await["progress"].as_f64() > first["progress"].as_f64());
    assert_eq!((project.await_inbox(3)[0]["agent"].clone(), project.lines()), (json!("guest"), vec![]));

    project.ok(&["approve", "c1", "--args", &project.append("edited")["arguments"].to_string()]);
    let content = edited.result().await["content"].take();
    assert!(
        content[0]["text"] == "appended" && content[1]["text"].as_str().unwrap().contains("\"edited\""),
        "{content}"
    );
    project.ok(&["deny", "c2", "--reason", "not today"]);
    assert!(error(&denied.result().await).contains("not today"));
    project.ok(&["approve", "c3"]);
    assert_eq!(quiet.result().await["content"][0]["text"], "appended");
    assert_eq!(project.lines(), ["edited", "c"]);
}

#[tokio::test]
async fn policy_names_the_caller_and_its_queue_is_bounded() {
    let project = with_guest(
        "  limits: { max_queue: 1 }\npolicy: [{ tool: test__append, agent: guest, action: allow }, { tool: test__echo, agent: caller, action: deny }]",
    );
    let (_running, url) = serve(&project, &[]);
    let (guest, other) = (Outsider::connect(&url, GUEST, NEW).await, Outsider::connect(&url, TOKEN, NEW).await);
    assert!(error(&other.call(call("test__echo", json!({"text": "x"}))).await).contains("Denied by policy rule 2"));
    let mut waiting = other.start(project.append("other")).await;
    waiting.progress("approval").await;
    assert!(error(&other.call(project.append("more")).await).contains("max_queue"));
    for line in ["a", "b"] {
        guest.call(project.append(line)).await;
    }
    assert_eq!(project.lines(), ["a", "b"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_call_whose_client_has_gone_or_canceled_is_withdrawn() {
    let project = with_guest("");
    let (_running, url) = serve(&project, &[]);
    for version in [OLD, NEW] {
        let mut stream = Outsider::connect(&url, GUEST, version).await.start(project.append("gone")).await;
        stream.progress("approval").await;
        drop(stream);
        project.await_inbox(0);
    }
    // Two clients with one token, and the same request id.
    let (one, other) = (Outsider::connect(&url, GUEST, OLD).await, Outsider::connect(&url, GUEST, OLD).await);
    let (mut canceled, mut kept) = (one.start(project.append("x")).await, other.start(project.append("kept")).await);
    canceled.progress("approval").await;
    kept.progress("approval").await;
    one.send("notifications/cancelled", json!({"requestId": 1})).await;
    project.ok(&["approve", project.await_inbox(1)[0]["id"].as_str().unwrap()]);
    kept.result().await;
    assert!(!canceled.rest().await.contains("\"result\""), "a canceled call gets no reply");
    assert_eq!(project.lines(), ["kept"]);
    assert_eq!(project.task("t1")["error"], "withdrawn: its caller has gone");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_write_under_way_finishes_when_its_client_goes() {
    let project = with_guest("policy: [{ tool: '*', action: allow }]");
    let (_running, url) = serve(&project, &[]);
    let held =
        call("test__append_and_wait", json!({"path": project.path("log"), "line": "a", "until": project.path("go")}));
    let stream = Outsider::connect(&url, GUEST, OLD).await.start(held).await;
    wait_until("the write", || project.lines() == ["a"]);
    drop(stream);
    wait_until("the notice", || project.ok(&["events", "--json"]).stdout.contains("has gone"));
    project.write("go", "");
    project.await_task("t1", "state", "completed");
    assert_eq!(project.column("calls", "state"), ["ok"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_crash_withdraws_what_waited_and_a_retry_of_an_unknown_write_needs_a_person() {
    let project = with_guest("policy: [{ tool: test__append_and_die, action: allow }]");
    let (running, url) = serve(&project, &[]);
    let guest = Outsider::connect(&url, GUEST, OLD).await;
    let fatal = call("test__append_and_die", json!({"path": project.path("log"), "line": "once"}));
    let mut lost = guest.start(fatal.clone()).await;
    lost.progress("unknown-outcome").await;
    let mut again = guest.start(fatal).await;
    again.progress("approval").await;
    running.kill();
    project.exits(1, &["approve", "c2"]);
    assert_eq!(project.column("calls", "state"), ["unknown", "canceled"]);
    assert_eq!(project.lines(), ["once"]);
}

#[tokio::test]
async fn results_keep_their_images_their_structure_and_their_length() {
    let project = project(TEAM);
    let png = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR".repeat(100);
    std::fs::write(project.path("chart.png"), &png).unwrap();
    let (_running, url) = serve(&project, &[]);
    let caller = Outsider::connect(&url, TOKEN, NEW).await;
    let read = caller.call(call("workspace__read_file", json!({"path": "chart.png"}))).await;
    let image = json!({"type": "image", "data": BASE64_STANDARD.encode(png), "mimeType": "image/png"});
    assert!(read["content"].as_array().unwrap().contains(&image) && !read.to_string().contains("[artifact"), "{read}");
    let found = caller.call(call("workspace__glob", json!({"pattern": "*.png"}))).await;
    assert!(found["structuredContent"].to_string().contains("chart.png"), "{found}");
    let big = caller.call(call("test__big", json!({"bytes": 1_000_000}))).await;
    assert_eq!(big["content"][0]["text"].as_str().unwrap().len(), 1_000_000);
}

#[test]
fn one_cluster_can_use_anothers_gateway() {
    let (inner, mut outer) = (project(TEAM), Project::new(""));
    let (_running, url) = serve(&inner, &[]);
    outer.env.push(("GATE_TOKEN".into(), TOKEN.into()));
    outer.configure(&format!(
        "mcp_servers: {{ gate: {{ url: '{url}/mcp', trusted: true, headers: {{ Authorization: 'Bearer ${{GATE_TOKEN}}' }} }} }}\n\
         agents: {{ lead: {{ mcp_servers: [gate] }} }}"
    ));
    assert_eq!(outer.ok(&["run", &script([call("gate__test__echo", json!({"text": "through"}))])]).stdout, "through\n");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_retry_of_a_write_whose_caller_left_needs_a_person_once() {
    let project = with_guest("policy: [{ tool: '*', action: allow }]");
    let (_running, url) = serve(&project, &[]);
    let guest = Outsider::connect(&url, GUEST, NEW).await;
    let held =
        call("test__append_and_wait", json!({"path": project.path("log"), "line": "a", "until": project.path("go")}));
    let first = guest.start(held.clone()).await;
    wait_until("the write", || project.lines() == ["a"]);
    drop(first);
    wait_until("the notice", || project.ok(&["events", "--json"]).stdout.contains("has gone"));
    let mut meanwhile = guest.start(held.clone()).await;
    meanwhile.progress("c2 waits").await;
    project.write("go", "");
    project.await_task("t1", "state", "completed");
    project.ok(&["deny", "c2"]);

    let mut afterwards = guest.start(held.clone()).await;
    afterwards.progress("c3 waits").await;
    project.ok(&["inbox", "--json"]).says("it repeats c1");
    assert_eq!(project.lines(), ["a"]);
    project.ok(&["approve", "c3"]);
    afterwards.result().await;
    guest.call(held).await;
    assert_eq!(project.lines(), ["a"; 3]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_write_whose_caller_left_is_remembered_across_a_restart_and_a_new_name() {
    let project = with_guest("policy: [{ tool: '*', action: allow }]");
    let (running, url) = serve(&project, &[]);
    let (path, until) = (project.path("log"), project.path("go"));
    let guest = Outsider::connect(&url, GUEST, NEW).await;
    let first = guest.start(call("test__append_and_wait", json!({"path": path, "line": "a", "until": until}))).await;
    wait_until("the write", || project.lines() == ["a"]);
    drop(first);
    wait_until("the notice", || project.ok(&["events", "--json"]).stdout.contains("has gone"));
    project.write("go", "");
    project.await_task("t1", "state", "completed");
    running.kill();

    let cluster = project.read("flightdeck.yaml").unwrap();
    assert!(cluster.contains("guest:"));
    project.write("flightdeck.yaml", &cluster.replace("guest:", "renamed:"));
    let (_running, url) = serve(&project, &[]);
    let guest = Outsider::connect(&url, GUEST, NEW).await;
    let mut again =
        guest.start(call("test__append_and_wait", json!({"until": until, "line": "a", "path": path}))).await;
    again.progress("c2 waits").await;
    project.ok(&["inbox", "--json"]).says("it repeats c1");
    assert_eq!(project.lines(), ["a"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_write_that_is_sent_again_while_the_first_is_running_needs_a_person() {
    let project = with_guest("policy: [{ tool: '*', action: allow }]");
    let (_running, url) = serve(&project, &[]);
    let write =
        call("test__append_and_wait", json!({"path": project.path("log"), "line": "a", "until": project.path("go")}));
    let guest = Outsider::connect(&url, GUEST, NEW).await;
    let _first = guest.start(write.clone()).await;
    wait_until("the write", || project.lines() == ["a"]);
    let mut second = guest.start(write.clone()).await;
    second.progress("c2 waits").await;
    project.write("go", "");
    project.await_task("t1", "state", "completed");
    guest.start(write).await.progress("c3 waits").await;
    assert_eq!(project.lines(), ["a"]);
}

/// Each start of the server adds its process id to the log.
fn with_own_servers(limits: &str) -> Project {
    project(&format!(
        "mcp_servers: {{ test: {{ command: sh, args: [-c, 'echo $$ >> log; exec \"$0\"', $SERVER], per_task: true }} }}\n\
         agents: {{ lead: {{ mcp_servers: [workspace] }} }}\n\
         policy: [{{ tool: '*', action: allow }}]\nshell: {{ allow_unconfined: true }}\nserve: {{ limits: {{ {limits} }} }}"
    ))
}

fn living_servers(project: &Project) -> usize {
    let lives = |id: &&String| rustix::process::test_kill_process(Pid::from_raw(id.parse().unwrap()).unwrap()).is_ok();
    project.lines().iter().filter(lives).count()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_session_keeps_its_own_server_and_its_background_commands_until_it_ends() {
    let project = with_own_servers("");
    let (_running, url) = serve(&project, &[]);
    let (one, other) = (Outsider::connect(&url, TOKEN, OLD).await, Outsider::connect(&url, TOKEN, OLD).await);
    let sessionless = Outsider::connect(&url, TOKEN, NEW).await;
    for client in [&one, &other, &sessionless].repeat(2) {
        client.call(call("test__echo", json!({"text": "hello"}))).await;
    }
    assert_eq!((project.lines().len(), living_servers(&project)), (3, 3));

    let job = "until [ -e go ]; do sleep 0.05; done; touch later; sleep 600";
    one.call(call("workspace__shell", json!({"command": job, "background": true}))).await;
    project.write("go", "");
    wait_until("the job to outlive its call", || project.read("later").is_some());
    let stop = call("workspace__shell", json!({"command": "true", "stop": 1}));
    assert!(error(&other.call(stop.clone()).await).contains("no job 1"));
    assert_eq!(one.call(stop).await["isError"], false);

    one.end().await;
    wait_until("its server to end", || living_servers(&project) == 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_session_that_stays_idle_loses_its_server_and_can_go_on_with_another() {
    let project = with_own_servers("session_idle_seconds: 0.2");
    let (_running, url) = serve(&project, &[]);
    let client = Outsider::connect(&url, TOKEN, NEW).await;
    for _ in 0..2 {
        assert_eq!(client.call(call("test__echo", json!({"text": "hello"}))).await["content"][0]["text"], "hello");
        wait_until("its server to end", || living_servers(&project) == 0);
    }
}
