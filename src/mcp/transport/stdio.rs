//! Starts a server's process, keeps its stderr, and ends its process group with the connection.

use std::{io::ErrorKind, process::Stdio, sync::Arc, time::Duration};

use tokio::{
    process::{ChildStderr, Command},
    time::timeout,
};

use super::lines::{DRAIN_TIMEOUT, LineReader, LineTransport};
use crate::mcp::{connection::McpConnectionState, locked, server::McpServer};
use crate::sandbox::{ProcessGroup, minimal_environment};

const EXIT_GRACE: Duration = Duration::from_millis(500);
const MAX_STDERR_LINE_BYTES: usize = 16 << 10;

pub fn start(server: &McpServer, state: &Arc<McpConnectionState>) -> Result<LineTransport, String> {
    let config = &server.config;
    let cwd = std::path::Path::new(".").join(&config.cwd);
    if !cwd.is_dir() {
        return Err(format!("its folder {} does not exist; create it or fix `cwd`", config.cwd.display()));
    }
    let mut command = Command::new(&config.command);
    command.args(&config.args).current_dir(cwd);
    command.env_clear().envs(minimal_environment(&server.shared.secrets)).envs(&config.env);
    let check = locked(&server.shared.start_check).clone();
    if let Some(check) = check {
        command.envs(check(config)?);
    }
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut group = ProcessGroup::spawn(&mut command).map_err(|error| {
        let advice = match error.kind() {
            ErrorKind::NotFound if config.command.contains(' ') => {
                "was not found; keep the program in `command` and put the rest in `args`".into()
            }
            ErrorKind::NotFound => "was not found; install it or give its full path".into(),
            _ => format!("cannot be run: {error}; check that it is an executable file"),
        };
        format!("the command `{}` {advice}", config.command)
    })?;
    let child = &mut group.child;
    let (Some(stdin), Some(stdout), Some(stderr)) = (child.stdin.take(), child.stdout.take(), child.stderr.take())
    else {
        return Err("its pipes could not be opened".into());
    };
    let (watched, unfinished) = (state.clone(), server.shared.unfinished.subscribe());
    tokio::spawn(async move {
        supervise(group, stderr, &watched).await;
        drop(unfinished);
    });
    Ok(LineTransport::over(stdout, stdin, state))
}

async fn supervise(mut group: ProcessGroup, stderr: ChildStderr, state: &Arc<McpConnectionState>) {
    let reason_lock = state.close_reason_lock.lock().await;
    let mut reading = tokio::spawn(read_stderr(stderr, state.clone()));
    let exit = tokio::select! {
        exit = group.child.wait() => Some(exit),
        () = state.closed.cancelled() => timeout(DRAIN_TIMEOUT, group.child.wait()).await.ok(),
    };
    if let Some(Ok(exit)) = exit {
        locked(&state.close_reason).cause = Some(state.log.record("process", &format!("exited ({exit})")));
    }
    group.end(EXIT_GRACE).await;
    // A process that left the group may still hold the pipes open.
    _ = timeout(DRAIN_TIMEOUT, &mut reading).await;
    reading.abort();
    _ = timeout(DRAIN_TIMEOUT, state.closed.cancelled()).await;
    state.closed.cancel();
    drop(reason_lock);
}

async fn read_stderr(stderr: ChildStderr, state: Arc<McpConnectionState>) {
    let mut lines = LineReader::new(stderr, MAX_STDERR_LINE_BYTES);
    while let Some(line) = lines.next().await {
        if !line.start.trim_ascii().is_empty() {
            state.record_stderr(&String::from_utf8_lossy(&line.start));
        }
    }
}
