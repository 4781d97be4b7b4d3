//! External agents, through the real binary. The agent is the scripted one in `examples/`, which speaks the real protocol.
#![cfg(target_os = "linux")]

mod calls;
mod control;
mod faults;
mod setup;

use serde_json::{Value, json};

use crate::support::*;

const CLUSTER: &str = "
agents:
  coder: { description: Edits., acp: $AGENT, subagents: [helper] }
  helper: { description: Helps., mcp_servers: [workspace] }
";

/// `None` where there is no sandbox. `$AGENT` stands for the test agent's settings, and `$KEYS` for the keys in those.
fn project(cluster: &str) -> Option<Project> {
    let project = Project::new("agents: { none: {} }");
    configure(&project, cluster);
    flightdeck::sandbox::can_enforce_read_only().then_some(project)
}

fn configure(project: &Project, cluster: &str) {
    let (program, sessions) = (json!(test_server().with_file_name("test_agent")), json!(project.path("../sessions")));
    let keys = format!("command: {program}, env: {{ SESSIONS: {sessions} }}, writable: [{sessions}]");
    project.configure(&cluster.replace("$AGENT", "{ $KEYS }").replace("$KEYS", &keys));
}

fn steps(steps: Value) -> String {
    format!("script:{steps}")
}

/// Each with its `session` and its `text`.
fn prompts(project: &Project) -> Vec<Value> {
    let log = project.read("../sessions/prompts").unwrap_or_default();
    log.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}

fn last_prompt(project: &Project) -> String {
    prompts(project).pop().unwrap()["text"].as_str().unwrap().into()
}

/// Each call's tool, state, and whether it was gated or observed.
fn calls(project: &Project) -> Vec<String> {
    let words =
        |call: &Value| ["tool", "state", "external"].map(|key| call[key].as_str().unwrap_or_default()).join(" ");
    project.list("calls").iter().map(|call| words(call).trim().to_owned()).collect()
}

/// The ids of this project's agents and of all that they started.
fn agent_processes(project: &Project) -> Vec<String> {
    let mark = format!("SESSIONS={}", project.path("../sessions"));
    let all = std::fs::read_dir("/proc").unwrap().flatten();
    let own = all.filter(|entry| {
        std::fs::read(entry.path().join("environ")).is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains(&mark))
    });
    own.map(|entry| entry.file_name().to_string_lossy().into()).collect()
}

fn await_no_agent(project: &Project) {
    wait_until("the agent's processes to end", || agent_processes(project).is_empty());
}

/// A command that says when it has begun, and then never ends.
const STUCK: &str = "touch $SESSIONS/stuck; sleep 1000";

fn await_stuck(project: &Project) {
    wait_for("the agent's command", || project.read("../sessions/stuck"));
}
