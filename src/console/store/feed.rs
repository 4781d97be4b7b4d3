//! Follows the journal for the console, and loads and forgets runs in step with it.

use std::{
    collections::{BTreeSet, VecDeque},
    sync::Arc,
    time::Duration,
};

use tokio::sync::mpsc;

use crate::{
    client::{Client, Follower},
    protocol::*,
    state::LONG_RUN_EVENTS,
};

/// The engine is asked for events at most this often, unless the console has a backlog.
const POLL_INTERVAL: Duration = Duration::from_millis(16);
const BACKLOG_THRESHOLD: usize = 500;
/// A finished run with more events is loaded in pages after the first frame. So is an open run that is long.
const MAX_SNAPSHOT_EVENTS: u64 = 4_000;

/// What the feed sends to the console. Updates must be applied in order.
#[allow(clippy::large_enum_variant, reason = "an update carries a batch of events, so there are few of them")]
pub enum FeedUpdate {
    /// The first update: the cluster, its open runs and its newest run.
    Snapshot(Overview, Vec<Arc<Event>>),
    Events(EventBatch),
    /// A page of the events of a run that was requested. The number is the run's total count of events.
    Page(RunId, u64, Vec<Arc<Event>>),
    /// The pages were those of this outline. If the run has another event, its whole history is sent first.
    Outlined(RunId, RunOutline),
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
    let (follower, overview, mut events) = Follower::start_without_runs(client.clone(), Seq::MAX).await?;
    let mut feed = Feed { client, follower, updates, outlined: BTreeSet::new() };
    let mut paged = feed.add_short_runs(&overview, &mut events).await?;
    let mut update = FeedUpdate::Snapshot(overview, events);
    loop {
        let caught_up = matches!(&update, FeedUpdate::Events(batch) if batch.events.len() < BACKLOG_THRESHOLD);
        if feed.send(update).await.is_err() {
            return Ok(());
        }
        if caught_up {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        if let Some((run, outline)) = paged.pop_front() {
            update = FeedUpdate::Loaded(feed.load(run, outline).await);
            continue;
        }
        update = tokio::select! {
            biased;
            Some(request) = requests.recv() => match request {
                FeedRequest::Load(run) => {
                    let outline = feed.outline(run).await;
                    FeedUpdate::Loaded(feed.load(run, outline).await)
                }
                FeedRequest::Forget(run) => {
                    feed.follower.forget(run);
                    feed.outlined.remove(&run);
                    FeedUpdate::Forgotten(run)
                }
            },
            batch = feed.follower.next() => FeedUpdate::Events(batch?),
        };
    }
}

struct Feed {
    client: Client,
    follower: Follower,
    updates: mpsc::Sender<FeedUpdate>,
    /// The runs whose outlines the console has. The follower does not count them as loaded.
    outlined: BTreeSet<RunId>,
}

impl Feed {
    async fn send(&self, update: FeedUpdate) -> Result<(), EngineError> {
        self.updates.send(update).await.map_err(|_| EngineError::Stopped)
    }

    /// A replay has no outlines and no counts, so it is always loaded whole.
    async fn outline(&self, run: RunId) -> Option<RunOutline> {
        self.client.outline(run, self.follower.seq()).await.unwrap_or(None)
    }

    async fn is_longer_than(&self, run: RunId, events: u64) -> bool {
        self.follower.seq() > events && self.client.event_count(run).await.unwrap_or(0) > events
    }

    /// Adds the open runs and the newest run to the snapshot's events, and returns those that are too long for that.
    async fn add_short_runs(
        &mut self,
        overview: &Overview,
        events: &mut Vec<Arc<Event>>,
    ) -> Result<VecDeque<(RunId, Option<RunOutline>)>, EngineError> {
        let mut paged = VecDeque::new();
        for run in &overview.open_runs {
            if self.is_longer_than(*run, LONG_RUN_EVENTS).await {
                paged.push_back((*run, None));
            } else {
                events.extend(self.follower.load(*run).await?);
            }
        }
        if let Some(run) = overview.newest_run.filter(|run| !overview.open_runs.contains(run)) {
            let outline = if overview.seq > LONG_RUN_EVENTS { self.outline(run).await } else { None };
            if outline.is_some() || self.is_longer_than(run, MAX_SNAPSHOT_EVENTS).await {
                paged.push_back((run, outline));
            } else {
                events.extend(self.follower.load(run).await?);
            }
        }
        Ok(paged)
    }

    /// Loads a run one page at a time, so that keys are handled meanwhile and its events are never all in memory.
    async fn load(&mut self, run: RunId, outline: Option<RunOutline>) -> Result<(), EngineError> {
        if self.follower.has(run) || self.outlined.contains(&run) {
            return Ok(());
        }
        if let Some(outline) = outline {
            for numbers in outline.events.chunks(MAX_EVENTS_BY_NUMBER) {
                let page = self.client.events_by_number(numbers.into()).await?;
                self.send(FeedUpdate::Page(run, outline.events.len() as u64, page)).await?;
            }
            self.outlined.insert(run);
            return self.send(FeedUpdate::Outlined(run, outline)).await;
        }
        let (length, mut after) = (self.client.event_count(run).await.unwrap_or(0), 0);
        loop {
            let page = self.client.page(EventScope::Run(run), after, self.follower.seq()).await?;
            let Some(last) = page.last() else { break };
            after = last.seq;
            self.send(FeedUpdate::Page(run, length, page)).await?;
        }
        self.follower.adopt(run);
        Ok(())
    }
}
