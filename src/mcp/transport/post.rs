//! Posts one message over streamable HTTP. rmcp's own client would parse the reply before it could be repaired.

use std::{borrow::Cow, collections::HashMap};

use futures_util::{StreamExt, TryStream, stream};
use reqwest::{
    Response, StatusCode,
    header::{ACCEPT, CONTENT_TYPE, HeaderName, HeaderValue},
};
use rmcp::{
    model::{ClientJsonRpcMessage, ClientRequest, ErrorData, JsonRpcMessage, ServerJsonRpcMessage},
    transport::{
        common::client_side_sse::BoxedSseResponse,
        streamable_http_client::{SseError, StreamableHttpPostResponse},
    },
};

use super::endpoint::{McpEndpoint, TransportError, send};
use crate::{
    mcp::{
        McpFailure,
        decode::{self, MessageDecoder},
        request::RequestState,
    },
    outbound::sse,
};

/// rmcp has its own version of `sse_stream`, and does not export this type.
type Event = <BoxedSseResponse as TryStream>::Ok;

const SESSION: &str = "mcp-session-id";

pub async fn request(
    endpoint: &McpEndpoint,
    message: &ClientJsonRpcMessage,
    session: Option<&str>,
    headers: &HashMap<HeaderName, HeaderValue>,
    token: Option<String>,
) -> Result<StreamableHttpPostResponse, TransportError> {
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
            let events = sse::events(response.bytes_stream(), decode::MAX_MESSAGE_BYTES).map(move |parsed| {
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
fn is_older_listing(message: &ClientJsonRpcMessage, headers: &HashMap<HeaderName, HeaderValue>) -> bool {
    matches!(message, JsonRpcMessage::Request(sent) if sent.request.method() == "tools/list")
        && !headers.contains_key(&HeaderName::from_static("mcp-method"))
}

/// Returns the reply as plain JSON, so that no field is lost.
async fn read_listing(
    endpoint: &McpEndpoint,
    response: Response,
    is_stream: bool,
) -> Result<StreamableHttpPostResponse, TransportError> {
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

async fn read_body(mut response: Response) -> Result<String, TransportError> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(TransportError::Network)? {
        body.extend_from_slice(&chunk);
        if body.len() > decode::MAX_MESSAGE_BYTES {
            return Err(TransportError::Unreadable(decode::too_long()));
        }
    }
    Ok(encoding_rs::UTF_8.decode_with_bom_removal(&body).0.into_owned())
}

pub fn repaired(events: BoxedSseResponse) -> BoxedSseResponse {
    let repair = |mut event: Event| {
        if let Some(Cow::Owned(data)) = event.data.as_deref().map(decode::repair) {
            event.data = Some(data);
        }
        event
    };
    events.map(move |event| event.map(repair)).boxed()
}
