//! Follows the journal for the console, and loads and forgets runs in step with it.

use std::{sync::Arc, time::Duration};

use tokio::sync::mpsc;

use crate::{protocol::*, state::Follower};

/// A busy engine is asked for news no more often than this, unless the console is behind.
const BREATH: Duration = Duration::from_millis(16);
const BEHIND: usize = 500;
/// A finished run with more events takes too much time and memory to be read just because it is the newest.
const LONGEST_UNASKED: u64 = 40_000;
/// One with more follows the first frame, in pages.
const LONGEST_AT_ONCE: u64 = 4_000;

/// What the console is told, in the order in which it must be applied.
pub enum Update {
    /// The first update: the cluster, its open runs and its newest run.
    Snapshot(Overview, Vec<Arc<Event>>),
    News(News),
    /// Before the snapshot: the newest run is left out of it, since it has so many events.
    Unread(RunHead, u64),
    /// Some of the past of a run that was asked for, which has so many events in all.
    Page(RunId, u64, Vec<Arc<Event>>),
    /// There are no more pages.
    Loaded(Result<(), Refusal>),
    /// The run's past will be sent again before any more of its events.
    Forgotten(RunId),
}

pub enum Order {
    Load(RunId),
    Forget(RunId),
}

/// Ends when the engine or the console does.
pub async fn feed(
    client: Client,
    mut orders: mpsc::UnboundedReceiver<Order>,
    updates: mpsc::Sender<Update>,
) -> Result<(), Refusal> {
    let (mut follower, overview, mut events) = Follower::start(client.clone()).await?;
    let mut paged = None;
    if let Some(run) = overview.newest_run.filter(|run| !follower.has(*run)) {
        let length = client.length_of(run).await.unwrap_or(0);
        if length > LONGEST_UNASKED
            && let Some(head) = client.runs(Some(TaskId(run.0 + 1)), 1).await?.pop()
        {
            let _ = updates.send(Update::Unread(head, length)).await;
        } else if length > LONGEST_AT_ONCE {
            paged = Some(run);
        } else {
            events.extend(follower.load(run).await?);
        }
    }
    let mut update = Update::Snapshot(overview, events);
    loop {
        let caught_up = matches!(&update, Update::News(news) if news.events.len() < BEHIND);
        if updates.send(update).await.is_err() {
            return Ok(());
        }
        if caught_up {
            tokio::time::sleep(BREATH).await;
        }
        if let Some(run) = paged.take() {
            update = Update::Loaded(load(&client, &mut follower, run, &updates).await);
            continue;
        }
        update = tokio::select! {
            biased;
            Some(order) = orders.recv() => match order {
                Order::Load(run) => Update::Loaded(load(&client, &mut follower, run, &updates).await),
                Order::Forget(run) => {
                    follower.forget(run);
                    Update::Forgotten(run)
                }
            },
            news = follower.next() => Update::News(news?),
        };
    }
}

/// A page at a time, so that keys are answered meanwhile and the events are never all in memory.
async fn load(
    client: &Client,
    follower: &mut Follower,
    run: RunId,
    updates: &mpsc::Sender<Update>,
) -> Result<(), Refusal> {
    if follower.has(run) {
        return Ok(());
    }
    let (length, mut after) = (client.length_of(run).await.unwrap_or(0), 0);
    loop {
        let page = client.page(Scope::Run(run), after, follower.seq()).await?;
        let Some(last) = page.last() else { break };
        after = last.seq;
        updates.send(Update::Page(run, length, page)).await.map_err(|_| Refusal::Gone)?;
    }
    follower.adopt(run);
    Ok(())
}
