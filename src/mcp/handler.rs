//! Handles the requests and notifications that a server sends.

use std::{
    sync::{Arc, atomic::Ordering::SeqCst},
    time::Duration,
};

use rmcp::{
    ErrorData, RoleClient, Service,
    model::{
        ClientConfig, ClientResult, CustomResult, ErrorCode, Implementation, ProgressNotificationParam,
        ProtocolVersion, ServerNotification, ServerRequest, TASKS_EXTENSION_ID,
    },
    service::{InboundStreamOrigin, NotificationContext, RequestContext},
};
use serde_json::{Value, json};
use tokio::{sync::oneshot, time::Instant};

use super::{ElicitationRequest, McpNotice, connection::McpConnectionState, locked, request::RequestState};
use crate::protocol::{CallId, escape_control, truncate};

pub const MIN_PROGRESS_INTERVAL: Duration = Duration::from_millis(100);
const MAX_PROGRESS_BYTES: usize = 4000;
/// How many questions may be open at once on one connection.
const MAX_QUESTIONS: usize = 100;

pub struct McpClientHandler(pub Arc<McpConnectionState>);

impl Service<RoleClient> for McpClientHandler {
    fn get_info(&self) -> ClientConfig {
        let capabilities = json!({"elicitation": {"form": {}}, "extensions": {TASKS_EXTENSION_ID: {}}});
        let identity = Implementation::new("flightdeck", env!("CARGO_PKG_VERSION"));
        let mut info = ClientConfig::new(serde_json::from_value(capabilities).unwrap_or_default(), identity);
        info.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
        info
    }

    async fn handle_request(
        &self,
        request: ServerRequest,
        context: RequestContext<RoleClient>,
    ) -> Result<ClientResult, ErrorData> {
        match request.method() {
            "ping" => Ok(ClientResult::empty(())),
            "elicitation/create" => {
                let request = serde_json::to_value(&request).unwrap_or_default();
                let answer = context.ct.run_until_cancelled(self.elicit(&request["params"], &context)).await.flatten();
                Ok(ClientResult::CustomResult(CustomResult(answer.unwrap_or_else(|| json!({"action": "cancel"})))))
            }
            method => {
                self.0.log.record("refused", &format!("it asked for {method}, which Flightdeck does not offer"));
                Err(ErrorData::new(ErrorCode::METHOD_NOT_FOUND, method.to_owned(), None))
            }
        }
    }

    async fn handle_notification(
        &self,
        notification: ServerNotification,
        _: NotificationContext<RoleClient>,
    ) -> Result<(), ErrorData> {
        match notification {
            ServerNotification::ProgressNotification(notification) => self.progress(notification.params),
            ServerNotification::ToolListChangedNotification(_)
            | ServerNotification::ResourceListChangedNotification(_)
            | ServerNotification::PromptListChangedNotification(_) => self.0.list_changed.notify_one(),
            notification if notification.method() == "notifications/message" => {
                let data = &serde_json::to_value(&notification).unwrap_or_default()["params"]["data"];
                self.0.log.record("log", &data.as_str().map_or_else(|| data.to_string(), str::to_owned));
            }
            _ => {}
        }
        Ok(())
    }
}

impl McpClientHandler {
    fn progress(&self, progress: ProgressNotificationParam) {
        let Some(request) = locked(&self.0.requests).get(&progress.progress_token).map(|(_, request)| request.clone())
        else {
            return;
        };
        request.activity.notify_one();
        let mut last = locked(&request.last_progress);
        let is_due = last.is_none_or(|last| last.elapsed() >= MIN_PROGRESS_INTERVAL);
        if is_due && let Some(call) = request.call {
            *last = Some(Instant::now());
            let message = progress.message.map(|message| {
                escape_control(truncate(&self.0.shared.secrets.redact(&message), MAX_PROGRESS_BYTES)).into_owned()
            });
            self.0.shared.notify(McpNotice::Progress { call, done: progress.progress, total: progress.total, message });
        }
    }

    /// Only HTTP says which call a question belongs to. Elsewhere it is put to the oldest call that has none open,
    /// and since it may be another's, the timeouts of all calls on the connection are paused.
    async fn elicit(&self, params: &Value, context: &RequestContext<RoleClient>) -> Option<Value> {
        let state = &self.0;
        let origin = context.extensions.get::<InboundStreamOrigin>();
        let rank = |(id, request): &&(_, Arc<RequestState>)| {
            let named = matches!(origin, Some(InboundStreamOrigin::OutboundRequest(own)) if own == id);
            (!named, request.open_questions.load(SeqCst), request.call)
        };
        let chosen = locked(&state.requests).values().filter(|(_, it)| it.call.is_some()).min_by_key(rank).cloned();
        let has_room = state.open_questions.load(SeqCst) < MAX_QUESTIONS;
        let (true, Some((_, request))) = (has_room, chosen) else {
            let line = format!("a question outside any call, or one too many: {}", params["message"]);
            state.log.record("refused", &line);
            return None;
        };
        state.open_questions.fetch_add(1, SeqCst);
        request.open_questions.fetch_add(1, SeqCst);
        scopeguard::defer! {
            state.open_questions.fetch_sub(1, SeqCst);
            request.open_questions.fetch_sub(1, SeqCst);
            for (_, waiting) in locked(&state.requests).values() {
                waiting.activity.notify_one();
            }
        }
        request.ended.run_until_cancelled(ask_operator(state, request.call?, params)).await
    }
}

/// Puts a form to the operator, and returns MCP's answer to it.
pub async fn ask_operator(state: &McpConnectionState, call: CallId, params: &Value) -> Value {
    let mut form = params.clone();
    state.shared.secrets.redact_value(&mut form);
    let (answer, answered) = oneshot::channel();
    let message = form["message"].as_str().unwrap_or_default().to_owned();
    let question = ElicitationRequest { call, message, schema: form["requestedSchema"].clone(), answer };
    if !question.schema.is_object() || !state.shared.notify(McpNotice::Question(question)) {
        state.log.record("refused", &format!("a question with no form, or nobody to answer it: {}", form["message"]));
        return json!({"action": "decline"});
    }
    match answered.await {
        Ok(Some(mut content)) => {
            for (name, field) in params["requestedSchema"]["properties"].as_object().into_iter().flatten() {
                if let Some(default) = field.get("default") {
                    content.entry(name).or_insert_with(|| default.clone());
                }
            }
            json!({"action": "accept", "content": content})
        }
        Ok(None) => json!({"action": "decline"}),
        Err(_) => json!({"action": "cancel"}),
    }
}
