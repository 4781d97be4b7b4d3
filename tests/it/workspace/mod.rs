//! The bundled server, through a real MCP client, on real folders.

mod confinement;
mod copies;
mod demo;
#[cfg(target_os = "linux")]
mod git_changes;
mod jobs;
mod large;
#[cfg(target_os = "linux")]
mod projects;
mod protection;
mod reading;
mod rules;
mod self_test;
mod settings;
#[cfg(target_os = "linux")]
mod shell;
mod survival;
mod writing;

use std::{
    fs,
    path::{Path, PathBuf},
};

use flightdeck::{
    config::ShellConfig,
    protocol::TaskId,
    secrets::Secrets,
    workspace::{CallGrant, ProtectedPaths, RESTORE, Workspace, WriteReceipt},
};
use rmcp::{
    RoleClient, ServiceExt,
    model::{CallToolRequestParams, MetaObject, RequestMetaObject},
    service::RunningService,
};
use serde_json::{Value, json};
use tempfile::TempDir;

const SECRET: &str = "sk-test-0123456789abcdef";

/// A workspace with its state folder and cluster file inside it, and a folder beside it.
struct Desk {
    root: PathBuf,
    outside: PathBuf,
    workspace: Workspace,
    client: RunningService<RoleClient, ()>,
    _folder: TempDir,
}

#[derive(Debug)]
struct Reply {
    ok: bool,
    text: String,
    data: Value,
    receipt: WriteReceipt,
    whole: Value,
}

impl Desk {
    async fn new() -> Self {
        Self::with_shell(|_| ShellConfig::default()).await
    }

    async fn with_shell(config: impl FnOnce(&Path) -> ShellConfig) -> Self {
        let folder = TempDir::new().unwrap();
        let top = folder.path().canonicalize().unwrap();
        let (root, outside) = (top.join("root"), top.join("outside"));
        put(&outside, "private.txt", "outside text");
        put(&root, "var/state/token", "state text");
        let secrets = Secrets::default();
        secrets.register(SECRET);
        secrets.register("first line of a key\nsecond line of a key");
        let protected = vec![root.join("ops/cluster.yaml"), root.join("skills")];
        let workspace = Workspace::open(
            &root,
            ProtectedPaths { state_dir: root.join("var/state"), protected, ..ProtectedPaths::default() },
            secrets,
        );
        let workspace = workspace.unwrap().with_shell(config(&outside));
        let client = ().serve(workspace.serve()).await.unwrap();
        Self { root, outside, workspace, client, _folder: folder }
    }

    fn put(&self, path: &str, content: impl AsRef<[u8]>) {
        put(&self.root, path, content);
    }

    fn get(&self, path: &str) -> String {
        fs::read_to_string(self.root.join(path)).unwrap()
    }

    fn has(&self, path: &str) -> bool {
        self.root.join(path).symlink_metadata().is_ok()
    }

    fn link(&self, path: &str, target: impl AsRef<Path>) {
        std::os::unix::fs::symlink(target, self.root.join(path)).unwrap();
    }

    async fn call(&self, tool: &str, arguments: Value) -> Reply {
        self.call_with(by_task(1), tool, arguments).await
    }

    async fn call_with(&self, grant: CallGrant, tool: &str, arguments: Value) -> Reply {
        let mut call = CallToolRequestParams::new(tool.to_owned());
        call.arguments = arguments.as_object().cloned();
        call.meta = Some(RequestMetaObject(MetaObject(grant.into_meta())));
        let result = self.client.call_tool(call).await.unwrap();
        Reply {
            ok: result.is_error != Some(true),
            text: result.content[0].as_text().map(|block| block.text.clone()).unwrap_or_default(),
            data: result.structured_content.clone().unwrap_or_default(),
            receipt: WriteReceipt::from_result(&result),
            whole: json!(result),
        }
    }

    async fn undo(&self, reply: &Reply) -> Reply {
        self.call(RESTORE, reply.receipt.restore.clone().unwrap()).await
    }
}

impl Reply {
    #[track_caller]
    fn succeeded(self) -> Self {
        assert!(self.ok, "{}", self.text);
        self
    }

    #[track_caller]
    fn failed_with(self, cause: &str) -> Self {
        assert!(!self.ok && self.text.contains(cause), "wanted an error with {cause:?}: {}", self.text);
        self
    }
}

fn put(root: &Path, path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
    let path = root.join(path);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

fn by_task(task: u32) -> CallGrant {
    CallGrant { task: TaskId(task), ..CallGrant::default() }
}

fn by_person() -> CallGrant {
    CallGrant { by_person: true, ..by_task(1) }
}

fn write(path: &str, content: &str) -> Value {
    json!({"path": path, "content": content})
}

fn edit(path: &str, old: &str, new: &str) -> Value {
    json!({"path": path, "old_string": old, "new_string": new})
}
