//! A batch's loop: keeps a bounded number of lines at work, and counts them as they come to rest.

use std::{collections::BTreeMap, sync::Arc};

use futures_util::{StreamExt, future::LocalBoxFuture, stream::FuturesUnordered};
use tokio_util::sync::CancellationToken;

use super::{
    jobs::{self, Job},
    line::{self, LineRun, Rested},
    plan::Plan,
};
use crate::{
    batch::{Fault, Figures, Input, Tally},
    cli::{Outcome, drive::OnAsk},
    protocol::*,
};

/// A parked line holds no slot but does hold memory, so no line starts while this many are parked.
pub const MOST_PARKED: usize = 1000;

pub enum Update {
    Total(u64),
    Trouble(String),
    /// With the number of lines at work.
    Counts(LineCounts, usize),
}

pub struct Ending {
    pub figures: Figures,
    pub parked: Vec<LineRun>,
}

struct Feed<'a, Show> {
    client: &'a Client,
    plan: &'a Arc<Plan>,
    show: Show,
    working: FuturesUnordered<LocalBoxFuture<'a, Outcome<Rested>>>,
    parked: BTreeMap<RunId, Box<LineRun>>,
    /// No parked run has an event that it has not seen up to this one.
    followed: Seq,
    tally: Tally,
    spent: Usage,
}

/// After `stop`, no line starts and none is waited for but those at work.
pub async fn run(
    client: &Client,
    plan: &Arc<Plan>,
    input: Input,
    stop: CancellationToken,
    show: impl FnMut(Update),
) -> Outcome<Ending> {
    plan.check_journal(client).await?;
    let (working, parked, tally, spent) = Default::default();
    let mut feed = Feed { client, plan, show, working, parked, followed: 0, tally, spent };
    let (mut jobs, mut reading) = (jobs::read(plan.clone(), input), true);
    loop {
        let waits = plan.on_ask == OnAsk::Wait && !stop.is_cancelled() && !feed.parked.is_empty();
        if !reading && !waits && feed.working.is_empty() {
            return feed.end();
        }
        let crowded = feed.parked.len() >= MOST_PARKED;
        let has_room = feed.working.len() < plan.concurrency && !(crowded && (waits || !feed.working.is_empty()));
        tokio::select! {
            biased;
            Some(rested) = feed.working.next() => feed.on_rest(rested?),
            job = jobs.recv(), if reading && has_room => match job {
                Some(job) => feed.on_job(job?, crowded || stop.is_cancelled()),
                None => reading = false,
            },
            news = client.follow(feed.followed, None), if !feed.parked.is_empty() => feed.on_news(news?)?,
            () = stop.cancelled(), if waits => {}
        }
        let counts = LineCounts { parked: feed.tally.counts.parked + feed.parked.len() as u64, ..feed.tally.counts };
        (feed.show)(Update::Counts(counts, feed.working.len()));
    }
}

impl<Show: FnMut(Update)> Feed<'_, Show> {
    fn on_job(&mut self, job: Job, closed: bool) {
        match job {
            Job::Survey(total, spent) => {
                self.spent = spent;
                total.into_iter().for_each(|total| (self.show)(Update::Total(total)));
            }
            Job::Refused(fault) => self.refuse(&fault),
            Job::Done(score) => {
                self.tally.reused += 1;
                self.tally.add(&score);
            }
            Job::Open(open) if closed || self.plan.is_spent(self.spent) => match open.earlier {
                Some(score) => self.tally.add(&score),
                None => self.tally.counts.left += 1,
            },
            Job::Open(open) => self.working.push(Box::pin(line::begin(self.client, self.plan, *open))),
        }
    }

    fn refuse(&mut self, fault: &Fault) {
        self.tally.counts.refused += 1;
        let text = format!("{}, {fault}", self.plan.file.display());
        (self.show)(Update::Trouble(self.plan.secrets.redact_owned(text)));
    }

    fn on_rest(&mut self, rested: Rested) {
        let mut line = match rested {
            Rested::Refused(fault) => return self.refuse(&fault),
            Rested::Run(line) => line,
        };
        let score = line.score();
        let charged = std::mem::replace(&mut line.charged, score.usage);
        let input = score.usage.tokens().saturating_sub(charged.tokens());
        self.spent += Usage { input, cost: score.usage.cost - charged.cost, ..Usage::default() };
        let (root, mark) = (line.root(), &line.mark);
        if score.state != TaskState::Completed {
            let fate = match &root.end {
                Some(end) => format!("{}: {}", end.state, end.error.as_deref().unwrap_or_default()),
                None => "waits for you".into(),
            };
            let obstacle = line.obstacle.as_ref().map(|why| format!(". It was not retried: {why}")).unwrap_or_default();
            (self.show)(Update::Trouble(format!("{} (line {}, {}) {fate}{obstacle}", mark.id, mark.number, root.id)));
        }
        if score.state.has_ended() {
            return self.tally.add(&score);
        }
        self.followed = if self.parked.is_empty() { line.seq } else { self.followed.min(line.seq) };
        self.parked.insert(line.run, line);
    }

    /// A parked line goes on as soon as anything happens in its run.
    fn on_news(&mut self, news: News) -> Outcome<()> {
        for event in news.events {
            self.followed = event.seq;
            let is_new = |run: &RunId| self.parked.get(run).is_some_and(|line| line.seq < event.seq);
            if let Some(line) = event.run.filter(is_new).and_then(|run| self.parked.remove(&run)) {
                self.working.push(Box::pin(line.attend(self.client, self.plan)));
            }
        }
        news.fault.map_or(Ok(()), |fault| Err(Refusal::Refused(fault).into()))
    }

    fn end(mut self) -> Outcome<Ending> {
        self.parked.values().for_each(|line| self.tally.add(&line.score()));
        let figures = self.tally.figures();
        self.plan.folder.save_figures(&figures)?;
        if figures.counts.parked + figures.counts.left == 0 {
            self.plan.folder.set_unfinished(None)?;
        }
        Ok(Ending { figures, parked: self.parked.into_values().map(|line| *line).collect() })
    }
}
