//! A real deepagents agent, driven by a scripted model, uses the gateway. And the listener with a real certificate.

use std::process::Command;

use serde_json::json;

use crate::support::*;

const TOKEN: &str = "deepagents-token-0123456789";
const CLUSTER: &str = "
agents:
  lead: { description: Is not used. }
serve:
  tokens:
    deepagents: { token_env: GATEWAY_TOKEN, mcp_servers: [workspace], tools: [read_file, write_file] }
";

fn with_token(cluster: &str) -> Project {
    let mut project = Project::new(cluster);
    project.env.push(("GATEWAY_TOKEN".into(), TOKEN.into()));
    project
}

fn start_agent(project: &Project, url: &str, prompt: &str) -> Running {
    let root = env!("CARGO_MANIFEST_DIR");
    let mut agent = Command::new(format!("{root}/target/interop/venv-deepagents/bin/python"));
    agent.arg(format!("{root}/tests/interop/gateway_agent.py")).args([
        &format!("{url}/mcp"),
        &project.model.url,
        prompt,
    ]);
    agent.envs(project.variables());
    project.spawn_command(agent)
}

#[test]
fn a_deepagents_write_over_tls_waits_for_our_approval() {
    let mut project = with_token(&format!("{CLUSTER}  tls: {{ certificate: cert.pem, key: key.pem }}\n"));
    crate::tls::certify(&project);
    crate::tls::trust(&mut project);
    project.write("notes.txt", "seven");
    let mut engine = project.spawn(&["serve", "--listen", "127.0.0.1:0"]);
    let url = engine.url();
    assert!(url.starts_with("https://"));

    let write = |path| call("workspace__write_file", json!({"path": path, "content": "from outside\n"}));
    let read = call("workspace__read_file", json!({"path": "notes.txt"}));
    let agent =
        start_agent(&project, &url, &script([read, write("report.txt"), write("denied.txt"), json!("finished")]));
    let item = project.await_inbox(1).remove(0);
    assert_eq!([&item["id"], &item["agent"], &item["tool"]], ["c2", "deepagents", "workspace__write_file"]);
    assert_eq!(project.read("report.txt"), None);
    project.ok(&["approve", "c2"]);
    project.await_inbox(1);
    project.ok(&["deny", "c3", "--reason", "one is enough"]);

    agent.exits(0).says("finished").says("c2 waits for the operator's approval");
    assert_eq!([project.read("report.txt"), project.read("denied.txt")], [Some("from outside\n".into()), None]);
    let last = project.model.asked().pop().unwrap();
    assert!(last.results()[0].contains("seven") && last.results()[2].contains("one is enough"), "{:?}", last.results());
    let ours: Vec<_> = last.tools().into_iter().filter(|tool| tool.starts_with("workspace__")).collect();
    assert_eq!(ours, ["workspace__read_file", "workspace__write_file"]);
}
