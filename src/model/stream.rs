//! Sends one request, on any protocol, and passes what comes back to that protocol's reader.

use std::{future::ready, time::Duration};

use bytes::Bytes;
use futures_util::{
    Stream, StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use reqwest::Response;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::timeout;

use super::{
    ModelProgress,
    answer::ThinkFilter,
    api::{Api, ReadState, ReplyReader},
    endpoint::ModelEndpoint,
    failure::{FailureClass, MAX_REPLY_BYTES, MAX_STREAM_BYTES, RequestFailure},
    reply::RawReply,
    target::RequestTarget,
};
use crate::outbound::sse::{self, SseError};

const MAX_ERROR_BYTES: usize = 64 << 10;
/// How long a complete reply waits for its usage.
const WAIT_FOR_USAGE: Duration = Duration::from_secs(2);
/// How long it then waits for the end of the body, without which the connection cannot be used again.
const WAIT_FOR_END: Duration = Duration::from_millis(100);

/// The data of each event, or each line.
type Events<'a> = BoxStream<'a, Result<String, RequestFailure>>;

pub async fn send(
    api: &dyn Api,
    body: Bytes,
    endpoint: &ModelEndpoint,
    target: &RequestTarget,
    progress: &mut (dyn FnMut(ModelProgress<'_>) + Send),
) -> Result<RawReply, RequestFailure> {
    let headers = endpoint.headers(target).await?;
    let request = endpoint.client(target).await?.post(target.url.clone()).headers(headers).body(body).send();
    let mut response = endpoint.with_stall_timeout(request).await??;
    if !response.status().is_success() {
        let mut body = Vec::new();
        // The status is reported even if the body cannot be read.
        let _ = timeout(WAIT_FOR_USAGE, read_rest(&mut response, &mut body, MAX_ERROR_BYTES, endpoint)).await;
        let (status, body) = (response.status().as_u16(), String::from_utf8_lossy(&body));
        return Err(RequestFailure::from_status(status, response.headers(), &body, endpoint.config.provider));
    }

    let (mut reader, mut filter) = (api.reader(), ThinkFilter::default());
    let mut show = |piece: &str| filter.push(piece, |text| progress(ModelProgress::Text(text)));
    let mut model = None;
    // Servers label streams as JSON and JSON as streams, so the first byte decides.
    let first = first_content(&mut response, endpoint).await?;
    match first.trim_ascii_start().first() {
        Some(b'<') => return Err(RequestFailure::new(FailureClass::NotFound, "it answered with a web page")),
        _ if api.streams_lines() => {
            read(lines(chunks(first, response, endpoint)), &mut *reader, &mut show, &mut model).await?
        }
        Some(b'{') => {
            let mut body = first.to_vec();
            read_rest(&mut response, &mut body, MAX_REPLY_BYTES, endpoint).await?;
            let body = String::from_utf8_lossy(&body);
            model = model_named_in(&body);
            if reader.push(&body, &mut show)? == ReadState::Partial {
                let cause = format!("its answer is not {}", endpoint.config.provider.api_format().reply_name());
                return Err(RequestFailure::new(FailureClass::NotFound, cause));
            }
        }
        _ => read(events(chunks(first, response, endpoint)), &mut *reader, &mut show, &mut model).await?,
    }
    let mut raw = reader.finish()?;
    raw.reply.model = model;
    Ok(raw)
}

/// Each protocol names the model that answers in a stream's first event, in one of these places.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct FirstEvent<'a> {
    #[serde(borrow)]
    model: Option<&'a RawValue>,
    model_version: Option<&'a RawValue>,
    message: Option<&'a RawValue>,
    response: Option<&'a RawValue>,
}

fn model_named_in(event: &str) -> Option<String> {
    let event: FirstEvent = serde_json::from_str(event).ok()?;
    let text =
        |name: Option<&RawValue>| serde_json::from_str(name?.get()).ok().filter(|name: &String| !name.is_empty());
    if let Some(name) = text(event.model).or_else(|| text(event.model_version)) {
        return Some(name);
    }
    let inner: FirstEvent = serde_json::from_str(event.message.or(event.response)?.get()).ok()?;
    text(inner.model)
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

fn chunks(
    first: Bytes,
    response: Response,
    endpoint: &ModelEndpoint,
) -> impl Stream<Item = Result<Bytes, RequestFailure>> + Send {
    let rest = stream::try_unfold((response, 0), move |(mut response, total)| async move {
        let chunk = endpoint.with_stall_timeout(response.chunk()).await?;
        let Some(chunk) = chunk.map_err(|_| RequestFailure::closed_early())? else { return Ok(None) };
        let total = total + chunk.len();
        if total > MAX_STREAM_BYTES { Err(RequestFailure::too_large()) } else { Ok(Some((chunk, (response, total)))) }
    });
    // Some servers leave out the line break that ends their last event.
    stream::iter([Ok(first)]).chain(rest).chain(stream::iter([Ok(Bytes::from_static(b"\n\n"))]))
}

fn events<'a>(chunks: impl Stream<Item = Result<Bytes, RequestFailure>> + Send + 'a) -> Events<'a> {
    sse::events(chunks, MAX_REPLY_BYTES)
        .try_filter_map(|event| ready(Ok(event.data.filter(|data| !data.trim().is_empty()))))
        .map_err(|error| match error {
            SseError::TooLarge(_) => RequestFailure::too_large(),
            SseError::Body(failure) => failure,
            SseError::Malformed(_) => RequestFailure::closed_early(),
        })
        .boxed()
}

fn lines<'a>(chunks: impl Stream<Item = Result<Bytes, RequestFailure>> + Send + 'a) -> Events<'a> {
    let mut unfinished = Vec::new();
    let split = move |chunk: Result<Bytes, RequestFailure>| {
        let chunk = chunk?;
        let mut lines = Vec::new();
        if let Some(end) = memchr::memrchr(b'\n', &chunk) {
            unfinished.extend_from_slice(&chunk[..end]);
            let text = String::from_utf8_lossy(&unfinished);
            lines.extend(text.lines().filter(|line| !line.trim().is_empty()).map(|line| Ok(line.to_owned())));
            unfinished = chunk[end + 1..].to_vec();
        } else {
            unfinished.extend_from_slice(&chunk);
        }
        if unfinished.len() > MAX_REPLY_BYTES { Err(RequestFailure::too_large()) } else { Ok(stream::iter(lines)) }
    };
    chunks.map(split).try_flatten().boxed()
}

async fn read(
    events: Events<'_>,
    reader: &mut dyn ReplyReader,
    show: &mut (dyn FnMut(&str) + Send),
    model: &mut Option<String>,
) -> Result<(), RequestFailure> {
    // Azure sends an event with no model before the first.
    let mut tries = 2;
    let mut events = events.inspect_ok(|event| {
        if model.is_none() && tries > 0 {
            tries -= 1;
            *model = model_named_in(event);
        }
    });
    let mut state = ReadState::Partial;
    while state == ReadState::Partial {
        let data = events.next().await.ok_or_else(RequestFailure::closed_early)??;
        state = reader.push(&data, show)?;
    }
    // The reply is whole: nothing that goes wrong from here on may lose it.
    while state != ReadState::Done {
        let Ok(Some(Ok(data))) = timeout(WAIT_FOR_USAGE, events.next()).await else { return Ok(()) };
        let Ok(next) = reader.push(&data, show) else { return Ok(()) };
        state = next;
    }
    let _ = timeout(WAIT_FOR_END, events.count()).await;
    Ok(())
}
