//! States and kinds, which are spelt the same in JSON and on screen.

use serde::{Deserialize, Serialize};

/// The A2A task states.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum TaskState {
    #[default]
    Submitted,
    Working,
    InputRequired,
    AuthRequired,
    Completed,
    Failed,
    Canceled,
    Rejected,
}

impl TaskState {
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Completed | Self::Failed | Self::Canceled | Self::Rejected)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum WaitingOn {
    Queue,
    Model,
    Tool,
    Children,
    Operator,
    Pause,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum CallState {
    Waiting,
    Running,
    Ok,
    Error,
    Denied,
    Canceled,
    Unknown,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum ItemKind {
    Approval,
    UnknownOutcome,
    Question,
    HeldFailure,
}

/// What decides a task's steps.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum DriverKind {
    #[default]
    Model,
    Flow,
    /// An A2A agent in another process.
    Remote,
    /// A program with its own model and tools, which speaks the Agent Client Protocol.
    External,
    /// A list of compensating calls, run in order.
    Undo,
    /// One call that the operator makes by hand.
    #[serde(rename = "hand")]
    #[strum(to_string = "hand")]
    Direct,
}

/// How we came to know of a call that an external agent runs itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ExternalCall {
    /// It asked for permission first.
    Gated,
    /// It only reported the call, so no rule could stop it.
    Observed,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum MessageKind {
    /// Gives a task its work.
    Task,
    /// Reaches a working task before its next step.
    Steer,
    Question,
    Answer,
    Done,
    Failed,
    Canceled,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, schemars::JsonSchema, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Action {
    Allow,
    Ask,
    Deny,
}

/// Why a task failed, in a word that its parent and scripts can go by.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum FailureCode {
    StepLimit,
    TimeLimit,
    Budget,
    Loop,
    CallCap,
    Review,
    Output,
    Context,
    Model,
    /// Its agent, servers or model could not be made ready.
    Setup,
    /// A call of a flow, of an undo or made by hand.
    Call,
}

impl FailureCode {
    /// Whether `on_limit` applies to it.
    pub fn is_limit(self) -> bool {
        matches!(self, Self::StepLimit | Self::TimeLimit | Self::Budget | Self::Loop | Self::CallCap | Self::Review)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum TodoStatus {
    Pending,
    Doing,
    Done,
}

/// Something about how a task ended that its state does not tell.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum EndCause {
    /// A fork took its place, so whoever waited for it waits for the fork.
    Forked,
    /// Its model failed in a way that may pass, so trying again may help.
    TransientError,
    /// The A2A caller that gave it has canceled it.
    CallerCanceled,
}

/// What a message from Flightdeck itself is about, where the engine needs to know.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TaskNotice {
    JobsEnded,
}
