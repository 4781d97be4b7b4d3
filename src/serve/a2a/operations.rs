//! A2A's operations, for both bindings. A caller reaches only the tasks that it gave to this agent.

use std::sync::Arc;

use ::a2a::{A2AError, StreamResponse};
use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use serde_json::{Value, json};

use super::{
    A2aRequest, Result,
    projection::{TaskChange, TaskProjection},
    view::TaskViewOptions,
};
use crate::{
    a2a::{A2aOperation, A2aVersion, JsonFields, downgrade_event},
    client::Client,
    protocol::*,
};

pub enum A2aResponse {
    One(Value),
    Stream(BoxStream<'static, Result<Value>>),
}

pub struct RequestParams(pub JsonFields);

impl RequestParams {
    /// As in protobuf, an empty string is no string.
    pub fn text(&self, key: &str) -> Result<Option<&str>> {
        match self.0.get(key) {
            Some(Value::String(text)) => Ok(Some(text.as_str()).filter(|text| !text.is_empty())),
            Some(_) => Err(A2AError::invalid_params(format!("`{key}` must be a string"))),
            None => Ok(None),
        }
    }

    pub fn required(&self, key: &str) -> Result<&str> {
        self.text(key)?.ok_or_else(|| A2AError::invalid_params(format!("`{key}` is missing")))
    }

    /// A number or a flag, which in a URL's query is text.
    pub fn parsed<T: std::str::FromStr>(&self, key: &str, expected: &str) -> Result<Option<T>> {
        let parse = |value: &Value| value.as_str().map_or_else(|| value.to_string().parse(), str::parse).ok();
        let invalid = || A2AError::invalid_params(format!("`{key}` must be {expected}"));
        self.0.get(key).map(|value| parse(value).ok_or_else(invalid)).transpose()
    }

    pub fn view_options(&self) -> Result<TaskViewOptions> {
        let history = self.parsed("historyLength", "a whole number, 0 or more")?;
        Ok(TaskViewOptions { history: history.unwrap_or(usize::MAX), artifacts: true })
    }
}

impl A2aRequest {
    pub(super) async fn perform(&self, operation: A2aOperation, params: RequestParams) -> Result<A2aResponse> {
        Ok(A2aResponse::One(match operation {
            A2aOperation::Send => self.send(params).await?,
            A2aOperation::Stream => return self.send_streaming(params).await,
            A2aOperation::Get => {
                self.current_task(&*self.find_task(params.required("id")?).await?, params.view_options()?).await?
            }
            A2aOperation::List => self.list(&params).await?,
            A2aOperation::Cancel => self.cancel(&*self.find_task(params.required("id")?).await?).await?,
            A2aOperation::Subscribe => {
                let projection = self.find_task(params.required("id")?).await?;
                if projection.state().has_ended() {
                    let id = projection.id();
                    return Err(A2AError::unsupported_operation(format!("task {id} has ended; get it instead")));
                }
                let len = projection.len();
                return self.stream(projection, len, TaskViewOptions::FULL, self.version == A2aVersion::Legacy).await;
            }
            A2aOperation::SetWebhook
            | A2aOperation::GetWebhook
            | A2aOperation::ListWebhooks
            | A2aOperation::DeleteWebhook => self.on_webhook(operation, params).await?,
            A2aOperation::ExtendedCard => {
                return Err(A2AError::unsupported_operation("this agent has no extended card"));
            }
        }))
    }

    /// Another caller's task is reported as not found.
    pub(super) async fn find_task(&self, id: &str) -> Result<Arc<TaskProjection>> {
        let not_found = || A2AError::task_not_found(truncate(id, 100));
        let run = id.split('-').next().unwrap_or_default().parse().map_err(|_| not_found())?;
        let projection = self.state.projections.get(run).await?.ok_or_else(not_found)?;
        // The latest tasks to end stay in memory, even when retention has dropped their runs.
        let is_dropped = projection.state().has_ended()
            && self.state.http.cluster().retention.drops_history()
            && matches!(self.state.http.client.run_of(run).await, Err(EngineError::Refused(_)));
        if is_dropped || !self.owns(&projection) || projection.id() != id {
            return Err(not_found());
        }
        Ok(projection)
    }

    pub(super) async fn find_run(&self, run: RunId) -> Result<Arc<TaskProjection>> {
        let projection = self.state.projections.get(run).await?;
        projection.filter(|projection| self.owns(projection)).ok_or_else(|| A2AError::task_not_found(&run.to_string()))
    }

    pub(super) fn owns(&self, projection: &TaskProjection) -> bool {
        projection.origin.caller == self.caller && projection.origin.agent == self.agent
    }

    /// Completes when the listener closes, or a reload takes this agent away from the caller.
    pub(super) async fn closed_or_revoked(&self) {
        let http = &self.state.http;
        let revoked = http.caller_revoked(&self.caller, |cluster| cluster.may_reach(&self.caller, &self.agent));
        http.closing.run_until_cancelled(revoked).await;
    }

    pub(super) fn client(&self) -> Client {
        self.state.http.client.named(&format!("{} (A2A)", self.caller))
    }

    pub(super) fn encode_event(&self, event: &StreamResponse) -> Value {
        if self.version == A2aVersion::Legacy { downgrade_event(event) } else { json!(event) }
    }

    pub(super) async fn current_task(&self, projection: &TaskProjection, options: TaskViewOptions) -> Result<Value> {
        let task = projection.task(&self.state.http, projection.len(), options).await?;
        Ok(if self.version == A2aVersion::Legacy { downgrade_event(&StreamResponse::Task(task)) } else { json!(task) })
    }

    async fn cancel(&self, projection: &TaskProjection) -> Result<Value> {
        if !projection.state().has_ended() {
            let done = self.client().submit(Command::CancelA2aTask { run: projection.run }).await;
            self.state.projections.catch_up().await?;
            if !projection.state().has_ended() {
                done?;
            }
        }
        match projection.state() {
            TaskState::Canceled => self.current_task(projection, TaskViewOptions::FULL).await,
            _ => Err(A2AError::task_not_cancelable(&projection.id())),
        }
    }

    /// The task as of `len` updates, then each later one, until it ends or, with `until_asked`, needs input.
    pub(super) async fn stream(
        &self,
        projection: Arc<TaskProjection>,
        len: usize,
        options: TaskViewOptions,
        until_asked: bool,
    ) -> Result<A2aResponse> {
        let first = self.encode_event(&StreamResponse::Task(projection.task(&self.state.http, len, options).await?));
        let later =
            stream::unfold((self.clone(), projection, Some(len)), move |(request, projection, index)| async move {
                let (event, next) = request.next_event(&projection, index?, until_asked).await?;
                Some((event, (request, projection, next)))
            });
        Ok(A2aResponse::Stream(stream::once(async { Ok(first) }).chain(later).boxed()))
    }

    /// Waits for the first event from `index` on. It comes with the index to go on from, unless it ends the stream.
    async fn next_event(
        &self,
        projection: &TaskProjection,
        mut index: usize,
        until_asked: bool,
    ) -> Option<(Result<Value>, Option<usize>)> {
        if !self.state.http.cluster().may_reach(&self.caller, &self.agent) {
            return None;
        }
        loop {
            let update = tokio::select! {
                biased;
                update = projection.wait_for_update(index) => update?,
                () = self.closed_or_revoked() => return None,
            };
            let asks = matches!(update.change, TaskChange::Status { state: TaskState::InputRequired, .. });
            let is_last = until_asked && asks && projection.log.borrow().status_index == index;
            index += 1;
            if let Some(event) = projection.event(&self.state.http, &update).await.transpose() {
                let next = (!is_last && event.is_ok()).then_some(index);
                return Some((event.map(|event| self.encode_event(&event)), next));
            }
        }
    }
}
