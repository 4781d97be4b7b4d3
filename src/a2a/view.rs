//! Tasks, messages and artifacts of the state, as A2A states them.

use std::collections::HashMap;

use ::a2a as sdk;
use serde_json::json;

use crate::{
    protocol::*,
    state::{Message, State},
};

/// The text parts of a message, joined.
pub fn text_of(parts: &[sdk::Part]) -> String {
    parts.iter().filter_map(sdk::Part::as_text).collect::<Vec<_>>().join("\n")
}

pub fn message(state: &State, run: RunId, message: &Message, text: &str) -> sdk::Message {
    let role = if message.from == Participant::Task(message.task) { sdk::Role::Agent } else { sdk::Role::User };
    let references = message.artifacts.iter().filter_map(|id| state.artifacts.get(id)).map(reference);
    sdk::Message {
        message_id: format!("m{}", message.seq),
        context_id: Some(run.to_string()),
        task_id: Some(message.task.to_string()),
        ..sdk::Message::new(role, std::iter::once(sdk::Part::text(text)).chain(references).collect())
    }
}

/// An artifact by reference, never its bytes.
fn reference(artifact: &Artifact) -> sdk::Part {
    let part = sdk::Part::url(format!("artifact:{}", artifact.id))
        .with_filename(&*artifact.name)
        .with_media_type(&*artifact.media_type);
    sdk::Part { metadata: Some(HashMap::from([("bytes".into(), json!(artifact.content.bytes()))])), ..part }
}

pub fn task_state(state: TaskState) -> sdk::TaskState {
    match state {
        TaskState::Submitted => sdk::TaskState::Submitted,
        TaskState::Working => sdk::TaskState::Working,
        TaskState::InputRequired => sdk::TaskState::InputRequired,
        TaskState::AuthRequired => sdk::TaskState::AuthRequired,
        TaskState::Completed => sdk::TaskState::Completed,
        TaskState::Failed => sdk::TaskState::Failed,
        TaskState::Canceled => sdk::TaskState::Canceled,
        TaskState::Rejected => sdk::TaskState::Rejected,
    }
}
