//! An agent's `subagents`: expands its globs, and says when the list is too long for a prompt.

use std::sync::Arc;

use indexmap::IndexSet;

use crate::config::{Agent, Cluster, Globs, YamlSource, is_glob};

impl Cluster {
    /// How much of a prompt the list of sub-agents may take.
    pub const SUBAGENT_LIST_BYTES: usize = 8000;

    /// Replaces each glob with the agents that it matches, apart from the agent itself. Names come first.
    pub(in crate::config) fn expand_subagents(&mut self, source: &YamlSource) {
        let names: Vec<String> = self.agents.keys().cloned().collect();
        for (own, agent) in &mut self.agents {
            let (globs, listed): (Vec<_>, Vec<_>) = agent.subagents.iter().cloned().partition(|name| is_glob(name));
            if globs.is_empty() {
                continue;
            }
            let mut members = IndexSet::<String>::from_iter(listed);
            for pattern in globs {
                match Globs::one(&pattern) {
                    Ok(glob) => {
                        let matched: Vec<_> = names.iter().filter(|name| *name != own && glob.matches(name)).collect();
                        if matched.is_empty() {
                            self.warnings
                                .push(format!("agent {own}: `{pattern}` under `subagents` matches no other agent"));
                        }
                        members.extend(matched.into_iter().cloned());
                    }
                    Err(error) => source.report(&["agents", own, "subagents"], error, "fix the glob"),
                }
            }
            Arc::make_mut(agent).subagents = members.into_iter().collect();
        }
    }

    /// Whether the agent has too many sub-agents to list in full, so that it finds them with `find_agents`.
    pub fn searches_subagents(&self, agent: &Agent) -> bool {
        /// About what a line in the list says of an agent's tools.
        const TOOLS_BYTES: usize = 150;
        let members = agent.subagents.iter().filter_map(|name| self.agents.get(name));
        let bytes: usize = members.map(|member| member.name.len() + member.description.len() + TOOLS_BYTES).sum();
        bytes > Self::SUBAGENT_LIST_BYTES
    }
}
