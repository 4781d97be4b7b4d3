//! Chat completions, which most self-hosted and many hosted models speak: one request, and the reading of its reply.

mod reply;
mod request;

use std::{future::ready, time::Duration};

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use reply::StreamAccumulator;
pub use request::ChatBody;
use reqwest::Response;
use tokio::time::timeout;

use super::{
    ModelProgress,
    endpoint::ModelEndpoint,
    failure::{FailureClass, MAX_REPLY_BYTES, MAX_STREAM_BYTES, RequestFailure},
    target::RequestTarget,
    usage::RawReply,
};
use crate::outbound::sse::{self, SseError};

const MAX_ERROR_BYTES: usize = 64 << 10;
/// How long a complete reply waits for its usage.
const WAIT_FOR_USAGE: Duration = Duration::from_secs(2);
/// How long it then waits for the end of the body, without which the connection cannot be used again.
const WAIT_FOR_END: Duration = Duration::from_millis(100);

pub async fn send(
    body: Bytes,
    endpoint: &ModelEndpoint,
    target: &RequestTarget,
    progress: &mut (dyn FnMut(ModelProgress<'_>) + Send),
) -> Result<RawReply, RequestFailure> {
    let request =
        endpoint.client(target).await?.post(target.url.clone()).headers(target.headers.clone()).body(body).send();
    let mut response = endpoint.with_stall_timeout(request).await??;
    if !response.status().is_success() {
        let mut body = Vec::new();
        // The status is reported even if the body cannot be read.
        let _ = timeout(WAIT_FOR_USAGE, read_rest(&mut response, &mut body, MAX_ERROR_BYTES, endpoint)).await;
        return Err(RequestFailure::from_status(
            response.status().as_u16(),
            response.headers(),
            &String::from_utf8_lossy(&body),
        ));
    }

    // Servers label streams as JSON and JSON as streams, so the first byte decides.
    let first = first_content(&mut response, endpoint).await?;
    let mut accumulator = StreamAccumulator::default();
    match first.trim_ascii_start().first() {
        Some(b'{') => {
            let mut body = first.to_vec();
            read_rest(&mut response, &mut body, MAX_REPLY_BYTES, endpoint).await?;
            accumulator.push(&String::from_utf8_lossy(&body), progress)?;
        }
        Some(b'<') => return Err(RequestFailure::new(FailureClass::NotFound, "it answered with a web page")),
        _ => read_events(first, response, &mut accumulator, endpoint, progress).await?,
    }
    accumulator.finish(endpoint)
}

/// Any bytes show that the server is alive, even a keep-alive comment, so the stall timeout is for each chunk.
async fn next_chunk(response: &mut Response, endpoint: &ModelEndpoint) -> Result<Option<Bytes>, RequestFailure> {
    Ok(endpoint.with_stall_timeout(response.chunk()).await??)
}

/// Skips the blank lines that some servers send while a request is in their queue.
async fn first_content(response: &mut Response, endpoint: &ModelEndpoint) -> Result<Bytes, RequestFailure> {
    loop {
        let chunk = next_chunk(response, endpoint).await?.ok_or_else(RequestFailure::closed_early)?;
        if !chunk.trim_ascii_start().is_empty() {
            return Ok(chunk);
        }
    }
}

async fn read_rest(
    response: &mut Response,
    body: &mut Vec<u8>,
    max: usize,
    endpoint: &ModelEndpoint,
) -> Result<(), RequestFailure> {
    while let Some(chunk) = next_chunk(response, endpoint).await? {
        if body.len() + chunk.len() > max {
            return Err(RequestFailure::too_large());
        }
        body.extend_from_slice(&chunk);
    }
    Ok(())
}

async fn read_events(
    first: Bytes,
    response: Response,
    accumulator: &mut StreamAccumulator,
    endpoint: &ModelEndpoint,
    progress: &mut (dyn FnMut(ModelProgress<'_>) + Send),
) -> Result<(), RequestFailure> {
    let rest = stream::try_unfold((response, 0), |(mut response, total)| async move {
        let chunk = endpoint.with_stall_timeout(response.chunk()).await?;
        let Some(chunk) = chunk.map_err(|_| RequestFailure::closed_early())? else { return Ok(None) };
        let total = total + chunk.len();
        if total > MAX_STREAM_BYTES { Err(RequestFailure::too_large()) } else { Ok(Some((chunk, (response, total)))) }
    });
    // Some servers leave out the blank line that ends their last event.
    let bytes = stream::iter([Ok(first)]).chain(rest).chain(stream::iter([Ok(Bytes::from_static(b"\n\n"))]));
    let mut events = sse::events(bytes, MAX_REPLY_BYTES)
        .try_filter_map(|event| ready(Ok(event.data.filter(|data| !data.trim().is_empty()))))
        .boxed();
    while !accumulator.is_complete() {
        match events.next().await {
            Some(Ok(data)) => accumulator.push(&data, progress)?,
            Some(Err(SseError::TooLarge(_))) => return Err(RequestFailure::too_large()),
            Some(Err(SseError::Body(failure))) => return Err(failure),
            Some(Err(SseError::Malformed(_))) | None => return Err(RequestFailure::closed_early()),
        }
    }
    // The reply is whole: nothing that goes wrong from here on may lose it.
    while !accumulator.is_done() {
        let Ok(Some(Ok(data))) = timeout(WAIT_FOR_USAGE, events.next()).await else { return Ok(()) };
        if accumulator.push(&data, progress).is_err() {
            return Ok(());
        }
    }
    let _ = timeout(WAIT_FOR_END, events.count()).await;
    Ok(())
}
