//! What passes between an engine and a worker.

use std::{path::PathBuf, sync::Arc};

use indexmap::IndexMap;
use serde::{Deserialize, Deserializer, Serialize, de::DeserializeOwned};
use serde_json::{Map, Value, value::RawValue};

use crate::{
    config::Outline,
    gate::{Catalogues, Outcome},
    mcp::Caller,
    protocol::{driver::*, *},
    toolbox::{Grant, Inspection, Preview},
};

/// Both ends must have the same. Its last number counts changes to this file within a release.
pub const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), "+1");

/// One start of an engine.
pub type Session = u64;
/// One stay of a worker with one engine. A fenced worker comes back under another.
pub type WorkerId = u64;

pub fn new_id() -> u64 {
    uuid::Uuid::new_v4().as_u64_pair().1
}

/// The value in the key-value bucket. This, [`Knock`] and [`Receipt`] must stay readable by every version.
#[derive(Serialize, Deserialize)]
pub struct Announcement {
    pub session: Session,
    /// The machine and the state folder.
    pub owner: String,
}

/// A worker's heartbeat, or with `joins` its first word.
#[derive(Serialize, Deserialize)]
pub struct Knock {
    pub id: WorkerId,
    pub name: Text,
    pub version: String,
    pub joins: bool,
}

#[derive(Serialize, Deserialize)]
pub enum Receipt {
    Taken,
    /// The engine has given the worker up, and its tasks to others.
    Fenced,
    Refused(String),
}

/// From the engine.
#[derive(Serialize, Deserialize)]
pub enum Order {
    Welcome,
    /// Drain, and leave for this reason.
    Refuse(String),
    /// Answers the oldest open claim: with a task, unless none waits any more.
    Assign(Option<TaskId>),
    /// The prompt and tools of this agent's tasks on this model, from here on.
    Brief {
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
        instruction: Instruction,
        /// Somebody follows replies as they are written.
        watched: bool,
    },
    /// A task at rest stays where it is, but leaves room for another.
    Rest {
        task: TaskId,
        resting: bool,
    },
    Release(TaskId),
    Look {
        task: TaskId,
        root: Option<PathBuf>,
        calls: Vec<Looked>,
    },
    /// Its start is committed.
    Run(Box<Granted>),
    Abort(CallId),
    /// Its outcome is committed.
    Forget(CallId),
    Fill {
        call: CallId,
        #[serde(deserialize_with = "apart")]
        fields: Option<Map<String, Value>>,
    },
}

#[derive(Serialize, Deserialize)]
pub struct Looked {
    pub call: CallId,
    pub tool: Text,
    #[serde(deserialize_with = "apart")]
    pub arguments: Value,
}

#[derive(Serialize, Deserialize)]
pub struct Granted {
    pub tool: Text,
    pub writes: bool,
    #[serde(deserialize_with = "apart")]
    pub arguments: Map<String, Value>,
    pub grant: Grant,
    pub caller: Caller,
}

/// From a worker. All of its text has been redacted there.
#[derive(Serialize, Deserialize)]
pub enum Word {
    /// The agents that it would run, as it has them defined.
    Hello(IndexMap<String, Outline>),
    /// Why it cannot run an agent; `None` once it can again.
    Fault {
        agent: Text,
        fault: Option<String>,
    },
    /// It has pulled a ticket. `gear` comes when it differs from the last.
    Claim {
        agent: Text,
        gear: Option<Arc<Gear>>,
    },
    Request(DriverRequest),
    Signal(Signal),
    Seen {
        task: TaskId,
        sights: Vec<(CallId, Sight)>,
    },
    Retrying {
        call: CallId,
        error: String,
        wait: std::time::Duration,
    },
    Question {
        call: CallId,
        message: String,
        #[serde(deserialize_with = "apart")]
        schema: Value,
    },
    Finished {
        call: CallId,
        #[serde(deserialize_with = "apart")]
        outcome: Outcome,
    },
    Late(Late),
    ToolsChanged(Text),
    Notice(String),
    Draining,
    Gone,
}

/// What an agent finds on a worker.
#[derive(PartialEq, Serialize, Deserialize)]
pub struct Gear {
    #[serde(deserialize_with = "apart")]
    pub catalogues: Catalogues,
    /// Its memory files, and a line on each that was left out.
    pub memory: (String, Vec<String>),
    /// Why a person must approve any script there.
    pub script_guard: Option<String>,
}

/// A call of the bundled server, as the worker's workspace shows it.
#[derive(Serialize, Deserialize)]
pub struct Sight {
    #[serde(deserialize_with = "apart")]
    pub inspection: Option<Inspection>,
    pub preview: Result<Option<Preview>, String>,
}

/// How a write ended that the engine may have given up.
#[derive(Clone, Serialize, Deserialize)]
pub struct Late {
    pub task: TaskId,
    pub call: CallId,
    /// Tells the call from one with the same id in another journal.
    pub trace: TraceId,
    pub failed: bool,
    pub text: String,
}

/// Reads a field as a document of its own, so that the message around it does not count towards its nesting limit.
fn apart<'de, D: Deserializer<'de>, T: DeserializeOwned>(deserializer: D) -> Result<T, D::Error> {
    serde_json::from_str(<&RawValue>::deserialize(deserializer)?.get()).map_err(serde::de::Error::custom)
}
