//! The agents that a task could be reassigned to, with their load and the tools that it would gain or lose.

use std::collections::BTreeSet;

use crate::{
    config::{Agent, WORKSPACE, agent_info},
    engine::{Backends, Context, Result, scheduler::Slots},
    executor::Executor,
    gate::bundled_tools_of,
    protocol::*,
};

pub fn for_task(cx: &mut Context, backends: &Backends, slots: &Slots, id: TaskId) -> Result<Vec<ReassignCandidate>> {
    let current = cx.load_task(id)?.agent.clone();
    let own = cx.cluster.agents.get(&*current).map(|agent| tool_names(&backends.executor, agent)).unwrap_or_default();
    let candidate = |agent: &Agent| {
        let (tools, (working, queued)) = (tool_names(&backends.executor, agent), slots.load_of(&agent.name));
        ReassignCandidate {
            agent: agent_info(agent),
            working,
            queued: queued + backends.remote.waiting(&agent.name),
            capacity: agent.capacity(backends.remote.host_count(&agent.name)),
            gained: tools.difference(&own).cloned().collect(),
            lost: own.difference(&tools).cloned().collect(),
        }
    };
    Ok(cx.cluster.agents.values().filter(|agent| agent.name != current).map(|agent| candidate(agent)).collect())
}

/// A server that has not listed its tools is not started just for this, and appears as `server__*`.
fn tool_names(executor: &Executor, agent: &Agent) -> BTreeSet<String> {
    let mut names: BTreeSet<String> = executor.known_tools(agent).allowed().map(|spec| spec.name.clone()).collect();
    for server in agent.mcp_servers.iter().filter(|server| executor.host.known_tools(server).is_none()) {
        if server == WORKSPACE {
            names.extend(bundled_tools_of(agent));
        } else {
            names.insert(format!("{server}__*"));
        }
    }
    names
}
