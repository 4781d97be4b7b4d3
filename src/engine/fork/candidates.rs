//! The agents that a task could be reassigned to, with their load and the tools that it would gain or lose.

use std::collections::BTreeSet;

use crate::{
    config::{Agent, agent_info},
    engine::{Engine, Result},
    gate::ToolRegistry,
    protocol::*,
};

impl Engine {
    pub(in crate::engine) fn candidates(&mut self, id: TaskId) -> Result<Vec<ReassignCandidate>> {
        let current = self.recall(id)?.agent.clone();
        let own = self.cluster.agents.get(&*current).map(|agent| self.tool_names(agent)).unwrap_or_default();
        let candidate = |agent: &Agent| {
            let (tools, (working, queued)) = (self.tool_names(agent), self.load_of(&agent.name));
            ReassignCandidate {
                agent: agent_info(agent),
                working,
                queued,
                capacity: self.capacity(agent),
                gained: tools.difference(&own).cloned().collect(),
                lost: own.difference(&tools).cloned().collect(),
            }
        };
        Ok(self.cluster.agents.values().filter(|agent| agent.name != current).map(|agent| candidate(agent)).collect())
    }

    /// Starts no server just to ask it.
    fn tool_names(&self, agent: &Agent) -> BTreeSet<String> {
        let listed = agent.mcp_servers.iter().filter_map(|server| self.site.host.known_tools(server)).collect();
        let unlisted = agent.mcp_servers.iter().filter(|server| self.site.host.known_tools(server).is_none());
        ToolRegistry::new(&self.cluster, agent, &listed, self.site.skill_offer(agent))
            .allowed()
            .map(|spec| spec.name.clone())
            .chain(unlisted.map(|server| format!("{server}__*")))
            .collect()
    }
}
