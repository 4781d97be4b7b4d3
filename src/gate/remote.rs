//! Which calls carry text out to a remote agent.

use serde_json::Value;

use super::{BuiltinTool, Gate, ToolKind};
use crate::{
    protocol::*,
    state::{Call, State},
};

impl Gate {
    pub(super) fn reaches_remote(&self, state: &State, route: &ToolKind, arguments: &Value) -> bool {
        match route {
            ToolKind::Builtin(BuiltinTool::Task, _) => (arguments["agent"].as_str())
                .and_then(|name| self.cluster.agents.get(name))
                .is_some_and(|agent| agent.a2a.is_some()),
            ToolKind::Builtin(BuiltinTool::Subtask, _) if arguments["action"] == "message" => (arguments["id"]
                .as_str())
            .and_then(|id| state.tasks.get(&state.latest_fork(id.parse().ok()?)))
            .is_some_and(|task| task.driver == DriverKind::Remote),
            _ => false,
        }
    }
}

/// A remote task's send needs no approval of its own if its text had one: as the parent's `task` call, as an answer,
/// or before a restart. That leaves the work of a run, a review, a claim or a fork.
pub(super) fn already_approved(state: &State, call: &Call) -> bool {
    let task = &state.tasks[&call.task];
    let delegated = || {
        let mut calls =
            task.parent.iter().flat_map(|parent| state.tasks[parent].calls()).rev().map(|id| &state.calls[&id]);
        task.fork.is_none() && calls.any(|call| call.child == Some(task.id) && &*call.tool == "task")
    };
    task.driver == DriverKind::Remote
        && &*call.tool == "task"
        && (call.step > 1 || call.started.is_some() || delegated())
}
