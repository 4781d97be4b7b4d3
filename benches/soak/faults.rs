//! What the engine calls out to, and how it fails: the scripted model, MCP servers on the web, and a webhook.

use std::{
    io,
    sync::{Arc, Mutex},
};

use axum::{
    Json, Router,
    body::{Body, Bytes},
    extract::State,
    http::StatusCode,
    response::{IntoResponse, Response},
    routing::post,
};
use fastrand::Rng;
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use crate::{count, peer::Peer, support::*, web::Web};

type Dice = Arc<Mutex<Rng>>;

pub struct StandIns {
    origin: String,
    stateless: Web,
    with_sessions: Web,
}

impl StandIns {
    pub async fn start(random: Rng) -> Self {
        let dice = Dice::new(Mutex::new(random));
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        let routes = Router::new().route("/v1/chat/completions", post(model)).fallback(sink);
        tokio::spawn(axum::serve(listener, routes.with_state(dice.clone())).into_future());
        let stateless = Web::serve(Peer { stateless: true, ..Peer::default() }).await;
        let with_sessions = Web::serve(Peer::default()).await;
        for web in [&stateless, &with_sessions] {
            let dice = dice.clone();
            web.guard(move |_| match percent(&dice) {
                0 => Some(fault("fault: MCP 429", StatusCode::TOO_MANY_REQUESTS)),
                1 => Some(fault("fault: MCP 502", StatusCode::BAD_GATEWAY)),
                _ => None,
            });
        }
        Self { origin, stateless, with_sessions }
    }

    /// Those that the cluster file reads.
    pub fn variables(&self) -> [(&str, String); 5] {
        [
            ("STAND_IN", self.origin.clone()),
            ("STATELESS", self.stateless.url("/mcp")),
            ("SESSIONS", self.with_sessions.url("/mcp")),
            ("EVENTS", self.with_sessions.url("/old")),
            ("SOCKET", self.with_sessions.url("/ws")),
        ]
    }

    pub fn webhook(&self) -> String {
        format!("{}/push", self.origin)
    }

    /// Now and then a server restarts, which cuts its streams and forgets its sessions.
    pub fn disturb(&self, random: &mut Rng) {
        for web in [&self.stateless, &self.with_sessions] {
            web.peer().heard.clear();
            if random.u32(0..400) == 0 {
                count("fault: MCP server restarts");
                web.restart();
            }
        }
    }
}

fn percent(dice: &Dice) -> u32 {
    dice.lock().unwrap().u32(0..100)
}

fn fault(what: &'static str, status: StatusCode) -> Response {
    count(what);
    (status, [("retry-after", "0")], Json(json!({"error": {"message": what}}))).into_response()
}

async fn model(State(dice): State<Dice>, Json(body): Json<Value>) -> Response {
    count("model requests");
    let step = Asked { body, head: String::new() }.scripted();
    if step["status"].is_number() {
        return fault("fault: model 400", StatusCode::BAD_REQUEST);
    }
    let whole = Bytes::from(stream_of(&step, 1000));
    let half = stream::iter([io::Result::Ok(whole.slice(..whole.len() / 3))]);
    let body = match percent(&dice) {
        0..=3 => return fault("fault: model 429", StatusCode::TOO_MANY_REQUESTS),
        4 => return fault("fault: model 503", StatusCode::SERVICE_UNAVAILABLE),
        5..=7 => {
            count("fault: model's stream cut");
            Body::from_stream(half.chain(stream::once(async {
                tokio::task::yield_now().await;
                Err(io::ErrorKind::ConnectionReset.into())
            })))
        }
        8 => {
            count("fault: model's stream stalls");
            Body::from_stream(half.chain(stream::pending()))
        }
        _ => whole.into(),
    };
    ([("content-type", "text/event-stream")], body).into_response()
}

/// Takes traces, alerts and push notifications.
async fn sink(State(dice): State<Dice>, _: Bytes) -> Response {
    count("webhook and trace posts");
    match percent(&dice) {
        0 => fault("fault: webhook 503", StatusCode::SERVICE_UNAVAILABLE),
        _ => StatusCode::OK.into_response(),
    }
}
