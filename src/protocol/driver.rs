//! What passes between the engine and the driver of one task.
//!
//! A driver has one request open at a time. The engine answers it when the task may go on, so pausing,
//! queueing and waiting for the operator are all an answer that has not come yet.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::*;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DriverRequest {
    pub task: TaskId,
    /// Which start of a driver this is. Requests from an earlier one are refused.
    pub epoch: u64,
    /// Counts up from 1. A repeat gets the first answer.
    pub id: u64,
    pub report: DriverReport,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DriverReport {
    /// A model driver is ready for its history.
    Ready,
    Replied(Reply),
    /// An external agent has made a call. It does not wait for its earlier ones to end.
    Called(Box<AgentCall>),
    /// An external agent cannot go on.
    Lost {
        error: String,
        may_restart: bool,
    },
    /// The answer to [`Instruction::Summarise`].
    Summarised {
        summary: Result<String, String>,
        usage: Usage,
    },
    /// The model refused the request as too long.
    Overflowed {
        error: String,
    },
    /// The model's provider is down, or its balance has run out.
    ProviderDown {
        error: String,
        /// It may come back by itself.
        transient: bool,
    },
    /// A model request failed and will be sent again. Answered at once.
    Retrying {
        error: String,
        wait_ms: u64,
    },
    /// A flow's nodes whose needs are now met. One that has run already is answered from the journal.
    Nodes(Vec<NodeCall>),
    Finished {
        result: String,
    },
    Failed {
        error: String,
        /// For the error of a model.
        class: Option<ModelErrorClass>,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AgentCall {
    /// What the agent said before it, with no calls. Empty unless a step waits for its reply.
    pub reply: Reply,
    pub call: ProposedCall,
    pub origin: CallOrigin,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CallOrigin {
    /// It is a call of one of our tools.
    Gateway,
    /// The agent asks whether it may run one of its own.
    Permission,
    /// The agent has run one of its own without asking.
    Observed { text: String, failed: bool, took: std::time::Duration },
}

/// What might cure a model's error. With neither flag, trying again will not help.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct ModelErrorClass {
    /// It may pass by itself.
    pub transient: bool,
    /// Another machine may succeed, as when a key or a route is missing on this one.
    pub local: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct NodeCall {
    pub name: Text,
    pub needs: Vec<Text>,
    pub tool: String,
    pub arguments: Value,
    pub undoes: Option<CallId>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DriverInstruction {
    /// Add these turns to the conversation, emptied first if `reset`, and ask the model for step `step`.
    Step {
        step: u32,
        turns: Vec<Turn>,
        reset: bool,
    },
    /// Ask the model, apart from the conversation, for a summary of this record.
    Summarise {
        text: Text,
    },
    /// These nodes have ended.
    Results(Vec<NodeResult>),
    Acknowledged,
    /// The task has ended, or has another driver.
    Stop,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct NodeResult {
    pub name: Text,
    pub call: CallId,
    pub ok: bool,
    /// It failed in a way that rules out trying it again.
    pub refused: bool,
    pub text: Text,
    /// JSON, if the tool gave a structured result.
    pub structured: Option<Text>,
}
