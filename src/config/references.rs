//! Checks that a cluster's names are sound, and that each one which is used stands for something.

use serde_json::Value;

use super::{Cluster, WORKSPACE, agent::AgentEntry, source::YamlSource, suggest, template};

impl Cluster {
    /// The bundled one too.
    pub fn server_names(&self) -> impl Iterator<Item = &str> {
        self.servers.keys().map(String::as_str).chain([WORKSPACE])
    }

    pub(super) fn has_server(&self, name: &str) -> bool {
        name == WORKSPACE || self.servers.contains_key(name)
    }

    pub(super) fn check_agent(&self, source: &YamlSource, name: &str, entry: &AgentEntry) {
        let agent = &self.agents[name];
        let blame = |key: &str, own: bool, item: &str, cause: String, hint: String| match own {
            true => source.report(&["agents", name, key, item], cause, hint),
            false => source.report(&["agent_defaults", key, item], cause, hint),
        };
        for missing in agent.subagents.iter().filter(|other| !self.agents.contains_key(*other)) {
            blame(
                "subagents",
                entry.subagents.is_some(),
                missing,
                format!("there is no agent `{missing}`"),
                suggest(missing, self.agents.keys()),
            );
        }
        for missing in agent.mcp_servers.iter().filter(|server| !self.has_server(server)) {
            blame(
                "mcp_servers",
                entry.mcp_servers.is_some(),
                missing,
                format!("there is no server `{missing}`"),
                suggest(missing, self.server_names()),
            );
        }
        if entry.flow.is_some() || entry.route.is_some() {
            for (key, set) in [("model", entry.model.is_some()), ("instructions", entry.instructions.is_some())] {
                if set {
                    blame(
                        key,
                        true,
                        "",
                        format!("a flow drives `{name}`, so `{key}` would do nothing"),
                        format!("remove `{key}` or `flow`"),
                    );
                }
            }
        } else if agent.a2a.is_none() && !self.models.contains_key(&agent.model) {
            let hint = match self.models.is_empty() {
                true => format!(
                    "add `models: {{ {}: {{ provider: openai-compatible, name: MODEL, base_url: URL }} }}`",
                    agent.model
                ),
                false => suggest(&agent.model, self.models.keys()),
            };
            blame(
                "model",
                true,
                "",
                format!("`{name}` uses the model `{}`, which is not under `models`", agent.model),
                hint,
            );
        }
        for stranger in agent
            .flow
            .iter()
            .flat_map(|flow| flow.delegates())
            .filter(|other| !agent.subagents.iter().any(|own| own == other))
        {
            let cause =
                format!("the flow of `{name}` gives a task to `{stranger}`, which is not one of its sub-agents");
            blame("flow", true, "", cause, format!("add `{stranger}` to `subagents`"));
        }
    }

    pub(super) fn check_names(&self, source: &YamlSource) {
        if self.agents.is_empty() {
            source.report(
                &["agents"],
                "the cluster has no agents",
                "add one: `agents: { lead: { description: Does the work. } }`",
            );
        } else if !self.agents.contains_key(&self.entry) {
            source.report(
                &["entry"],
                format!("there is no agent `{}`", self.entry),
                suggest(&self.entry, self.agents.keys()),
            );
        }
        for name in self.agents.keys().filter(|name| !is_valid_name(name)) {
            source.report(
                &["agents", name],
                format!("`{name}` cannot be an agent's name"),
                "use letters, digits, `-`, `_` and `.`",
            );
        }
        if self.servers.contains_key(WORKSPACE) {
            source.report(
                &["mcp_servers", WORKSPACE],
                "`workspace` is the name of the bundled server",
                "give this server another name",
            );
        }
    }

    pub(super) fn check_undo(&self, source: &YamlSource) {
        for (tool, compensation) in &self.undo {
            let hint = "templates can read the first call's `arguments` and `result`";
            match template::variables(&Value::Object(compensation.arguments.clone())) {
                Err(error) => source.report(&["undo", tool], error, hint),
                Ok(read) => {
                    for unknown in
                        read.iter().filter(|path| !matches!(path.split('.').next(), Some("arguments" | "result")))
                    {
                        source.report(&["undo", tool], format!("a template reads `{unknown}`"), hint);
                    }
                }
            }
        }
    }
}

pub(super) fn is_valid_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(is_name_char)
}

pub fn is_name_char(letter: char) -> bool {
    letter.is_alphanumeric() || "-_.".contains(letter)
}
