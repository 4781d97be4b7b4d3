//! The gateway's clients: the calls that each has open, and when each is taken to have gone.

use std::{sync::Arc, time::Duration};

use axum::http::{HeaderMap, HeaderName};
use rmcp::model::RequestId;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::Gateway;
use crate::{
    protocol::{Command, GatewaySession, locked, truncate},
    serve::http::HttpCaller,
};

pub const SESSION_HEADER: HeaderName = HeaderName::from_static("mcp-session-id");
/// The limit is per caller. Each session may hold a browser, and some clients open a session for every call and end none.
const MAX_IDLE_SESSIONS: usize = 64;
const MAX_ID_BYTES: usize = 256;

pub fn session_of(caller: &HttpCaller, headers: &HeaderMap) -> GatewaySession {
    let id = headers.get(SESSION_HEADER).and_then(|id| Some(truncate(id.to_str().ok()?, MAX_ID_BYTES).into()));
    GatewaySession { caller: caller.name.clone(), id }
}

pub struct GatewaySessionState {
    /// Clients with no session's id may use the same request id at once.
    calls: Vec<Arc<(RequestId, CancellationToken)>>,
    last_call: Instant,
}

impl Gateway {
    /// The call is open until what this returns is dropped.
    pub fn register_call(&self, session: GatewaySession, id: RequestId, gone: CancellationToken) -> impl Sized + use<> {
        let (call, mut known) = (Arc::new((id, gone)), locked(&self.sessions));
        if !known.contains_key(&session) {
            let idle = known.iter().filter(|(own, it)| own.caller == session.caller && it.calls.is_empty());
            let oldest = idle.clone().min_by_key(|(_, it)| it.last_call).map(|(oldest, _)| oldest.clone());
            if idle.count() >= MAX_IDLE_SESSIONS
                && let Some(oldest) = oldest
            {
                known.remove(&oldest);
                self.notify_ended(oldest);
            }
        }
        let new = || GatewaySessionState { calls: Vec::new(), last_call: Instant::now() };
        known.entry(session.clone()).or_insert_with(new).calls.push(call.clone());
        scopeguard::guard(self.clone(), move |gateway| {
            locked(&gateway.sessions).entry(session).and_modify(|state| {
                state.calls.retain(|open| !Arc::ptr_eq(open, &call));
                state.last_call = Instant::now();
            });
        })
    }

    pub fn cancel_call(&self, session: &GatewaySession, id: &RequestId) {
        let known = locked(&self.sessions);
        let open = known.get(session).into_iter().flat_map(|state| &state.calls);
        for call in open.filter(|call| call.0 == *id) {
            call.1.cancel();
        }
    }

    /// Its open calls are withdrawn.
    pub fn end_session(&self, session: GatewaySession) {
        for call in locked(&self.sessions).remove(&session).into_iter().flat_map(|state| state.calls) {
            call.1.cancel();
        }
        self.notify_ended(session);
    }

    /// Never returns.
    pub async fn end_idle_or_revoked_sessions(self) {
        let http = &self.http;
        let (mut cluster, mut earlier, mut next) = (http.cluster.clone(), http.cluster(), Instant::now());
        loop {
            tokio::select! {
                () = sleep_until(next) => {}
                Ok(()) = cluster.changed() => {}
            }
            let current = http.cluster();
            let mut revoked: Vec<_> = locked(&self.sessions).keys().cloned().collect();
            revoked.retain(|session| http.has_lost_token(&session.caller, &earlier, &current));
            for session in revoked {
                self.end_session(session);
            }
            let idle_timeout = current.serve.limits.session_idle_seconds.0;
            earlier = current;
            let (now, mut known) = (Instant::now(), locked(&self.sessions));
            let expiry = |state: &GatewaySessionState| state.calls.is_empty().then(|| state.last_call + idle_timeout);
            let expired = known.extract_if(|_, state| expiry(state).is_some_and(|expiry| expiry <= now));
            for (session, _) in expired {
                self.notify_ended(session);
            }
            next = known.values().filter_map(expiry).min().unwrap_or(now + idle_timeout.max(Duration::from_secs(1)));
        }
    }

    fn notify_ended(&self, session: GatewaySession) {
        drop(self.http.client.submit(Command::EndSession(session)));
    }
}
