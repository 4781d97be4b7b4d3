//! Policy rules, compiled for matching.

use std::borrow::Cow;

use globset::GlobSet;
use regex::Regex;
use serde_json::Value;

use super::globs::{Globs, compile, leaves_root, normalise};
use crate::protocol::{Action, Condition, Rule};

/// A call, as far as a rule can see it.
pub struct Subject<'a> {
    pub tool: &'a str,
    /// The calling agent, then each agent above it.
    pub lineage: &'a [&'a str],
    pub arguments: &'a Value,
}

#[derive(Debug, Clone)]
pub struct Matcher {
    pub rule: Rule,
    tool: Globs,
    agent: Option<Globs>,
    under: Option<Globs>,
    args: Vec<(String, Test)>,
}

#[derive(Debug, Clone)]
enum Test {
    Path { glob: GlobSet, leaves_root: bool },
    Pattern(Regex),
    NoPattern(Regex),
    Equals(Value),
}

impl Matcher {
    pub fn new(rule: Rule) -> Result<Self, String> {
        let test = |condition: &Condition| match condition {
            Condition::Glob(glob) => {
                let glob = normalise(glob);
                Ok(Test::Path { leaves_root: leaves_root(&glob), glob: compile(&[glob], true)? })
            }
            Condition::Matches { matches } => Regex::new(matches).map(Test::Pattern).map_err(|error| error.to_string()),
            Condition::Lacks { lacks } => Regex::new(lacks).map(Test::NoPattern).map_err(|error| error.to_string()),
            Condition::Equals { equals } => Ok(Test::Equals(equals.clone())),
        };
        Ok(Self {
            tool: Globs::one(&rule.tool)?,
            agent: rule.agent.as_deref().map(Globs::one).transpose()?,
            under: rule.under.as_deref().map(Globs::one).transpose()?,
            args: rule
                .args
                .iter()
                .map(|(name, condition)| Ok((name.clone(), test(condition)?)))
                .collect::<Result<_, String>>()?,
            rule,
        })
    }

    pub fn names_tool(&self, tool: &str) -> bool {
        self.tool.matches(tool)
    }

    pub fn matches(&self, call: &Subject) -> bool {
        let permits = self.rule.action == Action::Allow;
        let holds = |(name, test): &(String, Test)| {
            let value = call
                .arguments
                .get(name)
                .or_else(|| name.split('.').try_fold(call.arguments, |value, key| value.get(key)));
            value.is_some_and(|value| test.holds(value, permits))
        };
        // A rule that restricts also knows a tool by its name alone, so leaving out the server is no way to disarm it.
        let bare = || call.tool.split_once("__").is_some_and(|(_, name)| !permits && self.tool.matches(name));
        (self.tool.matches(call.tool) || bare())
            && self.agent.as_ref().is_none_or(|agent| call.lineage.first().is_some_and(|name| agent.matches(name)))
            && self.under.as_ref().is_none_or(|under| call.lineage.iter().any(|name| under.matches(name)))
            && self.args.iter().all(holds)
    }
}

impl Test {
    /// Doubt counts against the call: a rule that `permits` needs every item of a list to pass, another just one.
    fn holds(&self, value: &Value, permits: bool) -> bool {
        match (self, value) {
            (Self::Equals(expected), _) if expected == value => true,
            (_, Value::Array(items)) if permits => {
                !items.is_empty() && items.iter().all(|item| self.holds(item, permits))
            }
            (_, Value::Array(items)) => items.iter().any(|item| self.holds(item, permits)),
            (Self::Equals(_), _) => false,
            (Self::Pattern(pattern), _) => pattern.is_match(&as_text(value)),
            (Self::NoPattern(pattern), _) => !pattern.is_match(&as_text(value)),
            (Self::Path { glob, leaves_root: may_leave }, _) => {
                let path = normalise(&as_text(value));
                glob.is_match(&path) && (!permits || *may_leave || !leaves_root(&path))
            }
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
        let matcher = Matcher::new(serde_json::from_value(rule).unwrap()).unwrap();
        matcher.matches(&Subject { tool: "fs__write", lineage, arguments: &arguments })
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
