//! What the operator sees of MCP servers and does with them, and the news that they send between calls.

use serde_json::Value;

use super::{Engine, Result};
use crate::{
    config::{Agent, ProcessRole, WORKSPACE, suggest},
    gate::ToolRegistry,
    mcp::McpNotice,
    protocol::*,
};

impl Engine {
    pub(super) fn on_notice(&mut self, notice: McpNotice) {
        match notice {
            McpNotice::Progress { call, done, total, message } => {
                _ = self.signals.send(LiveUpdate::Progress { call, done, total, message })
            }
            McpNotice::Question(question) => self.on_server_question(question),
            McpNotice::ToolsChanged { server } => {
                let users =
                    self.seats.values_mut().filter(|seat| seat.agent.mcp_servers.iter().any(|own| **own == *server));
                users.for_each(|seat| seat.outdated = true);
            }
            McpNotice::Skipped { server, reason } => {
                let user =
                    self.seats.iter().find(|(_, seat)| seat.agent.mcp_servers.iter().any(|own| **own == *server));
                let text = format!("server {server}: {reason}");
                match user.map(|(task, _)| *task) {
                    Some(task) => self.notice(task, &text),
                    None => self.notice_all(&text),
                }
            }
        }
    }

    /// Side by side and in the background, so that a console soon knows how each is doing.
    pub(super) fn start_servers(&self) {
        let used: std::collections::BTreeSet<&String> =
            self.cluster.agents_of(ProcessRole::Engine).flat_map(|agent| &agent.mcp_servers).collect();
        for server in used {
            let (host, server) = (self.site.host.clone(), server.clone());
            tokio::spawn(async move { host.tools(&server).await });
        }
    }

    pub(super) fn servers(&self) -> Vec<ServerView> {
        let view = |mut status: ServerStatus| {
            if !self.cluster.needs_setting(ProcessRole::Engine, &["mcp_servers", &status.name]) && status.calls == 0 {
                (status.state, status.error, status.transport) = (ServerState::Idle, None, Some("on workers".into()));
            }
            let catalogue = self.site.host.known_tools(&status.name);
            let users = self.cluster.agents.values().filter(|agent| agent.mcp_servers.contains(&status.name));
            let kits: Vec<(&Text, ToolRegistry)> = users
                .map(|agent| (&agent.name, ToolRegistry::of_servers(agent, &Vec::from_iter(catalogue.clone()))))
                .collect();
            let tools = catalogue
                .iter()
                .flat_map(|tools| tools.iter())
                .filter(|tool| tool.spec.name != crate::gate::restore_tool());
            let tools = tools.map(|tool| ToolView {
                spec: tool.spec.clone(),
                read_only: tool.read_only,
                agents: kits
                    .iter()
                    .filter(|(_, kit)| kit.allows(&tool.spec.name))
                    .map(|(name, _)| (*name).clone())
                    .collect(),
            });
            ServerView {
                tools: tools.collect(),
                agents: kits.iter().map(|(name, _)| (*name).clone()).collect(),
                status,
            }
        };
        self.site.host.status().into_iter().map(view).collect()
    }

    fn check_server(&self, server: &str) -> Result {
        let known = || self.cluster.servers.keys().map(String::as_str).chain([WORKSPACE]);
        if known().any(|name| name == server) {
            return Ok(());
        }
        Err(EngineError::Invalid(format!("there is no server `{server}`; {}", suggest(server, known()))))
    }

    pub(super) fn restart_server(&mut self, server: String) -> Result<String> {
        self.check_server(&server)?;
        let message = format!("Restarting the server {server}.");
        self.notice_all(&message);
        let host = self.site.host.clone();
        tokio::spawn(async move { host.restart(&server).await });
        Ok(message)
    }

    pub(super) fn call_by_hand(&mut self, server: &str, tool: &str, arguments: Value) -> Result<CommandOutput> {
        self.check_server(server)?;
        self.start_single_call(Agent::OPERATOR, Some(server), tool, arguments)
    }
}
