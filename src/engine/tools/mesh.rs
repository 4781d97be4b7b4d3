//! `find_agents` and `announce`: how an agent reaches others that are not its sub-agents.

use serde::Deserialize;
use serde_json::json;

use super::{Ran, done, search::best_matches};
use crate::{
    config::suggest,
    engine::{Engine, Result, refuse},
    protocol::*,
};

#[derive(Deserialize)]
pub struct PeerSearch {
    #[serde(default)]
    query: String,
}

#[derive(Deserialize)]
pub struct Announcement {
    topic: String,
    text: String,
}

impl Engine {
    pub(super) fn find_agents(&mut self, call: CallId, PeerSearch { query }: PeerSearch) -> Ran {
        let task = self.state.calls[&call].task;
        let free = self.cluster.agents.values().filter(|peer| self.may_delegate(task, &peer.name).is_ok());
        let cards = free.map(|peer| {
            let input = peer.input_schema.as_ref().map(|schema| &schema.source);
            let card =
                json!({"name": peer.name, "description": peer.description, "skills": peer.skills, "input": input});
            (peer.name.to_string(), format!("{} {}", peer.description, peer.skills.join(" ")), card)
        });
        let found = best_matches(&query, cards);
        done(if found.is_empty() {
            "No agent that could take work from you matches. Try other words, or none.".into()
        } else {
            found
        })
    }

    pub(super) fn announce_topic(&mut self, call: CallId, Announcement { topic, text }: Announcement) -> Ran {
        let reacting = self.on_topic(call, &topic, &text);
        done(format!("Announced on {topic}; {reacting} agent(s) will react."))
    }

    /// A peer that is already above the task would be handed its own work back.
    pub(in crate::engine) fn may_delegate(&self, from: TaskId, to: &str) -> Result {
        let task = &self.state.tasks[&from];
        let agent = self.seats.get(&from).map(|seat| &seat.agent).or_else(|| self.cluster.agents.get(&*task.agent));
        let Some(agent) = agent.filter(|agent| !agent.subagents.iter().any(|own| own == to)) else { return Ok(()) };
        let mut chain: Vec<&str> = self.state.ancestors(from).map(|above| &*above.agent).collect();
        if !(agent.peers.matches(to) && self.cluster.agents.contains_key(to)) {
            let known = self.cluster.agents.keys().filter(|name| agent.peers.matches(name)).chain(&agent.subagents);
            return refuse(format!(
                "Not run: `{to}` is not an agent that you can give work to; {}",
                suggest(to, known)
            ));
        }
        if chain.contains(&to) {
            chain.reverse();
            return refuse(format!(
                "Not run: that would be a cycle ({} -> {to}). Do it yourself, or say what you could not do.",
                chain.join(" -> ")
            ));
        }
        Ok(())
    }
}
