//! Streamable HTTP: rmcp's transport, with a client that records whether each request was sent.

use std::{borrow::Cow, collections::HashMap, sync::Arc, time::Duration};

use futures_util::{StreamExt, TryStream, stream};
use reqwest::{
    Response, StatusCode,
    header::{ACCEPT, CONTENT_TYPE, HeaderName, HeaderValue},
};
use rmcp::{
    model::{ClientJsonRpcMessage, ClientRequest, ErrorData, JsonRpcMessage, ServerJsonRpcMessage},
    transport::{
        StreamableHttpClientTransport,
        common::client_side_sse::{BoxedSseResponse, FixedInterval},
        streamable_http_client::{
            SseError, StreamableHttpClient, StreamableHttpClientTransportConfig, StreamableHttpError,
            StreamableHttpPostResponse,
        },
    },
};
use tokio::sync::watch;

use super::endpoint::{McpEndpoint, TransportError, send};
use crate::{
    mcp::{
        McpFailure,
        decode::{self, MAX_MESSAGE_BYTES, MessageDecoder},
        request::RequestState,
    },
    outbound::{self, sse},
};

const SESSION: &str = "mcp-session-id";
/// How long a shutdown waits to end a session.
const SESSION_END_TIMEOUT: Duration = Duration::from_secs(1);

type Error = StreamableHttpError<reqwest::Error>;
type Headers = HashMap<HeaderName, HeaderValue>;
type PostResult = Result<StreamableHttpPostResponse, TransportError>;
/// rmcp has its own version of `sse_stream`, and does not export this type.
type Event = <BoxedSseResponse as TryStream>::Ok;

#[derive(Clone)]
pub struct McpHttpClient {
    endpoint: Arc<McpEndpoint>,
    _unfinished: watch::Receiver<()>,
}

pub fn open(endpoint: McpEndpoint) -> StreamableHttpClientTransport<McpHttpClient> {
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
    let client = McpHttpClient { _unfinished: endpoint.state.shared.unfinished.subscribe(), endpoint: endpoint.into() };
    StreamableHttpClientTransport::with_client(client, config)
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
fn ends_session(sent: &ClientJsonRpcMessage, outcome: &PostResult) -> bool {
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
        let posting = endpoint.authorized(|token| post(endpoint, &message, session.as_deref(), &headers, token));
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
        self.endpoint.authorized(get).await.map(repaired).map_err(|_| Error::ServerDoesNotSupportSse)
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

/// Posts one message. rmcp's own client would parse the reply before it could be repaired.
async fn post(
    endpoint: &McpEndpoint,
    message: &ClientJsonRpcMessage,
    session: Option<&str>,
    headers: &Headers,
    token: Option<String>,
) -> PostResult {
    let mut request = endpoint.client.post(endpoint.url.clone()).headers(headers.clone().into_iter().collect());
    if let Some(session) = session {
        request = request.header(SESSION, session);
    }
    let request = request.header(ACCEPT, "text/event-stream, application/json").json(message);
    let response = send(request, token).await?;

    let header = |name: &str| Some(response.headers().get(name)?.to_str().ok()?.to_owned());
    let (status, new_session) = (response.status(), header(SESSION));
    let kind = header(CONTENT_TYPE.as_str()).unwrap_or_else(|| "of no type".into()).to_lowercase();
    let (is_json, is_stream) = (kind.starts_with("application/json"), kind.starts_with("text/event-stream"));
    match status {
        StatusCode::ACCEPTED | StatusCode::NO_CONTENT => Ok(StreamableHttpPostResponse::Accepted),
        StatusCode::NOT_FOUND if session.is_some() => Err(TransportError::SessionEnded),
        _ if status == StatusCode::TOO_MANY_REQUESTS || (status.is_server_error() && !is_json) => {
            Err(TransportError::Status(status, String::new()))
        }
        _ if !status.is_success() => {
            let body = read_body(response).await.unwrap_or_default();
            let reply = serde_json::from_str(&decode::repair(&body)).ok();
            match refusal(message, status, reply.filter(|_| is_json)) {
                Some(error) => Ok(StreamableHttpPostResponse::Json(error, new_session)),
                None => Err(TransportError::Status(status, body)),
            }
        }
        // Notifications and responses get no reply, though some servers send 200 instead of 202.
        _ if !matches!(message, JsonRpcMessage::Request(_)) => Ok(StreamableHttpPostResponse::Accepted),
        _ if is_older_listing(message, headers) => read_listing(endpoint, response, is_stream).await,
        _ if is_stream => {
            let request_state = RequestState::from_message(message);
            let events = sse::events(response.bytes_stream(), MAX_MESSAGE_BYTES).map(move |parsed| {
                if let (Err(sse::SseError::TooLarge(_)), Some(request_state)) = (&parsed, &request_state) {
                    request_state.fail(McpFailure::Lost(format!("sent a reply that {}", decode::too_long())));
                }
                let parsed = parsed.map_err(|error| SseError::Body(error.into()))?;
                let mut event = Event::default();
                event.event = parsed.event;
                event.data = parsed.data;
                event.id = parsed.id;
                event.retry = parsed.retry;
                Ok(event)
            });
            Ok(StreamableHttpPostResponse::Sse(repaired(events.boxed()), new_session))
        }
        _ if is_json => match serde_json::from_str(&decode::repair(&read_body(response).await?)) {
            Ok(reply) => Ok(StreamableHttpPostResponse::Json(reply, new_session)),
            Err(error) => Err(TransportError::Unreadable(format!("is not MCP ({error})"))),
        },
        _ => Err(TransportError::Unreadable(format!("is {kind}"))),
    }
}

/// rmcp's type for a tool drops `execution`, which says in the older revisions that the tool must be run as a task.
/// In the newer one rmcp has to see the list, for the headers that it derives from the schemas.
fn is_older_listing(message: &ClientJsonRpcMessage, headers: &Headers) -> bool {
    matches!(message, JsonRpcMessage::Request(sent) if sent.request.method() == "tools/list")
        && !headers.contains_key(&HeaderName::from_static("mcp-method"))
}

/// Returns the reply as plain JSON, so that no field is lost.
async fn read_listing(endpoint: &McpEndpoint, response: Response, is_stream: bool) -> PostResult {
    let mut texts = if is_stream {
        super::sse::events(response, endpoint.state.clone()).map(|event| event.data.unwrap_or_default()).boxed()
    } else {
        stream::iter([read_body(response).await?]).boxed()
    };
    while let Some(text) = texts.next().await {
        if let Some(reply @ (JsonRpcMessage::Response(_) | JsonRpcMessage::Error(_))) =
            MessageDecoder::default().decode(&text)
        {
            return Ok(StreamableHttpPostResponse::Json(reply, None));
        }
    }
    Err(TransportError::Unreadable("is not MCP".into()))
}

/// The JSON-RPC error that an HTTP error stands for.
fn refusal(
    sent: &ClientJsonRpcMessage,
    status: StatusCode,
    reply: Option<ServerJsonRpcMessage>,
) -> Option<ServerJsonRpcMessage> {
    match (sent, reply) {
        // An older server refuses the probe before it reads the id, so the error is given the id here.
        (JsonRpcMessage::Request(probe), reply)
            if matches!(probe.request, ClientRequest::DiscoverRequest(_)) && status.is_client_error() =>
        {
            let error = match reply {
                Some(JsonRpcMessage::Error(reply)) => reply.error,
                _ => ErrorData::invalid_request(format!("it answered HTTP {status}"), None),
            };
            Some(JsonRpcMessage::error(error, Some(probe.id.clone())))
        }
        (_, reply @ Some(JsonRpcMessage::Error(_))) => reply,
        _ => None,
    }
}

async fn read_body(response: Response) -> Result<String, TransportError> {
    let body = outbound::read_body(response, MAX_MESSAGE_BYTES).await.map_err(TransportError::Network)?;
    let body = body.ok_or_else(|| TransportError::Unreadable(decode::too_long()))?;
    Ok(encoding_rs::UTF_8.decode_with_bom_removal(&body).0.into_owned())
}

fn repaired(events: BoxedSseResponse) -> BoxedSseResponse {
    let repair = |mut event: Event| {
        if let Some(Cow::Owned(data)) = event.data.as_deref().map(decode::repair) {
            event.data = Some(data);
        }
        event
    };
    events.map(move |event| event.map(repair)).boxed()
}
