//! An outside agent's MCP client, written against the wire format of both generations.

use serde_json::{Value, json};

use super::http;

pub const OLD: &str = "2025-11-25";
pub const NEW: &str = "2026-07-28";

pub struct Outsider {
    url: String,
    token: String,
    version: &'static str,
    session: Option<String>,
}

/// The messages that answer one request. To drop it is to go away.
pub struct Stream {
    response: reqwest::Response,
    unread: String,
}

impl Outsider {
    pub async fn connect(url: &str, token: &str, version: &'static str) -> Self {
        let mut client = Self { url: format!("{url}/mcp"), token: token.into(), version, session: None };
        let hello = json!({"protocolVersion": OLD, "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
        let (method, params) = if version == OLD { ("initialize", hello) } else { ("server/discover", json!({})) };
        let stream = client.send(method, params).await;
        client.session = stream.response.headers().get("mcp-session-id").map(|id| id.to_str().unwrap().into());
        assert_eq!(stream.result().await["capabilities"], json!({"tools": {}}));
        client
    }

    /// Every request has the id 1, as each client's first does.
    pub async fn send(&self, method: &str, mut params: Value) -> Stream {
        let mut request = http().post(&self.url).bearer_auth(&self.token);
        let mut headers = vec![
            ("accept", "application/json, text/event-stream"),
            ("content-type", "application/json"),
            ("mcp-protocol-version", self.version),
        ];
        if self.version == NEW {
            params["_meta"]["io.modelcontextprotocol/protocolVersion"] = NEW.into();
            params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = json!({});
            headers.push(("mcp-method", method));
            headers.extend(params["name"].as_str().map(|name| ("mcp-name", name)));
        }
        headers.extend(self.session.as_deref().map(|id| ("mcp-session-id", id)));
        for (name, value) in headers {
            request = request.header(name, value);
        }
        let mut message = json!({"jsonrpc": "2.0", "method": method, "params": params});
        if !method.starts_with("notifications/") {
            message["id"] = 1.into();
        }
        let response = request.body(message.to_string()).send().await.unwrap();
        assert!(response.status().is_success(), "{}: {:?}", response.status(), response.text().await);
        Stream { response, unread: String::new() }
    }

    pub async fn end(self) {
        let request = http().delete(&self.url).bearer_auth(&self.token).header("mcp-session-id", self.session.unwrap());
        assert_eq!(request.send().await.unwrap().status(), 204);
    }

    pub async fn tools(&self) -> Vec<String> {
        let listed = self.send("tools/list", json!({})).await.result().await;
        listed["tools"].as_array().unwrap().iter().map(|tool| tool["name"].as_str().unwrap().into()).collect()
    }

    /// Takes what [`call`](crate::support::call) makes.
    pub async fn start(&self, call: Value) -> Stream {
        let params = json!({"name": call["tool"], "arguments": call["arguments"], "_meta": {"progressToken": "p"}});
        self.send("tools/call", params).await
    }

    pub async fn call(&self, call: Value) -> Value {
        self.start(call).await.result().await
    }
}

impl Stream {
    pub async fn next(&mut self) -> Value {
        loop {
            while let Some((line, rest)) = self.unread.split_once('\n') {
                let message = line.strip_prefix("data:").and_then(|data| serde_json::from_str(data).ok());
                self.unread = rest.into();
                if let Some(message) = message {
                    return message;
                }
            }
            let piece = tokio::time::timeout(std::time::Duration::from_secs(60), self.response.chunk()).await.unwrap();
            self.unread += &String::from_utf8_lossy(&piece.unwrap().expect("the stream has ended"));
        }
    }

    /// All that is still sent, until the stream ends.
    pub async fn rest(self) -> String {
        self.unread + &self.response.text().await.unwrap()
    }

    /// The first report of progress that holds `text`.
    pub async fn progress(&mut self, text: &str) -> Value {
        loop {
            let message = self.next().await;
            assert_eq!(message["method"], "notifications/progress", "{message}");
            if message["params"]["message"].as_str().unwrap().contains(text) {
                return message["params"].clone();
            }
        }
    }

    pub async fn result(mut self) -> Value {
        loop {
            let message = self.next().await;
            if message["id"] == 1 {
                return message.get("result").unwrap_or_else(|| panic!("{message}")).clone();
            }
        }
    }
}

/// The text of a result that is an error.
#[track_caller]
pub fn error(result: &Value) -> &str {
    assert_eq!(result["isError"], true, "{result}");
    result["content"][0]["text"].as_str().unwrap()
}
