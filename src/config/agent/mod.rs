//! An entry under `agents`, merged with `agent_defaults`.

mod check;
mod external;
mod markdown;
mod memory;
mod presets;
mod remote;
mod subscription;
mod timing;
mod triggers;

use std::{collections::BTreeMap, num::NonZeroU32, path::PathBuf, sync::Arc, time::Duration};

pub use external::{ExternalAgentConfig, ToolSource};
pub(super) use markdown::add_agent_files;
pub use memory::{UNAPPROVED, read_memory};
pub use presets::{AgentPreset, PresetSettings};
pub use remote::{AnsweredBy, RemoteAgentConfig};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json, to_value};
pub use subscription::{IncomingWebhook, Overlap, Schedule, Subscription};
pub use timing::Timing;
pub use triggers::NamedSchedule;

use super::{CompiledSchema, ExtraBody, Flow, Globs, ModelParameters, RetryPolicy, RouterConfig, Seconds};
use crate::protocol::{DriverKind, Text};

/// Which kinds of agent a key applies to.
#[derive(Clone, Copy)]
enum KeyScope {
    All,
    /// Agents that make their own calls.
    Local,
    /// Agents that are given a prompt: those with a model of the cluster, and external ones.
    Prompted,
    Model,
    Flow,
    Remote,
    External,
}

impl KeyScope {
    fn includes(self, driver: DriverKind) -> bool {
        match driver {
            DriverKind::Model => matches!(self, Self::All | Self::Local | Self::Prompted | Self::Model),
            DriverKind::External => matches!(self, Self::All | Self::Local | Self::Prompted | Self::External),
            DriverKind::Flow => matches!(self, Self::All | Self::Local | Self::Flow),
            DriverKind::Remote => matches!(self, Self::All | Self::Remote),
            // These drive single tasks. No agent is of these kinds.
            DriverKind::Undo | DriverKind::Direct => false,
        }
    }
}

/// Takes a row for each key: its [`KeyScope`], its type, and its value when nothing sets it.
macro_rules! agent_keys {
    ($($(#[doc = $doc:literal])* $(#[serde($($serde:tt)+)])? $scope:ident $key:ident: $type:ty = $default:expr,)+) => {
        #[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub(super) struct AgentEntry {
            /// A flow file that drives the agent in place of a model.
            pub flow: Option<PathBuf>,
            /// Makes the agent a router, which has no model and passes its task on.
            pub route: Option<RouterConfig>,
            $($(#[doc = $doc])* $(#[serde(default, $($serde)+)] #[schemars(!default)])? pub $key: Option<$type>,)+
        }

        #[derive(Debug, Clone, PartialEq)]
        pub struct Agent {
            pub name: Text,
            /// Drives it in place of a model.
            pub flow: Option<Arc<Flow>>,
            /// It makes the direct calls of the operator or a gateway caller, and has only its servers' tools.
            pub is_direct: bool,
            $($(#[doc = $doc])* pub $key: $type,)+
        }

        impl AgentEntry {
            pub const KEYS: &[&str] = &[$(stringify!($key)),+];

            pub fn fill_unset_from(&mut self, other: Self) {
                $(self.$key = self.$key.take().or(other.$key);)+
            }

            /// The keys that are set here and do not apply to this kind of agent.
            fn inapplicable_keys(&self) -> impl Iterator<Item = &'static str> {
                let keys = [
                    ("flow", KeyScope::Flow, self.flow.is_some()),
                    ("route", KeyScope::Flow, self.route.is_some()),
                    $((stringify!($key), KeyScope::$scope, self.$key.is_some()),)+
                ];
                keys.into_iter().filter(|(_, scope, is_set)| *is_set && !scope.includes(self.driver())).map(|key| key.0)
            }
        }

        impl Agent {
            /// Takes from `defaults` only the keys that apply to this kind of agent.
            pub(super) fn merge(name: &str, flow: Option<Arc<Flow>>, own: &AgentEntry, defaults: &AgentEntry) -> Self {
                Self {
                    name: name.into(),
                    flow,
                    is_direct: false,
                    $($key: match (&own.$key, &defaults.$key) {
                        (Some(value), _) => value.clone(),
                        (None, Some(value)) if KeyScope::$scope.includes(own.driver()) => value.clone(),
                        (None, _) => $default,
                    },)+
                }
            }

            /// An object with the cluster file's keys. A flow is there with its content, not its path.
            pub(super) fn to_json(&self) -> Value {
                let flow = json!(self.flow.as_ref().map(|flow| &flow.definition));
                // A memory file can import one whose real path is not UTF-8, which JSON cannot hold.
                Value::from_iter([("flow", flow), $((stringify!($key), to_value(&self.$key).unwrap_or_default()),)+])
            }
        }
    };
}

agent_keys! {
    /// What the agent does. Its supervisor reads this when it chooses who gets a task.
    All description: String = String::new(),
    /// Your instructions to the agent, which go into its prompt.
    Prompted instructions: String = String::new(),
    /// A remote A2A agent that does the work in place of a model. Give its URL, or its settings.
    #[serde(deserialize_with = "super::text_or_keys::deserialize")]
    Remote a2a: Option<RemoteAgentConfig> = None,
    /// An external coding agent that does the work. Give a preset's name, such as `claude`, or its settings.
    #[serde(deserialize_with = "super::text_or_keys::deserialize")]
    External acp: Option<ExternalAgentConfig> = None,
    /// The entry of `models` that the agent uses. Default: `default`.
    Model model: String = "default".into(),
    /// Sampling settings that override the model's, key by key.
    Model parameters: ModelParameters = ModelParameters::default(),
    /// Top-level fields for each request, which override the model's `extra_body`, key by key.
    Model extra_body: ExtraBody = ExtraBody::default(),
    /// The agents that this one can give tasks to, as names or globs such as `review-*`. A glob skips this agent.
    Local subagents: Vec<String> = Vec::new(),
    /// Globs for agents that it can find and give tasks to, unless they are above it in the run.
    Local peers: Globs = Globs::default(),
    /// Events, schedules and incoming webhooks that start a task for it.
    All on: Vec<Subscription> = Vec::new(),
    /// How long to wait for more events before the task starts. Default: `0.5`.
    All debounce_seconds: Seconds = Seconds(Duration::from_millis(500)),
    /// The servers whose tools the agent gets, named `server__tool`. `workspace` is the bundled server.
    Local mcp_servers: Vec<String> = Vec::new(),
    /// The skills that the agent is offered, as names, `name@version` or globs.
    Local skills: Vec<String> = Vec::new(),
    /// Folders of skills for this agent alone. It is offered all of them.
    Local skill_dirs: Vec<PathBuf> = Vec::new(),
    /// The largest size of the list of skills in the agent's prompt. Default: `8000`.
    Prompted skill_catalogue_bytes: usize = 8000,
    /// Globs for the only server tools that the agent gets, with or without `server__`. Default: all tools.
    Local tools: Globs = Globs::any(),
    /// Globs for tools to take away from the agent, including built-in ones.
    Local deny_tools: Globs = Globs::default(),
    /// The most model steps in one task. Default: `50`, or `1000` for an external agent.
    Prompted max_iterations: NonZeroU32 = const { NonZeroU32::new(50).unwrap() },
    /// The most working time for one task. Time spent queued, paused or waiting does not count. Default: `900`.
    All timeout_seconds: Seconds = Seconds(Duration::from_secs(900)),
    /// How long its approvals, questions and held failures wait in the inbox before they are denied.
    All inbox_deadline_seconds: Option<super::NonZeroSeconds> = None,
    /// How many of its tasks work at once, over all runs, or on each worker in a fleet. The rest queue. Default: `5`.
    All max_concurrency: NonZeroU32 = const { NonZeroU32::new(5).unwrap() },
    /// How to retry a call that never arrived, or a read that got no reply.
    All tool_retry_policy: RetryPolicy = RetryPolicy::default(),
    /// What happens when one of the agent's tasks fails. Default: `report`.
    All on_failure: OnFailure = OnFailure::Report,
    /// What happens when one of the agent's tasks reaches a limit. Default: `fail`.
    All on_limit: OnLimit = OnLimit::Fail,
    /// The most tokens that the agent's model may use in one task.
    Prompted max_tokens: Option<u64> = None,
    /// The most that the agent's model may cost in one task, in the cluster's currency. The model needs a price.
    Prompted max_cost: Option<f64> = None,
    /// The most calls in one task, for each glob over tool names, such as `{ "*screenshot": 3 }`.
    Local max_calls: BTreeMap<String, usize> = BTreeMap::new(),
    /// The most steps in a row that only repeat earlier calls. 0 turns the limit off. Default: `4`.
    Model max_repeats: usize = 4,
    /// With more server tools than this, the agent gets `search_tools` and `call_tool` instead. Default: `60`.
    Prompted max_tools: usize = 60,
    /// Shows the model only this many of its latest steps.
    Model memory_window: Option<NonZeroU32> = None,
    /// Files to put in the agent's prompt. Default: the workspace's `AGENTS.md`, if there is one.
    Model memory: Option<Vec<PathBuf>> = None,
    /// Another agent that must approve each of its answers.
    Prompted reviewer: Option<Reviewer> = None,
    /// Where the agent's tasks work. Default: `none`.
    Local isolation: Isolation = Isolation::None,
    /// A command that tests the private copy before the review. It has no network, and the shell's time limit.
    Local check: Option<String> = None,
    /// How many times a failed `check` goes back to the agent before the review goes ahead. Default: `2`.
    Prompted max_check_retries: usize = 2,
    /// A JSON Schema that the agent's input must fit.
    All input_schema: Option<CompiledSchema> = None,
    /// A JSON Schema that the agent's result must fit.
    All output_schema: Option<CompiledSchema> = None,
    /// How many times the model may correct a result that does not fit `output_schema`. Default: `2`.
    Prompted max_repairs: usize = 2,
    /// The only top-level fields of the input that reach the agent.
    All input_fields: Vec<String> = Vec::new(),
    /// The only top-level fields of the result that reach the agent's parent.
    All output_fields: Vec<String> = Vec::new(),
}

impl AgentEntry {
    fn driver(&self) -> DriverKind {
        if self.a2a.is_some() {
            DriverKind::Remote
        } else if self.acp.is_some() {
            DriverKind::External
        } else if self.flow.is_some() || self.route.is_some() {
            DriverKind::Flow
        } else {
            DriverKind::Model
        }
    }
}

impl Agent {
    pub fn driver(&self) -> DriverKind {
        match (&self.flow, &self.a2a) {
            (Some(_), _) => DriverKind::Flow,
            (_, Some(_)) => DriverKind::Remote,
            _ if self.acp.is_some() => DriverKind::External,
            _ => DriverKind::Model,
        }
    }

    pub fn for_direct_calls(name: &str, mcp_servers: Vec<String>) -> Self {
        Self { mcp_servers, is_direct: true, ..Self::merge(name, None, &AgentEntry::default(), &AgentEntry::default()) }
    }

    pub fn is_isolated(&self) -> bool {
        self.isolation == Isolation::Copy
    }

    pub fn has_json_input(&self) -> bool {
        self.input_schema.is_some() || !self.input_fields.is_empty()
    }

    /// How many of its tasks can work at once on this many workers. With none, as many may queue as one would take.
    pub fn capacity(&self, workers: usize) -> usize {
        self.max_concurrency.get() as usize * workers.max(1)
    }

    pub fn has_json_output(&self) -> bool {
        self.output_schema.is_some() || !self.output_fields.is_empty()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum OnFailure {
    /// The parent gets the failure as its call's result.
    Report,
    /// The parent goes on waiting, and the failure goes to the inbox.
    Hold,
    /// The task's writes are undone, then the parent is told.
    Rollback,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum OnLimit {
    /// The task fails, with the reason and its partial result.
    Fail,
    /// The task completes with what it has, and a warning.
    Finish,
    /// The task fails, and its parent can tell it to continue.
    Escalate,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Isolation {
    /// A task works where its parent does, which by default is the real workspace.
    None,
    /// Each task works in a private copy, and its changes are reviewed once at the end.
    Copy,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Reviewer {
    /// The agent that reviews.
    pub agent: String,
    /// What the reviewer should look for.
    pub criteria: String,
    /// After this many rounds without approval, `on_limit` applies.
    #[serde(default = "default_max_rounds")]
    pub max_rounds: NonZeroU32,
}

fn default_max_rounds() -> NonZeroU32 {
    const { NonZeroU32::new(3).unwrap() }
}
