//! Starts and stops monitoring, and serves `/metrics`. It is a client of the engine, which never waits for it.

use std::{
    collections::VecDeque,
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use axum::{
    Extension, Router,
    http::{StatusCode, header::CONTENT_TYPE},
    response::IntoResponse,
    routing::get,
};
use tokio::{
    sync::{mpsc, oneshot},
    task::JoinHandle,
    time::timeout,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{outlet::Account, watch::Watch};
use crate::{
    config::{Cluster, DEFAULT_CALLER},
    protocol::*,
    secrets::Secrets,
    serve::http::{Caller, refusal},
};

/// How long an exit waits for a collector or a webhook.
const FLUSH_WAIT: Duration = Duration::from_secs(3);
const KEPT_NOTICES: usize = 20;
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub struct Setup {
    pub client: Client,
    pub cluster: Arc<Cluster>,
    pub secrets: Secrets,
    /// Where the alert rules keep their samples and episodes.
    pub alerts_file: PathBuf,
    /// The journal's last event when the engine opened it. Those after it are news.
    pub after: Seq,
    /// Nobody asked for monitoring, so `OTEL_*` variables that are meant for other programs send no traces.
    pub alerts_only: bool,
}

/// What the parts of monitoring have in common.
#[derive(Clone)]
pub struct Shared {
    pub client: Client,
    pub secrets: Secrets,
    pub closing: CancellationToken,
    /// The tasks that empty the queues.
    pub senders: TaskTracker,
    notices: Arc<Mutex<VecDeque<String>>>,
}

impl Shared {
    /// Into the journal, and so the console; into the log; and onto stderr at the end.
    pub fn notice(&self, text: String) {
        let text = self.secrets.redact_owned(text);
        tracing::warn!("{text}");
        drop(self.client.submit(Command::Notice { text: text.clone() }));
        let mut kept = self.notices.lock().unwrap_or_else(PoisonError::into_inner);
        if kept.len() == KEPT_NOTICES {
            kept.pop_front();
        }
        kept.push_back(text);
    }
}

pub struct Monitor {
    shared: Shared,
    cluster: Arc<Cluster>,
    scrapes: mpsc::Sender<oneshot::Sender<String>>,
    watch: JoinHandle<Vec<Arc<Account>>>,
}

impl Monitor {
    pub fn start(setup: Setup) -> Self {
        let shared = Shared {
            client: setup.client.acting_as("monitoring"),
            secrets: setup.secrets.clone(),
            closing: CancellationToken::new(),
            senders: TaskTracker::new(),
            notices: Arc::default(),
        };
        let (scrapes, requests) = mpsc::channel(16);
        let cluster = setup.cluster.clone();
        Self { watch: tokio::spawn(Watch::new(setup, shared.clone()).run(requests)), shared, cluster, scrapes }
    }

    /// For the listener to put behind a caller's token.
    pub fn routes(&self) -> Router {
        let (scrapes, cluster) = (self.scrapes.clone(), self.cluster.clone());
        let scrape = move |Extension(caller): Extension<Caller>| async move {
            // Metrics name every agent, tool and cost, which a token with a narrow grant has no right to.
            if !cluster.serve.tokens.get(&caller.name).map_or(caller.name == DEFAULT_CALLER, |grant| grant.metrics) {
                return refusal(StatusCode::FORBIDDEN, "this token needs `metrics: true` under `serve.tokens`");
            }
            let (reply, page) = oneshot::channel();
            let _ = scrapes.send(reply).await;
            match page.await {
                Ok(page) => ([(CONTENT_TYPE, OPEN_METRICS)], page).into_response(),
                Err(_) => refusal(StatusCode::SERVICE_UNAVAILABLE, "monitoring has stopped"),
            }
        };
        Router::new().route("/metrics", get(scrape))
    }

    /// Takes in all that has happened and sends what is queued; the engine must still be up. Gives the latest notices.
    pub async fn close(self) -> Vec<String> {
        let Self { shared, watch, .. } = self;
        shared.closing.cancel();
        let accounts = watch.await.unwrap_or_default();
        shared.senders.close();
        let _ = timeout(FLUSH_WAIT, shared.senders.wait()).await;
        accounts.iter().for_each(|account| account.close());
        // Answered once the notices before it are committed.
        let _ = shared.client.overview().await;
        shared.notices.lock().unwrap_or_else(PoisonError::into_inner).drain(..).collect()
    }
}
