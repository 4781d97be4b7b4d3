//! The settings that check an agent's work and bound it: schemas, a reviewer, notes and what happens at a limit.

use std::sync::Arc;

use jsonschema::Validator;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{
    Agent, Cluster, DEFAULT_CALLER, Globs,
    connection::{EnvExpander, SettingError},
    is_cheap_to_check,
    subprocess::{self, SubprocessRequest},
    suggest,
};
use crate::protocol::{Rule, summary_line};

const MAX_SCHEMA_ERRORS: usize = 5;

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum OnLimit {
    /// It fails, with the reason and its partial result.
    Fail,
    /// It completes with what it has, and a warning.
    Finish,
    /// It fails, and its parent can have it go on.
    Escalate,
}

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Reviewer {
    /// The agent that reviews.
    pub agent: String,
    /// What it judges by.
    pub criteria: String,
    /// To run out of rounds is a limit.
    #[serde(default = "default_max_rounds")]
    pub max_rounds: std::num::NonZeroU32,
}

fn default_max_rounds() -> std::num::NonZeroU32 {
    const { std::num::NonZeroU32::new(3).unwrap() }
}

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NotesConfig {
    /// Globs over the agents that may write notes. Every agent can read them.
    #[serde(default = "Globs::any")]
    pub writers: Globs,
}

/// A JSON Schema, compiled.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(try_from = "Value")]
#[schemars(with = "Value")]
pub struct CompiledSchema {
    pub source: Value,
    validator: Arc<Validator>,
}

impl TryFrom<Value> for CompiledSchema {
    type Error = String;

    fn try_from(source: Value) -> Result<Self, String> {
        let validator =
            jsonschema::validator_for(&source).map_err(|error| format!("not a valid JSON Schema: {error}"))?;
        Ok(Self { source, validator: Arc::new(validator) })
    }
}

impl CompiledSchema {
    /// The first few ways in which `value` breaks it, each with its place.
    pub fn check(&self, value: &Value) -> Result<(), String> {
        if is_cheap_to_check(&self.source, value) {
            return self.validate(value);
        }
        let request = SubprocessRequest::Validate { schema: self.source.clone(), value: value.clone() };
        subprocess::call_blocking(&request).map_err(|error| match error {
            subprocess::SubprocessError::Failed(faults) => faults,
            error => format!("the check against the schema was stopped, because {error}"),
        })
    }

    /// With no bound on its cost.
    pub(super) fn validate(&self, value: &Value) -> Result<(), String> {
        if self.validator.is_valid(value) {
            return Ok(());
        }
        let faults = self.validator.iter_errors(value).take(MAX_SCHEMA_ERRORS).map(|error| {
            let place = error.instance_path().to_string();
            let cause =
                if error.instance().to_string().len() > 80 { error.masked().to_string() } else { error.to_string() };
            if place.is_empty() {
                summary_line(&cause, 400)
            } else {
                format!("`{}`: {}", &place[1..], summary_line(&cause, 400))
            }
        });
        Err(faults.collect::<Vec<_>>().join("; "))
    }
}

impl std::fmt::Debug for CompiledSchema {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.source.fmt(f)
    }
}

impl PartialEq for CompiledSchema {
    fn eq(&self, other: &Self) -> bool {
        self.source == other.source
    }
}

impl Cluster {
    /// Whether the model, and each that may stand in for it, has a price.
    pub fn is_priced(&self, model: &str) -> bool {
        let priced = |name: &str| self.models.get(name).is_none_or(|model| model.price.is_some());
        priced(model) && self.models.get(model).is_none_or(|model| model.fallbacks.iter().all(|name| priced(name)))
    }

    /// A rule about an agent that is not there would guard nothing. Returns the cause and a hint.
    pub fn check_rule(&self, rule: &Rule) -> Result<(), (String, String)> {
        let known = || {
            self.agents
                .keys()
                .chain(self.serve.tokens.keys())
                .map(String::as_str)
                .chain([Agent::OPERATOR, DEFAULT_CALLER])
        };
        let is_unknown = |name: &&String| !name.contains(['*', '?', '[', '{']) && !known().any(|known| known == *name);
        rule.agent
            .iter()
            .chain(&rule.under)
            .find(is_unknown)
            .map_or(Ok(()), |name| Err((format!("there is no agent `{name}`"), suggest(name, known()))))
    }

    pub(super) fn check_guardrails(&self, expander: &EnvExpander) {
        let source = expander.source;
        for (index, matcher) in self.policy.iter().enumerate() {
            if let Err((cause, hint)) = self.check_rule(&matcher.rule) {
                source.report(&["policy", &index.to_string()], cause, hint);
            }
        }
        for (name, agent) in &self.agents {
            let blame = |key: &str, cause: String, hint: String| source.report(&["agents", name, key], cause, hint);
            match &agent.reviewer {
                Some(reviewer) if !self.agents.contains_key(&reviewer.agent) => {
                    blame(
                        "reviewer",
                        format!("there is no agent `{}`", reviewer.agent),
                        suggest(&reviewer.agent, self.agents.keys()),
                    );
                }
                Some(reviewer) if self.agents[&reviewer.agent].reviewer.is_some() => {
                    let cause = format!("`{}` reviews `{name}`, so it cannot have a reviewer itself", reviewer.agent);
                    blame(
                        "reviewer",
                        cause,
                        "set `reviewer` on each agent that needs one, not in `agent_defaults`".into(),
                    );
                }
                Some(_) if agent.flow.is_some() => blame(
                    "reviewer",
                    "a flow cannot act on a review".into(),
                    "give the review a node of its own".into(),
                ),
                _ => {}
            }
            if agent.driver() == crate::protocol::DriverKind::Model
                && agent.max_cost.or(self.limits.max_cost).is_some()
                && !self.is_priced(&agent.model)
            {
                let cause = format!(
                    "`max_cost` cannot be kept: the model `{}` of `{name}`, or a fallback of it, has no price",
                    agent.model
                );
                blame(
                    "max_cost",
                    cause,
                    "give the model `price: { input: N, output: N }`, for a million tokens".into(),
                );
            }
            if agent.max_cost.or(self.limits.max_cost).is_some_and(|cost| cost.is_nan() || cost < 0.0) {
                blame(
                    "max_cost",
                    "`max_cost` is negative or not a number".into(),
                    "give an amount in the cluster's currency".into(),
                );
            }
            if agent.timeout_seconds.0.is_zero() {
                blame(
                    "timeout_seconds",
                    "no task can work in 0 seconds".into(),
                    "give the longest time that one may work".into(),
                );
            }
            for error in agent.max_calls.keys().filter_map(|glob| Globs::one(glob).err()) {
                blame("max_calls", error, "each key is a glob over tool names".into());
            }
            for file in agent.memory.iter().flatten().map(|file| self.resolve_path(file)).filter(|file| !file.is_file())
            {
                let hint = "paths start at the cluster file's folder";
                expander.report_missing(
                    &["agents", name, "memory"],
                    SettingError::new(format!("{} is not a file", file.display()), hint),
                );
            }
        }
    }
}
