//! The MCP endpoint through which one task's external agent uses its servers, sub-agents and skills.
//!
//! It has a loopback port and a token of its own, so it needs no listener and ends with the task's driver.

use std::{
    io::{self, Write},
    process::ExitCode,
    sync::Arc,
};

use axum::{
    Router,
    extract::Request,
    http::{StatusCode, header::AUTHORIZATION},
    response::IntoResponse,
    routing::any,
};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt, model::*, service::RequestContext};
use serde_json::{Value, json};
use tokio::{
    io::AsyncReadExt,
    net::TcpListener,
    sync::{mpsc, oneshot},
    task::JoinSet,
};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    mcp::{KEEP_ALIVE_INTERVAL, handle_kept_alive, http_service},
    protocol::{Hash, ToolSpec},
};

pub const SERVER_NAME: &str = "flightdeck";
/// The only argument of our own program when it is the bridge.
pub const BRIDGE_ARGUMENT: &str = "--gateway-bridge";
const ADDRESS_VARIABLE: &str = "FLIGHTDECK_GATEWAY";
const TOKEN_VARIABLE: &str = "FLIGHTDECK_GATEWAY_TOKEN";
/// All that one connection of the bridge may send.
const MAX_BRIDGE_BYTES: u64 = 256 << 20;

pub struct TaskGateway {
    /// Its entry for a session's `mcpServers`.
    pub entry: Value,
    pub calls: mpsc::Receiver<GatewayCall>,
    _server: AbortOnDropHandle<io::Result<()>>,
}

pub struct GatewayCall {
    pub tool: String,
    pub arguments: Value,
    /// Takes the result's text, and whether it is a failure.
    pub responder: oneshot::Sender<(String, bool)>,
}

impl TaskGateway {
    /// Without `over_http`, the agent reaches it through our own program, as a stdio server.
    pub async fn open(tools: Arc<[ToolSpec]>, over_http: bool) -> io::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let (address, token) = (listener.local_addr()?, uuid::Uuid::new_v4().simple().to_string());
        let (sender, calls) = mpsc::channel(16);
        let handler = Handler { tools, calls: sender };
        let (entry, server) = if over_http {
            let authorization = format!("Bearer {token}");
            let (url, headers) =
                (format!("http://{address}/mcp"), json!([{"name": "Authorization", "value": authorization}]));
            let entry = json!({"type": "http", "name": SERVER_NAME, "url": url, "headers": headers});
            (entry, tokio::spawn(serve_http(listener, handler, Hash::of(authorization.as_bytes()))))
        } else {
            let env = json!([{"name": ADDRESS_VARIABLE, "value": address}, {"name": TOKEN_VARIABLE, "value": token}]);
            let program = std::env::current_exe()?;
            let entry = json!({"name": SERVER_NAME, "command": program.to_string_lossy(), "args": [BRIDGE_ARGUMENT], "env": env});
            (entry, tokio::spawn(accept_bridges(listener, handler, Hash::of(token.as_bytes()))))
        };
        Ok(Self { entry, calls, _server: AbortOnDropHandle::new(server) })
    }
}

/// Tokens are compared by their hashes, so the time that it takes tells nothing about them.
async fn serve_http(listener: TcpListener, handler: Handler, authorization: Hash) -> io::Result<()> {
    let service = http_service(handler, Default::default());
    let route = async move |request: Request| {
        if request.headers().get(AUTHORIZATION).is_none_or(|given| Hash::of(given.as_bytes()) != authorization) {
            return StatusCode::UNAUTHORIZED.into_response();
        }
        handle_kept_alive(service, request).await
    };
    axum::serve(listener, Router::new().route("/mcp", any(route))).await
}

/// Each connection begins with the token, and then carries MCP as a pipe would.
async fn accept_bridges(listener: TcpListener, handler: Handler, token: Hash) -> io::Result<()> {
    let mut connections = JoinSet::new();
    loop {
        let ((mut stream, _), handler) = (listener.accept().await?, handler.clone());
        while connections.try_join_next().is_some() {}
        connections.spawn(async move {
            let mut given = [0; uuid::fmt::Simple::LENGTH];
            stream.read_exact(&mut given).await.ok()?;
            if Hash::of(&given) != token {
                return None;
            }
            let (input, output) = stream.into_split();
            handler.serve((input.take(MAX_BRIDGE_BYTES), output)).await.ok()?.waiting().await.ok()
        });
    }
}

/// The bridge: a stdio MCP server that only passes bytes to and from the gateway, for an agent that cannot use HTTP.
pub fn serve_bridge() -> ExitCode {
    if let Err(error) = pass_bytes() {
        eprintln!("flightdeck: the task's gateway cannot be reached: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

fn pass_bytes() -> io::Result<()> {
    let variable = |name| std::env::var(name).map_err(io::Error::other);
    let mut stream = std::net::TcpStream::connect(variable(ADDRESS_VARIABLE)?)?;
    stream.set_nodelay(true)?;
    stream.write_all(variable(TOKEN_VARIABLE)?.as_bytes())?;
    let mut requests = stream.try_clone()?;
    std::thread::spawn(move || {
        _ = io::copy(&mut io::stdin(), &mut requests);
        requests.shutdown(std::net::Shutdown::Write)
    });
    io::copy(&mut stream, &mut io::stdout()).map(drop)
}

#[derive(Clone)]
struct Handler {
    tools: Arc<[ToolSpec]>,
    calls: mpsc::Sender<GatewayCall>,
}

type Context = RequestContext<RoleServer>;

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new(SERVER_NAME, env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(&self, _: Option<PaginatedRequestParams>, _: Context) -> Result<ListToolsResult, ErrorData> {
        let define = |spec: ToolSpec| Tool::new(spec.name, spec.description, object(spec.parameters));
        Ok(ListToolsResult::with_all_items(self.tools.iter().cloned().map(define).collect()))
    }

    async fn call_tool(&self, call: CallToolRequestParams, context: Context) -> Result<CallToolResponse, ErrorData> {
        let (responder, mut result) = oneshot::channel();
        let call =
            GatewayCall { tool: call.name.into(), arguments: call.arguments.unwrap_or_default().into(), responder };
        _ = self.calls.send(call).await;
        let mut reports = 0.0;
        let (text, failed) = loop {
            tokio::select! {
                result = &mut result => break result.unwrap_or(("The turn has ended.".into(), true)),
                () = context.ct.cancelled() => break ("Canceled.".into(), true),
                () = tokio::time::sleep(KEEP_ALIVE_INTERVAL) => {}
            }
            // Progress keeps some clients from giving up while a sub-agent works or the operator decides.
            if let Some(token) = context.meta.get_progress_token() {
                reports += 1.0;
                _ = context.peer.notify_progress(ProgressNotificationParam::new(token, reports)).await;
            }
        };
        let content = vec![ContentBlock::text(text)];
        Ok(if failed { CallToolResult::error(content) } else { CallToolResult::success(content) }.into())
    }
}
