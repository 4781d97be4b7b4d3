//! Models: a task's conversation, the providers' protocols, and the retries, limits and prices around a request.

mod access;
mod chat;
mod conversation;
mod endpoint;
mod failure;
mod native;
mod pace;
mod probe;
mod tally;

use std::{sync::Arc, time::Duration};

pub use self::endpoint::{may_be_local, may_pass};
pub use conversation::{Conversation, Preamble};
use endpoint::Endpoint;
use indexmap::IndexMap;
pub use probe::Probe;

use crate::{
    config::{Agent, ModelConfig, suggest},
    protocol::ToolSpec,
    secrets::Secrets,
};

/// The cluster's models. Clones share connections and limits.
#[derive(Clone)]
pub struct Models(Arc<IndexMap<String, Arc<Endpoint>>>);

pub enum Progress<'a> {
    /// More of the reply, not yet redacted.
    Text(&'a str),
    /// The text so far is void: the request is sent again after `wait`, or to a fallback.
    Retrying { error: &'a str, wait: Duration },
}

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct ModelError {
    pub kind: ErrorKind,
    /// One redacted line: the model, its endpoint, the cause, and how to mend it.
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ErrorKind {
    /// The conversation does not fit in the model's window.
    Overflow,
    /// The balance is gone, or the model had answered before and stays down past the retries.
    Outage,
    Failed,
}

impl Models {
    pub fn new(models: &IndexMap<String, ModelConfig>, secrets: Secrets) -> Self {
        let endpoint = |(name, config): (&String, _)| (name.clone(), Arc::new(Endpoint::new(name, config, &secrets)));
        Self(Arc::new(models.iter().map(endpoint).collect()))
    }

    /// Encodes what starts every request, once for all the conversations that share it.
    pub fn prepare(&self, model: &str, prompt: &str, tools: &[ToolSpec]) -> Result<Arc<Preamble>, ModelError> {
        Preamble::new(self.chain(model)?, None, prompt, tools)
    }

    /// As [`Self::prepare`], with the agent's `parameters` and `extra_body` set over the model's.
    pub fn prepare_for(
        &self,
        agent: &Agent,
        model: &str,
        prompt: &str,
        tools: &[ToolSpec],
    ) -> Result<Arc<Preamble>, ModelError> {
        Preamble::new(self.chain(model)?, Some(agent), prompt, tools)
    }

    /// In tokens: the smallest among the model and those that may stand in for it.
    pub fn context_window(&self, model: &str) -> u64 {
        self.chain(model).into_iter().flatten().map(|endpoint| endpoint.config.window()).min().unwrap_or(u64::MAX)
    }

    /// The model, then its fallbacks.
    fn chain(&self, model: &str) -> Result<Vec<&Arc<Endpoint>>, ModelError> {
        let first = self.endpoint(model)?;
        std::iter::once(Ok(first)).chain(first.config.fallbacks.iter().map(|name| self.endpoint(name))).collect()
    }

    fn endpoint(&self, model: &str) -> Result<&Arc<Endpoint>, ModelError> {
        self.0.get(model).ok_or_else(|| ModelError {
            kind: ErrorKind::Failed,
            message: format!("the cluster has no model `{model}`; {}", suggest(model, self.0.keys())),
        })
    }
}
