//! MCP servers in the console: their view, progress, forms, and calls by hand.

use flightdeck::protocol::*;
use serde_json::{Value, json};

use super::{scene::*, stage::Stage};

#[test]
fn servers_are_asked_after_only_while_on_view_or_in_doubt() {
    let mut stage = Stage::with_calls(vec![new_call(1, "db__query", json!({}))]);
    let looks_in_5_seconds = |stage: &mut Stage| {
        stage.server_looks = 0;
        (0..5).for_each(|_| _ = stage.wait(1000).settle());
        stage.server_looks
    };
    looks_in_5_seconds(&mut stage);
    assert_eq!(looks_in_5_seconds(&mut stage), 0);
    assert_eq!(looks_in_5_seconds(stage.press("9")), 5);
    assert_eq!(looks_in_5_seconds(stage.press("⎋")), 0);
    assert!(!stage.app.needs_ticks());

    stage.servers[0].status.state = ServerState::Failed;
    stage.run_call(1, 5, CallState::Error, "it died").shows("✕ db is down");
}

#[test]
fn a_server_is_restarted_and_a_tool_is_called_with_arguments_from_its_schema() {
    let mut stage = Stage::sales_report(80, 24);
    let restart = [Command::RestartServer { server: "db".into() }];
    assert_eq!(stage.press("9Ry").sent(), restart);
    assert_eq!(stage.press(":restart db⏎y").sent(), restart);
    let arguments = json!({ "sql": "select 1", "format": "rows" });
    let call = [Command::CallTool { server: "db".into(), tool: "db__query".into(), arguments }];
    assert_eq!(stage.press("⏎⏎").shows("Optional arguments: limit").press("select 1⏎").sent(), call);
    assert_eq!(stage.press(r#":call db db__query {"sql": "select 1", "format": "rows"}⏎"#).sent(), call);
    assert_eq!(stage.press(":call nope⏎").shows("no server `nope`").sent(), []);
}

#[test]
fn progress_is_shown_while_a_call_runs() {
    let mut stage = Stage::with_calls(vec![new_call(1, "index", json!({}))]);
    stage.emit(EventKind::CallStarted { call: CallId(1), writes: false });
    let progress =
        LiveUpdate::Progress { call: CallId(1), done: 2.0, total: Some(5.0), message: Some("Reading".into()) };
    assert!(stage.app.signal(progress.clone()));
    stage.shows("c1 index 40% Reading").press("3⏎").shows("40% Reading");
    assert!(!stage.end_call(1, CallState::Ok, "done").app.signal(progress));
    stage.lacks("40%");
}

pub fn with_form() -> (Stage, Seq) {
    let mut stage = Stage::with_calls(vec![new_call(1, "book", json!({}))]);
    let schema = json!({ "type": "object", "required": ["name", "seats", "agree"], "properties": {
        "name": { "type": "string", "title": "Full name", "description": "As in the passport" },
        "seats": { "type": "integer", "default": 1 },
        "class": { "type": "string", "oneOf": [{ "const": "e", "title": "Economy" }, { "const": "b", "title": "Business" }] },
        "meals": { "type": "array", "items": { "enum": ["fish", "rice"] } },
        "agree": { "type": "boolean" },
        "note": { "type": "string" },
    }});
    let form = Some(stage.blob(&schema.to_string()));
    let ask = Box::new(InboxRequest { form, ..InboxRequest::human_only(ItemKind::Question, "Who flies?") });
    let raised = stage.emit(EventKind::InboxItemRaised { id: CallId(1), task: TaskId(1), ask });
    (stage, raised)
}

#[test]
fn a_form_is_answered_with_typed_values_and_chooses_nothing_by_itself() {
    let (mut stage, raised) = with_form();
    stage.press("a").shows("As in the passport").press("y⏎").shows("Full name is needed");
    stage.press("12⇥x⏎").shows("seats must be a number");
    stage.chord(crossterm::event::KeyModifiers::NONE, crossterm::event::KeyCode::Backspace);
    assert_eq!(stage.press("⇥→→⇥fish, rice⏎").shows("agree is needed").sent(), []);
    stage.refusal = Some("that flight is full".into());
    let sent = stage.press("→⏎").shows("that flight is full").shows("Business").sent();
    let [Command::Resolve { raised: named, decision: InboxDecision::Answer { text }, .. }] = sent.as_slice() else {
        panic!("{sent:?}")
    };
    let answer = json!({ "name": "12", "seats": 1, "class": "b", "meals": ["fish", "rice"], "agree": true });
    assert_eq!((*named, serde_json::from_str::<Value>(text).unwrap()), (raised, answer));
}
