//! How the fleet is doing at this moment. It is not journalled.

use serde::{Deserialize, Serialize};

use super::{TaskId, Text, Time};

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
