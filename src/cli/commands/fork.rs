//! `fork`, `reassign` and `undo`.

use super::*;
use crate::protocol::*;

#[derive(clap::Args)]
pub struct ForkArgs {
    /// The task's id, such as t3
    task: TaskId,
    /// Give the fork to this agent
    #[arg(long)]
    agent: Option<String>,
    #[command(flatten)]
    changes: ForkOptions,
}

#[derive(clap::Args)]
pub struct ReassignArgs {
    /// The task's id, such as t3
    task: TaskId,
    /// Without one, lists the agents with their load and the tools that the task would gain or lose
    agent: Option<String>,
    #[command(flatten)]
    changes: ForkOptions,
}

#[derive(clap::Args)]
struct ForkOptions {
    /// Keep only steps 1 to N [default: everything but a final answer]
    #[arg(long, value_name = "N")]
    at: Option<u32>,
    /// A message that the fork sees first
    #[arg(long, value_name = "TEXT")]
    note: Option<String>,
    /// Use this entry of `models` in place of the agent's own
    #[arg(long)]
    model: Option<String>,
    /// Tell the fork that a kept call had this result
    #[arg(long, value_name = "CALL=TEXT", value_parser = parse_correction)]
    result: Vec<(CallId, String)>,
    /// Go ahead although dropped steps wrote
    #[arg(long)]
    yes: bool,
    /// Undo those writes before the fork starts
    #[arg(long)]
    undo: bool,
    /// Print the fork as JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct UndoArgs {
    /// The task's id, such as t3
    task: TaskId,
    /// Only list the writes, and whether each can be undone
    #[arg(long)]
    dry_run: bool,
}

fn parse_correction(text: &str) -> Result<(CallId, String), String> {
    let (call, result) = text.split_once('=').ok_or("expected CALL=TEXT, such as c7=42")?;
    Ok((call.parse()?, result.into()))
}

impl ForkArgs {
    pub async fn execute(self, global: &GlobalArgs) -> CliResult<()> {
        let ForkOptions { at, note, model, result, yes, undo, json } = self.changes;
        let spec =
            ForkSpec { task: self.task, at, agent: self.agent, model, note, results: result.into_iter().collect() };
        EngineSession::with(global, SessionMode::Control, async |session| {
            let writes = session.client.fork_plan(spec.clone()).await?.writes;
            if !writes.is_empty() {
                let table = writes_table(&writes);
                output::eprintln(&format!("The steps that this fork drops made these writes:\n{table}"));
                let question = if undo { "Undo them, and fork?" } else { "Leave them as they are, and fork?" };
                if !yes && !output::confirm(question) {
                    let more = if undo { "" } else { ", and --undo to take those writes back first" };
                    return Err(EngineError::refused(format!("nothing was done; add --yes to fork{more}")));
                }
            }
            let command = Command::Fork { spec, confirmed: writes.iter().map(|write| write.call).collect(), undo };
            if !json {
                return session.submit(command).await;
            }
            let fork = session.client.submit(command).await?.task.unwrap_or_default();
            let state = session.state(fork).await?;
            output::json(&records::TaskRecord::load(&session.client, &state, &state.tasks[&fork]).await?)
        })
        .await
    }
}

impl ReassignArgs {
    pub async fn execute(self, global: &GlobalArgs) -> CliResult<()> {
        let Self { task, agent, changes } = self;
        if agent.is_some() {
            return ForkArgs { task, agent, changes }.execute(global).await;
        }
        let ForkOptions { at, note, model, result, undo, .. } = &changes;
        if at.is_some() || note.is_some() || model.is_some() || !result.is_empty() || *undo {
            return Err(EngineError::invalid("name the agent to give it to"));
        }
        let ask = async |session: &EngineSession| session.client.candidates(task).await;
        let candidates = EngineSession::with(global, SessionMode::Control, ask).await?;
        let row = |one: &ReassignCandidate| {
            let load = format!("{}/{}, {} queued", one.working, one.capacity, one.queued);
            row![one.agent.name, one.agent.driver, load, one.gained.join(", "), one.lost.join(", ")]
        };
        if changes.json {
            return output::json(&candidates);
        }
        output::print_table(&["agent", "driver", "load", "gains", "loses"], candidates.iter().map(row))
    }
}

impl UndoArgs {
    pub async fn execute(self, global: &GlobalArgs) -> CliResult<()> {
        EngineSession::with(global, SessionMode::Control, async |session| {
            let writes = session.client.undo_plan(self.task).await?;
            if self.dry_run || !writes.is_empty() {
                output::println(&writes_table(&writes))?;
            }
            if self.dry_run { Ok(()) } else { session.submit(Command::Undo { task: self.task }).await }
        })
        .await
    }
}

fn writes_table(writes: &[WriteSummary]) -> String {
    let row = |write: &WriteSummary| {
        let undo = write.blocker.as_ref().map_or("can be undone".into(), |why| format!("cannot be undone: {why}"));
        row![write.call, write.task, write.tool, write.summary, undo]
    };
    output::table(&["call", "task", "tool", "arguments", "undo"], writes.iter().map(row))
}
