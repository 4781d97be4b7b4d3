//! Requests that change something. Each is answered once its events are on disk.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::*;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Submission {
    /// A repeat of an id gets the first answer.
    pub id: String,
    pub actor: Text,
    pub command: Command,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Command {
    /// Starts a run, with the entry agent unless one is named.
    Run {
        prompt: String,
        agent: Option<String>,
    },
    /// Like `Run`, in a test's engine, with a recording that the test has prepared there.
    RunTest {
        playback: u64,
        prompt: String,
        agent: String,
    },
    /// Like `Run`, unless the journal has a run for the line as it now is: then that one carries on.
    RunBatchLine {
        line: BatchLine,
        prompt: String,
        agent: Option<String>,
    },
    /// An A2A caller's message.
    ReceiveA2aMessage(Box<InboundMessage>),
    /// An A2A caller cancels its task.
    CancelA2aTask {
        run: RunId,
    },
    ReceiveWebhook(Box<WebhookDelivery>),
    PauseSchedule {
        name: String,
        paused: bool,
    },
    /// Starts a schedule's run now.
    RunSchedule {
        name: String,
    },
    /// Carries on one run, or every unfinished run.
    Resume {
        run: Option<RunId>,
    },
    /// Refused if `raised` is not the event that put the item, as it now stands, in the inbox.
    Resolve {
        item: CallId,
        raised: Seq,
        decision: InboxDecision,
        by_person: bool,
    },
    /// A task and all below it, or the whole cluster.
    Pause {
        task: Option<TaskId>,
    },
    Continue {
        task: Option<TaskId>,
    },
    Step {
        task: TaskId,
    },
    Steer {
        task: TaskId,
        text: String,
    },
    Cancel {
        task: TaskId,
    },
    /// Like cancel, but what the task has so far is its result.
    Stop {
        task: TaskId,
    },
    /// Refused if it would drop a write that is not among `confirmed`.
    Fork {
        spec: ForkSpec,
        confirmed: Vec<CallId>,
        undo: bool,
    },
    Undo {
        task: TaskId,
    },
    /// A standing rule for one run, or saved. It also settles the waiting approvals that it matches.
    AddRule {
        rule: Rule,
        run: Option<RunId>,
    },
    RemoveRule {
        id: RuleId,
    },
    SetBreakpoint(Breakpoint),
    ClearBreakpoint(Breakpoint),
    Reload,
    /// Journals a notice about the whole cluster.
    Notice {
        text: String,
    },
    Prioritise {
        what: QueueEntry,
        priority: i32,
    },
    RestartServer {
        server: String,
    },
    /// Calls a tool for a caller of the gateway, as a run under that caller's name.
    GatewayCall {
        session: GatewaySession,
        tool: String,
        arguments: Value,
        trace: Option<TraceParent>,
    },
    /// Ends what the session's calls have shared, once none of them is open.
    EndSession(GatewaySession),
    /// Its caller has gone. A write that has been sent is left to finish.
    Withdraw {
        task: TaskId,
    },
    /// Calls a tool by hand, through the gate. `tool` is the server's own name for it, or the one that agents see.
    CallTool {
        server: String,
        tool: String,
        arguments: Value,
    },
}

impl Command {
    /// The task that the command is about, if it names one.
    pub fn task(&self) -> Option<TaskId> {
        match self {
            Self::Fork { spec, .. } => Some(spec.task),
            Self::Pause { task } | Self::Continue { task } => *task,
            Self::Step { task }
            | Self::Steer { task, .. }
            | Self::Cancel { task }
            | Self::Stop { task }
            | Self::Undo { task } => Some(*task),
            Self::CancelA2aTask { run } => Some(*run),
            Self::ReceiveA2aMessage(message) => message.run,
            _ => None,
        }
    }
}

/// | Item | `Approve` | `Deny` | `Answer` |
/// |---|---|---|---|
/// | approval | run it | refuse it | (refused) |
/// | unknown outcome | run it again | go on without | supply its result |
/// | question | (refused) | decline | answer |
/// | held failure | retry the task | report it to the parent | supply the task's result |
/// | held failure of a model, with no call | let all its tasks go on | fail them | (refused) |
///
/// The answer to a question with a form is a JSON object, or for a form of one field just its value.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum InboxDecision {
    Approve { arguments: Option<Value> },
    Deny { reason: Option<String> },
    Answer { text: String },
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ForkSpec {
    pub task: TaskId,
    /// Keeps steps 1 to this; by default, everything but a final answer.
    pub at: Option<u32>,
    pub agent: Option<String>,
    pub model: Option<String>,
    pub note: Option<String>,
    /// Corrected results for calls in kept steps.
    pub results: BTreeMap<CallId, String>,
}

/// Why the engine did not do what a client asked.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "kebab-case")]
pub enum EngineError {
    /// It cannot be done as things stand.
    #[error("{0}")]
    Refused(String),
    /// The request or the cluster file is at fault.
    #[error("{0}")]
    Invalid(String),
    /// The cluster file has been edited since the engine loaded it. `details` are its errors, or else its changes.
    #[error("{advice}\n{details}")]
    StaleClusterFile { advice: String, details: String, has_errors: bool },
    /// The task has ended, or cannot take a message now.
    #[error("{0}")]
    TaskTakesNoMessage(String),
    #[error("the engine has stopped")]
    Stopped,
}

pub type EngineResult<T> = Result<T, EngineError>;

impl EngineError {
    pub fn refused(reason: impl ToString) -> Self {
        Self::Refused(reason.to_string())
    }

    pub fn invalid(reason: impl ToString) -> Self {
        Self::Invalid(reason.to_string())
    }

    pub fn wrong_answer() -> Self {
        Self::refused("the engine answered another kind of request")
    }
}

impl From<std::io::Error> for EngineError {
    fn from(error: std::io::Error) -> Self {
        Self::refused(error)
    }
}

impl From<serde_json::Error> for EngineError {
    fn from(error: serde_json::Error) -> Self {
        Self::refused(error)
    }
}

/// What a command did.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct CommandOutput {
    /// The task it created, if any.
    pub task: Option<TaskId>,
    /// For the operator: one sentence, and perhaps further lines of detail.
    pub message: String,
}

/// What can wait in a queue: a task for a slot, or a call for a free agent.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum QueueEntry {
    Task(TaskId),
    Call(CallId),
}

impl std::str::FromStr for QueueEntry {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.parse().map(Self::Call).or_else(|_| text.parse().map(Self::Task))
    }
}

impl std::fmt::Display for QueueEntry {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(f)
    }
}
