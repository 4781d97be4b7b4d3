//! `reload` reaches the listener, monitoring and the console's own process. A scripted model drives the agents.

use flightdeck::serve::control::{AttachOptions, AttachTarget};
use serde_json::{Value, json};

use super::*;
use crate::{console::pty::Pty, monitoring::sink::Sink};

const ONE: &str = "first-token-0123456789";
const TWO: &str = "second-token-0123456789";

fn with_tokens(serve: &str) -> Project {
    let mut project = project(&format!("{TEAM}{serve}"));
    project.env.extend([("ONE".into(), ONE.into()), ("TWO".into(), TWO.into())]);
    project
}

#[track_caller]
fn reload(project: &Project, settings: &str) -> Ran {
    project.configure(&format!("{TEAM}{settings}"));
    project.ok(&["reload"])
}

async fn status(url: &str, path: &str, token: &str) -> u16 {
    http().get(format!("{url}{path}")).bearer_auth(token).send().await.unwrap().status().as_u16()
}

async fn card(url: &str) -> Value {
    let response = http().get(format!("{url}/.well-known/agent-card.json")).send().await.unwrap();
    serde_json::from_slice(&response.bytes().await.unwrap()).unwrap()
}

#[tokio::test]
async fn the_entry_agent_the_exposed_agents_and_the_public_url_follow_a_reload() {
    let project = project(TEAM);
    let (_running, url) = serve(&project, &[]);
    assert_eq!(card(&url).await["name"], "lead");
    reload(&project, "entry: worker");
    assert_eq!(card(&url).await["name"], "worker");
    assert_eq!(status(&url, "/agents/lead/tasks", TOKEN).await, 404);
    reload(&project, "serve: { agents: [lead, other], public_url: 'https://agents.example.com' }");
    assert_eq!(status(&url, "/agents/other/tasks", TOKEN).await, 200);
    assert_eq!(card(&url).await["url"], "https://agents.example.com/agents/lead");
}

#[tokio::test]
async fn tokens_grants_and_limits_follow_a_reload_and_an_unusable_token_changes_nothing() {
    let project = with_tokens("serve: { tokens: { one: { token_env: ONE } } }");
    let (_running, url) = serve(&project, &[]);
    assert_eq!([status(&url, "/metrics", ONE).await, status(&url, "/metrics", TWO).await], [403, 401]);
    reload(&project, "serve: { tokens: { two: { token_env: TWO, metrics: true } }, limits: { max_body_bytes: 10 } }");
    assert_eq!([status(&url, "/metrics", ONE).await, status(&url, "/metrics", TWO).await], [401, 200]);
    assert_eq!(http().post(&url).bearer_auth(TWO).body("x".repeat(11)).send().await.unwrap().status(), 413);

    project.configure(&format!("{TEAM}serve: {{ tokens: {{ three: {{ token_env: NEVER_SET }} }} }}"));
    project.exits(1, &["reload"]).says("NEVER_SET is not set").says("Nothing was changed");
    assert_eq!(status(&url, "/metrics", TWO).await, 200);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_console_whose_token_is_revoked_is_disconnected() {
    let project = with_tokens("serve: { read_only_token_env: ONE }");
    let (_running, url) = serve(&project, &[]);
    let target = AttachTarget::Url { url: url.parse().unwrap(), token: ONE.into() };
    let options = AttachOptions { target, actor: "viewer".into(), read_only: false };
    let viewer = options.clone().open().await.unwrap();
    reload(&project, "serve: { read_only_token_env: TWO }");
    wait_until("the connection to end", || viewer.connection().borrow().lost.is_some());
    assert!(options.open().await.err().unwrap().to_string().contains("401"));
}

#[tokio::test]
async fn a_change_of_tls_is_said_to_wait_for_a_restart() {
    let project = project(TEAM);
    let (_running, url) = serve(&project, &[]);
    reload(&project, "serve: { tls: { certificate: c.pem, key: k.pem } }")
        .says("`serve.tls` applies when the engine next starts");
    assert_eq!(status(&url, "/metrics", TOKEN).await, 200);
}

#[test]
fn webhooks_and_traces_follow_a_reload() {
    let (first, second, collector) = (Sink::start(), Sink::start(), Sink::start());
    let hook = |sink: &Sink| format!("webhooks: [{{ url: '{}/hook', on: [run-end] }}]", sink.url);
    let project = project(&format!("{TEAM}monitoring: {{ {} }}", hook(&first)));
    let (_running, _) = serve(&project, &[]);
    reload(&project, &format!("monitoring: {{ {}, traces: {{ endpoint: '{}' }} }}", hook(&second), collector.url));
    project.ok(&["run", &script([json!("done")])]);
    wait_until("the webhook and the spans", || !second.posted().is_empty() && !collector.posted().is_empty());
    assert!(first.posted().is_empty());
}

#[test]
fn monitoring_starts_when_a_reload_adds_it() {
    let (sink, project) = (Sink::start(), project(TEAM));
    let running = project.spawn(&["run", "--agent", "worker", "--on-ask", "wait", &script([project.append("a")])]);
    wait_until("the engine", || project.state.join("control.json").exists());
    project.await_inbox(1);
    reload(&project, &format!("monitoring: {{ webhooks: [{{ url: '{}/hook', on: [run-end] }}] }}", sink.url));
    project.ok(&["approve", "c1"]);
    running.exits(0);
    assert_eq!(sink.posted().len(), 1);
}

#[test]
fn on_terminal_lost_follows_a_reload() {
    let project = project(TEAM);
    project.exits(3, &["run", "--agent", "worker", &script([project.append("a")])]);
    let mut console = Pty::spawn(&project.command(&[]), (100, 30));
    console.sees("1 needs you");
    reload(&project, "on_terminal_lost: background").says("on_terminal_lost");
    console.close();
    project.ok(&["approve", "c1"]);
    assert_eq!((console.hang_up(), project.lines()), (0, vec!["a".into()]));
}

#[test]
fn every_top_level_key_shows_up_as_a_change() {
    let model = json!({"provider": "openai-compatible", "name": "scripted", "base_url": "$MODEL"});
    let mut file = json!({"models": {"default": model}, "agents": {"a": {"description": "A."}, "b": {"description": "B."}}, "entry": "a"});
    let edits = json!({
        "name": "other",
        "models": {"default": model, "second": model},
        "currency": "EUR",
        "mcp_servers": {"test": {"command": test_server()}},
        "mcp_config": ["servers.json"],
        "workspace": "inner",
        "shell": {"timeout_seconds": 9},
        "private_files": ["*.private"],
        "skill_dirs": ["skills"],
        "skill_grants": {"some-skill": {}},
        "agent_dirs": ["more"],
        "agent_defaults": {"max_iterations": 7},
        "limits": {"max_tokens": 1234},
        "budget": {"daily": {"max_tokens": 100000}},
        "retention": {"max_age_days": 30},
        "command_dirs": ["prompts"],
        "notes": {},
        "entry": "b",
        "agents": {"a": {"description": "Changed."}, "b": {"description": "B."}},
        "policy": [{"tool": "test__append", "action": "deny"}],
        "undo": {"test__append": {"tool": "test__echo"}},
        "serve": {"limits": {"max_queue": 3}},
        "fleet": {"url": "nats://127.0.0.1:1", "agents": ["a"]},
        "monitoring": {},
        "on_terminal_lost": "background",
    });
    let project = Project::new(TEAM);
    let keys = |object: &Value| object.as_object().unwrap().keys().cloned().collect::<std::collections::BTreeSet<_>>();
    assert_eq!(keys(&edits), keys(&project.ok(&["schema"]).json()["properties"]));
    project.write("servers.json", &json!({"mcpServers": {"listed": {"command": test_server()}}}).to_string());
    project.write("more/c.md", "---\nname: c\ndescription: C.\n---\nHelp.\n");
    project.write("skills/some-skill/SKILL.md", "---\nname: some-skill\ndescription: Helps.\n---\nHelp.\n");
    project.write("inner/file", "");
    project.write("prompts/greet.md", "Say hello.\n");
    let write =
        |file: &Value| project.write("flightdeck.yaml", &file.to_string().replace("$MODEL", &project.model.url));
    write(&file);
    project.ok(&["reload"]);
    for (key, value) in edits.as_object().unwrap() {
        file[key] = value.clone();
        write(&file);
        let said = project.ok(&["reload"]).stdout;
        assert!(said.contains("change(s)"), "{key}: {said}");
    }
}

#[tokio::test]
async fn an_open_gateway_call_is_withdrawn_when_its_token_or_its_tool_is_taken_away() {
    let grant =
        |more: &str| format!("serve: {{ tokens: {{ one: {{ token_env: ONE, mcp_servers: [test], {more} }} }} }}");
    let project = with_tokens(&grant(""));
    let (_running, url) = serve(&project, &[]);
    for revoked in [grant("tools: [echo]"), String::new()] {
        reload(&project, &grant(""));
        let mut call = outside::Outsider::connect(&url, ONE, outside::NEW).await.start(project.append("a")).await;
        call.progress("waits for the operator's approval").await;
        reload(&project, &grant("tools: [append]"));
        assert_eq!(project.list("inbox").len(), 1);
        reload(&project, &revoked);
        assert!(outside::error(&call.result().await).contains("taken away"));
        project.await_inbox(0);
    }
    assert!(project.lines().is_empty());
}

#[test]
fn a_change_to_a_secret_alone_is_listed_without_its_value() {
    let sink = Sink::start();
    let settings = |path| {
        format!(
            "serve: {{ read_only_token_env: VIEWER }}\nmonitoring: {{ webhooks: [{{ url: '{}/{path}' }}] }}",
            sink.url
        )
    };
    let project = project(&format!("{TEAM}{}", settings(ONE)));
    project.write(".env", &format!("VIEWER=a-{ONE}\nUNUSED=1"));
    let (_running, _) = serve(&project, &[]);
    assert_eq!(reload(&project, &settings(TWO)).stdout, "Reloaded, with 1 change(s):\n~ monitoring\n");
    project.write(".env", &format!("VIEWER=a-{TWO}\nUNUSED=2"));
    assert_eq!(project.ok(&["reload"]).stdout, "Reloaded, with 1 change(s):\n~ variable VIEWER\n");
    project.ok(&["reload"]).says("no definition has changed");
    assert!(!project.ok(&["events", "--json"]).says("~ variable VIEWER").stdout.contains(TWO));
}
