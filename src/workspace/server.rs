//! The MCP side: lists the tools, and runs each call in order on a thread.

use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
        PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities, ServerConfig,
    },
    service::RequestContext,
};
use serde_json::Value;
use tokio::{io::DuplexStream, task::spawn_blocking};
use tokio_util::sync::CancellationToken;

use super::{
    CallGrant, ToolOutcome, Workspace,
    protection::{approval, filter::PathFilter},
    tools::{self, PathAccess, ReadRequest, WorkspaceRequest, apply, change::ChangeRequest},
};
use crate::{config::WORKSPACE, sandbox::NetworkAccess};

pub async fn serve(workspace: Workspace, stream: DuplexStream) {
    match WorkspaceServer(workspace).serve(stream).await {
        Ok(running) => _ = running.waiting().await,
        Err(error) => tracing::debug!(%error, "the workspace's client left before it began"),
    }
}

/// A result with text for a model and data for a flow.
pub fn structured_result(text: String, data: Value) -> CallToolResult {
    let mut result = CallToolResult::success(vec![ContentBlock::text(text)]);
    result.structured_content = Some(data);
    result
}

struct WorkspaceServer(Workspace);

impl ServerHandler for WorkspaceServer {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new(WORKSPACE, env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(tools::list(self.0.shell.granted_network() != NetworkAccess::None)))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let arguments = Value::Object(call.arguments.unwrap_or_default());
        let (token, peer) = (context.meta.get_progress_token(), context.peer);
        let on_output = move |lines: usize, latest: String| {
            let Some(token) = token.clone() else { return };
            let (progress, peer) =
                (ProgressNotificationParam::new(token, lines as f64).with_message(latest), peer.clone());
            tokio::spawn(async move { peer.notify_progress(progress).await });
        };
        let result =
            self.call(&call.name, arguments, CallGrant::from_meta(&context.meta.0), context.ct, on_output).await;
        Ok(result.unwrap_or_else(|cause| CallToolResult::error(vec![ContentBlock::text(cause)])).into())
    }
}

impl WorkspaceServer {
    async fn call(
        &self,
        tool: &str,
        arguments: Value,
        grant: CallGrant,
        cancel: CancellationToken,
        on_output: impl Fn(usize, String),
    ) -> ToolOutcome {
        let request = WorkspaceRequest::parse(tool, &arguments)?;
        // Every call waits for the writes before it, but only a write makes later calls wait.
        let write_lock = self.0.tasks.write_lock.clone().lock_owned().await;
        let workspace = self.0.for_call(grant.root.as_deref()).await?;
        let (tool_name, workspace) = (tool.to_owned(), workspace.with_hints(grant.hints.clone()));
        let work = match request {
            _ if cancel.is_cancelled() => return Err("canceled".into()),
            WorkspaceRequest::Change(change) => spawn_blocking(move || {
                let _write_lock = write_lock;
                // Before any plan is made: why one fails can tell what a private file holds.
                let with_hint = |error| workspace.with_path_hint(&tool_name, &arguments, error);
                let places = approval::resolved_paths(&workspace.root, &tool_name, &arguments).map_err(with_hint)?;
                let enforce = |place| approval::enforce(&workspace.root, place, PathAccess::Read, grant.by_person);
                places.iter().try_for_each(enforce)?;
                // Under its new name, a file would escape the rule that keeps the agent from reading it.
                if let (ChangeRequest::Move { .. }, [from, _]) = (&change, &places[..])
                    && !grant.by_person
                    && PathFilter::new(&workspace.root, grant.search_rules.as_deref(), &tool_name, &arguments)
                        .hides(&from.path, false)
                {
                    return Err(format!("a rule keeps this agent from reading {from}, so it cannot move that file"));
                }
                apply::run(&workspace, &change, &grant).map_err(with_hint)
            }),
            WorkspaceRequest::Shell(shell) => {
                drop(write_lock);
                return shell.run(workspace, grant, cancel, on_output).await;
            }
            WorkspaceRequest::Read(request) => {
                drop(write_lock);
                spawn_blocking(move || {
                    let filter =
                        PathFilter::new(&workspace.root, grant.search_rules.as_deref(), &tool_name, &arguments);
                    let outcome = match request {
                        ReadRequest::ListDir(list) => list.run(&workspace, filter),
                        ReadRequest::ReadFile(read) => read.run(&workspace, &grant, &cancel),
                        ReadRequest::Glob(glob) => glob.run(&workspace, filter, &cancel),
                        ReadRequest::Grep(grep) => grep.run(&workspace, filter, &cancel),
                    };
                    outcome.map_err(|error| workspace.with_path_hint(&tool_name, &arguments, error))
                })
            }
        };
        work.await.map_err(|error| format!("{tool} stopped: {error}"))?
    }
}
