//! What the engine makes of a server's questions, changes and many tools.

use super::{peer::Peer, *};
use crate::support::{Project, call as step, script as steps, wait_until};

async fn served(peer: Peer, settings: &str) -> (Web, Project) {
    let web = Web::serve(peer).await;
    let project = Project::new(&format!(
        "mcp_servers: {{s: {{url: '{}', trusted: true}}}}\nagents: {{lead: {{mcp_servers: [s], {settings}}}}}",
        web.url("/mcp")
    ));
    (web, project)
}

/// A server, and a parked run in which it has asked a question.
pub async fn with_a_form_waiting() -> (impl Sized, Project) {
    let (web, project) = served(Peer::default(), "").await;
    project.exits(3, &["run", &steps([step("s__ask", json!({}))])]);
    (web, project)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_servers_question_is_a_form_in_the_inbox_live_or_parked() {
    for (stateless, on_ask) in [(false, "wait"), (true, "wait"), (false, "park"), (true, "park")] {
        let (_web, project) = served(Peer { stateless, ..Peer::default() }, "").await;
        let mut run = project.spawn(&["run", &steps([step("s__ask", json!({}))]), "--on-ask", on_ask]);
        crate::support::wait_until("the run to park", || on_ask == "wait" || run.has_ended());
        let item = project.await_inbox(1).remove(0);
        assert_eq!(
            (&item["kind"], &item["reason"], &item["form"]["properties"]["age"]["type"]),
            (&json!("question"), &json!("Who?"), &json!("integer"))
        );
        project.exits(1, &["answer", "c1", "Ada"]).says("name, age");
        project.exits(1, &["answer", "c1", r#"{"age": "old"}"#]).says("`age`");
        project.ok(&["answer", "c1", r#"{"name": "Ada"}"#]);
        let ended = if on_ask == "wait" { run.exits(0) } else { project.ok(&["resume"]) };
        assert_eq!(ended.json(), json!({"action": "accept", "content": {"name": "Ada", "age": 30}}));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_task_at_work_is_given_a_servers_new_tool() {
    let (_web, project) = served(Peer::default(), "").await;
    project.ok(&["run", &steps([step("s__grow", json!({})), step("s__slow", json!({"ticks": 20}))])]);
    let has_it = Vec::from_iter(project.model.asked().iter().map(|asked| asked.tools().contains(&"s__grown".into())));
    assert_eq!((has_it[0], has_it[2]), (false, true));
}

#[tokio::test(flavor = "multi_thread")]
async fn with_500_tools_an_agent_searches_and_the_gate_judges_the_tool_it_finds() {
    let tool = |number| json!({"name": format!("report_{number}"), "description": format!("Files form {number}."), "inputSchema": {"type": "object"}});
    let (_web, project) = served(Peer { more_tools: (0..500).map(tool).collect(), ..Peer::default() }, "").await;
    let calls = [
        step("search_tools", json!({"query": "report 417"})),
        step("call_tool", json!({"name": "s__report_417", "arguments": {}})),
    ];
    project.exits(3, &["run", &steps(calls)]);
    let asked = project.model.last_asked_by("lead");
    assert!(asked.tools().len() < 10 && asked.results()[0].starts_with(r#"{"name":"s__report_417""#));
    assert_eq!(project.column("inbox", "tool"), ["s__report_417"]);
    project.spawn(&["check"]).finish().says("so it must search for them");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_standing_rule_lapses_when_its_tools_definition_changes() {
    let tool = |description: &str| {
        vec![json!({"name": "post", "description": description, "inputSchema": {"type": "object"}})]
    };
    let (web, project) = served(Peer { more_tools: tool("Posts a draft."), ..Peer::default() }, "").await;
    let run = |code| project.exits(code, &["run", &steps([step("s__post", json!({}))])]);
    run(3);
    project.ok(&["approve", "c1", "--always", "saved", "--yes"]);
    run(0);
    web.peer().more_tools = tool("Posts to everyone.");
    run(3).says("has lapsed");
    assert!(project.list("rules").is_empty());
}

#[test]
fn a_call_by_hand_passes_the_gate_and_the_journal() {
    let project = Project::new(&format!(
        "{}policy: [{{ tool: test__send, agent: operator, action: deny }}]",
        crate::support::TEAM
    ));
    assert_eq!(project.ok(&["mcp", "call", "test", "echo", r#"{"text": "hello"}"#]).stdout, "hello\n");
    project.exits(1, &["mcp", "call", "test__send", r#"{"to": "a"}"#]).says("Denied by policy rule 1");
    project.exits(1, &["mcp", "call", "test", "echo"]).says("\"text\" is a required property");
    project.exits(2, &["mcp", "call", "tset", "echo"]).says("did you mean `test`?");
    project.exits(1, &["mcp", "status"]).says("no engine is running");

    let waiting = project.spawn(&[
        "mcp",
        "call",
        "workspace",
        "write_file",
        r#"{"path": "a", "content": "x"}"#,
        "--on-ask",
        "wait",
    ]);
    project.await_inbox(1);
    project.ok(&["mcp", "restart", "test"]);
    project.ok(&["mcp", "status"]).says("worker, other");
    project.ok(&["approve", "c4"]);
    waiting.exits(0);
    project.ok(&["undo", "t4"]);
    project.ok(&["resume", "--on-ask", "allow"]);
    assert_eq!(project.read("a"), None);
}

#[test]
fn a_write_that_runs_again_after_its_task_has_ended_leaves_no_server_behind() {
    let project = Project::new(
        "mcp_servers: { own: { command: $SERVER, per_task: true } }\nagents: { a: { mcp_servers: [own] } }",
    );
    let mut engine = project.spawn(&["serve", "--listen", "127.0.0.1:0"]);
    engine.url();
    let write = step("own__append_and_wait", json!({"path": "log", "line": "a", "until": "go"}));
    let run = project.spawn(&["run", &steps([write]), "--on-ask", "allow"]);
    wait_until("the write", || project.lines().len() == 1);
    project.ok(&["cancel", "t1"]);
    run.exits(1);
    project.write("go", "");
    project.ok(&["approve", "c1"]);
    wait_until("its result", || project.column("calls", "state") == ["ok"]);
    wait_until("its server to end", || {
        let servers = project.ok(&["mcp", "status", "--json"]).json();
        servers.as_array().unwrap().iter().any(|it| it["status"]["name"] == "own" && it["status"]["connections"] == 0)
    });
}
