//! The HTTP+SSE transport of 2024-11-05: one stream of events in, and a POST for each message out.

use std::{future::ready, sync::Arc, time::Duration};

use futures_util::{Stream, StreamExt};
use reqwest::{
    Response, StatusCode,
    header::{ACCEPT, CONTENT_TYPE},
};
use sse_stream::Sse;
use url::Url;

use super::{
    endpoint::{McpEndpoint, TransportError},
    lines::{LineTransport, Outbox, RawLine},
};
use crate::mcp::{connection::McpConnectionState, decode, locked, request::RequestState};
use crate::outbound::sse::{self, SseError};

/// A POST is awaited this long, to keep the order; some servers hold it open until the call ends.
const POST_ORDER_TIMEOUT: Duration = Duration::from_millis(200);
const FIRST_EVENT_TIMEOUT: Duration = Duration::from_secs(10);

pub async fn open(endpoint: McpEndpoint) -> Result<LineTransport, String> {
    let (state, endpoint) = (endpoint.state.clone(), Arc::new(endpoint));
    let response = endpoint.fetch(|client| client.get(endpoint.url.clone()).header(ACCEPT, "text/event-stream")).await;
    let mut events = events(response.map_err(|error| endpoint.report(error, None))?, state.clone()).boxed();
    let mut addresses = events.by_ref().filter(|event| ready(event.event.as_deref() == Some("endpoint")));
    let first = tokio::time::timeout(FIRST_EVENT_TIMEOUT, addresses.next()).await.ok().flatten();
    let address = first.and_then(|event| endpoint.url.join(event.data?.trim()).ok());
    let address = address.ok_or("its event stream names no address for messages")?;
    if address.origin() != endpoint.url.origin() {
        locked(&state.close_reason).fatal = true;
        let other = address.origin().ascii_serialization();
        return Err(format!("it wants messages sent to another origin, {other}; if you trust that, use it in `url`"));
    }
    let messages = events.filter(|event| ready(event.event.as_deref().is_none_or(|kind| kind == "message")));
    let incoming =
        messages.filter_map(|event| ready(event.data)).map(|data| RawLine { start: data.into(), end: Vec::new() });
    Ok(LineTransport::new(incoming, |outbox| write(endpoint, address, outbox), &state))
}

/// Ends at the first error. An event that is too long is recorded as the reason why the connection closed.
pub fn events(response: Response, state: Arc<McpConnectionState>) -> impl Stream<Item = Sse> {
    sse::events(response.bytes_stream(), decode::MAX_MESSAGE_BYTES).filter_map(move |event| {
        if let Err(SseError::TooLarge(_)) = event {
            locked(&state.close_reason).cause = Some(format!("sent an event that {}", decode::too_long()));
        }
        ready(event.ok())
    })
}

async fn write(endpoint: Arc<McpEndpoint>, address: Url, mut outbox: Outbox) {
    while let Some((text, request)) = outbox.next().await {
        let posting = post(endpoint.clone(), address.clone(), text, request);
        let posting = tokio::spawn(endpoint.state.closed.clone().run_until_cancelled_owned(posting));
        let _ = tokio::time::timeout(POST_ORDER_TIMEOUT, posting).await;
    }
}

async fn post(endpoint: Arc<McpEndpoint>, address: Url, text: String, request: Option<Arc<RequestState>>) {
    let posted = endpoint
        .fetch(|client| client.post(address.clone()).header(CONTENT_TYPE, "application/json").body(text.clone()));
    let error = match posted.await {
        Ok(_) => return,
        Err(TransportError::Status(StatusCode::NOT_FOUND, _)) => TransportError::SessionEnded,
        Err(error) => error,
    };
    endpoint.report(error, request.as_deref());
    // Only the handshake has an `initialize` in flight that nothing else would end.
    if request.is_none() && locked(&endpoint.state.requests).is_empty() {
        endpoint.state.closed.cancel();
    }
}
