//! An agent's tools and prompt, made once and shared by all of its tasks.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
};

use super::{Engine, Result, prompt::prompt};
use crate::{
    config::Agent,
    drivers::model::RequestPrefixes,
    gate::{ToolLists, ToolRegistry},
    protocol::*,
};

pub struct Outfit {
    pub agent: Arc<Agent>,
    pub kit: ToolRegistry,
    catalogues: ToolLists,
    /// By model, since a fork may name another.
    briefs: Mutex<HashMap<Text, Briefing>>,
}

/// A prompt and tools as they are journalled, and as they are sent.
struct Briefing {
    brief: Arc<PromptSnapshot>,
    /// `None` on a worker, which encodes its own.
    preambles: Option<RequestPrefixes>,
    /// What the memory files held.
    memory: String,
}

impl Engine {
    pub(super) fn outfit(&mut self, agent: &Arc<Agent>, catalogues: ToolLists) -> Arc<Outfit> {
        let fits = |outfit: &&Arc<Outfit>| {
            (Arc::ptr_eq(&outfit.agent, agent) || (agent.by_hand && outfit.agent == *agent))
                && outfit.catalogues.iter().zip(&catalogues).all(|(old, new)| Arc::ptr_eq(old, new))
        };
        // A call by hand has only its tool's server, and calls to several servers come in turn.
        let key = match agent.by_hand {
            true => format!("{} {:?}", agent.name, agent.mcp_servers).into(),
            false => agent.name.clone(),
        };
        if let Some(outfit) = self.outfits.get(&key).filter(fits) {
            return outfit.clone();
        }
        let outfit = Arc::new(Outfit {
            agent: agent.clone(),
            kit: match agent.by_hand {
                true => ToolRegistry::of_servers(agent, &catalogues),
                false => ToolRegistry::new(&self.cluster, agent, &catalogues, self.site.skill_offer(agent)),
            },
            catalogues,
            briefs: Mutex::default(),
        });
        self.outfits.insert(key, outfit.clone());
        outfit
    }

    /// Journals the prompt and tools that the task's model will be sent, and returns them: encoded, unless it is on a worker.
    pub(super) fn brief(
        &mut self,
        id: TaskId,
        outfit: &Outfit,
    ) -> Result<(Arc<PromptSnapshot>, Option<RequestPrefixes>), String> {
        let agent = &outfit.agent;
        let chosen = self.state.tasks[&id].fork.as_ref().and_then(|fork| fork.model.clone());
        let model = chosen.unwrap_or_else(|| agent.model.as_str().into());
        if agent.max_cost.or(self.cluster.limits.max_cost).is_some() && !self.cluster.is_priced(&model) {
            return Err(format!("`max_cost` cannot be kept, because the model `{model}` has no `price`"));
        }
        let post = self.seats.get(&id).and_then(|seat| seat.post(&agent.name));
        let (memory, left_out) = post.map_or_else(|| self.site.memory(agent), |post| post.gear.memory.clone());
        let is_here = post.is_none();
        let mut briefs = outfit.briefs.lock().unwrap_or_else(PoisonError::into_inner);
        if briefs
            .get(&model)
            .is_none_or(|briefing| briefing.memory != memory || briefing.preambles.is_some() != is_here)
        {
            let skills = outfit.kit.skills.as_ref();
            left_out
                .iter()
                .chain(skills.iter().flat_map(|offer| &offer.missing))
                .for_each(|line| self.notice(id, line));
            let prompt = self.secrets.redact_owned(prompt(
                &self.cluster,
                agent,
                skills.map_or("", |offer| &offer.catalogue),
                &memory,
            ));
            let tools: Vec<ToolSpec> = outfit.kit.listed().cloned().collect();
            let preambles =
                is_here.then(|| RequestPrefixes::new(&self.site.models, agent, &model, &prompt, &tools)).transpose()?;
            let tools = self.journal.store(&serde_json::json!(tools).to_string());
            let brief = Arc::new(PromptSnapshot { model: model.clone(), prompt: self.journal.store(&prompt), tools });
            briefs.insert(model.clone(), Briefing { brief, preambles, memory });
        }
        let Briefing { brief, preambles, .. } = &briefs[&model];
        if self.state.tasks[&id].prompt.as_ref() != Some(brief) {
            self.emit(id, EventKind::PromptRecorded { task: id, brief: brief.clone() });
        }
        Ok((brief.clone(), preambles.clone()))
    }
}
