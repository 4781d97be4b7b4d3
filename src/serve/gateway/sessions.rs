//! The gateway's clients: the calls that each has open, and when each is taken to have gone.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use axum::http::{HeaderMap, HeaderName};
use rmcp::model::RequestId;
use tokio::{
    sync::watch,
    time::{Instant, sleep_until},
};
use tokio_util::sync::CancellationToken;

use crate::{
    client::Client,
    config::Cluster,
    protocol::{Command, GatewaySession, truncate},
    serve::http::HttpCaller,
};

pub const SESSION_HEADER: HeaderName = HeaderName::from_static("mcp-session-id");
/// Of one caller. Each may hold a browser, and some clients open a session for every call and end none.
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
        let (call, mut known) = (Arc::new((id, gone)), self.lock());
        if !known.contains_key(&session) {
            let idle = known.iter().filter(|(own, it)| own.caller == session.caller && it.calls.is_empty());
            let oldest = idle.clone().min_by_key(|(_, it)| it.last_call).filter(|_| idle.count() >= MAX_IDLE_SESSIONS);
            if let Some(oldest) = oldest.map(|(oldest, _)| oldest.clone()) {
                known.remove(&oldest);
                self.notify_ended(oldest);
            }
        }
        let new = || GatewaySessionState { calls: Vec::new(), last_call: Instant::now() };
        known.entry(session.clone()).or_insert_with(new).calls.push(call.clone());
        scopeguard::guard(self.clone(), move |sessions| {
            sessions.lock().entry(session).and_modify(|presence| {
                presence.calls.retain(|open| !Arc::ptr_eq(open, &call));
                presence.last_call = Instant::now();
            });
        })
    }

    pub fn cancel(&self, session: &GatewaySession, id: &RequestId) {
        let known = self.lock();
        let open = known.get(session).into_iter().flat_map(|presence| &presence.calls);
        open.filter(|call| call.0 == *id).for_each(|call| call.1.cancel());
    }

    /// Its open calls are withdrawn.
    pub fn end(&self, session: GatewaySession) {
        self.lock().remove(&session).into_iter().flat_map(|presence| presence.calls).for_each(|call| call.1.cancel());
        self.notify_ended(session);
    }

    /// Never returns.
    pub async fn end_when_idle(self, mut cluster: watch::Receiver<Arc<Cluster>>) {
        let mut next = Instant::now();
        loop {
            tokio::select! {
                () = sleep_until(next) => {}
                Ok(()) = cluster.changed() => {}
            }
            let patience = cluster.borrow().serve.limits.session_idle_seconds.0;
            let (now, mut known) = (Instant::now(), self.lock());
            let expiry =
                |presence: &GatewaySessionState| presence.calls.is_empty().then(|| presence.last_call + patience);
            let expired = known.extract_if(|_, presence| expiry(presence).is_some_and(|expiry| expiry <= now));
            expired.for_each(|(session, _)| self.notify_ended(session));
            next = known.values().filter_map(expiry).min().unwrap_or(now + patience.max(Duration::from_secs(1)));
        }
    }

    fn notify_ended(&self, session: GatewaySession) {
        drop(self.client.submit(Command::EndSession(session)));
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<GatewaySession, GatewaySessionState>> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
