//! Runs the batches that a console orders, beside it, and keeps it told of their progress.

use std::{convert::Infallible, path::PathBuf};

use clap::Parser;
use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;

use super::{
    BatchError, BatchResult, ClusterLoader,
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
    let (orders, mut ordered) = mpsc::unbounded_channel();
    let (board, progress) = watch::channel(Vec::new());
    let serve = async move {
        let (mut running, mut stops) = (FuturesUnordered::new(), Vec::new());
        loop {
            tokio::select! {
                Some(order) = ordered.recv() => match order {
                    BatchCommand::Start(words) => {
                        let (index, stop, board) = (stops.len(), CancellationToken::new(), &board);
                        stops.push(stop.clone());
                        let load_cluster = load_cluster.clone();
                        board.send_modify(|all| all.push(BatchProgress { title: words.clone(), ..Default::default() }));
                        running.push(async move {
                            let show = |update| board.send_modify(|all| apply_update(&mut all[index], update));
                            let ending = run(client, load_cluster, &words, stop, show).await;
                            let ending = ending.unwrap_or_else(|failure| failure.to_string());
                            board.send_modify(|all| (all[index].summary, all[index].working) = (Some(ending), 0));
                        });
                    }
                    BatchCommand::Stop(index) => stops.get(index).into_iter().for_each(CancellationToken::cancel),
                },
                Some(()) = running.next() => {}
                else => return std::future::pending().await,
            }
        }
    };
    (client.with_batches(BatchHandle { commands: orders, progress }), serve)
}

async fn run(
    client: &Client,
    load_cluster: ClusterLoader,
    words: &str,
    stop: CancellationToken,
    show: impl FnMut(BatchUpdate),
) -> BatchResult<String> {
    let words = shlex::split(words).ok_or_else(|| BatchError::usage("A quote is not closed."))?;
    let ConsoleBatchArgs { batch, dir, agent, mut settings } =
        ConsoleBatchArgs::try_parse_from(words).map_err(BatchError::usage)?;
    if !batch.is_file() {
        return Err(BatchError::usage(format!("There is no file {}.", batch.display())));
    }
    settings.out = settings.out.or(dir);
    let (plan, input) = BatchPlan::new(load_cluster, &batch, settings, agent, OnAsk::Wait).await?;
    Ok(plan.report(&scheduler::run(client, &plan, input, stop, show).await?.summary))
}

fn apply_update(progress: &mut BatchProgress, update: BatchUpdate) {
    match update {
        BatchUpdate::Total(total) => progress.total = Some(total),
        BatchUpdate::Counts(counts, working) => (progress.counts, progress.working) = (counts, working),
        BatchUpdate::Error(text) => {
            progress.errors.drain(..(progress.errors.len() + 1).saturating_sub(MAX_ERRORS_KEPT));
            progress.errors.push(text);
        }
    }
}
