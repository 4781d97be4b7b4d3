//! Which keys of an agent apply to a model, a flow and a remote agent.

use flightdeck::{config::Cluster, secrets::Secrets};

use crate::support::*;

const FLOW: &str = "flow: flow.yaml";
const ROUTE: &str = "route: { spare: [other] }";
const REMOTE: &str = "a2a: 'http://127.0.0.1:9'";
const MODEL_KEYS: [&str; 14] = [
    "model: default",
    "instructions: x",
    "parameters: { temperature: 0 }",
    "extra_body: { seed: 1 }",
    "max_iterations: 3",
    "max_tokens: 10",
    "max_cost: 1",
    "max_repeats: 1",
    "max_repairs: 1",
    "max_tools: 1",
    "memory: []",
    "memory_window: 2",
    "reviewer: { agent: other, criteria: x }",
    "skill_catalogue_bytes: 100",
];
const LOCAL_KEYS: [&str; 8] = [
    "subagents: [other]",
    "peers: [other]",
    "mcp_servers: [workspace]",
    "tools: [x]",
    "deny_tools: [x]",
    "skills: [code-review]",
    "skill_dirs: []",
    "max_calls: { x: 1 }",
];
const COMMON_KEYS: &str = "description: x, timeout_seconds: 5, max_concurrency: 1, on_failure: hold, on_limit: finish, \
     tool_retry_policy: { max_retries: 1 }, input_schema: {}, output_fields: [x], on: [{ topic: x }]";

fn load(project: &Project, defaults: &str, keys: &str) -> Result<Cluster, String> {
    project.write("flow.yaml", "nodes: { a: { tool: write_todos } }");
    project.configure(&format!(
        "agent_defaults: {{ {defaults} }}\nagents:\n  lead: {{ {keys} }}\n  other: {{ {FLOW} }}\n"
    ));
    Cluster::load(project.path("flightdeck.yaml").as_ref(), &Secrets::default()).map_err(|error| error.to_string())
}

#[test]
fn a_key_that_would_do_nothing_is_refused() {
    let project = Project::new("");
    let not_remote = [&MODEL_KEYS[..], &LOCAL_KEYS, &[FLOW, ROUTE]].concat();
    for (driver, settings) in [(FLOW, &MODEL_KEYS[..]), (ROUTE, &MODEL_KEYS), (REMOTE, &not_remote)] {
        for setting in settings {
            let error = load(&project, "", &format!("{driver}, {setting}")).err().unwrap_or_default();
            let key = setting.split(':').next().unwrap();
            assert!(error.contains(&format!("`{key}` would do nothing")), "{driver}, {setting}: {error}");
        }
    }
}

#[test]
fn the_keys_that_apply_are_accepted() {
    let project = Project::new("");
    load(&project, "", &format!("{FLOW}, {COMMON_KEYS}, {}", LOCAL_KEYS.join(", "))).unwrap();
    load(&project, "", &format!("{REMOTE}, {COMMON_KEYS}")).unwrap();
}

#[test]
fn a_default_that_does_not_apply_is_left_out() {
    let project = Project::new("");
    let defaults = format!("timeout_seconds: 5, {}", MODEL_KEYS.join(", "));
    for driver in [FLOW, ROUTE, REMOTE] {
        let agent = &load(&project, &defaults, driver).unwrap().agents["lead"];
        assert_eq!((agent.max_cost, agent.max_tokens, &agent.reviewer), (None, None, &None), "{driver}");
        assert_eq!(agent.timeout_seconds.0.as_secs(), 5);
    }
}
