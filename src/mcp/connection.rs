//! One connection to a server, over whichever transport and generation of the protocol it turns out to speak.

use std::{
    collections::{HashMap, VecDeque},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use rmcp::{
    RoleClient,
    model::{ProgressToken, ProtocolVersion, RequestId, ServerCapabilities},
    service::{ClientInitializeError, ClientLifecycleMode, RunningService, serve_client_with_lifecycle_and_ct},
    transport::Transport,
};
use tokio::sync::Notify;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{
    handler::McpClientHandler,
    host::HostContext,
    locked,
    log::ServerLog,
    request::RequestState,
    server::{DEFAULT_TIMEOUT, McpServer},
    transport::{LineTransport, McpTransport, http, sse, stdio, websocket},
};
use crate::{outbound::root_cause, protocol::truncate};

/// `npx` and `uvx` download the server on its first start.
const PROCESS_START_TIMEOUT: Duration = Duration::from_secs(120);
/// Time for the cancellations of the last calls to get out.
const CLOSE_DELAY: Duration = Duration::from_millis(50);
const REPORTED_STDERR_LINES: usize = 3;

/// Dropping it closes it.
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
    /// Held by the process's supervisor until `ending` is complete.
    pub close_reason_lock: tokio::sync::Mutex<()>,
}

#[derive(Default)]
pub struct McpCloseReason {
    /// What the transport saw, as words that follow "it".
    pub cause: Option<String>,
    /// No other transport or handshake would fare better.
    pub fatal: bool,
    pub needs_login: bool,
    stderr: VecDeque<String>,
    stray_stdout: Option<String>,
}

impl McpConnectionState {
    fn new(server: &McpServer) -> Arc<Self> {
        Arc::new(Self {
            log: server.log.clone(),
            shared: server.shared.clone(),
            closed: server.shared.stopping.child_token(),
            retired: AtomicBool::default(),
            may_be_hung: AtomicBool::default(),
            requests: Mutex::default(),
            open_questions: AtomicUsize::default(),
            list_changed: Notify::new(),
            close_reason: Mutex::default(),
            close_reason_lock: tokio::sync::Mutex::default(),
        })
    }

    /// Calls in flight go on, and the next one makes a new connection.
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
        let (line, mut ending) = (self.log.record("stderr", text), locked(&self.close_reason));
        // A stack trace would push out the error that it belongs to.
        if text.starts_with(char::is_whitespace) && !ending.stderr.is_empty() {
            return;
        }
        if ending.stderr.len() == REPORTED_STDERR_LINES {
            ending.stderr.pop_front();
        }
        ending.stderr.push_back(line);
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
        let ending = locked(&self.close_reason);
        let stderr: Vec<&str> = ending.stderr.iter().map(|line| truncate(line, 200)).collect();
        let stderr = (!stderr.is_empty()).then(|| format!("; its last stderr: {}", stderr.join(" | ")));
        let noise =
            ending.stray_stdout.as_ref().map(|line| format!("; on stdout, and not MCP: {}", truncate(line, 200)));
        stderr.into_iter().chain(noise).collect()
    }
}

impl McpConnection {
    /// The error is a cause and a hint.
    pub async fn open(server: &McpServer) -> Result<Self, String> {
        let mut ways = McpTransport::connect_methods(server);
        let known = *locked(&server.last_connect_method);
        ways.sort_by_key(|way| Some(*way) != known);
        // The failure of the likeliest transport's last handshake says the most.
        let (likeliest, mut told) = (ways[0].transport, "Flightdeck is shutting down".to_owned());
        for way in ways.into_iter().take_while(|_| !server.shared.stopping.is_cancelled()) {
            let link = McpConnectionState::new(server);
            let close: DropGuard = link.closed.clone().drop_guard();
            let patience = if server.config.url.is_empty() { PROCESS_START_TIMEOUT } else { DEFAULT_TIMEOUT };
            let Ok(attempt) = tokio::time::timeout(patience, try_connect(server, way, &link)).await else {
                let (seconds, output) = (patience.as_secs(), link.last_output());
                return Err(format!("it gave no answer in {seconds} s{output}; {}", way.transport.hint()));
            };
            match attempt {
                Ok(service) => {
                    close.disarm();
                    *locked(&server.last_connect_method) = Some(way);
                    *locked(&link.close_reason) = McpCloseReason::default();
                    link.retired.store(false, SeqCst);
                    return Ok(Self { service: Arc::new(service), state: link, transport: way.transport });
                }
                Err(cause) if locked(&link.close_reason).fatal => {
                    locked(&server.health).needs_login = link.needs_login();
                    return Err(cause);
                }
                Err(cause) if way.transport == likeliest => told = format!("{cause}; {}", way.transport.hint()),
                Err(_) => {}
            }
        }
        Err(told)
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

    pub fn offers(&self, look: impl FnOnce(&ServerCapabilities) -> bool) -> bool {
        self.service.peer_info().is_some_and(|info| look(&info.capabilities))
    }

    pub fn announces_changes(&self) -> bool {
        self.offers(|has| has.tools.as_ref().is_some_and(|tools| tools.list_changed == Some(true)))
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
    way: ConnectMethod,
    link: &Arc<McpConnectionState>,
) -> Result<RunningService<RoleClient, McpClientHandler>, String> {
    match (way.transport, &server.open) {
        (_, Some(open)) => {
            let (reader, writer) = tokio::io::split(open());
            handshake(LineTransport::over(reader, writer, link), way, link).await
        }
        (McpTransport::Stdio | McpTransport::InProcess, _) => {
            let started = stdio::start(server, link).inspect_err(|_| locked(&link.close_reason).fatal = true);
            handshake(started?, way, link).await
        }
        (McpTransport::Http, _) => handshake(http::open(server, link).await?, way, link).await,
        (McpTransport::Sse, _) => handshake(sse::open(server, link).await?, way, link).await,
        (McpTransport::Websocket, _) => handshake(websocket::open(server, link).await?, way, link).await,
    }
}

async fn handshake(
    transport: impl Transport<RoleClient> + 'static,
    way: ConnectMethod,
    link: &Arc<McpConnectionState>,
) -> Result<RunningService<RoleClient, McpClientHandler>, String> {
    let lifecycle = match way.probe {
        true => ClientLifecycleMode::Auto { preferred_versions: vec![ProtocolVersion::LATEST], legacy_version: None },
        false => ClientLifecycleMode::Initialize,
    };
    let error = match serve_client_with_lifecycle_and_ct(
        McpClientHandler(link.clone()),
        transport,
        lifecycle,
        link.closed.clone(),
    )
    .await
    {
        Ok(service) => return Ok(service),
        Err(ClientInitializeError::LegacyFallbackFailed { fallback, .. }) => *fallback,
        Err(error) => error,
    };
    let cut = link.closed.is_cancelled() || matches!(error, ClientInitializeError::TransportError { .. });
    if cut || locked(&link.close_reason).cause.is_some() {
        link.closed.cancel();
        return Err(link.close_cause().await);
    }
    Err(format!("the handshake failed: {}", truncate(&root_cause(&error), 300)))
}
