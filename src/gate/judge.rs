//! The deciding half: whether a call is refused, asks, or runs.

use std::{collections::HashMap, sync::Arc};

use serde_json::Value;

use super::{Kit, Reach, Route, Ruling, policy::NoRule};
use crate::{
    config::{Cluster, Matcher, suggest},
    protocol::*,
    state::{Call, State},
    toolbox::{Inspection, RESTORE},
};

const WORKSPACE_PREFIX: &str = "workspace__";

pub struct Gate {
    pub(super) cluster: Arc<Cluster>,
    pub(super) standing: HashMap<RuleId, Option<Matcher>>,
}

/// What is known of a call only where it would run.
pub struct Findings {
    pub inspection: Option<Inspection>,
    pub script_guard: Option<String>,
}

pub enum Verdict {
    /// The call ends in this state, and the model is told why.
    Refuse(CallState, String),
    Ask {
        reason: String,
        needs_person: bool,
    },
    Run(Route),
}

pub fn restore_tool() -> String {
    format!("{WORKSPACE_PREFIX}{RESTORE}")
}

/// The bundled server's own name for one of its tools.
pub fn bundled_tool(tool: &str) -> Option<&str> {
    tool.strip_prefix(WORKSPACE_PREFIX)
}

pub(super) fn is_restore(tool: &str) -> bool {
    bundled_tool(tool) == Some(RESTORE)
}

impl Gate {
    pub fn new(cluster: Arc<Cluster>) -> Self {
        Self { cluster, standing: HashMap::new() }
    }

    /// Judged afresh each time that the call could start, so an approval never outlives a new `deny` rule.
    pub fn judge(&mut self, state: &State, call: &Call, arguments: &Value, kit: &Kit, site: Findings) -> Verdict {
        let by_engine =
            call.undoes.is_some() || state.tasks[&call.task].step(call.step).is_some_and(|step| step.reviewed);
        let Some(tool) = kit.get(&call.tool).filter(|tool| tool.reach != Reach::Hidden || by_engine) else {
            let hint = suggest(&call.tool, kit.allowed().map(|spec| &spec.name));
            return Verdict::Refuse(
                CallState::Error,
                format!("Not run: `{}` is not one of this agent's tools; {hint}", call.tool),
            );
        };
        if let Err(faults) = tool.validate(arguments) {
            return Verdict::Refuse(
                CallState::Error,
                format!("Not run: invalid arguments for `{}`: {faults}", call.tool),
            );
        }
        let route = match &tool.route {
            Route::Mcp(tool) => Route::Mcp(super::tool_for_call(tool, site.inspection.as_ref())),
            other => other.clone(),
        };
        let judged = site.inspection.as_ref().map_or(arguments, |inspection| &inspection.arguments);
        let Ruling { action, reason } = match self.ruling(state, call, judged) {
            Ok(ruling) => ruling,
            Err(_) if self.reaches_remote(state, &tool.route, arguments) => {
                Ruling { action: Action::Ask, reason: "no rule allows it, and it goes to a remote agent".into() }
            }
            Err(NoRule { detail }) => {
                let default = by_default(&route);
                Ruling { reason: detail.unwrap_or(default.reason), ..default }
            }
        };
        if action == Action::Deny {
            return Verdict::Refuse(CallState::Denied, denial(&reason));
        }
        let by_person = call.approval.as_ref().map(|approval| approval.by_person);
        let protected = site.inspection.and_then(|inspection| inspection.protected);
        let unguarded = site.script_guard.filter(|_| matches!(tool.route, Route::Skill { runs_script: true, .. }));
        match protected.or(unguarded) {
            Some(reason) if by_person != Some(true) => Verdict::Ask { reason, needs_person: true },
            _ if action == Action::Ask && by_person.is_none() && !super::remote::is_cleared(state, call) => {
                Verdict::Ask { reason, needs_person: false }
            }
            _ => Verdict::Run(route),
        }
    }

    /// The rule that applies. A workspace call is judged by where its paths lead.
    pub fn rule_on(
        &mut self,
        state: &State,
        call: &Call,
        arguments: &Value,
        seen: Option<&Inspection>,
    ) -> Option<Ruling> {
        self.ruling(state, call, seen.map_or(arguments, |inspection| &inspection.arguments)).ok()
    }
}

pub fn denial(reason: &str) -> String {
    format!("Denied by {reason}. It was not run.")
}

fn by_default(route: &Route) -> Ruling {
    let (action, reason) = match route {
        Route::Mcp(tool) if !tool.read_only => (Action::Ask, "no rule allows it, and it may write"),
        Route::Mcp(tool) if tool.open_world => (Action::Ask, "no rule allows it, and it can carry data out"),
        Route::Skill { runs_script: true, .. } => (Action::Ask, "no rule allows it, and it runs a script"),
        Route::Mcp(_) | Route::Builtin(..) | Route::Skill { .. } => (Action::Allow, ""),
    };
    Ruling { action, reason: reason.into() }
}
