//! Keeps a search from the files that policy keeps its agent from.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::approval;
use crate::{
    config::{RuleInput, RuleMatcher, WORKSPACE},
    protocol::{Action, Condition, Rule},
    workspace::files::root::WorkspaceRoot,
};

/// The rules that a search applies to each path that it finds. The gate judges only the path where it starts.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct SearchRules {
    /// In the order in which policy tries them.
    pub rules: Vec<Rule>,
    /// The calling agent, then each agent above it.
    pub lineage: Vec<String>,
}

impl SearchRules {
    /// The tools whose rules limit a call of `tool`, which has no server prefix. None, unless it can search or move.
    pub fn tools_for(tool: &str) -> Vec<String> {
        let tools: &[&str] = match tool {
            "grep" | "shell" | "move_file" => &[tool, "read_file"],
            "glob" | "list_dir" => &[tool],
            _ => &[],
        };
        tools.iter().map(|tool| format!("{WORKSPACE}__{tool}")).collect()
    }

    pub fn restricts_paths(rule: &Rule) -> bool {
        rule.action != Action::Allow && rule.args.contains_key("path")
    }
}

#[derive(Default)]
pub struct PathFilter {
    /// Each with whether it asked about this call, which has then been approved.
    matchers: Vec<(RuleMatcher, bool)>,
    lineage: Vec<String>,
    workspace: PathBuf,
    /// The calls that a path is judged as: the search itself, and for a tool that reaches a file's content a read too.
    calls: Vec<(String, Value)>,
}

impl PathFilter {
    /// Without rules, it hides nothing.
    pub fn new(root: &WorkspaceRoot, rules: Option<&SearchRules>, tool: &str, arguments: &Value) -> Self {
        let Some(rules) = rules else { return Self::default() };
        let tools = SearchRules::tools_for(tool);
        let Some(search) = tools.first() else { return Self::default() };
        let lineage: Vec<&str> = rules.lineage.iter().map(String::as_str).collect();
        let arguments = approval::inspect(root, tool, arguments).arguments;
        let call = RuleInput { tool: search, lineage: &lineage, arguments: &arguments, workspace: &root.path };
        let (mut matchers, mut first_action) = (Vec::new(), None);
        for rule in &rules.rules {
            // The gate also passes over a saved rule that no longer compiles.
            let Ok(matcher) = RuleMatcher::new(rule.clone()) else { continue };
            let asked = matcher.matches(&call) && *first_action.get_or_insert(rule.action) == Action::Ask;
            matchers.push((matcher, asked));
        }
        let calls = tools.into_iter().zip([arguments, json!({})]).collect();
        Self { matchers, lineage: rules.lineage.clone(), workspace: root.path.clone(), calls }
    }

    pub fn is_empty(&self) -> bool {
        self.matchers.is_empty()
    }

    /// `path` is relative to the root.
    pub fn hides(&mut self, path: &Path, is_folder: bool) -> bool {
        let lineage: Vec<&str> = self.lineage.iter().map(String::as_str).collect();
        // A folder cannot be read, so only the rules for the search apply to it.
        for (tool, arguments) in self.calls.iter_mut().take(if is_folder { 1 } else { 2 }) {
            arguments["path"] = path.to_string_lossy().into();
            let call = RuleInput { tool, lineage: &lineage, arguments, workspace: &self.workspace };
            let mut is_allowed = false;
            for (matcher, asked) in self.matchers.iter().filter(|(matcher, _)| matcher.matches(&call)) {
                let restricts = match matcher.rule.args.get("path") {
                    None => false,
                    // The files in a folder may have what its own path lacks.
                    Some(Condition::Lacks { .. }) => !is_folder,
                    Some(_) => true,
                };
                match matcher.rule.action {
                    Action::Allow => is_allowed = true,
                    Action::Deny if restricts => return true,
                    Action::Ask if restricts && !is_allowed && !asked => return true,
                    Action::Deny | Action::Ask => {}
                }
            }
        }
        false
    }
}
