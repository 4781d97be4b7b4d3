//! Consoles on an engine that is elsewhere, and engines that outlast their console. A scripted model drives the agents.

use flightdeck::{
    client::Client,
    client::Follower,
    protocol::{Command, EventScope, InboxDecision, QueryClient, Seq},
    serve::control::{AttachOptions, AttachTarget},
};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::*;
use crate::console::pty::Pty;

const VIEWER: &str = "viewers-token-0123456789";
const ALLOWED: &str = "policy: [{ tool: test__append_and_wait, action: allow }]\n";

fn open(project: &Project, args: &[&str]) -> Pty {
    let mut console = Pty::spawn(&project.command(args), (100, 30));
    console.sees("? help");
    console
}

fn park(project: &Project, line: &str) {
    project.exits(3, &["run", "--agent", "worker", &script([project.append(line)])]);
}

/// A write that lasts until the file `go` is there, and then one that asks.
fn slow_work(project: &Project) -> String {
    let held: Value = json!({"path": project.path("log"), "line": "slow", "until": project.path("go")});
    script([delegate("worker", [call("test__append_and_wait", held), project.append("last")])])
}

fn start(console: &mut Pty, prompt: &str) {
    console.press("n").sees("New task").press(&format!("\x1b[200~{prompt}\x1b[201~\r"));
}

async fn client(url: &str, token: &str, actor: &str) -> std::io::Result<Client> {
    let destination = AttachTarget::Url { url: url.parse().unwrap(), token: token.into() };
    AttachOptions { target: destination, actor: actor.into(), read_only: false }.open().await
}

#[test]
fn several_consoles_share_an_engine_and_a_read_only_one_changes_nothing() {
    let project = project(TEAM);
    project.exits(1, &["attach"]).says("no engine is running");
    project.exits(2, &["attach", "http://agents.example.com"]).says("unencrypted");
    park(&project, "a");
    let (_running, url) = serve(&project, &[]);
    let mut watcher = open(&project, &["attach", "--read-only"]);
    let mut remote = open(&project, &["attach", &url]);
    watcher.sees("read-only").press("a").sees("y approve").press("y").sees("This console is read-only");
    assert_eq!(project.list("inbox").len(), 1);
    remote.sees("attached").press("a").sees("y approve").press("y").sees("t1 completed");
    assert_eq!(watcher.sees("t1 completed").press("q").finish(), 0);

    park(&project, "b");
    assert_eq!(remote.sees("1 needs you").press("q").finish(), 0);
    assert_eq!((project.lines(), project.list("inbox").len()), (vec!["a".into()], 1));
}

#[tokio::test]
async fn only_an_operators_token_gives_commands_and_the_second_answer_is_told_who_won() {
    let mut project = project(&format!("{TEAM}serve: {{ read_only_token_env: VIEWER }}"));
    project.env.push(("VIEWER".into(), VIEWER.into()));
    project.exits(3, &["run", "--agent", "worker", &script([project.append("a"), project.append("b")])]);
    let (_running, url) = serve(&project, &["--no-auth"]);
    for (token, refusal) in [(TOKEN, "permits no operator commands"), ("wrong", "needs the engine's operator token")] {
        assert!(client(&url, token, "eve").await.err().unwrap().to_string().contains(refusal));
    }
    let viewer = client(&url, VIEWER, "viewer").await.unwrap();
    let (_, _, events) = Follower::start_at(viewer.clone(), Seq::MAX).await.unwrap();
    let asked =
        events.iter().find(|event| matches!(event.kind, flightdeck::protocol::EventKind::InboxItemRaised { .. }));
    let (item, decision) = ("c1".parse().unwrap(), InboxDecision::Approve { arguments: None });
    let approve = Command::Resolve { item, raised: asked.unwrap().seq, decision, by_person: true };
    assert_eq!(viewer.submit(approve.clone()).await.unwrap_err().to_string(), "This console is read-only.");

    let (one, two) = (client(&url, OPERATOR, "one").await.unwrap(), client(&url, OPERATOR, "two").await.unwrap());
    let (winner, told) = match tokio::join!(one.submit(approve.clone()), two.submit(approve)) {
        (Ok(_), Err(told)) => ("one", told),
        (Err(told), Ok(_)) => ("two", told),
        both => panic!("{both:?}"),
    };
    assert_eq!(told.to_string(), format!("c1 was already settled by {winner}"));
    one.wait_idle(None).await.unwrap();
    assert_eq!(project.lines(), ["a"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_client_follows_across_a_crash_without_a_gap_and_never_sends_a_command_late() {
    let project = project(TEAM);
    let (running, url) = serve(&project, &[]);
    let client = client(&url, OPERATOR, "one").await.unwrap();
    let (mut follower, overview, _) = Follower::start_at(client.clone(), Seq::MAX).await.unwrap();
    let mut console = open(&project, &["attach"]);
    running.kill();
    client.connection().wait_for(|connection| connection.lost.is_some()).await.unwrap();
    assert!(client.submit(Command::Pause { task: None }).await.unwrap_err().to_string().contains("nothing was sent"));
    console.sees("Reconnecting");
    park(&project, "a");

    let mut again = project.spawn(&["serve", "--listen", url.trim_start_matches("http://")]);
    assert_eq!(again.url(), url);
    let all = client.events(EventScope::All, client.overview().await.unwrap().seq).await.unwrap();
    let missed: Vec<_> = all.into_iter().filter(|event| event.seq > overview.seq).collect();
    let mut heard = Vec::new();
    while heard.len() < missed.len() {
        heard.extend(follower.next().await.unwrap().events);
    }
    assert_eq!(heard, missed);
    console.until("the line", |screen| screen.contains("1 needs you") && !screen.contains("Reconnecting"));
    console.press("a").sees("y approve").press("y").sees("t1 completed");

    again.kill();
    std::fs::remove_dir_all(&project.state).unwrap();
    let _other = project.spawn(&["serve", "--listen", url.trim_start_matches("http://")]);
    while follower.next().await.is_ok() {}
    assert_eq!(client.overview().await, Err(flightdeck::protocol::EngineError::Stopped));
}

#[test]
fn quitting_to_the_background_lets_a_slow_write_finish_and_the_work_go_on() {
    let project = project(&format!("{TEAM}{ALLOWED}"));
    let mut console = open(&project, &[]);
    start(&mut console, &slow_work(&project));
    wait_until("the write", || project.lines() == ["slow"]);
    console.sees("2 working").press("q").sees("carry on in the background").press("b").sees("Letting the writes");
    // Longer than a plain stop would wait.
    std::thread::sleep(std::time::Duration::from_millis(3500));
    project.write("go", "");
    let screen = console.sees(" attach").screen();
    let id = screen.split("in process ").nth(1).unwrap().split('.').next().unwrap().parse().unwrap();
    let engine = rustix::process::Pid::from_raw(id).unwrap();
    let engine = scopeguard::guard(engine, |engine| _ = rustix::process::kill_process(engine, Signal::TERM));
    assert_eq!(console.finish(), 0);

    let mut back = open(&project, &["attach"]);
    assert_eq!(
        back.sees("1 needs you").press("a").sees("y approve").press("y").sees("t1 completed").press("q").finish(),
        0
    );
    wait_until("the engine to end", || !project.state.join("control.json").exists());
    scopeguard::ScopeGuard::into_inner(engine);
    assert_eq!(
        (project.lines(), project.column("calls", "state")),
        (vec!["slow".into(), "last".into()], vec!["ok".to_owned(); 3])
    );
}

#[test]
fn with_the_setting_a_lost_terminal_interrupts_nothing() {
    let project = project(&format!("{TEAM}{ALLOWED}on_terminal_lost: background\n"));
    let mut console = open(&project, &[]);
    start(&mut console, &slow_work(&project));
    wait_until("the write", || project.lines() == ["slow"]);
    console.close();
    let mut back = open(&project, &["attach"]);
    project.write("go", "");
    assert_eq!(
        back.sees("1 needs you").press("a").sees("y approve").press("y").sees("t1 completed").press("q").finish(),
        0
    );
    assert_eq!((console.hang_up(), project.lines()), (0, vec!["slow".into(), "last".into()]));
}

#[tokio::test]
async fn a_large_artifact_arrives_whole_in_pieces_and_a_changed_one_is_refused() {
    let project = project(TEAM);
    project.ok(&["run", "--agent", "worker", &script([call("test__big", json!({"bytes": 9_000_000})), json!("done")])]);
    let (_running, url) = serve(&project, &[]);
    let client = client(&url, OPERATOR, "one").await.unwrap();
    let events = client.events(EventScope::All, client.overview().await.unwrap().seq).await.unwrap();
    let content = events.iter().find_map(|event| match &event.kind {
        flightdeck::protocol::EventKind::ArtifactPublished(artifact) => Some(artifact.content.clone()),
        _ => None,
    });
    let content = content.unwrap();
    assert!(client.text(&content).await.unwrap() == "x".repeat(9_000_000));
    let journal = rusqlite::Connection::open(project.state.join("journal.db")).unwrap();
    journal.execute("UPDATE blobs SET content = zeroblob(9000000) WHERE length(content) = 9000000", []).unwrap();
    assert!(client.text(&content).await.unwrap_err().to_string().contains("has changed"));
}

#[tokio::test]
async fn a_url_that_is_not_the_listeners_gets_a_hint() {
    let project = project(TEAM);
    let (_running, url) = serve(&project, &[]);
    project.exits(2, &["attach", url.trim_start_matches("http://")]).says("write it like http://");
    project.exits(1, &["attach", &format!("{url}/mcp")]).says("is this the address");
    client(&format!("{url}/attach"), OPERATOR, "one").await.unwrap();
}
