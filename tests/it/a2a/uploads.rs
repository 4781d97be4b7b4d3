//! Many large requests at once share one memory budget.
#![cfg(target_os = "linux")]

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use serde_json::json;

use super::{caller::*, stand_in::*};
use crate::{
    serve::{TOKEN, project, serve},
    support::*,
};

const CALLERS: usize = 100;
const FILE_BYTES: usize = 4_000_000;

fn megabytes(server: &Running, field: &str) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{}/status", server.pid().as_raw_nonzero())).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    line.trim().trim_end_matches(" kB").parse::<usize>().unwrap() / 1000
}

/// The response, or `None` if the server closed the connection while the body was being sent.
fn post(url: &str, path: &str, body: &str) -> Option<String> {
    let mut stream = TcpStream::connect(url.trim_start_matches("http://")).unwrap();
    let head = format!(
        "POST {path} HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {TOKEN}\r\ncontent-type: application/json\r\n\
         accept: application/json, text/event-stream\r\nconnection: close\r\ncontent-length: {}\r\n\r\n",
        body.len()
    );
    let mut response = String::new();
    stream.write_all(head.as_bytes()).and_then(|()| stream.write_all(body.as_bytes())).ok()?;
    stream.read_to_string(&mut response).ok()?;
    Some(response)
}

/// Each caller sends `body` until it is taken.
fn stays_within_the_budget(path: &str, body: &str, expected: &str) {
    let project = project("agents: { lead: {} }\nserve: { a2a: { deduplicate: false, allow_private: true } }");
    let (server, url) = serve(&project, &[]);
    let is_busy = |response: &String| response.contains("busy with other large requests");
    std::thread::scope(|scope| {
        for _ in 0..CALLERS {
            scope.spawn(|| {
                let response = (0..20).find_map(|_| post(&url, path, body).filter(|it| !is_busy(it))).unwrap();
                assert!(response.contains(expected), "{response}");
            });
        }
    });
    let peak = megabytes(&server, "VmHWM:");
    assert!(peak < 300, "{peak} MB at the peak");
    wait_until("the memory to be given back", || megabytes(&server, "RssAnon:") < 80);
}

#[test]
fn files_in_messages() {
    let parts = json!([{"text": "Keep it."}, {"raw": "/".repeat(FILE_BYTES)}]);
    let body = json!({"message": with(message("m", ""), "parts", parts)});
    stays_within_the_budget("/agents/lead/message:send", &body.to_string(), "TASK_STATE_COMPLETED");
}

#[test]
fn files_at_urls() {
    let host = StandIn::start(|_, _| Reply::Text(200, "x".repeat(FILE_BYTES), 0));
    let body = json!({"message": with(message("m", ""), "parts", json!([{"text": "Keep it."}, {"url": host.url}]))});
    stays_within_the_budget("/agents/lead/message:send", &body.to_string(), "TASK_STATE_COMPLETED");
}

#[test]
fn bodies_for_the_gateway() {
    let body = json!({"jsonrpc": "2.0", "id": 1, "method": "ping", "padding": "x".repeat(FILE_BYTES)});
    stays_within_the_budget("/mcp", &body.to_string(), "\"result\"");
}

#[test]
fn a_body_that_would_swell_when_parsed_is_refused() {
    let project = project("agents: { lead: {} }");
    let (_server, url) = serve(&project, &[]);
    let response = post(&url, "/agents/lead", &format!("[{}0]", "0,".repeat(1_100_000))).unwrap();
    assert!(response.starts_with("HTTP/1.1 413") && response.contains("JSON values"), "{response}");
}
