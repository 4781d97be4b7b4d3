//! Follows the journal, and hands each new event to the metrics, the tracer, the alert rules and the webhooks.

use std::{
    collections::{BTreeSet, VecDeque},
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use tokio::{
    sync::{mpsc, oneshot, watch},
    time::{Instant, sleep, sleep_until},
};

use super::{
    alerts::AlertState,
    exporter::DeliveryStats,
    metrics::Metrics,
    monitor::MonitorContext,
    notifications,
    traces::Tracer,
    webhook::{Notification, WebhookSender},
};
use crate::{
    client::Follower,
    config::{AlertRules, Cluster, TracesConfig, WebhookTopic},
    journal::StateFolder,
    protocol::*,
    serve::http::EngineAccess,
    serve::links::LinkKey,
    state::{InboxItem, State},
};

/// Events are read in batches up to this far apart, so that the engine is seldom woken for them.
const MAX_PAUSE: Duration = Duration::from_millis(50);
const MIN_PAUSE: Duration = Duration::from_millis(1);
/// The engine keeps only its latest events in memory. With larger batches, they would be read back from disk.
const LARGE_BATCH: usize = 256;
/// An item that is settled sooner than this, as by `--on-ask` or someone at the console, has not waited.
const INBOX_GRACE: Duration = Duration::from_secs(2);
const DISK_CHECK_INTERVAL: Duration = Duration::from_secs(10);

type Scrapes = mpsc::Receiver<oneshot::Sender<String>>;

pub struct MonitorLoop {
    pub context: MonitorContext,
    definitions: watch::Receiver<Arc<Cluster>>,
    /// The definitions as of the last event that was processed, which may be behind the engine.
    cluster: Arc<Cluster>,
    pub state: State,
    /// Events up to this one only rebuild the state, and are not reported.
    seen: Seq,
    pub journal_failed: bool,
    pub metrics: Metrics,
    tracer: Option<Tracer>,
    /// The settings and cluster name that the tracer was opened with.
    tracing: Option<(Option<TracesConfig>, String)>,
    webhooks: Vec<WebhookSender>,
    /// Of every tracer and webhook, including those that a reload has replaced.
    pub deliveries: Vec<Arc<DeliveryStats>>,
    pub rules: AlertRules,
    pub alerts: AlertState,
    folder: StateFolder,
    queued: BTreeSet<TaskId>,
    /// Inbox items, with the event that raised each and when to tell of it.
    pending_items: VecDeque<(Instant, CallId, Seq)>,
}

impl MonitorLoop {
    pub fn new(EngineAccess { cluster, folder, .. }: EngineAccess, after: Seq, context: MonitorContext) -> Self {
        Self {
            webhooks: Vec::new(),
            tracer: None,
            tracing: None,
            deliveries: Vec::new(),
            rules: AlertRules::default(),
            metrics: Metrics::new(),
            alerts: AlertState::default(),
            state: State::default(),
            seen: after,
            journal_failed: false,
            queued: BTreeSet::new(),
            pending_items: VecDeque::new(),
            folder,
            definitions: cluster,
            cluster: Arc::default(),
            context,
        }
    }

    /// The export queues close when this returns.
    pub async fn run(mut self, scrapes: Scrapes) -> Vec<Arc<DeliveryStats>> {
        self.configure();
        let file = self.folder.alerts();
        match AlertState::load(&file).await {
            Ok(alerts) => self.alerts = alerts,
            Err(error) => self.context.notice(format!("Alerts start afresh: cannot read {}: {error}", file.display())),
        }
        // An engine that hands over to the background stops first, which is not an error.
        if let Err(error) = self.follow(scrapes).await
            && error != EngineError::Stopped
        {
            self.context.notice(format!("Monitoring has stopped: {error}"));
        }
        self.notify_due_items(Instant::now() + INBOX_GRACE);
        self.save_alerts().await;
        self.deliveries
    }

    async fn follow(&mut self, mut scrapes: Scrapes) -> EngineResult<()> {
        let (mut follower, _, events) = Follower::start_at(self.context.client.clone(), self.seen).await?;
        self.process(&mut follower, EventBatch { events, journal_error: None }).await?;
        let (closing, mut pause) = (self.context.closing.clone(), MIN_PAUSE);
        let (mut disk_checks, mut is_disk_low) = (tokio::time::interval(DISK_CHECK_INTERVAL), false);
        disk_checks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            let due = self.pending_items.front().map(|(due, ..)| *due);
            let batch = async {
                sleep(pause).await;
                follower.next().await
            };
            tokio::select! {
                batch = batch => {
                    let batch = batch?;
                    pause = if batch.events.len() > LARGE_BATCH { pause / 8 } else { pause * 5 / 4 };
                    pause = pause.clamp(MIN_PAUSE, MAX_PAUSE);
                    self.process(&mut follower, batch).await?;
                }
                Some(reply) = scrapes.recv() => {
                    self.catch_up(&mut follower).await?;
                    let _ = reply.send(self.render_metrics().await?);
                }
                () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {
                    self.catch_up(&mut follower).await?;
                    self.notify_due_items(Instant::now());
                }
                _ = disk_checks.tick(), if !self.webhooks.is_empty() => {
                    let low = crate::journal::DiskSpace::at(self.folder.path()).filter(|disk| disk.is_low());
                    if let Some(disk) = low && !is_disk_low {
                        self.notify(&notifications::disk_low(disk), None);
                    }
                    is_disk_low = low.is_some();
                }
                Ok(()) = self.definitions.changed() => {
                    self.catch_up(&mut follower).await?;
                    self.configure();
                }
                () = closing.cancelled() => return self.catch_up(&mut follower).await,
            }
        }
    }

    async fn catch_up(&mut self, follower: &mut Follower) -> EngineResult<()> {
        let last = self.context.client.overview().await?.seq;
        while follower.seq() < last {
            let batch = follower.next().await?;
            self.process(follower, batch).await?;
        }
        Ok(())
    }

    async fn process(&mut self, follower: &mut Follower, batch: EventBatch) -> EngineResult<()> {
        let (mut touched, mut ending, mut transitions) = (BTreeSet::new(), BTreeSet::new(), Vec::new());
        for event in &batch.events {
            let is_new = event.seq > self.seen;
            if is_new && let Some(tracer) = &self.tracer {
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
                EventKind::InboxReminderSent { id, deadline, .. } if let Some(item) = self.state.inbox.get(id) => {
                    self.notify(&notifications::reminder(&self.state, item, *deadline), Some(item))
                }
                EventKind::Reloaded { .. } => self.configure(),
                _ => {}
            }
            if is_new {
                self.metrics.observe(&self.state, event);
                transitions.extend(self.alerts.observe(&self.state, event, &self.rules));
                for budget in notifications::budgets(&self.state, event, &self.cluster) {
                    self.notify(&budget, None);
                }
            }
            // The console and the listener share this thread.
            tokio::task::coop::consume_budget().await;
        }
        self.seen = follower.seq();
        self.journal_failed = batch.journal_error.is_some();

        for run in ending.iter().map(|run| &self.state.runs[run]) {
            if let Some(end) = notifications::run_ended(&self.state, run) {
                self.metrics.run_ended(&self.state.run_summary(run));
                self.notify(&end, None);
            }
        }
        for run in touched {
            if !self.state.runs[&run].is_open() {
                self.state.unload(run);
                follower.forget(run);
            }
        }
        self.queued.retain(|id| self.state.tasks.get(id).is_some_and(|task| task.queued));
        transitions.extend(self.alerts.check_backlog(self.backlog(), &self.rules));
        if !transitions.is_empty() {
            for transition in transitions {
                self.notify(&transition, None);
                self.context.notice(transition.text);
            }
            self.save_alerts().await;
        }
        Ok(())
    }

    pub fn backlog(&self) -> usize {
        self.queued.len() + self.state.work_queue.iter().filter(|call| self.state.calls[call].child.is_none()).count()
    }

    /// `item` is the inbox item that the notification is about, which some webhooks get a link to.
    fn notify(&self, notification: &Notification, item: Option<&InboxItem>) {
        for webhook in self.webhooks.iter().filter(|webhook| webhook.wants(notification.topic)) {
            let link = item.and_then(|item| self.approval_link(item, webhook.config.link_lifetime()?));
            webhook.send(&self.cluster.name, notification, link.as_deref());
        }
    }

    fn approval_link(&self, item: &InboxItem, lifetime: Duration) -> Option<String> {
        let base = self.cluster.serve.public_url.as_ref().or(self.context.listener_url.get());
        let cause = match (base, LinkKey::load(&self.folder, &self.context.secrets)) {
            (Some(base), Ok(key)) => {
                return Some(key.url(base, item, Time(Time::now().0 + lifetime.as_micros() as i64)));
            }
            (None, _) => "nothing listens for it; use `flightdeck serve`".into(),
            (_, Err(error)) => format!("`link-key` in the state folder cannot be used: {error}"),
        };
        self.context.notice(format!("The message about {} has no approval link, because {cause}.", item.id));
        None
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
                self.notify(&notifications::item_waiting(&self.state, item), Some(item));
            }
        }
    }

    /// Applies the definitions in force. A webhook or tracer that is replaced still sends what it has queued.
    fn configure(&mut self) {
        let cluster = self.definitions.borrow_and_update().clone();
        self.metrics.declare(&cluster);
        let old = std::mem::replace(&mut self.cluster, cluster.clone());
        let [before, settings] = [&old, &cluster].map(|cluster| cluster.monitoring.clone().unwrap_or_default());
        if before.webhooks != settings.webhooks {
            let hooks = (1..).zip(&settings.webhooks);
            self.webhooks =
                hooks.filter_map(|(number, hook)| WebhookSender::open(number, hook, &self.context)).collect();
            self.deliveries.extend(self.webhooks.iter().map(|webhook| webhook.queue.stats.clone()));
        }
        let wants_traces = cluster.monitoring.is_some() || self.context.listening.load(Relaxed);
        let tracing = wants_traces.then(|| (settings.traces, cluster.name.clone()));
        if tracing != self.tracing {
            let previous = self.tracer.take();
            self.tracer = tracing.as_ref().and_then(|(file, name)| Tracer::open(file.as_ref(), name, &self.context));
            self.tracing = tracing;
            if let Some(tracer) = &mut self.tracer {
                tracer.parent_spans = previous.map(|previous| previous.parent_spans).unwrap_or_default();
                self.deliveries.push(tracer.queue.stats.clone());
            }
        }
        self.rules = settings.alerts;
    }

    async fn save_alerts(&self) {
        let file = self.folder.alerts();
        if let Err(error) = self.alerts.save(&file).await {
            self.context.notice(format!("Cannot write {}: {error}", file.display()));
        }
    }
}
