//! `diff`: a task's changes to files, as a patch.

use std::io::{IsTerminal, Write};

use super::*;
use crate::protocol::*;

#[derive(clap::Args)]
pub struct DiffArgs {
    /// The task's id, such as t3
    task: TaskId,
    /// Only what this step changed, from 1
    #[arg(long, value_name = "N")]
    step: Option<u32>,
}

impl DiffArgs {
    pub async fn execute(self, global: &GlobalArgs) -> CliResult {
        // The cluster file says where the workspace is, and which secrets to hide.
        let changes = async |session: &EngineSession| Ok(session.client.changes(self.task, self.step).await?);
        let patch = EngineSession::with(global, SessionMode::Control, changes).await?;
        let mut stdout = std::io::stdout();
        // A patch for another program must keep every byte.
        let text = if stdout.is_terminal() { escape_control(&patch) } else { patch.as_str().into() };
        match stdout.write_all(text.as_bytes()) {
            Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
            _ => Ok(CliExit::Done),
        }
    }
}
