//! Requests that only read, their answers, and the signals that may be dropped.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use super::*;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Query {
    Overview,
    /// The path of the file that the engine runs.
    ClusterFile {
        /// Refuse if the file has edits that have not been reloaded.
        require_current: bool,
    },
    /// Newest first.
    Runs {
        before: Option<RunId>,
        limit: u32,
    },
    /// What the engine knows about each open run, so that a client can choose which ones to read.
    OpenRuns,
    RunOf(TaskId),
    /// The run that this work has been given already, if any.
    RunFor(Box<WorkKey>),
    /// A page of the events in `after + 1 ..= until`; empty past the last.
    Events {
        scope: EventScope,
        after: Seq,
        until: Seq,
    },
    /// The events with these numbers, of which there may be [`MAX_EVENTS_BY_NUMBER`].
    EventsByNumber(Vec<Seq>),
    /// The outline of a run as it was at `until`, if the run is long and has been closed since then.
    Outline {
        run: RunId,
        until: Seq,
    },
    /// The numbers of the events of these tasks that the run's outline leaves out.
    StepEvents {
        run: RunId,
        tasks: Vec<TaskId>,
    },
    /// Those of these items that are in the inbox.
    InboxItems(Vec<CallId>),
    /// Waits for events after `after`, or for the journal's error to differ from `known_error`.
    Follow {
        after: Seq,
        known_error: Option<String>,
    },
    Blob {
        hash: Hash,
        offset: u64,
        limit: u64,
    },
    /// Waits until nothing in these runs, or in any run, can go on without the operator.
    WaitIdle {
        runs: Option<Vec<RunId>>,
    },
    ForkPlan(ForkSpec),
    UndoPlan(TaskId),
    /// What a task has changed so far, or in one step, as a patch in Git's format.
    Changes {
        task: TaskId,
        step: Option<u32>,
    },
    /// The agents that a task could be given to.
    Candidates(TaskId),
    /// The graph that drives a task, as the cluster now defines it.
    Flow(TaskId),
    /// The tools that the gateway offers a caller.
    ToolsOf(String),
    /// Waits until a caller's call no longer stands as `known`.
    CallStatus {
        task: TaskId,
        known: CallStatus,
    },
    Fleet,
    Servers,
    /// All that were found, used or not.
    Skills,
    WorkspaceFiles,
    /// The message of this event, as A2A states it.
    A2aMessage {
        task: TaskId,
        seq: Seq,
    },
    /// A page of the events before `before` that hold this text, newest first.
    Search {
        text: String,
        within: SearchScope,
        before: Seq,
    },
    /// Model usage over all runs, with a total for each combination of the groups' values.
    Usage {
        period: Period,
        groups: Vec<UsageGroup>,
    },
    /// How many events a run has.
    EventCount(RunId),
    ProcessStats,
    A2aTasks(A2aTaskFilter),
    /// Of the agent with this name.
    Profile(String),
}

impl Query {
    /// The task whose run must be in memory to answer it, if any.
    pub fn task(&self) -> Option<TaskId> {
        match self {
            Self::ForkPlan(spec) => Some(spec.task),
            Self::Changes { task, .. } | Self::A2aMessage { task, .. } => Some(*task),
            Self::UndoPlan(task) | Self::Candidates(task) | Self::Flow(task) => Some(*task),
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

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Answer {
    Done(CommandOutput),
    Overview(Overview),
    ClusterFile(String),
    Runs(Vec<RunSummary>),
    OpenRuns(BTreeMap<RunId, OpenRun>),
    RunOf(RunId),
    RunFor(Option<RunId>),
    Events(Vec<Arc<Event>>),
    Outline(Option<RunOutline>),
    StepEvents(Vec<Seq>),
    InboxItems(BTreeMap<CallId, ItemStatus>),
    EventBatch(EventBatch),
    Blob(Binary),
    /// The journal's last event at that moment.
    Idle(Seq),
    ForkPlan(ForkPlan),
    UndoPlan(Vec<WriteSummary>),
    Changes(String),
    Candidates(Vec<ReassignCandidate>),
    Flow(Vec<NodeOutline>),
    Tools(Vec<GrantedTool>),
    CallStatus(CallStatus),
    Fleet(FleetView),
    Servers(Vec<ServerView>),
    Skills(Vec<SkillInfo>),
    WorkspaceFiles(WorkspaceFiles),
    A2aMessage(serde_json::Value),
    SearchPage(SearchPage),
    Usage(Vec<(Vec<String>, UsageTotal)>),
    EventCount(u64),
    ProcessStats(Option<ProcessStats>),
    A2aTasks(A2aTaskPage),
    Profile(AgentProfile),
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
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Thresholds {
    pub completion_percent: Option<f64>,
    pub mcp_success_percent: Option<f64>,
    pub backlog: Option<u32>,
}

impl Default for Thresholds {
    fn default() -> Self {
        Self { completion_percent: Some(90.0), mcp_success_percent: Some(95.0), backlog: Some(500) }
    }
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
