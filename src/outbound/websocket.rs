//! Opens a WebSocket with an ordinary request, so proxies, certificates and logins work as for HTTP.

use reqwest::{
    RequestBuilder, Response, Upgraded,
    header::{CONNECTION, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_VERSION, UPGRADE},
};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{
        handshake::{client::generate_key, derive_accept_key},
        protocol::{Role, WebSocketConfig},
    },
};

/// The request's client must speak HTTP/1.1 only.
pub struct WebSocketHandshake {
    key: String,
}

impl Default for WebSocketHandshake {
    fn default() -> Self {
        Self { key: generate_key() }
    }
}

impl WebSocketHandshake {
    pub fn add_headers(&self, request: RequestBuilder) -> RequestBuilder {
        let request = request.header(CONNECTION, "Upgrade").header(UPGRADE, "websocket");
        request.header(SEC_WEBSOCKET_VERSION, "13").header(SEC_WEBSOCKET_KEY, &self.key)
    }

    /// No message over `max_bytes` bytes will be read.
    pub async fn finish(self, response: Response, max_bytes: usize) -> Result<WebSocketStream<Upgraded>, String> {
        let expected = derive_accept_key(self.key.as_bytes());
        if response.headers().get(SEC_WEBSOCKET_ACCEPT).is_none_or(|accept| *accept != expected) {
            return Err(format!("it answered HTTP {} and did not open a WebSocket", response.status()));
        }
        let socket = response.upgrade().await.map_err(|error| super::root_cause(&error))?;
        let limits = WebSocketConfig::default().max_message_size(Some(max_bytes)).max_frame_size(Some(max_bytes));
        Ok(WebSocketStream::from_raw_socket(socket, Role::Client, Some(limits)).await)
    }
}
