//! Which rule applies to a call.

use serde_json::Value;

use super::{Gate, bundled_tool};
use crate::{
    config::{RuleInput, RuleMatcher, ShellCommand},
    protocol::*,
    shell::{CommandLine, Hazard, SHELL_TOOL, SimpleCommand, extra_access},
    state::{Call, State, Task},
    workspace::RESTORE,
};

pub struct PolicyMatch {
    pub action: Action,
    pub reason: String,
}

impl PolicyMatch {
    pub(super) const ALLOW: Self = Self { action: Action::Allow, reason: String::new() };

    pub(super) fn ask(reason: &str) -> Self {
        Self { action: Action::Ask, reason: reason.into() }
    }
}

/// No rule decides the call.
#[derive(Default)]
pub struct NoRule {
    /// For a shell line, what kept the rules about commands from allowing it.
    pub detail: Option<String>,
}

/// A rule that matches the call, apart from any condition on a shell command.
struct Candidate<'a> {
    matcher: &'a RuleMatcher,
    source: Source,
}

enum Source {
    /// With the event that made it.
    Standing(RuleId, Seq),
    File(usize),
}

impl Gate {
    /// A matching `deny` wins. Then a tool whose write was dropped by a fork asks, unless a standing rule has been
    /// made since. Then the first match wins, the operator's standing rules before the cluster file's.
    pub(super) fn apply_policy(
        &mut self,
        state: &State,
        call: &Call,
        arguments: &Value,
    ) -> Result<PolicyMatch, NoRule> {
        self.compile_standing(state);
        let mut candidates = self.candidates(state, call, arguments);
        let extra = self.extra_access(call, arguments);
        // Whoever allowed a command did not allow it the network, or to run for hours.
        candidates.retain(|Candidate { matcher, .. }| {
            matcher.rule.action != Action::Allow || extra.iter().all(|(name, _)| matcher.rule.args.contains_key(*name))
        });
        let reads_commands =
            &*call.tool == SHELL_TOOL && candidates.iter().any(|rule| rule.matcher.has_command_condition());
        let line = reads_commands.then(|| CommandLine::parse(arguments["command"].as_str().unwrap_or_default()));

        for denial in candidates.iter().filter(|rule| rule.matcher.rule.action == Action::Deny) {
            if line.as_ref().is_none_or(|line| commands_of(line).any(|command| denial.matcher.matches_command(command)))
            {
                let mut ruling = denial.ruling();
                if denial.matcher.has_command_condition()
                    && line.as_ref().is_some_and(|line| line.hazard == Some(Hazard::TooComplex))
                {
                    ruling.reason += &format!(" (the line may hold that command: {})", Hazard::TooComplex);
                }
                return Ok(ruling);
            }
        }
        let dropped_it = |task: &&Task| task.fork.as_ref().is_some_and(|fork| fork.ask_again.contains(&call.tool));
        let fork = state.ancestors(call.task).find(dropped_it);
        if let Some(fork) = fork {
            candidates.retain(|rule| matches!(rule.source, Source::Standing(_, seq) if seq > fork.created_seq));
        }
        let ruling = match &line {
            Some(line) => rule_on_line(&candidates, line),
            None => candidates.first().map(Candidate::ruling).ok_or_else(NoRule::default),
        };
        match (ruling, fork) {
            (Err(_), Some(fork)) => Ok(PolicyMatch::ask(&format!(
                "an attempt before {} wrote with this tool, so this may be a repeat",
                fork.id
            ))),
            (ruling, _) => ruling,
        }
    }

    /// Whether a `deny` rule about paths matches the call.
    pub(super) fn denies_path(&self, state: &State, call: &Call, arguments: &Value) -> bool {
        let mut rules = self.candidates(state, call, arguments).into_iter().map(|candidate| &candidate.matcher.rule);
        rules.any(|rule| rule.action == Action::Deny && rule.args.contains_key("path"))
    }

    /// What a shell call asks for beyond the cluster's settings: each argument, and words for the operator.
    pub(super) fn extra_access(&self, call: &Call, arguments: &Value) -> Vec<(&'static str, String)> {
        let shell = &self.cluster.shell;
        if &*call.tool == SHELL_TOOL {
            extra_access(arguments, shell.network, shell.timeout_seconds.0)
        } else {
            Vec::new()
        }
    }

    /// In the order in which they decide.
    fn candidates(&self, state: &State, call: &Call, arguments: &Value) -> Vec<Candidate<'_>> {
        // Taking a write back is judged as its agent's call: a restore like the write itself, others by their own name.
        let original = call.undoes.map(|undone| &state.calls[&undone]);
        let task = original.unwrap_or(call).task;
        let tool = match original {
            Some(original) if bundled_tool(&call.tool) == Some(RESTORE) => &original.tool,
            _ => &call.tool,
        };
        let run = state.tasks[&task].run;
        // What a remote task sends is judged as its parent's delegation.
        let relays = |task: &&Task| task.driver.capabilities().is_external && task.parent.is_some();
        let lineage: Vec<&str> = state.ancestors(task).skip_while(relays).map(|task| &*task.agent).collect();

        let mut candidates = Vec::new();
        for (id, standing) in state.rules.iter().filter(|(_, standing)| standing.covers(run)) {
            if let Some(matcher) = &self.standing[id] {
                candidates.push(Candidate { matcher, source: Source::Standing(*id, standing.seq) });
            }
        }
        for (index, matcher) in self.cluster.policy.iter().enumerate() {
            candidates.push(Candidate { matcher, source: Source::File(index) });
        }
        candidates.retain(|Candidate { matcher, .. }| {
            let workspace = &self.cluster.workspace;
            let named = |tool| matcher.matches(&RuleInput { tool, lineage: &lineage, arguments, workspace });
            named(tool) || (matcher.rule.action == Action::Deny && *tool != call.tool && named(&call.tool))
        });
        candidates
    }

    /// The standing rules that could let a call of this tool through in this run.
    pub fn standing_allow_rules(&mut self, state: &State, run: RunId, tool: &str) -> Vec<RuleId> {
        self.compile_standing(state);
        let permits =
            state.rules.iter().filter(|(_, standing)| standing.covers(run) && standing.rule.action == Action::Allow);
        permits
            .map(|(id, _)| *id)
            .filter(|id| self.standing[id].as_ref().is_some_and(|matcher| matcher.applies_to_tool(tool)))
            .collect()
    }

    fn compile_standing(&mut self, state: &State) {
        self.standing.retain(|id, _| state.rules.contains_key(id));
        for (id, standing) in &state.rules {
            self.standing.entry(*id).or_insert_with(|| RuleMatcher::new(standing.rule.clone()).ok());
        }
    }
}

/// Each command of the line gets its own first matching rule, and the line is allowed only if all of them are.
fn rule_on_line(candidates: &[Candidate], line: &CommandLine) -> Result<PolicyMatch, NoRule> {
    let (mut allowed_by, mut unmatched) = (None, None);
    for command in commands_of(line) {
        match candidates.iter().find(|rule| rule.matcher.matches_command(command)) {
            Some(rule) if rule.matcher.rule.action != Action::Allow => return Ok(rule.ruling()),
            // A rule that allows `timeout *` has allowed whatever that starts.
            _ if command.is_wrapped => {}
            Some(rule) => allowed_by = allowed_by.or(Some(rule)),
            None => unmatched = unmatched.or(Some(command.command)),
        }
    }
    let detail = match (unmatched, line.hazard) {
        (None, _) => return allowed_by.map(Candidate::ruling).ok_or_else(NoRule::default),
        (Some(_), Some(hazard)) => format!("{hazard}, so no rule about commands allows it"),
        (Some(command), None) => format!("no rule allows `{}`", summary_line(&command.to_string(), 80)),
    };
    Err(NoRule { detail: Some(detail) })
}

/// A line in which no command was found counts as one empty command, so that rules about the whole line still see it.
pub fn commands_of(line: &CommandLine) -> impl Iterator<Item = ShellCommand<'_>> {
    static EMPTY: [SimpleCommand; 1] = [SimpleCommand { words: Vec::new() }];
    let direct = if line.commands.is_empty() { &EMPTY[..] } else { &line.commands };
    let direct = direct.iter().map(move |command| ShellCommand { line, command, is_wrapped: false });
    direct.chain(line.wrapped.iter().map(move |command| ShellCommand { line, command, is_wrapped: true }))
}

impl Candidate<'_> {
    fn ruling(&self) -> PolicyMatch {
        let rule = &self.matcher.rule;
        let reason = match self.source {
            Source::Standing(id, _) => format!("standing rule {id}: {rule}"),
            Source::File(index) => format!("policy rule {}: {rule}", index + 1),
        };
        PolicyMatch { action: rule.action, reason }
    }
}
