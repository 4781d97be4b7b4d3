//! Decides whether a call is refused, asks, or runs.

use std::{collections::HashMap, sync::Arc};

use serde_json::Value;

use super::{PolicyMatch, ToolKind, ToolRegistry, Visibility, policy::NoRule, remote::already_approved};
use crate::{
    config::{Cluster, RuleInput, RuleMatcher, suggest},
    mcp::ToolDef,
    protocol::*,
    state::{Call, State},
    workspace::{CallInspection, RESTORE},
};

const WORKSPACE_PREFIX: &str = "workspace__";

pub struct Gate {
    pub(super) cluster: Arc<Cluster>,
    pub(super) standing: HashMap<RuleId, Option<RuleMatcher>>,
}

/// What is known of a call only where it would run.
pub struct Preflight {
    pub inspection: Option<CallInspection>,
    pub script_guard: Option<String>,
}

pub enum GateDecision {
    /// The call ends in this state, and the model is told why.
    Refuse(CallState, String),
    Ask {
        reason: String,
        needs_person: bool,
    },
    Run(ToolKind),
}

impl GateDecision {
    /// Unless the call is refused, a person must approve it, and is told `why` before any other reason.
    pub fn require_person(self, why: &str) -> Self {
        match self {
            Self::Refuse(..) => self,
            Self::Ask { reason, .. } => Self::Ask { reason: format!("{why}; {reason}"), needs_person: true },
            Self::Run(_) => Self::Ask { reason: why.into(), needs_person: true },
        }
    }
}

/// For a call that needs no tool of ours: an external agent's own, or one that applies a private copy's changes.
pub enum PermissionDecision {
    Refuse(String),
    Ask { reason: String, needs_person: bool },
    Run,
}

impl PermissionDecision {
    /// Unless the call is refused, a person must approve it, and is told `why` before any other reason.
    pub fn require_person(self, why: &str) -> Self {
        match self {
            Self::Refuse(..) => self,
            Self::Ask { reason, .. } => Self::Ask { reason: format!("{why}; {reason}"), needs_person: true },
            Self::Run => Self::Ask { reason: why.into(), needs_person: true },
        }
    }
}

pub fn restore_tool() -> String {
    format!("{WORKSPACE_PREFIX}{RESTORE}")
}

/// The bundled server's own name for one of its tools.
pub fn bundled_tool(tool: &str) -> Option<&str> {
    tool.strip_prefix(WORKSPACE_PREFIX)
}

impl Gate {
    pub fn new(cluster: Arc<Cluster>) -> Self {
        Self { cluster, standing: HashMap::new() }
    }

    /// Judged afresh each time that the call could start, so an approval never outlives a new `deny` rule.
    pub fn authorize(
        &mut self,
        state: &State,
        call: &Call,
        arguments: &Value,
        tools: &ToolRegistry,
        preflight: Preflight,
    ) -> GateDecision {
        let by_engine =
            call.undoes.is_some() || state.tasks[&call.task].step(call.step).is_some_and(|step| step.reviewed);
        let Some(tool) = tools.get(&call.tool).filter(|tool| tool.visibility != Visibility::Hidden || by_engine) else {
            let hint = suggest(&call.tool, tools.allowed().map(|spec| &spec.name));
            let refusal = format!("Not run: `{}` is not one of this agent's tools; {hint}", call.tool);
            return GateDecision::Refuse(CallState::Error, refusal);
        };
        if let Err(errors) = tool.validate(arguments) {
            let refusal =
                format!("Not run: invalid arguments for `{}`: {errors}. Correct them and call it again.", call.tool);
            return GateDecision::Refuse(CallState::Error, refusal);
        }
        let kind = match &tool.kind {
            ToolKind::Mcp(tool) => ToolKind::Mcp(tool_for_call(tool, preflight.inspection.as_ref())),
            other => other.clone(),
        };
        let judged = preflight.inspection.as_ref().map_or(arguments, |inspection| &inspection.arguments);
        if let Some(refusal) = self.outside_path_limits(&state.tasks[&call.task].agent, &call.tool, judged) {
            return GateDecision::Refuse(CallState::Error, refusal);
        }
        let extra: Vec<_> = self.extra_access(call, judged).into_iter().map(|(_, words)| words).collect();
        let with_extra = |reason: String| {
            if extra.is_empty() { reason } else { format!("it asks for {}; {reason}", extra.join(" and ")) }
        };
        let PolicyMatch { action, reason } = match self.apply_policy(state, call, judged) {
            Ok(ruling) => ruling,
            Err(_) if !extra.is_empty() => PolicyMatch::ask("no rule allows that"),
            Err(_) if self.reaches_remote(state, &tool.kind, arguments) => {
                PolicyMatch::ask("this goes to a remote agent, and no rule allows it")
            }
            Err(_) if self.stays_in_copy(state, call, &kind) => PolicyMatch::ALLOW,
            Err(NoRule { detail }) => match reason_to_ask(&kind) {
                Some(reason) => PolicyMatch::ask(detail.as_deref().unwrap_or(reason)),
                None => PolicyMatch::ALLOW,
            },
        };
        if action == Action::Deny {
            return GateDecision::Refuse(CallState::Denied, denial(&reason));
        }
        let by_person = call.approval.as_ref().map(|approval| approval.by_person);
        let protected = preflight.inspection.and_then(|inspection| inspection.protected);
        let unguarded =
            preflight.script_guard.filter(|_| matches!(tool.kind, ToolKind::Skill { runs_script: true, .. }));
        match protected.or(unguarded) {
            Some(reason) if by_person != Some(true) => {
                GateDecision::Ask { reason: with_extra(reason), needs_person: true }
            }
            _ if action == Action::Ask && by_person.is_none() && !already_approved(state, call, &kind) => {
                GateDecision::Ask { reason: with_extra(reason), needs_person: false }
            }
            _ => GateDecision::Run(kind),
        }
    }

    /// Why the call is refused, if the agent's file gives it this tool for other paths only.
    fn outside_path_limits(&self, agent: &str, tool: &str, arguments: &Value) -> Option<String> {
        let input = RuleInput { tool, lineage: &[], arguments, workspace: &self.cluster.workspace };
        let mut paths = Vec::new();
        for limit in self.cluster.path_limits.get(agent)?.iter().filter(|limit| limit.applies_to_tool(tool)) {
            if limit.matches(&input) {
                return None;
            }
            if let Some(Condition::Glob(glob)) = limit.rule.args.get("path") {
                paths.push(glob.as_str());
            }
        }
        (!paths.is_empty()).then(|| format!("Not run: this agent may use `{tool}` only on {}.", paths.join(", ")))
    }

    /// The rule that applies. A workspace call is judged by where its paths lead.
    pub fn matching_rule(
        &mut self,
        state: &State,
        call: &Call,
        arguments: &Value,
        inspection: Option<&CallInspection>,
    ) -> Option<PolicyMatch> {
        self.apply_policy(state, call, inspection.map_or(arguments, |inspection| &inspection.arguments)).ok()
    }
}

pub fn denial(reason: &str) -> String {
    format!("Denied by {reason}. It was not run.")
}

/// Why a call of this tool asks when no rule decides it. `None` if it runs.
fn reason_to_ask(kind: &ToolKind) -> Option<&'static str> {
    match kind {
        ToolKind::Mcp(tool) if !tool.read_only => Some("this tool can change things, and no rule allows it"),
        ToolKind::Mcp(tool) if tool.open_world => Some("this tool can send data out, and no rule allows it"),
        ToolKind::Skill { runs_script: true, .. } => Some("this tool runs a script, and no rule allows it"),
        ToolKind::Mcp(_) | ToolKind::Builtin(..) | ToolKind::Skill { .. } | ToolKind::Driver(_) => None,
    }
}

/// The tool as it counts for one call: the shell only reads if the sandbox sees to that.
pub fn tool_for_call(tool: &Arc<ToolDef>, inspection: Option<&CallInspection>) -> Arc<ToolDef> {
    if inspection.is_some_and(|inspection| inspection.read_only) {
        Arc::new(ToolDef { read_only: true, open_world: false, ..ToolDef::clone(tool) })
    } else {
        tool.clone()
    }
}
