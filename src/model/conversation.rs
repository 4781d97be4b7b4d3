//! One task's history, encoded once for its model, and for a fallback only when that is needed.

use std::{borrow::Cow, sync::Arc, time::Duration};

use genai::adapter::AdapterKind;

use super::{
    ModelError, ModelErrorKind, ModelProgress, chat,
    endpoint::ModelEndpoint,
    failure::RequestFailure,
    native,
    target::RequestTarget,
    usage::{RawReply, RequestSize},
};
use crate::{
    config::{Agent, ApiFormat},
    protocol::{Image, Reply, ToolSpec, Turn},
};

/// Some providers refuse an empty message.
pub(super) const NO_TEXT: &str = "(no text)";

/// An agent's prompt, tools and settings, ready for its model and for each fallback.
pub struct RequestPrefix {
    routes: Vec<ModelRoute>,
    size: RequestSize,
}

struct ModelRoute {
    endpoint: Arc<ModelEndpoint>,
    target: RequestTarget,
    start: EncodedRequest,
}

/// A request in its protocol's form.
#[derive(Clone)]
enum EncodedRequest {
    Chat(chat::ChatBody),
    Native(Box<native::NativeRequest>),
}

impl RequestPrefix {
    pub(super) fn new(
        chain: Vec<&Arc<ModelEndpoint>>,
        agent: Option<&Agent>,
        prompt: &str,
        tools: &[ToolSpec],
    ) -> Result<Arc<Self>, ModelError> {
        let route = |(position, endpoint): (usize, &Arc<ModelEndpoint>)| {
            let config = &endpoint.config;
            let parameters = agent.map_or(config.parameters.clone(), |agent| agent.parameters.or(&config.parameters));
            let mut extra = config.extra_body.0.clone();
            // Extra fields are one provider's own; a fallback would refuse them.
            if position == 0
                && let Some(agent) = agent
            {
                extra.extend(agent.extra_body.0.clone());
            }
            let adapter = match config.provider.api_format() {
                ApiFormat::ChatCompletions => None,
                ApiFormat::Anthropic => Some(AdapterKind::Anthropic),
                ApiFormat::Responses => Some(AdapterKind::OpenAIResp),
                ApiFormat::Gemini => Some(AdapterKind::Gemini),
                ApiFormat::Ollama if extra.is_empty() => Some(AdapterKind::Ollama),
                ApiFormat::Ollama => return Err(endpoint.failed("it takes no `extra_body`; remove the agent's")),
            };
            let start = match adapter {
                None => EncodedRequest::Chat(chat::ChatBody::new(config, &parameters, extra, prompt, tools)),
                Some(adapter) => EncodedRequest::Native(
                    native::NativeRequest::new(adapter, config, &parameters, extra, prompt, tools).into(),
                ),
            };
            Ok(ModelRoute { endpoint: endpoint.clone(), target: endpoint.request_target()?, start })
        };
        let routes = chain.into_iter().enumerate().map(route).collect::<Result<_, _>>()?;
        Ok(Arc::new(Self { routes, size: RequestSize::from_prompt(prompt, tools) }))
    }
}

pub struct Conversation {
    prefix: Arc<RequestPrefix>,
    /// One for each route that has been used, with the number of `turns` that it holds.
    requests: Vec<(EncodedRequest, usize)>,
    /// Kept only if there are fallbacks.
    turns: Vec<Turn>,
    size: RequestSize,
}

impl Conversation {
    pub fn new(prefix: Arc<RequestPrefix>) -> Self {
        let requests = vec![(prefix.routes[0].start.clone(), 0)];
        Self { requests, turns: Vec::new(), size: prefix.size, prefix }
    }

    pub fn push(&mut self, turn: Turn) {
        self.size.add(&turn);
        match self.prefix.routes.as_slice() {
            [only] => self.requests[0].0.push(&turn, &only.endpoint),
            _ => self.turns.push(turn),
        }
    }

    /// Forgets every turn.
    pub fn clear(&mut self) {
        *self = Self::new(self.prefix.clone());
    }

    /// Asks for the next reply, which is not pushed. Dropping the future aborts the request.
    pub async fn ask(&mut self, progress: &mut (impl FnMut(ModelProgress<'_>) + Send)) -> Result<Reply, ModelError> {
        let mut errors: Vec<ModelError> = Vec::new();
        for (position, route) in self.prefix.routes.iter().enumerate() {
            let last = position + 1 == self.prefix.routes.len();
            if position == self.requests.len() {
                self.requests.push((route.start.clone(), 0));
            }
            if !last && let Some(error) = route.endpoint.recent_outage() {
                errors.push(error);
                continue;
            }
            let (request, held) = &mut self.requests[position];
            for turn in &self.turns[*held..] {
                request.push(turn, &route.endpoint);
            }
            *held = self.turns.len();
            match route.ask(request, self.size, progress).await {
                Ok(reply) => return Ok(reply),
                Err(error) if error.kind == ModelErrorKind::Overflow => return Err(error),
                Err(error) => {
                    if !last {
                        progress(ModelProgress::Retrying { error: &error.message, wait: Duration::ZERO });
                    }
                    errors.push(error);
                }
            }
        }
        let outage = errors.iter().any(|error| error.kind == ModelErrorKind::Outage);
        let messages: Vec<String> = errors.into_iter().map(|error| error.message).collect();
        let kind = if outage { ModelErrorKind::Outage } else { ModelErrorKind::Failed };
        Err(ModelError { kind, message: messages.join(". Then its fallback, ") })
    }
}

impl ModelRoute {
    async fn ask(
        &self,
        request: &mut EncodedRequest,
        size: RequestSize,
        progress: &mut (dyn FnMut(ModelProgress<'_>) + Send),
    ) -> Result<Reply, ModelError> {
        let endpoint = &self.endpoint;
        let (mut retry, mut last_failure) = (0, None);
        loop {
            let slot = endpoint.limiter.acquire(size.tokens()).await;
            let outcome = request.send(endpoint, &self.target, progress).await;
            drop(slot);
            let failure = match outcome {
                Ok(answer) => return Ok(endpoint.record_success(answer, size)),
                Err(failure) => failure,
            };
            // Only answers since the previous failure show that the model is up. Earlier ones may predate the outage.
            let since = last_failure.replace(tokio::time::Instant::now()).unwrap_or_else(tokio::time::Instant::now);
            let wait = endpoint.retry_delay(retry, &failure).ok_or_else(|| endpoint.give_up(&failure, retry, since))?;
            let error = endpoint.describe(&failure.cause);
            tracing::warn!(%error, ?wait, "retrying");
            progress(ModelProgress::Retrying { error: &error, wait });
            tokio::time::sleep(wait).await;
            retry += 1;
        }
    }
}

impl EncodedRequest {
    fn push(&mut self, turn: &Turn, endpoint: &ModelEndpoint) {
        match self {
            Self::Chat(request) => request.push(turn, endpoint),
            Self::Native(request) => request.push(turn, endpoint),
        }
    }

    async fn send(
        &mut self,
        endpoint: &ModelEndpoint,
        target: &RequestTarget,
        progress: &mut (dyn FnMut(ModelProgress<'_>) + Send),
    ) -> Result<RawReply, RequestFailure> {
        match self {
            Self::Chat(request) => chat::send(request.body(), endpoint, target, progress).await,
            // Boxed, so that its size is not added to every task's future.
            Self::Native(request) => Box::pin(native::send(request, endpoint, target, progress)).await,
        }
    }
}

/// A result as the model reads it. Few protocols have a flag for failure, so it is said in words.
pub(super) fn result_text<'a>(text: &'a str, failed: bool, images: &[Image], endpoint: &ModelEndpoint) -> Cow<'a, str> {
    let mut text = Cow::Borrowed(text);
    if failed && !text.get(..5).is_some_and(|start| start.eq_ignore_ascii_case("error")) {
        text = format!("Error: {text}").into();
    }
    if !images.is_empty() && !endpoint.takes_images() {
        text.to_mut().push_str("\n[The result's images are left out: this model is not set to take images.]");
    }
    if text.is_empty() { NO_TEXT.into() } else { text }
}
