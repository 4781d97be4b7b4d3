//! Policy rules, compiled for matching.

mod command;
mod value_glob;

use std::{borrow::Cow, path::Path};

use command::CommandTest;
pub use command::ShellCommand;
use regex::Regex;
use serde_json::Value;
use value_glob::ValueGlob;
pub use value_glob::is_path_name;

use super::globs::Globs;
use crate::{
    protocol::{Action, Condition, Rule},
    shell::{CommandPattern, SHELL_TOOL},
};

/// A call, as far as a rule can see it.
pub struct RuleInput<'a> {
    pub tool: &'a str,
    /// The calling agent, then each agent above it.
    pub lineage: &'a [&'a str],
    pub arguments: &'a Value,
    /// Where the bundled server's paths start.
    pub workspace: &'a Path,
}

#[derive(Debug, Clone)]
pub struct RuleMatcher {
    pub rule: Rule,
    tool: Globs,
    agent: Option<Globs>,
    under: Option<Globs>,
    args: Vec<(String, ArgumentTest)>,
    /// The condition on `command`, as it applies to the bundled shell.
    command: Option<CommandTest>,
}

/// A compiled [`Condition`]. `G` is the kind of pattern that a plain text stands for.
#[derive(Debug, Clone)]
enum CompiledCondition<G> {
    Glob(G),
    Matches(Regex),
    Lacks(Regex),
    Equals(Value),
}

type ArgumentTest = CompiledCondition<Box<ValueGlob>>;

impl RuleMatcher {
    pub fn new(rule: Rule) -> Result<Self, String> {
        let mut matcher = Self {
            tool: Globs::one(&rule.tool)?,
            agent: rule.agent.as_deref().map(Globs::one).transpose()?,
            under: rule.under.as_deref().map(Globs::one).transpose()?,
            args: Vec::new(),
            command: None,
            rule,
        };
        for (name, condition) in &matcher.rule.args {
            if name == "command" && matcher.applies_to_tool(SHELL_TOOL) {
                matcher.command = Some(CommandTest::new(condition, CommandPattern::new)?);
                // A command pattern need not be a valid glob, as `find * {} ;` shows.
                if matcher.rule.tool == SHELL_TOOL {
                    continue;
                }
            }
            matcher.args.push((name.clone(), ArgumentTest::new(condition, |glob| ValueGlob::new(glob).map(Box::new))?));
        }
        Ok(matcher)
    }

    /// A `deny` or `ask` rule also matches a tool's name without its server, so leaving the server out is safe.
    pub fn applies_to_tool(&self, tool: &str) -> bool {
        let bare_name = tool.split_once("__").map(|(_, name)| name);
        self.tool.matches(tool) || (!self.is_allow_rule() && bare_name.is_some_and(|name| self.tool.matches(name)))
    }

    /// For the bundled shell this leaves out the condition on `command`, which [`Self::matches_command`] tests.
    pub fn matches(&self, call: &RuleInput) -> bool {
        let holds = |(name, test): &(String, ArgumentTest)| {
            if call.tool == SHELL_TOOL && name == "command" {
                return true;
            }
            let nested = || name.split('.').try_fold(call.arguments, |value, key| value.get(key));
            let is_path = is_path_name(name) || call.tool == "workspace__move_file";
            let Some(value) = call.arguments.get(name).or_else(nested) else { return false };
            let is_restricted_path = is_path && !self.is_allow_rule() && call.tool.starts_with("workspace__");
            test.holds(value, self.is_allow_rule(), is_path)
                || (is_restricted_path && test.covers_absolute_path(value, call.workspace))
        };
        self.applies_to_tool(call.tool)
            && self.agent.as_ref().is_none_or(|agent| call.lineage.first().is_some_and(|name| agent.matches(name)))
            && self.under.as_ref().is_none_or(|under| call.lineage.iter().any(|name| under.matches(name)))
            && self.args.iter().all(holds)
    }

    pub fn has_command_condition(&self) -> bool {
        self.command.is_some()
    }

    /// Whether one command of a shell line meets the condition on `command`, if the rule has one.
    pub fn matches_command(&self, command: ShellCommand) -> bool {
        match &self.command {
            None => true,
            Some(test) if self.is_allow_rule() => test.allows(command),
            Some(test) => test.restricts(command),
        }
    }

    fn is_allow_rule(&self) -> bool {
        self.rule.action == Action::Allow
    }
}

impl<G> CompiledCondition<G> {
    fn new(condition: &Condition, compile_glob: impl Fn(&str) -> Result<G, String>) -> Result<Self, String> {
        let regex = |pattern| Regex::new(pattern).map_err(|error| error.to_string());
        Ok(match condition {
            Condition::Glob(glob) => Self::Glob(compile_glob(glob)?),
            Condition::Matches { matches } => Self::Matches(regex(matches)?),
            Condition::Lacks { lacks } => Self::Lacks(regex(lacks)?),
            Condition::Equals { equals } => Self::Equals(equals.clone()),
        })
    }
}

impl ArgumentTest {
    /// A pattern that starts with a slash may mean the root of the machine or of the workspace.
    fn covers_absolute_path(&self, value: &Value, workspace: &Path) -> bool {
        match (self, value) {
            (_, Value::Array(items)) => items.iter().any(|item| self.covers_absolute_path(item, workspace)),
            (Self::Glob(glob), Value::String(path)) if glob.is_absolute() => [Path::new("/"), workspace]
                .iter()
                .any(|root| glob.matches_loosely(&root.join(path).to_string_lossy(), true)),
            _ => false,
        }
    }

    /// An `allow` rule needs every item of a list to match. For any other rule, one item is enough.
    fn holds(&self, value: &Value, permits: bool, is_path: bool) -> bool {
        let item_holds = |item| self.holds(item, permits, is_path);
        match (self, value) {
            (Self::Equals(expected), _) if expected == value => true,
            (_, Value::Array(items)) if permits => !items.is_empty() && items.iter().all(item_holds),
            (_, Value::Array(items)) => items.iter().any(item_holds),
            (Self::Equals(Value::Number(expected)), Value::Number(number)) => {
                (expected.is_f64() || number.is_f64()) && expected.as_f64() == number.as_f64()
            }
            (Self::Equals(_), _) => false,
            (Self::Matches(pattern), _) => pattern.is_match(&as_text(value)),
            (Self::Lacks(pattern), _) => !pattern.is_match(&as_text(value)),
            (Self::Glob(glob), _) if permits => glob.matches_strictly(&as_text(value), is_path),
            (Self::Glob(glob), _) => glob.matches_loosely(&as_text(value), is_path),
        }
    }
}

fn as_text(value: &Value) -> Cow<'_, str> {
    value.as_str().map_or_else(|| value.to_string().into(), Cow::Borrowed)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn applies(rule: Value, lineage: &[&str], arguments: Value) -> bool {
        let matcher = RuleMatcher::new(serde_json::from_value(rule).unwrap()).unwrap();
        matcher.matches(&RuleInput { tool: "fs__write", lineage, arguments: &arguments, workspace: Path::new("/w") })
    }

    #[test]
    fn a_denied_folder_covers_its_files_however_the_rule_spells_it() {
        let denies = |glob: &str, path: &str| {
            let rule = json!({"tool": "*", "args": {"path": glob}, "action": "deny"});
            let (arguments, workspace) = (&json!({ "path": path }), Path::new("/home/app"));
            let call = RuleInput { tool: "workspace__delete_file", lineage: &["a"], arguments, workspace };
            RuleMatcher::new(serde_json::from_value(rule).unwrap()).unwrap().matches(&call)
        };
        for glob in ["prod", "prod/", "./prod/**", "/prod/**", "/home/app/prod/**", "/home/app/prod", "**/prod"] {
            assert!(denies(glob, "prod/db/a"), "{glob}");
            assert!(!denies(glob, "products/a"), "{glob}");
        }
        assert!(!denies("/etc/**", "src/a") && !denies("*", "src/a"));
    }

    #[test]
    fn a_path_is_judged_by_where_it_leads() {
        let allowed = |glob: &str, path: &str| {
            applies(json!({"tool": "*", "args": {"path": glob}, "action": "allow"}), &["a"], json!({"path": path}))
        };
        assert!(allowed("docs/**", "./docs//a/../b.md"));
        assert!(!allowed("docs/**", "docs/../src/main.rs"));
        assert!(!allowed("*.md", "docs/a.md"));
        assert!(!allowed("**/*.md", "../a.md"));
        assert!(!allowed("**/*.md", "/etc/a.md"));
        assert!(allowed("/srv/**", "/../srv/a.md"));
    }

    #[test]
    fn one_item_of_a_list_is_enough_to_deny_but_not_to_allow() {
        let rule = |action: &str| json!({"tool": "fs__*", "args": {"paths": "docs/*"}, "action": action});
        let arguments = json!({"paths": ["docs/a", "src/b"]});
        assert!(applies(rule("deny"), &["a"], arguments.clone()));
        assert!(!applies(rule("allow"), &["a"], arguments));
    }

    #[test]
    fn lacks_denies_whatever_is_not_listed() {
        let rule = json!({"tool": "*", "args": {"path": {"lacks": "^docs/"}}, "action": "deny"});
        let denied = [json!("docs/a"), json!("src/docs/a"), json!(["docs/a", "b"])]
            .map(|path| applies(rule.clone(), &["a"], json!({ "path": path })));
        assert_eq!(denied, [false, true, true]);
    }

    #[test]
    fn under_looks_at_every_ancestor_and_agent_only_at_the_caller() {
        assert!(applies(json!({"tool": "*", "under": "lead", "action": "deny"}), &["coder", "lead"], json!({})));
        assert!(!applies(json!({"tool": "*", "agent": "lead", "action": "deny"}), &["coder", "lead"], json!({})));
    }
}
