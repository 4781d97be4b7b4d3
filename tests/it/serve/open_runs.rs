//! A command or a page reads no event of an open run that it is not about. A scripted model drives the agents.

use std::sync::{Arc, Mutex};

use flightdeck::{
    client::{Client, ClientRequest},
    config::Cluster,
    journal::StateFolder,
    protocol::{Answer, Query},
    secrets::Secrets,
    serve::{
        control::dial,
        http::{EngineAccess, HttpListener, ListenOptions},
    },
};
use serde_json::{Value, json};

use super::*;
use crate::monitoring::sink::Sink;

/// An engine in which t1 is paused, and t2 waits for the approval c1. The text is the path of that item's link.
fn two_open_runs() -> (Project, Running, Sink, String) {
    let sink = Sink::start();
    let hook = format!("{{ url: '{}', on: [inbox], approval_links: true }}", sink.url);
    let project = project(&format!("{TEAM}monitoring: {{ webhooks: [{hook}] }}"));
    project.ok(&["break", "agent", "other"]);
    project.exits(3, &["run", "--agent", "other", "unrelated"]);
    let (running, url) = serve(&project, &[]);
    project.exits(3, &["run", "--agent", "worker", &script([project.append("a")])]);
    let message: Value = serde_json::from_slice(&wait_for("a link", || sink.posted().first().cloned()).body).unwrap();
    let path = message["url"].as_str().unwrap().strip_prefix(&url).unwrap().to_owned();
    (project, running, sink, path)
}

#[test]
fn commands_read_no_event_of_an_unrelated_run() {
    let (project, _running, _sink, _) = two_open_runs();
    // The engine has t1 in memory. From here on, whatever reads its events from the journal fails.
    let journal = rusqlite::Connection::open(project.state.join("journal.db")).unwrap();
    assert!(journal.execute("UPDATE events SET checksum = 0 WHERE run = 1", []).unwrap() > 0);

    assert_eq!(project.column("inbox", "id"), ["c1"]);
    assert_eq!(project.column("runs", "state"), ["working", "input-required"]);
    assert_eq!(project.list("runs")[1]["tokens"], project.list("usage")[0]["tokens"]);
    project.ok(&["show", "t2"]).says("needs you");
    project.ok(&["inspect", "t2"]).says("test__append");
    project.ok(&["break"]).says("other");
    assert!(project.list("schedules").is_empty());
    project.ok(&["rules", "add", "deny", "test__echo", "--run", "t2"]);
    assert_eq!(project.column("rules", "run"), ["t2"]);
    project.ok(&["approve", "c1", "--always", "run", "--yes", "--resume"]).says("Standing rule");

    // The unrelated run has a new event while this one is followed.
    let mut waiting = project.spawn(&["run", "--agent", "worker", "--on-ask", "wait", &script([project.append("b")])]);
    waiting.await_output("needs you");
    project.ok(&["steer", "t1", "more"]);
    project.ok(&["approve", "c2"]);
    wait_until("the run's end", || waiting.has_ended());
    waiting.exits(0);
    assert_eq!(project.lines(), ["a", "b"]);
    project.ok(&["run", "--continue", &script([json!("again")])]);

    project.exits(1, &["show", "t1"]).says("does not match its checksum");
}

#[derive(Default)]
struct Reads {
    /// The run of each event that was read.
    runs: Vec<String>,
    is_following: bool,
}

fn counting(engine: Client) -> (Client, Arc<Mutex<Reads>>) {
    let ((client, mut server), reads) = (Client::new("tester"), Arc::new(Mutex::new(Reads::default())));
    let shared = reads.clone();
    tokio::spawn(async move {
        while let Some((request, responder)) = server.requests.recv().await {
            shared.lock().unwrap().is_following |= matches!(request, ClientRequest::Query(Query::Follow { .. }));
            let (answer, reads) = (engine.request(request), shared.clone());
            tokio::spawn(async move {
                let answer = answer.await;
                if let Ok(Answer::Events(events) | Answer::EventsByNumber(events)) = &answer {
                    let runs = events.iter().filter_map(|event| event.run);
                    reads.lock().unwrap().runs.extend(runs.map(|run| run.to_string()));
                }
                let _ = responder.send(answer);
            });
        }
    });
    (client, reads)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_listener_opens_without_reading_runs_and_a_link_reads_only_its_own() {
    let (project, _running, _sink, path) = two_open_runs();
    let (folder, secrets) = (StateFolder::open(&project.state).unwrap(), Secrets::default());
    let (client, reads) = counting(dial(&folder, "tester", false).await.unwrap());
    let cluster = Cluster::load(&project.dir.join("flightdeck.yaml"), &secrets).unwrap();
    let (_reloads, cluster) = tokio::sync::watch::channel(Arc::new(cluster));
    let options = ListenOptions { address: "127.0.0.1:0".parse().unwrap(), no_auth: true, plain_http: false };
    let engine = EngineAccess { client, cluster, secrets, folder };
    let listener = HttpListener::bind(&options, engine, Default::default()).await.unwrap();
    wait_until("the A2A routes to follow the engine", || reads.lock().unwrap().is_following);
    assert_eq!(reads.lock().unwrap().runs.len(), 0);

    let page = http().get(format!("{}{path}", listener.url)).send().await.unwrap().text().await.unwrap();
    assert!(page.contains("test__append"), "{page}");
    let own_events = project.column("events", "run").into_iter().filter(|run| run == "t2");
    assert_eq!(reads.lock().unwrap().runs, own_events.collect::<Vec<_>>());
}

#[test]
fn an_outage_still_counts_the_tasks_that_it_holds_in_other_runs() {
    let project = Project::with_model(TEAM, |_| http_error(402, "Insufficient Balance"));
    project.exits(3, &["run", "one"]).says("holds 1 task");
    project.exits(3, &["run", "two"]).says("holds 2 tasks");
    assert_eq!(project.ok(&["inbox", "--run", "t2", "--json"]).json()[0]["held_tasks"], json!(["t1", "t2"]));
    assert_eq!(project.column("runs", "state"), ["input-required"; 2]);
}
