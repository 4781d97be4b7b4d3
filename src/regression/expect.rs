//! What a case expects of a run, and the ways in which a run falls short of it.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use serde::Deserialize;
use serde_json::Value;

use super::rubric::Rubric;
use crate::{
    batch::ResultTests,
    config::{RuleInput, RuleMatcher, suggest},
    protocol::*,
    recording::{CallKey, is_tool_write},
    shell::{CommandLine, SHELL_TOOL},
    state::{Call, State, Task},
};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Expectations {
    state: EndState,
    writes: Writes,
    result: ResultTests,
    /// Each must match a call.
    calls: Vec<CallPattern>,
    /// None may match a call.
    never: Vec<CallPattern>,
    /// Each must match a later call than the one before it does.
    in_order: Vec<CallPattern>,
    /// Exactly these took part.
    agents: Option<BTreeSet<String>>,
    max_steps: Option<usize>,
    max_tokens: Option<u64>,
    max_cost: Option<f64>,
    /// A command that must succeed on the files that the run leaves.
    pub check: Option<String>,
    pub rubric: Option<Rubric>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum EndState {
    #[default]
    Completed,
    Failed,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Writes {
    #[default]
    Recorded,
    Any,
}

/// A policy rule without its action.
#[derive(Deserialize)]
#[serde(try_from = "CallPatternEntry")]
struct CallPattern(RuleMatcher);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CallPatternEntry {
    tool: String,
    agent: Option<String>,
    under: Option<String>,
    #[serde(default)]
    args: BTreeMap<String, Condition>,
}

impl TryFrom<CallPatternEntry> for CallPattern {
    type Error = String;

    /// It matches as a `deny` rule does, so that `never` is not passed by another spelling.
    fn try_from(CallPatternEntry { tool, agent, under, args }: CallPatternEntry) -> Result<Self, String> {
        RuleMatcher::new(Rule { tool, agent, under, args, action: Action::Deny }).map(Self)
    }
}

impl std::fmt::Display for CallPattern {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.0.rule.write_conditions(f)
    }
}

/// A run that has ended, with the text that its events refer to.
pub struct FinishedRun<'a> {
    pub state: &'a State,
    pub run: RunId,
    pub result: String,
    /// Oldest first, each with its arguments.
    pub calls: Vec<(&'a Call, Value)>,
    pub workspace: &'a Path,
    /// The tools that its agents were offered, and the bundled ones.
    pub tools: BTreeSet<String>,
    pub servers: Vec<String>,
}

impl FinishedRun<'_> {
    pub fn root(&self) -> &Task {
        &self.state.tasks[&self.state.runs[&self.run].root]
    }

    pub fn steps(&self) -> usize {
        self.state.tasks.values().map(|task| task.steps.len()).sum()
    }

    /// A server that took no part has not listed its tools, so any name under it may be right.
    fn may_name_a_tool(&self, CallPattern(matcher): &CallPattern) -> bool {
        let name = &matcher.rule.tool;
        let server = name.split_once("__").map(|(server, _)| server);
        name.contains(['*', '?', '[', '{'])
            || server.is_some_and(|server| server == "external" || self.servers.iter().any(|own| own == server))
            || self.tools.iter().any(|tool| matcher.applies_to_tool(tool))
    }

    fn matches(&self, CallPattern(matcher): &CallPattern, (call, arguments): &(&Call, Value)) -> bool {
        let lineage: Vec<&str> = self.state.ancestors(call.task).map(|task| &*task.agent).collect();
        if !matcher.matches(&RuleInput { tool: &call.tool, lineage: &lineage, arguments, workspace: self.workspace }) {
            return false;
        }
        *call.tool != *SHELL_TOOL
            || crate::gate::commands_of(&CommandLine::parse(arguments["command"].as_str().unwrap_or_default()))
                .any(|command| matcher.matches_command(command))
    }
}

impl Expectations {
    pub fn forbids_calls(&self) -> bool {
        !self.never.is_empty()
    }

    pub fn accept_any_writes(&mut self) {
        self.writes = Writes::Any;
    }

    /// A sentence for each expectation that the run does not meet.
    pub fn unmet(&self, run: &FinishedRun, recorded_writes: &[CallKey]) -> Vec<String> {
        let mut unmet = Vec::new();
        let root = run.root();
        let expected = match self.state {
            EndState::Completed => TaskState::Completed,
            EndState::Failed => TaskState::Failed,
        };
        if root.state() != expected {
            let error = root.end.as_ref().and_then(|end| end.error.as_ref()).map(|error| format!(": {error}"));
            unmet.push(format!("the run is {}, not {expected}{}", root.state(), error.unwrap_or_default()));
        }
        if self.writes == Writes::Recorded {
            compare_writes(run, recorded_writes, &mut unmet);
        }
        unmet.extend(self.result.unmet(&run.result));
        self.check_calls(run, &mut unmet);
        self.check_totals(run, &mut unmet);
        unmet
    }

    fn check_calls(&self, run: &FinishedRun, unmet: &mut Vec<String>) {
        let find = |pattern| run.calls.iter().find(|call| run.matches(pattern, call));
        for pattern in self.calls.iter().filter(|pattern| find(pattern).is_none()) {
            unmet.push(format!("no call matches `{pattern}`"));
        }
        for CallPattern(matcher) in self.never.iter().filter(|pattern| !run.may_name_a_tool(pattern)) {
            let (name, hint) = (&matcher.rule.tool, suggest(&matcher.rule.tool, &run.tools));
            unmet.push(format!("`never` names `{name}`, which is no tool of this run, so it could not fail; {hint}"));
        }
        for (call, arguments) in self.never.iter().filter_map(find) {
            unmet.push(format!("a call under `never` was made: {}", CallKey::new(&call.tool, arguments.clone())));
        }
        let mut later = run.calls.iter();
        if let Some(pattern) = self.in_order.iter().find(|pattern| !later.any(|call| run.matches(pattern, call))) {
            unmet.push(format!("no call matches `{pattern}` at its place under `in_order`"));
        }
    }

    fn check_totals(&self, run: &FinishedRun, unmet: &mut Vec<String>) {
        let agents: BTreeSet<String> = run.state.tasks.values().map(|task| task.agent.to_string()).collect();
        if self.agents.as_ref().is_some_and(|expected| *expected != agents) {
            unmet.push(format!("the agents that took part are {}", Vec::from_iter(agents).join(", ")));
        }
        let usage = run.state.runs[&run.run].usage;
        if let Some(limit) = self.max_steps.filter(|limit| run.steps() > *limit) {
            unmet.push(format!("it took {} steps, and `max_steps` is {limit}", run.steps()));
        }
        if let Some(limit) = self.max_tokens.filter(|limit| usage.tokens() > *limit) {
            unmet.push(format!("it took {} tokens, and `max_tokens` is {limit}", usage.tokens()));
        }
        if let Some(limit) = self.max_cost.filter(|limit| usage.cost > *limit) {
            unmet.push(format!("it cost {:.4}, and `max_cost` is {limit}", usage.cost));
        }
    }
}

fn compare_writes(run: &FinishedRun, recorded: &[CallKey], unmet: &mut Vec<String>) {
    let mut surplus: BTreeMap<CallKey, i64> = BTreeMap::new();
    for (call, arguments) in run.calls.iter().filter(|(call, _)| is_tool_write(call)) {
        *surplus.entry(CallKey::new(&call.tool, arguments.clone())).or_default() += 1;
    }
    for key in recorded {
        *surplus.entry(key.clone()).or_default() -= 1;
    }
    for (key, count) in surplus {
        if count < 0 {
            unmet.push(format!("a recorded write is missing: {key}"));
        } else if count > 0 {
            unmet.push(format!("it made a write that is not in the recording: {key}"));
        }
    }
}
