//! The HTTP listener: what it serves, and the checks made before it opens.

mod accept;
mod budget;
mod guard;
mod tokens;

use std::{io, net::SocketAddr, path::PathBuf, sync::Arc};

pub use accept::HttpListener;
use axum::{Router, extract::DefaultBodyLimit, http::StatusCode, middleware::from_fn_with_state};
pub use budget::MemoryReservation;
pub use guard::{CALLERS_ONLY_HEADER, HttpRejection, missing_token, read_limited_body, reject};
pub(super) use tokens::stored_token;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::{client::Client, config::Cluster, journal::StateFolder, secrets::Secrets};

/// Who sent a request. Every request to a route that needs a caller's token has one in its extensions.
#[derive(Debug, Clone, PartialEq)]
pub struct HttpCaller {
    pub name: String,
}

/// Who asks for an operator's route, in its request's extensions.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct HttpOperator {
    pub read_only: bool,
}

/// What the listener and monitoring need of this process's engine.
pub struct EngineAccess {
    pub client: Client,
    pub cluster: watch::Receiver<Arc<Cluster>>,
    pub secrets: Secrets,
    pub folder: StateFolder,
}

/// What routes are built from.
#[derive(Clone)]
pub struct HttpState {
    pub client: Client,
    /// The definitions in force, which `reload` replaces.
    pub cluster: watch::Receiver<Arc<Cluster>>,
    pub secrets: Secrets,
    pub folder: StateFolder,
    /// The listener's own address, with no `/` at its end.
    pub url: String,
    pub options: ListenOptions,
    /// Canceled once the engine has drained: streams should then end.
    pub closing: CancellationToken,
}

impl HttpState {
    pub fn cluster(&self) -> Arc<Cluster> {
        self.cluster.borrow().clone()
    }

    /// Whether a caller that was let in under `earlier` has lost its token `now`. A token that was replaced is lost.
    pub fn has_lost_token(&self, caller: &str, earlier: &Cluster, now: &Cluster) -> bool {
        let token =
            |cluster: &Cluster| cluster.variable_hashes.get(&cluster.serve.tokens.get(caller)?.token_env).copied();
        token(earlier) != token(now) || !tokens::has_token(caller, now, &self.options)
    }

    /// Completes when the caller has lost its token, or `is_granted` does not hold for the definitions in force.
    pub async fn caller_revoked(&self, caller: &str, is_granted: impl Fn(&Cluster) -> bool) {
        let earlier = self.cluster();
        self.wait_for_cluster(|now| self.has_lost_token(caller, &earlier, now) || !is_granted(now)).await
    }

    /// Completes when `condition` holds for the definitions in force.
    pub async fn wait_for_cluster(&self, condition: impl Fn(&Cluster) -> bool) {
        if self.cluster.clone().wait_for(|cluster| condition(cluster)).await.is_err() {
            std::future::pending().await
        }
    }
}

/// What the command line says about the listener.
#[derive(Debug, Clone)]
pub struct ListenOptions {
    pub address: SocketAddr,
    pub no_auth: bool,
    pub plain_http: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum ListenError {
    /// The flags, the environment or the cluster file are wrong.
    #[error("{0}")]
    Settings(String),
    #[error("cannot listen on {0}: {1}; name another address with --listen")]
    Bind(SocketAddr, io::Error),
    #[error("cannot keep a token in {0}: {1}")]
    TokenFile(PathBuf, io::Error),
}

impl ListenOptions {
    fn check(&self, cluster: &Cluster) -> Result<(), ListenError> {
        let address = self.address;
        if self.no_auth && !self.is_loopback() {
            return Err(ListenError::Settings(format!("--no-auth works on loopback only, and {address} is not")));
        }
        if cluster.serve.tls.is_none() && !self.plain_http && !self.is_loopback() {
            return Err(ListenError::Settings(format!(
                "{address} is not loopback, so tokens would cross the network unencrypted; \
                 set `serve.tls` in the cluster file, or pass --plain-http if a proxy in front does TLS"
            )));
        }
        Ok(())
    }

    fn is_loopback(&self) -> bool {
        self.address.ip().to_canonical().is_loopback()
    }
}

/// Every route, behind the checks that it needs.
fn routes(http: &HttpState, guard: &Arc<guard::CurrentGuard>, metrics: Router) -> Router {
    let (open, a2a) = super::a2a::routes(http);
    let for_callers = a2a.merge(super::gateway::routes(http));
    let for_operators = super::control::routes(http);

    let behind = |routes: Router, audience| routes.layer(from_fn_with_state((guard.clone(), audience), guard::admit));
    let unknown = async || reject(StatusCode::NOT_FOUND, "nothing is served at this path");
    behind(open, guard::Audience::Public)
        .merge(behind(super::hooks::routes(http).merge(super::links::routes(http)), guard::Audience::Signed))
        .merge(behind(for_operators, guard::Audience::Operators))
        .merge(behind(for_callers.merge(metrics).fallback(unknown), guard::Audience::Callers))
        // The guard has read the body, within the cluster's own limit.
        .layer(DefaultBodyLimit::disable())
}
