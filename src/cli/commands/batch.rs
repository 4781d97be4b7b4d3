//! `run --batch`, with its progress bar and summary.

use std::{collections::BTreeSet, path::Path, time::Duration};

use indicatif::{ProgressBar, ProgressStyle};

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::*;
use crate::{
    batch::runner::{self, BatchOptions, BatchOutcome, BatchPlan, BatchUpdate, ClusterLoader},
    protocol::*,
};

/// How often progress is printed where no bar can be drawn.
const PRINT_INTERVAL: Duration = Duration::from_secs(5);
/// For how many parked lines the commands that go on are printed.
const MAX_PARKED_SHOWN: usize = 10;

pub async fn execute(
    place: &GlobalArgs,
    file: &Path,
    settings: BatchOptions,
    agent: Option<String>,
    options: HeadlessOptions,
) -> CliResult {
    let (plan, input) = BatchPlan::new(cluster_loader(place), file, settings, agent, options.on_ask).await?;
    // Not before: the plan may wait on a pipe, and has nothing to save.
    let mut signals = ShutdownSignals::catch()?;
    let (mut input, mut bar) = (Some(input), BatchProgressBar::new());
    loop {
        let outcome = EngineSession::with(place, SessionMode::Run, async |session| {
            let work = async {
                let input = input.take().map_or_else(|| plan.reopen(), Ok)?;
                let ending =
                    runner::run(&session.client, &plan, input, CancellationToken::new(), |update| bar.show(update));
                let ending = ending.await?;
                bar.0.finish_and_clear();
                let exit = print_outcome(place, &plan, &ending, options.json)?;
                if session.owns_engine() {
                    // Other commands may have started runs in this engine.
                    session.client.wait_idle(None).await?;
                }
                Ok(exit)
            };
            tokio::select! {
                outcome = work => outcome,
                exit = signals.next() => {
                    output::eprintln("\nStopping. Nothing is canceled; run the batch again, without --fresh, to carry on.");
                    Ok(exit)
                }
            }
        });
        match outcome.await {
            // The engine was another command's. This one takes over.
            Err(CliError(EngineError::Stopped)) if plan.file.is_file() => {}
            outcome => return outcome,
        }
    }
}

pub fn cluster_loader(place: &GlobalArgs) -> ClusterLoader {
    let place = place.clone();
    std::sync::Arc::new(move |secrets| Ok((place.load_cluster(secrets)?, place.state_path()?)))
}

fn print_outcome(
    place: &GlobalArgs,
    plan: &BatchPlan,
    BatchOutcome { summary: figures, parked }: &BatchOutcome,
    json: bool,
) -> CliResult {
    if json {
        output::json(figures)?
    } else {
        output::println(&plan.report(figures))?
    }
    let counts = figures.counts;
    if counts.left > 0 && parked.len() < runner::MAX_PARKED {
        output::eprintln(
            "The batch's budget is spent. Raise it, and run the batch again to do the lines that are left.",
        );
    }
    if counts.parked == 0 {
        return Ok(if counts.completed == figures.lines { CliExit::Done } else { CliExit::Failed });
    }
    let ways = parked
        .iter()
        .take(MAX_PARKED_SHOWN)
        .filter_map(|line| progress::next_steps(&line.state, &[line.run], &place.command_prefix(), false));
    let mut said = BTreeSet::new();
    let ways: String = ways.filter(|way| said.insert(way.clone())).collect();
    output::eprintln(&format!(
        "{ways}\n\n{} line(s) are parked; everything is saved, and `{} inbox` lists what they wait for.\n\
         Then run the batch again, without --fresh.",
        counts.parked,
        place.command_prefix()
    ));
    Ok(CliExit::Parked)
}

/// With when progress was last printed.
struct BatchProgressBar(ProgressBar, Instant);

impl BatchProgressBar {
    fn new() -> Self {
        let style = ProgressStyle::with_template("{bar:30} {pos}/{len}  {elapsed}, {eta} to go  {wide_msg}");
        Self(
            ProgressBar::no_length().with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar())),
            Instant::now(),
        )
    }

    fn show(&mut self, update: BatchUpdate) {
        match update {
            BatchUpdate::Total(total) => self.0.set_length(total),
            BatchUpdate::Error(text) => self.0.suspend(|| output::eprintln(&escape_control_line(&text))),
            BatchUpdate::Counts(counts, working) if !self.0.is_hidden() => {
                self.0.set_position(counts.sum());
                self.0.set_message(format!("{counts}, {working} working"));
            }
            BatchUpdate::Counts(counts, working) if self.1.elapsed() >= PRINT_INTERVAL => {
                self.1 = Instant::now();
                let total = self.0.length().map(|total| format!(" of {total}")).unwrap_or_default();
                output::eprintln(&format!("{}{total} lines: {counts}, {working} working", counts.sum()));
            }
            BatchUpdate::Counts(..) => {}
        }
    }
}
