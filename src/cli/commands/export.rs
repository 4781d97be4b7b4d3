//! `export` writes one run to a new file, and `replay` opens the console on such a file.

use std::path::{Path, PathBuf};

use super::*;
use crate::{
    a2a,
    config::ProcessRole,
    journal::{ExportedRun, export_beside, serve_queries},
    protocol::*,
};

#[derive(clap::Args)]
pub struct ExportArgs {
    /// Any task of the run
    task: TaskId,
    /// A new file [default: run-ID.jsonl]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl ExportArgs {
    pub async fn execute(self, global: &GlobalArgs) -> CliResult<()> {
        let snapshot = open_snapshot(global, self.task).await?;
        let run = snapshot.run.unwrap_or(self.task);
        let path = self.output.unwrap_or_else(|| format!("run-{run}.jsonl").into());
        let unwritable = |error| EngineError::refused(format!("cannot create {}: {error}", path.display()));
        let file = export_beside(&snapshot.reader, &snapshot.overview, run, &path).await.map_err(unwritable)?;
        file.persist_noclobber(&path).map_err(|error| unwritable(error.error))?;
        output::println(&format!("Wrote run {run} to {}. `flightdeck replay` opens it.", path.display()))
    }
}

pub(super) async fn open_snapshot(global: &GlobalArgs, task: TaskId) -> CliResult<JournalSnapshot> {
    let mut snapshot = JournalSnapshot::open(global, Some(task)).await?;
    // The cluster file supplies the name, currency and budgets, but the export works without it.
    if !snapshot.engine_is_running
        && let Ok(cluster) = global.load_untrusted(ProcessRole::Engine, &Default::default())
    {
        snapshot.overview.cluster = cluster.info();
    }
    Ok(snapshot)
}

/// No engine starts: the file answers the console's queries, and commands are refused.
/// With `place`, it opens the inspector on that task and step.
pub async fn replay(file: &Path, place: Option<(TaskId, Option<u32>)>) -> CliResult {
    let export = ExportedRun::read(file)?;
    let mut signals = ShutdownSignals::catch()?;
    let mut exit = CliExit::Done;
    let on_signal = async { exit = signals.next().await };
    serve_queries(
        |query| answer(&export, query),
        async |client| crate::console::run(client.clone(), place, on_signal).await,
    )
    .await?;
    Ok(exit)
}

/// Adds the one query that needs a layer above the journal.
fn answer(export: &ExportedRun, query: Query) -> EngineResult<Answer> {
    if let Query::A2aMessage { task, seq } = query
        && let Some(run) = export.state.runs.values().next()
        && let Some(message) = run.messages.iter().find(|message| (message.task, message.seq) == (task, seq))
    {
        let text = match &message.text {
            Payload::Inline(text) => text.to_string(),
            Payload::Blob(blob) => String::from_utf8_lossy(&export.blob(blob.hash, 0, u64::MAX)?).into(),
        };
        return Ok(Answer::A2aMessage(serde_json::json!(a2a::message(&export.state, run.id, message, &text))));
    }
    export.answer(query)
}
