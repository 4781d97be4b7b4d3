//! Gives a line of a batch its one run: the one that the journal has for it, or else a new one.

use crate::{
    engine::{
        Context, Result,
        task::{create, end},
    },
    journal::Journal,
    protocol::*,
};

/// The newest run for a line's id, and whether it was for the line as it is now.
fn latest_run(cx: &Context<Journal>, line: &BatchLine) -> Result<Option<(RunId, bool)>> {
    let latest = cx.journal.read(|reader| reader.run_of_line(line.batch, &cx.secrets.redact(&line.id)))?;
    Ok(latest.map(|(run, digest)| (run, digest == line.digest)))
}

pub fn run_of_line(cx: &Context<Journal>, line: &BatchLine) -> Result<Option<RunId>> {
    Ok(latest_run(cx, line)?.and_then(|(run, is_current)| is_current.then_some(run)))
}

/// The run to carry on for this line, if it has one. Its own workspace moves with the batch's folder.
pub fn earlier_run(cx: &mut Context<Journal>, line: &BatchLine) -> Result<Option<RunId>> {
    let Some(run) = run_of_line(cx, line)? else { return Ok(None) };
    if let Some(workspace) = &line.workspace {
        cx.load_task(run)?;
        if cx.state.own_workspace(run).is_some_and(|before| before != workspace) {
            assign_line(cx, run, line.clone());
        }
    }
    Ok(Some(run))
}

pub fn start_line(
    cx: &mut Context<Journal>,
    line: BatchLine,
    prompt: &str,
    agent: Option<String>,
) -> Result<CommandOutput> {
    let outdated = latest_run(cx, &line)?;
    let output = create::start_run_verbatim(cx, prompt, agent)?;
    assign_line(cx, output.task.unwrap_or_default(), line);
    if let Some(root) = outdated.and_then(|(run, _)| cx.state.runs.get(&run)).map(|run| run.root)
        && cx.state.tasks[&root].is_live()
    {
        end::cancel(cx, root, "its line of the batch was started anew");
    }
    Ok(output)
}

fn assign_line(cx: &mut Context, run: RunId, line: BatchLine) {
    let line = BatchLine { id: cx.secrets.redact(&line.id).into(), ..line };
    cx.record(Some(run), EventKind::BatchLineAssigned { line: line.into() });
}
