//! The WebSocket transport, with one message in each frame.

use std::future::ready;

use futures_util::{SinkExt, StreamExt};
use reqwest::header::SEC_WEBSOCKET_PROTOCOL;
use tokio_tungstenite::tungstenite::Message;

use super::{
    endpoint::McpEndpoint,
    lines::{LineTransport, Outbox, RawLine},
};
use crate::{
    mcp::{decode, locked},
    outbound::websocket::WebSocketHandshake,
};

pub async fn open(endpoint: McpEndpoint) -> Result<LineTransport, String> {
    let handshake = WebSocketHandshake::default();
    let upgrade = endpoint
        .fetch(|client| handshake.add_headers(client.get(endpoint.url.clone())).header(SEC_WEBSOCKET_PROTOCOL, "mcp"));
    let response = upgrade.await.map_err(|error| endpoint.report(error, None))?;
    let (mut sink, frames) = handshake.finish(response, decode::MAX_MESSAGE_BYTES).await?.split();
    let watched = endpoint.state.clone();
    let frames = frames.scan((), move |(), frame| {
        if let Err(error) = &frame {
            locked(&watched.close_reason).cause = Some(format!("broke the WebSocket: {error}"));
        }
        ready(frame.ok())
    });
    let incoming = frames.filter(|frame| ready(frame.is_text() || frame.is_binary()));
    let incoming = incoming.map(|frame| RawLine { start: frame.into_data().into(), end: Vec::new() });
    let write = |mut outbox: Outbox| async move {
        while let Some((text, _)) = outbox.next().await
            && sink.send(Message::text(text)).await.is_ok()
        {}
    };
    Ok(LineTransport::new(incoming, write, &endpoint.state))
}
