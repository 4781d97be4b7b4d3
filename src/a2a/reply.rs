//! Reads what a remote agent answers, and tells from a failure whether the request may have arrived.

use std::{future::ready, time::Duration};

use ::a2a::{self as sdk, error_code};
use futures_util::{StreamExt, stream::BoxStream};
use reqwest::{
    Response, StatusCode,
    header::{CONTENT_TYPE, HeaderValue},
};
use serde_json::Value;

use super::{read_event, read_json, ssrf};
use crate::{
    outbound::{
        self,
        sse::{self, SseError},
    },
    protocol::summary_line,
};

/// A server that is unavailable says so at once. A later 503 is a proxy's, which has given up on the reply.
const MAX_REFUSAL_DELAY: Duration = Duration::from_secs(5);
/// In Envoy's 503, when the server behind it has closed the connection.
const PROXY_RESET_TEXT: &[u8] = b"reset reason: connection termination";

#[derive(Debug, thiserror::Error)]
pub enum PeerError {
    /// It cannot have been acted on, so it can be sent again.
    #[error("{0}")]
    Unsent(String),
    /// It may have arrived.
    #[error("{0}")]
    Lost(String),
    #[error("{message}")]
    Refused { code: i32, message: String },
}

impl PeerError {
    pub fn refused(message: String) -> Self {
        Self::Refused { code: 0, message }
    }

    /// The agent does not know the request, in this version or at all.
    pub fn is_not_understood(&self) -> bool {
        use error_code::*;
        matches!(self, Self::Refused { code: METHOD_NOT_FOUND | INVALID_REQUEST | VERSION_NOT_SUPPORTED, .. })
    }
}

pub type PeerEvents = BoxStream<'static, Result<sdk::StreamResponse, PeerError>>;

/// The first event, and for a stream those after it.
pub type PeerReply = Result<(sdk::StreamResponse, Option<PeerEvents>), PeerError>;

/// The response came `after` this long.
pub(super) async fn read(response: Response, after: Duration) -> PeerReply {
    let status = response.status();
    let kind = response.headers().get(CONTENT_TYPE).map(HeaderValue::as_bytes).unwrap_or_default();
    if status.is_success() && kind.to_ascii_lowercase().starts_with(b"text/event-stream") {
        let mut events = events(response);
        let first = events.next().await.unwrap_or_else(|| Err(PeerError::Lost("its stream ended at once".into())))?;
        return Ok((first, Some(events)));
    }
    let body = ssrf::read_body(response, ssrf::MAX_BODY_BYTES).await.map_err(PeerError::Lost)?;
    if status == StatusCode::SERVICE_UNAVAILABLE
        && (after > MAX_REFUSAL_DELAY || memchr::memmem::find(&body, PROXY_RESET_TEXT).is_some())
    {
        return Err(PeerError::Lost(format!("a proxy gave up on it with HTTP {status}")));
    }
    Ok((read_reply(status, &body)?, None))
}

fn events(response: Response) -> PeerEvents {
    let events = sse::events(response.bytes_stream(), ssrf::MAX_BODY_BYTES).filter_map(|event| {
        ready(match event {
            Ok(event) => {
                event.data.filter(|data| !data.is_empty()).map(|data| read_reply(StatusCode::OK, data.as_bytes()))
            }
            Err(SseError::Body(error)) => Some(Err(PeerError::Lost(outbound::root_cause(&error)))),
            Err(error) => Some(Err(PeerError::Lost(error.to_string()))),
        })
    });
    events.boxed()
}

/// The result or the error of either binding.
fn read_reply(status: StatusCode, body: &[u8]) -> Result<sdk::StreamResponse, PeerError> {
    let mut reply = read_json(body).unwrap_or_default();
    let error = &reply["error"];
    if status.is_success() && error.is_null() {
        let result = reply.get_mut("result").map(Value::take).unwrap_or(reply);
        return read_event(result).map_err(|error| PeerError::Lost(format!("its reply is not A2A: {error}")));
    }
    let said = summary_line(error["message"].as_str().or(error.as_str()).unwrap_or_default(), 500);
    let message = if status.is_success() { said } else { format!("HTTP {status} {said}").trim_end().into() };
    let reason = error["details"].as_array().into_iter().flatten().find_map(|detail| detail["reason"].as_str());
    let code = error["code"].as_i64().filter(|code| *code < 0).map(|code| code as i32);
    Err(match (status.as_u16(), code.or(reason.and_then(sdk::reason_to_error_code))) {
        (429 | 503, _) => PeerError::Unsent(message),
        (401 | 403, _) => PeerError::refused(format!("{message}; check `a2a.headers`")),
        (_, Some(code)) => PeerError::Refused { code, message },
        (404 | 405 | 501, None) => PeerError::Refused { code: error_code::METHOD_NOT_FOUND, message },
        (500.., None) => PeerError::Lost(message),
        (_, None) => PeerError::refused(message),
    })
}
