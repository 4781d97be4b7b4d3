//! Reads a batch file on a thread of its own, a little ahead of the runs, and works out what each line needs.

use std::sync::Arc;

use rusqlite::{Connection, params};
use tokio::sync::mpsc;

use super::plan::BatchPlan;
use crate::{
    batch::{BatchInput, InputLine, LineError, LineRef, LineStats, ResultTests},
    protocol::{EngineError, EngineResult, TaskState, Usage},
};

const READ_AHEAD: usize = 16;

pub enum BatchJob {
    /// Comes first: how many lines there are, if the file can be read twice, and what earlier commands spent.
    Totals(Option<u64>, Usage),
    Refused(LineError),
    /// The line already has a valid result.
    Done(LineStats),
    Open(Box<OpenLine>),
}

pub struct OpenLine {
    pub prompt: String,
    pub agent: Option<String>,
    pub line_ref: LineRef,
    pub expected: Option<ResultTests>,
    /// The stats in its earlier result, if that run is unfinished or is to be retried.
    pub earlier: Option<LineStats>,
}

pub async fn run_blocking<T: Send + 'static>(
    work: impl FnOnce() -> EngineResult<T> + Send + 'static,
) -> EngineResult<T> {
    tokio::task::spawn_blocking(work).await.map_err(EngineError::refused)?
}

pub fn read(plan: Arc<BatchPlan>, input: BatchInput) -> mpsc::Receiver<EngineResult<BatchJob>> {
    let (sender, jobs) = mpsc::channel(READ_AHEAD);
    std::thread::spawn(move || {
        if let Err(error) = send_all(&plan, input, |job| sender.blocking_send(Ok(job)).is_ok()) {
            let _ = sender.blocking_send(Err(error));
        }
    });
    jobs
}

fn send_all(plan: &BatchPlan, mut input: BatchInput, send: impl Fn(BatchJob) -> bool) -> EngineResult<()> {
    let no_room = |error| EngineError::refused(format!("cannot keep the batch's ids in the temporary folder: {error}"));
    let (ids, ignores_case) = (id_table().map_err(no_room)?, plan.folder.ignores_case());
    let mut job = read_totals(plan)?;
    while send(job) {
        job = match input.read().map_err(EngineError::refused)? {
            None => break,
            Some(Err(error)) => BatchJob::Refused(error),
            Some(Ok(line)) => {
                let id = if ignores_case { line.id.to_lowercase() } else { line.id.clone() };
                let (number, first) = (line.number, first_use(&ids, &id, line.number).map_err(no_room)?);
                let sorted = if first == number {
                    classify_line(plan, line)
                } else {
                    Err(format!("duplicate id `{}`, first used on line {first}", line.id))
                };
                sorted.unwrap_or_else(|cause| BatchJob::Refused(LineError { number, cause }))
            }
        };
    }
    Ok(())
}

/// The ids that have been met go in a temporary database, so memory does not grow with the file.
fn id_table() -> rusqlite::Result<Connection> {
    let ids = Connection::open("")?;
    ids.execute_batch(
        "PRAGMA cache_size = -256; PRAGMA journal_mode = OFF; BEGIN;
         CREATE TABLE ids (id TEXT PRIMARY KEY, line INTEGER NOT NULL) WITHOUT ROWID;",
    )?;
    Ok(ids)
}

/// Records the id, and returns the number of the first line that had it.
fn first_use(ids: &Connection, id: &str, line: u64) -> rusqlite::Result<u64> {
    let query = "INSERT INTO ids VALUES (?, ?) ON CONFLICT DO UPDATE SET line = line RETURNING line";
    ids.prepare_cached(query)?.query_row(params![id, line as i64], |row| Ok(row.get::<_, i64>(0)? as u64))
}

fn read_totals(plan: &BatchPlan) -> EngineResult<BatchJob> {
    let mut total = None;
    // Opening /dev/stdin again may share its position in the file.
    if plan.file.is_file() && !plan.file.starts_with("/dev") {
        let (mut input, count) = (plan.reopen()?, total.insert(0));
        while input.read().map_err(EngineError::refused)?.is_some() {
            *count += 1;
        }
    }
    Ok(BatchJob::Totals(total, if plan.has_budget() { plan.folder.total_usage()? } else { Usage::default() }))
}

fn classify_line(plan: &BatchPlan, mut line: InputLine) -> Result<BatchJob, String> {
    if plan.secrets.found_in(line.id.as_bytes()) {
        return Err("its `id` holds a secret".into());
    }
    line.data.values_mut().for_each(|value| value.rewrite(&|text| plan.secrets.redact(text).into_owned()));
    line.agent = line.agent.or_else(|| plan.agent.clone());
    let line_ref = plan.folder.line_ref(&line);
    let stands = |stats: &LineStats| match stats.state {
        TaskState::Completed => true,
        state => state.has_ended() && !plan.settings.retry_failed,
    };
    let expected = ResultTests::of_line(&line.data)?;
    Ok(match plan.folder.saved_stats(&line_ref, expected.as_ref())? {
        Some(stats) if stands(&stats) => BatchJob::Done(stats),
        earlier => {
            BatchJob::Open(Box::new(OpenLine { prompt: line.prompt, agent: line.agent, line_ref, expected, earlier }))
        }
    })
}
