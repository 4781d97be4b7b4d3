//! Policy rules and breakpoints, as the cluster file and the operator state them.

use std::{collections::BTreeMap, fmt};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Action;

/// Applies to a call when all of its conditions hold. Names are globs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    /// A glob over tool names, such as `git__*`. For `ask` and `deny`, it also matches a name without `server__`.
    pub tool: String,
    /// A glob that the calling agent must match.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    /// A glob that the calling agent, or any agent above it, must match.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub under: Option<String>,
    /// A condition for each named argument. `a.b` reaches into an object. An absent argument matches nothing.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub args: BTreeMap<String, Condition>,
    /// What to do with the call. A matching `deny` always wins. Otherwise the first matching rule decides.
    pub action: Action,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "a glob, `{ matches: REGEX }`, `{ lacks: REGEX }` or `{ equals: VALUE }`"
)]
pub enum Condition {
    /// A pattern with `*` as its wildcard, over a path, a URL, each command of a shell line, or other text.
    Glob(String),
    /// A regular expression found anywhere in the value.
    Matches {
        /// In the syntax of the `regex` crate.
        matches: String,
    },
    /// A regular expression found nowhere in the value.
    Lacks {
        /// In the syntax of the `regex` crate.
        lacks: String,
    },
    Equals {
        /// The exact value.
        equals: Value,
    },
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} ", self.action)?;
        self.write_conditions(f)
    }
}

impl Rule {
    /// Says which calls the rule is about, without its action.
    pub fn write_conditions(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.tool)?;
        if let Some(agent) = &self.agent {
            write!(f, " for {agent}")?;
        }
        if let Some(ancestor) = &self.under {
            write!(f, " under {ancestor}")?;
        }
        for (position, (name, condition)) in self.args.iter().enumerate() {
            let joint = if position == 0 { "where" } else { "and" };
            match condition {
                Condition::Glob(glob) => write!(f, " {joint} {name} is {glob}")?,
                Condition::Matches { matches } => write!(f, " {joint} {name} matches /{matches}/")?,
                Condition::Lacks { lacks } => write!(f, " {joint} {name} lacks /{lacks}/")?,
                Condition::Equals { equals } => write!(f, " {joint} {name} = {equals}")?,
            }
        }
        Ok(())
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
pub enum Breakpoint {
    /// A task of an agent matching this glob pauses before its first step.
    #[strum(to_string = "agent {0}")]
    Agent(String),
    /// A task pauses before a call to a tool matching this glob starts.
    #[strum(to_string = "tool {0}")]
    Tool(String),
    /// A task pauses when one of its calls fails, and a failed task is held in the inbox.
    #[strum(to_string = "failure")]
    Failure,
}
