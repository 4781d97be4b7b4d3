//! How the MCP servers, the skills and the fleet's workers stand at this moment. None of it is journalled.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{TaskId, Text, Time, ToolSpec};

/// All its text is redacted and inert.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ServerStatus {
    pub name: String,
    pub state: ServerState,
    /// Why it is `failed`, `needs-login` or `disabled`, and how to fix that.
    #[serde(rename = "fault")]
    pub error: Option<String>,
    /// Known once it has started, as is the protocol's revision.
    pub transport: Option<String>,
    pub protocol: Option<String>,
    /// As they are offered.
    pub tools: Vec<String>,
    pub calls: u64,
    /// Calls that had no usable reply.
    pub failures: u64,
    /// Over the latest calls.
    pub p50_ms: Option<f64>,
    pub p95_ms: Option<f64>,
    /// Calls that are in flight or wait their turn.
    pub busy: usize,
    /// Open connections, and how many there may be; no limit when each task has its own.
    pub connections: usize,
    pub pool_size: Option<usize>,
    /// Oldest first.
    pub log: Vec<String>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum ServerState {
    /// The next call starts it.
    #[default]
    Idle,
    Starting,
    Ready,
    Failed,
    NeedsLogin,
    Disabled,
}

/// A server, with what the cluster makes of it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ServerView {
    pub status: ServerStatus,
    /// Those that list it.
    pub agents: Vec<Text>,
    pub tools: Vec<ToolView>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolView {
    pub spec: ToolSpec,
    pub read_only: bool,
    /// Those that may use it.
    pub agents: Vec<Text>,
}

/// Where a skill was found. Of two with one name, that of the earlier layer wins.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum SkillLayer {
    Agent,
    Project,
    User,
    Bundled,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SkillInfo {
    pub name: String,
    pub description: String,
    /// Of its `SKILL.md`.
    pub path: PathBuf,
    pub layer: SkillLayer,
    pub version: Option<String>,
    /// The agents that are offered it.
    pub agents: Vec<String>,
    /// Why it cannot be used, or what is used in its place. Also the first of `warnings`.
    pub skipped: Option<String>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct FleetView {
    pub url: String,
    /// Why no worker can be reached.
    #[serde(rename = "fault")]
    pub error: Option<String>,
    /// Empty if the cluster has no fleet.
    pub agents: Vec<FleetAgent>,
    pub workers: Vec<WorkerView>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FleetAgent {
    pub name: Text,
    /// Those that can take its tasks.
    pub workers: usize,
    /// Its tasks that no worker has taken yet.
    pub waiting: usize,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct WorkerView {
    pub name: Text,
    pub state: WorkerState,
    pub joined: Time,
    pub agents: Vec<WorkerLoad>,
    /// All that it holds, at work or at rest.
    pub tasks: Vec<TaskId>,
    /// How many it has taken since it joined.
    pub taken: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct WorkerLoad {
    pub agent: Text,
    pub working: usize,
    pub capacity: usize,
    /// Why it takes none of this agent's tasks.
    #[serde(rename = "fault")]
    pub error: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum WorkerState {
    Ready,
    /// It has missed heartbeats, and is lost if that goes on.
    Silent,
    Draining,
}

impl FleetView {
    /// The agents whose tasks wait while no worker is there.
    pub fn unserved(&self) -> impl Iterator<Item = &FleetAgent> {
        self.agents.iter().filter(|agent| agent.workers == 0 && agent.waiting > 0)
    }
}
