//! Which calls carry text out to an agent outside this process.

use serde_json::Value;

use super::{BuiltinTool, Gate, ToolKind};
use crate::state::{Call, State};

impl Gate {
    pub(super) fn reaches_remote(&self, state: &State, kind: &ToolKind, arguments: &Value) -> bool {
        let driver = match kind {
            ToolKind::Driver(_) => return true,
            ToolKind::Builtin(BuiltinTool::Task, _) => {
                arguments["agent"].as_str().and_then(|name| self.cluster.agents.get(name)).map(|agent| agent.driver())
            }
            ToolKind::Builtin(BuiltinTool::Subtask, _) if arguments["action"] == "message" => {
                let child = arguments["id"].as_str().and_then(|id| id.parse().ok());
                child.and_then(|child| state.tasks.get(&state.latest_fork(child))).map(|task| task.driver)
            }
            _ => None,
        };
        driver.is_some_and(|driver| driver.capabilities().is_external)
    }
}

/// A send to a remote agent needs no approval of its own if its text had one: as the parent's `task` call, as an answer,
/// or before a restart. That leaves the work of a run, a review, a claim or a fork.
pub(super) fn already_approved(state: &State, call: &Call, kind: &ToolKind) -> bool {
    let task = &state.tasks[&call.task];
    let was_delegated = || {
        let mut calls =
            task.parent.iter().flat_map(|parent| state.tasks[parent].calls()).rev().map(|id| &state.calls[&id]);
        task.fork.is_none() && calls.any(|call| call.child == Some(task.id) && &*call.tool == "task")
    };
    matches!(kind, ToolKind::Driver(_)) && (call.step > 1 || call.started.is_some() || was_delegated())
}
