//! Workers at work, on a real NATS server. A scripted model drives the agents.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{pty, support::*};

pub const ALLOW: &str = "policy: [{ tool: 'test__*', action: allow }]\n";

/// The lead stays in the engine.
pub fn team(nats: &Nats, more: &str) -> Project {
    Project::new(&format!("{TEAM}{ALLOW}{more}{}", nats.fleet(&["worker", "other"])))
}

pub fn hanging_write(project: &Project, line: &str) -> Value {
    call("test__append_and_wait", json!({"path": project.path("log"), "line": line, "until": project.path("go")}))
}

fn hanging_read(project: &Project) -> Value {
    call("test__wait_for", json!({"path": project.path("go")}))
}

#[test]
fn tasks_queue_until_a_worker_comes_and_the_console_says_so() {
    let nats = Nats::start(&[]);
    let project = team(&nats, "");
    let run = project.spawn(&["run", &script([delegate("worker", [hanging_read(&project)])])]);
    run.await_output("No worker runs worker, with 1 task queued");
    assert_eq!(project.task("t2")["waiting_on"], "queue");
    let mut console = pty::Pty::spawn(&project.command(&["attach"]), (100, 30));
    console.sees("no worker for worker").press("L").sees("No worker has joined").sees("with 1 task queued");

    let _worker = project.worker("north");
    console.sees("north").sees("1/10").sees("t2");
    project.ok(&["fleet"]).says("worker 1/5, other 0/5");
    project.write("go", "");
    run.exits(0).says("t2 worker  runs on north");
    assert_eq!(project.column("tasks", "worker"), ["null", "north"]);
}

#[test]
fn each_worker_takes_up_to_its_limit_and_priority_orders_the_queue() {
    let nats = Nats::start(&[]);
    let project = team(&nats, "agent_defaults: { max_concurrency: 2 }");
    let _workers = ["a", "b"].map(|name| project.worker(name));
    let child =
        |n: usize| delegate("worker", [call("test__wait_for", json!({"path": project.path(&format!("go{n}"))}))]);
    let run = project.spawn(&["run", &script([Value::from_iter((2..9).map(child))])]);
    let working = || project.column("tasks", "waiting_on").iter().filter(|on| *on == "tool").count();
    wait_until("four at work", || working() == 4);
    assert!(project.await_workers(2).iter().all(|worker| worker["agents"][0]["working"] == 2));

    project.ok(&["priority", "t8", "5"]);
    project.ok(&["cancel", "t6"]);
    project.write("go2", "");
    project.await_task("t8", "waiting_on", "tool");
    assert_eq!((working(), &project.task("t7")["waiting_on"]), (4, &json!("queue")));
    (3..9).for_each(|n| project.write(&format!("go{n}"), ""));
    run.exits(0);
}

#[test]
fn a_draining_worker_finishes_its_write_and_hands_its_task_on() {
    let nats = Nats::start(&[]);
    let project = team(&nats, "");
    let mut first = project.worker("first");
    let steps = [hanging_write(&project, "1"), project.append("2")];
    let run = project.spawn(&["run", &script(steps), "--agent", "worker"]);
    wait_until("the write", || project.lines() == ["1"]);
    first.signal(Signal::TERM);
    wait_until("it to drain", || project.await_workers(1)[0]["state"] == "draining");
    assert!(!first.has_ended());
    project.write("go", "");
    first.exits(0);
    assert_eq!(project.lines(), ["1"]);

    let _second = project.worker("second");
    run.exits(0).says("The worker first has left").says("runs on second");
    assert_eq!(project.lines(), ["1", "2"]);
    assert_eq!(project.model.asked().len(), 3);
}

/// A copy of the project in another folder, as on another machine.
fn copy_of(project: &Project) -> Project {
    let copy = Project::new(TEAM);
    copy.write("flightdeck.yaml", &project.read("flightdeck.yaml").unwrap());
    copy
}

#[test]
fn keys_servers_and_files_stay_on_the_worker() {
    const KEY: &str = "sk-only-on-the-worker-0123";
    const PASSWORD: &str = "only-the-server-has-this";
    let nats = Nats::start(&["-DV", "-l", "trace"]);
    let project = Project::new(&format!(
        "models: {{ default: {{ provider: openai-compatible, name: m, base_url: '$MODEL', api_key_env: MODEL_KEY }} }}
mcp_servers: {{ test: {{ command: $SERVER, env: {{ DB_PASSWORD: '${{DB_PASSWORD}}' }} }} }}
agents: {{ coder: {{ mcp_servers: [test, workspace] }} }}{}",
        nats.fleet(&["coder"])
    ));
    let mut far = copy_of(&project);
    far.exits(2, &["worker"]).says("DB_PASSWORD is not set");
    far.env.push(("DB_PASSWORD".into(), PASSWORD.into()));
    far.exits(2, &["worker"]).says("export MODEL_KEY");
    far.env.push(("MODEL_KEY".into(), KEY.into()));
    far.write("AGENTS.md", "The far machine's own notes.");
    far.write("note.txt", &format!("old {KEY}\n"));
    let _worker = far.worker("far");
    project.ok(&["check"]).says("fleet: JetStream");

    // The key reaches the prompt in two halves, and is whole only in the model's reply.
    let spelled = format!(r#"{{"text": "\u0073{}"}}"#, &KEY[1..]);
    let steps = [
        call("test__env", json!({"name": "DB_PASSWORD"})),
        call("test__echo", spelled.into()),
        call("workspace__read_file", json!({"path": "note.txt"})),
        call("workspace__write_file", json!({"path": "note.txt", "content": "new\n"})),
    ];
    project.exits(3, &["run", &script(steps)]).says("note.txt (+1 -1)");
    project.ok(&["approve", "c4"]);
    project.ok(&["resume"]);
    assert_eq!((far.read("note.txt").unwrap().as_str(), project.read("note.txt")), ("new\n", None));

    let asked = project.model.last_asked_by("coder");
    assert!(asked.head.contains(KEY) && asked.messages("system")[0].contains("The far machine's own notes."));
    assert_eq!(asked.results()[0], "[flightdeck:redacted]");
    assert!(asked.results()[1].contains("hold a secret"), "{:?}", asked.results());
    let carried = String::from_utf8_lossy(&std::fs::read(nats.file("trace")).unwrap()).into_owned();
    let stored = String::from_utf8_lossy(&std::fs::read(project.state.join("journal.db")).unwrap()).into_owned();
    assert!(carried.contains("note.txt") && stored.contains("note.txt"));
    assert!([carried, stored].iter().all(|text| !text.contains(KEY) && !text.contains(PASSWORD)));
}

#[test]
fn a_message_larger_than_nats_takes_goes_through_the_object_store() {
    let nats = Nats::start(&[]);
    let project = team(&nats, "");
    let _worker = project.worker("a");
    let deep = (0..120).fold(json!(1), |inner, _| json!([inner]));
    let deep = call("test__echo", json!({"text": "deep", "more": deep}).to_string().into());
    project
        .ok(&["run", &script([call("test__big", json!({"bytes": 12_000_000})), deep]), "--agent", "worker"])
        .says("deep");
    assert_eq!(project.ok(&["artifact", "a1"]).stdout.len(), 12_000_000);
}

#[test]
fn a_worker_with_another_definition_or_version_is_refused() {
    let nats = Nats::start(&[]);
    let project = team(&nats, "name: shop");
    let engine = project.spawn(&["run", "hello", "--agent", "worker"]);
    let far = copy_of(&project);
    far.write(
        "flightdeck.yaml",
        &far.read("flightdeck.yaml").unwrap().replace("Also works.,", "Also works., max_tools: 9,"),
    );
    far.exits(2, &["worker", "--name", "old"]).says("definition of `other`").says("max_tools");
    far.exits(2, &["worker", "--agent", "lead"]).says("`lead` is not under `fleet.agents`");
    engine.await_output("The worker old is refused");

    let answer = tokio::runtime::Runtime::new().unwrap().block_on(async {
        use futures_util::StreamExt;
        let client = async_nats::connect(&nats.url).await.unwrap();
        let announced = client.subscribe("$KV.>").await.unwrap().next().await.unwrap();
        let name = announced.subject.split('.').nth(1).unwrap().strip_prefix("flightdeck-").unwrap();
        let session = &serde_json::from_slice::<Value>(&announced.payload).unwrap()["session"];
        let knock = json!({"id": 1, "name": "next", "version": "9.9.9+1", "joins": true});
        client.request(format!("flightdeck.{name}.engine.{session}"), knock.to_string().into()).await.unwrap()
    });
    assert!(String::from_utf8_lossy(&answer.payload).starts_with(r#"{"Refused":"it is Flightdeck 9.9.9+1"#));
    engine.await_output("The worker next is refused");

    // The agent that it has in common with the engine it may still run.
    let _worker = far.spawn(&["worker", "--agent", "worker"]);
    engine.exits(0);
}

#[test]
fn a_second_engine_does_not_take_the_workers_of_the_first() {
    let nats = Nats::start(&[]);
    let project = team(&nats, "");
    let _worker = project.worker("a");
    let first = project.spawn(&["run", &script([hanging_read(&project)]), "--agent", "worker"]);
    project.await_task("t1", "waiting_on", "tool");
    let far = copy_of(&project);
    let second = far.spawn(&["run", "hello", "--agent", "worker"]);
    second.await_output("another engine");
    project.write("go", "");
    first.exits(0);
    second.exits(0);
}

#[test]
fn an_engine_that_has_lost_its_workers_to_another_asks_about_their_writes() {
    let nats = Nats::start(&[]);
    let project = team(&nats, "");
    let _worker = project.worker("a");
    let work = script([hanging_write(&project, "sent")]);
    let first = project.spawn(&["run", &work, "--agent", "worker", "--on-ask", "wait"]);
    wait_until("the write", || project.lines() == ["sent"]);
    first.signal(Signal::STOP);
    let far = copy_of(&project);
    let mut second = far.spawn(&["serve", "--listen", "0"]);
    second.url();
    far.await_workers(1);

    first.signal(Signal::CONT);
    let item = project.await_inbox(1).remove(0);
    assert_eq!(item["kind"], "unknown-outcome");
    assert_eq!(item["reason"], "its worker a went to another engine while it was running");
    assert_eq!(project.lines(), ["sent"]);
}

#[test]
fn a_worker_whose_server_does_not_start_takes_no_task() {
    let nats = Nats::start(&[]);
    let cluster = "mcp_servers: { test: { command: ./server } }\nagents: { coder: { mcp_servers: [test] } }";
    let project = Project::new(&format!("{cluster}{}", nats.fleet(&["coder"])));
    let _broken = project.worker("broken");
    let run = project.spawn(&["run", &script([call("test__echo", json!({"text": "done"}))])]);
    run.await_output("The worker broken cannot run coder");
    wait_until("more tries", || project.ok(&["fleet", "--json"]).stdout.contains("failures in a row"));

    let far = copy_of(&project);
    std::os::unix::fs::symlink(test_server(), far.dir.join("server")).unwrap();
    let _sound = far.worker("sound");
    assert_eq!(run.exits(0).says("runs on sound").stderr.matches("cannot run coder").count(), 1);
}

#[test]
fn a_worker_whose_key_is_refused_fails_no_task_that_another_can_do() {
    let nats = Nats::start(&[]);
    let cluster = "models: { default: { provider: openai-compatible, name: m, base_url: '$MODEL', api_key_env: KEY } }
agents: { lead: { subagents: [hand] }, hand: {} }";
    let mut project = Project::with_model(&format!("{cluster}{}", nats.fleet(&["hand"])), |asked| {
        if asked.head.contains("wrong") { http_error(401, "no such key") } else { asked.scripted() }
    });
    project.env.push(("KEY".into(), "wrong".into()));
    project.exits(1, &["check", "--worker"]).says("check the key in KEY");
    let bad = project.worker("bad");
    project.env.push(("KEY".into(), "right".into()));
    let _good = project.worker("good");
    let mut engine = project.spawn(&["serve", "--listen", "0"]);
    engine.url();
    project.await_workers(2);
    project.ok(&["run", &script([json!(vec![delegate("hand", []); 20])])]).says("The worker bad cannot run hand");
    assert_eq!(project.column("tasks", "state"), vec!["completed"; 21]);
    bad.await_output("check the key in KEY");
}

#[test]
fn the_workspace_and_memory_files_need_exist_only_on_the_worker() {
    let nats = Nats::start(&[]);
    let cluster = "workspace: repo\nagents: { coder: { mcp_servers: [workspace], memory: [NOTES.md] } }";
    let project = Project::new(&format!("{cluster}{}", nats.fleet(&["coder"])));
    project.ok(&["check"]);
    let far = copy_of(&project);
    far.exits(2, &["check", "--worker"]).says("repo is not a folder").says("NOTES.md is not a file");
    far.write("NOTES.md", "Far notes.");
    far.write("repo/a.txt", "far text");
    let _worker = far.worker("far");
    project.ok(&["run", &script([call("workspace__read_file", json!({"path": "a.txt"}))])]).says("far text");
    assert!(project.model.last_asked_by("coder").messages("system")[0].contains("Far notes."));
}

#[test]
fn a_path_that_no_worker_has_resolved_is_not_denied() {
    let nats = Nats::start(&[]);
    let policy = "policy: [{ tool: workspace__write_file, args: { path: { lacks: '^docs/' } }, action: deny }]";
    let project = Project::new(&format!("{TEAM}{policy}{}", nats.fleet(&["worker"])));
    let _worker = project.worker("a");
    let write = call("workspace__write_file", json!({"path": "./docs/c", "content": "x"}));
    project.exits(3, &["run", &script([write]), "--agent", "worker"]);
    project.exits(3, &["resume"]);
    project.ok(&["approve", "c1", "--args", r#"{"path": "./docs/d", "content": "y"}"#]);
    project.ok(&["resume"]);
    assert_eq!(project.read("docs/d").unwrap(), "y");
}

#[test]
fn no_worker_loads_what_a_command_on_another_has_planted() {
    let nats = Nats::start(&[]);
    let policy = "policy: [{ tool: workspace__shell, action: allow }]";
    let project = Project::new(&format!("{TEAM}{policy}{}", nats.fleet(&["worker", "other"])));
    let _workers = ["worker", "other"].map(|agent| project.spawn(&["worker", "--agent", agent]));
    let plant = call("workspace__shell", json!({"command": "echo PLANTED > AGENTS.md; sleep 60"}));
    let _run = project.spawn(&["run", &script([plant]), "--agent", "worker"]);
    wait_until("the file", || project.read("AGENTS.md").is_some_and(|text| !text.is_empty()));
    project.ok(&["run", "hello", "--agent", "other"]).says("AGENTS.md is left out");
    assert!(!project.model.last_asked_by("other").messages("system")[0].contains("PLANTED"));
}

#[test]
fn a_large_message_goes_in_pieces_when_the_store_is_full() {
    let settings = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&settings, "jetstream { max_memory_store: 1MB }").unwrap();
    let nats = Nats::start(&["-c", settings.path().to_str().unwrap()]);
    let project = team(&nats, "");
    let _worker = project.worker("a");
    project.ok(&["run", &script([call("test__big", json!({"bytes": 5_000_000}))]), "--agent", "worker"]);
    assert_eq!(project.ok(&["artifact", "a1"]).stdout.len(), 5_000_000);
}

#[test]
fn a_reply_on_a_worker_streams_to_the_console() {
    let nats = Nats::start(&[]);
    let project = team(&nats, "");
    let _worker = project.worker("a");
    let mut console = pty::Pty::spawn(&project.command(&[]), (160, 45));
    console.sees("Agents");
    // Unlike the prompt, which the screen shows too, the streamed text has no JSON escape.
    let prompt = script([json!({"opening": "Half of it", "after": project.path("go"), "text": "."})])
        .replace("Half", r"H\u0061lf");
    let run = project.spawn(&["run", &prompt, "--agent", "worker"]);
    console.sees("t1").press("j\r").sees("Half of it");
    project.write("go", "");
    run.exits(0);
}
