//! Answers a caller's `tools/list` and `tools/call` from the engine.

use axum::http::request::Parts;
use base64::{Engine, prelude::BASE64_STANDARD};
use rmcp::{ErrorData, RoleServer, ServerHandler, model::*, service::RequestContext};
use tokio::time::{Instant, MissedTickBehavior, interval_at};
use tokio_util::sync::CancellationToken;

use super::{Gateway, session_of};
use crate::{
    client::Client,
    config::Cluster,
    mcp::KEEP_ALIVE_INTERVAL,
    protocol::{
        CallStatus, Command, EngineResult, GrantedTool, ItemKind, QueryClient, TaskId, ToolResult, TraceParent,
        summary_line,
    },
    serve::http::{HttpCaller, MemoryReservation},
};

const MAX_EDIT_BYTES: usize = 2000;
const INSTRUCTIONS: &str = "An operator watches these tools. A call may wait for their approval, and may be denied.";
const STOPPED: &str = "Flightdeck stopped before the call ended. If it was a write that had started, it may have \
                       taken effect: check before you make it again.";
const REVOKED: &str = "The operator has taken away this token or its tool, so the call was withdrawn. If it was a write \
                       that had started, it may have taken effect.";

/// In a request's extensions. Canceling it ends the response, since MCP says that a canceled call gets no reply.
#[derive(Clone, Default)]
pub struct NoReply(pub CancellationToken);

type Context = RequestContext<RoleServer>;

fn caller_of(context: &Context) -> Result<(&HttpCaller, &Parts), ErrorData> {
    let head = context.extensions.get::<Parts>();
    head.and_then(|head| Some((head.extensions.get()?, head)))
        .ok_or_else(|| ErrorData::internal_error("the request has no caller", None))
}

impl ServerHandler for Gateway {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("flightdeck", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: Context,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools = self.http.client.tools_of(caller_of(&context)?.0.name.clone()).await;
        let tools = tools.map_err(|error| ErrorData::internal_error(error.to_string(), None))?;
        let define = |GrantedTool { spec, read_only, open_world, hints }| {
            let mut annotations = ToolAnnotations::new().read_only(read_only);
            annotations.destructive_hint = hints.destructive;
            annotations.idempotent_hint = hints.idempotent;
            annotations.open_world_hint = if open_world { Some(true) } else { hints.open_world };
            Tool::new(spec.name, spec.description, object(spec.parameters)).annotate(annotations)
        };
        Ok(ListToolsResult::with_all_items(tools.into_iter().map(define).collect()))
    }

    async fn call_tool(&self, call: CallToolRequestParams, context: Context) -> Result<CallToolResponse, ErrorData> {
        let (caller, head) = caller_of(&context)?;
        let gone = context.ct.child_token();
        let session = session_of(caller, &head.headers);
        let _entered = self.register_call(session.clone(), context.id.clone(), gone.clone());
        let client = self.http.client.named(&caller.name);
        let tool = call.name.to_string();
        // The gate refuses a tool that was never granted, with a better reason.
        let earlier = self.http.cluster();
        let was_granted = is_granted(&earlier, &caller.name, &tool);
        let revoked =
            self.http.caller_revoked(&caller.name, |now| !was_granted || is_granted(now, &caller.name, &tool));
        let arguments = call.arguments.unwrap_or_default().into();
        let in_header = || head.headers.get("traceparent")?.to_str().ok();
        let in_meta = context.meta.0.get_traceparent();
        let trace = in_meta.or_else(in_header).and_then(TraceParent::parse);
        let started = client.submit(Command::GatewayCall { session, tool: call.name.into(), arguments, trace });
        let task = match started.await {
            Ok(done) => done.task.unwrap_or_default(),
            Err(error) => return Ok(failure(format!("Not run: {error}"))),
        };
        // The journal has the arguments now, and the call may wait a long time for the operator.
        if let Some(memory) = head.extensions.get::<MemoryReservation>() {
            memory.release();
        }
        let withdrawal = scopeguard::guard(client, |client| drop(client.submit(Command::Withdraw { task })));
        Ok(tokio::select! {
            biased;
            result = self.await_result(task, &context) => match result {
                Ok(result) => {
                    scopeguard::ScopeGuard::into_inner(withdrawal);
                    result?.into()
                }
                Err(error) => failure(format!("{STOPPED} ({error})")),
            },
            () = revoked => failure(REVOKED.into()),
            () = gone.cancelled() => {
                // Its session ends with its token, and that can be noticed first.
                if self.http.has_lost_token(&caller.name, &earlier, &self.http.cluster()) {
                    return Ok(failure(REVOKED.into()));
                }
                if let Some(NoReply(no_reply)) = head.extensions.get() {
                    no_reply.cancel();
                }
                failure("Withdrawn.".into())
            }
            () = self.http.closing.cancelled() => failure(STOPPED.into()),
        })
    }
}

fn is_granted(cluster: &Cluster, caller: &str, tool: &str) -> bool {
    // The default caller has every server that the cluster uses.
    let Some(grant) = cluster.serve.tokens.get(caller) else { return true };
    let mut own_names =
        grant.mcp_servers.iter().filter_map(|server| tool.strip_prefix(server.as_str())?.strip_prefix("__"));
    own_names.any(|name| grant.tools.as_ref().is_none_or(|globs| globs.matches(tool) || globs.matches(name)))
}

fn failure(text: String) -> CallToolResponse {
    CallToolResult::error(vec![ContentBlock::text(text)]).into()
}

impl Gateway {
    /// Reports progress when the call enters or leaves the inbox, and at each keep-alive interval.
    /// The inner error is a protocol error for the caller.
    async fn await_result(&self, task: TaskId, context: &Context) -> EngineResult<Result<CallToolResult, ErrorData>> {
        let mut ticker = interval_at(Instant::now() + KEEP_ALIVE_INTERVAL, KEEP_ALIVE_INTERVAL);
        ticker.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let (mut item, mut reports) = (None, 0.0);
        loop {
            tokio::select! {
                status = self.http.client.call_status(task, CallStatus::Open(item)) => match status? {
                    CallStatus::Open(now) => item = now,
                    CallStatus::Ended(ended) if ended.is_unknown_tool => {
                        return Ok(Err(ErrorData::invalid_params(self.http.client.text(&ended.text).await?, None)));
                    }
                    CallStatus::Ended(ended) => return to_mcp_result(&self.http.client, *ended).await.map(Ok),
                },
                _ = ticker.tick() => {}
            }
            let Some(token) = context.meta.get_progress_token() else { continue };
            let message = match item {
                None => format!("{task} is under way"),
                Some((call, ItemKind::Approval)) => format!("{call} waits for the operator's approval"),
                Some((call, kind)) => format!("{call} waits for the operator ({kind})"),
            };
            reports += 1.0;
            // A client that has gone is noticed by its request's cancellation.
            let progress = ProgressNotificationParam::new(token, reports).with_message(message);
            let _ = context.peer.notify_progress(progress).await;
        }
    }
}

/// Turns a journalled result back into MCP content.
async fn to_mcp_result(client: &Client, ended: ToolResult) -> EngineResult<CallToolResult> {
    let mut content = Vec::new();
    if ended.text.bytes() > 0 || ended.files.is_empty() {
        content.push(ContentBlock::text(client.text(&ended.text).await?));
    }
    for file in ended.files {
        let data = BASE64_STANDARD.encode(client.bytes(&file.content, 0, file.content.bytes()).await?);
        content.push(match file.media_type.split('/').next() {
            Some("image") => ContentBlock::image(data, &*file.media_type),
            Some("audio") => ContentBlock::audio(data, &*file.media_type),
            _ => ContentBlock::resource(ResourceContents::blob(data, &*file.name).with_mime_type(&*file.media_type)),
        });
    }
    if let Some(arguments) = ended.edited {
        let arguments = summary_line(&client.text(&arguments).await?, MAX_EDIT_BYTES);
        content.push(ContentBlock::text(format!("{}{arguments}]", crate::engine::EDIT_NOTE)));
    }
    let mut result = if ended.failed { CallToolResult::error(content) } else { CallToolResult::success(content) };
    if let Some(json) = ended.structured {
        result.structured_content = serde_json::from_str(&client.text(&json).await?).ok();
    }
    Ok(result)
}
