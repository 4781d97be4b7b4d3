//! Opens the port, takes its connections, with TLS if there is a certificate, and closes it in good order.

use std::{io, net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use axum::Router;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpSocket},
    sync::watch,
};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        ServerConfig,
        crypto::aws_lc_rs,
        pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    },
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{EngineAccess, HttpState, ListenError, ListenOptions, guard::CurrentGuard, tokens::BearerTokens};
use crate::config::{Cluster, TlsConfig};

/// For a handshake or a request's headers, and so also for an idle connection.
const HEADER_TIMEOUT: Duration = Duration::from_secs(75);
/// How long connections get to send what they have, once the engine has drained.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);
const RESERVED_FILES: u64 = 1024;
/// With a low limit, the connections past it must still be accepted, so that they are closed and do not hang.
const MIN_BACKLOG: u32 = 128;

pub struct HttpListener {
    pub address: SocketAddr,
    /// Of the address itself, whatever `public_url` says.
    pub url: String,
    pub token_file: Option<PathBuf>,
    state: HttpState,
    tls: Option<TlsConfig>,
    refusing: CancellationToken,
    connections: TaskTracker,
}

impl HttpListener {
    pub async fn bind(options: &ListenOptions, engine: EngineAccess, metrics: Router) -> Result<Self, ListenError> {
        let EngineAccess { client, cluster: definitions, secrets, folder } = engine;
        let cluster = definitions.borrow().clone();
        options.check(&cluster)?;
        let tls = cluster.serve.tls.as_ref().map(|files| acceptor(&cluster, files)).transpose()?;
        let tokens = BearerTokens::load(&cluster, options, &folder, &secrets)?;
        let unbound = |error| ListenError::Bind(options.address, error);
        let port = open_port(options.address, &cluster).map_err(unbound)?;
        let address = port.local_addr().map_err(unbound)?;
        let url = format!("{}://{address}", if tls.is_some() { "https" } else { "http" });
        let (options, closing) = (options.clone(), CancellationToken::new());
        let state = HttpState { client, cluster: definitions, secrets, folder, url: url.clone(), options, closing };
        let routes = super::routes(&state, &Arc::new(CurrentGuard::new(&state, &cluster, tokens.holders)), metrics);
        let (connections, refusing) = (TaskTracker::new(), CancellationToken::new());
        let accepting = accept(port, tls, routes, state.cluster.clone(), connections.clone(), refusing.clone());
        tokio::spawn(refusing.clone().run_until_cancelled_owned(accepting));
        Ok(Self { address, url, token_file: tokens.file, state, tls: cluster.serve.tls.clone(), refusing, connections })
    }

    /// A check for the engine to make before a reload. It refuses tokens that the listener could not use, and
    /// returns a note about anything that has to wait for a restart.
    pub fn reload_check(&self) -> impl Fn(&Cluster) -> Result<Option<String>, String> + Send + Sync + use<> {
        let HttpState { options, folder, secrets, .. } = self.state.clone();
        let tls = self.tls.clone();
        move |cluster| {
            BearerTokens::load(cluster, &options, &folder, &secrets).map_err(|error| {
                format!("{error}. The engine has the variables that it was started with, so a new one needs a restart")
            })?;
            Ok((cluster.serve.tls != tls)
                .then(|| "The change to `serve.tls` applies when the engine next starts.".into()))
        }
    }

    /// Takes no more connections or requests. Those under way go on.
    pub fn stop_accepting(&self) {
        self.refusing.cancel();
    }

    pub async fn close(self) {
        self.stop_accepting();
        self.state.closing.cancel();
        self.connections.close();
        let _ = tokio::time::timeout(CLOSE_TIMEOUT, self.connections.wait()).await;
    }
}

/// The backlog has room for a burst of as many connections as are allowed. One that finds it full waits for a second.
fn open_port(address: SocketAddr, cluster: &Cluster) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(cluster.serve.limits.max_connections.get().clamp(MIN_BACKLOG, i32::MAX as u32))
}

/// Connections must leave the engine files for its models, servers and tools, or its tasks would fail.
fn connection_limit(cluster: &Cluster) -> u64 {
    let connections = cluster.serve.limits.max_connections.get().into();
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let Some(current) = current else { return connections };
    // No higher than need be, since child processes inherit it.
    let wanted = maximum.unwrap_or(u64::MAX).min(connections + RESERVED_FILES).max(current);
    let files = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum }).map_or(current, |()| wanted);
    let room = files - RESERVED_FILES.min(files / 2);
    if room < connections {
        tracing::warn!("the limit of {files} open files leaves room for {room} connections");
    }
    room.min(connections)
}

async fn accept(
    mut port: TcpListener,
    tls: Option<TlsAcceptor>,
    routes: Router,
    mut cluster: watch::Receiver<Arc<Cluster>>,
    connections: TaskTracker,
    refusing: CancellationToken,
) {
    // Made ready once, not for each request.
    let routes: Router = routes.with_state(());
    let mut max = connection_limit(&cluster.borrow_and_update());
    let mut full = false;
    loop {
        let (stream, _) = axum::serve::Listener::accept(&mut port).await;
        if cluster.has_changed().unwrap_or(false) {
            max = connection_limit(&cluster.borrow_and_update());
        }
        if connections.len() as u64 >= max {
            if !std::mem::replace(&mut full, true) {
                tracing::warn!("{max} connections are open, so more are closed; see `serve.limits.max_connections`");
            }
            continue;
        }
        full = false;
        let _ = stream.set_nodelay(true);
        let (tls, routes, refusing) = (tls.clone(), routes.clone(), refusing.clone());
        connections.spawn(async move {
            let Some(tls) = tls else { return serve_connection(stream, routes, refusing).await };
            if let Ok(Ok(stream)) = tokio::time::timeout(HEADER_TIMEOUT, tls.accept(stream)).await {
                serve_connection(stream, routes, refusing).await;
            }
        });
    }
}

async fn serve_connection(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    routes: Router,
    refusing: CancellationToken,
) {
    let connection = hyper::server::conn::http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEADER_TIMEOUT)
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes))
        .with_upgrades();
    let mut connection = std::pin::pin!(connection);
    if refusing.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        let _ = connection.await;
    }
}

fn acceptor(cluster: &Cluster, files: &TlsConfig) -> Result<TlsAcceptor, ListenError> {
    let [certificate, key] = [&files.certificate, &files.key].map(|file| cluster.resolve_path(file));
    let unreadable = |what: &str, file: &PathBuf, error| {
        ListenError::Settings(format!("cannot read `serve.tls.{what}`, {}, as PEM: {error}", file.display()))
    };
    let chain = CertificateDer::pem_file_iter(&certificate)
        .and_then(Iterator::collect)
        .map_err(|error| unreadable("certificate", &certificate, error))?;
    let key = PrivateKeyDer::from_pem_file(&key).map_err(|error| unreadable("key", &key, error))?;
    let config = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
        .map_err(|error| {
            ListenError::Settings(format!("cannot use the certificate and key of `serve.tls`: {error}"))
        })?;
    Ok(Arc::new(config).into())
}
