//! Journal entries. Their JSON is the journal's format: add fields with defaults, and migrate any other change.

use std::sync::Arc;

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
    /// The run is for this request to a webhook. It commits with the run's first event.
    WebhookReceived {
        webhook: Text,
        sender: Text,
        /// A hash of the sender's delivery id, by which a redelivery is recognised.
        delivery: Option<Hash>,
    },
    /// The run was unfinished when the state folder was copied or restored, so it may have gone on in the original.
    RunCopied,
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
    /// The task's private copy has been made, or its files have changed.
    CopyRecorded {
        task: TaskId,
        state: CopyState,
    },
    /// The task will complete with `result`, once this call has applied the changes in its private copy.
    ApplyBegun {
        task: TaskId,
        call: NewCall,
        result: Payload,
    },
    /// The call's changes have been merged and checked, and the gate can judge them.
    ChangesProposed {
        call: CallId,
        changes: Arc<ProposedChanges>,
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
        /// What the model thought before it answered, if the provider shows that. It is only for people to read.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        reasoning: Option<Payload>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        extra: Option<Payload>,
        usage: Usage,
        calls: Vec<NewCall>,
        /// The model that the provider says has answered.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        model: Option<Text>,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        cut_off: bool,
    },
    /// One more call of an external agent's last step.
    CallAdded {
        task: TaskId,
        call: NewCall,
        /// `None` for a call of one of our tools.
        external: Option<ExternalCall>,
        /// How long an observed call had run when the agent reported its end.
        took_us: u64,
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
        #[serde(default, skip_serializing_if = "Option::is_none")]
        cause: Option<EndCause>,
    },
    /// A failed task that no call waits for leaves the inbox.
    FailureReleased {
        task: TaskId,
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

    /// Puts an item in the inbox, in place of any with the same id. That is a call's id, unless the item is a held
    /// failure that no call waits for.
    #[serde(rename = "asked")]
    InboxItemRaised {
        id: CallId,
        task: TaskId,
        ask: Box<InboxRequest>,
    },
    /// The item that the event `raised` put in the inbox will be denied at `deadline`.
    InboxReminderSent {
        id: CallId,
        raised: Seq,
        deadline: Time,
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
        #[serde(default, skip_serializing_if = "Option::is_none")]
        notice: Option<TaskNotice>,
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
    /// A schedule's time came, or the operator ran it. It commits with the first event of the run that it started.
    ScheduleFired {
        name: Text,
        schedule: Box<ScheduleState>,
    },
    /// A schedule was added, edited, paused or continued, or its last run ended.
    ScheduleChanged {
        name: Text,
        schedule: Box<ScheduleState>,
    },
    ScheduleRemoved {
        name: Text,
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
    /// The operator let work go on after a budget was used up.
    BudgetRenewed(BudgetRenewal),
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
