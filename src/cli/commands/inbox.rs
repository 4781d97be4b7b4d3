//! `approve`, `deny` and `answer`.

use std::collections::BTreeSet;

use super::*;
use crate::{
    protocol::*,
    state::{InboxItem, RuleProposal, State},
};

#[derive(clap::Subcommand)]
pub enum ResolveCommand {
    /// Approve a call, run an interrupted one again, or retry a failed task
    Approve {
        #[command(flatten)]
        items: InboxItemArgs,
        /// Run it with these arguments, a JSON object, in place of its own
        #[arg(long, value_name = "JSON")]
        args: Option<String>,
    },
    /// Refuse a call, go on without an interrupted one, or let a failure go to the parent task
    Deny {
        #[command(flatten)]
        items: InboxItemArgs,
        /// What the model is told
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
    },
    /// Answer a question, or supply the result of an interrupted call or a failed task
    Answer {
        /// The inbox item's id, such as c4
        call: CallId,
        /// The answer or the result
        text: String,
        /// Carry on the run here, until it ends or needs you again
        #[arg(long)]
        resume: bool,
        /// Refuse if the item is no longer the one that this event raised (`raised` in `inbox --json`)
        #[arg(long, value_name = "SEQ")]
        raised: Option<Seq>,
    },
}

#[derive(clap::Args)]
pub struct InboxItemArgs {
    /// The ids of the inbox items, such as c4
    #[arg(required = true, value_name = "CALL")]
    calls: Vec<CallId>,
    /// Refuse if the item is no longer the one that this event raised (`raised` in `inbox --json`)
    #[arg(long, value_name = "SEQ")]
    raised: Option<Seq>,
    /// Also make a standing rule for calls like this one, such as `pytest *`, after showing it
    #[arg(long, value_enum, value_name = "SCOPE")]
    always: Option<RuleScopeArg>,
    /// Make that rule without asking
    #[arg(long, requires = "always")]
    yes: bool,
    /// Carry on the run here, until it ends or needs you again
    #[arg(long)]
    resume: bool,
}

#[derive(clap::ValueEnum, Clone, Copy, PartialEq)]
enum RuleScopeArg {
    /// Until the run ends
    Run,
    /// Until it is removed
    Saved,
}

impl ResolveCommand {
    pub async fn execute(self, global: &GlobalArgs) -> CliResult {
        let (items, decision) = match self {
            Self::Approve { items, args: None } => (items, InboxDecision::Approve { arguments: None }),
            Self::Approve { items, args: Some(args) } => {
                let arguments: serde_json::Map<_, _> = json::parse_exact(&args)
                    .map_err(|error| EngineError::invalid(format!("--args is not a JSON object: {error}")))?;
                if items.calls.len() > 1 {
                    return Err(EngineError::invalid("--args edits one call; name just one"));
                }
                (items, InboxDecision::Approve { arguments: Some(arguments.into()) })
            }
            Self::Deny { items, reason } => (items, InboxDecision::Deny { reason }),
            Self::Answer { call, text, resume, raised } => {
                let items = InboxItemArgs { calls: vec![call], raised, always: None, yes: false, resume };
                (items, InboxDecision::Answer { text })
            }
        };
        items.resolve(global, decision).await
    }
}

impl InboxItemArgs {
    async fn resolve(self, global: &GlobalArgs, decision: InboxDecision) -> CliResult {
        let (exit, waiting, is_stopped) = EngineSession::with(global, SessionMode::Control, async |session| {
            let items = session.client.inbox_items(self.calls.clone()).await?;
            let runs: BTreeSet<RunId> = items.values().flat_map(|item| item.runs.iter().copied()).collect();
            let rules = self.confirmed_rules(session, &runs, &decision).await?;
            let mut exit = CliExit::Done;
            let resolve = |item: &CallId| {
                let raised = self.raised.or(items.get(item).map(|item| item.raised)).unwrap_or_default();
                let decision = decision.clone();
                session.client.submit(Command::Resolve { item: *item, raised, decision, by_person: true })
            };
            // All are sent before any is awaited, so that they share their syncs.
            let answers: Vec<_> = self.calls.iter().map(resolve).collect();
            for answer in answers {
                match answer.await {
                    Ok(done) => output::println(&done.message)?,
                    Err(error) => exit = exit.max(report_error(error)),
                }
            }
            if exit == CliExit::Done {
                for rule in rules {
                    output::println(&session.client.submit(rule).await?.message)?;
                }
            }
            let mut waiting = session.client.overview().await?.open_runs;
            waiting.retain(|run| runs.contains(run));
            Ok((exit, waiting, session.owns_engine()))
        })
        .await?;
        if exit != CliExit::Done || waiting.is_empty() {
            return Ok(exit);
        }
        // The question comes after the session has closed, so that the state folder is not held while it waits.
        let can_ask = is_stopped && std::io::IsTerminal::is_terminal(&std::io::stderr());
        if self.resume || (can_ask && output::confirm("No engine is running. Carry on with the run now?")) {
            return run::carry_on(global, HeadlessWork::Roots(waiting), HeadlessOptions::default()).await;
        }
        if is_stopped {
            output::eprintln(&format!("No engine is running. Carry on with: {} resume", global.command_prefix()));
        }
        Ok(exit)
    }

    async fn confirmed_rules(
        &self,
        session: &EngineSession,
        runs: &BTreeSet<RunId>,
        decision: &InboxDecision,
    ) -> CliResult<Vec<Command>> {
        let Some(scope) = self.always else { return Ok(Vec::new()) };
        let action = if matches!(decision, InboxDecision::Deny { .. }) { Action::Deny } else { Action::Allow };
        let (state, mut rules) = (session.client.state(runs.clone()).await?, Vec::new());
        for item in self.calls.iter().filter_map(|id| state.inbox.get(id)) {
            for rule in rules_for(session, &state, item, action).await? {
                let shown = format!("Standing rule: {rule}");
                let command = Command::AddRule { rule, run: (scope == RuleScopeArg::Run).then_some(item.run) };
                if !rules.contains(&command) {
                    output::eprintln(&shown);
                    rules.push(command);
                }
            }
        }
        if rules.is_empty() || self.yes || output::confirm("Make it?") {
            Ok(rules)
        } else {
            Err(EngineError::refused("nothing was done; add --yes to make the rule"))
        }
    }
}

async fn rules_for(session: &EngineSession, state: &State, item: &InboxItem, action: Action) -> CliResult<Vec<Rule>> {
    if item.ask.kind != ItemKind::Approval || (item.ask.needs_person && action == Action::Allow) {
        return Err(EngineError::refused(format!("{} always needs a person, so it cannot become a rule", item.id)));
    }
    let call = &state.calls[&item.id];
    let arguments = session.client.json(&call.arguments).await?;
    let narrowest = RuleProposal::for_call(&call.tool, &arguments).remove(0);
    Ok(narrowest.rules(action, Some(&state.tasks[&item.task].agent)))
}
