//! A projection's updates as A2A tasks and events.

use std::time::{Duration, UNIX_EPOCH};

use ::a2a::{self as sdk, StreamResponse};

use super::{
    A2aState, Result,
    projection::{TaskChange, TaskProjection, TaskUpdate},
    unavailable,
};
use crate::{a2a::task_state, protocol::*};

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

impl A2aState {
    /// The task as its first `len` updates leave it.
    pub(super) async fn task(
        &self,
        projection: &TaskProjection,
        len: usize,
        options: TaskViewOptions,
    ) -> Result<sdk::Task> {
        let updates = projection.log.borrow().updates[..len].to_vec();
        let (mut status, mut artifacts, mut history) = (&updates[0], Vec::new(), Vec::new());
        for update in &updates {
            match update.change {
                TaskChange::Status { state: TaskState::InputRequired, .. } => {
                    history.push(update);
                    status = update;
                }
                TaskChange::Status { .. } => status = update,
                TaskChange::CallerMessage { .. } => history.push(update),
                _ if options.artifacts => artifacts.extend(self.artifact(projection, update).await?),
                _ => {}
            }
        }
        let mut messages = Vec::new();
        for update in &history[history.len().saturating_sub(options.history)..] {
            messages.extend(self.message(projection, update).await?);
        }
        Ok(sdk::Task {
            id: projection.id(),
            context_id: projection.origin.context.to_string(),
            status: self.status(projection, status).await?,
            artifacts: (!artifacts.is_empty()).then_some(artifacts),
            history: (!messages.is_empty()).then_some(messages),
            metadata: None,
        })
    }

    /// `None` for the caller's own message.
    pub(super) async fn event(
        &self,
        projection: &TaskProjection,
        update: &TaskUpdate,
    ) -> Result<Option<StreamResponse>> {
        let (task_id, context_id) = (projection.id(), projection.origin.context.to_string());
        if let TaskChange::Status { .. } = update.change {
            let status = self.status(projection, update).await?;
            let event = sdk::TaskStatusUpdateEvent { task_id, context_id, status, metadata: None };
            return Ok(Some(StreamResponse::StatusUpdate(event)));
        }
        let Some(artifact) = self.artifact(projection, update).await? else { return Ok(None) };
        let last_chunk = Some(true);
        let event =
            sdk::TaskArtifactUpdateEvent { task_id, context_id, artifact, append: None, last_chunk, metadata: None };
        Ok(Some(StreamResponse::ArtifactUpdate(event)))
    }

    async fn status(&self, projection: &TaskProjection, update: &TaskUpdate) -> Result<sdk::TaskStatus> {
        let state = if let TaskChange::Status { state, .. } = update.change { state } else { TaskState::Working };
        let at = UNIX_EPOCH + Duration::from_millis(update.at.0 as u64 / 1000);
        // The result is an artifact. Callers that show both would show it twice.
        let message = if state == TaskState::Completed { None } else { self.message(projection, update).await? };
        Ok(sdk::TaskStatus { state: task_state(state), message, timestamp: Some(at.into()) })
    }

    /// The result of a completed task, as a message with no task.
    pub(super) async fn direct_reply(&self, projection: &TaskProjection) -> Result<Option<sdk::Message>> {
        let status = {
            let log = projection.log.borrow();
            log.updates[log.status_index].clone()
        };
        Ok(self.message(projection, &status).await?.map(|message| sdk::Message { task_id: None, ..message }))
    }

    async fn file_part(&self, projection: &TaskProjection, file: &Artifact) -> Result<sdk::Part> {
        let size = file.content.bytes();
        let part = if size <= MAX_INLINE_FILE_BYTES {
            sdk::Part::raw(self.http.client.bytes(&file.content, 0, size).await.map_err(unavailable)?)
        } else {
            let agent = self.url_of(&projection.origin.agent);
            sdk::Part::url(format!("{agent}/tasks/{}/artifacts/{}", projection.id(), file.id))
        };
        Ok(part.with_filename(&*file.name).with_media_type(&*file.media_type))
    }

    async fn message(&self, projection: &TaskProjection, update: &TaskUpdate) -> Result<Option<sdk::Message>> {
        let (role, message_id, text) = match &update.change {
            TaskChange::CallerMessage { message_id, text } => (sdk::Role::User, message_id.to_string(), text),
            TaskChange::Status { said: Some(text), .. } => (sdk::Role::Agent, format!("m{}", update.seq), text),
            _ => return Ok(None),
        };
        Ok(Some(sdk::Message {
            message_id,
            context_id: Some(projection.origin.context.to_string()),
            task_id: Some(projection.id()),
            role,
            parts: vec![sdk::Part::text(self.text(text).await?)],
            metadata: None,
            extensions: None,
            reference_task_ids: None,
        }))
    }

    async fn artifact(&self, projection: &TaskProjection, update: &TaskUpdate) -> Result<Option<sdk::Artifact>> {
        let data = |text: &str| json::parse_keeping_digits(text).ok().map(sdk::Part::data);
        let (artifact_id, name, description, part) = match &update.change {
            TaskChange::Result(result) => {
                let text = self.text(result).await?;
                let gives_json =
                    self.http.cluster().agent(&projection.origin.agent).is_ok_and(|agent| agent.has_json_output());
                let part = gives_json.then(|| data(&text)).flatten().unwrap_or_else(|| sdk::Part::text(text));
                ("result".into(), "result", None, part)
            }
            TaskChange::Artifact(made) => {
                let small_json = match &made.content {
                    Payload::Inline(text) if &*made.media_type == "application/json" => data(text),
                    _ => None,
                };
                let part = match small_json {
                    Some(part) => part,
                    None => self.file_part(projection, made).await?,
                };
                (made.id.to_string(), &*made.name, Some(made.summary.to_string()), part)
            }
            _ => return Ok(None),
        };
        let name = Some(name.into());
        Ok(Some(sdk::Artifact { artifact_id, name, description, parts: vec![part], metadata: None, extensions: None }))
    }

    async fn text(&self, payload: &Payload) -> Result<String> {
        match payload {
            Payload::Inline(text) => Ok(text.to_string()),
            Payload::Blob(_) => self.http.client.text(payload).await.map_err(unavailable),
        }
    }
}
