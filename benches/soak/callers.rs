//! One visit of an outside client: over A2A, the MCP gateway or the control socket. Some vanish half-way.

use std::{path::PathBuf, sync::Arc, time::Duration};

use fastrand::Rng;
use flightdeck::{
    journal::StateFolder,
    protocol::{Command, QueryClient},
    serve::control::dial,
};
use serde_json::{Value, json};
use tokio::{io::AsyncWriteExt, time::timeout};

use crate::{
    TOKEN, count, http,
    outside::{NEW, OLD, Outsider},
    work,
};

pub struct Site {
    pub url: String,
    pub webhook: String,
    pub state: PathBuf,
}

/// Panics if a client that stays gets no proper answer.
pub async fn visit(site: Arc<Site>, mut random: Rng) {
    let stay = (random.u32(0..4) == 0).then(|| Duration::from_millis(random.u64(1..400)));
    let errand = async {
        match random.u32(0..20) {
            0..=7 => give_a_run(&site, &mut random).await,
            8..=12 => send_a_message(&site, &mut random).await,
            13..=17 => call_a_tool(&site, &mut random).await,
            18 => read_the_metrics(&site).await,
            _ => send_half_a_request(&site).await,
        }
    };
    if timeout(stay.unwrap_or(Duration::MAX), errand).await.is_err() {
        count("fault: client vanishes");
    }
}

async fn give_a_run(site: &Site, random: &mut Rng) {
    count("runs over the control socket");
    let client = dial(&StateFolder::open(&site.state).unwrap(), "visitor", false).await.unwrap();
    let agent = random.choice(work::AGENTS).unwrap();
    let run = Command::Run { prompt: work::prompt(random, agent, 0), agent: Some(agent.into()) };
    let run = client.submit(run).await.unwrap().task.unwrap();
    client.wait_idle(Some(vec![run])).await.unwrap();
}

async fn send_a_message(site: &Site, random: &mut Rng) {
    count("A2A messages");
    let url = format!("{}/agents/{}", site.url, random.choice(["plain", "plain", "fixed"]).unwrap());
    let rpc = async |method: &str, params: Value| {
        let body = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).to_string();
        let request = http().post(&url).bearer_auth(TOKEN).header("content-type", "application/json");
        let response = request.header("a2a-version", "1.0").body(body).send().await.unwrap();
        response.error_for_status().unwrap().text().await.unwrap()
    };
    let (id, text) = (random.u128(..).to_string(), work::prompt(random, "plain", 0));
    let mut params = json!({"message": {"messageId": id, "role": "ROLE_USER", "parts": [{"text": text}]}});
    let reply = match random.u32(0..4) {
        0 => rpc("SendMessage", params).await,
        1 => {
            let push = json!({"url": site.webhook});
            params["configuration"] = json!({"returnImmediately": true, "taskPushNotificationConfig": push});
            let reply = rpc("SendMessage", params).await;
            let task = json!({"id": serde_json::from_str::<Value>(&reply).unwrap()["result"]["task"]["id"]});
            rpc(random.choice(["SubscribeToTask", "GetTask", "CancelTask"]).unwrap(), task).await;
            reply
        }
        _ => rpc("SendStreamingMessage", params).await,
    };
    assert!(reply.contains("TASK_STATE_"), "{reply}");
}

async fn call_a_tool(site: &Site, random: &mut Rng) {
    count("gateway calls");
    let caller = Outsider::connect(&site.url, TOKEN, random.choice([OLD, NEW]).unwrap()).await;
    let result = caller.call(work::server_call(random)).await;
    assert!(result["content"].is_array(), "{result}");
}

async fn read_the_metrics(site: &Site) {
    count("scrapes of /metrics");
    let response = http().get(format!("{}/metrics", site.url)).bearer_auth(TOKEN).send().await.unwrap();
    assert!(response.text().await.unwrap().contains("flightdeck_open_runs"));
}

async fn send_half_a_request(site: &Site) {
    count("fault: half a request");
    let mut line = tokio::net::TcpStream::connect(site.url.trim_start_matches("http://")).await.unwrap();
    let head =
        format!("POST /mcp HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {TOKEN}\r\ncontent-length: 99\r\n");
    line.write_all(format!("{head}\r\n{{").as_bytes()).await.unwrap();
    tokio::time::sleep(Duration::from_millis(100)).await;
}
