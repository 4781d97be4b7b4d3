//! Tasks, messages and artifacts of the state, as A2A states them.

use std::collections::HashMap;

use ::a2a as sdk;
use serde_json::json;

use crate::{
    protocol::*,
    state::{Message, State, Task},
};

/// The message that gives an agent work.
pub fn request(text: &str) -> sdk::Message {
    sdk::Message::new(sdk::Role::User, vec![sdk::Part::text(text)])
}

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

/// `result` is the whole text of the task's result, if it has one.
pub fn task(state: &State, task: &Task, result: Option<&str>) -> sdk::Task {
    let error = task.end.as_ref().and_then(|end| end.error.as_deref());
    let parts: Vec<_> = error.into_iter().chain(result).map(sdk::Part::text).collect();
    let artifacts = state.outputs(task.id).into_iter().map(|artifact| sdk::Artifact {
        artifact_id: artifact.id.to_string(),
        name: Some(artifact.name.to_string()),
        description: Some(artifact.summary.to_string()),
        parts: vec![reference(artifact)],
        metadata: None,
        extensions: None,
    });
    sdk::Task {
        id: task.id.to_string(),
        context_id: task.run.to_string(),
        status: sdk::TaskStatus {
            state: task_state(task.state()),
            message: (!parts.is_empty()).then(|| sdk::Message::new(sdk::Role::Agent, parts)),
            timestamp: None,
        },
        artifacts: Some(artifacts.collect()),
        history: None,
        metadata: task.end.as_ref().and_then(|end| end.code).map(|code| HashMap::from([("code".into(), json!(code))])),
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
