//! Follows the journal, and hands each new event to the metrics, the tracer, the alert rules and the webhooks.

use std::{
    collections::{BTreeSet, VecDeque},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use tokio::{
    sync::{mpsc, oneshot},
    time::{Instant, sleep, sleep_until},
};

use super::{
    alerts::{Alert, Alerts},
    bulletins,
    metrics::{Metrics, Present},
    monitor::{Setup, Shared},
    outlet::Account,
    traces::Tracer,
    webhook::{Bulletin, Webhook},
};
use crate::{
    config::{AlertRules, Cluster, Topic},
    protocol::*,
    state::{Follower, Inconsistent, State},
};

/// Events are read in batches up to this far apart, so that the engine is seldom woken for them.
const LONGEST_PAUSE: Duration = Duration::from_millis(50);
const SHORTEST_PAUSE: Duration = Duration::from_millis(1);
/// The engine keeps only its latest events in memory. With larger batches, they would be read back from disk.
const LARGE_BATCH: usize = 256;
/// An item that is settled sooner than this, as by `--on-ask` or someone at the console, has not waited.
const INBOX_GRACE: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Engine(#[from] Refusal),
    #[error(transparent)]
    Journal(#[from] Inconsistent),
}

type Result<T> = std::result::Result<T, Error>;
type Scrapes = mpsc::Receiver<oneshot::Sender<String>>;

pub struct Watch {
    shared: Shared,
    cluster: Arc<Cluster>,
    state: State,
    /// Events up to this one are the past, and only folded.
    seen: Seq,
    journal_fault: bool,
    metrics: Metrics,
    tracer: Option<Tracer>,
    webhooks: Vec<Webhook>,
    rules: AlertRules,
    alerts: Alerts,
    alerts_file: PathBuf,
    queued: BTreeSet<TaskId>,
    /// Inbox items, with the event that raised each and when to tell of it.
    untold: VecDeque<(Instant, CallId, Seq)>,
}

impl Watch {
    pub fn new(Setup { cluster, alerts_file, after, alerts_only, .. }: Setup, shared: Shared) -> Self {
        let settings = cluster.monitoring.clone().unwrap_or_default();
        let webhooks = (1..).zip(&settings.webhooks).filter_map(|(number, hook)| Webhook::open(number, hook, &shared));
        Self {
            webhooks: webhooks.collect(),
            tracer: (!alerts_only).then(|| Tracer::open(settings.traces.as_ref(), &cluster.name, &shared)).flatten(),
            rules: settings.alerts,
            metrics: Metrics::new(),
            alerts: Alerts::default(),
            state: State::default(),
            seen: after,
            journal_fault: false,
            queued: BTreeSet::new(),
            untold: VecDeque::new(),
            alerts_file,
            cluster,
            shared,
        }
    }

    /// Its end closes the queues.
    pub async fn run(mut self, scrapes: Scrapes) -> Vec<Arc<Account>> {
        match Alerts::load(&self.alerts_file).await {
            Ok(alerts) => self.alerts = alerts,
            Err(error) => {
                self.shared.notice(format!("Alerts start afresh: cannot read {}: {error}", self.alerts_file.display()))
            }
        }
        // An engine that hands over to the background stops first, which is no fault.
        if let Err(error) = self.follow(scrapes).await
            && !matches!(error, Error::Engine(Refusal::Gone))
        {
            self.shared.notice(format!("Monitoring has stopped: {error}"));
        }
        self.tell_of_items(Instant::now() + INBOX_GRACE);
        self.save_alerts().await;
        self.accounts()
    }

    async fn follow(&mut self, mut scrapes: Scrapes) -> Result<()> {
        let (mut follower, _, events) = Follower::start_at(self.shared.client.clone(), self.seen).await?;
        self.take(&mut follower, News { events, fault: None }).await?;
        let (closing, mut pause) = (self.shared.closing.clone(), SHORTEST_PAUSE);
        loop {
            let due = self.untold.front().map(|(due, ..)| *due);
            let news = async {
                sleep(pause).await;
                follower.next().await
            };
            tokio::select! {
                news = news => {
                    let news = news?;
                    pause = if news.events.len() > LARGE_BATCH { pause / 8 } else { pause * 5 / 4 };
                    pause = pause.clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
                    self.take(&mut follower, news).await?;
                }
                Some(reply) = scrapes.recv() => {
                    self.catch_up(&mut follower).await?;
                    let _ = reply.send(self.page().await?);
                }
                () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {
                    self.catch_up(&mut follower).await?;
                    self.tell_of_items(Instant::now());
                }
                () = closing.cancelled() => return self.catch_up(&mut follower).await,
            }
        }
    }

    async fn catch_up(&mut self, follower: &mut Follower) -> Result<()> {
        let last = self.shared.client.overview().await?.seq;
        while follower.seq() < last {
            let news = follower.next().await?;
            self.take(follower, news).await?;
        }
        Ok(())
    }

    async fn take(&mut self, follower: &mut Follower, news: News) -> Result<()> {
        let (mut touched, mut ending, mut episodes) = (BTreeSet::new(), BTreeSet::new(), Vec::new());
        for event in &news.events {
            let is_new = event.seq > self.seen;
            if let Some(tracer) = self.tracer.as_mut().filter(|_| is_new) {
                tracer.before(&self.state, event, &self.cluster).await;
            }
            self.state.apply(event)?;
            if let Some(tracer) = &mut self.tracer {
                tracer.after(&self.state, event, &self.cluster, is_new).await;
            }
            touched.extend(event.run);
            match &event.kind {
                EventKind::Queued { task } => _ = self.queued.insert(*task),
                _ if !is_new => {}
                EventKind::TaskEnded { .. } => ending.extend(event.run),
                EventKind::Asked { id, .. } => self.await_item(*id),
                EventKind::Held { outage, .. } if self.state.outages[&outage.id].1.len() == 1 => {
                    self.await_item(outage.id)
                }
                EventKind::Reloaded { changes, .. } if !changes.is_empty() => self.reload().await,
                _ => {}
            }
            if is_new {
                self.metrics.observe(&self.state, event);
                episodes.extend(self.alerts.observe(&self.state, event, &self.rules));
                bulletins::budgets(&self.state, event, &self.cluster).iter().for_each(|budget| self.tell(budget));
            }
            // The console and the listener share this thread.
            tokio::task::coop::consume_budget().await;
        }
        (self.seen, self.journal_fault) = (follower.seq(), news.fault.is_some());

        for run in ending.iter().map(|run| &self.state.runs[run]) {
            if let Some(end) = bulletins::run_ended(&self.state, run) {
                self.metrics.run_ended(&self.state.head(run));
                self.tell(&end);
            }
        }
        for run in touched {
            if !self.state.runs[&run].is_open() {
                self.state.forget(run);
                follower.forget(run);
            }
        }
        self.queued.retain(|id| self.state.tasks.get(id).is_some_and(|task| task.queued));
        episodes.extend(self.alerts.backlog(self.backlog(), &self.rules));
        if !episodes.is_empty() {
            episodes.iter().for_each(|episode| self.tell(episode));
            episodes.into_iter().for_each(|episode| self.shared.notice(episode.text));
            self.save_alerts().await;
        }
        Ok(())
    }

    fn backlog(&self) -> usize {
        self.queued.len() + self.state.claims.iter().filter(|call| self.state.calls[call].child.is_none()).count()
    }

    fn tell(&self, bulletin: &Bulletin) {
        self.webhooks.iter().for_each(|webhook| webhook.tell(&self.cluster.name, bulletin));
    }

    fn await_item(&mut self, id: CallId) {
        if self.webhooks.iter().any(|webhook| webhook.wants(Topic::Inbox)) {
            self.untold.extend(self.state.inbox.get(&id).map(|item| (Instant::now() + INBOX_GRACE, id, item.raised)));
        }
    }

    fn tell_of_items(&mut self, until: Instant) {
        while let Some((_, id, raised)) = self.untold.pop_front_if(|(due, ..)| *due <= until) {
            if let Some(item) = self.state.inbox.get(&id).filter(|item| item.raised == raised) {
                self.tell(&bulletins::waiting(&self.state, item));
            }
        }
    }

    /// Takes up the budgets, models and thresholds that the engine has just read.
    async fn reload(&mut self) {
        let (file, secrets) = (self.cluster.file.clone(), self.shared.secrets.clone());
        let Ok(Ok(cluster)) = tokio::task::spawn_blocking(move || Cluster::load(&file, &secrets)).await else {
            return self.shared.notice("Monitoring keeps its settings: the cluster file can no longer be read.".into());
        };
        let [old, new] = [&*self.cluster, &cluster].map(|cluster| cluster.monitoring.clone().unwrap_or_default());
        if old.webhooks != new.webhooks || old.traces != new.traces {
            self.shared.notice("Changes to webhooks and traces take effect when the engine next starts.".into());
        }
        (self.rules, self.cluster) = (new.alerts, Arc::new(cluster));
    }

    async fn save_alerts(&self) {
        if let Err(error) = self.alerts.save(&self.alerts_file).await {
            self.shared.notice(format!("Cannot write {}: {error}", self.alerts_file.display()));
        }
    }

    fn accounts(&self) -> Vec<Arc<Account>> {
        let webhooks = self.webhooks.iter().map(|webhook| &webhook.queue.account);
        self.tracer.iter().map(|tracer| &tracer.queue.account).chain(webhooks).cloned().collect()
    }

    async fn page(&self) -> Result<String> {
        let (servers, footprint) = (self.shared.client.servers().await?, self.shared.client.footprint().await?);
        Ok(self.metrics.render(&Present {
            state: &self.state,
            backlog: self.backlog(),
            servers: &servers,
            footprint,
            firing: Alert::ALL.map(|alert| (alert, self.alerts.firing(alert, &self.rules))),
            accounts: &self.accounts(),
            journal_fault: self.journal_fault,
        }))
    }
}
