//! The transports. Each records when a request is sent, so that after a failure we know whether it may have arrived.

mod endpoint;
pub mod http;
mod lines;
pub mod sse;
pub mod stdio;
pub mod websocket;

pub use endpoint::McpEndpoint;
pub use lines::LineTransport;

use super::{connection::ConnectMethod, server::McpServer};
use crate::config::{McpRevision, TransportKind};

#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum McpTransport {
    InProcess,
    Stdio,
    Http,
    Sse,
    Websocket,
}

impl McpTransport {
    /// The ways to try, the most likely first. It is never empty.
    pub fn connect_methods(server: &McpServer) -> Vec<ConnectMethod> {
        let url = url::Url::parse(&server.config.url);
        let transports: &[Self] = match (server.config.transport, &url) {
            _ if server.is_mounted() => &[Self::InProcess],
            _ if server.config.url.is_empty() => &[Self::Stdio],
            (Some(TransportKind::Http), _) => &[Self::Http],
            (Some(TransportKind::Websocket), _) => &[Self::Websocket],
            (_, Ok(url)) if url.scheme().starts_with("ws") => &[Self::Websocket],
            // Many entries still say `sse` of a server that has moved on.
            (Some(TransportKind::Sse), _) => &[Self::Sse, Self::Http],
            _ => &[Self::Http, Self::Sse],
        };
        let methods =
            transports.iter().flat_map(|kind| [true, false].map(|probe| ConnectMethod { transport: *kind, probe }));
        let needs_session = server.config.protocol_version == Some(McpRevision::WithSessions);
        methods.filter(|method| !(method.probe && (needs_session || method.transport == Self::Sse))).collect()
    }

    /// For a server that could be reached and did not speak MCP.
    pub fn hint(self) -> &'static str {
        match self {
            Self::InProcess => "see the log file",
            Self::Stdio => "run its command by hand, and check `args` and `env`",
            Self::Http | Self::Sse | Self::Websocket => {
                "check that `url` is its MCP endpoint, which often ends in /mcp or /sse"
            }
        }
    }
}
