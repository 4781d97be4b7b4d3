//! The rules that go with a search of the workspace, which applies them to each file that it finds.

use super::{Gate, bundled_tool};
use crate::{
    config::Cluster,
    protocol::TaskId,
    state::{Call, State},
    workspace::SearchRules,
};

impl Gate {
    /// `None` unless the call is a search and some rule restricts paths.
    pub fn search_rules(&self, state: &State, call: &Call) -> Option<Box<SearchRules>> {
        if SearchRules::tools_for(bundled_tool(&call.tool)?).is_empty() {
            return None;
        }
        search_rules_of(&self.cluster, state, call.task)
    }
}

/// `None` unless some rule restricts paths.
pub fn search_rules_of(cluster: &Cluster, state: &State, task: TaskId) -> Option<Box<SearchRules>> {
    let run = state.tasks[&task].run;
    let standing = state.rules.values().filter(|standing| standing.covers(run)).map(|standing| &standing.rule);
    let rules = standing.chain(cluster.policy.iter().map(|matcher| &matcher.rule));
    if !rules.clone().any(SearchRules::restricts_paths) {
        return None;
    }
    let lineage = state.ancestors(task).map(|task| task.agent.to_string()).collect();
    Some(Box::new(SearchRules { rules: rules.cloned().collect(), lineage }))
}
