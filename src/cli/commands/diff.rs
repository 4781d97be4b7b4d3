//! `diff`: a task's changes to files, as a patch.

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
    pub async fn execute(self, global: &GlobalArgs) -> CliResult<()> {
        // The cluster file says where the workspace is, and which secrets to hide.
        let changes = async |session: &EngineSession| session.client.changes(self.task, self.step).await;
        output::write_content(EngineSession::with(global, SessionMode::Control, changes).await?.as_bytes())
    }
}
