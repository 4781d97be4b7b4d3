//! The one follower of the journal behind every stream. It holds the feeds of live tasks, and of the latest to end.

use std::{
    collections::{HashMap, VecDeque},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use tokio::sync::watch;

use super::projection::TaskProjection;
use crate::{client::Client, protocol::*};

/// Older ones are folded from the journal again when they are asked for.
const MAX_ENDED_TASKS: usize = 1024;

pub struct ProjectionStore {
    client: Client,
    cache: Mutex<ProjectionCache>,
    /// `None` until the open runs have been read.
    progress: watch::Receiver<Option<FollowPosition>>,
}

#[derive(Clone, Copy)]
struct FollowPosition {
    seq: Seq,
    newest_run: RunId,
}

#[derive(Default)]
struct ProjectionCache {
    by_run: HashMap<RunId, Arc<TaskProjection>>,
    ended: VecDeque<RunId>,
    /// By caller: its live tasks, and those on their way to the engine.
    load: HashMap<Text, u32>,
}

impl ProjectionStore {
    pub fn start(client: Client) -> Arc<Self> {
        let (reports, progress) = watch::channel(None);
        let hub = Arc::new(Self { client, cache: Mutex::default(), progress });
        let follower = hub.clone();
        tokio::spawn(async move {
            match follower.follow(reports).await {
                Ok(()) | Err(EngineError::Stopped) => {}
                Err(refusal) => tracing::error!(%refusal, "A2A callers can no longer be served"),
            }
        });
        hub
    }

    async fn follow(&self, reports: watch::Sender<Option<FollowPosition>>) -> Result<(), EngineError> {
        let overview = self.client.overview().await?;
        let mut now = FollowPosition { seq: overview.seq, newest_run: overview.newest_run.unwrap_or_default() };
        for run in overview.open_runs {
            let events = self.client.events(EventScope::Run(run), now.seq).await?;
            TaskProjection::from_events(&events).into_iter().for_each(|feed| _ = self.cache().add(feed));
        }
        let (mut fault, mut created) = (None, None);
        loop {
            reports.send_replace(Some(now));
            let news = self.client.follow(now.seq, fault).await?;
            fault = news.journal_error;
            let mut feeds = self.cache();
            for event in &news.events {
                now.seq = event.seq;
                let Some(run) = event.run else { continue };
                match &event.kind {
                    EventKind::TaskCreated(new) if new.task == run => created = Some(run),
                    // A run's first message comes in the commit that makes it, though perhaps on the next page.
                    EventKind::A2aMessageReceived { .. }
                        if created == Some(run) && !feeds.by_run.contains_key(&run) =>
                    {
                        TaskProjection::open(event).into_iter().for_each(|feed| _ = feeds.add(feed));
                        now.newest_run = run;
                    }
                    _ => feeds.apply(run, event),
                }
            }
        }
    }

    fn cache(&self) -> MutexGuard<'_, ProjectionCache> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn wait_until(&self, enough: impl Fn(&FollowPosition) -> bool) -> Result<FollowPosition, EngineError> {
        let mut progress = self.progress.clone();
        let reached = progress.wait_for(|now| now.as_ref().is_some_and(&enough)).await;
        reached.ok().and_then(|now| *now).ok_or(EngineError::Stopped)
    }

    /// Waits for the first message of a run that the engine has just named.
    pub async fn await_run(&self, run: RunId) -> Result<(), EngineError> {
        self.wait_until(|now| now.newest_run >= run).await.map(drop)
    }

    /// Waits until the feeds show everything that the engine has done so far.
    pub async fn catch_up(&self) -> Result<(), EngineError> {
        let seq = self.client.wait_idle(Some(Vec::new())).await?;
        self.wait_until(|now| now.seq >= seq).await.map(drop)
    }

    pub async fn get(&self, run: RunId) -> Result<Option<Arc<TaskProjection>>, EngineError> {
        let now = self.wait_until(|_| true).await?;
        if let Some(feed) = self.cache().by_run.get(&run) {
            return Ok(Some(feed.clone()));
        }
        let events = self.client.events(EventScope::Run(run), now.seq).await?;
        Ok(TaskProjection::from_events(&events).map(|feed| self.cache().add(feed)))
    }

    pub async fn live(
        &self,
        wanted: impl Fn(&TaskProjection) -> bool,
    ) -> Result<Vec<Arc<TaskProjection>>, EngineError> {
        self.wait_until(|_| true).await?;
        Ok(self.cache().by_run.values().filter(|feed| !feed.state().has_ended() && wanted(feed)).cloned().collect())
    }

    /// Holds a place in the caller's queue until it is dropped, if there is one.
    pub fn reserve(&self, caller: &Text, most: u32) -> Option<impl Sized> {
        let mut feeds = self.cache();
        let load = feeds.load.entry(caller.clone()).or_default();
        (*load < most).then(|| {
            *load += 1;
            scopeguard::guard(caller.clone(), |caller| self.cache().decrease_load(&caller))
        })
    }
}

impl ProjectionCache {
    fn add(&mut self, feed: TaskProjection) -> Arc<TaskProjection> {
        if let Some(known) = self.by_run.get(&feed.run) {
            return known.clone();
        }
        let feed = Arc::new(feed);
        self.by_run.insert(feed.run, feed.clone());
        match feed.state().has_ended() {
            true => self.retire(feed.run),
            false => *self.load.entry(feed.origin.caller.clone()).or_default() += 1,
        }
        feed
    }

    fn apply(&mut self, run: RunId, event: &Event) {
        let Some(feed) = self.by_run.get(&run).filter(|feed| !feed.state().has_ended()) else { return };
        feed.apply(event);
        if feed.state().has_ended() {
            self.decrease_load(&feed.origin.caller.clone());
            self.retire(run);
        }
    }

    fn decrease_load(&mut self, caller: &str) {
        self.load.get_mut(caller).into_iter().for_each(|load| *load -= 1);
    }

    fn retire(&mut self, run: RunId) {
        self.ended.push_back(run);
        if self.ended.len() > MAX_ENDED_TASKS {
            self.ended.pop_front().and_then(|oldest| self.by_run.remove(&oldest));
        }
    }
}
