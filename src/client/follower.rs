//! Keeps a client supplied with the events that its own [`State`](crate::state::State) needs, in an order it can fold.

use std::{collections::BTreeSet, sync::Arc};

use super::Client;
use crate::protocol::*;

/// Its methods change nothing until they return, so they can be dropped half-way.
pub struct Follower {
    client: Client,
    seq: Seq,
    loaded: BTreeSet<RunId>,
    known_error: Option<String>,
}

impl Follower {
    /// Takes a snapshot: the overview, and the events of the cluster itself and of every open run.
    /// The events after `seq` are left for [`Self::next`], so that none of them is missed.
    pub async fn start_at(client: Client, seq: Seq) -> EngineResult<(Self, Overview, Vec<Arc<Event>>)> {
        let (mut follower, overview, mut events) = Self::start_without_runs(client, seq).await?;
        for run in &overview.open_runs {
            events.extend(follower.load(*run).await?);
        }
        Ok((follower, overview, events))
    }

    /// The same, with only the events of the cluster itself.
    pub async fn start_without_runs(client: Client, seq: Seq) -> EngineResult<(Self, Overview, Vec<Arc<Event>>)> {
        let overview = client.overview().await?;
        let seq = seq.min(overview.seq);
        let events = client.events(EventScope::Cluster, seq).await?;
        Ok((Self { client, seq, loaded: BTreeSet::new(), known_error: None }, overview, events))
    }

    /// The last event that has been handed out.
    pub fn seq(&self) -> Seq {
        self.seq
    }

    /// The events of a run so far; none if they were handed out before.
    pub async fn load(&mut self, run: RunId) -> EngineResult<Vec<Arc<Event>>> {
        if self.loaded.contains(&run) {
            return Ok(Vec::new());
        }
        let events = self.client.events(EventScope::Run(run), self.seq).await?;
        self.loaded.insert(run);
        Ok(events)
    }

    pub fn has(&self, run: RunId) -> bool {
        self.loaded.contains(&run)
    }

    /// Call this when the state has been given a run's events up to [`Self::seq`] in some other way.
    pub fn adopt(&mut self, run: RunId) {
        self.loaded.insert(run);
    }

    /// Call this when the state forgets a run, so that it is loaded again if it comes back to life.
    pub fn forget(&mut self, run: RunId) {
        self.loaded.remove(&run);
    }

    /// Waits for new events, and leaves out those of the runs that were not loaded.
    pub async fn next_in_loaded_runs(&mut self) -> EngineResult<EventBatch> {
        let mut batch = self.client.follow(self.seq, self.known_error.clone()).await?;
        self.seq = batch.events.last().map_or(self.seq, |event| event.seq);
        self.known_error.clone_from(&batch.journal_error);
        batch.events.retain(|event| event.run.is_none_or(|run| self.has(run)));
        Ok(batch)
    }

    /// Waits for new events. The past of a run that was not loaded comes before its first new event.
    pub async fn next(&mut self) -> EngineResult<EventBatch> {
        let news = self.client.follow(self.seq, self.known_error.clone()).await?;
        let mut events = Vec::with_capacity(news.events.len());
        let mut met = BTreeSet::new();
        for event in news.events {
            if let Some(run) = event.run.filter(|run| !self.loaded.contains(run) && met.insert(*run))
                && !matches!(&event.kind, EventKind::TaskCreated(new) if new.task == run)
            {
                events.extend(self.client.events(EventScope::Run(run), self.seq).await?);
            }
            events.push(event);
        }
        self.seq = events.last().map_or(self.seq, |event| event.seq);
        self.loaded.append(&mut met);
        self.known_error.clone_from(&news.journal_error);
        Ok(EventBatch { events, journal_error: news.journal_error })
    }
}
