//! The gateway's clients: the calls that each has open, and when each is taken to have gone.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::http::{HeaderMap, HeaderName};
use rmcp::model::RequestId;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use crate::{
    client::Client,
    mcp::locked,
    protocol::{Command, GatewaySession, truncate},
    serve::http::{HttpCaller, HttpState},
};

pub const SESSION_HEADER: HeaderName = HeaderName::from_static("mcp-session-id");
/// The limit is per caller. Each session may hold a browser, and some clients open a session for every call and end none.
const MAX_IDLE_SESSIONS: usize = 64;
const MAX_ID_BYTES: usize = 256;

pub fn session_of(caller: &HttpCaller, headers: &HeaderMap) -> GatewaySession {
    let id = headers.get(SESSION_HEADER).and_then(|id| Some(truncate(id.to_str().ok()?, MAX_ID_BYTES).into()));
    GatewaySession { caller: caller.name.clone(), id }
}

struct GatewaySessionState {
    /// Clients with no session's id may use the same request id at once.
    calls: Vec<Arc<(RequestId, CancellationToken)>>,
    last_call: Instant,
}

#[derive(Clone)]
pub struct GatewaySessions {
    client: Client,
    known: Arc<Mutex<HashMap<GatewaySession, GatewaySessionState>>>,
}

impl GatewaySessions {
    pub fn new(client: Client) -> Self {
        Self { client, known: Arc::default() }
    }

    /// The call is open until what this returns is dropped.
    pub fn register_call(&self, session: GatewaySession, id: RequestId, gone: CancellationToken) -> impl Sized + use<> {
        let (call, mut known) = (Arc::new((id, gone)), locked(&self.known));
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
        scopeguard::guard(self.clone(), move |sessions| {
            locked(&sessions.known).entry(session).and_modify(|state| {
                state.calls.retain(|open| !Arc::ptr_eq(open, &call));
                state.last_call = Instant::now();
            });
        })
    }

    pub fn cancel(&self, session: &GatewaySession, id: &RequestId) {
        let known = locked(&self.known);
        let open = known.get(session).into_iter().flat_map(|state| &state.calls);
        for call in open.filter(|call| call.0 == *id) {
            call.1.cancel();
        }
    }

    /// Its open calls are withdrawn.
    pub fn end(&self, session: GatewaySession) {
        for call in locked(&self.known).remove(&session).into_iter().flat_map(|state| state.calls) {
            call.1.cancel();
        }
        self.notify_ended(session);
    }

    /// Never returns.
    pub async fn end_when_idle_or_revoked(self, http: HttpState) {
        let (mut cluster, mut earlier, mut next) = (http.cluster.clone(), http.cluster(), Instant::now());
        loop {
            tokio::select! {
                () = sleep_until(next) => {}
                Ok(()) = cluster.changed() => {}
            }
            let current = http.cluster();
            let mut revoked: Vec<_> = locked(&self.known).keys().cloned().collect();
            revoked.retain(|session| http.has_lost_token(&session.caller, &earlier, &current));
            for session in revoked {
                self.end(session);
            }
            let idle_timeout = current.serve.limits.session_idle_seconds.0;
            earlier = current;
            let (now, mut known) = (Instant::now(), locked(&self.known));
            let expiry = |state: &GatewaySessionState| state.calls.is_empty().then(|| state.last_call + idle_timeout);
            let expired = known.extract_if(|_, state| expiry(state).is_some_and(|expiry| expiry <= now));
            for (session, _) in expired {
                self.notify_ended(session);
            }
            next = known.values().filter_map(expiry).min().unwrap_or(now + idle_timeout.max(Duration::from_secs(1)));
        }
    }

    fn notify_ended(&self, session: GatewaySession) {
        drop(self.client.submit(Command::EndSession(session)));
    }
}
