//! Turns a remote task that has ended, or that asks for input, into the result of the call that sent it.

use ::a2a::{self as sdk, TaskState};
use serde::{Deserialize, Serialize, de::IgnoredAny};

use super::exchange::RemoteClient;
use crate::{
    a2a::{MessageContents, adk, redact_attachment},
    config::AnsweredBy,
    executor::{OutputFile, ToolOutput},
    protocol::Attachment,
    secrets::Secrets,
};

/// How the remote task stands. It is journalled as the structured result of a send.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RemoteStatus {
    pub ended: bool,
    /// Whom its question is for, as the `ask` tool names them.
    pub asks: Option<String>,
}

impl RemoteStatus {
    pub fn parse(json: Option<&str>) -> Self {
        json.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
    }
}

/// The task's artifacts are taken only when it has ended.
pub async fn output_of(task: sdk::Task, client: &RemoteClient, secrets: &Secrets) -> ToolOutput {
    let download =
        |url: String| async move { client.peer().await.map_err(|error| error.to_string())?.download(&url).await };
    let needs_person = adk::asks_for_confirmation(&task.status);
    let (state, mut made, mut said) = (task.status.state, MessageContents::default(), MessageContents::default());
    if state.is_terminal() {
        for artifact in task.artifacts.into_iter().flatten() {
            made.add(adk::readable_parts(artifact.parts), "", artifact.name.as_deref(), download).await;
        }
    }
    let mut message = task.status.message;
    if message.is_none() && made.text.is_empty() {
        message = task.history.into_iter().flatten().rfind(|message| message.role == sdk::Role::Agent);
    }
    if let Some(message) = message {
        said.add(adk::readable_parts(message.parts), "\n", None, download).await;
    }
    let mut text = describe(&state, made.text, said.text);
    for line in made.missing.iter().chain(&said.missing) {
        text += &format!("\n[{line}]");
    }
    let mut files = Vec::new();
    for file in made.files.into_iter().chain(said.files) {
        match redact_attachment(file, secrets) {
            Ok(Attachment { name, media_type, bytes }) => {
                files.push(OutputFile { name, media_type, bytes, auxiliary: false })
            }
            Err(line) => text += &format!("\n[{line}]"),
        }
    }
    let asks = match (&state, client.remote.questions) {
        (TaskState::InputRequired, AnsweredBy::Parent) if !needs_person => Some("parent".into()),
        (TaskState::InputRequired | TaskState::AuthRequired, _) => Some("operator".into()),
        _ => None,
    };
    let structured = serde_json::to_value(RemoteStatus { ended: asks.is_none(), asks }).ok();
    let failed = state.is_terminal() && state != TaskState::Completed;
    ToolOutput { text: secrets.redact_owned(text), failed, structured, files, restore: None }
}

/// `made` is the text of the task's artifacts, and `said` that of its last message.
fn describe(state: &TaskState, made: String, said: String) -> String {
    match state {
        // JSON stays whole, for a flow or an output schema to read.
        TaskState::Completed if serde_json::from_str::<IgnoredAny>(&made).is_ok() || made.contains(said.trim()) => made,
        TaskState::Completed => format!("{made}\n\n{said}").trim_start().into(),
        TaskState::InputRequired if said.is_empty() => {
            "The remote agent needs more input, and does not say what.".into()
        }
        TaskState::InputRequired => said,
        TaskState::AuthRequired => format!("The remote agent needs authorization. Answer when it is given. {said}"),
        TaskState::Rejected => format!("The remote agent rejected the task. {said}"),
        TaskState::Canceled => format!("The remote agent canceled the task. {said}"),
        _ => format!("The remote agent failed. {said}\n{made}").trim_end().into(),
    }
}
