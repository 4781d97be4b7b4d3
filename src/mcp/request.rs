//! One request on a connection: whether it left, how long it may take, and its cancellation.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicU8, AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use rmcp::{
    RoleClient, ServiceError,
    model::{ClientJsonRpcMessage, ClientRequest, CustomRequest, GetExtensions, GetMeta, JsonRpcMessage, ServerResult},
    service::{PeerRequestOptions, RequestHandle},
};
use serde_json::Value;
use tokio::{sync::Notify, time::Instant};
use tokio_util::sync::CancellationToken;

use super::{McpCaller, McpFailure, connection::McpConnection, decode::UNREADABLE, locked};
use crate::{outbound::root_cause, protocol::CallId};

const QUEUED: u8 = 0;
const SENT: u8 = 1;
const WITHDRAWN: u8 = 2;
const BACKGROUND_REQUEST_TIMEOUT: Duration = Duration::from_secs(2);

/// Travels with a request to the transport. Exactly one side wins: the transport sends it, or we withdraw it.
#[derive(Default)]
pub struct RequestState {
    pub call: Option<CallId>,
    delivery: AtomicU8,
    /// The error that the transport saw, as words that follow the server's name.
    failure: Mutex<Option<McpFailure>>,
    /// Notified to restart the timeout.
    pub activity: Notify,
    pub ended: CancellationToken,
    pub open_questions: AtomicUsize,
    pub last_progress: Mutex<Option<Instant>>,
}

impl RequestState {
    pub fn from_message(message: &ClientJsonRpcMessage) -> Option<Arc<Self>> {
        let JsonRpcMessage::Request(sent) = message else { return None };
        sent.request.extensions().get().cloned()
    }

    /// Called before the first byte leaves. False if the request must not be sent any more.
    pub fn mark_sent(&self) -> bool {
        self.delivery.compare_exchange(QUEUED, SENT, SeqCst, SeqCst).is_ok()
    }

    /// Called if the write failed before its first byte.
    pub fn mark_unsent(&self) {
        self.delivery.store(WITHDRAWN, SeqCst);
    }

    pub fn fail(&self, failure: McpFailure) {
        *locked(&self.failure) = Some(failure);
        self.activity.notify_one();
    }

    /// True if the request has not been sent and now never will be.
    fn withdraw(&self) -> bool {
        self.delivery.compare_exchange(QUEUED, WITHDRAWN, SeqCst, SeqCst) != Err(SENT)
    }
}

/// Dropping it before its reply cancels the request.
pub struct PendingReply<'a> {
    connection: &'a McpConnection,
    handle: Option<RequestHandle<RoleClient>>,
    state: Arc<RequestState>,
    answered: bool,
}

impl McpConnection {
    /// Returns once the request has its place in the queue.
    pub async fn send(
        &self,
        method: &str,
        params: Value,
        caller: Option<&McpCaller>,
    ) -> Result<PendingReply<'_>, McpFailure> {
        let request_state =
            Arc::new(RequestState { call: caller.map(|caller| caller.call), ..RequestState::default() });
        let mut request = ClientRequest::CustomRequest(CustomRequest::new(method, Some(params)));
        request.extensions_mut().insert(request_state.clone());
        if let Some(caller) = caller {
            let meta = &mut request.get_meta_mut().0.0;
            meta.insert("traceparent".into(), caller.trace.to_string().into());
            meta.insert("flightdeck/agent".into(), (*caller.agent).into());
            meta.extend(caller.meta.clone());
        }
        let Ok(handle) = self.service.send_request_with_option(request, PeerRequestOptions::no_options()).await else {
            self.state.closed.cancel();
            let cause = self.state.close_cause().await;
            return Err(McpFailure::NotSent(self.state.describe(&format!("is gone: {cause}"))));
        };
        locked(&self.state.requests).insert(handle.progress_token.clone(), (handle.id.clone(), request_state.clone()));
        Ok(PendingReply { connection: self, handle: Some(handle), state: request_state, answered: false })
    }

    pub async fn request(&self, method: &str, params: Value, timeout: Duration) -> Result<Value, McpFailure> {
        let pending = self.send(method, params, None).await?;
        let late = |_| {
            McpFailure::Lost(self.state.describe(&format!("gave no reply to {method} in {} s", timeout.as_secs_f64())))
        };
        tokio::time::timeout(timeout, pending.reply(None)).await.map_err(late)?
    }

    pub fn send_and_forget(&self, method: &str, params: Value) {
        let request = ClientRequest::CustomRequest(CustomRequest::new(method, Some(params)));
        let peer = self.service.peer().clone();
        in_background(async move {
            _ = tokio::time::timeout(BACKGROUND_REQUEST_TIMEOUT, peer.send_request(request)).await;
        });
    }
}

impl PendingReply<'_> {
    /// `timeout` counts from the last progress, and not while the operator is being asked.
    pub async fn reply(mut self, timeout: Option<Duration>) -> Result<Value, McpFailure> {
        let state = &self.connection.state;
        let handle = self.handle.as_mut().expect("only the drop takes the handle");
        let reply = loop {
            let reply = tokio::select! {
                biased;
                reply = &mut handle.rx => Some(reply.unwrap_or(Err(ServiceError::TransportClosed))),
                () = self.state.activity.notified() => None,
                () = tokio::time::sleep(timeout.unwrap_or_default()), if timeout.is_some() => {
                    if state.open_questions.load(SeqCst) > 0 {
                        continue;
                    }
                    state.may_be_hung.store(true, SeqCst);
                    let seconds = timeout.unwrap_or_default().as_secs_f64();
                    return Err(self.unanswered(&format!("gave no reply or progress in {seconds} s (`timeout_seconds`)")));
                }
            };
            let failure = locked(&self.state.failure).take();
            match (reply, failure) {
                (Some(Ok(reply)), _) => break Ok(reply),
                (_, Some(McpFailure::NotSent(what))) => return Err(McpFailure::NotSent(state.describe(&what))),
                (_, Some(McpFailure::Lost(what))) => return Err(McpFailure::Lost(state.describe(&what))),
                (_, Some(McpFailure::Refused(what))) => return Err(McpFailure::Refused(state.describe(&what))),
                (Some(Err(error)), None) => break Err(error),
                (None, None) => {}
            }
        };
        self.answered = true;
        state.may_be_hung.store(false, SeqCst);
        match reply {
            Ok(ServerResult::CustomResult(result)) => Ok(result.0),
            Ok(typed) => {
                serde_json::to_value(typed).map_err(|error| self.unanswered(&format!("replied oddly: {error}")))
            }
            Err(ServiceError::McpError(error)) if error.code == UNREADABLE => {
                Err(McpFailure::Lost(state.describe(&format!("sent a reply that {}", error.message))))
            }
            Err(ServiceError::McpError(error)) => {
                let (code, data) = (error.code.0, error.data.map(|data| format!(" {data}")).unwrap_or_default());
                let what = format!("answered with error {code}: {}{data}", error.message);
                Err(McpFailure::Refused(state.describe(&what)))
            }
            Err(_) if state.closed.is_cancelled() => {
                Err(self.unanswered(&format!("did not reply: {}", state.close_cause().await)))
            }
            Err(error) => {
                // The server may have restarted, and forgotten the session.
                state.retire();
                Err(self.unanswered(&match error {
                    ServiceError::TransportClosed => "did not reply: the connection was cut".into(),
                    error => format!("did not reply: {}", root_cause(&error)),
                }))
            }
        }
    }

    fn unanswered(&self, what: &str) -> McpFailure {
        let message = self.connection.state.describe(what);
        if self.state.withdraw() { McpFailure::NotSent(message) } else { McpFailure::Lost(message) }
    }
}

impl Drop for PendingReply<'_> {
    fn drop(&mut self) {
        let Some(handle) = self.handle.take() else { return };
        locked(&self.connection.state.requests).remove(&handle.progress_token);
        self.state.ended.cancel();
        if !self.answered {
            self.state.withdraw();
            in_background(async { _ = handle.cancel(Some("the caller stopped waiting".into())).await });
        }
    }
}

/// Does nothing without a runtime: a drop can come after it has shut down, which has closed the connection too.
pub fn in_background(work: impl Future<Output = ()> + Send + 'static) {
    if let Ok(runtime) = tokio::runtime::Handle::try_current() {
        runtime.spawn(work);
    }
}
