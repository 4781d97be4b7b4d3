//! One call from its first request to its result, through the server's questions and its polled tasks.

use std::{collections::HashSet, time::Duration};

use serde_json::{Map, Value, json};
use tokio::time::sleep;

use super::{
    McpCaller, McpFailure, McpNotice,
    catalog::CatalogEntryKind,
    connection::McpConnection,
    handler::{self, MIN_PROGRESS_INTERVAL},
};

const MAX_ROUND_TRIPS: usize = 50;
const DEFAULT_POLL_INTERVAL: Duration = Duration::from_millis(500);
const MAX_POLL_INTERVAL: Duration = Duration::from_secs(30);

pub struct RoundTrips<'a> {
    pub connection: &'a McpConnection,
    pub caller: &'a McpCaller,
    pub timeout: Option<Duration>,
}

impl RoundTrips<'_> {
    /// `queued` is called once the first request has its place on the connection.
    pub async fn call(
        &self,
        kind: CatalogEntryKind,
        name: &str,
        arguments: &Value,
        queued: impl FnOnce(),
    ) -> Result<Value, McpFailure> {
        let method = if let CatalogEntryKind::Resource(operation) = kind { operation.method() } else { "tools/call" };
        let params = || match kind {
            CatalogEntryKind::Resource(_) => arguments.clone(),
            CatalogEntryKind::Tool => json!({"name": name, "arguments": arguments}),
            CatalogEntryKind::ToolAsTask => json!({"name": name, "task": {}, "arguments": arguments}),
        };
        let pending = Box::pin(self.connection.send(method, params(), Some(self.caller))).await;
        queued();
        let mut reply = pending?.reply(self.timeout).await?;
        // What few calls need is boxed, so that the future of every other call need not have room for it.
        if reply["resultType"] == "input_required" {
            reply = Box::pin(self.give_input(method, params(), reply)).await?;
        }
        let task = match kind {
            CatalogEntryKind::Resource(operation) => return Ok(operation.into_tool_result(reply)),
            _ if reply["resultType"] == "task" => reply,
            CatalogEntryKind::ToolAsTask if reply["task"].is_object() => reply["task"].take(),
            _ => return Ok(reply),
        };
        Box::pin(self.poll(task)).await
    }

    /// Sends the request again with the answers to the server's questions, until it has no more.
    async fn give_input(&self, method: &str, params: Value, mut reply: Value) -> Result<Value, McpFailure> {
        for _ in 0..MAX_ROUND_TRIPS {
            let mut params = params.clone();
            match self.answer(&reply["inputRequests"], &mut HashSet::new()).await? {
                answers if answers.is_empty() => sleep(MIN_PROGRESS_INTERVAL).await,
                answers => params["inputResponses"] = answers.into(),
            }
            if let Some(state) = reply.get("requestState").filter(|state| !state.is_null()) {
                params["requestState"] = state.clone();
            }
            reply = self.follow_up(method, params).await?;
            if reply["resultType"] != "input_required" {
                return Ok(reply);
            }
        }
        Err(self.lost(&format!("still wants input after {MAX_ROUND_TRIPS} rounds")))
    }

    /// The server has the call by now, so no later failure may be reported as `NotSent`.
    async fn follow_up(&self, method: &str, params: Value) -> Result<Value, McpFailure> {
        let reply = async { self.connection.send(method, params, Some(self.caller)).await?.reply(self.timeout).await };
        reply.await.map_err(|failure| match failure {
            McpFailure::NotSent(cause) => McpFailure::Lost(cause),
            other => other,
        })
    }

    async fn answer(&self, requests: &Value, answered: &mut HashSet<String>) -> Result<Map<String, Value>, McpFailure> {
        let mut answers = Map::new();
        for (key, request) in requests.as_object().into_iter().flatten() {
            if !answered.insert(key.clone()) {
                continue;
            }
            if request["method"] != "elicitation/create" {
                return Err(self.lost(&format!("needs {}, which Flightdeck does not offer", request["method"])));
            }
            let answer = handler::ask_operator(&self.connection.state, self.caller.call, &request["params"]).await;
            answers.insert(key.clone(), answer);
        }
        Ok(answers)
    }

    /// A task that answers its polls is making progress.
    async fn poll(&self, mut task: Value) -> Result<Value, McpFailure> {
        let id = json!({"taskId": task["taskId"]});
        let unfinished = scopeguard::guard((), |()| self.connection.send_and_forget("tasks/cancel", id.clone()));
        let request =
            async |method, params| self.follow_up(method, params).await.map_err(|it| McpFailure::Lost(it.to_string()));
        let (mut answered, mut last_message) = (HashSet::new(), Value::Null);
        let outcome = loop {
            match task["status"].as_str().unwrap_or_default() {
                "cancelled" => break Err(self.lost("canceled the call before it ended")),
                "completed" | "failed" | "input_required" if !self.connection.is_stateless() => {
                    break Ok(request("tasks/result", id.clone()).await?);
                }
                "completed" if task["result"].is_object() => break Ok(task["result"].take()),
                "failed" if task["error"].is_object() => {
                    let text = self.connection.state.describe(&format!("failed the call: {}", task["error"]));
                    break Err(McpFailure::Refused(text));
                }
                "input_required" => {
                    let answers = self.answer(&task["inputRequests"], &mut answered).await?;
                    if !answers.is_empty() {
                        request("tasks/update", json!({"taskId": id["taskId"], "inputResponses": answers})).await?;
                    }
                }
                "working" => {}
                // Only the reply that makes a task may leave out how it ended.
                "completed" | "failed" if task["resultType"] == "task" => {}
                _ => return Err(self.lost(&format!("says that the call is {}, and gives no result", task["status"]))),
            }
            if let Some(message) = task["statusMessage"].as_str().filter(|message| last_message != *message) {
                let (state, call) = (&self.connection.state, self.caller.call);
                let text = Some(state.log.sanitize(message));
                state.shared.notify(McpNotice::Progress { call, done: 0.0, total: None, message: text });
                last_message = message.into();
            }
            let millis = task["pollIntervalMs"].as_u64().or(task["pollInterval"].as_u64());
            let interval = millis.map_or(DEFAULT_POLL_INTERVAL, Duration::from_millis);
            sleep(interval.clamp(MIN_PROGRESS_INTERVAL, MAX_POLL_INTERVAL)).await;
            task = request("tasks/get", id.clone()).await?;
        };
        scopeguard::ScopeGuard::into_inner(unfinished);
        outcome
    }

    fn lost(&self, what: &str) -> McpFailure {
        McpFailure::Lost(self.connection.state.describe(what))
    }
}
