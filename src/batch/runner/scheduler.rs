//! A batch's loop: keeps a bounded number of lines at work, and counts them as they end or park.

use std::{collections::BTreeMap, sync::Arc};

use futures_util::{StreamExt, future::LocalBoxFuture, stream::FuturesUnordered};
use tokio_util::sync::CancellationToken;

use super::{
    jobs::{self, BatchJob},
    line::{self, LineOutcome, LineRun},
    plan::BatchPlan,
};
use crate::{
    batch::{BatchInput, BatchSummary, BatchTotals, LineError},
    client::{Client, OnAsk},
    protocol::*,
};

/// A parked line holds no slot but does hold memory, so no line starts while this many are parked.
pub const MAX_PARKED: usize = 1000;

pub enum BatchUpdate {
    Total(u64),
    Error(String),
    /// With the number of lines at work.
    Counts(LineCounts, usize),
}

pub struct BatchOutcome {
    pub summary: BatchSummary,
    pub parked: Vec<LineRun>,
}

struct BatchScheduler<'a, Show> {
    client: &'a Client,
    plan: &'a Arc<BatchPlan>,
    show: Show,
    working: FuturesUnordered<LocalBoxFuture<'a, EngineResult<LineOutcome>>>,
    parked: BTreeMap<RunId, Box<LineRun>>,
    /// Every parked line has seen all the events of its run up to this one.
    followed: Seq,
    totals: BatchTotals,
    spent: Usage,
}

/// After `stop`, no new line starts, and only the lines that are running are waited for.
pub async fn run(
    client: &Client,
    plan: &Arc<BatchPlan>,
    input: BatchInput,
    stop: CancellationToken,
    show: impl FnMut(BatchUpdate),
) -> EngineResult<BatchOutcome> {
    plan.check_journal(client).await?;
    let (working, parked, totals, spent) = Default::default();
    let mut scheduler = BatchScheduler { client, plan, show, working, parked, followed: 0, totals, spent };
    let (mut jobs, mut reading) = (jobs::read(plan.clone(), input), true);
    loop {
        let waits = plan.on_ask == OnAsk::Wait && !stop.is_cancelled() && !scheduler.parked.is_empty();
        if !reading && !waits && scheduler.working.is_empty() {
            return scheduler.finish();
        }
        let crowded = scheduler.parked.len() >= MAX_PARKED;
        let has_room =
            scheduler.working.len() < plan.concurrency && !(crowded && (waits || !scheduler.working.is_empty()));
        tokio::select! {
            biased;
            Some(outcome) = scheduler.working.next() => scheduler.on_line_outcome(outcome?),
            job = jobs.recv(), if reading && has_room => match job {
                Some(job) => scheduler.on_job(job?, crowded || stop.is_cancelled()),
                None => reading = false,
            },
            batch = client.follow(scheduler.followed, None), if !scheduler.parked.is_empty() => scheduler.on_events(batch?)?,
            () = stop.cancelled(), if waits => {}
        }
        let mut counts = scheduler.totals.counts;
        counts.parked += scheduler.parked.len() as u64;
        (scheduler.show)(BatchUpdate::Counts(counts, scheduler.working.len()));
    }
}

impl<Show: FnMut(BatchUpdate)> BatchScheduler<'_, Show> {
    fn on_job(&mut self, job: BatchJob, closed: bool) {
        match job {
            BatchJob::Totals(total, spent) => {
                self.spent = spent;
                if let Some(total) = total {
                    (self.show)(BatchUpdate::Total(total));
                }
            }
            BatchJob::Refused(error) => self.refuse(&error),
            BatchJob::Done(stats) => {
                self.totals.reused += 1;
                self.totals.add(&stats);
            }
            BatchJob::Open(open) if closed || self.plan.is_over_budget(self.spent) => match open.earlier {
                Some(stats) => self.totals.add(&stats),
                None => self.totals.counts.left += 1,
            },
            BatchJob::Open(open) => self.working.push(Box::pin(line::start(self.client, self.plan, *open))),
        }
    }

    fn refuse(&mut self, error: &LineError) {
        self.totals.counts.refused += 1;
        let text = format!("{}, {error}", self.plan.file.display());
        (self.show)(BatchUpdate::Error(self.plan.secrets.redact_owned(text)));
    }

    fn on_line_outcome(&mut self, outcome: LineOutcome) {
        let mut line = match outcome {
            LineOutcome::Refused(error) => return self.refuse(&error),
            LineOutcome::Run(line) => line,
        };
        let stats = line.stats;
        let charged = std::mem::replace(&mut line.charged, stats.usage);
        let input = stats.usage.budget_tokens().saturating_sub(charged.budget_tokens());
        self.spent += Usage { input, cost: stats.usage.cost - charged.cost, ..Usage::default() };
        let (root, line_ref) = (line.root(), &line.line_ref);
        if stats.state != TaskState::Completed {
            let status = match &root.end {
                Some(end) => format!("{}: {}", end.state, end.error.as_deref().unwrap_or_default()),
                None => "waits for you".into(),
            };
            let retry_note =
                line.retry_error.as_ref().map(|why| format!(". It was not retried: {why}")).unwrap_or_default();
            let text = format!("{} (line {}, {}) {status}{retry_note}", line_ref.id, line_ref.number, root.id);
            (self.show)(BatchUpdate::Error(text));
        }
        if stats.state.has_ended() {
            return self.totals.add(&stats);
        }
        self.followed = if self.parked.is_empty() { line.seq } else { self.followed.min(line.seq) };
        self.parked.insert(line.run, line);
    }

    /// A parked line goes on as soon as anything happens in its run.
    fn on_events(&mut self, batch: EventBatch) -> EngineResult<()> {
        for event in batch.events {
            self.followed = event.seq;
            let is_new = |run: &RunId| self.parked.get(run).is_some_and(|line| line.seq < event.seq);
            if let Some(line) = event.run.filter(is_new).and_then(|run| self.parked.remove(&run)) {
                self.working.push(Box::pin(line.run_to_idle(self.client, self.plan)));
            }
        }
        match batch.journal_error {
            Some(error) => Err(EngineError::refused(error)),
            None => Ok(()),
        }
    }

    fn finish(mut self) -> EngineResult<BatchOutcome> {
        for line in self.parked.values() {
            self.totals.add(&line.stats);
        }
        let summary = self.totals.summary();
        self.plan.folder.save_summary(&summary)?;
        if summary.counts.parked + summary.counts.left == 0 {
            self.plan.folder.set_unfinished(None)?;
        }
        Ok(BatchOutcome { summary, parked: self.parked.into_values().map(|line| *line).collect() })
    }
}
