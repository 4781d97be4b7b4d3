//! How the gate judges work in a private copy, and the call that takes its changes back.

use serde_json::{Value, json};

use super::{Gate, GateDecision, PolicyMatch, ToolKind, bundled_tool};
use crate::{
    protocol::*,
    sandbox::{can_confine, can_guard_paths},
    shell::SHELL_TOOL,
    state::{Call, State},
};

impl Gate {
    /// Whether the call can affect nothing but a private copy, so that it needs no rule.
    pub(super) fn stays_in_copy(&self, state: &State, call: &Call, tool: &ToolKind) -> bool {
        matches!(tool, ToolKind::Mcp(tool) if !tool.open_world)
            && bundled_tool(&call.tool).is_some()
            && state.copy_for(call).is_some()
            && (&*call.tool != SHELL_TOOL || self.can_confine_command(state, call))
    }

    /// Not every sandbox can keep a command from a file that a rule hides.
    fn can_confine_command(&self, state: &State, call: &Call) -> bool {
        can_confine() && (can_guard_paths() || self.search_rules(state, call).is_none())
    }

    /// A command or an external agent can change a file that the rules keep from the file tools.
    fn denied_write(&self, state: &State, call: &Call, paths: &[String]) -> Option<String> {
        let writes =
            ["workspace__write_file", "workspace__edit_file"].map(|tool| Call { tool: tool.into(), ..call.clone() });
        let is_denied = |path: Value| writes.iter().all(|write| self.denies_path(state, write, &json!({"path": path})));
        if !is_denied(json!(paths)) {
            return None;
        }
        let path = paths.iter().find(|path| is_denied(json!(path)))?;
        Some(format!("a rule denies writing {}", escape_control_line(path)))
    }

    /// Rules see the changed files as the argument `path`.
    pub fn authorize_changes(&mut self, state: &State, call: &Call, changes: &ProposedChanges) -> GateDecision {
        let rule = match self.apply_policy(state, call, &json!({"path": changes.paths})) {
            Ok(rule) if rule.action == Action::Deny => rule,
            _ if state.copy_for(call).is_some() => PolicyMatch::ALLOW,
            Ok(rule) => rule,
            Err(_) if call.undoes.is_none() => PolicyMatch::ask("it changes the real workspace"),
            Err(_) => PolicyMatch::ALLOW,
        };
        // A call that has started was cut short by a crash. It finishes what was permitted, and cannot apply twice.
        let by_person = call.approval.as_ref().map(|approval| approval.by_person).or(call.writes.then_some(true));
        let protected = changes.protected.clone().or_else(|| self.denied_write(state, call, &changes.paths));
        GateDecision::new(rule, protected, by_person, ())
    }
}
