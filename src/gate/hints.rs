//! What the workspace may tell a caller about other files, when its call names one that is not there.

use super::{Gate, ToolRegistry, bundled_tool};
use crate::{
    protocol::Action,
    shell::SHELL_TOOL,
    state::{Call, State},
    workspace::{HintGrant, SearchRules},
};

impl Gate {
    /// `None` unless this is a call of a file tool, by an agent that can read files.
    pub fn hint_grant(&self, state: &State, call: &Call, tools: &ToolRegistry) -> Option<Box<HintGrant>> {
        if bundled_tool(&call.tool).is_none() || &*call.tool == SHELL_TOOL || !tools.allows("workspace__read_file") {
            return None;
        }
        let run = state.tasks[&call.task].run;
        let standing = state.rules.values().filter(|standing| standing.covers(run)).map(|standing| &standing.rule);
        let all = standing.chain(self.cluster.policy.iter().map(|matcher| &matcher.rule));
        let relevant = all.filter(|rule| rule.tool != SHELL_TOOL);
        let mut rules = SearchRules::default();
        if relevant.clone().any(|rule| rule.action != Action::Allow) {
            rules.rules = relevant.cloned().collect();
            rules.lineage = state.ancestors(call.task).map(|task| task.agent.to_string()).collect();
        }
        Some(Box::new(HintGrant { may_list: tools.allows("workspace__list_dir"), rules }))
    }
}
