//! The set of servers, by name.

use std::{
    path::PathBuf,
    sync::{Arc, Mutex},
};

use indexmap::IndexMap;
use rmcp::model::CallToolResult;
use serde_json::{Map, Value};
use tokio::{
    io::DuplexStream,
    sync::{mpsc, watch},
};
use tokio_util::sync::CancellationToken;

use super::{
    McpCaller, McpFailure, McpNotice, OAuthLogin, ToolDef, locked, names,
    server::{McpServer, OpenStream},
};
use crate::{
    config::{ServerConfig, suggest},
    protocol::{ServerStatus, TaskId},
    secrets::Secrets,
};

/// The calls of a server inside this process use our memory until their results are read, so only this many run at once.
const MOUNTED_CONCURRENCY: u16 = 8;

#[derive(Clone)]
pub struct McpHost {
    servers: Arc<Mutex<IndexMap<String, Arc<McpServer>>>>,
    shared: Arc<HostContext>,
}

/// Gives the variables that a server's process must have, or says why it must not start.
type StartCheck = Arc<dyn Fn(&ServerConfig) -> Result<Vec<(&'static str, std::ffi::OsString)>, String> + Send + Sync>;

/// What all the servers of a host have in common.
#[derive(Default)]
pub(super) struct HostContext {
    pub secrets: Secrets,
    pub stopping: CancellationToken,
    /// Whatever a shutdown must wait for holds a receiver.
    pub unfinished: watch::Sender<()>,
    pub start_check: Mutex<Option<StartCheck>>,
    pub logins: Mutex<Option<PathBuf>>,
    notices: Mutex<Option<mpsc::UnboundedSender<McpNotice>>>,
}

impl HostContext {
    /// False if nobody listens.
    pub fn notify(&self, notice: McpNotice) -> bool {
        locked(&self.notices).as_ref().is_some_and(|notices| notices.send(notice).is_ok())
    }
}

impl McpHost {
    /// No server starts until it is first used.
    pub fn new(servers: &IndexMap<String, ServerConfig>, secrets: Secrets) -> Self {
        let shared = HostContext { secrets, ..HostContext::default() };
        let host = Self { servers: Arc::default(), shared: Arc::new(shared) };
        host.reconfigure(servers);
        host
    }

    /// Adds or replaces a server inside this process. Its hints are believed and its calls have no timeout.
    pub fn mount(&self, name: &str, open: impl Fn() -> DuplexStream + Send + Sync + 'static) {
        let config = ServerConfig { max_concurrency: MOUNTED_CONCURRENCY.try_into().ok(), ..ServerConfig::default() };
        self.insert_mounted(name, config, Box::new(open));
    }

    /// Replaces a server inside this process with one whose status and calls give `reason` as their error.
    pub fn mount_unavailable(&self, name: &str, reason: String) {
        let config = ServerConfig { import_error: Some(reason), ..ServerConfig::default() };
        self.insert_mounted(name, config, Box::new(|| tokio::io::duplex(1).0));
    }

    fn insert_mounted(&self, name: &str, config: ServerConfig, open: OpenStream) {
        locked(&self.servers).insert(name.into(), McpServer::new(name, name.into(), config, Some(open), &self.shared));
    }

    /// Unchanged servers keep running. The others stop once their running calls have ended.
    pub fn reconfigure(&self, configs: &IndexMap<String, ServerConfig>) {
        let mut servers = locked(&self.servers);
        let mut old = std::mem::take(&mut *servers);
        servers.extend(old.extract_if(.., |_, server| server.is_mounted()));
        let names: Vec<&str> = servers.keys().chain(configs.keys()).map(String::as_str).collect();
        let prefixes = names::prefixes(&names).split_off(servers.len());
        for ((name, config), prefix) in configs.iter().zip(prefixes) {
            let kept = old.swap_remove(name).filter(|server| server.config == *config && server.prefix == prefix);
            let server = kept.unwrap_or_else(|| McpServer::new(name, prefix, config.clone(), None, &self.shared));
            servers.entry(name.clone()).or_insert(server);
        }
    }

    /// Starts the server on first use. The list is the same `Arc` until it changes.
    pub async fn tools(&self, server: &str) -> Result<Arc<[Arc<ToolDef>]>, String> {
        self.server(server)?.tools().await
    }

    /// The server's tools, if it has listed them already.
    pub fn known_tools(&self, server: &str) -> Option<Arc<[Arc<ToolDef>]>> {
        locked(&self.servers).get(server)?.known_tools()
    }

    /// Never repeats a call that may have arrived. Dropping the future cancels the call at the server.
    /// Calls are sent in the order in which their futures are first polled.
    pub async fn call(
        &self,
        tool: &ToolDef,
        arguments: Map<String, Value>,
        caller: McpCaller,
    ) -> Result<CallToolResult, McpFailure> {
        self.server(&tool.server).map_err(McpFailure::Refused)?.call(tool, arguments, caller).await
    }

    /// Ends the servers that `task` had to itself.
    pub fn release(&self, task: TaskId) {
        for server in locked(&self.servers).values() {
            server.pool.release(task);
        }
    }

    /// Restarts the server, even if its breaker is open. Calls in flight finish on the old process or session.
    pub async fn restart(&self, server: &str) -> Result<(), String> {
        self.server(server)?.restart().await
    }

    pub fn status(&self) -> Vec<ServerStatus> {
        locked(&self.servers).values().map(|server| server.status()).collect()
    }

    /// There is one listener: the latest. Without one, a server's questions are declined.
    pub fn notices(&self) -> mpsc::UnboundedReceiver<McpNotice> {
        let (sender, receiver) = mpsc::unbounded_channel();
        *locked(&self.shared.notices) = Some(sender);
        receiver
    }

    /// `check` is asked each time before a server's process starts.
    pub fn set_start_check(&self, check: StartCheck) {
        *locked(&self.shared.start_check) = Some(check);
    }

    /// Where OAuth tokens are kept. It should be in the state folder, which the bundled tools cannot reach.
    pub fn set_login_folder(&self, folder: PathBuf) {
        *locked(&self.shared.logins) = Some(folder);
    }

    /// Begins an OAuth login, which a person finishes in a browser.
    pub async fn login(&self, server: &str) -> Result<OAuthLogin, String> {
        OAuthLogin::begin(self.server(server)?).await
    }

    /// Ends every server and its process group. Nothing starts afterwards.
    pub async fn shutdown(&self) {
        self.shared.stopping.cancel();
        self.shared.unfinished.closed().await;
    }

    fn server(&self, name: &str) -> Result<Arc<McpServer>, String> {
        let servers = locked(&self.servers);
        let unknown = || format!("there is no server `{name}`; {}", suggest(name, servers.keys()));
        servers.get(name).cloned().ok_or_else(unknown)
    }
}
