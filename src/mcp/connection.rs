//! One connection to a server, over whichever transport and generation of the protocol it turns out to speak.

use std::{
    collections::{HashMap, VecDeque},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use futures_util::TryFutureExt;
use rmcp::{
    RoleClient,
    model::{ProgressToken, ProtocolVersion, RequestId, ServerCapabilities},
    service::{ClientInitializeError, ClientLifecycleMode, RunningService, serve_client_with_lifecycle_and_ct},
    transport::Transport,
};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::{
    handler::McpClientHandler,
    host::HostContext,
    locked,
    log::ServerLog,
    request::RequestState,
    server::{DEFAULT_TIMEOUT, McpServer},
    transport::{LineTransport, McpEndpoint, McpTransport, http, sse, stdio, websocket},
};
use crate::{
    outbound::root_cause,
    protocol::{push_bounded, truncate},
};

/// `npx` and `uvx` download the server on its first start.
const PROCESS_START_TIMEOUT: Duration = Duration::from_secs(120);
/// Time for the cancellations of the last calls to get out.
const CLOSE_DELAY: Duration = Duration::from_millis(50);
const REPORTED_STDERR_LINES: usize = 3;

/// The connection closes when this is dropped.
pub struct McpConnection {
    pub service: Arc<RunningService<RoleClient, McpClientHandler>>,
    pub state: Arc<McpConnectionState>,
    pub transport: McpTransport,
}

/// One way to try to reach a server.
#[derive(Clone, Copy, PartialEq)]
pub struct ConnectMethod {
    pub transport: McpTransport,
    /// Begin with `server/discover`, on which some older servers exit.
    pub probe: bool,
}

/// What a connection shares with its transport, its handler and its process.
#[derive(Default)]
pub struct McpConnectionState {
    pub log: Arc<ServerLog>,
    pub shared: Arc<HostContext>,
    pub closed: CancellationToken,
    retired: AtomicBool,
    /// A call has timed out, and the server has not been heard from since.
    pub may_be_hung: AtomicBool,
    pub requests: Mutex<HashMap<ProgressToken, (RequestId, Arc<RequestState>)>>,
    /// Questions that the server has open.
    pub open_questions: AtomicUsize,
    pub list_changed: Notify,
    pub close_reason: Mutex<McpCloseReason>,
    /// Held by the process's supervisor until `close_reason` is complete.
    pub close_reason_lock: tokio::sync::Mutex<()>,
}

#[derive(Default)]
pub struct McpCloseReason {
    /// What the transport saw, as words that follow "it".
    pub cause: Option<String>,
    /// Trying another transport or handshake would not help.
    pub fatal: bool,
    pub needs_login: bool,
    stderr: VecDeque<String>,
    stray_stdout: Option<String>,
}

impl McpConnectionState {
    fn new(server: &McpServer) -> Arc<Self> {
        let closed = server.shared.stopping.child_token();
        Arc::new(Self { log: server.log.clone(), shared: server.shared.clone(), closed, ..Self::default() })
    }

    /// Lets running calls finish, and makes the next call open a new connection.
    pub fn retire(&self) {
        self.retired.store(true, SeqCst);
    }

    pub fn needs_login(&self) -> bool {
        locked(&self.close_reason).needs_login
    }

    pub fn describe(&self, what: &str) -> String {
        self.log.sanitize(&format!("the server `{}` {what}", self.log.server))
    }

    pub fn record_stdout(&self, text: &str) {
        locked(&self.close_reason).stray_stdout = Some(self.log.record("stdout", text));
    }

    pub fn record_stderr(&self, text: &str) {
        let (line, mut reason) = (self.log.record("stderr", text), locked(&self.close_reason));
        // A stack trace would push out the error that it belongs to.
        if text.starts_with(char::is_whitespace) && !reason.stderr.is_empty() {
            return;
        }
        push_bounded(&mut reason.stderr, line, REPORTED_STDERR_LINES);
    }

    /// Why a closed connection closed.
    pub async fn close_cause(&self) -> String {
        drop(self.close_reason_lock.lock().await);
        if self.shared.stopping.is_cancelled() {
            return "Flightdeck is shutting down".into();
        }
        let cause = locked(&self.close_reason).cause.clone();
        format!("it {}{}", cause.as_deref().unwrap_or("closed the connection"), self.last_output())
    }

    fn last_output(&self) -> String {
        let reason = locked(&self.close_reason);
        let stderr: Vec<&str> = reason.stderr.iter().map(|line| truncate(line, 200)).collect();
        let stderr = (!stderr.is_empty()).then(|| format!("; its last stderr: {}", stderr.join(" | ")));
        let noise =
            reason.stray_stdout.as_ref().map(|line| format!("; on stdout, and not MCP: {}", truncate(line, 200)));
        stderr.into_iter().chain(noise).collect()
    }
}

impl McpConnection {
    /// The error is a cause and a hint.
    pub async fn open(server: &McpServer) -> Result<Self, String> {
        let mut methods = McpTransport::connect_methods(server);
        let known = *locked(&server.last_connect_method);
        methods.sort_by_key(|method| Some(*method) != known);
        // If all fail, the last error of the most likely transport is reported.
        let (likeliest, mut error) = (methods[0].transport, "Flightdeck is shutting down".to_owned());
        for method in methods {
            if server.shared.stopping.is_cancelled() {
                break;
            }
            let state = McpConnectionState::new(server);
            let close = state.closed.clone().drop_guard();
            let timeout = if server.config.url.is_empty() { PROCESS_START_TIMEOUT } else { DEFAULT_TIMEOUT };
            let Ok(attempt) = tokio::time::timeout(timeout, try_connect(server, method, &state)).await else {
                let (seconds, output) = (timeout.as_secs(), state.last_output());
                return Err(format!("it gave no answer in {seconds} s{output}; {}", method.transport.hint()));
            };
            match attempt {
                Ok(service) => {
                    close.disarm();
                    *locked(&server.last_connect_method) = Some(method);
                    *locked(&state.close_reason) = McpCloseReason::default();
                    state.retired.store(false, SeqCst);
                    return Ok(Self { service: Arc::new(service), state, transport: method.transport });
                }
                Err(cause) if locked(&state.close_reason).fatal => {
                    locked(&server.health).needs_login = state.needs_login();
                    return Err(cause);
                }
                Err(cause) if method.transport == likeliest => error = format!("{cause}; {}", method.transport.hint()),
                Err(_) => {}
            }
        }
        Err(error)
    }

    /// Returns once its process has ended, so that the next one finds its files and ports free.
    pub async fn close(self) {
        self.state.closed.cancel();
        drop(self.state.close_reason_lock.lock().await);
    }

    pub fn is_open(&self) -> bool {
        !self.state.closed.is_cancelled() && !self.state.retired.load(SeqCst) && !self.service.is_transport_closed()
    }

    pub fn protocol(&self) -> String {
        self.service.peer_info().map(|info| info.protocol_version.to_string()).unwrap_or_default()
    }

    /// From 2026-07-28 on there is no session, ping or request from the server.
    pub fn is_stateless(&self) -> bool {
        self.service.peer_info().is_some_and(|info| !info.protocol_version.has_initialize())
    }

    pub fn offers(&self, test: impl FnOnce(&ServerCapabilities) -> bool) -> bool {
        self.service.peer_info().is_some_and(|info| test(&info.capabilities))
    }

    pub fn announces_changes(&self) -> bool {
        self.offers(|capabilities| capabilities.tools.as_ref().is_some_and(|tools| tools.list_changed == Some(true)))
    }
}

impl Drop for McpConnection {
    fn drop(&mut self) {
        let service = self.service.clone();
        let close = self.state.closed.clone().drop_guard();
        super::request::in_background(async move {
            tokio::time::sleep(CLOSE_DELAY).await;
            drop((service, close));
        });
    }
}

async fn try_connect(
    server: &McpServer,
    method: ConnectMethod,
    state: &Arc<McpConnectionState>,
) -> Result<RunningService<RoleClient, McpClientHandler>, String> {
    // An entry that cannot be used is no better with another transport or handshake.
    let mark_fatal = |_: &String| locked(&state.close_reason).fatal = true;
    let endpoint = McpEndpoint::new(server, state, method.transport == McpTransport::Websocket).inspect_err(mark_fatal);
    match (method.transport, &server.open) {
        (_, Some(open)) => {
            let (reader, writer) = tokio::io::split(open());
            handshake(LineTransport::over(reader, writer, state), method, state).await
        }
        (McpTransport::Stdio | McpTransport::InProcess, _) => {
            handshake(stdio::start(server, state).inspect_err(mark_fatal)?, method, state).await
        }
        (McpTransport::Http, _) => handshake(http::open(endpoint.await?), method, state).await,
        (McpTransport::Sse, _) => handshake(sse::open(endpoint.await?).await?, method, state).await,
        (McpTransport::Websocket, _) => handshake(websocket::open(endpoint.await?).await?, method, state).await,
    }
}

async fn handshake(
    transport: impl Transport<RoleClient> + 'static,
    method: ConnectMethod,
    state: &Arc<McpConnectionState>,
) -> Result<RunningService<RoleClient, McpClientHandler>, String> {
    let lifecycle = if method.probe {
        ClientLifecycleMode::Auto { preferred_versions: vec![ProtocolVersion::LATEST], legacy_version: None }
    } else {
        ClientLifecycleMode::Initialize
    };
    let handler = McpClientHandler(state.clone());
    let error = match serve_client_with_lifecycle_and_ct(handler, transport, lifecycle, state.closed.clone()).await {
        Ok(service) => return Ok(service),
        Err(ClientInitializeError::LegacyFallbackFailed { fallback, .. }) => *fallback,
        Err(error) => error,
    };
    let was_closed = state.closed.is_cancelled() || matches!(error, ClientInitializeError::TransportError { .. });
    if was_closed || locked(&state.close_reason).cause.is_some() {
        state.closed.cancel();
        return Err(state.close_cause().await);
    }
    Err(format!("the handshake failed: {}", truncate(&root_cause(&error), 300)))
}
