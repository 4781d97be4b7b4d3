//! What passes between an engine and a worker.

use std::{path::PathBuf, sync::Arc};

use indexmap::IndexMap;
use serde::{Deserialize, Deserializer, Serialize, de::DeserializeOwned};
use serde_json::{Map, Value, value::RawValue};

use crate::{
    config::Fingerprint,
    executor::CallOutcome,
    gate::ToolLists,
    mcp::McpCaller,
    protocol::{driver::*, *},
    workspace::{
        CallGrant, CallInspection, ChangePreview,
        copies::{MirrorPatch, SyncReply, SyncRequest},
    },
};

/// An engine works only with workers and control socket clients of its own version.
/// Within a release, raise the last number whenever a message of either changes.
pub const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), "+7");

/// One start of an engine.
pub type EngineSessionId = u64;
/// One session of a worker with one engine. A fenced worker comes back with a new id.
pub type WorkerId = u64;

pub fn new_id() -> u64 {
    uuid::Uuid::new_v4().as_u64_pair().1
}

/// The value in the key-value bucket. This, [`WorkerHeartbeat`] and [`HeartbeatAck`] must stay readable by every version.
#[derive(Serialize, Deserialize)]
pub struct EngineAnnouncement {
    pub session: EngineSessionId,
    /// The machine and the state folder.
    pub owner: String,
}

/// A worker's heartbeat, or with `joins` its request to join.
#[derive(Serialize, Deserialize)]
pub struct WorkerHeartbeat {
    pub id: WorkerId,
    pub name: Text,
    pub version: String,
    pub joins: bool,
}

#[derive(Serialize, Deserialize)]
pub enum HeartbeatAck {
    #[serde(rename = "Taken")]
    Accepted,
    /// The engine has given the worker up, and its tasks to others.
    Fenced,
    Refused(String),
}

#[derive(Serialize, Deserialize)]
pub enum ToWorker {
    Welcome,
    /// Drain, and leave for this reason.
    Refuse(String),
    /// Answers the oldest open claim: with a task, unless none waits any more.
    Assign(Option<TaskId>),
    /// The prompt and tools of this agent's tasks on this model, from here on.
    SetPrompt {
        agent: Text,
        model: Text,
        prompt: Text,
        tools: Text,
    },
    Drive {
        task: TaskId,
        epoch: u64,
        model: Text,
    },
    Instruct {
        task: TaskId,
        epoch: u64,
        id: u64,
        instruction: DriverInstruction,
        /// Somebody follows replies as they are written.
        watched: bool,
    },
    /// An idle task stays on its worker, but frees capacity for another.
    SetIdle {
        task: TaskId,
        is_idle: bool,
    },
    Release(TaskId),
    Preflight {
        task: TaskId,
        root: Option<PathBuf>,
        calls: Vec<PreflightCall>,
    },
    /// Makes the worker's mirror of a private copy hold a snapshot.
    SyncCopy(SyncRequest),
    RemoveCopy(TaskId),
    /// Sent once the call's start is committed.
    Run(Box<GrantedCall>),
    Abort(CallId),
    /// Sent once the call's outcome is committed.
    Forget(CallId),
    AnswerForm {
        call: CallId,
        #[serde(deserialize_with = "deserialize_nested")]
        fields: Option<Map<String, Value>>,
    },
}

#[derive(Serialize, Deserialize)]
pub struct PreflightCall {
    pub call: CallId,
    /// The owner of the private copy that it works in.
    pub copy: Option<TaskId>,
    pub tool: Text,
    #[serde(deserialize_with = "deserialize_nested")]
    pub arguments: Value,
}

#[derive(Serialize, Deserialize)]
pub struct GrantedCall {
    pub tool: Text,
    pub writes: bool,
    /// The owner of the private copy that it works in.
    pub copy: Option<TaskId>,
    #[serde(deserialize_with = "deserialize_nested")]
    pub arguments: Map<String, Value>,
    pub grant: CallGrant,
    pub caller: McpCaller,
}

/// The worker redacts all text in these before it sends them. It sends no patch that would give away a secret.
#[derive(Serialize, Deserialize)]
pub enum FromWorker {
    /// The agents that it would run, as it has them defined.
    Hello(IndexMap<String, Fingerprint>),
    /// Why it cannot run an agent; `None` once it can again.
    AgentError {
        agent: Text,
        error: Option<String>,
    },
    /// It has pulled a ticket. `capabilities` comes when it differs from the last.
    Claim {
        agent: Text,
        capabilities: Option<Arc<WorkerCapabilities>>,
    },
    Request(DriverRequest),
    Signal(LiveUpdate),
    Preflighted {
        task: TaskId,
        preflights: Vec<(CallId, WorkerPreflight)>,
    },
    Retrying {
        call: CallId,
        error: String,
        wait: std::time::Duration,
    },
    Question {
        call: CallId,
        message: String,
        #[serde(deserialize_with = "deserialize_nested")]
        schema: Value,
    },
    Finished {
        call: CallId,
        #[serde(deserialize_with = "deserialize_nested")]
        outcome: CallOutcome,
    },
    CopySynced {
        owner: TaskId,
        reply: Result<SyncReply, String>,
    },
    /// Sent before the call's outcome.
    CopyChanged {
        owner: TaskId,
        call: CallId,
        patch: MirrorPatch,
    },
    LateResult(LateResult),
    ToolsChanged(Text),
    Notice(String),
    Draining,
    Goodbye,
}

/// What a worker offers to one agent.
#[derive(PartialEq, Serialize, Deserialize)]
pub struct WorkerCapabilities {
    #[serde(deserialize_with = "deserialize_nested")]
    pub tool_lists: ToolLists,
    /// Its memory files, and a line on each that was left out.
    pub memory: (String, Vec<String>),
    /// Why a person must approve any script there.
    pub script_guard: Option<String>,
}

/// A call of the bundled server, as the worker's workspace shows it.
#[derive(Serialize, Deserialize)]
pub struct WorkerPreflight {
    #[serde(deserialize_with = "deserialize_nested")]
    pub inspection: Option<CallInspection>,
    pub preview: Result<Option<ChangePreview>, String>,
}

/// How a write ended that the engine may have given up.
#[derive(Clone, Serialize, Deserialize)]
pub struct LateResult {
    pub task: TaskId,
    pub call: CallId,
    /// Tells the call from one with the same id in another journal.
    pub trace: TraceId,
    pub failed: bool,
    pub text: String,
}

/// Reads a field as a document of its own, so that the message around it does not count towards its nesting limit.
fn deserialize_nested<'de, D: Deserializer<'de>, T: DeserializeOwned>(deserializer: D) -> Result<T, D::Error> {
    serde_json::from_str(<&RawValue>::deserialize(deserializer)?.get()).map_err(serde::de::Error::custom)
}
