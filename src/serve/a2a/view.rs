//! A projection's updates as A2A tasks and events.

use std::time::{Duration, UNIX_EPOCH};

use ::a2a::{self as sdk, StreamResponse};

use super::{
    Result,
    projection::{TaskChange, TaskProjection, TaskUpdate},
};
use crate::{a2a::task_state, protocol::*, serve::http::HttpState};

/// A larger file goes by URL, which some callers, such as Google's ADK, do not follow.
const MAX_INLINE_FILE_BYTES: u64 = 64 << 10;

/// How much of a task is shown.
#[derive(Clone, Copy)]
pub struct TaskViewOptions {
    pub history: usize,
    pub artifacts: bool,
}

impl TaskViewOptions {
    pub const FULL: Self = Self { history: usize::MAX, artifacts: true };
}

impl TaskProjection {
    /// The task as its first `len` updates leave it.
    pub async fn task(&self, http: &HttpState, len: usize, options: TaskViewOptions) -> Result<sdk::Task> {
        let updates = self.log.borrow().updates[..len].to_vec();
        let (mut status, mut artifacts, mut history) = (&updates[0], Vec::new(), Vec::new());
        for update in &updates {
            match update.change {
                TaskChange::Status { state: TaskState::InputRequired, .. } => {
                    history.push(update);
                    status = update;
                }
                TaskChange::Status { .. } => status = update,
                TaskChange::CallerMessage { .. } => history.push(update),
                _ if options.artifacts => artifacts.extend(self.artifact(http, update).await?),
                _ => {}
            }
        }
        let mut messages = Vec::new();
        for update in &history[history.len().saturating_sub(options.history)..] {
            messages.extend(self.message(http, update).await?);
        }
        Ok(sdk::Task {
            id: self.id(),
            context_id: self.origin.context.to_string(),
            status: self.status(http, status).await?,
            artifacts: (!artifacts.is_empty()).then_some(artifacts),
            history: (!messages.is_empty()).then_some(messages),
            metadata: None,
        })
    }

    /// `None` for the caller's own message.
    pub async fn event(&self, http: &HttpState, update: &TaskUpdate) -> Result<Option<StreamResponse>> {
        let (task_id, context_id) = (self.id(), self.origin.context.to_string());
        if let TaskChange::Status { .. } = update.change {
            let status = self.status(http, update).await?;
            let event = sdk::TaskStatusUpdateEvent { task_id, context_id, status, metadata: None };
            return Ok(Some(StreamResponse::StatusUpdate(event)));
        }
        let Some(artifact) = self.artifact(http, update).await? else { return Ok(None) };
        let last_chunk = Some(true);
        let event =
            sdk::TaskArtifactUpdateEvent { task_id, context_id, artifact, append: None, last_chunk, metadata: None };
        Ok(Some(StreamResponse::ArtifactUpdate(event)))
    }

    async fn status(&self, http: &HttpState, update: &TaskUpdate) -> Result<sdk::TaskStatus> {
        let state = if let TaskChange::Status { state, .. } = update.change { state } else { TaskState::Working };
        let at = UNIX_EPOCH + Duration::from_millis(update.at.0 as u64 / 1000);
        // The result is an artifact. Callers that show both would show it twice.
        let message = if state == TaskState::Completed { None } else { self.message(http, update).await? };
        Ok(sdk::TaskStatus { state: task_state(state), message, timestamp: Some(at.into()) })
    }

    /// The result of a completed task, as a message with no task.
    pub async fn direct_reply(&self, http: &HttpState) -> Result<Option<sdk::Message>> {
        let status = self.log.borrow().status().clone();
        Ok(self.message(http, &status).await?.map(|message| sdk::Message { task_id: None, ..message }))
    }

    async fn file_part(&self, http: &HttpState, file: &Artifact) -> Result<sdk::Part> {
        let size = file.content.bytes();
        let part = if size <= MAX_INLINE_FILE_BYTES {
            sdk::Part::raw(http.client.bytes(&file.content, 0, size).await?)
        } else {
            let agent = http.agent_url(&self.origin.agent);
            sdk::Part::url(format!("{agent}/tasks/{}/artifacts/{}", self.id(), file.id))
        };
        Ok(part.with_filename(&*file.name).with_media_type(&*file.media_type))
    }

    async fn message(&self, http: &HttpState, update: &TaskUpdate) -> Result<Option<sdk::Message>> {
        let (role, message_id, text) = match &update.change {
            TaskChange::CallerMessage { message_id, text } => (sdk::Role::User, message_id.to_string(), text),
            TaskChange::Status { said: Some(text), .. } => (sdk::Role::Agent, format!("m{}", update.seq), text),
            _ => return Ok(None),
        };
        Ok(Some(sdk::Message {
            message_id,
            context_id: Some(self.origin.context.to_string()),
            task_id: Some(self.id()),
            ..sdk::Message::new(role, vec![sdk::Part::text(http.client.text(text).await?)])
        }))
    }

    async fn artifact(&self, http: &HttpState, update: &TaskUpdate) -> Result<Option<sdk::Artifact>> {
        let data = |text: &str| json::parse_keeping_digits(text).ok().map(sdk::Part::data);
        let (artifact_id, name, description, part) = match &update.change {
            TaskChange::Result(result) => {
                let text = http.client.text(result).await?;
                let gives_json = http.cluster().agent(&self.origin.agent).is_ok_and(|agent| agent.has_json_output());
                let part = gives_json.then(|| data(&text)).flatten().unwrap_or_else(|| sdk::Part::text(text));
                ("result".into(), "result", None, part)
            }
            TaskChange::Artifact(made) => {
                let is_json = &*made.media_type == "application/json";
                let part = match &made.content {
                    Payload::Inline(text) if is_json && let Some(part) = data(text) => part,
                    _ => self.file_part(http, made).await?,
                };
                (made.id.to_string(), &*made.name, Some(made.summary.to_string()), part)
            }
            _ => return Ok(None),
        };
        let name = Some(name.into());
        Ok(Some(sdk::Artifact { artifact_id, name, description, parts: vec![part], metadata: None, extensions: None }))
    }
}
