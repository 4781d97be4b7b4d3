//! Agendas, routers, reactions and peers, and each example of a pattern as `init` writes it.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use serde_json::{Value, json};

use crate::support::*;

const BOARD: &str = "mcp_servers: { test: { command: $SERVER } }
agent_defaults: { mcp_servers: [test], max_concurrency: 1 }
policy: [{ tool: '*', action: allow }]
agents:
  board: { route: { agenda: [a, b] } }
  pool: { route: { spare: [a, wide] } }
  lead: { subagents: [pool, b] }
  a: {}
  b: {}
  wide: { max_concurrency: 3 }";

fn wait_for_file(project: &Project, file: &str) -> Value {
    call("test__wait_for", json!({"path": project.path(file)}))
}

#[test]
fn agenda_items_go_by_needs_priority_and_keys_to_whoever_is_free() {
    let project = Project::new(BOARD);
    let item = |id: &str, mut more: Value| {
        more["id"] = id.into();
        more["description"] =
            script([project.append(id), wait_for_file(&project, &format!("end-{id}")), format!("{id} done").into()])
                .into();
        more
    };
    let items = [
        item("low", json!({})),
        item("first", json!({"priority": 9, "keys": ["src/a.rs"]})),
        item("same-file", json!({"priority": 8, "keys": ["./src/a.rs"]})),
        item("mid", json!({"priority": 5})),
        item("after", json!({"priority": 7, "needs": ["same-file"]})),
        item("raised", json!({})),
    ];
    let run = project.spawn(&["run", &json!({"items": items}).to_string()]);
    wait_until("two items", || project.lines().len() == 2);
    let waiting = project
        .list("calls")
        .into_iter()
        .find(|call| call["tool"] == "claim" && call["arguments"].to_string().contains("raised"))
        .unwrap();
    project.ok(&["priority", waiting["id"].as_str().unwrap(), "1"]);
    for (ended, started) in [("mid", 3), ("first", 4), ("same-file", 5), ("raised", 6)] {
        project.write(&format!("end-{ended}"), "");
        wait_until("the next item", || project.lines().len() == started);
    }
    assert_eq!(project.lines()[2..4], ["raised", "same-file"]);
    ["low", "after"].iter().for_each(|id| project.write(&format!("end-{id}"), ""));
    run.exits(0).says("## after\nafter done");
    assert!(
        project
            .model
            .asked()
            .iter()
            .any(|asked| asked.messages("user")[0].ends_with("The result of same-file:\nsame-file done"))
    );
}

#[test]
fn a_faulty_agenda_says_why() {
    let project = Project::new(BOARD);
    let run = |items: Value| project.exits(1, &["run", &json!({"items": items}).to_string()]);
    run(json!([{"id": "a", "description": "", "needs": ["b"]}, {"id": "b", "description": "", "needs": ["a"]}]))
        .says("in a cycle");
    run(json!([{"id": "a", "description": ""}, {"id": "a", "description": ""}])).says("have the id `a`");
}

#[test]
fn spare_routes_to_the_freest_member_and_the_operator_can_reorder_a_queue() {
    let project = Project::new(BOARD);
    let busy = || delegate("pool", [wait_for_file(&project, "go")]);
    let queued = |line: &str| delegate("b", [wait_for_file(&project, "go"), project.append(line)]);
    let run = project.spawn(&[
        "run",
        &script([json!([queued("1"), queued("2"), queued("3"), busy(), busy(), busy(), busy()])]),
        "--agent",
        "lead",
    ]);
    wait_until("four members", || project.list("tasks").len() == 12);
    assert_eq!(project.column("tasks", "agent")[8..], ["wide", "wide", "a", "wide"]);
    project.ok(&["priority", "t4", "5"]);
    project.write("go", "");
    run.exits(0);
    assert_eq!(project.lines(), ["1", "3", "2"]);
}

#[test]
fn a_burst_is_one_reaction_and_a_cascade_is_bounded() {
    let cluster = "limits: { max_cascade: 3 }\nagents: { author: {}, echo: { on: [{ artifact: '*.md' }, { topic: again }], debounce_seconds: 0.2 } }";
    let project = Project::with_model(cluster, |asked| match (asked.agent().as_str(), asked.turn()) {
        ("echo", 0) => call("announce", json!({"topic": "again", "text": "once more"})),
        _ => asked.scripted(),
    });
    let publish = |name: &str| call("publish_artifact", json!({"name": name, "content": "x"}));
    project
        .ok(&["run", &script([json!([publish("a.md"), publish("b.md"), publish("c.txt")])])])
        .says("limits.max_cascade");
    assert_eq!(project.column("tasks", "agent"), ["author", "echo", "echo", "echo"]);
    assert_eq!(
        project.model.asked_by("echo")[0].messages("user"),
        ["author published the artifact a1 (a.md).", "author published the artifact a2 (b.md)."]
    );
}

#[tokio::test]
async fn a_changed_file_starts_a_run_in_an_engine_that_drives_all() {
    use flightdeck::{client::Client, config::Cluster, engine, journal::StateFolder, protocol::*};
    let project = Project::new("agents: { clerk: { on: [{ file: 'incoming/*.txt' }], debounce_seconds: 1 } }");
    let (secrets, (client, port)) = (Default::default(), Client::new("test"));
    project.write("incoming/old.txt", "");
    let cluster = Cluster::load(&project.dir.join("flightdeck.yaml"), &secrets).unwrap();
    let engine = engine::start(
        engine::EngineSetup { folder: StateFolder::open(&project.state).unwrap(), cluster, secrets },
        port,
    )
    .unwrap();
    client.submit(Command::Resume { run: None }).await.unwrap();
    ["incoming/a.txt", "incoming/skip.csv", "incoming/a.txt", "incoming/b.txt"]
        .iter()
        .for_each(|file| project.write(file, "x"));
    wait_until("the reaction", || !project.model.asked().is_empty());
    engine.stop().unwrap();
    assert_eq!(
        project.model.asked()[0].messages("user"),
        ["The file incoming/a.txt changed.", "The file incoming/b.txt changed."]
    );
}

#[test]
fn peers_are_found_by_card_and_a_cycle_among_them_is_caught() {
    let project = Project::new(
        "agent_defaults: { peers: ['*'], max_concurrency: 1 }\nagents: { a: {}, b: { description: Handles refunds. }, c: {} }",
    );
    let run = project.ok(&[
        "run",
        &script([
            call("find_agents", json!({"query": "refunds"})),
            delegate("b", [delegate("c", [delegate("a", [])])]),
        ]),
    ]);
    assert!(run.stdout.contains("a cycle (a -> b -> c -> a)"));
    assert!(
        project.model.last_asked_by("a").results()[0].starts_with(r#"{"name":"b","description":"Handles refunds.""#)
    );
}

/// What the scripted model has each example's agents do first. The rest, and every later step, is an answer.
fn opening_move(agent: &str) -> Option<Value> {
    let task = |agent: &str| call("task", json!({"agent": agent, "description": "part"}));
    let items =
        json!([{"id": "a", "description": "a", "keys": ["f"]}, {"id": "b", "description": "b", "needs": ["a"]}]);
    Some(match agent {
        "director" => json!([task("engineering"), task("documentation")]),
        "engineering" => task("coder"),
        "support" => task("billing"),
        "author" => call("publish_artifact", json!({"name": "draft.md", "content": "x"})),
        "planner" => call("task", json!({"agent": "board", "description": "", "input": {"items": items}})),
        _ => return None,
    })
}

#[test]
fn every_pattern_survives_a_pause_a_kill_and_the_fork_of_a_failed_part() {
    let examples = [
        ("supervisor", "researcher"),
        ("hierarchy", "coder"),
        ("pipeline", "translator"),
        ("agenda", "first_editor"),
        ("events", "proofreader"),
        ("mesh", "billing"),
        ("routing", "night_shift"),
        ("templates", "critic"),
    ];
    std::thread::scope(|scope| {
        examples.into_iter().for_each(|(example, part)| _ = scope.spawn(move || survive(example, part)))
    });
}

fn survive(example: &'static str, part: &'static str) {
    let [killed, mended] = [(); 2].map(|()| Arc::new(AtomicBool::new(false)));
    let flags = (killed.clone(), mended.clone());
    let project = Project::with_model("", move |asked| {
        let agent = asked.agent();
        if agent == part && !flags.1.load(Ordering::SeqCst) {
            wait_until("the kill", || flags.0.load(Ordering::SeqCst));
            return http_error(400, "broken");
        }
        let each = |agents: &[&str]| {
            agents.iter().map(|agent| call("task", json!({"agent": agent, "description": "part"}))).collect()
        };
        match (example, agent.as_str(), asked.turn()) {
            ("supervisor", "lead", 0) => each(&["researcher", "calculator"]),
            ("templates", "lead", 0) => each(&["data_analysis", "content", "code", "research", "automation"]),
            ("templates", "planner", _) => r#"{"parts": ["x", "y"]}"#.into(),
            ("templates", "critic", _) => r#"{"passed": true, "findings": ""}"#.into(),
            (_, agent, 0) if let Some(opening) = opening_move(agent) => opening,
            _ => format!("{agent}: {}", asked.results().join(" ")).into(),
        }
    });
    std::fs::remove_file(project.path("flightdeck.yaml")).unwrap();
    project.ok(&["init", example, "--model", "openai-compatible/scripted", "--base-url", &project.model.url]);

    let run = project.spawn(&["run", "an outage"]);
    wait_until("the part to begin", || !project.model.asked_by(part).is_empty());
    project.ok(&["pause"]);
    run.kill();
    killed.store(true, Ordering::SeqCst);
    project.exits(3, &["resume"]);
    project.ok(&["continue"]);
    project.spawn(&["resume"]).finish().says("broken");

    mended.store(true, Ordering::SeqCst);
    let standing = || Vec::from_iter(project.list("tasks").into_iter().filter(|task| task["replaced_by"].is_null()));
    let others = |tasks: Vec<Value>| {
        Vec::from_iter(
            tasks
                .into_iter()
                .filter(|task| task["state"] == "completed" && task["steps"] == 1)
                .map(|task| task["id"].clone()),
        )
    };
    let finished = others(standing());
    for failed in standing().iter().filter(|task| task["agent"] == part && task["state"] == "failed") {
        project.ok(&["fork", failed["id"].as_str().unwrap()]);
    }
    assert!(!project.ok(&["resume"]).stdout.contains("failed"), "{example}");
    let tasks = standing();
    assert!(tasks.iter().all(|task| task["state"] == "completed"), "{example}: {tasks:#?}");
    assert!(finished.iter().all(|id| others(tasks.clone()).contains(id)), "{example} made finished work again");
}

#[test]
fn a_reaction_counts_as_below_the_task_that_set_it_off_but_does_not_decide_the_exit_code() {
    let cluster = "mcp_servers: { test: { command: $SERVER } }\nagents: { lead: {}, clerk: { on: [{ topic: news }], mcp_servers: [test], debounce_seconds: 0 } }";
    let project = Project::with_model(cluster, |asked| match (asked.agent().as_str(), asked.turn()) {
        ("clerk", 0) => call("test__append", json!({"path": "log", "line": "x"})),
        ("clerk", _) => http_error(400, "no"),
        _ => asked.scripted(),
    });
    let announce = call("announce", json!({"topic": "news", "text": "x"}));
    project.exits(3, &["run", &script([announce.clone()])]);
    assert_eq!(project.ok(&["resume", "--on-ask", "allow", "--json"]).json()[0]["id"], "t1");
    project.exits(1, &["fork", "t1", "--at", "0"]).says("test__append");

    project.exits(3, &["run", &script([announce, call("ask", json!({"question": "?"}))])]);
    project.ok(&["cancel", "t3"]);
    assert!(project.list("inbox").is_empty());
}
