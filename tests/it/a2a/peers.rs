//! What Google's ADK and the JavaScript SDK need of us. `tests/interop` runs the real ones.

use serde_json::{Value, json};

use super::{caller::*, serving::CLUSTER, stand_in::*};
use crate::{
    serve::{project, serve},
    support::*,
};

#[test]
fn an_answer_arrives_once_and_a_small_file_arrives_inline() {
    let project = project(CLUSTER);
    let (_server, base) = serve(&project, &[]);
    let publish = call("publish_artifact", json!({"name": "a.txt", "content": "7 bytes"}));
    let work = message("m", &script([publish, json!("the answer")]));
    let caller = Caller::new(&base);
    let events: Vec<Value> = caller.stream("SendStreamingMessage", json!({"message": work})).skip(1).collect();
    assert_eq!(json!(events).to_string().matches("the answer").count(), 1, "{events:#?}");
    let task = caller.get(&caller.id_of("t1"));
    assert_eq!(
        (&task["artifacts"][0]["parts"][0]["raw"], task["status"].get("message")),
        (&json!("NyBieXRlcw=="), None)
    );
}

#[test]
fn a_card_path_that_has_lost_its_agent_says_so() {
    let project = project(CLUSTER);
    let (_server, base) = serve(&project, &[]);
    let mut stranger = Caller::new(&base);
    stranger.token.clear();
    let (status, body) = stranger.raw("GET", &format!("{base}/agents/.well-known/agent-card.json"), None);
    assert!(status == 404 && body.contains("with a slash"), "{status} {body}");
}

#[test]
fn a_task_is_told_of_the_tasks_that_its_message_refers_to() {
    let project = project(CLUSTER);
    let (_server, base) = serve(&project, &[]);
    let caller = Caller::new(&base);
    let first = caller.send(message("m1", "Draw a boat."));
    caller.send(with(message("m2", "Make it red."), "referenceTaskIds", json!([first["id"], "t1"])));
    let prompt = project.model.last_asked_by("lead").messages("user").remove(0);
    assert!(prompt.contains("Caller: Draw a boat.\nYou: done"), "{prompt}");
    assert!(prompt.contains("\"t1\", which is not known here"), "{prompt}");
}

#[test]
fn an_adk_confirmation_goes_to_the_operator_and_thoughts_are_left_out() {
    for (answer, confirmed) in [("Yes", true), ("yes, but not today", false)] {
        let request = json!({
            "data": {"id": "adk-1", "name": "adk_request_confirmation", "args": {
                "originalFunctionCall": {"id": "f1", "name": "refund", "args": {"order": "A7"}},
                "toolConfirmation": {"hint": "Approve or reject.", "confirmed": false},
            }},
            "metadata": {"adk_type": "function_call", "adk_is_long_running": true},
        });
        let question = json!({"messageId": "q", "role": "ROLE_AGENT", "parts": [request]});
        let asks =
            json!({"id": "r", "contextId": "c", "status": {"state": "TASK_STATE_INPUT_REQUIRED", "message": question}});
        let parts = json!([{"text": "Let me think.", "metadata": {"adk_thought": true}}, {"text": "Settled."}]);
        let done = json!({"id": "r", "contextId": "c", "status": {"state": "TASK_STATE_COMPLETED"}, "artifacts": [{"artifactId": "a", "parts": parts}]});
        let agent = StandIn::agent(move |method, earlier| match (method, earlier) {
            ("GetTask", _) => Reply::Result(asks.clone()),
            (_, 0) => Reply::Stream(vec![json!({"task": asks})]),
            _ => Reply::Stream(vec![json!({"task": done})]),
        });
        let project = Project::new(&format!(
            "agents:\n  lead: {{ subagents: [far] }}\n  far: {{ a2a: {{ url: '{}', questions: parent }} }}",
            agent.url
        ));
        let asked = project.exits(3, &["run", &script([delegate("far", [])]), "--on-ask", "allow"]);
        asked.says("its tool \"refund\"");
        project.ok(&["answer", project.await_inbox(1)[0]["id"].as_str().unwrap(), answer]);
        project.ok(&["resume"]);
        assert_eq!(project.task("t2")["result"], "Settled.");
        let response = json!({"id": "adk-1", "name": "adk_request_confirmation", "response": {"confirmed": confirmed}});
        assert_eq!(
            agent.calls("SendStreamingMessage")[1]["message"]["parts"],
            json!([{"data": response, "metadata": {"adk_type": "function_response"}}])
        );
    }
}

#[test]
fn a_message_that_is_sent_again_after_its_task_has_ended_gets_its_notifications_again() {
    let project = project(&format!("{CLUSTER}serve: {{ a2a: {{ allow_private: true }} }}"));
    let (_server, base) = serve(&project, &[]);
    let (caller, hook) = (Caller::new(&base), StandIn::start(|_, _| Reply::Status(200)));
    let request =
        json!({"message": message("m", "hi"), "configuration": {"taskPushNotificationConfig": {"url": hook.url}}});
    wait_until("the end to be told twice", || {
        caller.rpc("SendMessage", request.clone());
        hook.heard().iter().filter(|heard| heard.body.to_string().contains("TASK_STATE_COMPLETED")).count() >= 2
    });
    assert_eq!(project.column("tasks", "id"), ["t1"]);
}
