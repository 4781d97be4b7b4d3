//! What Google's Agent Development Kit adds to A2A: thoughts and tool calls as parts, and answers as tool responses.

use std::collections::HashMap;

use ::a2a::{self as sdk, Part, PartContent};
use serde_json::{Value, json};

use super::text_of;

const TYPE_KEY: &str = "adk_type";
const CONFIRMATION: &str = "adk_request_confirmation";
const AGREEMENTS: [&str; 6] = ["yes", "y", "approve", "approved", "confirm", "ok"];

fn metadata<'a>(part: &'a Part, key: &str) -> &'a Value {
    part.metadata.as_ref().and_then(|metadata| metadata.get(key)).unwrap_or(&Value::Null)
}

/// The call in a part, if the agent waits for its response.
fn open_call(part: &Part) -> Option<&Value> {
    let PartContent::Data(call) = &part.content else { return None };
    let waits = *metadata(part, "adk_is_long_running") == true || call["name"] == CONFIRMATION;
    (*metadata(part, TYPE_KEY) == "function_call" && waits).then_some(call)
}

fn open_calls(status: &sdk::TaskStatus) -> impl Iterator<Item = &Value> {
    let question = status.message.iter().filter(|_| status.state == sdk::TaskState::InputRequired);
    question.flat_map(|message| &message.parts).filter_map(open_call)
}

/// Whether the agent waits for a person to confirm one of its own tool calls.
pub fn asks_for_confirmation(status: &sdk::TaskStatus) -> bool {
    open_calls(status).any(|call| call["name"] == CONFIRMATION)
}

/// Leaves out the agent's thoughts and its own tool calls, and puts a request for confirmation into words.
pub fn readable_parts(parts: Vec<Part>) -> Vec<Part> {
    let mut readable = Vec::new();
    for part in parts {
        let is_internal = *metadata(&part, "adk_thought") == true
            || matches!(metadata(&part, TYPE_KEY).as_str(), Some("function_call" | "function_response"));
        match open_call(&part) {
            Some(call) if call["name"] == CONFIRMATION => {
                readable.push(Part::text(confirmation_question(&call["args"])))
            }
            None if is_internal => {}
            _ => readable.push(part),
        }
    }
    readable
}

fn confirmation_question(request: &Value) -> String {
    let call = &request["originalFunctionCall"];
    format!(
        "The remote agent asks to run its tool {} with {}. Answer `yes` to allow it; any other answer refuses. It adds: {}",
        call["name"],
        call["args"],
        request["toolConfirmation"]["hint"].as_str().unwrap_or("nothing"),
    )
}

/// Turns a text answer into a response to each call that the task waits for. Any other answer is left as it is.
pub fn answer_open_calls(status: &sdk::TaskStatus, answer: &mut sdk::Message) {
    let text = text_of(&answer.parts);
    let agrees = AGREEMENTS.contains(&text.trim().trim_end_matches(['.', '!']).to_lowercase().as_str());
    let respond = |call: &Value| {
        let response =
            if call["name"] == CONFIRMATION { json!({"confirmed": agrees}) } else { json!({"result": text}) };
        let part = Part::data(json!({"id": call["id"], "name": call["name"], "response": response}));
        Part { metadata: Some(HashMap::from([(TYPE_KEY.into(), json!("function_response"))])), ..part }
    };
    let responses: Vec<Part> = open_calls(status).map(respond).collect();
    if !responses.is_empty() {
        answer.parts = responses;
    }
}
