//! Journal entries. Their JSON is the journal's format: add fields with defaults, and migrate any other change.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};

use super::*;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub seq: Seq,
    pub at: Time,
    /// Absent on events about the whole cluster, as is the trace id.
    pub run: Option<RunId>,
    pub trace: Option<TraceId>,
    /// Whose command caused the event.
    pub actor: Option<Text>,
    #[serde(flatten)]
    pub kind: EventKind,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum EventKind {
    TaskCreated(Box<NewTask>),
    /// The run is for this line of a batch. It commits with the run's first event.
    #[serde(rename = "batched")]
    BatchLineAssigned {
        line: Arc<BatchLine>,
    },
    /// The prompt and tools of the task's steps from here on.
    #[serde(rename = "briefed")]
    PromptRecorded {
        task: TaskId,
        brief: Arc<PromptSnapshot>,
    },
    /// The task could go on, but its agent has no free slot.
    Queued {
        task: TaskId,
    },
    /// The task runs on this worker; with none, it waits for one.
    #[serde(rename = "placed")]
    WorkerAssigned {
        task: TaskId,
        worker: Option<Text>,
    },
    /// The model was sent the task's history: about `context_tokens` of the `window` that it takes.
    StepBegun {
        task: TaskId,
        context_tokens: u64,
        window: u64,
    },
    /// From the next step on, the history is shorter. `usage` is what writing the summary took.
    Compacted {
        task: TaskId,
        compaction: Arc<Compaction>,
        usage: Usage,
    },
    /// The answer in the task's last step goes to its reviewer, through this call.
    ReviewBegun {
        task: TaskId,
        call: NewCall,
    },
    /// The task will complete with what it has.
    LimitReached {
        task: TaskId,
        reason: Text,
    },
    /// The task waits behind an inbox item, with every other task of a model that is out.
    #[serde(rename = "held")]
    BlockedByOutage {
        task: TaskId,
        outage: Box<Outage>,
    },
    #[serde(rename = "released")]
    OutageEnded {
        task: TaskId,
    },
    /// The to-do list of the call's task is now this.
    #[serde(rename = "planned")]
    TodosUpdated {
        call: CallId,
        todos: Arc<[Todo]>,
    },
    #[serde(rename = "noted")]
    NoteSaved {
        task: TaskId,
        key: Text,
        text: Payload,
    },
    SkillLoaded {
        call: CallId,
        skill: Text,
    },
    /// An attempt at a model request, or at `call`, failed and will be made again.
    Retried {
        task: TaskId,
        call: Option<CallId>,
        error: Text,
        wait_ms: u64,
    },
    Replied {
        task: TaskId,
        text: Payload,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        extra: Option<Payload>,
        usage: Usage,
        calls: Vec<NewCall>,
    },
    /// A step of a flow.
    NodeBegun {
        task: TaskId,
        node: Text,
        needs: Vec<Text>,
        call: NewCall,
    },
    /// The engine stopped under the task, or its model refused a long request: its unanswered step
    /// and its reads in flight are to be made again.
    Interrupted {
        task: TaskId,
    },
    TaskEnded {
        task: TaskId,
        state: TaskState,
        result: Option<Payload>,
        error: Option<Text>,
        code: Option<FailureCode>,
    },

    CallStarted {
        call: CallId,
        writes: bool,
    },
    /// The call waits for the child's result.
    Delegated {
        call: CallId,
        child: TaskId,
    },
    /// The call's task goes to the first of some agents to be free. A repeat changes its priority.
    #[serde(rename = "offered")]
    WorkQueued {
        call: CallId,
        claim: Arc<WorkItem>,
    },
    /// For the task and all below it. Higher leaves a queue first.
    Prioritised {
        task: TaskId,
        priority: i32,
    },
    /// A reaction has been triggered, `by` a call or by a file, and waits until then for more.
    Delayed {
        task: TaskId,
        not_before: Time,
        by: Option<CallId>,
    },
    /// The call waits for an answer from its task's parent.
    ParentAsked {
        call: CallId,
    },
    /// A copy of `old` takes its place in a step of `task`, to receive another result.
    CallReplaced {
        task: TaskId,
        old: CallId,
        new: CallId,
    },
    /// The call has its one result, and leaves the inbox if it was there.
    CallEnded {
        call: CallId,
        state: CallState,
        output: CallOutput,
    },

    /// Puts an item in the inbox, in place of any with the same id.
    #[serde(rename = "asked")]
    InboxItemRaised {
        id: CallId,
        task: TaskId,
        ask: Box<InboxRequest>,
    },
    /// Answers a server's form; no `fields` declines it. Unless the call is still running, it is made again.
    FormAnswered {
        call: CallId,
        fields: Option<Payload>,
        to_running_call: bool,
    },
    /// Permits one execution, with `arguments` if the operator edited them.
    Approved {
        call: CallId,
        arguments: Option<Payload>,
        by_person: bool,
    },

    MessageSent {
        task: TaskId,
        message: MessageKind,
        from: Participant,
        to: Participant,
        text: Payload,
    },
    ArtifactPublished(Box<Artifact>),
    /// The remote agent has the message of this call.
    RemoteAccepted {
        call: CallId,
        remote: RemoteTask,
    },
    /// A message from an A2A caller. The first of a run makes it that caller's.
    #[serde(rename = "received")]
    A2aMessageReceived {
        task: TaskId,
        origin: Box<MessageOrigin>,
        text: Payload,
    },
    /// The run's caller may answer the call's question, as may the operator.
    CallerAsked {
        call: CallId,
        text: Payload,
    },

    /// Pauses the task, and all below it unless `alone`.
    Paused {
        task: TaskId,
        alone: bool,
        reason: Option<Text>,
    },
    Continued {
        task: TaskId,
    },
    /// Lets a paused task go one step further.
    Stepped {
        task: TaskId,
    },
    /// While true, new runs start paused.
    ClusterPaused {
        paused: bool,
    },
    BreakpointSet {
        breakpoint: Breakpoint,
    },
    BreakpointCleared {
        breakpoint: Breakpoint,
    },
    /// A standing rule: for the event's run, or saved if it has none.
    RuleAdded {
        id: RuleId,
        rule: Box<Rule>,
    },
    /// The rule allows this tool only for as long as it has this definition.
    RulePinned {
        id: RuleId,
        tool: Text,
        definition: Hash,
    },
    RuleRemoved {
        id: RuleId,
    },
    /// A caller of the gateway left before the result of a write. If it sends the write again, a person is asked.
    WriteUnacknowledged(Box<UnacknowledgedWrite>),
    /// A person has let the caller repeat that write.
    WriteAcknowledged {
        call: CallId,
    },
    /// The definitions in force differ from those last journalled; with no `changes`, these are the first.
    Reloaded {
        changes: Vec<String>,
        /// JSON: a hash of each setting.
        outline: Payload,
    },
    /// Something was skipped or went wrong that ends no task and no call.
    #[serde(rename = "noticed")]
    Warning {
        task: Option<TaskId>,
        text: Text,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct NewTask {
    pub task: TaskId,
    pub parent: Option<TaskId>,
    pub agent: Text,
    pub driver: DriverKind,
    pub description: Payload,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fork: Option<Fork>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub undo: Option<UndoJob>,
    /// Does not start until this task has ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after: Option<TaskId>,
    /// The typed skill, by its tool's name, whose flow drives it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub skill: Option<Text>,
    /// For a reaction, how many in a row led to it, itself included.
    #[serde(default)]
    #[serde(rename = "cascade")]
    pub trigger_depth: u32,
    /// For a run's first task, the span of the outside caller whose trace it joins.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub called_from: Option<SpanId>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct WorkItem {
    pub agents: Vec<String>,
    #[serde(default)]
    pub priority: i32,
    /// No two tasks at once hold the same one.
    #[serde(default)]
    pub keys: Vec<String>,
}

impl NewTask {
    pub fn new(task: TaskId, parent: Option<TaskId>, agent: Text, driver: DriverKind, description: Payload) -> Self {
        Self {
            task,
            parent,
            agent,
            driver,
            description,
            fork: None,
            undo: None,
            after: None,
            skill: None,
            trigger_depth: 0,
            called_from: None,
        }
    }
}

/// What a model is sent in place of the steps before `keep_from`.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Compaction {
    pub keep_from: u32,
    /// `None` when they only slid out of `memory_window`.
    pub summary: Option<Payload>,
    /// Loaded skills and the operator's messages, word for word.
    pub pinned: Vec<Payload>,
    pub todos: Option<Payload>,
}

/// The inbox item of a model that is out. Each held task's event repeats it, since they may be in different runs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Outage {
    /// Taken from the calls' ids, though no call has it.
    pub id: CallId,
    pub raised: Seq,
    pub at: Time,
    pub model: Text,
    pub reason: Text,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Todo {
    pub text: String,
    pub status: TodoStatus,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Fork {
    /// The task whose steps it begins with.
    pub from: TaskId,
    /// The task whose place it takes: `from`, or the newest fork of it.
    pub replaces: TaskId,
    /// Step numbers of `from`, ascending.
    pub keep: Vec<u32>,
    /// Live children that now work for the fork.
    pub adopts: Vec<TaskId>,
    /// In place of the agent's own model.
    pub model: Option<Text>,
    /// What the fork is told in place of these calls' results.
    pub corrections: BTreeMap<CallId, Correction>,
    /// Tools that wrote in dropped steps. Here and below, they ask whatever policy allows.
    pub ask_again: Vec<Text>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Correction {
    pub text: Payload,
    pub failed: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct UndoJob {
    pub of: TaskId,
    /// The writes to take back, newest first.
    pub calls: Vec<CallId>,
    /// The parent of `of` hears of its failure once this is over.
    pub rollback: bool,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct PromptSnapshot {
    pub model: Text,
    pub prompt: Payload,
    /// A JSON array of [`ToolSpec`].
    pub tools: Payload,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct NewCall {
    pub id: CallId,
    pub wire_id: Text,
    pub tool: Text,
    /// A JSON object.
    pub arguments: Payload,
    /// The write that this call takes back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub undoes: Option<CallId>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct CallOutput {
    /// What a model is told.
    pub text: Payload,
    /// Holds the whole result, when `text` is only its start.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub whole: Option<ArtifactId>,
    /// The tool's structured result as JSON, kept for flows and for undo.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub structured: Option<Payload>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image<Payload>>,
    /// For a workspace write, the arguments of the call that puts back what it replaced.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restore: Option<Payload>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct UnacknowledgedWrite {
    pub call: CallId,
    pub caller: Text,
    pub tool: Text,
    pub arguments: Payload,
}

/// Why an item is in the inbox.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct InboxRequest {
    pub kind: ItemKind,
    /// The rule that asked, what became of the write, the question, or the failure.
    pub reason: Text,
    /// No rule and no `--on-ask` can settle it.
    pub needs_person: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub change: Option<FileChange>,
    /// For a server's question, the JSON Schema of its answer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub form: Option<Payload>,
    /// Of the tool, for an approval.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub definition: Option<Hash>,
}

impl InboxRequest {
    pub fn human_only(kind: ItemKind, reason: &str) -> Self {
        Self { kind, reason: reason.into(), needs_person: true, change: None, form: None, definition: None }
    }
}

/// What a workspace write would do.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FileChange {
    pub path: String,
    /// A unified diff.
    pub diff: Payload,
    pub added: usize,
    pub removed: usize,
    pub base: BaseHashes,
}

/// The content that files had when a diff was made, by path; `None` for a file that was not there.
pub type BaseHashes = BTreeMap<String, Option<Hash>>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Participant {
    Operator,
    Task(TaskId),
    /// The A2A caller of this run.
    Caller(RunId),
    /// Flightdeck itself, such as when a task is near a limit.
    Engine,
}

impl From<Option<TaskId>> for Participant {
    fn from(task: Option<TaskId>) -> Self {
        task.map_or(Self::Operator, Self::Task)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Artifact {
    pub id: ArtifactId,
    pub task: TaskId,
    /// The call that produced it; `c0` for a file that a caller sent.
    pub call: CallId,
    pub name: Text,
    pub media_type: Text,
    pub summary: Text,
    pub content: Payload,
    /// A long, structured or linked tool result, which is not among its task's products.
    #[serde(default)]
    #[serde(rename = "incidental")]
    pub auxiliary: bool,
}
