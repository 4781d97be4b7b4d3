//! What comes into the event loop from background work, and what goes out of it after a commit.

use serde_json::Value;
use tokio::sync::mpsc;

use super::Result;
use crate::{
    client::Responder,
    drivers::{CallEvent, PendingRequest},
    executor::AuthorizedCall,
    fleet::wire::WorkerId,
    protocol::*,
    skills::SkillLibrary,
    workspace::ChangePreview,
};

pub type InputSender = mpsc::UnboundedSender<Input>;

pub enum Input {
    DriverRequest(PendingRequest),
    Call(CallEvent),
    /// With the new library, if the files have changed.
    SkillsChecked(Option<SkillLibrary>),
    ToolsLoaded(super::task::LoadedTools),
    PreviewReady(CallId, Result<Option<ChangePreview>, String>),
    Server(crate::mcp::McpNotice),
    /// The task must give up what it has under way on another host, and start again elsewhere.
    HostLost {
        task: TaskId,
        cause: String,
    },
    Fleet(crate::fleet::FleetEvent),
    SendToWorker(WorkerId, Box<crate::fleet::wire::ToWorker>),
    Copies(super::task::copies::CopyEvent),
    FileChanged(String),
    Announced(CallId, super::builtins::Announcement),
    Warning(String),
    /// Queues an effect behind the events of the inputs before it.
    AfterCommit(Effect),
}

/// Something that touches the world. It is held back until the events before it are on disk.
pub enum Effect {
    /// The call was started by the event with this number.
    SendCall(CallId, Seq, Box<OutgoingCall>),
    Answer(Responder, Result<Answer>),
    /// A query that must see everything that happened before it.
    Query(Query, Responder),
    Run(Box<dyn FnOnce() + Send>),
}

#[allow(clippy::large_enum_variant, reason = "the effect that holds it boxes it")]
pub enum OutgoingCall {
    /// With the worker that runs it, unless this process does.
    Tool(AuthorizedCall, Option<WorkerId>),
    /// The task's driver runs it. `is_resent` if it was under way when the engine stopped.
    Driver { arguments: Value, is_resent: bool },
}
