//! The rules that go with a search of the workspace, which applies them to each file that it finds.

use super::{Gate, bundled_tool};
use crate::{
    state::{Call, State},
    workspace::SearchRules,
};

impl Gate {
    /// `None` unless the call is a search and some rule restricts paths.
    pub fn search_rules(&self, state: &State, call: &Call) -> Option<Box<SearchRules>> {
        if SearchRules::tools_for(bundled_tool(&call.tool)?).is_empty() {
            return None;
        }
        let run = state.tasks[&call.task].run;
        let standing = state.rules.values().filter(|standing| standing.covers(run)).map(|standing| &standing.rule);
        let rules = standing.chain(self.cluster.policy.iter().map(|matcher| &matcher.rule));
        if !rules.clone().any(SearchRules::restricts_paths) {
            return None;
        }
        let lineage = state.ancestors(call.task).map(|task| task.agent.to_string()).collect();
        Some(Box::new(SearchRules { rules: rules.cloned().collect(), lineage }))
    }
}
