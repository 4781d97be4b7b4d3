//! An entry under `agents`, merged with `agent_defaults`.

use std::{collections::BTreeMap, num::NonZeroU32, path::PathBuf, sync::Arc, time::Duration};

use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    CompiledSchema, ExtraBody, Flow, Globs, ModelParameters, OnLimit, RemoteAgentConfig, RetryPolicy, Reviewer, Seconds,
};
use crate::protocol::{DriverKind, Text};

/// States each key once: its type, and its value when neither the agent nor `agent_defaults` sets it.
macro_rules! agent_keys {
    ($($(#[$doc:meta])* $key:ident: $type:ty = $default:expr,)+) => {
        #[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub(super) struct AgentEntry {
            /// A flow file that drives it in place of a model.
            pub flow: Option<PathBuf>,
            /// Makes it a router, which has no model and passes its task on.
            pub route: Option<super::RouterConfig>,
            $($(#[$doc])* pub $key: Option<$type>,)+
        }

        #[derive(Debug, Clone, PartialEq)]
        pub struct Agent {
            pub name: Text,
            /// Drives it in place of a model.
            pub flow: Option<Arc<Flow>>,
            /// It stands for the operator or a caller, and has only its servers' tools.
            pub by_hand: bool,
            $($(#[$doc])* pub $key: $type,)+
        }

        impl AgentEntry {
            pub const KEYS: &[&str] = &[$(stringify!($key)),+];

            /// Takes from `other` each key that is not set here.
            pub fn fill_unset_from(&mut self, other: Self) {
                $(self.$key = self.$key.take().or(other.$key);)+
            }
        }

        impl Agent {
            pub(super) fn merge(name: &str, flow: Option<Arc<Flow>>, own: &AgentEntry, defaults: &AgentEntry) -> Self {
                Self {
                    name: name.into(),
                    flow,
                    by_hand: false,
                    $($key: own.$key.as_ref().or(defaults.$key.as_ref()).cloned().unwrap_or_else(|| $default),)+
                }
            }

            pub(super) fn settings(&self) -> Vec<(&'static str, &dyn std::fmt::Debug)> {
                vec![("flow", &self.flow), $((stringify!($key), &self.$key),)+]
            }
        }
    };
}

agent_keys! {
    /// What its supervisor is told of it.
    description: String = String::new(),
    /// The end of its prompt.
    instructions: String = String::new(),
    /// A remote agent that does its work, in place of a model: its URL, or its settings.
    a2a: Option<RemoteAgentConfig> = None,
    /// An entry under `models`.
    model: String = "default".into(),
    /// Set over those of its model.
    parameters: ModelParameters = ModelParameters::default(),
    /// Top-level fields of each request, set over those of its model.
    extra_body: ExtraBody = ExtraBody::default(),
    /// The agents that it can give tasks to.
    subagents: Vec<String> = Vec::new(),
    /// Agents that it can find and give work to, unless they are above it.
    peers: Globs = Globs::default(),
    /// What gives it a task by itself.
    on: Vec<super::Subscription> = Vec::new(),
    /// How long a reaction waits for more to come.
    debounce_seconds: Seconds = Seconds(Duration::from_millis(500)),
    /// The servers whose tools it has. `workspace` is the bundled one.
    mcp_servers: Vec<String> = Vec::new(),
    /// The skills that it is offered: names, `name@version` and patterns.
    skills: Vec<String> = Vec::new(),
    /// Folders of its own skills, all of which it is offered.
    skill_dirs: Vec<PathBuf> = Vec::new(),
    /// The most that the list of skills takes of its prompt.
    skill_catalogue_bytes: usize = 8000,
    /// Narrows its servers' tools to those that match.
    tools: Globs = Globs::any(),
    /// Takes away tools, the built-in ones too.
    deny_tools: Globs = Globs::default(),
    /// A model's steps in each task.
    max_iterations: NonZeroU32 = const { NonZeroU32::new(50).unwrap() },
    /// Working time for each task; waiting does not count.
    timeout_seconds: Seconds = Seconds(Duration::from_secs(900)),
    /// Its tasks at work at once, over all runs. The rest queue.
    max_concurrency: NonZeroU32 = const { NonZeroU32::new(5).unwrap() },
    /// For a call that never arrived, or a read with no reply.
    tool_retry_policy: RetryPolicy = RetryPolicy::default(),
    /// What follows when one of its tasks fails.
    on_failure: OnFailure = OnFailure::Report,
    /// What a task does when it meets a limit.
    on_limit: OnLimit = OnLimit::Fail,
    /// For each task.
    max_tokens: Option<u64> = None,
    /// For each task, in the cluster's currency.
    max_cost: Option<f64> = None,
    /// Calls in each task, by a glob over tool names.
    max_calls: BTreeMap<String, usize> = BTreeMap::new(),
    /// Steps in a row that learn nothing new; 0 for no limit.
    max_repeats: usize = 4,
    /// With more tools from its servers, it gets a search tool in place of their schemas.
    max_tools: usize = 60,
    /// How many steps its model is shown.
    memory_window: Option<NonZeroU32> = None,
    /// Files for its prompt; by default the workspace's `AGENTS.md`.
    memory: Option<Vec<PathBuf>> = None,
    /// Another agent that must approve each of its answers.
    reviewer: Option<Reviewer> = None,
    /// A JSON Schema that its input must fit.
    input_schema: Option<CompiledSchema> = None,
    /// A JSON Schema that its result must fit.
    output_schema: Option<CompiledSchema> = None,
    /// How often the model is told that its result does not fit.
    max_repairs: usize = 2,
    /// The only top-level fields of its input that reach it.
    input_fields: Vec<String> = Vec::new(),
    /// The only top-level fields of its result that reach its parent.
    output_fields: Vec<String> = Vec::new(),
}

impl Agent {
    pub fn driver(&self) -> DriverKind {
        match (&self.flow, &self.a2a) {
            (Some(_), _) => DriverKind::Flow,
            (_, Some(_)) => DriverKind::Remote,
            _ => DriverKind::Model,
        }
    }

    /// The agent name that policy sees on a call made by hand.
    pub const OPERATOR: &str = crate::protocol::OPERATOR;

    pub fn by_hand(name: &str, mcp_servers: Vec<String>) -> Self {
        Self { mcp_servers, by_hand: true, ..Self::merge(name, None, &AgentEntry::default(), &AgentEntry::default()) }
    }

    pub fn has_json_input(&self) -> bool {
        self.input_schema.is_some() || !self.input_fields.is_empty()
    }

    pub fn has_json_output(&self) -> bool {
        self.output_schema.is_some() || !self.output_fields.is_empty()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum OnFailure {
    /// The parent gets the failure as its call's result.
    Report,
    /// The parent goes on waiting, and the failure goes to the inbox.
    Hold,
    /// The task's writes are undone, then the parent is told.
    Rollback,
}
