//! Keeps the clients of our own MCP endpoints from giving up on a slow call.

use std::time::Duration;

use axum::{
    body::Body,
    http::header::CONTENT_TYPE,
    response::{IntoResponse, Response},
};
use futures_util::{FutureExt, StreamExt, stream};

/// How often a call that waits gives a sign of life.
pub const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(5);

/// In the newer generation rmcp sends nothing, not even headers, before a call's first message. A client that asked
/// for no progress would give up while the operator decides, so a slow reply's stream is opened here.
pub async fn kept_alive(reply: impl Future<Output = Response> + Send + 'static) -> Response {
    let mut reply = reply.boxed();
    if let Ok(response) = tokio::time::timeout(KEEP_ALIVE_INTERVAL, &mut reply).await {
        return response;
    }
    let pieces = stream::unfold(Some(reply), async |reply| {
        let mut reply = reply?;
        Some(match tokio::time::timeout(KEEP_ALIVE_INTERVAL, &mut reply).await {
            Ok(response) => (response.into_body(), None),
            Err(_) => (Body::from(":\n\n"), Some(reply)),
        })
    });
    ([(CONTENT_TYPE, "text/event-stream")], Body::from_stream(pieces.flat_map(Body::into_data_stream))).into_response()
}
