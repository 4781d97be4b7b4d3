//! One task's history, encoded once for its model, and for a fallback only when that is needed.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;

use super::{
    ModelError, ModelErrorKind, ModelProgress, answer,
    api::{RequestSettings, add_enum_types},
    body::RequestBody,
    endpoint::ModelEndpoint,
    failure::FailureClass,
    reply::RawReply,
    stream,
    target::RequestTarget,
    usage::{estimate_tokens, turn_bytes},
};
use crate::{
    config::Agent,
    protocol::{Reply, ToolSpec, Turn, Usage, driver::ModelErrorClass},
};

/// An agent's prompt, tools and settings, ready for its model and for each fallback.
pub struct RequestPrefix {
    routes: Vec<ModelRoute>,
    tool_names: Vec<String>,
    /// The size of the prompt and the tools.
    bytes: u64,
}

struct ModelRoute {
    endpoint: Arc<ModelEndpoint>,
    target: RequestTarget,
    start: RequestBody,
}

impl RequestPrefix {
    pub(super) fn new(
        chain: Vec<&Arc<ModelEndpoint>>,
        agent: Option<&Agent>,
        prompt: &str,
        tools: &[ToolSpec],
    ) -> Result<Arc<Self>, ModelError> {
        let mut tools = tools.to_vec();
        for tool in &mut tools {
            add_enum_types(&mut tool.parameters);
        }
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
            let settings =
                RequestSettings { config, parameters: &parameters, extra_body: &extra, prompt, tools: &tools };
            let start = RequestBody::new(&settings);
            Ok(ModelRoute { endpoint: endpoint.clone(), target: endpoint.request_target()?, start })
        };
        let routes = chain.into_iter().enumerate().map(route).collect::<Result<_, _>>()?;
        let bytes = (prompt.len() + serde_json::to_vec(&tools).map_or(0, |tools| tools.len())) as u64;
        Ok(Arc::new(Self { routes, tool_names: tools.into_iter().map(|tool| tool.name).collect(), bytes }))
    }
}

pub struct Conversation {
    prefix: Arc<RequestPrefix>,
    /// One for each route that has been used, with the number of `turns` that it holds.
    requests: Vec<(RequestBody, usize)>,
    /// Kept only if there are fallbacks.
    turns: Vec<Turn>,
    /// About how much text the whole request has.
    bytes: u64,
}

impl Conversation {
    pub fn new(prefix: Arc<RequestPrefix>) -> Self {
        let requests = vec![(prefix.routes[0].start.clone(), 0)];
        Self { requests, turns: Vec::new(), bytes: prefix.bytes, prefix }
    }

    pub fn push(&mut self, turn: Turn) {
        self.bytes += turn_bytes(&turn, |text| text.len() as u64);
        match self.prefix.routes.as_slice() {
            [only] => self.requests[0].0.push(&turn, &only.endpoint),
            _ => self.turns.push(turn),
        }
    }

    /// Whether the model or one of its fallbacks is sent images.
    pub fn takes_images(&self) -> bool {
        self.prefix.routes.iter().any(|route| route.endpoint.config.takes_images())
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
            match route.ask(request, estimate_tokens(self.bytes), &self.prefix.tool_names, progress).await {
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
        let class = ModelErrorClass {
            transient: errors.iter().any(|error| error.class.transient),
            local: errors.iter().any(|error| error.class.local),
        };
        let messages: Vec<String> = errors.into_iter().map(|error| error.message).collect();
        let kind = if outage { ModelErrorKind::Outage } else { ModelErrorKind::Failed };
        Err(ModelError { kind, class, message: messages.join(". Then its fallback, ") })
    }
}

impl ModelRoute {
    async fn ask(
        &self,
        request: &mut RequestBody,
        input_tokens: u64,
        tool_names: &[String],
        progress: &mut (dyn FnMut(ModelProgress<'_>) + Send),
    ) -> Result<Reply, ModelError> {
        let endpoint = &self.endpoint;
        let (mut retry, mut last_failure) = (0, None);
        // The failures that have had their one fix, and what all replies have used, including those that were no answer.
        let (mut fixed, mut spent) = (Vec::new(), Usage::default());
        loop {
            let slot = endpoint.limiter.acquire(input_tokens).await;
            let outcome = stream::send(request.api, request.bytes(), endpoint, &self.target, progress).await;
            drop(slot);
            let failure = match outcome {
                Ok(mut raw) => {
                    let usage = endpoint.record_reply(&raw, input_tokens);
                    answer::separate_reasoning(&mut raw);
                    spent += usage;
                    // The input is that of one request, since the engine takes it for the size of the conversation.
                    let usage = Usage { output: spent.output, cost: spent.cost, ..usage };
                    match answer::check(&raw, tool_names) {
                        Ok(()) => return Ok(self.reply(raw, request, usage)),
                        Err(failure) => failure,
                    }
                }
                Err(failure) => failure,
            };
            let is_fixed = match failure.class {
                class if fixed.contains(&class) => false,
                FailureClass::Repairable(repair) => request.repair(repair),
                FailureClass::Unauthorized => endpoint.expire_token().await,
                _ => false,
            };
            let wait = if is_fixed {
                fixed.push(failure.class);
                Duration::ZERO
            } else {
                // Only answers since the previous failure show that the model is up. Earlier ones may predate the outage.
                let since = last_failure.replace(Instant::now()).unwrap_or_else(Instant::now);
                let wait =
                    endpoint.retry_delay(retry, &failure).ok_or_else(|| endpoint.give_up(&failure, retry, since))?;
                retry += 1;
                wait
            };
            let error = endpoint.describe(&failure.cause);
            tracing::warn!(%error, ?wait, "retrying");
            progress(ModelProgress::Retrying { error: &error, wait });
            tokio::time::sleep(wait).await;
        }
    }

    fn reply(&self, raw: RawReply, request: &RequestBody, usage: Usage) -> Reply {
        let RawReply { reply, mut stored, .. } = raw;
        if stored.has_reasoning() {
            stored.prefix = request.prefix_id();
        }
        let extra = if stored.is_plain() { None } else { self.endpoint.wrap_provider_data(&stored) };
        Reply { reasoning: stored.reasoning_text(), extra, usage, ..reply }
    }
}
