//! `run --batch`, with its progress bar and summary.

use std::{path::Path, time::Duration};

use indicatif::{ProgressBar, ProgressStyle};
use itertools::Itertools;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::*;
use crate::{
    batch::runner::{self, BatchOptions, BatchOutcome, BatchPlan, BatchUpdate, ClusterLoader, LineRun},
    protocol::*,
};

/// How often progress is printed where no bar can be drawn.
const PRINT_INTERVAL: Duration = Duration::from_secs(5);
/// The next steps are printed for at most this many parked lines.
const MAX_PARKED_SHOWN: usize = 10;

pub async fn execute(
    global: &GlobalArgs,
    file: &Path,
    settings: BatchOptions,
    agent: Option<String>,
    options: HeadlessOptions,
) -> CliResult {
    let (plan, input) = BatchPlan::new(cluster_loader(global), file, settings, agent, options.on_ask).await?;
    let (mut input, bar, mut last_printed) = (Some(input), progress_bar(), Instant::now());
    let work = async |session: &EngineSession| {
        let input = input.take().map_or_else(|| plan.reopen(), Ok)?;
        let show = |update| show_progress(update, &bar, &mut last_printed);
        let outcome = runner::run(&session.client, &plan, input, CancellationToken::new(), show).await?;
        bar.finish_and_clear();
        Ok((print_outcome(global, &plan, &outcome, options.json)?, ()))
    };
    // Signals are caught only now, because making the plan may block on a pipe and has nothing to save.
    let on_signal = "\nStopping. Nothing is canceled; run the batch again, without --fresh, to carry on.";
    let (exit, ()) = headless::with_engine(global, on_signal, || plan.file.is_file(), work).await?;
    Ok(exit)
}

pub fn cluster_loader(global: &GlobalArgs) -> ClusterLoader {
    let global = global.clone();
    std::sync::Arc::new(move |secrets| Ok((global.load_cluster(secrets)?, global.state_path()?)))
}

fn print_outcome(global: &GlobalArgs, plan: &BatchPlan, outcome: &BatchOutcome, json: bool) -> CliResult {
    let BatchOutcome { summary, parked } = outcome;
    if json {
        output::json(summary)?
    } else {
        output::println(&plan.report(summary))?
    }
    let counts = summary.counts;
    if counts.left > 0 && parked.len() < runner::MAX_PARKED {
        output::eprintln(
            "The batch's budget is spent. Raise it, and run the batch again to do the lines that are left.",
        );
    }
    if counts.parked == 0 {
        return Ok(if counts.completed == summary.lines { CliExit::Done } else { CliExit::Failed });
    }
    let flightdeck = global.command_prefix();
    let next_steps = |line: &LineRun| progress::next_steps(&line.state, &[line.run], &flightdeck, false);
    let steps: String = parked.iter().take(MAX_PARKED_SHOWN).filter_map(next_steps).unique().collect();
    output::eprintln(&format!(
        "{steps}\n\n{} line(s) are parked; everything is saved, and `{flightdeck} inbox` lists what they wait for.\n\
         Then run the batch again, without --fresh.",
        counts.parked
    ));
    Ok(CliExit::Parked)
}

/// It is drawn only on a terminal.
pub fn progress_bar() -> ProgressBar {
    let style = ProgressStyle::with_template("{bar:30} {pos}/{len}  {elapsed}, {eta} to go  {wide_msg}");
    ProgressBar::no_length().with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
}

fn show_progress(update: BatchUpdate, bar: &ProgressBar, last_printed: &mut Instant) {
    match update {
        BatchUpdate::Total(total) => bar.set_length(total),
        BatchUpdate::Error(text) => bar.suspend(|| output::eprintln(&escape_control_line(&text))),
        BatchUpdate::Counts(counts, working) if !bar.is_hidden() => {
            bar.set_position(counts.sum());
            bar.set_message(format!("{counts}, {working} working"));
        }
        BatchUpdate::Counts(counts, working) if last_printed.elapsed() >= PRINT_INTERVAL => {
            *last_printed = Instant::now();
            let total = bar.length().map(|total| format!(" of {total}")).unwrap_or_default();
            output::eprintln(&format!("{}{total} lines: {counts}, {working} working", counts.sum()));
        }
        BatchUpdate::Counts(..) => {}
    }
}
