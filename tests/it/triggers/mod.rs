//! Schedules, incoming webhooks, approval links and deadlines, on the real binary with a scripted model.

mod deadlines;
mod hooks;
mod links;
mod schedules;

use serde_json::{Value, json};

use crate::{
    monitoring::sink::Sink,
    serve::{TOKEN, http, project, serve},
    support::*,
};

/// The status and the body of the answer.
fn send(request: reqwest::RequestBuilder) -> (u16, String) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        let response = request.header("connection", "close").send().await.unwrap();
        (response.status().as_u16(), response.text().await.unwrap())
    })
}

fn events(project: &Project, kind: &str) -> Vec<Value> {
    project.list("events").into_iter().filter(|event| event["kind"] == kind).collect()
}

/// Waits for the message with this number, from 0.
fn message(sink: &Sink, number: usize) -> Value {
    serde_json::from_slice(&wait_for("a message", || sink.posted().get(number).cloned()).body).unwrap()
}

fn write(path: &str, content: &str) -> Value {
    call("workspace__write_file", json!({"path": path, "content": content}))
}
