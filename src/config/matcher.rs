//! Globs and policy rules, compiled for matching.

use std::borrow::Cow;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::protocol::{Action, Condition, Rule};

/// A list of globs over names.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(try_from = "Vec<String>")]
#[schemars(with = "Vec<String>")]
pub struct Globs {
    patterns: Vec<String>,
    /// `None` matches everything, and costs nothing to build.
    set: Option<GlobSet>,
}

impl Globs {
    pub fn any() -> Self {
        Self { patterns: vec!["*".into()], set: None }
    }

    pub fn one(pattern: &str) -> Result<Self, String> {
        vec![pattern.to_owned()].try_into()
    }

    pub fn patterns(&self) -> &[String] {
        &self.patterns
    }

    pub fn matches(&self, name: &str) -> bool {
        !self.patterns.is_empty() && self.set.as_ref().is_none_or(|set| set.is_match(name))
    }
}

impl TryFrom<Vec<String>> for Globs {
    type Error = String;

    fn try_from(patterns: Vec<String>) -> Result<Self, String> {
        Ok(Self { set: Some(compile(&patterns, false)?), patterns })
    }
}

impl std::fmt::Debug for Globs {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.patterns.fmt(f)
    }
}

impl PartialEq for Globs {
    fn eq(&self, other: &Self) -> bool {
        self.patterns == other.patterns
    }
}

fn compile(patterns: &[String], as_paths: bool) -> Result<GlobSet, String> {
    let mut set = GlobSetBuilder::new();
    for pattern in patterns {
        set.add(GlobBuilder::new(pattern).literal_separator(as_paths).build().map_err(|error| error.to_string())?);
    }
    set.build().map_err(|error| error.to_string())
}

/// A glob over paths from the workspace's root.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct PathGlob(Globs);

impl TryFrom<String> for PathGlob {
    type Error = String;

    fn try_from(pattern: String) -> Result<Self, String> {
        let patterns = vec![normalise(&pattern)];
        if leaves_root(&patterns[0]) {
            return Err(format!("`{pattern}` is outside the workspace"));
        }
        Ok(Self(Globs { set: Some(compile(&patterns, true)?), patterns }))
    }
}

impl PathGlob {
    pub fn matches(&self, path: &str) -> bool {
        self.0.matches(path)
    }

    /// Its start, up to the first name with a wildcard in it.
    pub fn folder(&self) -> std::path::PathBuf {
        self.0.patterns[0].split('/').take_while(|name| !name.contains(['*', '?', '[', '{'])).collect()
    }
}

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

fn leaves_root(path: &str) -> bool {
    path.starts_with(['/', '~']) || path.split('/').next() == Some("..")
}

/// Resolves `.`, `..` and doubled slashes without looking at any disk.
pub fn normalise(path: &str) -> String {
    let absolute = path.starts_with('/');
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." if parts.last().is_some_and(|last| *last != "..") => _ = parts.pop(),
            ".." if absolute => {}
            _ => parts.push(part),
        }
    }
    format!("{}{}", if absolute { "/" } else { "" }, parts.join("/"))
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
