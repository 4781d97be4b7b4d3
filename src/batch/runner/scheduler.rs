//! A batch's loop: keeps a bounded number of lines at work, and counts them as they come to rest.

use std::{collections::BTreeMap, sync::Arc};

use futures_util::{StreamExt, future::LocalBoxFuture, stream::FuturesUnordered};
use tokio_util::sync::CancellationToken;

use super::{
    BatchResult,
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
    working: FuturesUnordered<LocalBoxFuture<'a, BatchResult<LineOutcome>>>,
    parked: BTreeMap<RunId, Box<LineRun>>,
    /// No parked run has an event that it has not seen up to this one.
    followed: Seq,
    totals: BatchTotals,
    spent: Usage,
}

/// After `stop`, no line starts and none is waited for but those at work.
pub async fn run(
    client: &Client,
    plan: &Arc<BatchPlan>,
    input: BatchInput,
    stop: CancellationToken,
    show: impl FnMut(BatchUpdate),
) -> BatchResult<BatchOutcome> {
    plan.check_journal(client).await?;
    let (working, parked, tally, spent) = Default::default();
    let mut feed = BatchScheduler { client, plan, show, working, parked, followed: 0, totals: tally, spent };
    let (mut jobs, mut reading) = (jobs::read(plan.clone(), input), true);
    loop {
        let waits = plan.on_ask == OnAsk::Wait && !stop.is_cancelled() && !feed.parked.is_empty();
        if !reading && !waits && feed.working.is_empty() {
            return feed.finish();
        }
        let crowded = feed.parked.len() >= MAX_PARKED;
        let has_room = feed.working.len() < plan.concurrency && !(crowded && (waits || !feed.working.is_empty()));
        tokio::select! {
            biased;
            Some(rested) = feed.working.next() => feed.on_line_outcome(rested?),
            job = jobs.recv(), if reading && has_room => match job {
                Some(job) => feed.on_job(job?, crowded || stop.is_cancelled()),
                None => reading = false,
            },
            news = client.follow(feed.followed, None), if !feed.parked.is_empty() => feed.on_events(news?)?,
            () = stop.cancelled(), if waits => {}
        }
        let counts = LineCounts { parked: feed.totals.counts.parked + feed.parked.len() as u64, ..feed.totals.counts };
        (feed.show)(BatchUpdate::Counts(counts, feed.working.len()));
    }
}

impl<Show: FnMut(BatchUpdate)> BatchScheduler<'_, Show> {
    fn on_job(&mut self, job: BatchJob, closed: bool) {
        match job {
            BatchJob::Totals(total, spent) => {
                self.spent = spent;
                total.into_iter().for_each(|total| (self.show)(BatchUpdate::Total(total)));
            }
            BatchJob::Refused(fault) => self.refuse(&fault),
            BatchJob::Done(score) => {
                self.totals.reused += 1;
                self.totals.add(&score);
            }
            BatchJob::Open(open) if closed || self.plan.is_over_budget(self.spent) => match open.earlier {
                Some(score) => self.totals.add(&score),
                None => self.totals.counts.left += 1,
            },
            BatchJob::Open(open) => self.working.push(Box::pin(line::start(self.client, self.plan, *open))),
        }
    }

    fn refuse(&mut self, fault: &LineError) {
        self.totals.counts.refused += 1;
        let text = format!("{}, {fault}", self.plan.file.display());
        (self.show)(BatchUpdate::Error(self.plan.secrets.redact_owned(text)));
    }

    fn on_line_outcome(&mut self, rested: LineOutcome) {
        let mut line = match rested {
            LineOutcome::Refused(fault) => return self.refuse(&fault),
            LineOutcome::Run(line) => line,
        };
        let score = line.stats();
        let charged = std::mem::replace(&mut line.charged, score.usage);
        let input = score.usage.tokens().saturating_sub(charged.tokens());
        self.spent += Usage { input, cost: score.usage.cost - charged.cost, ..Usage::default() };
        let (root, mark) = (line.root(), &line.line_ref);
        if score.state != TaskState::Completed {
            let fate = match &root.end {
                Some(end) => format!("{}: {}", end.state, end.error.as_deref().unwrap_or_default()),
                None => "waits for you".into(),
            };
            let obstacle =
                line.retry_error.as_ref().map(|why| format!(". It was not retried: {why}")).unwrap_or_default();
            (self.show)(BatchUpdate::Error(format!(
                "{} (line {}, {}) {fate}{obstacle}",
                mark.id, mark.number, root.id
            )));
        }
        if score.state.has_ended() {
            return self.totals.add(&score);
        }
        self.followed = if self.parked.is_empty() { line.seq } else { self.followed.min(line.seq) };
        self.parked.insert(line.run, line);
    }

    /// A parked line goes on as soon as anything happens in its run.
    fn on_events(&mut self, news: EventBatch) -> BatchResult<()> {
        for event in news.events {
            self.followed = event.seq;
            let is_new = |run: &RunId| self.parked.get(run).is_some_and(|line| line.seq < event.seq);
            if let Some(line) = event.run.filter(is_new).and_then(|run| self.parked.remove(&run)) {
                self.working.push(Box::pin(line.run_to_idle(self.client, self.plan)));
            }
        }
        news.journal_error.map_or(Ok(()), |fault| Err(EngineError::Refused(fault).into()))
    }

    fn finish(mut self) -> BatchResult<BatchOutcome> {
        self.parked.values().for_each(|line| self.totals.add(&line.stats()));
        let figures = self.totals.summary();
        self.plan.folder.save_summary(&figures)?;
        if figures.counts.parked + figures.counts.left == 0 {
            self.plan.folder.set_unfinished(None)?;
        }
        Ok(BatchOutcome { summary: figures, parked: self.parked.into_values().map(|line| *line).collect() })
    }
}
