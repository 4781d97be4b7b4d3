//! The protocols that genai speaks for us: Anthropic's Messages, OpenAI's Responses, Gemini and Ollama.

mod history;
mod ollama;
mod reply;
mod request;

use std::sync::Arc;

use futures_util::StreamExt;
use genai::{
    Headers, ModelIden, ServiceTarget,
    adapter::AdapterKind,
    chat::ChatStreamEvent,
    resolver::{self, AuthData},
};
use reply::Frames;
pub use request::Request;
use reqwest::header::CONTENT_TYPE;
use tracing::{Dispatch, instrument::WithSubscriber};

use super::{Progress, access::Access, endpoint::Endpoint, failure::Failure, tally::Answer};

pub async fn send(
    request: &mut Request,
    endpoint: &Endpoint,
    access: &Access,
    progress: &mut (dyn FnMut(Progress<'_>) + Send),
) -> Result<Answer, Failure> {
    let client = genai::Client::builder().with_reqwest(endpoint.client(access).await?.clone()).build();
    let frames = Arc::new(Frames::default());
    request.close();
    request.options.raw_frame_sink = Some(frames.clone());
    let client = client.map_err(|error| frames.explain(error))?;
    let opened = client
        .exec_chat_stream(target(request.adapter, endpoint, access), request.chat.clone(), Some(&request.options))
        .await;
    let mut events = opened.map_err(|error| frames.explain(error))?.stream;
    let mut size = 0;
    loop {
        // genai logs what servers say, which may quote a key.
        let event = endpoint.unless_stalled(events.next().with_subscriber(Dispatch::none())).await?;
        match event.ok_or_else(Failure::cut)?.map_err(|error| frames.explain(error))? {
            ChatStreamEvent::End(end) => return frames.answer(end, request.adapter, endpoint),
            ChatStreamEvent::Chunk(chunk) => {
                size += chunk.content.len();
                progress(Progress::Text(&chunk.content));
            }
            ChatStreamEvent::ReasoningChunk(chunk) => size += chunk.content.len(),
            _ => {}
        }
        frames.check_size(size)?;
    }
}

/// The URL and headers are ours, so that a key is optional and a query in `base_url` is kept.
fn target(adapter: AdapterKind, endpoint: &Endpoint, access: &Access) -> ServiceTarget {
    let headers = (access.headers.iter().filter(|(name, _)| *name != CONTENT_TYPE))
        .map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned()));
    ServiceTarget {
        // Never contacted. Told of OpenAI's real address, genai turns that provider's automatic cache off.
        endpoint: resolver::Endpoint::from_static("http://overridden.invalid/"),
        auth: AuthData::RequestOverride {
            url: access.url.to_string(),
            headers: Headers::from(headers.collect::<Vec<_>>()),
        },
        model: ModelIden::new(adapter, endpoint.config.name.clone()),
    }
}
