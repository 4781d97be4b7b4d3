//! `replay`: the console on an exported run. No engine starts; the file answers its queries, and commands are refused.

use std::path::Path;

use super::*;
use crate::{
    a2a, console,
    journal::{ExportedRun, serve_queries},
    protocol::*,
};

/// With `place`, it opens the inspector on that task and step.
pub async fn open(file: &Path, place: Option<(TaskId, Option<u32>)>) -> CliResult {
    let export = ExportedRun::read(file)?;
    let mut signals = ShutdownSignals::catch()?;
    let mut exit = CliExit::Done;
    let on_signal = async { exit = signals.next().await };
    serve_queries(|query| answer(&export, query), async |client| console::run(client.clone(), place, on_signal).await)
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
