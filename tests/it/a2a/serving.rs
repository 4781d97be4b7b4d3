//! The cluster as an A2A agent.

use serde_json::{Value, json};

use super::caller::*;
use crate::{
    serve::{project, serve},
    support::*,
};

pub const CLUSTER: &str = "
mcp_servers:
  test: { command: $SERVER }
agents:
  lead: { description: Does the work., mcp_servers: [test], subagents: [reader] }
  reader: { description: Looks }
";

pub fn question(text: &str) -> Value {
    call("ask", json!({"question": text}))
}

/// A reply that waits for the file `go`.
pub fn held(project: &Project, text: &str) -> Value {
    json!({"text": text, "after": project.path("go")})
}

#[test]
fn a_card_shows_the_public_url_and_whether_the_agent_may_write() {
    let project =
        project(&format!("{CLUSTER}serve: {{ public_url: 'https://proxy.test/ai/', agents: [lead, reader] }}"));
    let (_server, base) = serve(&project, &[]);
    let mut stranger = Caller::new(&base);
    stranger.token.clear();
    let card =
        |path: &str| serde_json::from_str::<Value>(&stranger.raw("GET", &format!("{base}{path}"), None).1).unwrap();
    let lead = card("/.well-known/agent-card.json");
    assert_eq!(lead["supportedInterfaces"][0]["url"], "https://proxy.test/ai/agents/lead");
    assert_eq!(
        (&lead["url"], &lead["skills"][0]["tags"]),
        (&json!("https://proxy.test/ai/agents/lead"), &json!(["may-write"]))
    );
    assert_eq!(lead["description"], "Does the work. It may write to real systems, as its operator permits.");
    assert_eq!(card("/agents/reader/.well-known/agent.json")["description"], "Looks. It only reads.");
    assert_eq!(stranger.rest("GET", "/tasks", None).0, 401);
}

#[test]
fn only_the_entry_agent_is_exposed_by_default() {
    let project = project(CLUSTER);
    let (_server, base) = serve(&project, &[]);
    let reader = with_url(&base, "reader");
    assert_eq!(reader.rest("GET", "/.well-known/agent-card.json", None).0, 404);
    assert_eq!(reader.rest("POST", "/message:send", Some(json!({"message": message("m", "hi")}))).0, 404);
    assert!(project.list("tasks").is_empty());
}

fn with_url(base: &str, agent: &str) -> Caller {
    let mut caller = Caller::new(base);
    caller.url = format!("{base}/agents/{agent}");
    caller
}

#[test]
fn each_binding_and_version_takes_parts_and_gives_large_artifacts_by_url() {
    let project = project(CLUSTER);
    let (_server, base) = serve(&project, &[]);
    let mut caller = Caller::new(&base);
    let report = "# Report\n".repeat(8000);
    let steps = script([
        call("publish_artifact", json!({"name": "report.md", "content": report})),
        call("read_artifact", json!({"id": "notes.txt"})),
    ]);
    let parts = json!([{"text": steps}, {"data": {"n": 1}}, {"raw": "aGVsbG8=", "filename": "notes.txt"}]);
    let current = |id| with(message(id, ""), "parts", parts.clone());
    let over_rest = caller.rest("POST", "/message:send", Some(json!({"message": current("rest")}))).1["task"].take();
    for task in [caller.send(current("rpc")), over_rest] {
        assert_eq!((state(&task), &task["artifacts"][1]["parts"]), ("COMPLETED", &json!([{"text": "hello"}])));
        assert_eq!(
            caller.raw("GET", task["artifacts"][0]["parts"][0]["url"].as_str().unwrap(), None),
            (200, report.clone())
        );
    }
    assert!(project.model.last_asked_by("lead").messages("user")[0].contains(r#"{"n":1}"#));

    let parts =
        json!([{"kind": "text", "text": steps}, {"kind": "file", "file": {"bytes": "aGk=", "name": "notes.txt"}}]);
    let task = caller.rpc("message/send", json!({"message": {"messageId": "old", "role": "user", "parts": parts}}));
    assert_eq!((&task["kind"], state(&task), said(&task)), (&json!("task"), "completed", "hi"));
    caller.token.clear();
    assert_eq!(caller.raw("GET", task["artifacts"][0]["parts"][0]["file"]["uri"].as_str().unwrap(), None).0, 401);
}

#[test]
fn a_stream_carries_every_update_in_order() {
    let project = project(CLUSTER);
    let (_server, base) = serve(&project, &[]);
    let publish = (0..300).map(|index| call("publish_artifact", json!({"name": index.to_string(), "content": "x"})));
    let work = message("m", &script([publish.collect(), json!("all")]));
    let events: Vec<Value> = Caller::new(&base).stream("SendStreamingMessage", json!({"message": work})).collect();
    let names: Vec<_> =
        events.iter().filter_map(|event| event["artifactUpdate"]["artifact"]["name"].as_str()).collect();
    assert_eq!(names, Vec::from_iter((0..300).map(|index| index.to_string()).chain(["result".into()])));
    assert_eq!((state(&events[0]["task"]), state(&events.last().unwrap()["statusUpdate"])), ("SUBMITTED", "COMPLETED"));
}

#[test]
fn a_task_outlives_its_connection_and_a_crash_and_its_message_is_taken_once() {
    let project = project(CLUSTER);
    let (server, base) = serve(&project, &[]);
    let work = message("m", &script([held(&project, "late")]));
    let first = Caller::new(&base).stream("SendStreamingMessage", json!({"message": work})).next().unwrap();
    assert_eq!(first["task"]["id"], Caller::new(&base).start(work.clone())["id"]);
    server.kill();

    let (_server, base) = serve(&project, &[]);
    let caller = Caller::new(&base);
    let mut events = caller.stream("SubscribeToTask", json!({"id": caller.id_of("t1")}));
    assert_eq!(events.next().unwrap()["task"]["contextId"], first["task"]["contextId"]);
    project.write("go", "");
    assert!(events.any(|event| event["artifactUpdate"]["artifact"]["parts"][0]["text"] == "late"));
    assert_eq!(said(&caller.send(work)), "late");
    assert_eq!(project.column("tasks", "id"), ["t1"]);
}

#[test]
fn a_caller_answers_its_question_and_a_later_task_knows_the_context() {
    let project = project(CLUSTER);
    let (_server, base) = serve(&project, &[]);
    let caller = Caller::new(&base);
    let asked = caller.send(message("m1", &script([question("Which?"), question("Sure?")])));
    assert_eq!((state(&asked), said(&asked)), ("INPUT_REQUIRED", "Which?"));
    let answer = |id, text| with(message(id, text), "taskId", caller.id_of("t1"));
    let again = caller.stream("SendStreamingMessage", json!({"message": answer("m2", "blue")})).last().unwrap();
    assert_eq!(said(&again["statusUpdate"]), "Sure?");
    assert_eq!(said(&caller.send(answer("m2", "blue"))), "Sure?");
    let done = caller.send(answer("m3", "quite"));
    assert_eq!((state(&done), said(&done), done["history"].as_array().unwrap().len()), ("COMPLETED", "quite", 5));
    assert_eq!(caller.send(answer("m4", "more"))["code"], -32004);

    caller.send(with(message("m5", "And then?"), "contextId", done["contextId"].clone()));
    let prompt = project.model.last_asked_by("lead").messages("user").remove(0);
    assert!(prompt.starts_with("And then?") && prompt.ends_with("You: Sure?\nCaller: quite\nYou: quite"), "{prompt}");
}

#[test]
fn a_caller_cannot_approve_and_sees_nothing_of_anothers() {
    let mut project = project(&format!("{CLUSTER}serve: {{ tokens: {{ bob: {{ token_env: BOB }} }} }}"));
    project.env.push(("BOB".into(), "bobs-token-0123456789".into()));
    let (_server, base) = serve(&project, &[]);
    let (caller, mut bob) = (Caller::new(&base), Caller::new(&base));
    bob.token = "bobs-token-0123456789".into();
    let for_operator = call("ask", json!({"question": "May I?", "to": "operator"}));
    let task = caller.start(message("m", &script([json!([project.append("x"), for_operator]), json!("written")])));
    project.await_inbox(2);
    let waiting = caller.start(with(message("yes", "approve c1"), "taskId", caller.id_of("t1")));
    assert_eq!(
        (state(&waiting), said(&waiting), project.list("inbox").len()),
        ("WORKING", "Waiting for the operator.", 2)
    );

    for method in ["GetTask", "CancelTask", "SubscribeToTask", "ListTaskPushNotificationConfigs"] {
        assert_eq!(bob.rpc(method, json!({"id": task["id"], "taskId": task["id"]}))["code"], -32001, "{method}");
    }
    assert_eq!(bob.send(with(message("b", "hi"), "taskId", caller.id_of("t1")))["code"], -32001);
    assert_eq!(bob.rpc("ListTasks", json!({}))["totalSize"], 0);
    project.ok(&["approve", "c1"]);
    project.ok(&["answer", "c2", "yes"]);
    wait_until("the result", || said(&caller.get(&caller.id_of("t1"))) == "written");
    assert_eq!(run_of(&bob.send(with(message("m", "mine"), "contextId", task["contextId"].clone()))), "t2");
    assert_eq!(project.model.last_asked_by("lead").messages("user"), ["mine"]);
}

#[test]
fn tasks_are_listed_by_page_state_and_context_and_can_be_canceled() {
    let project = project(&format!("{CLUSTER}serve: {{ limits: {{ max_queue: 1 }} }}"));
    let (_server, base) = serve(&project, &[]);
    let caller = Caller::new(&base);
    for id in ["a", "b", "c"] {
        caller.send(with(message(id, "hi"), "contextId", if id == "b" { "other" } else { "one" }));
    }
    caller.send(message("d", &script([question("Which?")])));
    assert_eq!(caller.rest("POST", "/message:send", Some(json!({"message": message("e", "hi")}))).0, 429);
    let list = |query: &str| {
        let page = caller.rest("GET", &format!("/tasks?{query}"), None).1;
        let ids = page["tasks"].as_array().unwrap().iter().map(run_of);
        (
            Vec::from_iter(ids).join(" "),
            page["totalSize"].as_u64().unwrap(),
            page["nextPageToken"].as_str().unwrap().to_owned(),
        )
    };
    let (ids, total, token) = list("pageSize=2");
    assert_eq!((&*ids, total), ("t4 t3", 4));
    assert_eq!(list(&format!("pageSize=2&pageToken={token}")), ("t2 t1".into(), 4, String::new()));
    assert_eq!((list("contextId=one").0, list("status=TASK_STATE_INPUT_REQUIRED").0), ("t3 t1".into(), "t4".into()));

    assert_eq!(state(&caller.rest("POST", &format!("/tasks/{}:cancel", caller.id_of("t4")), None).1), "CANCELED");
    assert_eq!(caller.rpc("CancelTask", json!({"id": caller.id_of("t1")}))["code"], -32002);
    assert_eq!(list("status=TASK_STATE_CANCELED").0, "t4");
}

#[test]
fn a_caller_follows_a_reassigned_task_and_keeps_the_answer_that_it_got() {
    let project = Project::with_model(CLUSTER, |asked| match &*asked.agent() {
        "lead" => question("Which?"),
        other => other.into(),
    });
    let (_server, base) = serve(&project, &["--no-auth"]);
    let caller = Caller::new(&base);
    caller.send(message("m", "hi"));
    let mut events = caller.stream("SubscribeToTask", json!({"id": caller.id_of("t1")}));
    project.ok(&["reassign", "t1", "reader"]);
    assert!(events.any(|event| event["artifactUpdate"]["artifact"]["parts"][0]["text"] == "reader"));
    project.ok(&["fork", "t2", "--agent", "lead"]);
    project.await_inbox(1);
    assert_eq!(said(&caller.get(&caller.id_of("t1"))), "reader");
    assert_eq!(caller.rpc("ListTasks", json!({"status": "TASK_STATE_COMPLETED"}))["totalSize"], 1);
}

#[test]
fn bad_requests_get_the_error_that_names_their_fault_and_start_nothing() {
    let project = project(CLUSTER);
    let (_server, base) = serve(&project, &[]);
    let caller = Caller::new(&base);
    let good = || message("m", "hi");
    for (bad, fault) in [
        (with(good(), "messageId", ""), "messageId"),
        (with(good(), "role", "ROLE_AGENT"), "role"),
        (with(good(), "parts", json!([])), "empty"),
        (with(good(), "parts", json!([{}])), "one of"),
        (with(good(), "contextId", "c".repeat(300)), "256 bytes"),
        (with(good(), "parts", json!([{"url": format!("{base}/.well-known/agent.json")}])), "private address"),
    ] {
        let error = caller.send(bad);
        assert!(error["code"] == -32602 && error["message"].as_str().unwrap().contains(fault), "{error}");
    }
    assert_eq!(caller.rpc("Nothing", json!({}))["code"], -32601);
    assert!(caller.raw("POST", &caller.url, Some("{".into())).1.contains("-32700"));
    assert_eq!(
        caller.rest("GET", "/tasks?A2A-Version=2.0", None).1["error"]["details"][0]["reason"],
        "VERSION_NOT_SUPPORTED"
    );
    assert!(project.list("tasks").is_empty());
}

#[test]
fn the_settings_under_serve_a2a_take_effect() {
    let settings = "serve: { a2a: { deduplicate: false, direct_replies: true, show_sender: true, allow_private: true, legacy: false } }";
    let project = project(&format!("{CLUSTER}{settings}"));
    let (_server, base) = serve(&project, &[]);
    let caller = Caller::new(&base);
    assert_eq!(caller.send(message("m", "hi"))["message"]["parts"], json!([{"text": "done"}]));
    assert_eq!(project.model.last_asked_by("lead").messages("user"), ["hi\n\n[From caller, in the A2A message \"m\"]"]);
    assert_eq!(caller.rpc("tasks/get", json!({"id":"t1"}))["code"], -32009);
    assert!(!caller.rest("GET", "/.well-known/agent.json", None).1.to_string().contains("0.3"));
    let file = json!({"url": format!("{base}/.well-known/agent.json"), "filename": "card.json"});
    let parts = json!([{"text": script([call("read_artifact", json!({"id": "card.json"}))])}, file]);
    let task = caller.send(with(message("m", ""), "parts", parts));
    assert!(run_of(&task) == "t2" && said(&task).contains("supportedInterfaces"), "{task}");
}

#[test]
fn a_repeated_message_gets_its_task_even_when_the_queue_is_full() {
    let project = project(&format!("{CLUSTER}serve: {{ limits: {{ max_queue: 1 }} }}"));
    let (_running, url) = serve(&project, &[]);
    let (caller, prompt) = (Caller::new(&url), script([question("Which?")]));
    assert_eq!(run_of(&caller.send(message("1", &prompt))), "t1");
    assert_eq!(run_of(&caller.send(message("1", &prompt))), "t1");
    assert_eq!(caller.send(message("2", &prompt))["code"], -32000);
}

#[test]
fn a_caller_is_not_told_where_the_model_is_or_what_its_provider_said() {
    for cluster in [CLUSTER, "agents: { lead: { flow: flow.yaml, subagents: [reader] }, reader: {} }"] {
        let project = project(cluster);
        project.write("flow.yaml", "nodes: { read: { agent: reader, description: '{{ input }}' } }");
        let (_running, url) = serve(&project, &[]);
        let task = Caller::new(&url).send(message("1", &script([http_error(400, "over quota")])));
        assert_eq!(state(&task), "FAILED");
        assert!(said(&task).contains("operator") && !task["status"].to_string().contains("quota"), "{task}");
        assert!(project.task("t1")["error"].as_str().unwrap().contains("quota"));
    }
}

#[test]
fn a_caller_who_cancels_during_a_write_and_sends_again_does_not_repeat_it() {
    let project = project(&format!("{CLUSTER}policy: [{{ tool: '*', action: allow }}]"));
    let (_running, url) = serve(&project, &[]);
    let write = json!({"path": project.path("log"), "line": "a", "until": project.path("never")});
    let (caller, prompt) = (Caller::new(&url), script([call("test__append_and_wait", write)]));
    caller.start(message("1", &prompt));
    wait_until("the write", || project.lines() == ["a"]);
    caller.rpc("CancelTask", json!({"id": caller.id_of("t1")}));
    caller.start(message("2", &prompt));
    project.await_inbox(2);
    assert_eq!(project.lines(), ["a"]);
}
