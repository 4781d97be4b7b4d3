//! Runs one line: starts or finds its run, answers approvals, retries it, and writes its result.

use std::{collections::HashSet, fmt::Write, sync::Arc, time::Duration};

use backon::{BackoffBuilder, ExponentialBuilder};
use serde::Serialize;

use super::{
    jobs::{OpenLine, run_blocking},
    plan::BatchPlan,
};
use crate::{
    batch::{LineError, LineRef, LineStats, OutputFolder, ResultTests},
    client::Client,
    protocol::*,
    report::{progress, records},
    state::{State, Task},
};

const RETRY_BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_secs(1))
    .with_max_delay(MAX_RETRY_DELAY)
    .without_max_times();
const MAX_RETRY_DELAY: Duration = Duration::from_secs(60);
const IN_ANOTHER_JOURNAL: &str = "its run is in another journal, so its writes would be made again; name that state folder \
                         with --state-dir, or delete its result to start it over";
const PRUNED: &str = "it has run before, and that run was pruned; to run it again, give it another id or pass --fresh";

#[derive(Default)]
pub struct LineRun {
    pub run: RunId,
    /// Holds this run alone, as of `seq`.
    pub state: State,
    pub seq: Seq,
    pub line_ref: LineRef,
    /// The usage that has been counted against the batch's budget so far.
    pub charged: Usage,
    /// Why it was not retried.
    pub retry_error: Option<String>,
    /// As of the last time that its result was written.
    pub stats: LineStats,
    expected: Option<ResultTests>,
    log: String,
    repeats: usize,
    retries: u8,
    /// The wait before its next retry is over.
    waited: bool,
    answered: HashSet<Seq>,
}

pub enum LineOutcome {
    Refused(LineError),
    Run(Box<LineRun>),
}

#[derive(Serialize)]
struct ResultFile<'a> {
    #[serde(flatten)]
    record: records::TaskRecord,
    line: &'a LineRef,
    score: LineStats,
    files: &'a [String],
}

pub async fn start(client: &Client, plan: &Arc<BatchPlan>, open: OpenLine) -> EngineResult<LineOutcome> {
    let OpenLine { prompt, agent, line_ref, expected, earlier } = open;
    let refused = |cause| Ok(LineOutcome::Refused(LineError { number: line_ref.number, cause }));
    let line = match plan.folder.journal_line(&line_ref, plan.settings.own_workspace) {
        Ok(line) => line,
        Err(cause) => return refused(cause),
    };
    match client.run_for(WorkKey::Line(line.clone())).await? {
        None if earlier.is_some() => return refused(IN_ANOTHER_JOURNAL.into()),
        Some(run) if client.event_count(run).await? == 0 => return refused(PRUNED.into()),
        _ => {}
    }
    if earlier.is_some_and(|stats| stats.state.has_ended())
        && let Err(cause) = plan.folder.remove_result(&line_ref.id)
    {
        return refused(cause);
    }
    let run = match client.submit(Command::RunBatchLine { line: line.clone(), prompt, agent }).await {
        Err(EngineError::Invalid(cause)) => return refused(cause),
        done => done?.task.unwrap_or_default(),
    };
    plan.record_start(line)?;
    let charged = earlier.map(|score| score.usage).unwrap_or_default();
    Box::new(LineRun { run, line_ref, charged, expected, ..LineRun::default() }).run_to_idle(client, plan).await
}

impl LineRun {
    pub fn root(&self) -> &Task {
        &self.state.tasks[&self.state.runs[&self.run].root]
    }

    /// Returns when the run has ended or needs the operator, with its result written either way.
    pub async fn run_to_idle(mut self: Box<Self>, client: &Client, plan: &Arc<BatchPlan>) -> EngineResult<LineOutcome> {
        loop {
            let until = client.wait_idle(Some(vec![self.run])).await?;
            for event in client.events_after(EventScope::Run(self.run), self.seq, until).await? {
                self.apply(&event, plan)?;
            }
            self.seq = until;
            let resolved = plan.on_ask.answer_approvals(client, &self.state, &[self.run], &mut self.answered).await;
            if !resolved && !self.retry(client, plan).await? {
                break;
            }
        }
        self.save(client, plan.clone()).await?;
        Ok(LineOutcome::Run(self))
    }

    fn apply(&mut self, event: &Event, plan: &BatchPlan) -> EngineResult<()> {
        self.state.apply(event)?;
        self.repeats +=
            usize::from(matches!(event.kind, EventKind::Retried { .. } | EventKind::BlockedByOutage { .. }));
        if let Some(text) = progress::event_line(&self.state, event, |item| plan.on_ask.answers(item)) {
            let _ = writeln!(self.log, "{} {}", records::time(event.at), escape_control_line(&text));
        }
        Ok(())
    }

    /// True if the run must be looked at again.
    async fn retry(&mut self, client: &Client, plan: &BatchPlan) -> EngineResult<bool> {
        let failed = self.root().end.as_ref().filter(|end| end.state != TaskState::Completed);
        let requested = plan.settings.retry_failed && failed.is_some_and(|end| end.at < plan.began);
        let tasks = if requested { vec![self.failed_task().id] } else { self.transient_failures() };
        if tasks.is_empty() {
            return Ok(false);
        }
        // The run is read again between the wait and the fork, because the operator may have acted meanwhile.
        if !requested && !std::mem::take(&mut self.waited) {
            if self.retries < plan.settings.retries {
                let wait = RETRY_BACKOFF.build().nth(self.retries.into()).unwrap_or(MAX_RETRY_DELAY);
                tokio::time::sleep(wait).await;
                self.retries += 1;
                self.waited = true;
            }
            return Ok(self.waited);
        }
        let (client, mut forked) = (client.acting_as("batch retry"), false);
        for task in tasks {
            // With no write confirmed, the engine refuses a fork that would make one again.
            let spec = ForkSpec { task, ..ForkSpec::default() };
            match client.submit(Command::Fork { spec, confirmed: Vec::new(), undo: false }).await {
                Ok(_) => forked = true,
                Err(EngineError::Stopped) => return Err(EngineError::Stopped),
                Err(error) => self.retry_error = Some(error.to_string()),
            }
        }
        client.submit(Command::Resume { run: Some(self.run) }).await?;
        Ok(forked)
    }

    /// The tasks that have failed the run, or hold it up, because of a model's fault that may pass.
    fn transient_failures(&self) -> Vec<TaskId> {
        let outages = self.state.outages.values().filter(|(outage, _)| outage.transient);
        let failed_task = self.failed_task();
        let is_transient = failed_task.end.as_ref().is_some_and(|end| end.cause == Some(EndCause::TransientError));
        let failed = is_transient.then_some(failed_task.id);
        outages.flat_map(|(_, held)| held).copied().chain(failed).collect()
    }

    /// The root, or below a flow the task that failed it: forking that one keeps its steps, and so its writes.
    fn failed_task(&self) -> &Task {
        let below = |flow: &&Task| {
            let failed_by_node = flow.end.as_ref()?.code == Some(FailureCode::Call);
            let children = flow.calls().rev().filter_map(|call| self.state.calls[&call].child);
            let mut children = children.map(|child| &self.state.tasks[&self.state.latest_fork(child)]);
            children.find(|child| failed_by_node && child.state() == TaskState::Failed)
        };
        std::iter::successors(Some(self.root()), below).last().unwrap_or(self.root())
    }

    async fn save(&mut self, client: &Client, plan: Arc<BatchPlan>) -> EngineResult<()> {
        let made = self.state.outputs(self.root().id);
        let files = OutputFolder::artifact_names(&self.line_ref.id, &made);
        let mut artifacts = Vec::new();
        for (name, artifact) in files.iter().zip(made) {
            artifacts.push((name.clone(), client.bytes(&artifact.content, 0, artifact.content.bytes()).await?));
        }
        let record = records::TaskRecord::load(client, &self.state, self.root()).await?;
        let stats = LineStats::from_run(&self.state, &self.state.runs[&self.run], self.repeats);
        self.stats = stats.judged(self.expected.as_ref(), record.result.as_deref());
        let file = ResultFile { record, line: &self.line_ref, score: self.stats, files: &files };
        let (id, result, log) = (self.line_ref.id.clone(), serde_json::to_string_pretty(&file)?, self.log.clone());
        run_blocking(move || plan.folder.save(&id, &result, &log, &artifacts).map_err(EngineError::refused)).await
    }
}
