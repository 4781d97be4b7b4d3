//! The protocols that genai speaks for us: Anthropic's Messages, OpenAI's Responses, Gemini and Ollama.

mod history;
mod ollama;
mod replay;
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
use replay::StreamReplay;
use reply::StreamObserver;
pub use request::NativeRequest;
use reqwest::header::CONTENT_TYPE;
use tracing::{Dispatch, instrument::WithSubscriber};

use super::{
    ModelProgress,
    endpoint::ModelEndpoint,
    failure::{FailureClass, RequestFailure},
    target::RequestTarget,
    usage::RawReply,
};

pub async fn send(
    request: &mut NativeRequest,
    endpoint: &ModelEndpoint,
    access: &RequestTarget,
    progress: &mut (dyn FnMut(ModelProgress<'_>) + Send),
) -> Result<RawReply, RequestFailure> {
    request.close();
    let (client, target) = (endpoint.client(access).await?, target(request.adapter, endpoint, access));
    let mut shown = 0;
    let stream = match read(request, endpoint, client, target.clone(), &mut shown, progress).await? {
        Read::Answer(answer) => return Ok(*answer),
        Read::Repaired(stream) => stream,
    };
    let unreadable =
        |cause: String| RequestFailure::new(FailureClass::Transient, format!("its reply cannot be repaired: {cause}"));
    let replay = StreamReplay::start(stream).map_err(|error| unreadable(error.to_string()))?;
    let auth = AuthData::RequestOverride { url: "http://localhost/".into(), headers: Headers::default() };
    match read(request, endpoint, &replay.client, ServiceTarget { auth, ..target }, &mut shown, progress).await? {
        Read::Answer(answer) => Ok(*answer),
        Read::Repaired(_) => Err(unreadable("it still has half a character".into())),
    }
}

enum Read {
    Answer(Box<RawReply>),
    /// The whole stream, with its lone surrogates replaced. genai drops the frames that have one.
    Repaired(String),
}

/// `shown` counts the bytes of text that `progress` has been given, which it is not given again.
async fn read(
    request: &mut NativeRequest,
    endpoint: &ModelEndpoint,
    client: &reqwest::Client,
    target: ServiceTarget,
    shown: &mut usize,
    progress: &mut (dyn FnMut(ModelProgress<'_>) + Send),
) -> Result<Read, RequestFailure> {
    let frames = Arc::new(StreamObserver::new(request.adapter));
    request.options.raw_frame_sink = Some(frames.clone());
    let client =
        genai::Client::builder().with_reqwest(client.clone()).build().map_err(|error| frames.explain(error))?;
    let opened = client.exec_chat_stream(target, request.chat.clone(), Some(&request.options)).await;
    let mut events = opened.map_err(|error| frames.explain(error))?.stream;
    let (mut size, mut text_size) = (0, 0);
    loop {
        // genai logs what servers say, which may quote a key.
        let event = endpoint.with_stall_timeout(events.next().with_subscriber(Dispatch::none())).await?;
        frames.check_size(size)?;
        if frames.needs_repair() {
            match event {
                None | Some(Ok(ChatStreamEvent::End(_))) => return Ok(Read::Repaired(frames.take_stream())),
                Some(Ok(_) | Err(genai::Error::StreamParse { .. })) => continue,
                Some(Err(error)) => return Err(frames.explain(error)),
            }
        }
        match event.ok_or_else(RequestFailure::closed_early)?.map_err(|error| frames.explain(error))? {
            ChatStreamEvent::End(end) => {
                return Ok(Read::Answer(frames.answer(end, request.adapter, endpoint)?.into()));
            }
            ChatStreamEvent::Chunk(chunk) => {
                size += chunk.content.len();
                text_size += chunk.content.len();
                if text_size > *shown {
                    *shown = text_size;
                    progress(ModelProgress::Text(&chunk.content));
                }
            }
            ChatStreamEvent::ReasoningChunk(chunk) => size += chunk.content.len(),
            ChatStreamEvent::ToolCallChunk(chunk) => frames.keep_arguments(chunk.tool_call),
            _ => {}
        }
        frames.check_size(size)?;
    }
}

/// The URL and headers are ours, so that a key is optional and a query in `base_url` is kept.
fn target(adapter: AdapterKind, endpoint: &ModelEndpoint, access: &RequestTarget) -> ServiceTarget {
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
