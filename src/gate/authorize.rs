//! Decides whether a call is refused, asks, or runs.

use std::{collections::HashMap, sync::Arc};

use serde_json::Value;

use super::{BuiltinTool, PolicyMatch, ToolKind, ToolRegistry, Visibility, policy::NoRule};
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

/// `T` is what runs. It is `()` for a call that needs no tool of ours, such as an external agent's own.
pub enum GateDecision<T = ()> {
    /// The call ends in this state, and the model is told why.
    Refuse(CallState, String),
    Ask {
        reason: String,
        needs_person: bool,
    },
    Run(T),
}

impl<T> GateDecision<T> {
    /// `protected` is why only a person may approve the call. `by_person` is `None` if it has no approval yet.
    pub(super) fn new(rule: PolicyMatch, protected: Option<String>, by_person: Option<bool>, run: T) -> Self {
        match (rule.action, protected) {
            (Action::Deny, _) => Self::Refuse(CallState::Denied, denial(&rule.reason)),
            (_, Some(reason)) if by_person != Some(true) => Self::Ask { reason, needs_person: true },
            (Action::Ask, _) if by_person.is_none() => Self::Ask { reason: rule.reason, needs_person: false },
            _ => Self::Run(run),
        }
    }

    /// Unless the call is refused, a person must approve it, and is told `why` before any other reason.
    pub fn require_person(self, why: &str) -> Self {
        match self {
            Self::Refuse(..) => self,
            Self::Ask { reason, .. } => Self::Ask { reason: format!("{why}; {reason}"), needs_person: true },
            Self::Run(_) => Self::Ask { reason: why.into(), needs_person: true },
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
    ) -> GateDecision<ToolKind> {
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
        let mut rule = match self.apply_policy(state, call, judged) {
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
        if rule.action == Action::Ask && already_approved(state, call, &kind) {
            rule = PolicyMatch::ALLOW;
        }
        let by_person = call.approval.as_ref().map(|approval| approval.by_person);
        let protected = preflight.inspection.and_then(|inspection| inspection.protected);
        let unguarded =
            preflight.script_guard.filter(|_| matches!(tool.kind, ToolKind::Skill { runs_script: true, .. }));
        let mut decision = GateDecision::new(rule, protected.or(unguarded), by_person, kind);
        if let GateDecision::Ask { reason, .. } = &mut decision
            && !extra.is_empty()
        {
            *reason = format!("it asks for {}; {reason}", extra.join(" and "));
        }
        decision
    }

    /// Whether the call carries text out to an agent outside this process.
    fn reaches_remote(&self, state: &State, kind: &ToolKind, arguments: &Value) -> bool {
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

/// A send to a remote agent needs no approval of its own if its text had one: as the parent's `task` call, as an answer,
/// or before a restart. That leaves the work of a run, a review, a claim or a fork.
fn already_approved(state: &State, call: &Call, kind: &ToolKind) -> bool {
    let task = &state.tasks[&call.task];
    let was_delegated = || {
        let mut calls =
            task.parent.iter().flat_map(|parent| state.tasks[parent].calls()).rev().map(|id| &state.calls[&id]);
        task.fork.is_none() && calls.any(|call| call.child == Some(task.id) && &*call.tool == "task")
    };
    matches!(kind, ToolKind::Driver(_)) && (call.step > 1 || call.started.is_some() || was_delegated())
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
