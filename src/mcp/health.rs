//! A server's health: its circuit breaker, its latencies, and the periodic check of each connection.

use std::{
    collections::VecDeque,
    sync::{Weak, atomic::Ordering::SeqCst},
    time::Duration,
};

use rmcp::{
    model::{ClientRequest, CustomRequest},
    service::PeerRequestOptions,
};
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::{
    McpFailure, connection::McpConnection, locked, pool::PoolSlot, server::McpServer, transport::McpTransport,
};
use crate::protocol::push_bounded;

const CHECK_INTERVAL: Duration = Duration::from_secs(30);
const CHECK_TIMEOUT: Duration = Duration::from_secs(10);
const HANG_CHECK_TIMEOUT: Duration = Duration::from_secs(3);
const MISSES_TO_RECONNECT: u32 = 2;
/// A server that announces changes without end is listed no more often than this.
const MIN_RELIST_INTERVAL: Duration = Duration::from_millis(200);
const FAILURES_TO_OPEN: u32 = 5;
const MAX_COOLDOWN: Duration = Duration::from_secs(30);
const MAX_LATENCIES: usize = 256;

#[derive(Default)]
pub struct ServerHealth {
    pub calls: u64,
    pub failures: u64,
    latencies: VecDeque<Duration>,
    /// Why the last start or call failed, until one succeeds.
    pub error: Option<String>,
    pub needs_login: bool,
    /// The transport and the protocol's revision.
    pub negotiated: Option<(McpTransport, String)>,
    consecutive_failures: u32,
    last_failure: Option<Instant>,
    cooldown_until: Option<Instant>,
}

impl ServerHealth {
    pub fn record_success(&mut self, latency: Duration) {
        push_bounded(&mut self.latencies, latency, MAX_LATENCIES);
        self.close_breaker();
    }

    /// Calls that were in flight together fail for one reason, and count once. Returns true if the breaker opens.
    pub fn record_failure(&mut self, began: Instant, cause: &str) -> bool {
        if self.last_failure.is_some_and(|last| last > began) {
            return false;
        }
        self.error = Some(cause.into());
        self.last_failure = Some(Instant::now());
        self.consecutive_failures += 1;
        let Some(beyond) = self.consecutive_failures.checked_sub(FAILURES_TO_OPEN) else { return false };
        let cooldown = Duration::from_secs(2 << beyond.min(5)).min(MAX_COOLDOWN);
        self.cooldown_until = Some(Instant::now() + cooldown.mul_f64(0.5 + fastrand::f64() / 2.0));
        true
    }

    pub fn close_breaker(&mut self) {
        self.consecutive_failures = 0;
        self.cooldown_until = None;
        self.error = None;
    }

    /// Why nothing is sent for now.
    pub fn cooldown_reason(&self) -> Option<String> {
        let left = self.cooldown_until?.checked_duration_since(Instant::now())?.as_secs_f64().ceil();
        let cause = self.error.as_deref().unwrap_or("the server keeps failing");
        Some(format!("{cause} (after {} failures in a row, it is left alone for {left} s)", self.consecutive_failures))
    }

    pub fn percentile_ms(&self, percent: usize) -> Option<f64> {
        let mut sorted = Vec::from(self.latencies.clone());
        sorted.sort();
        let rank = (sorted.len() * percent).div_ceil(100).checked_sub(1)?;
        Some(sorted[rank].as_secs_f64() * 1000.0)
    }
}

/// After a timeout, finds out whether that call or the whole server hangs, so that the next call is not lost too.
pub async fn check_if_hung(connection: &McpConnection) {
    if !connection.state.may_be_hung.swap(false, SeqCst) {
        return;
    }
    let method = if connection.is_stateless() { "server/discover" } else { "ping" };
    if let Err(McpFailure::Lost(_) | McpFailure::NotSent(_)) =
        Box::pin(connection.request(method, json!({}), HANG_CHECK_TIMEOUT)).await
    {
        connection.state.log.record("health", "it hangs; starting it afresh");
        connection.state.retire();
    }
}

/// Follows changes of the tool list and checks the connection's health. It keeps none of its arguments alive.
pub async fn monitor_connection(
    server: Weak<McpServer>,
    slot: Weak<PoolSlot>,
    connection: Weak<McpConnection>,
) -> Option<()> {
    let state = connection.upgrade()?.state.clone();
    let (interval, mounted) = server.upgrade().map(|server| (server.config.health_seconds, server.is_mounted()))?;
    let interval = interval.map_or(CHECK_INTERVAL, |period| period.0);
    let (mut misses, mut subscription) = (0, None);
    loop {
        let listener = connection.upgrade()?;
        if listener.is_stateless() && listener.announces_changes() && subscription.is_none() {
            let wanted = json!({"notifications": {"toolsListChanged": true}});
            let listen = ClientRequest::CustomRequest(CustomRequest::new("subscriptions/listen", Some(wanted)));
            subscription =
                listener.service.send_request_with_option(listen, PeerRequestOptions::no_options()).await.ok();
        }
        drop(listener);
        let changed = tokio::select! {
            () = state.closed.cancelled() => return None,
            () = state.list_changed.notified() => true,
            () = sleep(interval), if !mounted => false,
        };
        let (server, slot, connection) = (server.upgrade()?, slot.upgrade()?, connection.upgrade()?);
        subscription.take_if(|listening| !listening.rx.is_empty() || listening.rx.is_terminated());
        if changed {
            if let Err(failure) = server.refresh_tools(&connection).await {
                server.warn(&format!("its changed tools could not be listed: {failure}"));
            }
            sleep(MIN_RELIST_INTERVAL).await;
            continue;
        }
        // Many servers do one thing at a time, so a busy one is judged by its calls' timeouts.
        if !slot.is_idle() || !connection.is_open() {
            continue;
        }
        // The stateless revision has no ping, and its server may have been replaced unnoticed.
        let outcome = if connection.is_stateless() {
            tokio::time::timeout(CHECK_TIMEOUT, server.refresh_tools(&connection)).await.ok()
        } else {
            Some(connection.request("ping", json!({}), CHECK_TIMEOUT.min(interval)).await.map(drop))
        };
        let missed = !matches!(outcome, Some(Ok(()) | Err(McpFailure::Refused(_)))) && slot.is_idle();
        misses = if missed { misses + 1 } else { 0 };
        if misses == MISSES_TO_RECONNECT || (missed && !connection.is_open()) {
            state.log.record("health", "it does not answer; reconnecting");
            locked(&server.health).error = Some(format!("the server `{}` stopped answering", server.name));
            state.retire();
            drop(slot.connection(&server));
            return None;
        }
    }
}
