//! The values that events carry. Their JSON is part of the journal's format.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::*;

#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct NewTask {
    pub task: TaskId,
    #[serialize_always]
    pub parent: Option<TaskId>,
    pub agent: Text,
    pub driver: DriverKind,
    pub description: Payload,
    pub fork: Option<Fork>,
    pub undo: Option<UndoJob>,
    /// Does not start until this task has ended.
    pub after: Option<TaskId>,
    /// The typed skill, by its tool's name, whose flow drives it.
    pub skill: Option<Text>,
    /// For a reaction, how many in a row led to it, itself included.
    #[serde(default, rename = "cascade")]
    pub trigger_depth: u32,
    /// For a run's first task, the span of the outside caller whose trace it joins.
    pub called_from: Option<SpanId>,
    /// Whether that caller records the trace.
    pub caller_sampled: Option<bool>,
    /// For a run's first task, the trigger that started it: `schedule:NAME`, `webhook:NAME` or `file:AGENT`.
    pub trigger: Option<Text>,
    /// It works in a private copy of the workspace.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_isolated: bool,
}

impl NewTask {
    pub fn new(task: TaskId, parent: Option<TaskId>, agent: Text, driver: DriverKind, description: Payload) -> Self {
        Self { task, parent, agent, driver, description, ..Self::default() }
    }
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

/// The line above a model's text in [`Compaction::summary`].
pub const SUMMARY_HEADING: &str = "A summary of your earlier steps, which are no longer shown:\n";

/// The line in a result's text that stands for one of its files.
pub fn artifact_line(id: ArtifactId, media_type: &str, bytes: u64) -> String {
    format!("[artifact {id}: {media_type}, {bytes} bytes]")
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
    /// Set if the tasks wait because this budget is used up. Then there is no `model`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub budget: Option<BudgetPeriod>,
    /// The model may come back by itself, which an empty balance does not.
    #[serde(default)]
    pub transient: bool,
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

#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct CallOutput {
    /// What a model is told.
    pub text: Payload,
    /// Holds the whole result, when `text` is only its start.
    pub whole: Option<ArtifactId>,
    /// The tool's structured result as JSON, kept for flows and for undo.
    pub structured: Option<Payload>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image<Payload>>,
    /// For a workspace write, the arguments of the call that puts back what it replaced.
    pub restore: Option<Payload>,
    /// The call was refused because of `max_calls`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_over_cap: bool,
    /// The first line of `text` is not the tool's, and tells the model that the operator edited the call.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_edit_note: bool,
    /// For a call of `apply_changes`, the part that the operator chose, if it was not all.
    pub applied: Option<std::sync::Arc<ProposedChanges>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct UnacknowledgedWrite {
    pub call: CallId,
    pub caller: Text,
    pub tool: Text,
    pub arguments: Payload,
}

/// Why an item is in the inbox.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct InboxRequest {
    pub kind: ItemKind,
    /// The rule that asked, what became of the write, the question, or the failure.
    pub reason: Text,
    /// No rule and no `--on-ask` can settle it.
    pub needs_person: bool,
    pub change: Option<FileChange>,
    /// For a server's question, the JSON Schema of its answer.
    pub form: Option<Payload>,
    /// Of the tool, for an approval.
    pub definition: Option<Hash>,
}

impl InboxRequest {
    pub fn human_only(kind: ItemKind, reason: &str) -> Self {
        Self { kind, reason: reason.into(), needs_person: true, change: None, form: None, definition: None }
    }
}

/// What a workspace write would do. The diff is a `String` at first, and a `Payload` once it is stored.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FileChange<T = Payload> {
    pub path: String,
    /// A unified diff.
    pub diff: T,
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
    #[serde(default, rename = "incidental")]
    pub auxiliary: bool,
}
