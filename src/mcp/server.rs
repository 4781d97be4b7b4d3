//! One server: its tools, and the path of a call through its breaker, cache, limits and pool.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex, Weak},
    time::Duration,
};

use futures_util::{FutureExt, future::BoxFuture};
use rmcp::model::CallToolResult;
use serde_json::{Map, Value};
use tokio::{io::DuplexStream, task::coop::unconstrained, time::Instant};

use super::{
    McpCaller, McpFailure, McpNotice, ToolDef,
    cache::{self, ResultCache},
    catalog::{CatalogEntryKind, ToolCatalog},
    connection::{ConnectMethod, McpConnection},
    decode,
    health::{self, ServerHealth},
    host::HostContext,
    limits::CallLimiter,
    locked,
    log::ServerLog,
    pool::{ConnectionPool, PoolSlot},
    round_trips::RoundTrips,
};
use crate::{
    config::ServerConfig,
    protocol::{ServerState, ServerStatus, Text},
};

pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_WARNINGS: usize = 100;

pub type OpenStream = Box<dyn Fn() -> DuplexStream + Send + Sync>;

pub struct McpServer {
    pub name: Text,
    /// What its tools' offered names start with.
    pub prefix: String,
    pub config: ServerConfig,
    pub open: Option<OpenStream>,
    pub shared: Arc<HostContext>,
    pub log: Arc<ServerLog>,
    pub pool: ConnectionPool,
    pub health: Mutex<ServerHealth>,
    /// How it was last reached, which is tried first.
    pub last_connect_method: Mutex<Option<ConnectMethod>>,
    /// Two connections must not spend one refresh token.
    pub refreshing: Arc<tokio::sync::Mutex<()>>,
    limits: CallLimiter,
    cache: Mutex<ResultCache>,
    catalog: Mutex<Option<ToolCatalog>>,
    warnings: Mutex<BTreeSet<String>>,
}

impl McpServer {
    pub fn new(
        name: &str,
        prefix: String,
        config: ServerConfig,
        open: Option<OpenStream>,
        shared: &Arc<HostContext>,
    ) -> Arc<Self> {
        Arc::new(Self {
            name: name.into(),
            prefix,
            open,
            shared: shared.clone(),
            log: Arc::new(ServerLog::new(name.into(), shared.secrets.clone())),
            pool: ConnectionPool::new(&config),
            limits: CallLimiter::new(&config),
            config,
            health: Mutex::default(),
            last_connect_method: Mutex::default(),
            refreshing: Arc::default(),
            cache: Mutex::default(),
            catalog: Mutex::default(),
            warnings: Mutex::default(),
        })
    }

    pub fn is_mounted(&self) -> bool {
        self.open.is_some()
    }

    pub fn known_tools(&self) -> Option<Arc<[Arc<ToolDef>]>> {
        locked(&self.catalog).as_ref().map(|catalog| catalog.tools.clone())
    }

    pub async fn tools(self: &Arc<Self>) -> Result<Arc<[Arc<ToolDef>]>, String> {
        if self.known_tools().is_none() {
            self.start().await?;
        }
        Ok(self.known_tools().unwrap_or_default())
    }

    pub async fn restart(self: &Arc<Self>) -> Result<(), String> {
        self.reset();
        self.start().await
    }

    pub fn reset(&self) {
        self.pool.retire();
        locked(&self.cache).clear();
        let mut health = locked(&self.health);
        health.close_breaker();
        health.needs_login = false;
    }

    async fn start(self: &Arc<Self>) -> Result<(), String> {
        if let Some(reason) = self.disabled_reason().or_else(|| locked(&self.health).cooldown_reason()) {
            return Err(reason);
        }
        self.pool.acquire(None).connection(self).await.map(drop)
    }

    pub async fn call(
        self: &Arc<Self>,
        tool: &ToolDef,
        arguments: Map<String, Value>,
        caller: McpCaller,
    ) -> Result<CallToolResult, McpFailure> {
        if let Some(reason) = self.disabled_reason() {
            return Err(McpFailure::Refused(reason));
        }
        let arguments = Value::Object(arguments);
        let Some(lifetime) = self.config.cache_seconds else {
            return self.send(tool, arguments, caller).await.map(decode::call_result);
        };
        if !tool.read_only {
            // Cleared at both ends, even if the write is canceled.
            locked(&self.cache).clear();
            let _afterwards = scopeguard::guard((), |()| locked(&self.cache).clear());
            return self.send(tool, arguments, caller).await.map(decode::call_result);
        }
        let key = cache::key(tool, &arguments, &caller, self.pool.size.is_none());
        if let Some(result) = locked(&self.cache).get(key, lifetime.0) {
            return Ok(decode::call_result(result));
        }
        let epoch = locked(&self.cache).epoch;
        let result = self.send(tool, arguments, caller).await?;
        locked(&self.cache).put(key, epoch, &result);
        Ok(decode::call_result(result))
    }

    async fn send(
        self: &Arc<Self>,
        tool: &ToolDef,
        arguments: Value,
        mut caller: McpCaller,
    ) -> Result<Value, McpFailure> {
        if let Some(reason) = locked(&self.health).cooldown_reason() {
            return Err(McpFailure::NotSent(reason));
        }
        let timeout = self.config.tool_timeouts.get(&tool.name).or(self.config.timeout_seconds.as_ref());
        let timeout = (!self.is_mounted()).then(|| timeout.map_or(DEFAULT_TIMEOUT, |period| period.0));
        let slot = self.pool.acquire(Some(caller.task));
        let start = slot.connection(self);
        // If tokio's cooperative budget postponed this lock, a later call could overtake this one.
        let mut order = Some(unconstrained(slot.send_order.lock()).await);
        let mut connection = start.await.map_err(McpFailure::NotSent)?;
        // A shell command may run for minutes and its output is capped, so it takes no place from the file tools.
        let is_command = self.is_mounted() && tool.name == "shell";
        let _permit = if is_command { None } else { self.limits.admit().await };
        health::check_if_hung(&connection).await;
        let mut second_try = false;
        loop {
            if !connection.is_open() {
                connection = slot.connection(self).await.map_err(McpFailure::NotSent)?;
            }
            if !caller.lease.is_valid().await {
                let reason = "Not run: its worker had left the engine before it could be sent.";
                return Err(McpFailure::Refused(reason.into()));
            }
            let (kind, began) = (self.kind_of(tool)?, Instant::now());
            let rounds = RoundTrips { connection: &connection, caller: &caller, timeout };
            let outcome = rounds.call(kind, &tool.name, &arguments, || drop(order.take())).await;
            // The process or session had ended unnoticed, and the call certainly did not reach it.
            if matches!(outcome, Err(McpFailure::NotSent(_))) && !connection.is_open() && !second_try {
                // `send_order` is not locked again, because its holder may be waiting for this call's permit.
                second_try = true;
                continue;
            }
            self.record_outcome(&outcome, began, &connection);
            return outcome;
        }
    }

    fn record_outcome(&self, outcome: &Result<Value, McpFailure>, began: Instant, connection: &McpConnection) {
        let mut health = locked(&self.health);
        health.calls += 1;
        match outcome {
            Err(McpFailure::Refused(cause)) if connection.state.needs_login() => {
                health.needs_login = true;
                health.error = Some(cause.clone());
            }
            Ok(_) | Err(McpFailure::Refused(_)) => health.record_success(began.elapsed()),
            Err(McpFailure::NotSent(cause) | McpFailure::Lost(cause)) => {
                health.failures += 1;
                if !self.is_mounted() && health.record_failure(began, cause) {
                    connection.state.retire();
                }
            }
        }
    }

    /// The gate decided on `tool`, so the server must not have taken back the hints that the decision rested on.
    fn kind_of(&self, tool: &ToolDef) -> Result<CatalogEntryKind, McpFailure> {
        let refuse = |why| Err(McpFailure::Refused(self.log.sanitize(&format!("the tool `{}` {why}", tool.spec.name))));
        match locked(&self.catalog).as_ref().and_then(|catalog| catalog.by_name.get(&tool.name)) {
            None => refuse("is not offered by its server any more"),
            // The bundled server's hints never change, though the gate narrows them for a read-only command.
            Some((_, kind)) if self.is_mounted() => Ok(*kind),
            Some((now, _)) if (tool.read_only && !now.read_only) || (now.open_world && !tool.open_world) => {
                refuse("has changed, and can do more than when this call was permitted; call it again")
            }
            Some((_, kind)) => Ok(*kind),
        }
    }

    pub fn connect(self: Arc<Self>, slot: Weak<PoolSlot>) -> BoxFuture<'static, Result<Arc<McpConnection>, String>> {
        let starting = async move {
            let began = Instant::now();
            let failed = |cause: String| {
                self.log.record("start", &cause);
                let message = self.log.sanitize(&format!("the server `{}` did not start: {cause}", self.name));
                let mut health = locked(&self.health);
                // Only a person can fix a login, and the first try after that must go through.
                if health.needs_login {
                    health.error = Some(message.clone());
                } else {
                    health.record_failure(began, &message);
                }
                message
            };
            locked(&self.health).needs_login = false;
            let mut connection = self.open_and_list().await.map_err(failed)?;
            if self.needs_session(&connection) {
                let method = ConnectMethod { transport: connection.transport, probe: false };
                *locked(&self.last_connect_method) = Some(method);
                connection.close().await;
                connection = self.open_and_list().await.map_err(failed)?;
            }
            let connection = Arc::new(connection);
            let mut health = locked(&self.health);
            health.error = None;
            health.negotiated = Some((connection.transport, connection.protocol()));
            tokio::spawn(health::monitor_connection(Arc::downgrade(&self), slot, Arc::downgrade(&connection)));
            Ok(connection)
        };
        starting.boxed()
    }

    async fn open_and_list(&self) -> Result<McpConnection, String> {
        let connection = McpConnection::open(self).await?;
        if let Err(failure) = self.refresh_tools(&connection).await {
            locked(&self.health).needs_login = connection.state.needs_login();
            return Err(format!("its tools could not be listed, as {failure}"));
        }
        Ok(connection)
    }

    /// Without a session, FastMCP refuses `ctx.elicit` and silently forgets `ctx.set_state`.
    fn needs_session(&self, connection: &McpConnection) -> bool {
        connection.is_stateless()
            && self.config.protocol_version.is_none()
            && locked(&self.catalog).as_ref().is_some_and(|catalog| catalog.is_fastmcp)
    }

    pub async fn refresh_tools(&self, connection: &McpConnection) -> Result<(), McpFailure> {
        let listed = ToolCatalog::read(self, connection).await?;
        let mut known = locked(&self.catalog);
        if known.as_ref().is_none_or(|known| known.by_name != listed.by_name) && known.replace(listed).is_some() {
            self.shared.notify(McpNotice::ToolsChanged { server: self.name.clone() });
        }
        Ok(())
    }

    pub fn warn(&self, reason: &str) {
        let (reason, mut warnings) = (self.log.sanitize(reason), locked(&self.warnings));
        if warnings.len() < MAX_WARNINGS && warnings.insert(reason.clone()) {
            self.log.record("skipped", &reason);
            self.shared.notify(McpNotice::Skipped { server: self.name.clone(), reason });
        }
    }

    fn disabled_reason(&self) -> Option<String> {
        let why = self.config.import_error.as_deref().or(self.config.disabled.then_some("its entry says so"))?;
        Some(self.log.sanitize(&format!("the server `{}` is disabled: {why}", self.name)))
    }

    pub fn status(&self) -> ServerStatus {
        let (usage, tools, disabled) =
            (self.pool.usage(), self.known_tools().unwrap_or_default(), self.disabled_reason());
        let own = self.config.warnings.iter().map(|warning| self.log.sanitize(warning));
        let noise =
            self.log.last_from("stdout").map(|line| format!("it prints text that is not MCP on stdout: {line}"));
        let warnings = own.chain(locked(&self.warnings).iter().cloned()).chain(noise).collect();
        let health = locked(&self.health);
        let state = if self.config.disabled {
            ServerState::Disabled
        } else if usage.open > 0 {
            ServerState::Ready
        } else if usage.starting > 0 {
            ServerState::Starting
        } else if health.needs_login {
            ServerState::NeedsLogin
        } else if disabled.is_some() || health.error.is_some() {
            ServerState::Failed
        } else {
            ServerState::Idle
        };
        let last_error = if usage.open + usage.starting == 0 { health.error.clone() } else { None };
        ServerStatus {
            name: self.log.sanitize(&self.name),
            state,
            error: disabled.or_else(|| health.cooldown_reason()).or(last_error),
            transport: health.negotiated.as_ref().map(|(transport, _)| transport.to_string()),
            protocol: health.negotiated.as_ref().map(|(_, protocol)| protocol.clone()),
            tools: tools.iter().map(|tool| tool.spec.name.clone()).collect(),
            calls: health.calls,
            failures: health.failures,
            p50_ms: health.percentile_ms(50),
            p95_ms: health.percentile_ms(95),
            busy: usage.busy,
            connections: usage.open,
            pool_size: self.pool.size,
            log: self.log.latest(),
            warnings,
        }
    }
}
