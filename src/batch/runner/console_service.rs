//! Runs the batches that are started from a console, and reports their progress to it.

use std::{convert::Infallible, path::PathBuf};

use clap::Parser;
use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;

use super::{
    ClusterLoader,
    plan::{BatchOptions, BatchPlan},
    scheduler::{self, BatchUpdate},
};
use crate::{
    client::{Client, OnAsk},
    protocol::*,
};

const MAX_ERRORS_KEPT: usize = 50;

#[derive(Parser)]
#[command(no_binary_name = true, override_usage = ":batch FILE DIR [OPTIONS]")]
struct ConsoleBatchArgs {
    #[arg(value_name = "FILE")]
    batch: PathBuf,
    #[arg(required_unless_present = "out", conflicts_with = "out")]
    dir: Option<PathBuf>,
    /// The agent for the lines that name none
    #[arg(long)]
    agent: Option<String>,
    #[command(flatten)]
    settings: BatchOptions,
}

/// A client for the console, and the work that must be polled for as long as the console is open.
pub fn console_service(client: &Client, load_cluster: ClusterLoader) -> (Client, impl Future<Output = Infallible>) {
    let (commands, mut requested) = mpsc::unbounded_channel();
    let (updates, progress) = watch::channel(Vec::new());
    let serve = async move {
        let (mut running, mut stops) = (FuturesUnordered::new(), Vec::<CancellationToken>::new());
        loop {
            tokio::select! {
                Some(command) = requested.recv() => match command {
                    BatchCommand::Start(words) => {
                        let (index, stop, updates) = (stops.len(), CancellationToken::new(), &updates);
                        stops.push(stop.clone());
                        let load_cluster = load_cluster.clone();
                        updates.send_modify(|all| all.push(BatchProgress { title: words.clone(), ..Default::default() }));
                        running.push(async move {
                            let show = |update| updates.send_modify(|all| apply_update(&mut all[index], update));
                            let summary = run(client, load_cluster, &words, stop, show).await;
                            let summary = summary.unwrap_or_else(|error| error.to_string());
                            updates.send_modify(|all| {
                                all[index].summary = Some(summary);
                                all[index].working = 0;
                            });
                        });
                    }
                    BatchCommand::Stop(index) if index < stops.len() => stops[index].cancel(),
                    BatchCommand::Stop(_) => {}
                },
                Some(()) = running.next() => {}
                else => return std::future::pending().await,
            }
        }
    };
    (client.with_batches(BatchHandle { commands, progress }), serve)
}

async fn run(
    client: &Client,
    load_cluster: ClusterLoader,
    words: &str,
    stop: CancellationToken,
    show: impl FnMut(BatchUpdate),
) -> EngineResult<String> {
    let words = shlex::split(words).ok_or_else(|| EngineError::invalid("A quote is not closed."))?;
    let ConsoleBatchArgs { batch, dir, agent, mut settings } =
        ConsoleBatchArgs::try_parse_from(words).map_err(EngineError::invalid)?;
    if !batch.is_file() {
        return Err(EngineError::invalid(format!("There is no file {}.", batch.display())));
    }
    settings.out = settings.out.or(dir);
    let (plan, input) = BatchPlan::new(load_cluster, &batch, settings, agent, OnAsk::Wait).await?;
    Ok(plan.report(&scheduler::run(client, &plan, input, stop, show).await?.summary))
}

fn apply_update(progress: &mut BatchProgress, update: BatchUpdate) {
    match update {
        BatchUpdate::Total(total) => progress.total = Some(total),
        BatchUpdate::Counts(counts, working) => {
            progress.counts = counts;
            progress.working = working;
        }
        BatchUpdate::Error(text) => {
            progress.errors.drain(..(progress.errors.len() + 1).saturating_sub(MAX_ERRORS_KEPT));
            progress.errors.push(text);
        }
    }
}
