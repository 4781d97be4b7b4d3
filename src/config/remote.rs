//! An agent's `a2a` key, which makes it a remote agent, and the `a2a` block under `serve`.

use std::{collections::BTreeMap, time::Duration};

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

use super::{Globs, Seconds, agent::AgentEntry, connection::EnvExpander, http_url};

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default, remote = "Self")]
#[schemars(rename = "Remote", transform = super::editor_schema::allow_string)]
pub struct RemoteAgentConfig {
    /// Of the agent, or of its card.
    pub url: String,
    /// Sent to the origin of `url`, and nowhere else.
    pub headers: BTreeMap<String, String>,
    /// Who is asked when its task needs input.
    pub questions: AnsweredBy,
    /// Whether its card and its files may lead to private addresses on other origins.
    pub allow_private: bool,
    /// How long it may be out of reach, once it has taken a task, before the operator is told.
    pub reconnect_seconds: Seconds,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum AnsweredBy {
    Operator,
    Parent,
}

impl Default for RemoteAgentConfig {
    fn default() -> Self {
        Self {
            url: String::new(),
            headers: BTreeMap::new(),
            questions: AnsweredBy::Operator,
            allow_private: false,
            reconnect_seconds: Seconds(Duration::from_secs(30)),
        }
    }
}

impl<'de> Deserialize<'de> for RemoteAgentConfig {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(url) => Ok(Self { url, ..Self::default() }),
            settings => Self::deserialize(settings).map_err(de::Error::custom),
        }
    }
}

/// How `serve` answers A2A callers.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct A2aSettings {
    /// Whether webhooks and file URLs may be at private addresses.
    pub allow_private: bool,
    /// A message id that a caller has sent before returns the first task.
    pub deduplicate: bool,
    /// Whether 0.3 is served too.
    pub legacy: bool,
    /// An answer that took no call goes back as a message, not as a task.
    pub direct_replies: bool,
    /// Tells the agent's model who sent each message, and its id.
    pub show_sender: bool,
}

impl Default for A2aSettings {
    fn default() -> Self {
        Self { allow_private: false, deduplicate: true, legacy: true, direct_replies: false, show_sender: false }
    }
}

/// Checks each remote agent, and gives it the one tool that it needs: a `task` for itself, which sends the work.
pub(super) fn resolve_remotes(
    agents: &mut IndexMap<String, AgentEntry>,
    defaults: &AgentEntry,
    expander: &EnvExpander,
) {
    if defaults.a2a.is_some() {
        let hint = "set it on each remote agent";
        expander.source.report(&["agent_defaults", "a2a"], "`a2a` cannot have a default", hint);
    }
    for (name, entry) in agents {
        let Some(Some(remote)) = &mut entry.a2a else { continue };
        remote.resolve(name, expander);
        let local_keys = [
            ("flow", entry.flow.is_some()),
            ("route", entry.route.is_some()),
            ("model", entry.model.is_some()),
            ("instructions", entry.instructions.is_some()),
            ("parameters", entry.parameters.is_some()),
            ("max_tokens", entry.max_tokens.is_some()),
            ("max_cost", entry.max_cost.is_some()),
            ("memory", entry.memory.is_some()),
            ("subagents", entry.subagents.replace(vec![name.clone()]).is_some()),
            ("mcp_servers", entry.mcp_servers.replace(Vec::new()).is_some()),
            ("skills", entry.skills.replace(Vec::new()).is_some()),
            ("skill_dirs", entry.skill_dirs.replace(Vec::new()).is_some()),
            ("tools", entry.tools.replace(Globs::any()).is_some()),
            ("deny_tools", entry.deny_tools.replace(Globs::default()).is_some()),
            ("reviewer", entry.reviewer.replace(None).is_some()),
        ];
        for (key, _) in local_keys.into_iter().filter(|(_, set)| *set) {
            let cause = format!("`{name}` is a remote agent, so `{key}` would do nothing");
            expander.source.report(&["agents", name, key], cause, format!("remove `{key}` or `a2a`"));
        }
    }
}

impl RemoteAgentConfig {
    fn resolve(&mut self, agent: &str, expander: &EnvExpander) {
        let keys = ["agents", agent, "a2a"];
        if expander.expand(&keys, &mut self.url) && http_url(&self.url).is_none() {
            expander.source.report(
                &keys,
                "`a2a` has no web address",
                "give a URL that starts with http:// or https://",
            );
        }
        expander.expand_headers(&keys, &mut self.headers);
    }
}
