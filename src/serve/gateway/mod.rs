//! The MCP gateway at `/mcp`: an outside agent uses the cluster's servers through the gate.
//!
//! A call lives as long as its request does. A session is only a label on calls, so no restart can lose one.

mod handler;
mod sessions;

use std::{
    borrow::Cow,
    collections::HashMap,
    sync::{Arc, Mutex},
};

use axum::{
    Extension, Json, Router,
    body::{Body, Bytes},
    http::{HeaderValue, Method, Request, StatusCode, header::CONTENT_TYPE, request::Parts},
    response::{IntoResponse, Response},
    routing::any,
};
use futures_util::StreamExt;
use rmcp::{
    model::{ErrorData, RequestId, ServerJsonRpcMessage},
    transport::StreamableHttpServerConfig,
};
use serde::Deserialize;

use super::http::{HttpCaller, HttpState};
use crate::{
    mcp::{McpHttpService, handle_kept_alive, http_service},
    protocol::{GatewaySession, json},
};
use handler::NoReply;
use sessions::{GatewaySessionState, SESSION_HEADER, session_of};

/// A larger message is neither a handshake nor a cancellation, and is not read twice.
const MAX_PEEKED_BYTES: usize = 32 << 10;

type Service = McpHttpService<Gateway>;

#[derive(Clone)]
struct Gateway {
    http: HttpState,
    sessions: Arc<Mutex<HashMap<GatewaySession, GatewaySessionState>>>,
}

pub fn routes(http: &HttpState) -> Router {
    let gateway = Gateway { http: http.clone(), sessions: Arc::default() };
    tokio::spawn(http.closing.clone().run_until_cancelled_owned(gateway.clone().end_idle_or_revoked_sessions()));
    // The listener's guard has checked the host, the origin and the size.
    let config = StreamableHttpServerConfig::default().disable_allowed_hosts().with_max_request_body_bytes(usize::MAX);
    let service = http_service(gateway.clone(), config);
    let route = async move |Extension(caller), head, body| handle_request(service, gateway, caller, head, body).await;
    Router::new().route("/mcp", any(route))
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PeekedMessage {
    method: String,
    params: CancelParams,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct CancelParams {
    request_id: Option<RequestId>,
}

#[derive(Deserialize)]
struct MessageWithId {
    id: RequestId,
}

/// A client of the older generation cancels in a request of its own, and a session's id tells whose call it means.
async fn handle_request(service: Service, gateway: Gateway, caller: HttpCaller, head: Parts, body: Bytes) -> Response {
    let session = Some(session_of(&caller, &head.headers)).filter(|session| session.id.is_some());
    if head.method == Method::DELETE
        && let Some(session) = &session
    {
        gateway.end_session(session.clone());
        return StatusCode::NO_CONTENT.into_response();
    }
    let body = match json::repair_bytes(&body) {
        Cow::Owned(repaired) => repaired.into(),
        Cow::Borrowed(_) => body,
    };
    if let Some(message) = json::long_number_error(&body, Some("arguments")) {
        let id = serde_json::from_slice(&body).ok().map(|MessageWithId { id }| id);
        let error = ErrorData::invalid_params(message, None);
        return Json(ServerJsonRpcMessage::error(error, id)).into_response();
    }
    let mut peek = PeekedMessage::default();
    if body.len() <= MAX_PEEKED_BYTES {
        peek = serde_json::from_slice(&body).unwrap_or_default();
    }
    if let ("notifications/cancelled", Some(session), Some(id)) = (&*peek.method, &session, &peek.params.request_id) {
        gateway.cancel_call(session, id);
    }
    let (mut request, no_reply) = (Request::from_parts(head, Body::from(body)), NoReply::default());
    request.extensions_mut().insert(no_reply.clone());
    let mut response = handle_kept_alive(service, request).await;
    if response.headers().get(CONTENT_TYPE).is_some_and(|kind| kind == "text/event-stream") {
        response =
            response.map(|body| Body::from_stream(body.into_data_stream().take_until(no_reply.0.cancelled_owned())));
    }
    if peek.method == "initialize" {
        let id = HeaderValue::try_from(crate::serve::new_token());
        response.headers_mut().extend(id.ok().map(|id| (SESSION_HEADER, id)));
    }
    response
}
