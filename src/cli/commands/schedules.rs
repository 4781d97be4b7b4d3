//! `schedules`: lists them, pauses one, or runs one now.

use jiff::tz::TimeZone;
use serde_json::json;

use super::*;
use crate::{config::ProcessRole, engine::schedule_states, protocol::*, secrets::Secrets};

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct SchedulesArgs {
    #[command(subcommand)]
    change: Option<SchedulesCommand>,
    /// List them as JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum SchedulesCommand {
    /// Stop a schedule from firing
    Pause {
        /// The schedule's name
        name: String,
    },
    /// Let a paused schedule fire again, from its next time
    #[command(alias = "resume")]
    Continue {
        /// The schedule's name
        name: String,
    },
    /// Start a schedule's run now
    Run {
        /// The schedule's name
        name: String,
    },
}

impl SchedulesArgs {
    pub async fn execute(self, global: &GlobalArgs) -> CliResult<()> {
        let command = match self.change {
            Some(SchedulesCommand::Pause { name }) => Command::PauseSchedule { name, paused: true },
            Some(SchedulesCommand::Continue { name }) => Command::PauseSchedule { name, paused: false },
            Some(SchedulesCommand::Run { name }) => Command::RunSchedule { name },
            None => return list(global, self.json).await,
        };
        submit(global, command).await
    }
}

async fn list(global: &GlobalArgs, as_json: bool) -> CliResult<()> {
    let read = async |session: &EngineSession| {
        let client = &session.client;
        let (schedules, open_runs) = (client.state([].into()).await?.schedules, client.overview().await?.open_runs);
        let last_runs = schedules.values().filter_map(|schedule| schedule.last_run);
        let state = client.state_with_items(last_runs.filter(|run| open_runs.contains(run)).collect()).await?;
        Ok((state, !session.owns_engine()))
    };
    let (state, engine_is_running) = EngineSession::with(global, SessionMode::Read, read).await?;
    let (now, mut schedules) = (Time::now(), state.schedules.clone());
    // A running engine follows the definitions that it has loaded. Otherwise the file says what the next one will do.
    if !engine_is_running || (schedules.is_empty() && global.cluster_file().exists()) {
        let secrets = Secrets::default();
        schedules = schedule_states(&global.load_untrusted(ProcessRole::Engine, &secrets)?, &state, &secrets, now);
    }
    if as_json {
        let records = schedules.iter().map(|(name, schedule)| {
            json!({
                "name": name,
                "agent": schedule.agent,
                "timing": schedule.timing,
                "prompt": schedule.prompt,
                "paused": schedule.paused,
                "next": schedule.next.map(records::time),
                "last": schedule.last_firing.map(|firing| records::time(firing.at)),
                "last_skipped": schedule.last_firing.is_some_and(|firing| firing.skipped),
                "last_run": schedule.last_run,
                "last_outcome": state.schedule_outcome(schedule),
            })
        });
        return output::json(&records.collect::<Vec<_>>());
    }
    let local =
        |at: Time| at.timestamp().to_zoned_datetime(TimeZone::system()).strftime("%Y-%m-%d %H:%M:%S %Z").to_string();
    let rows = schedules.iter().map(|(name, schedule)| {
        let next = match schedule.next {
            Some(next) if next < now && !engine_is_running => format!("{} (missed)", local(next)),
            None if schedule.paused => "paused".into(),
            next => or_dash(next.map(local)),
        };
        let last = or_dash(schedule.last_firing.map(|firing| local(firing.at)));
        row![name, schedule.agent, schedule.timing, next, last, state.describe_last_firing(schedule)]
    });
    output::print_table(&["name", "agent", "timing", "next", "last", "outcome"], rows)?;
    if !engine_is_running && !schedules.is_empty() {
        output::eprintln(&format!(
            "No engine is running, so none will fire. Start one with: {} serve",
            global.command_prefix()
        ));
    }
    Ok(())
}
