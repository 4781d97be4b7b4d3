//! The transports. Each tells a request's flight when it leaves, so that a failure is known to be unsent or lost.

mod endpoint;
pub mod http;
mod lines;
mod post;
pub mod sse;
pub mod stdio;
pub mod websocket;

pub use lines::Lines;

use super::{connection::Way, server::Server};
use crate::config::Transport;

#[derive(Clone, Copy, PartialEq)]
pub enum Wire {
    InProcess,
    Stdio,
    Http,
    Sse,
    Websocket,
}

impl Wire {
    /// Likeliest first; never empty.
    pub fn ways(server: &Server) -> Vec<Way> {
        let url = url::Url::parse(&server.config.url);
        let wires: &[Self] = match (server.config.transport, &url) {
            _ if server.is_mounted() => &[Self::InProcess],
            _ if server.config.url.is_empty() => &[Self::Stdio],
            (Some(Transport::Http), _) => &[Self::Http],
            (Some(Transport::Websocket), _) => &[Self::Websocket],
            (_, Ok(url)) if url.scheme().starts_with("ws") => &[Self::Websocket],
            // Many entries still say `sse` of a server that has moved on.
            (Some(Transport::Sse), _) => &[Self::Sse, Self::Http],
            _ => &[Self::Http, Self::Sse],
        };
        let ways = wires.iter().flat_map(|wire| [true, false].map(|probe| Way { wire: *wire, probe }));
        ways.filter(|way| !(way.probe && way.wire == Self::Sse)).collect()
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::InProcess => "in-process",
            Self::Stdio => "stdio",
            Self::Http => "http",
            Self::Sse => "sse",
            Self::Websocket => "websocket",
        }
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
