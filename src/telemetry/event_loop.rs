//! Follows the journal, and hands each new event to the metrics, the tracer, the alert rules and the webhooks.

use std::{
    collections::{BTreeSet, VecDeque},
    path::PathBuf,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use tokio::{
    sync::{mpsc, oneshot, watch},
    time::{Instant, sleep, sleep_until},
};

use super::{
    alerts::{AlertKind, AlertState},
    exporter::DeliveryStats,
    metrics::{Metrics, MetricsSnapshot},
    monitor::{MonitorContext, MonitorSetup},
    notifications,
    traces::Tracer,
    webhook::{Notification, WebhookSender},
};
use crate::{
    client::Follower,
    config::{AlertRules, Cluster, WebhookTopic},
    protocol::*,
    state::{Inconsistent, State},
};

/// Events are read in batches up to this far apart, so that the engine is seldom woken for them.
const MAX_PAUSE: Duration = Duration::from_millis(50);
const MIN_PAUSE: Duration = Duration::from_millis(1);
/// The engine keeps only its latest events in memory. With larger batches, they would be read back from disk.
const LARGE_BATCH: usize = 256;
/// An item that is settled sooner than this, as by `--on-ask` or someone at the console, has not waited.
const INBOX_GRACE: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
enum MonitorError {
    #[error(transparent)]
    Engine(#[from] EngineError),
    #[error(transparent)]
    Journal(#[from] Inconsistent),
}

type Result<T> = std::result::Result<T, MonitorError>;
type Scrapes = mpsc::Receiver<oneshot::Sender<String>>;

pub struct MonitorLoop {
    context: MonitorContext,
    definitions: watch::Receiver<Arc<Cluster>>,
    /// The definitions as of the last event that was processed, which may be behind the engine.
    cluster: Arc<Cluster>,
    state: State,
    /// Events up to this one are the past, and only folded.
    seen: Seq,
    journal_failed: bool,
    metrics: Metrics,
    tracer: Option<Tracer>,
    webhooks: Vec<WebhookSender>,
    /// Of every tracer and webhook, including those that a reload has replaced.
    deliveries: Vec<Arc<DeliveryStats>>,
    rules: AlertRules,
    alerts: AlertState,
    alerts_file: PathBuf,
    queued: BTreeSet<TaskId>,
    /// Inbox items, with the event that raised each and when to tell of it.
    pending_items: VecDeque<(Instant, CallId, Seq)>,
}

impl MonitorLoop {
    pub fn new(MonitorSetup { cluster, alerts_file, after, .. }: MonitorSetup, context: MonitorContext) -> Self {
        Self {
            webhooks: Vec::new(),
            tracer: None,
            deliveries: Vec::new(),
            rules: AlertRules::default(),
            metrics: Metrics::new(),
            alerts: AlertState::default(),
            state: State::default(),
            seen: after,
            journal_failed: false,
            queued: BTreeSet::new(),
            pending_items: VecDeque::new(),
            alerts_file,
            definitions: cluster,
            cluster: Arc::default(),
            context,
        }
    }

    /// Its end closes the queues.
    pub async fn run(mut self, scrapes: Scrapes) -> Vec<Arc<DeliveryStats>> {
        self.configure();
        match AlertState::load(&self.alerts_file).await {
            Ok(alerts) => self.alerts = alerts,
            Err(error) => {
                self.context.notice(format!("Alerts start afresh: cannot read {}: {error}", self.alerts_file.display()))
            }
        }
        // An engine that hands over to the background stops first, which is no fault.
        if let Err(error) = self.follow(scrapes).await
            && !matches!(error, MonitorError::Engine(EngineError::Stopped))
        {
            self.context.notice(format!("Monitoring has stopped: {error}"));
        }
        self.notify_due_items(Instant::now() + INBOX_GRACE);
        self.save_alerts().await;
        self.deliveries
    }

    async fn follow(&mut self, mut scrapes: Scrapes) -> Result<()> {
        let (mut follower, _, events) = Follower::start_at(self.context.client.clone(), self.seen).await?;
        self.process(&mut follower, EventBatch { events, journal_error: None }).await?;
        let (closing, mut pause) = (self.context.closing.clone(), MIN_PAUSE);
        loop {
            let due = self.pending_items.front().map(|(due, ..)| *due);
            let news = async {
                sleep(pause).await;
                follower.next().await
            };
            tokio::select! {
                news = news => {
                    let news = news?;
                    pause = if news.events.len() > LARGE_BATCH { pause / 8 } else { pause * 5 / 4 };
                    pause = pause.clamp(MIN_PAUSE, MAX_PAUSE);
                    self.process(&mut follower, news).await?;
                }
                Some(reply) = scrapes.recv() => {
                    self.catch_up(&mut follower).await?;
                    let _ = reply.send(self.render_metrics().await?);
                }
                () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {
                    self.catch_up(&mut follower).await?;
                    self.notify_due_items(Instant::now());
                }
                // A reload that changes only a secret, such as a webhook's URL, leaves no event.
                Ok(()) = self.definitions.changed() => {
                    self.catch_up(&mut follower).await?;
                    self.configure();
                }
                () = closing.cancelled() => return self.catch_up(&mut follower).await,
            }
        }
    }

    async fn catch_up(&mut self, follower: &mut Follower) -> Result<()> {
        let last = self.context.client.overview().await?.seq;
        while follower.seq() < last {
            let news = follower.next().await?;
            self.process(follower, news).await?;
        }
        Ok(())
    }

    async fn process(&mut self, follower: &mut Follower, news: EventBatch) -> Result<()> {
        let (mut touched, mut ending, mut episodes) = (BTreeSet::new(), BTreeSet::new(), Vec::new());
        for event in &news.events {
            let is_new = event.seq > self.seen;
            if let Some(tracer) = self.tracer.as_mut().filter(|_| is_new) {
                tracer.before_event(&self.state, event, &self.cluster).await;
            }
            self.state.apply(event)?;
            if let Some(tracer) = &mut self.tracer {
                tracer.after_event(&self.state, event, &self.cluster, is_new).await;
            }
            touched.extend(event.run);
            match &event.kind {
                EventKind::Queued { task } => _ = self.queued.insert(*task),
                _ if !is_new => {}
                EventKind::TaskEnded { .. } => ending.extend(event.run),
                EventKind::InboxItemRaised { id, .. } => self.schedule_item(*id),
                EventKind::BlockedByOutage { outage, .. } if self.state.outages[&outage.id].1.len() == 1 => {
                    self.schedule_item(outage.id)
                }
                EventKind::Reloaded { .. } => self.configure(),
                _ => {}
            }
            if is_new {
                self.metrics.observe(&self.state, event);
                episodes.extend(self.alerts.observe(&self.state, event, &self.rules));
                notifications::budgets(&self.state, event, &self.cluster).iter().for_each(|budget| self.notify(budget));
            }
            // The console and the listener share this thread.
            tokio::task::coop::consume_budget().await;
        }
        (self.seen, self.journal_failed) = (follower.seq(), news.journal_error.is_some());

        for run in ending.iter().map(|run| &self.state.runs[run]) {
            if let Some(end) = notifications::run_ended(&self.state, run) {
                self.metrics.run_ended(&self.state.run_summary(run));
                self.notify(&end);
            }
        }
        for run in touched {
            if !self.state.runs[&run].is_open() {
                self.state.unload(run);
                follower.forget(run);
            }
        }
        self.queued.retain(|id| self.state.tasks.get(id).is_some_and(|task| task.queued));
        episodes.extend(self.alerts.check_backlog(self.backlog(), &self.rules));
        if !episodes.is_empty() {
            episodes.iter().for_each(|episode| self.notify(episode));
            episodes.into_iter().for_each(|episode| self.context.notice(episode.text));
            self.save_alerts().await;
        }
        Ok(())
    }

    fn backlog(&self) -> usize {
        self.queued.len() + self.state.work_queue.iter().filter(|call| self.state.calls[call].child.is_none()).count()
    }

    fn notify(&self, bulletin: &Notification) {
        self.webhooks.iter().for_each(|webhook| webhook.notify(&self.cluster.name, bulletin));
    }

    fn schedule_item(&mut self, id: CallId) {
        if self.webhooks.iter().any(|webhook| webhook.wants(WebhookTopic::Inbox)) {
            self.pending_items
                .extend(self.state.inbox.get(&id).map(|item| (Instant::now() + INBOX_GRACE, id, item.raised)));
        }
    }

    fn notify_due_items(&mut self, until: Instant) {
        while let Some((_, id, raised)) = self.pending_items.pop_front_if(|(due, ..)| *due <= until) {
            if let Some(item) = self.state.inbox.get(&id).filter(|item| item.raised == raised) {
                self.notify(&notifications::item_waiting(&self.state, item));
            }
        }
    }

    /// Applies the definitions in force. A webhook or tracer that is replaced still sends what it has queued.
    fn configure(&mut self) {
        let cluster = self.definitions.borrow_and_update().clone();
        let old = std::mem::replace(&mut self.cluster, cluster.clone());
        let [before, settings] = [&old, &cluster].map(|cluster| cluster.monitoring.clone().unwrap_or_default());
        if before.webhooks != settings.webhooks {
            let hooks = (1..).zip(&settings.webhooks);
            self.webhooks =
                hooks.filter_map(|(number, hook)| WebhookSender::open(number, hook, &self.context)).collect();
            self.deliveries.extend(self.webhooks.iter().map(|webhook| webhook.queue.stats.clone()));
        }
        if cluster.monitoring.is_none() && !self.context.listening.load(Relaxed) {
            self.tracer = None;
        } else if old.name != cluster.name
            || old.monitoring.is_some() != cluster.monitoring.is_some()
            || before.traces != settings.traces
        {
            let previous = self.tracer.take();
            self.tracer = Tracer::open(settings.traces.as_ref(), &cluster.name, &self.context);
            if let Some(tracer) = &mut self.tracer {
                tracer.parent_spans = previous.map(|previous| previous.parent_spans).unwrap_or_default();
                self.deliveries.push(tracer.queue.stats.clone());
            }
        }
        self.rules = settings.alerts;
    }

    async fn save_alerts(&self) {
        if let Err(error) = self.alerts.save(&self.alerts_file).await {
            self.context.notice(format!("Cannot write {}: {error}", self.alerts_file.display()));
        }
    }

    async fn render_metrics(&self) -> Result<String> {
        let (servers, footprint) = (self.context.client.servers().await?, self.context.client.process_stats().await?);
        Ok(self.metrics.render(&MetricsSnapshot {
            state: &self.state,
            backlog: self.backlog(),
            servers: &servers,
            process: footprint,
            firing: AlertKind::ALL.map(|alert| (alert, self.alerts.firing(alert, &self.rules))),
            deliveries: &self.deliveries,
            journal_failed: self.journal_failed,
        }))
    }
}
