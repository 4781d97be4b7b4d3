//! Google's ADK, FastMCP, and the JavaScript SDKs of A2A and MCP, as real peers. Every model is scripted.

mod model_sdks;

use std::process::Command;

use serde_json::json;

use crate::support::*;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const LEAD: &str = "agents:\n  lead: { description: Works. }";

fn python() -> String {
    format!("{ROOT}/target/interop/venv-peers/bin/python")
}

fn adk(project: &Project, args: &[&str]) -> Running {
    let mut command = Command::new(python());
    command.arg(format!("{ROOT}/tests/interop/peers/adk.py")).args(args).envs(project.variables());
    project.spawn_command(command)
}

/// The script comes on stdin, so that its imports are found among the installed packages.
fn node(project: &Project, script: &str, args: &[&str]) -> Running {
    let mut command = Command::new("node");
    command.args(["--input-type=module", "-"]).args(args).envs(project.variables());
    command.stdin(std::fs::File::open(format!("{ROOT}/tests/interop/peers/{script}")).unwrap());
    command.current_dir(format!("{ROOT}/target/interop"));
    project.spawn_command(command)
}

fn serve(project: &Project) -> (Running, String) {
    let mut server = project.spawn(&["serve", "--listen", "127.0.0.1:0", "--no-auth"]);
    let url = server.url();
    (server, url)
}

fn with_fastmcp(keys: &str, allowed: &str) -> Project {
    Project::new(&format!(
        "mcp_servers:\n  shop: {{ command: '{}', args: ['{ROOT}/tests/interop/peers/fastmcp_server.py'], {keys} }}\n\
         agents:\n  lead: {{ mcp_servers: [shop] }}\npolicy: [{{ tool: '{allowed}', action: allow }}]",
        python()
    ))
}

#[test]
fn an_adk_agent_is_confirmed_or_refused_from_the_inbox() {
    let host = Project::new(LEAD);
    let mut agent = adk(&host, &["serve"]);
    let url = agent.url();
    for (answer, result) in [("yes", "Refunded."), ("no", "Not refunded.")] {
        let project = Project::new(&format!("agents:\n  far: {{ a2a: '{url}' }}"));
        project.exits(3, &["run", "Refund A7.", "--on-ask", "allow"]).says("its tool \"refund\"");
        project.ok(&["answer", "c2", answer]);
        project.ok(&["resume"]);
        assert_eq!(project.task("t1")["result"], result);
    }
}

#[test]
fn an_adk_caller_gets_the_answer_once_and_the_file_itself() {
    let project = Project::new(LEAD);
    let (_server, url) = serve(&project);
    let prompt = script([call("publish_artifact", json!({"name": "a.txt", "content": "7 bytes"})), json!("Done.")]);
    assert_eq!(adk(&project, &["call", &url, &prompt]).exits(0).json(), json!(["7 bytes", "Done."]));
}

#[test]
fn the_javascript_a2a_sdk_is_our_agent_and_our_caller() {
    let project = Project::new(LEAD);
    let mut agent = node(&project, "a2a_sdk.mjs", &["serve"]);
    let near = Project::new(&format!("agents:\n  far: {{ a2a: '{}' }}", agent.url()));
    near.ok(&["run", "hello", "--on-ask", "allow"]).says("heard hello");

    let (_server, url) = serve(&project);
    let send = |path: &str| node(&project, "a2a_sdk.mjs", &["call", &format!("{url}{path}"), "Draw a boat."]);
    send("/agents/lead").exits(1).says("agent-card.json: 404");
    assert_eq!(send("/agents/lead/").exits(0).stdout, "done\n");
    assert!(project.model.last_asked_by("lead").messages("user")[0].contains("Caller: Draw a boat."));
}

#[test]
fn a_fastmcp_server_keeps_its_state_asks_its_question_and_is_heard_in_full() {
    let step = |tool: &str| call(&format!("shop__{tool}"), json!({}));
    let project = with_fastmcp("", "shop__*");
    let (_server, _) = serve(&project);
    let prompt = script([step("count"), step("count"), step("stock"), step("order")]);
    let run = project.spawn(&["run", &prompt, "--on-ask", "wait"]);
    project.ok(&["answer", project.await_inbox(1)[0]["id"].as_str().unwrap(), r#"{"value": "blue"}"#]);
    run.exits(0);
    let asked = project.model.last_asked_by("lead");
    assert_eq!(asked.results(), ["1", "2", "Found 1 item.\n{\"items\":[{\"sku\":\"A7\"}]}", "ordered blue"]);
    assert!(asked.messages("system")[0].contains("Count before you order."));

    let stateless = with_fastmcp("protocol_version: 2026-07-28", "shop__*");
    stateless.ok(&["run", &script([step("order")])]).says("unavailable on 2026-07-28");
}

#[test]
fn the_typescript_mcp_sdk_gets_hints_protocol_errors_and_no_reply_to_a_canceled_call() {
    let project = with_fastmcp("protocol_version: 2025-11-25", "shop__stock");
    let (_server, url) = serve(&project);
    assert_eq!(
        node(&project, "mcp_client.mjs", &[&format!("{url}/mcp")]).exits(0).json(),
        json!({
            "hints": {"readOnlyHint": false, "destructiveHint": false, "idempotentHint": true},
            "unknown": -32602,
            "stock": {"items": [{"sku": "A7"}]},
            "errors": [],
        })
    );
    project.await_inbox(0);
}
