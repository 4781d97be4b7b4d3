//! A message that is sent again, a task that retention has dropped, and a caller that is revoked. The model is scripted.

use serde_json::{Value, json};

use super::{
    caller::*,
    serving::{CLUSTER, held},
    stand_in::*,
};
use crate::{
    serve::{TOKEN, project, serve},
    support::*,
};

fn ask() -> Value {
    call("ask", json!({"question": "Which?"}))
}

fn answer(caller: &Caller, task: &Value) {
    assert_eq!(state(&caller.send(with(message("answer", "This."), "taskId", task["id"].clone()))), "COMPLETED");
}

#[test]
fn a_message_starts_a_new_task_only_after_its_caller_has_answered_or_canceled_the_first() {
    let project = project(CLUSTER);
    let (server, url) = serve(&project, &[]);
    let (caller, request) = (Caller::new(&url), message("1", &script([ask(), json!("done")])));
    let first = caller.send(request.clone());
    assert_eq!(caller.send(request.clone())["id"], first["id"]);
    answer(&caller, &first);
    let second = caller.send(request.clone());
    assert_eq!((run_of(&second), state(&second)), ("t2", "INPUT_REQUIRED"));
    // A retry of the answer is still a retry.
    answer(&caller, &first);
    caller.rpc("CancelTask", json!({"id": second["id"]}));
    assert_eq!(run_of(&caller.send(request.clone())), "t3");

    // The caller may never have heard of a task that the operator ended.
    project.ok(&["cancel", "t3"]);
    server.kill();
    let (_server, url) = serve(&project, &[]);
    let again = Caller::new(&url).send(request);
    assert_eq!((run_of(&again), state(&again)), ("t3", "CANCELED"));
}

#[test]
fn a_message_whose_run_wrote_never_starts_another() {
    let project = project(&format!("{CLUSTER}policy: [{{ tool: '*', action: allow }}]"));
    let (_server, url) = serve(&project, &[]);
    let (caller, request) = (Caller::new(&url), message("1", &script([project.append("a"), ask(), json!("done")])));
    let first = caller.send(request.clone());
    answer(&caller, &first);
    assert_eq!(caller.send(request)["id"], first["id"]);
    assert_eq!(project.lines(), ["a"]);
}

#[test]
fn a_task_that_retention_has_dropped_is_not_found() {
    let project = project(&format!("{CLUSTER}retention: {{ max_size_mb: 1, min_age_seconds: 0 }}"));
    let (_server, url) = serve(&project, &[]);
    let caller = Caller::new(&url);
    let first = caller.send(message("1", &script([json!("answer ".repeat(1000))])));
    caller.send(with(message("2", ""), "parts", json!([{"text": "Read it."}, {"raw": "YWJj".repeat(400_000)}])));
    wait_until("the first run to go", || project.column("runs", "id") == ["t2"]);
    assert_eq!(caller.get(first["id"].as_str().unwrap())["code"], -32001);
}

#[test]
fn a_revoked_callers_webhook_is_deleted() {
    let cluster = |tokens| format!("{CLUSTER}serve: {{ a2a: {{ allow_private: true }}, tokens: {{ {tokens} }} }}");
    let (granted, other) = ("guest: { token_env: GUEST }", "another-token-0123456789");
    for (tokens, token) in [("", TOKEN), ("guest: { token_env: GUEST, agents: [] }", TOKEN), (granted, other)] {
        let (project, hook) = (Project::new(&cluster(granted)), StandIn::start(|_, _| Reply::Status(200)));
        project.write(".env", &format!("GUEST={TOKEN}"));
        let (_server, url) = serve(&project, &[]);
        let configuration = json!({"returnImmediately": true, "taskPushNotificationConfig": {"url": hook.url}});
        let request = message("1", &script([held(&project, "confidential")]));
        Caller::new(&url).rpc("SendMessage", json!({"message": request, "configuration": configuration}));
        assert!(project.state.join("webhooks/t1").exists());

        project.configure(&cluster(tokens));
        project.write(".env", &format!("GUEST={token}"));
        project.ok(&["reload"]);
        wait_until("the webhook to go", || !project.state.join("webhooks/t1").exists());
        project.write("go", "");
        project.await_task("t1", "state", "completed");
        assert!(hook.heard().iter().all(|heard| !heard.body.to_string().contains("artifact")), "{tokens}");
    }
}
