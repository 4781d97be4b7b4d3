//! The same frames over a WebSocket at `/attach`, for an operator on another machine. Both ends are here.

use std::{future::ready, io};

use axum::{
    Extension, Router,
    extract::ws::{self, WebSocket, WebSocketUpgrade},
    routing::get,
};
use futures_util::{SinkExt, TryStreamExt};
use tokio_tungstenite::tungstenite::{self, Message};
use url::Url;

use super::*;
use crate::{
    client::Client,
    config::Cluster,
    outbound::{self, is_loopback, websocket::WebSocketHandshake},
    serve::http::{CALLERS_ONLY_HEADER, HttpOperator, HttpState},
};

const PATH: &str = "/attach";

pub fn routes(http: &HttpState) -> Router {
    let http = http.clone();
    let upgrade = async move |Extension(HttpOperator { read_only }), upgrade: WebSocketUpgrade| {
        let token_variable = move |cluster: &Cluster| {
            if read_only {
                cluster.serve.read_only_token_env.clone()
            } else {
                Some(cluster.serve.operator_variable().into())
            }
        };
        let admitted_by = token_variable(&http.cluster());
        upgrade.max_message_size(MAX_FRAME_BYTES).max_frame_size(MAX_FRAME_BYTES).on_upgrade(
            async move |socket: WebSocket| {
                let connection = socket.with(|text: String| ready(Ok::<_, axum::Error>(ws::Message::text(text))));
                let connection = connection.try_filter_map(|frame| match frame {
                    ws::Message::Text(text) => ready(Ok(Some(text.to_string()))),
                    _ => ready(Ok(None)),
                });
                tokio::select! {
                    _ = listen::serve_client(connection, http.client.clone(), read_only) => {}
                    () = http.closing.cancelled() => {}
                    () = http.wait_for_cluster(|cluster| token_variable(cluster) != admitted_by) => {}
                }
            },
        )
    };
    Router::new().route(PATH, get(upgrade))
}

/// `url` is the listener's.
pub async fn dial(url: &Url, token: &str, actor: &str, read_only: bool) -> io::Result<Client> {
    // A proxy would be shown the token of a plain request, and has a loopback of its own.
    let adjust =
        |builder: reqwest::ClientBuilder| if is_loopback(url) { builder.no_proxy() } else { builder }.http1_only();
    let client = outbound::client_with(url, adjust).await.map_err(io::Error::other)?;
    let handshake = WebSocketHandshake::default();
    let request = handshake
        .add_headers(client.get(format!("{}{PATH}", outbound::display_url(url).trim_end_matches(PATH))))
        .bearer_auth(token);
    let mut response = request.send().await.map_err(|error| io::Error::other(outbound::root_cause(&error)))?;
    let status = response.status();
    if status.is_client_error() {
        let first_chunk = response.chunk().await.ok().flatten().unwrap_or_default();
        let body: serde_json::Value = serde_json::from_slice(&first_chunk).unwrap_or_default();
        // Any other path is a caller's, where an operator's token is refused for that reason alone.
        let is_wrong_path = response.headers().contains_key(CALLERS_ONLY_HEADER);
        let reason = if is_wrong_path { None } else { body["error"]["message"].as_str() };
        let reason = reason.unwrap_or("is this the address that `flightdeck serve` printed?");
        return Err(io::Error::other(format!("HTTP {status}: {}", summary_line(reason, 200))));
    }
    let socket = handshake.finish(response, MAX_FRAME_BYTES).await.map_err(io::Error::other)?;
    let connection = socket.with(|text: String| ready(Ok::<_, tungstenite::Error>(Message::text(text))));
    let connection = connection.try_filter_map(|frame| match frame {
        Message::Text(text) => ready(Ok(Some(text.to_string()))),
        _ => ready(Ok(None)),
    });
    dial::handshake(connection, actor, read_only).await
}
