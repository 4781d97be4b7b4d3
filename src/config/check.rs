//! Checks that a cluster's names are valid, and that each name it refers to is defined.

use serde_json::Value;

use super::{Cluster, DEFAULT_CALLER, RuleMatcher, WORKSPACE, YamlSource, is_glob, suggest, template};
use crate::protocol::{OPERATOR, Rule};

pub(super) const NAME_HINT: &str = "use letters, digits, `-`, `_` and `.`";
pub(super) const PRICE_HINT: &str = "give the model `price: { input: N, output: N }`, for a million tokens";

impl Cluster {
    /// How many of an agent's tasks can work at once in one process.
    pub fn concurrency_of(&self, agent: &str) -> usize {
        self.agents.get(agent).map_or(usize::MAX, |agent| agent.capacity(1))
    }

    /// Includes the bundled server.
    pub fn server_names(&self) -> impl Iterator<Item = &str> {
        self.servers.keys().map(String::as_str).chain([WORKSPACE])
    }

    pub fn uses_dollars(&self) -> bool {
        ["$", "US$", "USD"].iter().any(|dollars| dollars.eq_ignore_ascii_case(self.currency.trim()))
    }

    /// Whether the model and each of its fallbacks has a price.
    pub fn is_priced(&self, model: &str) -> bool {
        let priced = |name: &str| self.models.get(name).is_none_or(|model| model.price_for(0).is_some());
        priced(model) && self.models.get(model).is_none_or(|model| model.fallbacks.iter().all(|name| priced(name)))
    }

    /// Whether the agent exists. If it does not, this reports an error at `keys`.
    pub(super) fn require_agent(&self, source: &YamlSource, keys: &[&str], name: &str) -> bool {
        let exists = self.agents.contains_key(name);
        if !exists {
            source.report(keys, format!("there is no agent `{name}`"), suggest(name, self.agents.keys()));
        }
        exists
    }

    pub(super) fn require_server(&self, source: &YamlSource, keys: &[&str], name: &str) {
        if name != WORKSPACE && !self.servers.contains_key(name) {
            source.report(keys, format!("there is no server `{name}`"), suggest(name, self.server_names()));
        }
    }

    /// A rule about an agent that does not exist would guard nothing. Returns the cause and a hint.
    pub fn check_rule(&self, rule: &Rule) -> Result<(), (String, String)> {
        let named = self.agents.keys().chain(self.serve.tokens.keys()).map(String::as_str);
        let known = named.chain([OPERATOR, DEFAULT_CALLER]);
        for name in rule.agent.iter().chain(&rule.under) {
            if !is_glob(name) && !known.clone().any(|known| known == name) {
                return Err((format!("there is no agent `{name}`"), suggest(name, known)));
            }
        }
        Ok(())
    }

    pub(super) fn check_names(&self, source: &YamlSource) {
        if self.agents.is_empty() {
            let hint = "add one: `agents: { lead: { description: Does the work. } }`";
            source.report(&["agents"], "the cluster has no agents", hint);
        } else {
            self.require_agent(source, &["entry"], &self.entry);
        }
        for name in self.agents.keys().filter(|name| !is_valid_name(name)) {
            source.report(&["agents", name], format!("`{name}` cannot be an agent's name"), NAME_HINT);
        }
        if self.servers.contains_key(WORKSPACE) {
            let cause = "`workspace` is the name of the bundled server";
            source.report(&["mcp_servers", WORKSPACE], cause, "give this server another name");
        }
    }

    pub(super) fn load_policy(&mut self, rules: Vec<Rule>, source: &YamlSource) {
        for (index, rule) in rules.into_iter().enumerate() {
            let keys = ["policy", &index.to_string()];
            if let Err((cause, hint)) = self.check_rule(&rule) {
                source.report(&keys, cause, hint);
            }
            match RuleMatcher::new(rule) {
                Ok(matcher) => self.policy.push(matcher),
                Err(error) => source.report(&keys, error, "fix the glob or the regular expression"),
            }
        }
    }

    pub(super) fn check_undo(&self, source: &YamlSource) {
        let hint = "templates can read the first call's `arguments` and `result`";
        let is_known = |path: &str| matches!(path.split('.').next(), Some("arguments" | "result"));
        for (tool, compensation) in &self.undo {
            match template::variables(&Value::Object(compensation.arguments.clone())) {
                Err(error) => source.report(&["undo", tool], error, hint),
                Ok(paths) => {
                    for unknown in paths.iter().filter(|path| !is_known(path)) {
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

pub fn is_name_char(c: char) -> bool {
    c.is_alphanumeric() || "-_.".contains(c)
}
