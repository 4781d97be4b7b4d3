//! Starts and stops monitoring, and serves `/metrics`. It is a client of the engine, which never waits for it.

use std::{
    collections::VecDeque,
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use axum::{
    Extension, Router,
    http::{StatusCode, header::CONTENT_TYPE},
    routing::get,
};
use tokio::{
    sync::{mpsc, oneshot, watch},
    task::JoinHandle,
    time::timeout,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{event_loop::MonitorLoop, exporter::DeliveryStats};
use crate::{
    client::Client,
    config::{Cluster, DEFAULT_CALLER},
    protocol::*,
    secrets::Secrets,
    serve::http::{EngineAccess, HttpCaller, reject},
};

/// How long an exit waits for a collector or a webhook.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_NOTICES: usize = 20;
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// What the parts of monitoring have in common.
#[derive(Clone)]
pub struct MonitorContext {
    pub client: Client,
    pub secrets: Secrets,
    pub closing: CancellationToken,
    /// Whether `/metrics` is served. Without that or a `monitoring` block, `OTEL_*` variables are taken to be meant
    /// for other programs, and no traces are sent.
    pub listening: Arc<AtomicBool>,
    /// The address of this process's listener, once it is open.
    pub listener_url: Arc<OnceLock<String>>,
    /// The tasks that empty the queues.
    pub senders: TaskTracker,
    notices: Arc<Mutex<VecDeque<String>>>,
}

impl MonitorContext {
    /// Writes a notice to the journal, which the console shows, and to the log. It is also printed at exit.
    pub fn notice(&self, text: String) {
        let text = self.secrets.redact_owned(text);
        tracing::warn!("{text}");
        drop(self.client.submit(Command::Notice { text: text.clone() }));
        push_bounded(&mut locked(&self.notices), text, MAX_NOTICES);
    }
}

pub struct Monitor {
    context: MonitorContext,
    cluster: watch::Receiver<Arc<Cluster>>,
    scrapes: mpsc::Sender<oneshot::Sender<String>>,
    follower: JoinHandle<Vec<Arc<DeliveryStats>>>,
}

impl Monitor {
    /// `after` is the journal's last event when the engine opened it. Only later events are reported.
    pub fn start(engine: EngineAccess, after: Seq) -> Self {
        let context = MonitorContext {
            client: engine.client.acting_as("monitoring"),
            secrets: engine.secrets.clone(),
            closing: CancellationToken::new(),
            listening: Arc::default(),
            listener_url: Arc::default(),
            senders: TaskTracker::new(),
            notices: Arc::default(),
        };
        let (scrapes, requests) = mpsc::channel(16);
        let cluster = engine.cluster.clone();
        let follower = tokio::spawn(MonitorLoop::new(engine, after, context.clone()).run(requests));
        Self { context, cluster, scrapes, follower }
    }

    /// Approval links lead to this address, unless the cluster has a `serve.public_url`.
    pub fn set_listener_url(&self, url: &str) {
        let _ = self.context.listener_url.set(url.into());
    }

    /// For the listener to put behind a caller's token.
    pub fn routes(&self) -> Router {
        self.context.listening.store(true, Relaxed);
        let (scrapes, cluster) = (self.scrapes.clone(), self.cluster.clone());
        let scrape = move |Extension(caller): Extension<HttpCaller>| async move {
            // Metrics name every agent, tool and cost, which a token with a narrow grant has no right to.
            let granted = cluster.borrow().serve.tokens.get(&caller.name).map(|grant| grant.metrics);
            if !granted.unwrap_or(caller.name == DEFAULT_CALLER) {
                return Err(reject(StatusCode::FORBIDDEN, "this token needs `metrics: true` under `serve.tokens`"));
            }
            let (reply, page) = oneshot::channel();
            let _ = scrapes.send(reply).await;
            let page = page.await.map_err(|_| reject(StatusCode::SERVICE_UNAVAILABLE, "monitoring has stopped"))?;
            Ok(([(CONTENT_TYPE, OPEN_METRICS)], page))
        };
        Router::new().route("/metrics", get(scrape))
    }

    /// Takes in all that has happened and sends what is queued; the engine must still be up. Gives the latest notices.
    pub async fn close(self) -> Vec<String> {
        let Self { context, follower, .. } = self;
        context.closing.cancel();
        let deliveries = follower.await.unwrap_or_default();
        context.senders.close();
        let _ = timeout(FLUSH_TIMEOUT, context.senders.wait()).await;
        for stats in deliveries {
            stats.report_lost();
        }
        // Answered once the notices before it are committed.
        let _ = context.client.overview().await;
        locked(&context.notices).drain(..).collect()
    }
}
