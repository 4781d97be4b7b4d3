//! An A2A caller that shows the wire as it is.

use futures_util::{StreamExt, stream::BoxStream};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::serve::{TOKEN, http};

pub struct Caller {
    pub url: String,
    pub token: String,
    runtime: Runtime,
}

/// Dropping it closes the connection.
pub struct Stream<'a>(&'a Runtime, BoxStream<'static, Value>);

impl Iterator for Stream<'_> {
    type Item = Value;

    fn next(&mut self) -> Option<Value> {
        self.0.block_on(self.1.next())
    }
}

pub fn message(id: &str, text: &str) -> Value {
    json!({"messageId": id, "role": "ROLE_USER", "parts": [{"text": text}]})
}

pub fn with(mut object: Value, key: &str, value: impl Into<Value>) -> Value {
    object[key] = value.into();
    object
}

pub fn state(task: &Value) -> &str {
    task["status"]["state"].as_str().unwrap_or_else(|| panic!("{task}")).trim_start_matches("TASK_STATE_")
}

/// The text of its status, or else its result.
pub fn said(task: &Value) -> &str {
    let result = task["artifacts"].as_array().into_iter().flatten().find(|artifact| artifact["name"] == "result");
    result.unwrap_or(&task["status"]["message"])["parts"][0]["text"].as_str().unwrap_or_default()
}

/// The run that a served task's id begins with.
pub fn run_of(task: &Value) -> &str {
    task["id"].as_str().unwrap_or_else(|| panic!("{task}")).split('-').next().unwrap()
}

impl Caller {
    /// The id under which this caller knows a run.
    pub fn id_of(&self, run: &str) -> String {
        let listed = self.rpc("ListTasks", json!({}));
        let task = listed["tasks"].as_array().unwrap().iter().find(|task| run_of(task) == run).unwrap();
        task["id"].as_str().unwrap().into()
    }

    pub fn new(base: &str) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        Self { url: format!("{base}/agents/lead"), token: TOKEN.into(), runtime }
    }

    fn open(&self, method: &str, url: &str, body: Option<String>) -> reqwest::Response {
        let _inside = self.runtime.enter();
        let request = http().request(method.parse().unwrap(), url).bearer_auth(&self.token);
        let request = request.header("content-type", "application/json").timeout(std::time::Duration::from_secs(60));
        self.runtime.block_on(request.body(body.unwrap_or_default()).send()).unwrap()
    }

    pub fn raw(&self, method: &str, url: &str, body: Option<String>) -> (u16, String) {
        let response = self.open(method, url, body);
        (response.status().as_u16(), self.runtime.block_on(response.text()).unwrap())
    }

    pub fn rest(&self, method: &str, path: &str, body: Option<Value>) -> (u16, Value) {
        let (status, text) = self.raw(method, &format!("{}{path}", self.url), body.map(|body| body.to_string()));
        (status, serde_json::from_str(&text).unwrap())
    }

    /// The result, or else the error.
    pub fn rpc(&self, method: &str, params: Value) -> Value {
        let mut reply = self.rest("POST", "", Some(request(method, params))).1;
        if reply["error"].is_null() { reply["result"].take() } else { reply["error"].take() }
    }

    pub fn send(&self, message: Value) -> Value {
        let reply = self.rpc("SendMessage", json!({"message": message}));
        reply.get("task").unwrap_or(&reply).clone()
    }

    pub fn start(&self, message: Value) -> Value {
        self.rpc("SendMessage", json!({"message": message, "configuration": {"returnImmediately": true}}))["task"]
            .take()
    }

    pub fn get(&self, id: &str) -> Value {
        self.rpc("GetTask", json!({"id": id}))
    }

    pub fn stream(&self, method: &str, params: Value) -> Stream<'_> {
        let response = self.open("POST", &self.url, Some(request(method, params).to_string()));
        let events = sse_stream::SseByteStream::new(response.bytes_stream()).filter_map(async |event| {
            Some(serde_json::from_str::<Value>(&event.unwrap().data?).unwrap()["result"].take())
        });
        Stream(&self.runtime, events.boxed())
    }
}

fn request(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
}
