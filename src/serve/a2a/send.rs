//! A caller's message: checks it, fetches its files, and hands it to the engine.

use std::sync::Arc;

use ::a2a::{self as sdk, A2AError, StreamResponse};
use serde_json::{Value, json};

use super::{
    A2aRequest, BUSY, Result,
    operations::{A2aResponse, RequestParams},
    projection::{TaskChange, TaskProjection},
    view::TaskViewOptions,
};
use crate::{
    a2a::{MessageContents, normalize_fields, read_message, ssrf},
    protocol::*,
};

const MAX_ID_BYTES: usize = 256;
const MAX_PARTS: usize = 1000;
const MAX_FILE_URLS: usize = 16;
/// Limits on how much of its context's history a new task is given.
const MAX_HISTORY_TASKS: u32 = 20;
const MAX_HISTORY_BYTES: usize = 32 << 10;

struct AcceptedMessage {
    projection: Arc<TaskProjection>,
    /// The number of updates up to and including the message.
    len: usize,
    options: TaskViewOptions,
    waits: bool,
}

impl A2aRequest {
    pub(super) async fn send(&self, params: RequestParams) -> Result<Value> {
        let AcceptedMessage { projection, options, waits, .. } = self.accept_message(params).await?;
        if waits {
            let mut log = projection.log.subscribe();
            let settled = log.wait_for(|log| log.state.has_ended() || log.state == TaskState::InputRequired);
            tokio::select! {
                _ = settled => {}
                () = self.closed_or_revoked() => {}
            }
        }
        let task = projection.task(&self.state.http, projection.len(), options).await?;
        let is_direct = waits
            && self.state.http.cluster().serve.a2a.direct_replies
            && task.status.state == sdk::TaskState::Completed
            && !projection.log.borrow().made_call;
        if is_direct && let Some(message) = projection.direct_reply(&self.state.http).await? {
            return Ok(self.encode_event(&StreamResponse::Message(message)));
        }
        Ok(self.encode_event(&StreamResponse::Task(task)))
    }

    pub(super) async fn send_streaming(&self, params: RequestParams) -> Result<A2aResponse> {
        let AcceptedMessage { projection, len, options, .. } = self.accept_message(params).await?;
        // An answer that leaves another question open has its status before it, and the stream must end on that.
        let asks = {
            let log = projection.log.borrow();
            (log.state == TaskState::InputRequired && log.status_index < len).then_some(log.status_index)
        };
        self.stream(projection, asks.unwrap_or(len), options, true).await
    }

    async fn accept_message(&self, RequestParams(mut params): RequestParams) -> Result<AcceptedMessage> {
        let (http, store) = (&self.state.http, &self.state.projections);
        let settings = &http.cluster().serve.a2a;
        let message = params.remove("message").ok_or_else(|| A2AError::invalid_params("`message` is missing"))?;
        let mut message =
            read_message(message).map_err(|error| A2AError::invalid_params(format!("`message`: {error}")))?;
        check(&message).map_err(A2AError::invalid_params)?;
        let mut configuration = RequestParams(params.remove("configuration").map(normalize_fields).unwrap_or_default());
        let flag = |key| configuration.parsed::<bool>(key, "true or false");
        let waits = flag("returnImmediately")? != Some(true) && flag("blocking")? != Some(false);
        let options = configuration.view_options()?;
        let keys = ["taskPushNotificationConfig", "pushNotificationConfig"];
        let webhook = match keys.iter().find_map(|key| configuration.0.remove(*key)) {
            Some(webhook) => Some(self.read_webhook(webhook).await?),
            None => None,
        };

        message.context_id = message.context_id.filter(|context| !context.is_empty());
        let known = match message.task_id.as_ref().filter(|id| !id.is_empty()) {
            Some(id) => Some(self.find_task(id).await?),
            None => None,
        };
        let context = match (&known, &message.context_id) {
            (Some(projection), Some(stated)) if **stated != *projection.origin.context => {
                let id = projection.id();
                return Err(A2AError::invalid_params(format!("task {id} is not in the context `{stated}`")));
            }
            (Some(projection), _) => projection.origin.context.clone(),
            (None, Some(stated)) => stated.as_str().into(),
            (None, None) => sdk::new_context_id().into(),
        };
        let (caller, agent, message_id) = (self.caller.clone(), self.agent.clone(), Text::from(&*message.message_id));
        let to = known.as_ref().map(|projection| projection.run);
        let digest = Some(digest(to, &message));
        let id_suffix = to.is_none().then(|| Hash(uuid::Uuid::new_v4().into_bytes()));
        let origin = MessageOrigin { caller, agent, context, message_id: message_id.clone(), digest, id_suffix };
        let run = match self.submit_message(origin.clone(), to, message).await {
            // A repeat has its task already, even if the queue is full now or its files have gone.
            Err(error) if settings.deduplicate => {
                http.client.run_for(WorkKey::Message(origin)).await.ok().flatten().ok_or(error)?
            }
            run => run?,
        };
        self.memory.release();
        match known {
            Some(_) => store.catch_up().await?,
            None => store.await_run(run).await?,
        }
        let projection = self.find_run(run).await?;
        let len = projection.len_at(&message_id);
        if let Some(webhook) = webhook {
            self.state.add_webhook(&projection, webhook, len)?;
        }
        Ok(AcceptedMessage { projection, len, options, waits })
    }

    /// Gives the message to the run `to`, or else to a new one.
    async fn submit_message(&self, origin: MessageOrigin, to: Option<RunId>, message: sdk::Message) -> Result<RunId> {
        let serve = &self.state.http.cluster().serve;
        let full =
            || A2AError::new(BUSY, "too many of your tasks are unfinished; the limit is `serve.limits.max_queue`");
        let reserve = || self.state.projections.reserve(&self.caller, serve.limits.max_queue.get()).ok_or_else(full);
        let _place = to.is_none().then(reserve).transpose()?;

        let MessageContents { text, files, .. } = self.contents(message.parts).await?;
        let mut background = String::new();
        if serve.a2a.show_sender {
            background = format!("\n\n[From {}, in the A2A message {:?}]", self.caller, origin.message_id);
        }
        if to.is_none() && message.context_id.is_some() {
            background += &self.context_history(&origin.context).await?;
        }
        background += &self.referenced_tasks(&message.reference_task_ids.unwrap_or_default()).await?;
        let deduplicate = serve.a2a.deduplicate;
        let inbound = InboundMessage { origin, run: to, text, files, background, trace: self.trace, deduplicate };
        let done = self.client().submit(Command::ReceiveA2aMessage(Box::new(inbound))).await;
        Ok(done.map_err(refused)?.task.unwrap_or_default())
    }

    async fn contents(&self, parts: Vec<sdk::Part>) -> Result<MessageContents> {
        let serve = &self.state.http.cluster().serve;
        let urls = count_urls(&parts);
        if urls > 0 {
            let bytes = self.memory.bytes() + urls * serve.limits.max_body_bytes.get() as usize;
            self.memory.resize(bytes).await.map_err(|busy| A2AError::new(BUSY, busy.to_string()))?;
        }
        let download = |url: String| async move {
            let url = url::Url::parse(&url).map_err(|error| error.to_string())?;
            let client = ssrf::pinned_client(&url, serve.a2a.allow_private).await?;
            ssrf::download(client.get(url), serve.limits.max_body_bytes.get() as usize).await
        };
        let mut contents = MessageContents::default();
        contents.add(parts, "\n", None, download).await;
        match contents.missing.pop() {
            Some(why) => Err(A2AError::invalid_params(why)),
            None if contents.text.trim().is_empty() && contents.files.is_empty() => {
                Err(A2AError::invalid_params("the message is empty"))
            }
            None => Ok(contents),
        }
    }

    /// The latest of what was said in the caller's ended tasks of this context.
    async fn context_history(&self, context: &Text) -> Result<String> {
        let client = &self.state.http.client;
        let filter = A2aTaskFilter { context: Some(context.clone()), limit: MAX_HISTORY_TASKS, ..self.filter() };
        let mut tasks = Vec::new();
        for (_, run) in client.a2a_tasks(filter).await?.runs {
            tasks.extend(self.state.projections.get(run).await?);
        }
        self.transcript("Earlier in this conversation, before the request above", &tasks, MAX_HISTORY_BYTES).await
    }

    /// What was said in each task that a message refers to. A task of another caller is as unknown as one that never was.
    async fn referenced_tasks(&self, ids: &[String]) -> Result<String> {
        let mut text = String::new();
        for id in ids {
            let heading = format!("The caller refers to the task {id:?}");
            text += &match self.find_task(id).await {
                Ok(task) => self.transcript(&heading, &[task], MAX_HISTORY_BYTES / ids.len()).await?,
                Err(error) if error.code == sdk::error_code::TASK_NOT_FOUND => {
                    format!("\n\n[{heading}, which is not known here]")
                }
                Err(error) => return Err(error),
            };
        }
        Ok(text)
    }

    /// The last `room` bytes of what was said in `tasks`, which are given latest first.
    async fn transcript(&self, heading: &str, tasks: &[Arc<TaskProjection>], mut room: usize) -> Result<String> {
        let (client, mut lines) = (&self.state.http.client, Vec::new());
        'tasks: for projection in tasks {
            let updates = projection.log.borrow().updates.clone();
            for update in updates.iter().rev() {
                let (who, text) = match &update.change {
                    TaskChange::CallerMessage { text, .. } => ("Caller", text),
                    TaskChange::Status { state: TaskState::Working, .. } => continue,
                    TaskChange::Status { state: TaskState::Completed | TaskState::InputRequired, said: Some(text) } => {
                        ("You", text)
                    }
                    TaskChange::Status { said: Some(text), .. } => ("The task stopped", text),
                    _ => continue,
                };
                let said = client.bytes(text, 0, room.min(MAX_HISTORY_BYTES / 2) as u64).await?;
                let cut = if (said.len() as u64) < text.bytes() { " [cut]" } else { "" };
                lines.push(format!("{who}: {}{cut}", String::from_utf8_lossy(&said)));
                room -= said.len();
                if room == 0 {
                    break 'tasks;
                }
            }
        }
        if !lines.is_empty() {
            lines.push(format!("\n\n[{heading}]"));
        }
        lines.reverse();
        Ok(lines.join("\n"))
    }
}

/// Tells a message that is sent again from another one with the same id. Metadata may differ between attempts.
fn digest(task: Option<RunId>, message: &sdk::Message) -> Hash {
    let mut hasher = blake3::Hasher::new();
    hasher.update(json!([task, task.is_none().then_some(&message.context_id)]).to_string().as_bytes());
    for part in &message.parts {
        let (kind, content) = match &part.content {
            sdk::PartContent::Text(text) => ("text", Hash::of(text.as_bytes())),
            sdk::PartContent::Raw(bytes) => ("raw", Hash::of(bytes)),
            sdk::PartContent::Url(url) => ("url", Hash::of(url.as_bytes())),
            sdk::PartContent::Data(data) => {
                let mut sorted = data.clone();
                sorted.sort_all_objects();
                ("data", Hash::of(sorted.to_string().as_bytes()))
            }
        };
        hasher.update(json!([kind, content, part.filename, part.media_type]).to_string().as_bytes());
    }
    for id in message.reference_task_ids.iter().flatten() {
        hasher.update(json!(id).to_string().as_bytes());
    }
    hasher.finalize().into()
}

fn count_urls(parts: &[sdk::Part]) -> usize {
    parts.iter().filter(|part| matches!(part.content, sdk::PartContent::Url(_))).count()
}

fn check(message: &sdk::Message) -> std::result::Result<(), String> {
    let urls = count_urls(&message.parts);
    let references = message.reference_task_ids.as_deref().unwrap_or_default();
    if message.message_id.is_empty() {
        Err("`message.messageId` is missing".into())
    } else if message.role != sdk::Role::User {
        Err("`message.role` must be that of the user".into())
    } else if message.context_id.iter().chain([&message.message_id]).any(|id| id.len() > MAX_ID_BYTES) {
        Err(format!("a message id or a context id may have {MAX_ID_BYTES} bytes"))
    } else if references.len() > MAX_HISTORY_TASKS as usize || references.iter().any(|id| id.len() > MAX_ID_BYTES) {
        Err(format!("a message may refer to {MAX_HISTORY_TASKS} tasks, whose ids may have {MAX_ID_BYTES} bytes"))
    } else if message.parts.len() > MAX_PARTS || urls > MAX_FILE_URLS {
        Err(format!("a message may have {MAX_PARTS} parts, of which {MAX_FILE_URLS} may be URLs"))
    } else {
        Ok(())
    }
}

fn refused(error: EngineError) -> A2AError {
    match error {
        EngineError::Invalid(why) => A2AError::invalid_params(why),
        EngineError::TaskTakesNoMessage(why) => A2AError::unsupported_operation(why),
        other => other.into(),
    }
}
