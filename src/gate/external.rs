//! Judges a call that an external agent has asked permission for, and will run itself.

use serde_json::Value;

use super::{Gate, GateDecision, PolicyMatch, bundled_tool, denial, policy::NoRule};
use crate::{
    config::Agent,
    protocol::*,
    shell::SHELL_TOOL,
    state::{Call, State},
    workspace::CallInspection,
};

impl Gate {
    /// Such a call has the name of the workspace tool that does the same, so the rules for that tool apply.
    pub fn authorize_external(
        &mut self,
        state: &State,
        call: &Call,
        agent: &Agent,
        arguments: &Value,
        inspection: Option<CallInspection>,
    ) -> GateDecision {
        if agent.deny_tools.matches(&call.tool)
            || bundled_tool(&call.tool).is_some_and(|it| agent.deny_tools.matches(it))
        {
            return GateDecision::Refuse(CallState::Denied, denial("the agent's `deny_tools`"));
        }
        let judged = inspection.as_ref().map_or(arguments, |inspection| &inspection.arguments);
        let mut rule = match self.apply_policy(state, call, judged) {
            Ok(ruling) => ruling,
            Err(NoRule { detail: Some(detail) }) => {
                PolicyMatch::ask(&format!("{detail}, and this agent's commands have the network"))
            }
            Err(_) if &*call.tool == SHELL_TOOL => {
                PolicyMatch::ask("no rule allows it, and this agent's commands have the network")
            }
            Err(_) if inspection.is_some() => PolicyMatch::ALLOW,
            Err(_) => PolicyMatch::ask("no rule allows it, and it may reach beyond the private copy"),
        };
        let by_person = call.approval.as_ref().map(|approval| approval.by_person);
        if rule.action == Action::Ask && by_person.is_none() && has_unused_approval(state, call) {
            rule = PolicyMatch::ALLOW;
        }
        GateDecision::new(rule, inspection.and_then(|inspection| inspection.protected), by_person, ())
    }
}

/// Whether the same call was last approved for a process of the agent that had gone by then, and so never ran.
fn has_unused_approval(state: &State, call: &Call) -> bool {
    let calls = state.tasks[&call.task].calls().rev().map(|id| &state.calls[&id]);
    let mut same =
        calls.filter(|other| other.id < call.id && other.tool == call.tool && other.arguments == call.arguments);
    same.next().is_some_and(|earlier| {
        earlier.task == call.task
            && earlier.external == Some(ExternalCall::Gated)
            && earlier.state() == CallState::Canceled
            && earlier.decided_by.is_some()
    })
}
