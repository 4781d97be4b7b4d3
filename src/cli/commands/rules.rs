//! `rules` and `break`: what the operator has set for calls and tasks still to come.

use serde_json::json;

use super::*;
use crate::protocol::*;

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct RulesArgs {
    #[command(subcommand)]
    change: Option<RulesCommand>,
    /// List them as JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum RulesCommand {
    /// Add a rule. It also settles the waiting approvals that it matches
    Add {
        /// allow, ask or deny
        #[arg(value_parser = parse_action)]
        action: Action,
        /// A glob over tool names
        tool: String,
        /// Only for calls by this agent (a glob)
        #[arg(long)]
        agent: Option<String>,
        /// Only for calls by this agent or any below it (a glob)
        #[arg(long, value_name = "AGENT")]
        under: Option<String>,
        /// Only where this argument matches, such as 'path=docs/**' or 'command=pytest *'
        #[arg(long, value_name = "NAME=GLOB", value_parser = parse_condition)]
        arg: Vec<(String, Condition)>,
        /// Only for the run that this task is in [default: saved for every run]
        #[arg(long, value_name = "TASK")]
        run: Option<TaskId>,
    },
    /// Remove a rule
    Remove {
        /// The rule's id, as `rules` lists it
        id: RuleId,
    },
}

fn parse_action(word: &str) -> Result<Action, serde_json::Error> {
    serde_json::from_value(word.to_lowercase().into())
}

fn parse_condition(text: &str) -> Result<(String, Condition), &'static str> {
    text.split_once('=')
        .map(|(name, glob)| (name.into(), Condition::Glob(glob.into())))
        .ok_or("expected NAME=GLOB, such as 'path=docs/**'")
}

impl RulesArgs {
    pub async fn execute(self, global: &GlobalArgs) -> CliResult<()> {
        match self.change {
            Some(RulesCommand::Add { action, tool, agent, under, arg, run }) => {
                let rule = Rule { tool, agent, under, args: arg.into_iter().collect(), action };
                return submit(global, Command::AddRule { rule, run }).await;
            }
            Some(RulesCommand::Remove { id }) => return submit(global, Command::RemoveRule { id }).await,
            None => {}
        }
        let read = async |session: &EngineSession| {
            let mut runs = session.client.open_runs().await?;
            runs.retain(|_, run| run.has_rules);
            session.client.state(runs.into_keys().collect()).await
        };
        let rules = EngineSession::with(global, SessionMode::Read, read).await?.rules;
        if self.json {
            let records =
                rules.iter().map(|(id, one)| json!({"id": id, "run": one.run, "actor": one.actor, "rule": one.rule}));
            return output::json(&records.collect::<Vec<_>>());
        }
        let scope = |run: Option<RunId>| run.map_or_else(|| "saved".into(), |run| format!("run {run}"));
        let rows = rules.iter().map(|(id, one)| row![id, scope(one.run), or_dash(one.actor.as_ref()), one.rule]);
        output::print_table(&["id", "scope", "made by", "rule"], rows)
    }
}

#[derive(clap::Args)]
pub struct BreakArgs {
    #[command(subcommand)]
    on: Option<BreakCommand>,
}

#[derive(clap::Subcommand)]
enum BreakCommand {
    /// Pause each task of an agent before its first step
    Agent {
        /// A glob over agent names
        glob: String,
        #[command(flatten)]
        clear: ClearFlag,
    },
    /// Pause a task before it calls a tool
    Tool {
        /// A glob over tool names
        glob: String,
        #[command(flatten)]
        clear: ClearFlag,
    },
    /// Pause a task when one of its calls fails, and hold a failed task in the inbox
    Failure(ClearFlag),
}

#[derive(clap::Args)]
struct ClearFlag {
    /// Take the breakpoint away
    #[arg(long)]
    clear: bool,
}

impl BreakArgs {
    pub async fn execute(self, global: &GlobalArgs) -> CliResult<()> {
        let (breakpoint, ClearFlag { clear }) = match self.on {
            Some(BreakCommand::Agent { glob, clear }) => (Breakpoint::Agent(glob), clear),
            Some(BreakCommand::Tool { glob, clear }) => (Breakpoint::Tool(glob), clear),
            Some(BreakCommand::Failure(clear)) => (Breakpoint::Failure, clear),
            None => {
                let read = async |session: &EngineSession| session.client.state([].into()).await;
                let set = EngineSession::with(global, SessionMode::Read, read).await?.breakpoints;
                return output::print_table(&["breakpoint on"], set.iter().map(|breakpoint| row![breakpoint]));
            }
        };
        submit(global, if clear { Command::ClearBreakpoint(breakpoint) } else { Command::SetBreakpoint(breakpoint) })
            .await
    }
}
