//! An MCP server written against the wire format, so that it can have the quirks that no SDK allows.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

#[derive(Default)]
pub struct Peer {
    /// Speaks 2026-07-28.
    pub stateless: bool,
    /// Beyond its working tools; they come on a second page.
    pub more_tools: Vec<Value>,
    pub has_library: bool,
    pub ignores_pings: bool,
    pub heard: Vec<Value>,
    pub sessions: usize,
    pub running: usize,
    pub most_running: usize,
    pub questions: HashMap<String, oneshot::Sender<Value>>,
    pub task_input: Option<Value>,
}

impl Peer {
    pub fn heard(&self, method: &str) -> Vec<Value> {
        self.heard
            .iter()
            .filter(|message| message["method"] == method)
            .map(|message| message["params"].clone())
            .collect()
    }
}

const READS: [&str; 9] = ["session", "count", "hang", "slow", "ask", "grow", "job", "odd", "broken"];

fn text(text: impl ToString) -> Value {
    json!({"content": [{"type": "text", "text": text.to_string()}]})
}

fn form() -> Value {
    let properties = json!({"name": {"type": "string"}, "age": {"type": "integer", "default": 30}});
    json!({"method": "elicitation/create", "params": {"message": "Who?", "requestedSchema": {"type": "object", "properties": properties}}})
}

pub struct Exchange {
    pub peer: Arc<Mutex<Peer>>,
    pub session: usize,
    pub out: mpsc::UnboundedSender<String>,
}

impl Exchange {
    pub async fn handle(self, message: Value) {
        self.peer.lock().unwrap().heard.push(message.clone());
        let (id, params) = (&message["id"], &message["params"]);
        let result = match message["method"].as_str() {
            _ if id.is_null() => return,
            None => {
                return drop(
                    self.peer
                        .lock()
                        .unwrap()
                        .questions
                        .remove(id.as_str().unwrap())
                        .unwrap()
                        .send(message["result"].clone()),
                );
            }
            Some("ping") if self.peer.lock().unwrap().ignores_pings => return,
            Some("subscriptions/listen") => return,
            Some("tools/call") if params["name"] == "broken" => {
                return self
                    .out
                    .send(format!(r#"{{"result": {{"mean": NaN}}, "jsonrpc": "2.0", "id": {id}}}"#))
                    .unwrap();
            }
            Some("tools/call") if params["name"] == "cut" || params["name"] == "long" => {
                let content = match params["name"].as_str() {
                    Some("cut") => r#""content": [{"type": "text", "text": "Launch notes \ud83d"}]"#,
                    _ => r#""content": [], "structuredContent": {"id": 12345678901234567890123}"#,
                };
                return self.out.send(format!(r#"{{"jsonrpc": "2.0", "id": {id}, "result": {{{content}}}}}"#)).unwrap();
            }
            Some("tools/call") => Some(self.call(params).await),
            Some(method) => self.look_up(method, params),
        };
        self.say(match result {
            Some(result) => json!({"id": id, "result": result}),
            None => json!({"id": id, "error": {"code": -32601, "message": "no such method"}}),
        });
    }

    fn say(&self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        _ = self.out.send(message.to_string());
    }

    fn look_up(&self, method: &str, params: &Value) -> Option<Value> {
        let mut peer = self.peer.lock().unwrap();
        let capabilities = json!({"tools": {"listChanged": true}, "resources": {}, "prompts": {}});
        let library = |item: Value| Vec::from_iter(peer.has_library.then_some(item));
        Some(match method {
            "server/discover" if peer.stateless => {
                json!({"resultType": "complete", "supportedVersions": ["2026-07-28"], "capabilities": capabilities, "ttlMs": 0, "cacheScope": "private"})
            }
            "initialize" => {
                json!({"protocolVersion": "2025-06-18", "capabilities": capabilities, "serverInfo": {"name": "peer", "version": "1"}})
            }
            "ping" | "tasks/cancel" => json!({}),
            "tools/list" if params["cursor"].is_null() => {
                let tool = |name| json!({"name": name, "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": name != "write"}});
                json!({"tools": READS.into_iter().chain(["write"]).map(tool).collect::<Vec<_>>(), "nextCursor": "more"})
            }
            // Like some real servers, it gives the same cursor for ever.
            "tools/list" => json!({"tools": peer.more_tools, "nextCursor": "more"}),
            "resources/list" => json!({"resources": library(json!({"uri": "note://1", "name": "note"}))}),
            "prompts/list" => json!({"prompts": library(json!({"name": "greet"}))}),
            "resources/read" => json!({"contents": [{"uri": params["uri"], "text": "the note"}]}),
            "prompts/get" => {
                json!({"messages": [{"role": "user", "content": {"type": "text", "text": params["arguments"]["who"]}}]})
            }
            "tasks/update" => {
                peer.task_input = Some(params["inputResponses"]["who"].clone());
                json!({"resultType": "complete"})
            }
            "tasks/get" => match &peer.task_input {
                None => {
                    json!({"taskId": "j1", "status": "input_required", "inputRequests": {"who": form()}, "pollIntervalMs": 1})
                }
                Some(input) => json!({"taskId": "j1", "status": "completed", "result": text(input)}),
            },
            _ => return None,
        })
    }

    async fn call(&self, params: &Value) -> Value {
        let stateless = self.peer.lock().unwrap().stateless;
        match params["name"].as_str().unwrap() {
            "session" => text(self.session),
            "count" => text(self.peer.lock().unwrap().heard("tools/call").len()),
            "hang" => {
                self.say(json!({"method": "notifications/message", "params": {"level": "info", "data": "hanging"}}));
                std::future::pending().await
            }
            "slow" => {
                self.count_running(1);
                for done in 0..params["arguments"]["ticks"].as_u64().unwrap() {
                    let progress =
                        json!({"progressToken": params["_meta"]["progressToken"], "progress": done, "message": "busy"});
                    self.say(json!({"method": "notifications/progress", "params": progress}));
                    tokio::time::sleep(Duration::from_millis(50)).await;
                }
                self.count_running(-1);
                text(self.session)
            }
            "ask" if stateless && params["requestState"] == "asked" => text(&params["inputResponses"]["who"]),
            "ask" if stateless => {
                json!({"resultType": "input_required", "inputRequests": {"who": form()}, "requestState": "asked"})
            }
            "ask" => {
                let ((answer, answered), mut question) = (oneshot::channel(), form());
                question["id"] = "q".into();
                self.peer.lock().unwrap().questions.insert("q".into(), answer);
                self.say(question);
                text(answered.await.unwrap_or_default())
            }
            "grow" => {
                self.peer.lock().unwrap().more_tools.push(json!({"name": "grown"}));
                self.say(json!({"method": "notifications/tools/list_changed"}));
                text("grown")
            }
            "job" => {
                json!({"resultType": "task", "taskId": "j1", "status": "working", "statusMessage": "queued", "pollIntervalMs": 1})
            }
            "odd" => json!({"resultType": "complete", "content": [{"type": "chart", "bars": 3}, "bare"]}),
            name => text(name),
        }
    }

    fn count_running(&self, change: isize) {
        let mut peer = self.peer.lock().unwrap();
        peer.running = peer.running.strict_add_signed(change);
        peer.most_running = peer.most_running.max(peer.running);
    }
}
