//! Serves our own MCP endpoints over HTTP, without sessions, and keeps their clients from giving up on a slow call.

use std::{sync::Arc, time::Duration};

use axum::{
    body::Body,
    http::{Request, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
};
use futures_util::{FutureExt, StreamExt, stream};
use rmcp::{
    ServerHandler,
    transport::{StreamableHttpServerConfig, StreamableHttpService, streamable_http_server::session::never},
};

/// How often a call that waits gives a sign of life.
pub const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(5);

pub type McpHttpService<H> = StreamableHttpService<H, never::NeverSessionManager>;

pub fn http_service<H: ServerHandler + Clone>(handler: H, config: StreamableHttpServerConfig) -> McpHttpService<H> {
    let config = config.with_legacy_session_mode(false).with_sse_keep_alive(Some(KEEP_ALIVE_INTERVAL));
    McpHttpService::new(move || Ok(handler.clone()), Arc::default(), config)
}

/// In the newer generation rmcp sends nothing, not even headers, before a call's first message. A client that asked
/// for no progress would give up while the operator decides, so a slow reply's stream is opened here.
pub async fn handle_kept_alive(service: McpHttpService<impl ServerHandler>, request: Request<Body>) -> Response {
    let mut reply = async move { service.handle(request).await.into_response() }.boxed();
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
