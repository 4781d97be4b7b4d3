//! An agent's tools and prompt, made once and shared by all of its tasks.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use super::prompt::{environment, system_prompt};
use crate::{
    config::Agent,
    drivers::model::RequestPrefixes,
    engine::{Backends, Context},
    gate::{AskAudience, ToolLists, ToolRegistry},
    protocol::*,
};

pub struct PreparedAgent {
    pub agent: Arc<Agent>,
    pub tools: ToolRegistry,
    tool_lists: ToolLists,
    /// By model, since a fork may name another, and by whom a task can ask.
    prompts: Mutex<HashMap<(Text, AskAudience), CachedPrompt>>,
}

/// A prompt and tools as they are journalled, and as they are sent.
#[derive(Clone)]
pub struct CachedPrompt {
    pub snapshot: Arc<PromptSnapshot>,
    /// `None` on another host, which encodes its own, and for an external agent.
    pub prefixes: Option<RequestPrefixes>,
    /// What the memory files held.
    memory: Arc<str>,
    environment: Arc<str>,
    /// Retention deletes the prompt's text with the last run that used it.
    retention_rounds: u64,
}

/// By agent and servers. A direct call has only its tool's server, so one caller has several entries.
#[derive(Default)]
pub struct PreparedAgents(HashMap<(Text, Vec<String>), Arc<PreparedAgent>>);

impl PreparedAgents {
    pub fn get(
        &mut self,
        cx: &Context,
        backends: &mut Backends,
        agent: &Arc<Agent>,
        tool_lists: ToolLists,
    ) -> Arc<PreparedAgent> {
        let key = (agent.name.clone(), agent.mcp_servers.clone());
        if let Some(known) = self.0.get(&key)
            && (Arc::ptr_eq(&known.agent, agent) || (agent.is_direct && known.agent == *agent))
            && known.tool_lists.iter().zip(&tool_lists).all(|(old, new)| Arc::ptr_eq(old, new))
        {
            return known.clone();
        }
        let tools = if agent.is_direct {
            ToolRegistry::of_servers(agent, &tool_lists)
        } else {
            let registry = ToolRegistry::new(&cx.cluster, agent, &tool_lists, backends.executor.skill_offer(agent));
            registry.with_driver_tools(backends.drivers.get(agent.driver()).tools())
        };
        let prepared = Arc::new(PreparedAgent { agent: agent.clone(), tools, tool_lists, prompts: Mutex::default() });
        self.0.insert(key, prepared.clone());
        prepared
    }
}

impl PreparedAgent {
    /// Journals the prompt and tools that the task's model will be sent, and returns them.
    pub(super) fn record_prompt(
        &self,
        cx: &mut Context,
        backends: &Backends,
        id: TaskId,
    ) -> Result<CachedPrompt, String> {
        let agent = &self.agent;
        let chosen = cx.state.tasks[&id].fork.as_ref().and_then(|fork| fork.model.clone());
        let model = chosen.unwrap_or_else(|| agent.model.as_str().into());
        let has_own_model = agent.driver().capabilities().has_own_model;
        if !has_own_model && agent.max_cost.or(cx.cluster.limits.max_cost).is_some() && !cx.cluster.is_priced(&model) {
            return Err(format!("`max_cost` cannot be kept, because the model `{model}` has no `price`"));
        }
        let host = backends.remote.host_of(id, &agent.name);
        let (memory, left_out) =
            host.map_or_else(|| backends.executor.memory(agent), |host| host.capabilities.memory.clone());
        let environment = environment(cx, agent, id, host.is_some()).map_err(|error| error.to_string())?;
        let audience = AskAudience::of(&cx.state, id);
        let key = (model.clone(), audience);
        let mut prompts = locked(&self.prompts);
        let is_sent_from_here = host.is_none() && !has_own_model;
        let is_current = |cached: &CachedPrompt| {
            *cached.memory == memory
                && *cached.environment == environment
                && cached.retention_rounds == cx.retention_rounds
                && cached.prefixes.is_some() == is_sent_from_here
        };
        if !prompts.get(&key).is_some_and(is_current) {
            let skills = self.tools.skills.as_ref();
            for line in left_out.iter().chain(skills.iter().flat_map(|offer| &offer.missing)) {
                cx.warn(id, line);
            }
            let catalogue = &(self.tools.server_instructions() + skills.map_or("", |offer| &offer.catalogue));
            let prompt = cx.secrets.redact_owned(system_prompt(&cx.cluster, agent, catalogue, &memory) + &environment);
            let tools: Vec<ToolSpec> = self.tools.listed().map(|spec| audience.narrow(spec)).collect();
            let prefixes = if is_sent_from_here {
                Some(RequestPrefixes::new(&backends.executor.models, agent, &model, &prompt, &tools)?)
            } else {
                None
            };
            let (tools, prompt) = (cx.journal.store(&serde_json::json!(tools).to_string()), cx.journal.store(&prompt));
            let snapshot = Arc::new(PromptSnapshot { model: model.clone(), prompt, tools });
            let (memory, environment, retention_rounds) = (memory.into(), environment.into(), cx.retention_rounds);
            prompts.insert(key.clone(), CachedPrompt { snapshot, prefixes, memory, environment, retention_rounds });
        }
        let cached = prompts[&key].clone();
        if cx.state.tasks[&id].prompt.as_ref() != Some(&cached.snapshot) {
            cx.emit(id, EventKind::PromptRecorded { task: id, brief: cached.snapshot.clone() });
        }
        Ok(cached)
    }
}
