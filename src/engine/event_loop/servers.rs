//! What the operator sees of MCP servers, and does with them.

use std::collections::BTreeSet;

use super::Engine;
use crate::{
    config::{ProcessRole, suggest},
    engine::{Context, Result},
    gate::{ToolRegistry, restore_tool},
    protocol::*,
};

impl Engine {
    /// They start side by side and in the background, so that a console soon knows how each is doing.
    pub(super) fn start_servers(&self) {
        let used: BTreeSet<&String> =
            self.cx.cluster.agents_of(ProcessRole::Engine).flat_map(|agent| &agent.mcp_servers).collect();
        for server in used {
            let (host, server) = (self.backends.executor.host.clone(), server.clone());
            tokio::spawn(async move { host.tools(&server).await });
        }
    }

    pub(super) fn restart_server(&mut self, server: String) -> Result<String> {
        check_server(&self.cx, &server)?;
        let message = format!("Restarting the server {server}.");
        self.cx.warn_cluster(&message);
        let host = self.backends.executor.host.clone();
        tokio::spawn(async move { host.restart(&server).await });
        Ok(message)
    }

    pub(super) fn servers(&self) -> Vec<ServerView> {
        self.backends.executor.host.status().into_iter().map(|status| self.server_view(status)).collect()
    }

    fn server_view(&self, mut status: ServerStatus) -> ServerView {
        let cluster = &self.cx.cluster;
        if !cluster.needs_setting(ProcessRole::Engine, &["mcp_servers", &status.name]) && status.calls == 0 {
            status.state = ServerState::Idle;
            status.error = None;
            status.transport = Some("on workers".into());
        }
        let lists: Vec<_> = self.backends.executor.host.known_tools(&status.name).into_iter().collect();
        let users = cluster.agents.values().filter(|agent| agent.mcp_servers.contains(&status.name));
        let users: Vec<_> = users.map(|agent| (&agent.name, ToolRegistry::of_servers(agent, &lists))).collect();
        let mut tools = Vec::new();
        for tool in lists.iter().flat_map(|list| list.iter()).filter(|tool| tool.spec.name != restore_tool()) {
            let allowed = users.iter().filter(|(_, registry)| registry.allows(&tool.spec.name));
            let agents = allowed.map(|(name, _)| Text::clone(name)).collect();
            tools.push(ToolView { spec: tool.spec.clone(), read_only: tool.read_only, agents });
        }
        ServerView { tools, agents: users.iter().map(|(name, _)| Text::clone(name)).collect(), status }
    }
}

pub(super) fn check_server(cx: &Context, server: &str) -> Result {
    if cx.cluster.server_names().any(|name| name == server) {
        return Ok(());
    }
    Err(EngineError::Invalid(format!("there is no server `{server}`; {}", suggest(server, cx.cluster.server_names()))))
}
