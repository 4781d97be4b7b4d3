//! Streamable HTTP: rmcp's transport, with a client that records whether each request was sent.

use std::{collections::HashMap, sync::Arc, time::Duration};

use reqwest::{
    StatusCode,
    header::{HeaderName, HeaderValue},
};
use rmcp::{
    model::{ClientJsonRpcMessage, JsonRpcMessage},
    transport::{
        StreamableHttpClientTransport,
        common::client_side_sse::{BoxedSseResponse, FixedInterval},
        streamable_http_client::{
            StreamableHttpClient, StreamableHttpClientTransportConfig, StreamableHttpError, StreamableHttpPostResponse,
        },
    },
};
use tokio::sync::watch;

use super::{
    endpoint::{McpEndpoint, TransportError},
    post,
};
use crate::mcp::{connection::McpConnectionState, decode::MAX_MESSAGE_BYTES, request::RequestState, server::McpServer};

/// How long a shutdown waits to end a session.
const SESSION_END_TIMEOUT: Duration = Duration::from_secs(1);

type Error = StreamableHttpError<reqwest::Error>;
type Headers = HashMap<HeaderName, HeaderValue>;

#[derive(Clone)]
pub struct McpHttpClient {
    endpoint: Arc<McpEndpoint>,
    _unfinished: watch::Receiver<()>,
}

pub async fn open(
    server: &McpServer,
    state: &Arc<McpConnectionState>,
) -> Result<StreamableHttpClientTransport<McpHttpClient>, String> {
    let endpoint = Arc::new(McpEndpoint::new(server, state, false).await?);
    let mut resume = FixedInterval::default();
    resume.max_times = Some(3);
    resume.duration = Duration::from_millis(300);
    // rmcp's own recovery of a session fails calls in flight with an error that looks like the server's.
    let mut config = StreamableHttpClientTransportConfig::with_uri(endpoint.url.as_str())
        .reinit_on_expired_session(false)
        .max_concurrent_requests(usize::from(u16::MAX))
        .max_json_response_size(MAX_MESSAGE_BYTES)
        .max_sse_event_size(MAX_MESSAGE_BYTES);
    config.retry_config = Arc::new(resume);
    let client = McpHttpClient { endpoint, _unfinished: server.shared.unfinished.subscribe() };
    Ok(StreamableHttpClientTransport::with_client(client, config))
}

/// For opening a stream and ending a session, where only a refused token is acted on.
fn transport_error(error: Error) -> TransportError {
    let status = match error {
        Error::AuthRequired(error) => return TransportError::Unauthorized(Some(error.www_authenticate_header)),
        Error::InsufficientScope(error) => return TransportError::Unauthorized(Some(error.www_authenticate_header)),
        Error::HttpStatus(error) => Some(error.status),
        Error::Client(error) => error.status().map(u16::from),
        _ => None,
    };
    if matches!(status, Some(401 | 403)) { TransportError::Unauthorized(None) } else { TransportError::SessionEnded }
}

/// Many servers answer an unknown session with 400 and an error that is bound to no request, not with 404.
fn ends_session(sent: &ClientJsonRpcMessage, outcome: &Result<StreamableHttpPostResponse, TransportError>) -> bool {
    let message = match (sent, outcome) {
        (JsonRpcMessage::Request(sent), Ok(StreamableHttpPostResponse::Json(JsonRpcMessage::Error(reply), _)))
            if reply.id.as_ref().is_none_or(|id| id.to_string() != sent.id.to_string()) =>
        {
            reply.error.message.to_lowercase()
        }
        (_, Err(TransportError::Status(StatusCode::BAD_REQUEST, body))) => body.to_lowercase(),
        _ => return false,
    };
    message.contains("session") || message.contains("not initialized")
}

impl StreamableHttpClient for McpHttpClient {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        _: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, Error> {
        let (endpoint, request) = (&self.endpoint, RequestState::from_message(&message));
        if request.as_ref().is_some_and(|request| !request.mark_sent()) {
            return Err(Error::UnexpectedServerResponse("the request was withdrawn".into()));
        }
        let posting =
            endpoint.authorized(|token| post::request(endpoint, &message, session.as_deref(), &headers, token));
        let outcome = match endpoint.state.closed.run_until_cancelled(posting).await {
            None => return Err(Error::TransportChannelClosed),
            Some(outcome) if session.is_some() && ends_session(&message, &outcome) => Err(TransportError::SessionEnded),
            Some(outcome) => outcome,
        };
        outcome.map_err(|error| Error::UnexpectedServerResponse(endpoint.report(error, request.as_deref()).into()))
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<BoxedSseResponse, Error> {
        let client = &self.endpoint.client;
        let get = |token| {
            let (uri, session, last_event, headers) =
                (uri.clone(), session.clone(), last_event.clone(), headers.clone());
            let stream =
                client.get_stream_with_max_sse_event_size(uri, session, last_event, token, headers, MAX_MESSAGE_BYTES);
            async { stream.await.map_err(transport_error) }
        };
        // Whatever the cause, a call whose stream cannot be resumed must end as cut off, and never as refused.
        self.endpoint.authorized(get).await.map(post::repaired).map_err(|_| Error::ServerDoesNotSupportSse)
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<(), Error> {
        let delete = |token| {
            let deleted = self.endpoint.client.delete_session(uri.clone(), session.clone(), token, headers.clone());
            async { deleted.await.map_err(transport_error) }
        };
        // A session that is not ended expires by itself.
        _ = tokio::time::timeout(SESSION_END_TIMEOUT, self.endpoint.authorized(delete)).await;
        Ok(())
    }
}
