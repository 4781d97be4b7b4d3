//! Prometheus metrics: counters and histograms that events feed, and gauges read from the state at each scrape.

use std::{
    collections::HashSet,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use prometheus_client::{
    encoding::text,
    metrics::{counter::Counter, family::Family, gauge::Gauge, histogram::Histogram},
    registry::{Metric, Registry},
};

use super::{alerts::AlertKind, event_loop::MonitorLoop};
use crate::{
    config::Cluster,
    protocol::*,
    state::{State, Task},
};

const PREFIX: &str = "flightdeck";
/// The label for a tool name that a model made up, since such names could create any number of series.
const UNKNOWN_TOOL: &str = "_other";
const DURATION_BUCKETS: [f64; 16] =
    [0.005, 0.025, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0, 900.0, 3600.0, 14_400.0];

type Labels = Vec<(&'static str, String)>;
type Counters = Family<Labels, Counter>;
type Gauges = Family<Labels, Gauge>;
type Histograms = Family<Labels, Histogram>;

macro_rules! labels {
    ($($name:ident = $value:expr),+) => { &vec![$((stringify!($name), $value.to_string())),+] };
}

pub struct Metrics {
    runs: Counters,
    tasks: Counters,
    task_seconds: Histograms,
    model_seconds: Histograms,
    tokens: Counters,
    cost: Family<Labels, Counter<f64, AtomicU64>>,
    retries: Counters,
    calls: Counters,
    server_calls: Counters,
    call_seconds: Histograms,
    known_tools: HashSet<Text>,
    registry: Registry,
}

fn register<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
    registry.register(name, help, metric.clone());
    metric
}

impl Metrics {
    pub fn new() -> Self {
        let mut registry = Registry::with_prefix(PREFIX);
        let (to, times) = (&mut registry, || Histograms::new_with_constructor(|| Histogram::new(DURATION_BUCKETS)));
        Self {
            runs: register(to, "runs", "Runs that have ended", Family::default()),
            tasks: register(to, "tasks", "Tasks that have ended", Family::default()),
            task_seconds: register(to, "task_duration_seconds", "From a task's creation to its end", times()),
            model_seconds: register(to, "model_duration_seconds", "From a model request to its whole reply", times()),
            tokens: register(to, "tokens", "Tokens; the cached ones are among the input too", Family::default()),
            cost: register(to, "cost", "Cost in the cluster's currency", Family::default()),
            retries: register(to, "retries", "Model requests and calls that were made again", Family::default()),
            calls: register(to, "calls", "Calls that have ended", Family::default()),
            server_calls: register(to, "mcp_calls", "Calls that were sent to a server, by outcome", Family::default()),
            call_seconds: register(to, "mcp_call_duration_seconds", "From sending a call to its result", times()),
            known_tools: HashSet::new(),
            registry,
        }
    }

    /// Starts the series that the cluster file implies at zero, since Prometheus sees no increase in a series' first value.
    pub fn declare(&self, cluster: &Cluster) {
        for (name, agent) in &cluster.agents {
            for state in [TaskState::Completed, TaskState::Failed, TaskState::Canceled, TaskState::Rejected] {
                self.runs.get_or_create(labels!(agent = name, state = state)).inc_by(0);
                self.tasks.get_or_create(labels!(agent = name, state = state)).inc_by(0);
            }
            if agent.driver().capabilities().uses_model {
                for kind in ["input", "output", "cached"] {
                    self.tokens.get_or_create(labels!(agent = name, model = agent.model, kind = kind)).inc_by(0);
                }
                self.cost.get_or_create(labels!(agent = name, model = agent.model)).inc_by(0.0);
            }
        }
        for model in cluster.models.keys() {
            drop(self.model_seconds.get_or_create(labels!(model = model)));
        }
        for server in cluster.server_names() {
            for state in [CallState::Ok, CallState::Error, CallState::Unknown] {
                self.server_calls.get_or_create(labels!(server = server, state = state)).inc_by(0);
            }
        }
        for kind in ["call", "model"] {
            self.retries.get_or_create(labels!(kind = kind)).inc_by(0);
        }
    }

    pub fn run_ended(&self, head: &RunSummary) {
        self.runs.get_or_create(labels!(agent = head.agent, state = head.state)).inc();
    }

    /// `state` has the event in it.
    pub fn observe(&mut self, state: &State, event: &Event) {
        if let Some((task, usage)) = state.spending(event) {
            let (agent, model) = (&task.agent, model_of(task));
            for (kind, count) in [("input", usage.input), ("output", usage.output), ("cached", usage.cached)] {
                self.tokens.get_or_create(labels!(agent = agent, model = model, kind = kind)).inc_by(count);
            }
            self.cost.get_or_create(labels!(agent = agent, model = model)).inc_by(usage.cost);
        }
        if let Some((call, server, outcome)) = state.server_outcome(event) {
            self.server_calls.get_or_create(labels!(server = server, state = outcome)).inc();
            if let Some(latency) = call.latency() {
                let times = self.call_seconds.get_or_create(labels!(server = server, tool = call.tool));
                times.observe(latency.as_secs_f64());
            }
        }
        match &event.kind {
            EventKind::TaskEnded { task, state: ending, .. } => {
                let Task { agent, created, .. } = &state.tasks[task];
                self.tasks.get_or_create(labels!(agent = agent, state = ending)).inc();
                self.task_seconds.get_or_create(labels!(agent = agent)).observe(event.at.since(*created).as_secs_f64());
            }
            EventKind::Replied { task, .. } => {
                let task = &state.tasks[task];
                let took = task.steps.last().map(|step| event.at.since(step.began)).unwrap_or_default();
                self.model_seconds.get_or_create(labels!(model = model_of(task))).observe(took.as_secs_f64());
            }
            EventKind::Retried { call, .. } => {
                self.retries.get_or_create(labels!(kind = if call.is_some() { "call" } else { "model" })).inc();
            }
            EventKind::CallStarted { call, .. }
            | EventKind::Delegated { call, .. }
            | EventKind::InboxItemRaised { id: call, .. } => {
                self.known_tools.extend(state.calls.get(call).map(|call| call.tool.clone()));
            }
            EventKind::CallEnded { call, state: ending, .. } => {
                let call = &state.calls[call];
                let is_real = call.started.is_some() || call.succeeded() || self.known_tools.contains(&call.tool);
                let tool = if is_real { &call.tool } else { UNKNOWN_TOOL };
                self.calls.get_or_create(labels!(tool = tool, state = ending)).inc();
            }
            _ => {}
        }
    }
}

fn model_of(task: &Task) -> &str {
    task.prompt.as_ref().map_or("", |brief| &brief.model)
}

impl MonitorLoop {
    /// In the OpenMetrics text format.
    pub async fn render_metrics(&self) -> EngineResult<String> {
        let (servers, process) = (self.context.client.servers().await?, self.context.client.process_stats().await?);
        let mut page = String::new();
        // Writing to a string cannot fail.
        let _ = text::encode_registry(&mut page, &self.metrics.registry)
            .and_then(|()| text::encode(&mut page, &self.gauges(&servers, process)));
        Ok(page)
    }

    /// How things stand at a scrape.
    fn gauges(&self, servers: &[ServerView], process: Option<ProcessStats>) -> Registry {
        let mut registry = Registry::with_prefix(PREFIX);
        let (to, state) = (&mut registry, &self.state);
        for (name, help, value) in [
            ("open_runs", "Runs with a live task or an inbox item", state.runs.len()),
            ("backlog", "Tasks that wait for a slot or a free agent", self.backlog()),
            ("journal_fault", "1 while the journal cannot be written", self.journal_failed.into()),
        ] {
            register(to, name, help, <Gauge>::default()).set(value as i64);
        }
        if let Some(ProcessStats { cpu, resident }) = process {
            let seconds = Counter::<f64, AtomicU64>::default();
            register(to, "process_cpu_seconds", "User and system time of this process", seconds)
                .inc_by(cpu.as_secs_f64());
            register(to, "process_resident_memory_bytes", "Memory of this process", <Gauge>::default())
                .set(resident as i64);
        }
        let mut gauges = |name, help| register(to, name, help, Gauges::default());
        gauges("build_info", "Always 1").get_or_create(labels!(version = env!("CARGO_PKG_VERSION"))).set(1);

        let live = gauges("live_tasks", "Tasks that have not ended");
        for task in state.tasks.values().filter(|task| task.is_live()) {
            let waiting_on = task.waiting_on().map_or_else(|| "parent".into(), |what| what.to_string());
            live.get_or_create(labels!(agent = task.agent, waiting_on = waiting_on)).inc();
        }
        let inbox = gauges("inbox_items", "Items that wait for the operator");
        for kind in [ItemKind::Approval, ItemKind::UnknownOutcome, ItemKind::Question, ItemKind::HeldFailure] {
            let items = state.inbox.values().filter(|item| item.ask.kind == kind).count();
            inbox.get_or_create(labels!(kind = kind)).set(items as i64);
        }
        let alerts = gauges("alerts_firing", "Episodes under way");
        for rule in AlertKind::ALL {
            alerts.get_or_create(labels!(rule = rule)).set(self.alerts.firing(rule, &self.rules) as i64);
        }

        let states = gauges("mcp_server_state", "1 for the state that a server is in");
        let busy = gauges("mcp_busy_calls", "Calls in flight or waiting their turn");
        let connections = gauges("mcp_connections", "Open connections");
        let pool = gauges("mcp_pool_size", "The most connections that a server may have");
        for ServerView { status, .. } in servers {
            states.get_or_create(labels!(server = status.name, state = status.state)).set(1);
            busy.get_or_create(labels!(server = status.name)).set(status.busy as i64);
            connections.get_or_create(labels!(server = status.name)).set(status.connections as i64);
            if let Some(size) = status.pool_size {
                pool.get_or_create(labels!(server = status.name)).set(size as i64);
            }
        }

        let deliveries = register(to, "deliveries", "Spans and webhook messages, by outcome", Counters::default());
        for stats in &self.deliveries {
            for (outcome, count) in [("delivered", &stats.delivered), ("dropped", &stats.dropped)] {
                deliveries.get_or_create(labels!(to = stats.name, outcome = outcome)).inc_by(count.load(Relaxed));
            }
        }
        registry
    }
}
