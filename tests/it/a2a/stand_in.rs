//! An HTTP server on loopback whose answers are set by the test: a remote agent with faults, or a webhook.

use std::sync::{Arc, Mutex};

use axum::{
    Router,
    http::{HeaderMap, StatusCode, Uri},
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};

#[derive(Clone)]
pub struct Heard {
    pub path: String,
    pub headers: HeaderMap,
    pub body: Value,
}

pub struct StandIn {
    pub url: String,
    heard: Arc<Mutex<Vec<Heard>>>,
    _runtime: tokio::runtime::Runtime,
}

pub enum Reply {
    Body(Value),
    Result(Value),
    Error(i32),
    /// These results, and then the stream ends.
    Stream(Vec<Value>),
    Status(u16),
    /// A status and a body, after this many seconds.
    Text(u16, String, u64),
    Never,
}

impl StandIn {
    /// `reply` also gets how many requests with the same JSON-RPC method came before.
    pub fn start(reply: impl Fn(&Heard, usize) -> Reply + Send + Sync + 'static) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let (url, heard) = (format!("http://{}", listener.local_addr().unwrap()), Arc::<Mutex<Vec<Heard>>>::default());
        let (log, reply) = (heard.clone(), Arc::new(reply));
        let answer = move |uri: Uri, headers: HeaderMap, body: String| {
            let heard =
                Heard { path: uri.path().into(), headers, body: serde_json::from_str(&body).unwrap_or_default() };
            let mut log = log.lock().unwrap();
            let reply = reply(&heard, log.iter().filter(|earlier| earlier.method() == heard.method()).count());
            log.push(heard);
            respond(reply)
        };
        runtime.spawn(async { axum::serve(listener, Router::new().fallback(answer)).await });
        Self { url, heard, _runtime: runtime }
    }

    /// An agent whose card, at the older path, says that it speaks 1.0 and streams.
    pub fn agent(reply: impl Fn(&str, usize) -> Reply + Send + Sync + 'static) -> Self {
        Self::start(move |heard, earlier| match &*heard.path {
            "/.well-known/agent.json" => Reply::Body(card("/rpc")),
            "/rpc" => reply(heard.method(), earlier),
            _ => Reply::Status(404),
        })
    }

    pub fn heard(&self) -> Vec<Heard> {
        self.heard.lock().unwrap().clone()
    }

    pub fn calls(&self, method: &str) -> Vec<Value> {
        self.heard().iter().filter(|heard| heard.method() == method).map(|heard| heard.body["params"].clone()).collect()
    }
}

impl Heard {
    pub fn method(&self) -> &str {
        self.body["method"].as_str().unwrap_or_default()
    }
}

pub fn card(url: &str) -> Value {
    let interface = json!({"url": url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0"});
    json!({"name": "stand-in", "supportedInterfaces": [interface], "capabilities": {"streaming": true}})
}

async fn respond(reply: Reply) -> Response {
    let result = |result| json!({"jsonrpc": "2.0", "id": 1, "result": result});
    match reply {
        Reply::Body(body) => axum::Json(body).into_response(),
        Reply::Result(value) => axum::Json(result(value)).into_response(),
        Reply::Error(code) => axum::Json(json!({"id": 1, "error": {"code": code, "message": "no"}})).into_response(),
        Reply::Stream(events) => {
            let body: String = events.into_iter().map(|event| format!("data: {}\r\n\r\n", result(event))).collect();
            ([("content-type", "text/event-stream")], body).into_response()
        }
        Reply::Status(status) => StatusCode::from_u16(status).unwrap().into_response(),
        Reply::Text(status, text, seconds) => {
            tokio::time::sleep(std::time::Duration::from_secs(seconds)).await;
            (StatusCode::from_u16(status).unwrap(), text).into_response()
        }
        Reply::Never => std::future::pending().await,
    }
}
