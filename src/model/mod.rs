//! Models: a task's conversation, the providers' protocols, and the retries, limits and prices around a request.

mod answer;
mod anthropic;
mod api;
mod body;
mod chat;
mod conversation;
mod endpoint;
mod failure;
mod gemini;
mod images;
mod local;
mod ollama;
mod probe;
mod rate_limit;
mod reply;
mod responses;
mod stream;
mod target;
mod token;
mod usage;

use std::{sync::Arc, time::Duration};

pub use conversation::{Conversation, RequestPrefix};
use endpoint::ModelEndpoint;
pub use images::fit_images;
use indexmap::IndexMap;
pub use local::{LocalModel, local_models};
pub use probe::ProbeResult;
pub use usage::{BYTES_PER_TOKEN, turn_bytes};

use crate::{
    config::{Agent, ModelConfig, suggest},
    protocol::{ToolSpec, driver::ModelErrorClass},
    secrets::Secrets,
};

/// The cluster's models. Clones share connections and limits.
#[derive(Clone)]
pub struct Models(Arc<IndexMap<String, Arc<ModelEndpoint>>>);

pub enum ModelProgress<'a> {
    /// More of the reply, not yet redacted.
    Text(&'a str),
    /// The text so far is discarded: the request is sent again after `wait`, or to a fallback.
    Retrying { error: &'a str, wait: Duration },
}

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct ModelError {
    pub kind: ModelErrorKind,
    pub class: ModelErrorClass,
    /// One redacted line: the model, its endpoint, the cause, and how to fix it.
    pub message: String,
}

impl ModelError {
    /// An error that neither waiting nor another machine would cure.
    fn failed(message: String) -> Self {
        Self { kind: ModelErrorKind::Failed, class: ModelErrorClass::default(), message }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ModelErrorKind {
    /// The conversation does not fit in the model's window.
    Overflow,
    /// The balance is gone, or the model had answered before and stays down past the retries.
    Outage,
    Failed,
}

impl Models {
    pub fn new(models: &IndexMap<String, ModelConfig>, secrets: Secrets) -> Self {
        let endpoint =
            |(name, config): (&String, _)| (name.clone(), Arc::new(ModelEndpoint::new(name, config, &secrets)));
        Self(Arc::new(models.iter().map(endpoint).collect()))
    }

    /// Encodes what starts every request, once for all the conversations that share it. An agent's `parameters` and
    /// `extra_body` are set over the model's.
    pub fn prepare(
        &self,
        agent: Option<&Agent>,
        model: &str,
        prompt: &str,
        tools: &[ToolSpec],
    ) -> Result<Arc<RequestPrefix>, ModelError> {
        RequestPrefix::new(self.with_fallbacks(model)?, agent, prompt, tools)
    }

    /// The smallest context window among the model and its fallbacks, in tokens.
    pub fn context_window(&self, model: &str) -> u64 {
        let endpoints = self.with_fallbacks(model).unwrap_or_default();
        endpoints.iter().map(|endpoint| endpoint.config.window()).min().unwrap_or(u64::MAX)
    }

    /// The model, then its fallbacks.
    fn with_fallbacks(&self, model: &str) -> Result<Vec<&Arc<ModelEndpoint>>, ModelError> {
        let first = self.endpoint(model)?;
        std::iter::once(Ok(first)).chain(first.config.fallbacks.iter().map(|name| self.endpoint(name))).collect()
    }

    fn endpoint(&self, model: &str) -> Result<&Arc<ModelEndpoint>, ModelError> {
        self.0.get(model).ok_or_else(|| {
            ModelError::failed(format!("the cluster has no model `{model}`; {}", suggest(model, self.0.keys())))
        })
    }
}
