//! Checks an agent's keys: that each applies to its kind of agent, has a usable value, and names what exists.

use super::{Agent, AgentEntry};
use crate::{
    config::{Cluster, EnvExpander, Globs, PATH_HINT, SettingError, YamlSource, check::PRICE_HINT, suggest},
    protocol::DriverKind,
};

impl AgentEntry {
    pub(in crate::config) fn check_keys(&self, name: &str, source: &YamlSource) {
        for key in self.inapplicable_keys() {
            let article = if self.driver() == DriverKind::External { "an" } else { "a" };
            let cause = format!("`{name}` is {article} {} agent, so `{key}` would do nothing", self.driver());
            source.report(&["agents", name, key], cause, format!("remove `{key}`"));
        }
        if self.route.is_some() && (self.flow.is_some() || self.subagents.is_some()) {
            let cause = "a router has no `flow` or `subagents` of its own";
            source.report(&["agents", name, "route"], cause, "its route names its agents");
        }
    }

    pub(in crate::config) fn check_as_defaults(&self, source: &YamlSource) {
        for (key, is_set) in [
            ("a2a", self.a2a.is_some()),
            ("acp", self.acp.is_some()),
            ("flow", self.flow.is_some()),
            ("route", self.route.is_some()),
        ] {
            if is_set {
                let hint = "set it on each agent that it drives";
                source.report(&["agent_defaults", key], format!("`{key}` cannot have a default"), hint);
            }
        }
    }
}

impl Cluster {
    pub(in crate::config) fn check_agent(&self, name: &str, entry: &AgentEntry, expander: &EnvExpander) {
        let (agent, source) = (&self.agents[name], expander.source);
        let report = |key, cause: &str, hint: &str| source.report(&["agents", name, key], cause, hint);
        let (own, defaults): (&[&str], &[&str]) = (&["agents", name], &["agent_defaults"]);
        for subagent in &agent.subagents {
            let block = if entry.subagents.is_some() { own } else { defaults };
            self.require_agent(source, &[block, &["subagents", subagent]].concat(), subagent);
        }
        for server in &agent.mcp_servers {
            let block = if entry.mcp_servers.is_some() { own } else { defaults };
            self.require_server(source, &[block, &["mcp_servers", server]].concat(), server);
        }
        for other in agent.flow.iter().flat_map(|flow| flow.delegates()) {
            if !agent.subagents.iter().any(|own| own == other) {
                let cause =
                    format!("the flow of `{name}` gives a task to `{other}`, which is not one of its sub-agents");
                report("flow", &cause, &format!("add `{other}` to `subagents`"));
            }
        }
        if entry.driver() == DriverKind::Model {
            self.check_model(agent, source);
        }
        if let Some(reviewer) = &agent.reviewer
            && self.require_agent(source, &["agents", name, "reviewer"], &reviewer.agent)
            && self.agents[&reviewer.agent].reviewer.is_some()
        {
            let cause = format!("`{}` reviews `{name}`, so it cannot have a reviewer itself", reviewer.agent);
            report("reviewer", &cause, "set `reviewer` on each agent that needs one, not in `agent_defaults`");
        }
        if agent.max_cost.or(self.limits.max_cost).is_some_and(|cost| cost.is_nan() || cost < 0.0) {
            report("max_cost", "`max_cost` is negative or not a number", "give an amount in the cluster's currency");
        }
        if entry.check.as_ref().is_some_and(Option::is_some) && !agent.is_isolated() {
            report("check", "`check` runs in a private copy, and this agent has none", "add `isolation: copy`");
        }
        if agent.timeout_seconds.0.is_zero() {
            report("timeout_seconds", "no task can work in 0 seconds", "give the longest time that one may work");
        }
        for error in agent.max_calls.keys().filter_map(|glob| Globs::one(glob).err()) {
            report("max_calls", &error, "each key is a glob over tool names");
        }
        for file in agent.memory.iter().flatten().map(|file| self.resolve_path(file)).filter(|file| !file.is_file()) {
            let error = SettingError::new(format!("{} is not a file", file.display()), PATH_HINT);
            expander.report_missing(&["agents", name, "memory"], error);
        }
    }

    fn check_model(&self, agent: &Agent, source: &YamlSource) {
        let Agent { name, model, .. } = agent;
        if !self.models.contains_key(model) {
            let hint = if self.models.is_empty() {
                format!("add `models: {{ {model}: {{ provider: openai-compatible, name: MODEL, base_url: URL }} }}`")
            } else {
                suggest(model, self.models.keys())
            };
            let cause = format!("`{name}` uses the model `{model}`, which is not under `models`");
            source.report(&["agents", name, "model"], cause, hint);
        } else if agent.max_cost.or(self.limits.max_cost).is_some() && !self.is_priced(model) {
            let cause = format!(
                "`max_cost` cannot be kept: the model `{model}` of `{name}`, or a fallback of it, has no price"
            );
            source.report(&["agents", name, "max_cost"], cause, PRICE_HINT);
        }
    }
}
