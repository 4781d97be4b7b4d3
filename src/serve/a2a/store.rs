//! The one follower of the journal behind every stream. It holds the projections of live tasks, and of the latest to end.

use std::{
    collections::{HashMap, VecDeque},
    sync::{Arc, Mutex},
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
        let store = Arc::new(Self { client, cache: Mutex::default(), progress });
        let follower = store.clone();
        tokio::spawn(async move {
            match follower.follow(reports).await {
                Ok(()) | Err(EngineError::Stopped) => {}
                Err(error) => tracing::error!(%error, "A2A callers can no longer be served"),
            }
        });
        store
    }

    async fn follow(&self, reports: watch::Sender<Option<FollowPosition>>) -> EngineResult<()> {
        let overview = self.client.overview().await?;
        let mut now = FollowPosition { seq: overview.seq, newest_run: overview.newest_run.unwrap_or_default() };
        let still_open = self.client.open_runs().await?;
        for run in overview.open_runs {
            if still_open.get(&run).is_some_and(|open| !open.has_caller) {
                continue;
            }
            let events = self.client.events(EventScope::Run(run), now.seq).await?;
            if let Some(projection) = TaskProjection::from_events(&events) {
                locked(&self.cache).add(projection);
            }
        }
        let (mut error, mut created) = (None, None);
        loop {
            reports.send_replace(Some(now));
            let batch = self.client.follow(now.seq, error).await?;
            error = batch.journal_error;
            let mut cache = locked(&self.cache);
            for event in &batch.events {
                now.seq = event.seq;
                let Some(run) = event.run else { continue };
                match &event.kind {
                    EventKind::TaskCreated(new) if new.task == run => created = Some(run),
                    // A run's first message comes in the commit that makes it, though perhaps on the next page.
                    EventKind::A2aMessageReceived { .. }
                        if created == Some(run) && !cache.by_run.contains_key(&run) =>
                    {
                        if let Some(projection) = TaskProjection::open(event) {
                            cache.add(projection);
                        }
                        now.newest_run = run;
                    }
                    _ => cache.apply(run, event),
                }
            }
        }
    }

    async fn wait_until(&self, enough: impl Fn(&FollowPosition) -> bool) -> EngineResult<FollowPosition> {
        let mut progress = self.progress.clone();
        let reached = progress.wait_for(|now| now.as_ref().is_some_and(&enough)).await;
        reached.ok().and_then(|now| *now).ok_or(EngineError::Stopped)
    }

    /// Waits for the first message of a run that the engine has just named.
    pub async fn await_run(&self, run: RunId) -> EngineResult<()> {
        self.wait_until(|now| now.newest_run >= run).await.map(drop)
    }

    /// Waits until the projections show everything that the engine has done so far.
    pub async fn catch_up(&self) -> EngineResult<()> {
        let seq = self.client.wait_idle(Some(Vec::new())).await?;
        self.wait_until(|now| now.seq >= seq).await.map(drop)
    }

    pub async fn get(&self, run: RunId) -> EngineResult<Option<Arc<TaskProjection>>> {
        let now = self.wait_until(|_| true).await?;
        if let Some(projection) = locked(&self.cache).by_run.get(&run) {
            return Ok(Some(projection.clone()));
        }
        let events = self.client.events(EventScope::Run(run), now.seq).await?;
        Ok(TaskProjection::from_events(&events).map(|projection| locked(&self.cache).add(projection)))
    }

    pub async fn live(&self, wanted: impl Fn(&TaskProjection) -> bool) -> EngineResult<Vec<Arc<TaskProjection>>> {
        self.wait_until(|_| true).await?;
        let cache = locked(&self.cache);
        let live = cache.by_run.values().filter(|projection| !projection.state().has_ended() && wanted(projection));
        Ok(live.cloned().collect())
    }

    /// Holds a place in the caller's queue until it is dropped, if there is one.
    pub fn reserve(&self, caller: &Text, max: u32) -> Option<impl Sized> {
        let mut cache = locked(&self.cache);
        let load = cache.load.entry(caller.clone()).or_default();
        (*load < max).then(|| {
            *load += 1;
            scopeguard::guard(caller.clone(), |caller| locked(&self.cache).decrease_load(&caller))
        })
    }
}

impl ProjectionCache {
    fn add(&mut self, projection: TaskProjection) -> Arc<TaskProjection> {
        if let Some(known) = self.by_run.get(&projection.run) {
            return known.clone();
        }
        let projection = Arc::new(projection);
        self.by_run.insert(projection.run, projection.clone());
        if projection.state().has_ended() {
            self.retire(projection.run);
        } else {
            *self.load.entry(projection.origin.caller.clone()).or_default() += 1;
        }
        projection
    }

    fn apply(&mut self, run: RunId, event: &Event) {
        let Some(projection) = self.by_run.get(&run).filter(|projection| !projection.state().has_ended()) else {
            return;
        };
        projection.apply(event);
        if projection.state().has_ended() {
            self.decrease_load(&projection.origin.caller.clone());
            self.retire(run);
        }
    }

    fn decrease_load(&mut self, caller: &str) {
        if let Some(load) = self.load.get_mut(caller) {
            *load -= 1;
        }
    }

    fn retire(&mut self, run: RunId) {
        self.ended.push_back(run);
        if self.ended.len() > MAX_ENDED_TASKS
            && let Some(oldest) = self.ended.pop_front()
        {
            self.by_run.remove(&oldest);
        }
    }
}
