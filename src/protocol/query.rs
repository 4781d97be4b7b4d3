//! Requests that only read, their answers, and the signals that may be dropped.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::*;

/// Each row declares a variant of [`Query`], the variant of [`Answer`] with the same name, and the method of
/// [`QueryClient`] that sends that query and returns that answer.
macro_rules! queries {
    ($($(#[$doc:meta])* $variant:ident: fn $method:ident($($($field:ident: $type:ty),+)?) -> $answer:ty;)+) => {
        #[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
        #[serde(rename_all = "kebab-case")]
        pub enum Query {
            $($(#[$doc])* $variant $({ $($field: $type),+ })?,)+
        }

        #[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
        #[serde(rename_all = "kebab-case")]
        pub enum Answer {
            /// The answer to a command.
            Done(CommandOutput),
            $($variant($answer),)+
        }

        pub trait QueryClient: Sync {
            fn query(&self, query: Query) -> impl Future<Output = EngineResult<Answer>> + Send;

            $($(#[$doc])*
            fn $method(&self, $($($field: $type),+)?) -> impl Future<Output = EngineResult<$answer>> + Send {
                async move {
                    match self.query(Query::$variant $({ $($field),+ })?).await? {
                        Answer::$variant(answer) => Ok(answer),
                        _ => Err(EngineError::wrong_answer()),
                    }
                }
            })+
        }
    };
}

queries! {
    Overview: fn overview() -> Overview;
    /// The path of the file that the engine runs. With `require_current`, edits that are not reloaded are an error.
    ClusterFile: fn cluster_file(require_current: bool) -> String;
    /// Newest first.
    Runs: fn runs(before: Option<RunId>, limit: u32) -> Vec<RunSummary>;
    /// What the engine knows about each open run, so that a client can choose which ones to read.
    OpenRuns: fn open_runs() -> BTreeMap<RunId, OpenRun>;
    RunOf: fn run_of(task: TaskId) -> RunId;
    /// The run that this work has been given already, if any.
    RunFor: fn run_for(work: WorkKey) -> Option<RunId>;
    /// A page of the events in `after + 1 ..= until`; empty past the last.
    Events: fn page(scope: EventScope, after: Seq, until: Seq) -> Vec<Arc<Event>>;
    /// The events with these numbers, of which there may be [`MAX_EVENTS_BY_NUMBER`].
    EventsByNumber: fn events_by_number(numbers: Vec<Seq>) -> Vec<Arc<Event>>;
    /// The outline of a run as it was at `until`, if the run is long and has been closed since then.
    Outline: fn outline(run: RunId, until: Seq) -> Option<RunOutline>;
    /// The numbers of the events of these tasks that the run's outline leaves out.
    StepEvents: fn step_events(run: RunId, tasks: Vec<TaskId>) -> Vec<Seq>;
    /// Those of these items that are in the inbox.
    InboxItems: fn inbox_items(ids: Vec<CallId>) -> BTreeMap<CallId, ItemStatus>;
    /// Waits for events after `after`, or for the journal's error to differ from `known_error`.
    Follow: fn follow(after: Seq, known_error: Option<String>) -> EventBatch;
    Blob: fn blob(hash: Hash, offset: u64, limit: u64) -> Binary;
    /// Waits until nothing in these runs, or in any run, can go on without the operator. The answer is the journal's
    /// last event at that moment.
    WaitIdle: fn wait_idle(runs: Option<Vec<RunId>>) -> Seq;
    ForkPlan: fn fork_plan(spec: ForkSpec) -> ForkPlan;
    UndoPlan: fn undo_plan(task: TaskId) -> Vec<WriteSummary>;
    /// What a task has changed so far, or in one step, as a patch in Git's format.
    Changes: fn changes(task: TaskId, step: Option<u32>) -> String;
    /// The agents that a task could be given to.
    Candidates: fn candidates(task: TaskId) -> Vec<ReassignCandidate>;
    /// The graph that drives a task, as the cluster now defines it.
    Flow: fn flow(task: TaskId) -> Vec<NodeOutline>;
    /// The tools that the gateway offers a caller.
    ToolsOf: fn tools_of(caller: String) -> Vec<GrantedTool>;
    /// Waits until a caller's call no longer stands as `known`.
    CallStatus: fn call_status(task: TaskId, known: CallStatus) -> CallStatus;
    Fleet: fn fleet() -> FleetView;
    Servers: fn servers() -> Vec<ServerView>;
    /// All that were found, used or not.
    Skills: fn skills() -> Vec<SkillInfo>;
    WorkspaceFiles: fn workspace_files() -> WorkspaceFiles;
    /// The message of this event, as A2A states it.
    A2aMessage: fn a2a_message(task: TaskId, seq: Seq) -> serde_json::Value;
    /// A page of the events before `before` that hold this text, newest first.
    Search: fn search(text: String, within: SearchScope, before: Seq) -> SearchPage;
    /// Model usage over all runs, with a total for each combination of the groups' values.
    Usage: fn usage(period: Period, groups: Vec<UsageGroup>) -> Vec<(Vec<String>, UsageTotal)>;
    /// How many events a run has.
    EventCount: fn event_count(run: RunId) -> u64;
    ProcessStats: fn process_stats() -> Option<ProcessStats>;
    A2aTasks: fn a2a_tasks(filter: A2aTaskFilter) -> A2aTaskPage;
    Profile: fn profile(agent: String) -> AgentProfile;
}

impl Query {
    /// The task whose run must be in memory to answer it, if any.
    pub fn task(&self) -> Option<TaskId> {
        match self {
            Self::ForkPlan { spec } => Some(spec.task),
            Self::Changes { task, .. } | Self::A2aMessage { task, .. } => Some(*task),
            Self::UndoPlan { task } | Self::Candidates { task } | Self::Flow { task } => Some(*task),
            _ => None,
        }
    }
}

/// Work that gets one run, however often it is handed in.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum WorkKey {
    Message(MessageOrigin),
    Line(BatchLine),
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum EventScope {
    All,
    /// The events that belong to no run and are still in effect at `until`, and the latest notices.
    Cluster,
    Run(RunId),
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Overview {
    /// The last committed event; `open_runs` and `newest_run` are true as of it.
    pub seq: Seq,
    /// Runs with a live task or an inbox item.
    pub open_runs: Vec<RunId>,
    pub newest_run: Option<RunId>,
    pub cluster: ClusterInfo,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ClusterInfo {
    pub name: String,
    pub entry: String,
    pub agents: Vec<AgentInfo>,
    pub models: Vec<String>,
    /// The project's `/name` commands, each with its description.
    #[serde(default)]
    pub commands: Vec<(String, String)>,
    /// Written before a cost.
    pub currency: String,
    /// It is an exported run, with no engine behind it.
    #[serde(default)]
    pub replay: bool,
    /// Of each run.
    #[serde(default)]
    pub budget: Budget,
    #[serde(default)]
    pub thresholds: Thresholds,
}

/// Those of the alert rules; `None` for a rule that is off.
#[derive(Debug, Clone, Copy, SmartDefault, PartialEq, Serialize, Deserialize)]
pub struct Thresholds {
    #[default(Some(90.0))]
    pub completion_percent: Option<f64>,
    #[default(Some(95.0))]
    pub mcp_success_percent: Option<f64>,
    #[default(Some(500))]
    pub backlog: Option<u32>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Budget {
    pub tokens: Option<u64>,
    pub cost: Option<f64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AgentInfo {
    pub name: String,
    pub description: String,
    pub driver: DriverKind,
    /// Of each of its tasks.
    #[serde(default)]
    pub budget: Budget,
    /// How long its inbox items wait before they are denied.
    pub inbox_deadline: Option<std::time::Duration>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct NodeOutline {
    pub name: String,
    pub needs: Vec<String>,
    /// Its tool, its agents, or what it repeats.
    pub work: String,
    pub when: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum UsageGroup {
    Agent,
    Model,
    // The provider's name for the model. On the command line it comes with `Model`.
    #[value(skip)]
    ModelName,
    Day,
    Trigger,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, derive_more::AddAssign)]
pub struct UsageTotal {
    pub requests: u64,
    /// The requests whose model had no price. The cost leaves them out.
    pub unpriced: u64,
    pub usage: Usage,
}

impl UsageTotal {
    /// The cost, with a `+` if it leaves out some requests. `money` formats an amount.
    pub fn cost_text(&self, money: impl Fn(f64) -> String) -> String {
        match self.unpriced {
            0 => money(self.usage.cost),
            _ if self.usage.cost == 0.0 => "no price".into(),
            _ => money(self.usage.cost) + "+",
        }
    }

    /// Says what the cost leaves out, if anything.
    pub fn unpriced_note(&self) -> Option<String> {
        let requests = super::pluralize(self.unpriced as usize, "request");
        (self.unpriced > 0).then(|| format!("The costs leave out {requests} to a model with no `price`."))
    }
}

/// A run's line in the history.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RunSummary {
    pub id: RunId,
    pub agent: Text,
    pub title: String,
    pub began: Time,
    /// Of the root task; `working` until it ends.
    pub state: TaskState,
    pub open: bool,
    /// What started it, such as `operator` or `schedule:NAME`.
    #[serde(default)]
    pub trigger: String,
    /// For an open run, the index may be behind.
    #[serde(default)]
    pub usage: Usage,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct OpenRun {
    /// Its usage is up to date.
    pub summary: RunSummary,
    /// It waits for an inbox item.
    pub has_items: bool,
    /// It has standing rules of its own.
    pub has_rules: bool,
    /// An A2A caller started it.
    pub has_caller: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct EventBatch {
    pub events: Vec<Arc<Event>>,
    /// Why the journal cannot be written. No call starts until it can.
    pub journal_error: Option<String>,
}

/// What a command needs to know to answer an inbox item.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ItemStatus {
    /// The event that raised it, which an answer must name.
    pub raised: Seq,
    /// The runs that wait for it.
    pub runs: BTreeSet<RunId>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ForkPlan {
    /// How many steps the fork begins with.
    pub keeps: u32,
    /// Ancestors that have used the old result and are forked too, nearest first.
    pub ancestors: Vec<TaskId>,
    /// Writes in the steps that would be dropped, newest first.
    pub writes: Vec<WriteSummary>,
}

/// A call that changed something, or may have.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct WriteSummary {
    pub call: CallId,
    pub task: TaskId,
    pub tool: Text,
    /// Its arguments, or the size of the changes that it applied, in one short line.
    pub summary: String,
    /// Why it cannot be undone, if it cannot.
    #[serde(rename = "obstacle")]
    pub blocker: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ReassignCandidate {
    pub agent: AgentInfo,
    /// Its tasks that hold a slot, wait for one, and may hold one at once.
    pub working: usize,
    pub queued: usize,
    pub capacity: usize,
    /// Tools that the task would gain and lose; `server__*` for a server that has not listed its own.
    pub gained: Vec<String>,
    pub lost: Vec<String>,
}

/// The workspace's folder, and the paths of its files relative to that.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct WorkspaceFiles {
    pub root: String,
    pub paths: Vec<String>,
}

/// Where a search looks.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SearchScope {
    /// Ids, names, errors and summaries, which are indexed.
    Headings,
    #[default]
    Payloads,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct SearchPage {
    pub hits: Vec<SearchHit>,
    /// The `before` of the next page; `None` past the oldest event.
    pub next: Option<Seq>,
}

/// An event that holds the text sought, and what it is about.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SearchHit {
    pub seq: Seq,
    pub at: Time,
    pub run: RunId,
    pub task: Option<TaskId>,
    pub call: Option<CallId>,
    pub artifact: Option<ArtifactId>,
    pub kind: String,
    /// What comes before the text, the text, and what follows.
    pub excerpt: [String; 3],
}

/// What the engine's process takes: processor time so far, and bytes of memory now.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct ProcessStats {
    pub cpu: std::time::Duration,
    pub resident: u64,
}

/// News of the moment. It is not journalled, and a slow client misses some.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum LiveUpdate {
    /// More of the reply that a task's model is writing. A `StepBegun` or `Retried` event starts it afresh.
    Delta { task: TaskId, step: u32, text: String },
    /// How far a server says that a call has got.
    Progress { call: CallId, done: f64, total: Option<f64>, message: Option<String> },
}
