//! What the engine and its journal know of A2A beyond this process: tasks on remote agents, and tasks for callers.

use serde::{Deserialize, Serialize};

use super::*;

/// A remote agent's own names for a task that it has taken.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RemoteTask {
    pub id: String,
    pub context: String,
}

/// Where a caller's message came from.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct MessageOrigin {
    pub caller: Text,
    /// The exposed agent that it was sent to.
    pub agent: Text,
    pub context: Text,
    pub message_id: Text,
    /// Of the message's parts, and the task and context that it names. Earlier versions did not record it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<Hash>,
    /// On a run's first message, the random part of the id that its caller is given. Earlier versions gave none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id_suffix: Option<Hash>,
}

/// A caller's message, on its way to the engine.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct InboundMessage {
    pub origin: MessageOrigin,
    /// The run that it answers or steers; with none it starts one.
    pub run: Option<RunId>,
    pub text: String,
    pub files: Vec<Attachment>,
    /// For a model only: what was said earlier in the context, and by whom this was sent.
    pub background: String,
    pub trace: Option<TraceParent>,
    /// Whether a message that the caller has sent before, with the same id and content, gets the first run, and changes nothing.
    pub deduplicate: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Attachment {
    pub name: String,
    pub media_type: String,
    pub bytes: Binary,
}

/// Chooses among the ended tasks that one caller gave to one agent.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct A2aTaskFilter {
    pub caller: Text,
    pub agent: Text,
    pub context: Option<Text>,
    pub state: Option<TaskState>,
    pub since: Option<Time>,
    /// Where the last page stopped. The total takes no notice of it.
    pub before: Option<(Time, RunId)>,
    pub limit: u32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct A2aTaskPage {
    /// With the time of their end, latest first.
    pub runs: Vec<(Time, RunId)>,
    pub total: u32,
}

/// What an agent's card says.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AgentProfile {
    pub description: String,
    /// Names and descriptions.
    pub skills: Vec<(String, String)>,
    /// It, or an agent below it, has a tool that may write.
    pub may_write: bool,
}
