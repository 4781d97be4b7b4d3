//! Workers that die or freeze, and a NATS server and an engine that restart.

use std::collections::{BTreeMap, BTreeSet};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{
    fleet::{ALLOW, hanging_write, team},
    support::*,
};

#[test]
fn a_killed_workers_tasks_go_on_elsewhere_and_its_write_is_an_unknown_outcome() {
    let nats = Nats::start(&[]);
    let project = team(&nats, "");
    let doomed = project.worker("doomed");
    let reader =
        delegate("worker", [project.append("read"), call("test__wait_for", json!({"path": project.path("go")}))]);
    let writer = delegate("other", [hanging_write(&project, "write")]);
    let run = project.spawn(&["run", &script([json!([reader, writer])]), "--on-ask", "wait"]);
    wait_until("both to hang", || project.lines().len() == 2 && project.task("t2")["steps"] == 2);
    let _heir = project.worker("heir");
    doomed.kill();

    project.await_task("t2", "worker", "heir");
    let item = project.await_inbox(1).remove(0);
    assert_eq!((&item["kind"], &item["task"]), (&json!("unknown-outcome"), &json!("t3")));
    assert_eq!(item["reason"], "its worker doomed was lost while it was running");
    project.write("go", "");
    project.ok(&["deny", item["id"].as_str().unwrap()]);
    run.exits(0);
    assert_eq!(project.lines().len(), 2);
    assert_eq!(project.model.asked_by("worker").len(), 3);
}

#[test]
fn a_thawed_worker_is_fenced_and_its_late_result_is_shown() {
    let nats = Nats::start(&[]);
    let project = Project::new(&format!(
        "{TEAM}policy: [{{ tool: test__append_and_wait, action: allow }}]{}",
        nats.fleet(&["worker"])
    ));
    let frozen = project.worker("frozen");
    let children = [hanging_write(&project, "sent"), project.append("granted")].map(|step| delegate("worker", [step]));
    let run = project.spawn(&["run", &script([json!(children)]), "--on-ask", "wait"]);
    let asked = project.await_inbox(1).remove(0);
    wait_until("the first write", || project.lines() == ["sent"]);

    // The grant of the second write reaches the worker's socket, and lies there.
    frozen.signal(Signal::STOP);
    project.ok(&["approve", asked["id"].as_str().unwrap()]);
    project.write("go", "");
    assert!(project.await_inbox(2).iter().all(|item| item["kind"] == "unknown-outcome"));
    frozen.signal(Signal::CONT);
    frozen.await_output("fenced");
    let late = |item: &Value| item["reason"] == "its worker frozen has since reported that it succeeded: appended";
    let inbox = wait_for("the late result", || Some(project.list("inbox")).filter(|inbox| inbox.iter().any(late)));
    assert_eq!(inbox.iter().find(|item| late(item)).unwrap()["arguments"]["line"], "sent");

    inbox.iter().for_each(|item| _ = project.ok(&["deny", item["id"].as_str().unwrap()]));
    run.exits(0);
    assert_eq!(project.lines(), ["sent"]);
}

#[test]
fn a_write_outlives_nats_and_after_a_killed_engine_its_result_is_shown() {
    let mut nats = Nats::start(&[]);
    let project = team(&nats, "");
    let _worker = project.worker("a");
    let last =
        call("test__append_and_wait", json!({"path": project.path("log"), "line": "2", "until": project.path("end")}));
    let run = project.spawn(&["run", &script([hanging_write(&project, "1"), last]), "--agent", "worker"]);
    wait_until("the first write", || project.lines().len() == 1);
    nats.kill();
    project.write("go", "");
    run.await_output("No worker can be reached");
    nats.restart();
    wait_until("the second write", || project.lines().len() == 2);
    assert!(project.list("inbox").is_empty());

    run.kill();
    project.write("end", "");
    let resumed = project.spawn(&["resume", "--on-ask", "wait"]);
    resumed.await_output("has since reported that it succeeded");
    project.ok(&["answer", "c2", "appended"]);
    resumed.exits(0);
    assert_eq!(project.lines(), ["1", "2"]);
}

#[test]
fn a_worker_drains_though_nats_is_gone_and_tells_of_the_write_that_nobody_heard_of() {
    let mut nats = Nats::start(&[]);
    let project = team(&nats, "");
    let worker = project.worker("a");
    let _run = project.spawn(&["run", &script([hanging_write(&project, "1")]), "--agent", "worker"]);
    wait_until("the write", || project.lines().len() == 1);
    nats.kill();
    worker.signal(Signal::TERM);
    project.write("go", "");
    worker.exits(0).says("No engine has taken note that c1 succeeded");
}

#[test]
fn a_fenced_worker_does_not_send_a_write_that_waited_for_its_server() {
    let nats = Nats::start(&[]);
    let server = format!(
        "{{ command: sh, args: [-c, 'echo $$ > pid; while [ -e slow ]; do sleep 0.1; done; exec {}'] }}",
        test_server().display()
    );
    let cluster = format!("mcp_servers: {{ test: {server} }}\nagents: {{ hand: {{ mcp_servers: [test] }} }}");
    let project = Project::new(&format!("{cluster}{}", nats.fleet(&["hand"])));
    let frozen = project.worker("frozen");
    let run = project.spawn(&["run", &script([project.append("x")]), "--on-ask", "wait"]);
    project.await_inbox(1);
    project.write("slow", "");
    let server = rustix::process::Pid::from_raw(project.read("pid").unwrap().trim().parse().unwrap()).unwrap();
    std::fs::remove_file(project.path("pid")).unwrap();
    rustix::process::kill_process(server, Signal::KILL).unwrap();
    wait_until("the server to end", || rustix::process::test_kill_process(server).is_err());
    project.ok(&["approve", "c1"]);
    wait_until("its server to start again", || project.read("pid").is_some());
    frozen.signal(Signal::STOP);
    run.await_output("may have taken effect");
    std::fs::remove_file(project.path("slow")).unwrap();
    frozen.signal(Signal::CONT);
    run.await_output("has since reported that it failed: Not run");
    assert!(project.lines().is_empty());
}

#[test]
fn time_without_nats_is_not_working_time() {
    let mut nats = Nats::start(&[]);
    let project = team(&nats, "agent_defaults: { timeout_seconds: 8 }");
    let _worker = project.worker("a");
    let run = project.spawn(&["run", &script([hanging_write(&project, "1")]), "--agent", "worker"]);
    wait_until("the write", || project.lines().len() == 1);
    nats.kill();
    project.write("go", "");
    std::thread::sleep(std::time::Duration::from_secs(9));
    nats.restart();
    run.exits(0);
}

#[test]
fn a_cluster_of_three_nats_servers_may_lose_any_one() {
    let mut servers = Nats::cluster(3);
    let urls = Vec::from_iter(servers.iter().map(|server| server.url.as_str())).join(",");
    let project = Project::new(&format!("{TEAM}fleet: {{ url: '{urls}', agents: [worker] }}"));
    let _worker = project.worker("a");
    let mut engine = project.spawn(&["serve", "--listen", "0"]);
    engine.url();
    project.ok(&["run", "hello", "--agent", "worker"]);
    for server in &mut servers {
        server.kill();
        project.ok(&["run", "hello", "--agent", "worker"]);
        server.restart();
        server.await_health();
    }
}

#[test]
fn a_thousand_tasks_outlast_every_kind_of_fault() {
    const TASKS: usize = 1000;
    let mut nats = Nats::start(&[]);
    let cluster = format!(
        "mcp_servers: {{ test: {{ command: $SERVER }} }}\nlimits: {{ max_tasks: 1001 }}\n{ALLOW}\
         agents: {{ lead: {{ subagents: [counter] }}, counter: {{ mcp_servers: [test], max_concurrency: 4 }} }}{}",
        nats.fleet(&["counter"])
    );
    let project = Project::with_model(&cluster, |asked| match (asked.agent().as_str(), asked.turn()) {
        ("lead", 0) => {
            (0..TASKS).map(|n| call("task", json!({"agent": "counter", "description": n.to_string()}))).collect()
        }
        ("counter", 0) => {
            call("test__append", json!({"path": "log", "line": asked.messages("user")[0], "delay_ms": 100}))
        }
        _ => "done".into(),
    });
    let [killed, frozen, _steady] = ["killed", "frozen", "steady"].map(|name| project.worker(name));
    let engine = project.spawn(&["run", "count", "--on-ask", "wait"]);
    let written = |count: usize| wait_until(&format!("{count} writes"), || project.lines().len() >= count);

    written(100);
    killed.kill();
    written(150);
    frozen.signal(Signal::STOP);
    engine.await_output("The worker frozen was lost");
    frozen.signal(Signal::CONT);
    frozen.await_output("fenced");
    written(project.lines().len() + 50);
    nats.restart();
    written(project.lines().len() + 100);
    assert!(project.lines().len() < TASKS - 50, "the faults must come while there is work");
    engine.kill();
    let mut engine = project.spawn(&["resume", "--on-ask", "wait"]);

    // Every other unknown outcome is run again, whether or not it arrived.
    let (mut again, mut dropped) = (BTreeSet::new(), BTreeSet::new());
    wait_until("the run's end", || {
        // The engine may end while it is asked.
        let inbox = project.spawn(&["inbox", "--json"]).finish();
        for item in serde_json::from_str::<Vec<Value>>(&inbox.stdout).unwrap_or_default() {
            assert_eq!(item["kind"], "unknown-outcome");
            let (verb, decided) =
                if again.len() > dropped.len() { ("deny", &mut dropped) } else { ("approve", &mut again) };
            if project.spawn(&[verb, item["id"].as_str().unwrap()]).finish().code == Some(0) {
                decided.insert(item["arguments"]["line"].as_str().unwrap().to_owned());
            }
        }
        std::thread::sleep(std::time::Duration::from_millis(500));
        engine.has_ended()
    });
    engine.exits(0);

    assert_eq!(project.column("tasks", "state"), vec!["completed"; TASKS + 1]);
    let mut counts = BTreeMap::from_iter((0..TASKS).map(|n| (n.to_string(), 0)));
    project.lines().into_iter().for_each(|line| *counts.get_mut(&line).unwrap() += 1);
    for (line, count) in &counts {
        let allowed = usize::from(!dropped.contains(line))..=1 + usize::from(again.contains(line));
        assert!(allowed.contains(count), "line {line} was written {count} times");
    }
    assert!(!again.is_empty() && !dropped.is_empty(), "the faults must cut some writes short");
    println!("{} unknown outcomes were run again, and {} dropped", again.len(), dropped.len());
}

#[test]
fn streams_made_while_a_nats_server_is_down_get_three_replicas_when_it_is_back() {
    let mut servers = Nats::cluster(3);
    let urls = Vec::from_iter(servers.iter().map(|server| server.url.as_str())).join(",");
    let reply = |_: &Asked| call("echo", json!({"text": "hello"}));
    let project =
        Project::with_model(&format!("agents: {{ a: {{}} }}\nfleet: {{ url: '{urls}', agents: [a] }}"), reply);
    let check = || project.spawn(&["check"]).finish().stdout;
    // On SIGTERM a server tells the others that it is leaving, so they place nothing on it.
    servers[2].stop();
    let mut engine = project.spawn(&["serve", "--listen", "0"]);
    engine.url();
    wait_until("`check` to report it", || check().contains("FAULT fleet: a stream needs 3 replicas"));

    servers[2].restart();
    wait_until("the engine to put both streams on that server", || servers[2].streams() == 2);
    wait_until("`check` to pass", || check().contains("ok    fleet"));
}
