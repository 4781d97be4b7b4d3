//! The two spellings of A2A, 1.0 and 0.3. Either is read, as is a mixture; what is read is held in the SDK's 1.0 types.

use ::a2a as sdk;
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::protocol::json;

pub const VERSION_HEADER: &str = "a2a-version";

#[derive(Debug, Clone, Copy, PartialEq, Serialize, serde::Deserialize, strum::Display)]
pub enum A2aVersion {
    #[serde(rename = "1.0")]
    #[strum(to_string = "1.0")]
    Current,
    #[serde(rename = "0.3")]
    #[strum(to_string = "0.3")]
    Legacy,
}

impl A2aVersion {
    /// A patch number does not count, and 0.2 differs from 0.3 in nothing that we use.
    pub fn parse(number: &str) -> Option<Self> {
        let mut numbers = number.trim().split('.');
        match (numbers.next()?, numbers.next().unwrap_or("0")) {
            ("1", "0") => Some(Self::Current),
            ("0", "2" | "3") => Some(Self::Legacy),
            _ => None,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum A2aOperation {
    Send,
    Stream,
    Get,
    List,
    Cancel,
    Subscribe,
    SetWebhook,
    GetWebhook,
    ListWebhooks,
    DeleteWebhook,
    ExtendedCard,
}

/// JSON-RPC methods, in 1.0 and in 0.3.
const METHODS: [(A2aOperation, &str, &str); 11] = [
    (A2aOperation::Send, "SendMessage", "message/send"),
    (A2aOperation::Stream, "SendStreamingMessage", "message/stream"),
    (A2aOperation::Get, "GetTask", "tasks/get"),
    (A2aOperation::List, "ListTasks", "tasks/list"),
    (A2aOperation::Cancel, "CancelTask", "tasks/cancel"),
    (A2aOperation::Subscribe, "SubscribeToTask", "tasks/resubscribe"),
    (A2aOperation::SetWebhook, "CreateTaskPushNotificationConfig", "tasks/pushNotificationConfig/set"),
    (A2aOperation::GetWebhook, "GetTaskPushNotificationConfig", "tasks/pushNotificationConfig/get"),
    (A2aOperation::ListWebhooks, "ListTaskPushNotificationConfigs", "tasks/pushNotificationConfig/list"),
    (A2aOperation::DeleteWebhook, "DeleteTaskPushNotificationConfig", "tasks/pushNotificationConfig/delete"),
    (A2aOperation::ExtendedCard, "GetExtendedAgentCard", "agent/getAuthenticatedExtendedCard"),
];

impl A2aOperation {
    pub fn from_method(method: &str) -> Option<(Self, A2aVersion)> {
        let (operation, current, _) = METHODS.into_iter().find(|(_, new, old)| method == *new || method == *old)?;
        Some((operation, if method == current { A2aVersion::Current } else { A2aVersion::Legacy }))
    }

    pub fn method(self, version: A2aVersion) -> &'static str {
        let (_, current, legacy) = METHODS[self as usize];
        if version == A2aVersion::Current { current } else { legacy }
    }
}

pub type JsonFields = Map<String, Value>;

/// An object's fields under their JSON names, since protobuf's JSON also allows `task_id`. A null counts as absent.
pub fn normalize_fields(value: Value) -> JsonFields {
    let Value::Object(fields) = value else { return JsonFields::new() };
    if !fields.iter().any(|(key, value)| key.contains('_') || value.is_null()) {
        return fields;
    }
    let camel = |key: String| {
        let mut words = key.split('_');
        let first = words.next().unwrap_or_default().to_owned();
        words.fold(first, |mut name, word| {
            let mut chars = word.chars();
            name.extend(chars.next().map(|ch| ch.to_ascii_uppercase()).into_iter().chain(chars));
            name
        })
    };
    fields.into_iter().filter(|(_, value)| !value.is_null()).map(|(key, value)| (camel(key), value)).collect()
}

/// Some servers and editors put a byte-order mark first. A long number in a data part keeps its digits, as a string.
pub fn read_json(body: &[u8]) -> serde_json::Result<Value> {
    let body = json::repair_bytes(body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body));
    serde_json::from_slice(&json::quote_long_numbers(&body, Some("data")))
}

pub fn read_message(message: Value) -> Result<sdk::Message, String> {
    serde_json::from_value(upgrade_message(message)).map_err(|error| error.to_string())
}

/// A task, a message or an update, whether it is wrapped as in 1.0 or bare as in 0.3.
pub fn read_event(event: Value) -> Result<sdk::StreamResponse, String> {
    let mut outer = normalize_fields(event);
    let wrapped = ["task", "message", "statusUpdate", "artifactUpdate"];
    let wrapped =
        if outer.contains_key("status") { None } else { wrapped.into_iter().find(|key| outer.contains_key(*key)) };
    let mut event = wrapped.and_then(|key| outer.remove(key)).map_or(outer, normalize_fields);
    if event.contains_key("parts") || event.contains_key("role") {
        return read_message(event.into()).map(sdk::StreamResponse::Message);
    }
    event.entry("contextId").or_insert("".into());
    map_field(&mut event, "status", upgrade_status);
    map_field(&mut event, "artifact", upgrade_artifact);
    map_each(&mut event, "artifacts", upgrade_artifact);
    map_each(&mut event, "history", upgrade_message);
    let read = if event.contains_key("artifact") {
        serde_json::from_value(event.into()).map(sdk::StreamResponse::ArtifactUpdate)
    } else if event.contains_key("taskId") {
        serde_json::from_value(event.into()).map(sdk::StreamResponse::StatusUpdate)
    } else {
        serde_json::from_value(event.into()).map(sdk::StreamResponse::Task)
    };
    read.map_err(|error| error.to_string())
}

/// `input-required` as `TASK_STATE_INPUT_REQUIRED`.
pub fn upgrade_state(state: Value) -> Value {
    let word = state.as_str().unwrap_or_default().to_uppercase().replace('-', "_");
    match word.trim_start_matches("TASK_STATE_") {
        "CANCELLED" => "TASK_STATE_CANCELED".into(),
        "UNKNOWN" => "TASK_STATE_UNSPECIFIED".into(),
        word => format!("TASK_STATE_{word}").into(),
    }
}

/// `TASK_STATE_INPUT_REQUIRED` as `input-required`.
pub fn downgrade_state(state: Value) -> Value {
    state.as_str().unwrap_or_default().trim_start_matches("TASK_STATE_").to_lowercase().replace('_', "-").into()
}

fn map_field(fields: &mut JsonFields, key: &str, how: impl Fn(Value) -> Value) {
    if let Some(value) = fields.get_mut(key) {
        *value = how(value.take());
    }
}

fn map_each(fields: &mut JsonFields, key: &str, how: impl Fn(Value) -> Value) {
    for item in fields.get_mut(key).and_then(Value::as_array_mut).into_iter().flatten() {
        *item = how(item.take());
    }
}

fn upgrade_status(status: Value) -> Value {
    let mut status = normalize_fields(status);
    status.entry("state").or_insert("unknown".into());
    map_field(&mut status, "state", upgrade_state);
    map_field(&mut status, "message", upgrade_message);
    // Some agents leave out the zone.
    let readable = |time: &Value| time.as_str().is_some_and(|time| time.parse::<jiff::Timestamp>().is_ok());
    status.retain(|key, value| key != "timestamp" || readable(value));
    status.into()
}

fn upgrade_message(message: Value) -> Value {
    let mut message = upgrade_parts(message, "messageId");
    map_field(&mut message, "role", |role| match role.as_str() {
        Some("user") => "ROLE_USER".into(),
        Some("agent" | "assistant") => "ROLE_AGENT".into(),
        _ => role,
    });
    message.entry("role").or_insert("ROLE_UNSPECIFIED".into());
    message.into()
}

fn upgrade_artifact(artifact: Value) -> Value {
    upgrade_parts(artifact, "artifactId").into()
}

/// Protobuf's JSON leaves out what is empty, which the SDK's types insist on.
fn upgrade_parts(value: Value, id: &str) -> JsonFields {
    let mut holder = normalize_fields(value);
    holder.entry(id).or_insert("".into());
    holder.entry("parts").or_insert(json!([]));
    map_each(&mut holder, "parts", |part| {
        let mut part = normalize_fields(part);
        for (key, value) in part.remove("file").map(normalize_fields).unwrap_or_default() {
            part.extend(FILE_FIELDS.iter().find(|(_, old)| *old == key).map(|(new, _)| (new.to_string(), value)));
        }
        map_field(&mut part, "raw", normalize_base64);
        part.into()
    });
    holder
}

/// Protobuf's JSON also allows the URL-safe alphabet and no padding, and MIME encoders break lines.
fn normalize_base64(raw: Value) -> Value {
    let Value::String(mut text) = raw else { return raw };
    if text.bytes().any(|byte| matches!(byte, b'-' | b'_' | b'\r' | b'\n')) {
        text = text.replace('-', "+").replace('_', "/").replace(['\r', '\n'], "");
    }
    text.extend(std::iter::repeat_n('=', text.len().next_multiple_of(4) - text.len()));
    text.into()
}

/// A part's fields in 1.0, and their names inside the `file` of 0.3.
const FILE_FIELDS: [(&str, &str); 4] =
    [("raw", "bytes"), ("url", "uri"), ("filename", "name"), ("mediaType", "mimeType")];

/// An event as 0.3 has it: bare, and marked with its kind.
pub fn downgrade_event(event: &sdk::StreamResponse) -> Value {
    let (kind, body) = match event {
        sdk::StreamResponse::Message(message) => return downgrade_message(json!(message)),
        sdk::StreamResponse::Task(task) => ("task", json!(task)),
        sdk::StreamResponse::StatusUpdate(update) => ("status-update", json!(update)),
        sdk::StreamResponse::ArtifactUpdate(update) => ("artifact-update", json!(update)),
    };
    let mut body = normalize_fields(body);
    body.insert("kind".into(), kind.into());
    if let sdk::StreamResponse::StatusUpdate(update) = event {
        body.insert("final".into(), is_ended_or_waiting(&update.status.state).into());
    }
    map_field(&mut body, "status", |status| {
        let mut status = normalize_fields(status);
        map_field(&mut status, "state", downgrade_state);
        map_field(&mut status, "message", downgrade_message);
        status.into()
    });
    map_field(&mut body, "artifact", downgrade_parts);
    map_each(&mut body, "artifacts", downgrade_parts);
    map_each(&mut body, "history", downgrade_message);
    body.into()
}

/// The task has ended, or waits for its caller.
pub fn is_ended_or_waiting(state: &sdk::TaskState) -> bool {
    state.is_terminal() || matches!(state, sdk::TaskState::InputRequired | sdk::TaskState::AuthRequired)
}

pub fn downgrade_message(message: Value) -> Value {
    let mut message = downgrade_parts(message);
    message["kind"] = "message".into();
    message["role"] = if message["role"] == "ROLE_USER" { "user" } else { "agent" }.into();
    message
}

fn downgrade_parts(holder: Value) -> Value {
    let mut holder = normalize_fields(holder);
    map_each(&mut holder, "parts", |part| {
        let mut part = normalize_fields(part);
        let file: JsonFields =
            FILE_FIELDS.iter().filter_map(|(new, old)| Some((old.to_string(), part.remove(*new)?))).collect();
        let kind = ["text", "data"].into_iter().find(|kind| part.contains_key(*kind)).unwrap_or("file");
        part.extend((kind == "file").then(|| ("file".into(), file.into())));
        // In 0.3, data is always an object.
        map_field(&mut part, "data", |data| if data.is_object() { data } else { json!({"value": data}) });
        part.insert("kind".into(), kind.into());
        part.into()
    });
    holder.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_task_survives_the_way_to_0_3_and_back_and_its_data_is_left_alone() {
        let parts = json!([
            {"text": "hi"},
            {"data": {"snake_key": null, "role": "user", "parts": [{"kind": "x"}]}},
            {"raw": "aGk=", "filename": "a.txt", "mediaType": "text/plain"},
            {"url": "http://127.0.0.1/a"},
        ]);
        let message = json!({"messageId": "m", "role": "ROLE_AGENT", "parts": parts});
        let current = json!({"task": {
            "id": "t", "contextId": "c",
            "status": {"state": "TASK_STATE_INPUT_REQUIRED", "message": message},
            "artifacts": [{"artifactId": "a", "parts": parts}],
        }});
        let legacy = downgrade_event(&read_event(current.clone()).unwrap());
        assert_eq!(legacy["status"]["state"], "input-required");
        assert_eq!(
            legacy["artifacts"][0]["parts"][2],
            json!({"kind": "file", "file": {"bytes": "aGk=", "name": "a.txt", "mimeType": "text/plain"}})
        );
        assert_eq!(json!(read_event(legacy).unwrap()), current);
    }

    #[test]
    fn a_mixture_of_versions_is_read() {
        let mixed = json!({"task": {"kind": "task", "id": "t", "status": {"state": "completed", "timestamp": "2026-01-01T00:00:00"}}});
        let expected = json!({"task": {"id": "t", "contextId": "", "status": {"state": "TASK_STATE_COMPLETED"}}});
        assert_eq!(json!(read_event(mixed).unwrap()), expected);
    }

    #[test]
    fn bytes_are_read_in_every_spelling_of_base64() {
        for raw in ["/+8=", "_-8", "/+\r\n8=\n"] {
            let message = read_message(json!({"parts": [{"raw": raw}]})).unwrap();
            assert_eq!(message.parts[0].content, sdk::PartContent::Raw(vec![0xff, 0xef]), "{raw}");
        }
    }

    #[test]
    fn each_method_names_its_operation() {
        for (operation, ..) in METHODS {
            for version in [A2aVersion::Current, A2aVersion::Legacy] {
                assert_eq!(A2aOperation::from_method(operation.method(version)), Some((operation, version)));
            }
        }
    }
}
