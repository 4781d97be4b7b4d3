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
    endpoint::{Endpoint, Miss},
    lines::{Line, Lines, Outbox},
};
use crate::mcp::{connection::Link, decode, locked, request::Flight, server::Server};

/// A POST is awaited this long, to keep the order; some servers hold it open until the call ends.
const ORDERING: Duration = Duration::from_millis(200);
const FIRST_EVENT: Duration = Duration::from_secs(10);

pub async fn open(server: &Server, link: &Arc<Link>) -> Result<Lines, String> {
    let endpoint = Arc::new(Endpoint::new(server, link, false).await?);
    let response = endpoint.fetch(|client| client.get(endpoint.url.clone()).header(ACCEPT, "text/event-stream")).await;
    let mut events = events(response.map_err(|miss| endpoint.report(miss, None))?, link.clone()).boxed();
    let mut addresses = events.by_ref().filter(|event| ready(event.event.as_deref() == Some("endpoint")));
    let first = tokio::time::timeout(FIRST_EVENT, addresses.next()).await.ok().flatten();
    let address = first.and_then(|event| endpoint.url.join(event.data?.trim()).ok());
    let address = address.ok_or("its event stream names no address for messages")?;
    if address.origin() != endpoint.url.origin() {
        locked(&link.ending).hopeless = true;
        let other = address.origin().ascii_serialization();
        return Err(format!("it wants messages sent to another origin, {other}; if you trust that, use it in `url`"));
    }
    let is_message = |event: &Sse| event.event.as_deref().is_none_or(|kind| kind == "message");
    let incoming =
        events.filter(move |event| ready(is_message(event))).filter_map(|event| ready(event.data.map(Line::from)));
    Ok(Lines::new(incoming, |outbox| write(endpoint, address, outbox), link))
}

/// Ends at the first fault, or when one event grows too long.
pub fn events(response: Response, link: Arc<Link>) -> impl Stream<Item = Sse> {
    let note = move || locked(&link.ending).cause = Some(format!("sent an event that {}", decode::too_long()));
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
        if counted.fetch_add(chunk.len(), Relaxed) > decode::LONGEST {
            on_too_long();
            return Err(io::Error::other("too long"));
        }
        Ok(chunk)
    });
    SseByteStream::new(bytes).inspect(move |_| unfinished.store(0, Relaxed))
}

async fn write(endpoint: Arc<Endpoint>, address: Url, mut outbox: Outbox) {
    while let Some((text, flight)) = outbox.next().await {
        let posting = post(endpoint.clone(), address.clone(), text, flight);
        _ = tokio::time::timeout(
            ORDERING,
            tokio::spawn(endpoint.link.closed.clone().run_until_cancelled_owned(posting)),
        )
        .await;
    }
}

async fn post(endpoint: Arc<Endpoint>, address: Url, text: String, flight: Option<Arc<Flight>>) {
    let posted = endpoint
        .fetch(|client| client.post(address.clone()).header(CONTENT_TYPE, "application/json").body(text.clone()));
    let miss = match posted.await {
        Ok(_) => return,
        Err(Miss::Status(StatusCode::NOT_FOUND, _)) => Miss::SessionEnded,
        Err(miss) => miss,
    };
    endpoint.report(miss, flight.as_deref());
    // Only the handshake has an `initialize` in flight that nothing else would end.
    if flight.is_none() && locked(&endpoint.link.flights).is_empty() {
        endpoint.link.closed.cancel();
    }
}
