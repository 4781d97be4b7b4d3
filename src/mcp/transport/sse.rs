//! The HTTP+SSE transport of 2024-11-05: one stream of events in, and a POST for each message out.

use std::{
    future::ready,
    io,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::{Stream, StreamExt};
use reqwest::{
    Response, StatusCode,
    header::{ACCEPT, CONTENT_TYPE},
};
use sse_stream::{Sse, SseByteStream};
use url::Url;

use super::{
    endpoint::{McpEndpoint, TransportError},
    lines::{LineTransport, Outbox, RawLine},
};
use crate::mcp::{connection::McpConnectionState, decode, locked, request::RequestState, server::McpServer};

/// A POST is awaited this long, to keep the order; some servers hold it open until the call ends.
const POST_ORDER_TIMEOUT: Duration = Duration::from_millis(200);
const FIRST_EVENT_TIMEOUT: Duration = Duration::from_secs(10);

pub async fn open(server: &McpServer, link: &Arc<McpConnectionState>) -> Result<LineTransport, String> {
    let endpoint = Arc::new(McpEndpoint::new(server, link, false).await?);
    let response = endpoint.fetch(|client| client.get(endpoint.url.clone()).header(ACCEPT, "text/event-stream")).await;
    let mut events = events(response.map_err(|miss| endpoint.report(miss, None))?, link.clone()).boxed();
    let mut addresses = events.by_ref().filter(|event| ready(event.event.as_deref() == Some("endpoint")));
    let first = tokio::time::timeout(FIRST_EVENT_TIMEOUT, addresses.next()).await.ok().flatten();
    let address = first.and_then(|event| endpoint.url.join(event.data?.trim()).ok());
    let address = address.ok_or("its event stream names no address for messages")?;
    if address.origin() != endpoint.url.origin() {
        locked(&link.close_reason).fatal = true;
        let other = address.origin().ascii_serialization();
        return Err(format!("it wants messages sent to another origin, {other}; if you trust that, use it in `url`"));
    }
    let is_message = |event: &Sse| event.event.as_deref().is_none_or(|kind| kind == "message");
    let incoming =
        events.filter(move |event| ready(is_message(event))).filter_map(|event| ready(event.data.map(RawLine::from)));
    Ok(LineTransport::new(incoming, |outbox| write(endpoint, address, outbox), link))
}

/// Ends at the first fault, or when one event grows too long.
pub fn events(response: Response, link: Arc<McpConnectionState>) -> impl Stream<Item = Sse> {
    let note = move || locked(&link.close_reason).cause = Some(format!("sent an event that {}", decode::too_long()));
    bounded_events(response, note).filter_map(|event| ready(event.ok()))
}

/// An event that grows too long is an error, of which `on_too_long` hears first.
pub fn bounded_events(
    response: Response,
    on_too_long: impl Fn(),
) -> impl Stream<Item = Result<Sse, sse_stream::Error>> {
    let unfinished = Arc::new(AtomicUsize::new(0));
    let counted = unfinished.clone();
    let bytes = response.bytes_stream().map(move |chunk| {
        let chunk = chunk.map_err(io::Error::other)?;
        if counted.fetch_add(chunk.len(), Relaxed) > decode::MAX_MESSAGE_BYTES {
            on_too_long();
            return Err(io::Error::other("too long"));
        }
        Ok(chunk)
    });
    SseByteStream::new(bytes).inspect(move |_| unfinished.store(0, Relaxed))
}

async fn write(endpoint: Arc<McpEndpoint>, address: Url, mut outbox: Outbox) {
    while let Some((text, flight)) = outbox.next().await {
        let posting = post(endpoint.clone(), address.clone(), text, flight);
        _ = tokio::time::timeout(
            POST_ORDER_TIMEOUT,
            tokio::spawn(endpoint.state.closed.clone().run_until_cancelled_owned(posting)),
        )
        .await;
    }
}

async fn post(endpoint: Arc<McpEndpoint>, address: Url, text: String, flight: Option<Arc<RequestState>>) {
    let posted = endpoint
        .fetch(|client| client.post(address.clone()).header(CONTENT_TYPE, "application/json").body(text.clone()));
    let miss = match posted.await {
        Ok(_) => return,
        Err(TransportError::Status(StatusCode::NOT_FOUND, _)) => TransportError::SessionEnded,
        Err(miss) => miss,
    };
    endpoint.report(miss, flight.as_deref());
    // Only the handshake has an `initialize` in flight that nothing else would end.
    if flight.is_none() && locked(&endpoint.state.requests).is_empty() {
        endpoint.state.closed.cancel();
    }
}
