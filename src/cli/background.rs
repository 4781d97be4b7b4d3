//! Lets the work go on without a console: in a new process after a quit, or in this one once its terminal is lost.

use std::{fs::File, process::Stdio, time::Duration};

use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};

use super::{CliExit, CliResult, EngineError, EngineSession, GlobalArgs, ShutdownSignals, output, serve::ListenArgs};
use crate::protocol::QueryClient;

/// How often an engine in the background looks whether it is still needed.
const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// Starts an engine that outlives this process, which has let go of the state folder.
pub async fn spawn_engine(global: &GlobalArgs, listen: &ListenArgs) -> CliResult {
    let mut command = tokio::process::Command::new(std::env::current_exe()?);
    command.arg("-c").arg(global.cluster_file()).arg("--state-dir").arg(global.state_path()?);
    command.args(["serve", "--background"]).args(listen.words());
    let mut engine = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let mut message = String::new();
    if let Some(stdout) = engine.stdout.take()
        && BufReader::new(stdout).read_line(&mut message).await? > 0
    {
        let (id, command) = (engine.id().unwrap_or_default(), global.command_prefix());
        output::println(&format!(
            "The work carries on in the background, in process {id}. Come back with: {command} attach"
        ))?;
        return Ok(CliExit::Done);
    }
    if let Some(mut stderr) = engine.stderr.take() {
        stderr.read_to_string(&mut message).await?;
    }
    Err(EngineError::refused(format!(
        "the work is saved, but no engine could start in the background:\n{}",
        message.trim()
    )))
}

/// The thread that read the keys would spin on a dead terminal, so it is given a pipe that stays silent.
pub fn detach_from_terminal() -> std::io::Result<()> {
    let (silent, writer) = std::io::pipe()?;
    std::mem::forget(writer);
    rustix::stdio::dup2_stdin(silent)?;
    let nowhere = File::options().write(true).open("/dev/null")?;
    rustix::stdio::dup2_stdout(&nowhere)?;
    Ok(rustix::stdio::dup2_stderr(&nowhere)?)
}

/// Returns on a signal, or when no run is open and nobody is attached or could call.
pub async fn run_until_unneeded(session: &EngineSession, signals: &mut ShutdownSignals) -> CliResult {
    let unneeded = async {
        while session.has_callers() || !session.client.overview().await?.open_runs.is_empty() {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        Ok(CliExit::Done)
    };
    signals.ignore_hang_ups();
    signals.run_until_signal(unneeded).await.unwrap_or_else(Ok)
}
