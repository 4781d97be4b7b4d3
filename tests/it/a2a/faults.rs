//! Remote agents that misbehave.

use serde_json::{Value, json};

use super::{
    remote::{await_event, with_partner},
    stand_in::*,
};
use crate::support::*;

const RUN: [&str; 7] = ["run", "work", "--agent", "partner", "--on-ask", "allow", "--json"];
const STREAM: &str = "SendStreamingMessage";

fn task(state: &str, parts: Value) -> Value {
    json!({"id": "far-1", "contextId": "c", "status": {"state": state}, "artifacts": [{"artifactId": "a", "parts": parts}]})
}

fn working() -> Value {
    task("TASK_STATE_WORKING", json!([{"text": "par"}]))
}

fn completed() -> Value {
    task("TASK_STATE_COMPLETED", json!([{"text": "par"}, {"text": "ts"}]))
}

#[test]
fn a_card_that_says_1_0_over_a_server_that_knows_only_message_send_still_works() {
    let agent = StandIn::agent(|method, _| match method {
        "message/send" => {
            Reply::Result(json!({"kind": "message", "role": "agent", "parts": [{"kind": "text", "text": "old"}]}))
        }
        _ => Reply::Error(-32601),
    });
    assert_eq!(with_partner(&agent.url, "").ok(&RUN).json()["result"], "old");
    assert_eq!(agent.calls("message/send")[0]["message"]["parts"], json!([{"text": "work", "kind": "text"}]));
}

#[test]
fn a_stream_that_is_cut_is_followed_by_polling() {
    let agent = StandIn::agent(|method, earlier| match (method, earlier) {
        (STREAM, _) => Reply::Stream(vec![json!({"task": working()})]),
        ("GetTask", 0) => Reply::Status(502),
        ("GetTask", 1 | 2) => Reply::Result(working()),
        ("GetTask", _) => Reply::Result(completed()),
        _ => Reply::Error(-32004),
    });
    assert_eq!(with_partner(&agent.url, "").ok(&RUN).json()["result"], "parts");
    assert_eq!(agent.calls(STREAM).len(), 1);
}

#[test]
fn a_stream_that_is_cut_is_never_a_success() {
    let agent = StandIn::agent(|method, earlier| match (method, earlier) {
        (STREAM, _) => Reply::Stream(vec![json!({"task": working()})]),
        (_, 0) => Reply::Status(502),
        _ => Reply::Error(-32001),
    });
    let project = with_partner(&agent.url, "reconnect_seconds: 0");
    project.exits(3, &RUN);
    assert_eq!(project.column("inbox", "kind"), ["unknown-outcome"]);
    project.ok(&["approve", "c1"]);
    project.exits(1, &["resume"]).says("cannot be followed to its end");
    assert_eq!(agent.calls(STREAM).len(), 1);
}

#[test]
fn a_message_is_sent_again_by_itself_only_if_it_cannot_have_arrived() {
    let agent = StandIn::agent(|_, earlier| match earlier {
        0 => Reply::Status(503),
        1 => Reply::Status(502),
        _ => Reply::Stream(vec![json!({"task": completed()})]),
    });
    let project = with_partner(&agent.url, "");
    project.exits(3, &RUN);
    assert_eq!((project.column("inbox", "kind"), agent.calls(STREAM).len()), (vec!["unknown-outcome".into()], 2));
    project.ok(&["approve", "c1"]);
    project.ok(&["resume"]);
    let sent = agent.calls(STREAM);
    assert!(sent.len() == 3 && sent.iter().all(|each| *each == sent[0]), "{sent:?}");
}

#[test]
fn a_crash_before_the_remote_has_named_its_task_is_an_unknown_outcome() {
    let agent = StandIn::agent(|_, _| Reply::Never);
    let project = with_partner(&agent.url, "");
    let running = project.spawn(&RUN);
    wait_until("the message", || !agent.calls(STREAM).is_empty());
    running.kill();
    project.exits(3, &["resume", "--on-ask", "allow"]);
    assert_eq!((project.column("inbox", "kind"), agent.calls(STREAM).len()), (vec!["unknown-outcome".into()], 1));
}

#[test]
fn an_answer_whose_reply_is_lost_is_not_sent_again_if_the_task_took_it() {
    let asking = || task("TASK_STATE_INPUT_REQUIRED", json!([]));
    let agent = StandIn::agent(move |method, earlier| match (method, earlier) {
        (STREAM, 0) => Reply::Stream(vec![json!({"task": asking()})]),
        ("GetTask", 0) => Reply::Result(asking()),
        ("GetTask", 1) => Reply::Result(working()),
        ("GetTask", _) => Reply::Result(completed()),
        _ => Reply::Status(502),
    });
    let project = with_partner(&agent.url, "");
    project.exits(3, &RUN);
    project.ok(&["answer", "c2", "blue"]);
    project.ok(&["resume"]);
    assert_eq!((&project.task("t1")["result"], agent.calls(STREAM).len()), (&json!("parts"), 2));
}

#[test]
fn a_cancel_that_fails_is_noticed() {
    let agent = StandIn::agent(|method, _| match method {
        STREAM => Reply::Stream(vec![json!({"task": working()})]),
        "GetTask" => Reply::Result(working()),
        _ => Reply::Error(-32002),
    });
    let project = with_partner(&agent.url, "");
    let running = project.spawn(&RUN);
    wait_until("the message", || !agent.calls(STREAM).is_empty());
    await_event(&project, "remote-accepted");
    project.ok(&["cancel", "t1"]);
    running.exits(1);
    project.ok(&["events", "--json"]).says("far-1 could not be canceled");
}

#[test]
fn credentials_stay_with_their_origin_and_files_with_public_addresses() {
    let files = StandIn::start(|_, _| Reply::Body(json!("content")));
    let parts = json!([{"url": format!("{}/file", files.url), "filename": "f.json"}]);
    let endpoint = StandIn::start(move |_, _| Reply::Stream(vec![json!({"task": task("completed", parts.clone())})]));
    let elsewhere = card(&endpoint.url);
    let home = StandIn::start(move |_, _| Reply::Body(elsewhere.clone()));

    with_partner(&home.url, "").ok(&RUN).says("f.json was not fetched").says("private address");
    assert!(files.heard().is_empty());
    with_partner(&home.url, "allow_private: true").ok(&RUN).says("artifact a1");
    let has_key = |server: &StandIn| server.heard().iter().any(|heard| heard.headers.contains_key("authorization"));
    assert_eq!([&home, &endpoint, &files].map(has_key), [true, false, false]);
}

#[test]
fn a_task_that_cannot_be_looked_at_is_waited_for_or_unknown_and_is_neither_failed_nor_canceled() {
    let faults: [(fn() -> Reply, i32); 4] = [
        (|| Reply::Error(-32603), 0),
        (|| Reply::Error(-32001), 3),
        (|| Reply::Status(404), 3),
        (|| Reply::Status(401), 3),
    ];
    for (fault, code) in faults {
        let agent = StandIn::agent(move |method, earlier| match (method, earlier) {
            (STREAM, _) => Reply::Stream(vec![json!({"task": working()})]),
            ("GetTask", 1..) => Reply::Result(completed()),
            _ => fault(),
        });
        let project = with_partner(&agent.url, "");
        project.exits(code, &RUN);
        if code == 3 {
            project.ok(&["approve", "c1"]);
            project.ok(&["resume"]);
        }
        assert_eq!(project.task("t1")["result"], "parts");
        assert_eq!([STREAM, "CancelTask"].map(|method| agent.calls(method).len()), [1, 0]);
    }
}

#[test]
fn a_503_from_a_proxy_that_had_passed_the_message_on_is_an_unknown_outcome() {
    let cut_off = "upstream connect error or disconnect/reset before headers. reset reason: connection termination";
    for (body, seconds) in [(cut_off, 0), ("Application error", 6)] {
        let agent = StandIn::agent(move |_, _| Reply::Text(503, body.into(), seconds));
        with_partner(&agent.url, "").exits(3, &RUN).says("unknown-outcome");
        assert_eq!(agent.calls(STREAM).len(), 1);
    }
}

#[test]
fn a_card_and_a_reply_may_begin_with_a_byte_order_mark() {
    let agent = StandIn::start(|heard, _| {
        let body = if heard.path == "/rpc" { json!({"result": {"task": completed()}}) } else { card("/rpc") };
        Reply::Text(200, format!("\u{feff}{body}"), 0)
    });
    assert_eq!(with_partner(&agent.url, "").ok(&RUN).json()["result"], "parts");
}

#[test]
fn a_credential_that_comes_back_as_a_context_id_stays_out_of_the_journal() {
    let mut task = completed();
    task["contextId"] = crate::serve::TOKEN.into();
    let agent = StandIn::agent(move |_, _| Reply::Stream(vec![json!({"task": task})]));
    let project = with_partner(&agent.url, "");
    project.ok(&RUN);
    assert!(!project.ok(&["events", "--json"]).says("remote-accepted").stdout.contains(crate::serve::TOKEN));
}
