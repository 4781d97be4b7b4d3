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
use serde_json::{Value, json};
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
    ($($(#[$doc:meta])* $scope:ident $key:ident: $type:ty = $default:expr,)+) => {
        #[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub(super) struct AgentEntry {
            /// A flow file that drives it in place of a model.
            pub flow: Option<PathBuf>,
            /// Makes it a router, which has no model and passes its task on.
            pub route: Option<RouterConfig>,
            $($(#[$doc])* pub $key: Option<$type>,)+
        }

        #[derive(Debug, Clone, PartialEq)]
        pub struct Agent {
            pub name: Text,
            /// Drives it in place of a model.
            pub flow: Option<Arc<Flow>>,
            /// It makes the direct calls of the operator or a gateway caller, and has only its servers' tools.
            pub is_direct: bool,
            $($(#[$doc])* pub $key: $type,)+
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
                Value::from_iter([("flow", flow), $((stringify!($key), json!(self.$key)),)+])
            }
        }
    };
}

agent_keys! {
    /// What its supervisor is told of it.
    All description: String = String::new(),
    /// The end of its prompt.
    Prompted instructions: String = String::new(),
    /// A remote agent that does its work, in place of a model: its URL, or its settings.
    Remote a2a: Option<RemoteAgentConfig> = None,
    /// An external agent that does its work, such as claude: a preset's name, or its settings.
    External acp: Option<ExternalAgentConfig> = None,
    /// An entry under `models`.
    Model model: String = "default".into(),
    /// Override the `parameters` of its model.
    Model parameters: ModelParameters = ModelParameters::default(),
    /// Top-level fields of each request, which override the `extra_body` of its model.
    Model extra_body: ExtraBody = ExtraBody::default(),
    /// The agents that it can give tasks to.
    Local subagents: Vec<String> = Vec::new(),
    /// Agents that it can find and give work to, unless they are above it.
    Local peers: Globs = Globs::default(),
    /// Events, schedules and incoming webhooks that start a task for it.
    All on: Vec<Subscription> = Vec::new(),
    /// How long it waits for more such events before the task starts.
    All debounce_seconds: Seconds = Seconds(Duration::from_millis(500)),
    /// The servers whose tools it has. `workspace` is the bundled one.
    Local mcp_servers: Vec<String> = Vec::new(),
    /// The skills that it is offered: names, `name@version` and patterns.
    Local skills: Vec<String> = Vec::new(),
    /// Folders of its own skills, all of which it is offered.
    Local skill_dirs: Vec<PathBuf> = Vec::new(),
    /// The largest size of the list of skills in its prompt.
    Prompted skill_catalogue_bytes: usize = 8000,
    /// Narrows its servers' tools to those that match.
    Local tools: Globs = Globs::any(),
    /// Takes away tools, the built-in ones too.
    Local deny_tools: Globs = Globs::default(),
    /// The most steps that its model takes in one task.
    Prompted max_iterations: NonZeroU32 = const { NonZeroU32::new(50).unwrap() },
    /// Working time for each task; waiting does not count.
    All timeout_seconds: Seconds = Seconds(Duration::from_secs(900)),
    /// How long its approvals, questions and held failures wait in the inbox before they are denied.
    All inbox_deadline_seconds: Option<super::NonZeroSeconds> = None,
    /// How many of its tasks work at once, over all runs. The rest queue.
    All max_concurrency: NonZeroU32 = const { NonZeroU32::new(5).unwrap() },
    /// Retries of a call that never arrived, or of a read with no reply.
    All tool_retry_policy: RetryPolicy = RetryPolicy::default(),
    /// What follows when one of its tasks fails.
    All on_failure: OnFailure = OnFailure::Report,
    /// What a task does when it meets a limit.
    All on_limit: OnLimit = OnLimit::Fail,
    /// The most tokens that its model uses in one task.
    Prompted max_tokens: Option<u64> = None,
    /// The most that its model costs in one task, in the cluster's currency.
    Prompted max_cost: Option<f64> = None,
    /// The most calls in one task, by a glob over tool names.
    Local max_calls: BTreeMap<String, usize> = BTreeMap::new(),
    /// The most steps in a row that only repeat earlier calls; 0 for no limit.
    Model max_repeats: usize = 4,
    /// With more tools from its servers, it gets a search tool in place of their schemas.
    Prompted max_tools: usize = 60,
    /// How many steps its model is shown.
    Model memory_window: Option<NonZeroU32> = None,
    /// Files for its prompt; by default the workspace's `AGENTS.md`.
    Model memory: Option<Vec<PathBuf>> = None,
    /// Another agent that must approve each of its answers.
    Prompted reviewer: Option<Reviewer> = None,
    /// With `copy`, each of its tasks works in a private copy of the workspace, and its changes are reviewed once.
    Local isolation: Isolation = Isolation::None,
    /// A command that tests its private copy before the changes are reviewed.
    Local check: Option<String> = None,
    /// How often a failure of `check` goes back to its model.
    Prompted max_check_retries: usize = 2,
    /// A JSON Schema that its input must fit.
    All input_schema: Option<CompiledSchema> = None,
    /// A JSON Schema that its result must fit.
    All output_schema: Option<CompiledSchema> = None,
    /// How often the model is told that its result does not fit.
    Prompted max_repairs: usize = 2,
    /// The only top-level fields of its input that reach it.
    All input_fields: Vec<String> = Vec::new(),
    /// The only top-level fields of its result that reach its parent.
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

    /// The agent name that policy sees on the operator's direct calls.
    pub const OPERATOR: &str = crate::protocol::OPERATOR;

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
    /// It fails, with the reason and its partial result.
    Fail,
    /// It completes with what it has, and a warning.
    Finish,
    /// It fails, and its parent can have it go on.
    Escalate,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Isolation {
    /// It works where its parent does, which by default is the real workspace.
    None,
    /// It works in a private copy.
    Copy,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Reviewer {
    /// The agent that reviews.
    pub agent: String,
    /// What it judges by.
    pub criteria: String,
    /// After this many rounds without approval, `on_limit` applies.
    #[serde(default = "default_max_rounds")]
    pub max_rounds: NonZeroU32,
}

fn default_max_rounds() -> NonZeroU32 {
    const { NonZeroU32::new(3).unwrap() }
}
