//! A2A's operations, apart from how they travel. A caller reaches only the tasks that it gave to this agent.

use std::sync::Arc;

use ::a2a::{A2AError, StreamResponse};
use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use serde_json::{Value, json};

use super::{
    Result, Visit,
    feed::{Change, Feed},
    unavailable,
    view::Extent,
};
use crate::{
    a2a::{Fields, Operation, Version, legacy_event},
    protocol::*,
};

pub enum Response {
    One(Value),
    Stream(BoxStream<'static, Result<Value>>),
}

pub struct Params(pub Fields);

impl Params {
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

    pub fn extent(&self) -> Result<Extent> {
        let history = self.parsed("historyLength", "a whole number, 0 or more")?;
        Ok(Extent { history: history.unwrap_or(usize::MAX), artifacts: true })
    }
}

impl Visit {
    pub(super) async fn perform(&self, operation: Operation, params: Params) -> Result<Response> {
        Ok(Response::One(match operation {
            Operation::Send => self.send(params).await?,
            Operation::Stream => return self.send_streaming(params).await,
            Operation::Get => self.current(&*self.own(params.required("id")?).await?, params.extent()?).await?,
            Operation::List => self.list(&params).await?,
            Operation::Cancel => self.cancel(&*self.own(params.required("id")?).await?).await?,
            Operation::Subscribe => {
                let feed = self.own(params.required("id")?).await?;
                if feed.state().has_ended() {
                    return Err(A2AError::unsupported_operation(format!(
                        "task {} has ended; get it instead",
                        feed.id()
                    )));
                }
                let len = feed.len();
                return self.stream(feed, len, Extent::WHOLE, self.version == Version::Legacy).await;
            }
            Operation::SetWebhook | Operation::GetWebhook | Operation::ListWebhooks | Operation::DeleteWebhook => {
                self.on_webhook(operation, params).await?
            }
            Operation::ExtendedCard => return Err(A2AError::unsupported_operation("this agent has no extended card")),
        }))
    }

    /// Another's task is one that does not exist.
    pub(super) async fn own(&self, id: &str) -> Result<Arc<Feed>> {
        let feed = match id.split('-').next().unwrap_or_default().parse() {
            Ok(run) => self.desk.hub.feed(run).await.map_err(unavailable)?,
            Err(_) => None,
        };
        feed.filter(|feed| self.owns(feed) && feed.id() == id).ok_or_else(|| A2AError::task_not_found(head(id, 100)))
    }

    pub(super) async fn own_run(&self, run: RunId) -> Result<Arc<Feed>> {
        let feed = self.desk.hub.feed(run).await.map_err(unavailable)?;
        feed.filter(|feed| self.owns(feed)).ok_or_else(|| A2AError::task_not_found(&run.to_string()))
    }

    pub(super) fn owns(&self, feed: &Feed) -> bool {
        feed.origin.caller == self.caller && feed.origin.agent == self.agent
    }

    pub(super) fn client(&self) -> Client {
        self.desk.site.client.named(&format!("{} (A2A)", self.caller))
    }

    pub(super) fn word(&self, event: &StreamResponse) -> Value {
        if self.version == Version::Legacy { legacy_event(event) } else { json!(event) }
    }

    pub(super) async fn current(&self, feed: &Feed, extent: Extent) -> Result<Value> {
        let task = self.desk.task(feed, feed.len(), extent).await?;
        Ok(if self.version == Version::Legacy { legacy_event(&StreamResponse::Task(task)) } else { json!(task) })
    }

    async fn cancel(&self, feed: &Feed) -> Result<Value> {
        if !feed.state().has_ended() {
            let done = self.client().submit(Command::CancelServed { run: feed.run }).await;
            self.desk.hub.catch_up().await.map_err(unavailable)?;
            if let (Err(refusal), false) = (done, feed.state().has_ended()) {
                return Err(unavailable(refusal));
            }
        }
        match feed.state() {
            TaskState::Canceled => self.current(feed, Extent::WHOLE).await,
            _ => Err(A2AError::task_not_cancelable(&feed.id())),
        }
    }

    /// The task as of `len` updates, then each later one, until it ends or, with `until_asked`, needs input.
    pub(super) async fn stream(
        &self,
        feed: Arc<Feed>,
        len: usize,
        extent: Extent,
        until_asked: bool,
    ) -> Result<Response> {
        let first = self.word(&StreamResponse::Task(self.desk.task(&feed, len, extent).await?));
        let later = stream::unfold((self.clone(), feed, Some(len)), move |(visit, feed, next)| async move {
            let mut index = next?;
            loop {
                let update = tokio::select! {
                    biased;
                    update = feed.update(index) => update?,
                    () = visit.desk.site.closing.cancelled() => return None,
                };
                let asks = matches!(update.change, Change::Status { state: TaskState::InputRequired, .. });
                let is_last = until_asked && asks && feed.log.borrow().status_at == index;
                index += 1;
                if let Some(event) = visit.desk.event(&feed, &update).await.transpose() {
                    let next = (!is_last && event.is_ok()).then_some(index);
                    return Some((event.map(|event| visit.word(&event)), (visit, feed, next)));
                }
            }
        });
        Ok(Response::Stream(stream::once(async { Ok(first) }).chain(later).boxed()))
    }
}
