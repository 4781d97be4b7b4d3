//! The rules that go with a call to the workspace, which applies them to each file that it finds or suggests.

use super::{Gate, ToolRegistry, bundled_tool};
use crate::{
    config::Cluster,
    protocol::{Action, Rule, TaskId},
    shell::SHELL_TOOL,
    state::{Call, State},
    workspace::{HintGrant, SearchRules},
};

impl Gate {
    /// `None` unless the call is a search and some rule restricts paths.
    pub fn search_rules(&self, state: &State, call: &Call) -> Option<Box<SearchRules>> {
        if SearchRules::tools_for(bundled_tool(&call.tool)?).is_empty() {
            return None;
        }
        search_rules_of(&self.cluster, state, call.task)
    }

    /// What the workspace may say about other files, when the call names one that is not there.
    /// `None` unless this is a call of a file tool, by an agent that can read files.
    pub fn hint_grant(&self, state: &State, call: &Call, tools: &ToolRegistry) -> Option<Box<HintGrant>> {
        if bundled_tool(&call.tool).is_none() || &*call.tool == SHELL_TOOL || !tools.allows("workspace__read_file") {
            return None;
        }
        let relevant = rules_in_effect(&self.cluster, state, call.task).filter(|rule| rule.tool != SHELL_TOOL);
        let restricts = relevant.clone().any(|rule| rule.action != Action::Allow);
        let rules = if restricts { with_lineage(relevant, state, call.task) } else { SearchRules::default() };
        Some(Box::new(HintGrant { may_list: tools.allows("workspace__list_dir"), rules }))
    }
}

/// `None` unless some rule restricts paths.
pub fn search_rules_of(cluster: &Cluster, state: &State, task: TaskId) -> Option<Box<SearchRules>> {
    let rules = rules_in_effect(cluster, state, task);
    rules.clone().any(SearchRules::restricts_paths).then(|| Box::new(with_lineage(rules, state, task)))
}

/// The standing rules that cover the task's run, then the cluster file's rules.
fn rules_in_effect<'a>(cluster: &'a Cluster, state: &'a State, task: TaskId) -> impl Iterator<Item = &'a Rule> + Clone {
    let run = state.tasks[&task].run;
    let standing = state.rules.values().filter(move |standing| standing.covers(run)).map(|standing| &standing.rule);
    standing.chain(cluster.policy.iter().map(|matcher| &matcher.rule))
}

fn with_lineage<'a>(rules: impl Iterator<Item = &'a Rule>, state: &State, task: TaskId) -> SearchRules {
    let lineage = state.ancestors(task).map(|task| task.agent.to_string()).collect();
    SearchRules { rules: rules.cloned().collect(), lineage }
}
