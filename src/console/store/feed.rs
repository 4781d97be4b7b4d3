//! Follows the journal for the console, and loads and forgets runs in step with it.

use std::{sync::Arc, time::Duration};

use tokio::sync::mpsc;

use crate::{
    client::{Client, Follower},
    protocol::*,
};

/// The engine is asked for events at most this often, unless the console has a backlog.
const POLL_INTERVAL: Duration = Duration::from_millis(16);
const BACKLOG_THRESHOLD: usize = 500;
/// A finished run with more events is loaded only when the operator asks, because it costs too much time and memory.
const MAX_AUTOLOAD_EVENTS: u64 = 40_000;
/// A run with more events is loaded in pages after the first frame.
const MAX_SNAPSHOT_EVENTS: u64 = 4_000;

/// What the feed sends to the console. Updates must be applied in order.
pub enum FeedUpdate {
    /// The first update: the cluster, its open runs and its newest run.
    Snapshot(Overview, Vec<Arc<Event>>),
    Events(EventBatch),
    /// Sent before the snapshot if the newest run has too many events to be in it. The number is the count of events.
    TooLarge(RunSummary, u64),
    /// A page of the events of a run that was requested. The number is the run's total count of events.
    Page(RunId, u64, Vec<Arc<Event>>),
    /// There are no more pages.
    Loaded(Result<(), EngineError>),
    /// The feed no longer follows the run. If the run reopens, its history is sent again first.
    Forgotten(RunId),
}

pub enum FeedRequest {
    Load(RunId),
    Forget(RunId),
}

/// Ends when the engine or the console does.
pub async fn feed(
    client: Client,
    mut requests: mpsc::UnboundedReceiver<FeedRequest>,
    updates: mpsc::Sender<FeedUpdate>,
) -> Result<(), EngineError> {
    let (mut follower, overview, mut events) = Follower::start(client.clone()).await?;
    let mut paged = None;
    if let Some(run) = overview.newest_run.filter(|run| !follower.has(*run)) {
        let length = client.event_count(run).await.unwrap_or(0);
        if length > MAX_AUTOLOAD_EVENTS
            && let Some(head) = client.runs(Some(TaskId(run.0 + 1)), 1).await?.pop()
        {
            let _ = updates.send(FeedUpdate::TooLarge(head, length)).await;
        } else if length > MAX_SNAPSHOT_EVENTS {
            paged = Some(run);
        } else {
            events.extend(follower.load(run).await?);
        }
    }
    let mut update = FeedUpdate::Snapshot(overview, events);
    loop {
        let caught_up = matches!(&update, FeedUpdate::Events(batch) if batch.events.len() < BACKLOG_THRESHOLD);
        if updates.send(update).await.is_err() {
            return Ok(());
        }
        if caught_up {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        if let Some(run) = paged.take() {
            update = FeedUpdate::Loaded(load(&client, &mut follower, run, &updates).await);
            continue;
        }
        update = tokio::select! {
            biased;
            Some(request) = requests.recv() => match request {
                FeedRequest::Load(run) => FeedUpdate::Loaded(load(&client, &mut follower, run, &updates).await),
                FeedRequest::Forget(run) => {
                    follower.forget(run);
                    FeedUpdate::Forgotten(run)
                }
            },
            batch = follower.next() => FeedUpdate::Events(batch?),
        };
    }
}

/// Loads a run one page at a time, so that keys are handled meanwhile and its events are never all in memory.
async fn load(
    client: &Client,
    follower: &mut Follower,
    run: RunId,
    updates: &mpsc::Sender<FeedUpdate>,
) -> Result<(), EngineError> {
    if follower.has(run) {
        return Ok(());
    }
    let (length, mut after) = (client.event_count(run).await.unwrap_or(0), 0);
    loop {
        let page = client.page(EventScope::Run(run), after, follower.seq()).await?;
        let Some(last) = page.last() else { break };
        after = last.seq;
        updates.send(FeedUpdate::Page(run, length, page)).await.map_err(|_| EngineError::Stopped)?;
    }
    follower.adopt(run);
    Ok(())
}
