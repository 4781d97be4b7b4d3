//! Sees one line's run through: starts or finds it, settles and retries what it may, and writes its result.

use std::{collections::HashSet, fmt::Write, sync::Arc, time::Duration};

use serde::Serialize;

use super::{
    jobs::{OpenLine, aside},
    plan::Plan,
};
use crate::{
    batch::{Fault, Folder, Mark, Products, Score},
    cli::{
        Failure, Outcome, progress,
        records::{TaskRecord, time},
    },
    model::may_pass,
    protocol::*,
    state::{State, Task},
};

const FIRST_WAIT: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(60);
const ELSEWHERE: &str = "its run is in another journal, so its writes would be made again; name that state folder \
                         with --state-dir, or delete its result to start it over";

pub struct LineRun {
    pub run: RunId,
    /// Holds this run alone, as of `seq`.
    pub state: State,
    pub seq: Seq,
    pub mark: Mark,
    /// What the batch's budget has been told of its usage.
    pub charged: Usage,
    /// Why it was not retried.
    pub obstacle: Option<String>,
    log: String,
    repeats: usize,
    retries: u8,
    /// The wait before its next retry is over.
    waited: bool,
    answered: HashSet<Seq>,
}

pub enum Rested {
    Refused(Fault),
    Run(Box<LineRun>),
}

#[derive(Serialize)]
struct ResultFile<'a> {
    #[serde(flatten)]
    record: TaskRecord,
    line: &'a Mark,
    score: Score,
    files: &'a [String],
}

pub async fn begin(client: &Client, plan: &Arc<Plan>, open: OpenLine) -> Outcome<Rested> {
    let OpenLine { prompt, agent, mark, earlier } = open;
    let refused = |cause| Ok(Rested::Refused(Fault { number: mark.number, cause }));
    let line = match plan.folder.tie(&mark, plan.settings.own_workspace) {
        Ok(line) => line,
        Err(cause) => return refused(cause),
    };
    if let Some(score) = earlier {
        if client.run_for(Work::Line(line.clone())).await?.is_none() {
            return refused(ELSEWHERE.into());
        }
        if let Some(Err(cause)) = score.state.has_ended().then(|| plan.folder.withdraw(&mark.id)) {
            return refused(cause);
        }
    }
    let run = match client.submit(Command::RunLine { line: line.clone(), prompt, agent }).await {
        Err(Refusal::Invalid(cause)) => return refused(cause),
        done => done?.task.unwrap_or_default(),
    };
    plan.note_start(line)?;
    let line = LineRun {
        run,
        state: State::default(),
        seq: 0,
        mark,
        charged: earlier.map(|score| score.usage).unwrap_or_default(),
        obstacle: None,
        log: String::new(),
        repeats: 0,
        retries: 0,
        waited: false,
        answered: HashSet::new(),
    };
    Box::new(line).attend(client, plan).await
}

impl LineRun {
    pub fn root(&self) -> &Task {
        &self.state.tasks[&self.state.runs[&self.run].root]
    }

    pub fn score(&self) -> Score {
        Score::of(&self.state, &self.state.runs[&self.run], self.repeats)
    }

    /// Returns when the run has ended or needs the operator, with its result written either way.
    pub async fn attend(mut self: Box<Self>, client: &Client, plan: &Arc<Plan>) -> Outcome<Rested> {
        loop {
            let until = client.rest(Some(vec![self.run])).await?;
            for event in client.events_after(Scope::Run(self.run), self.seq, until).await? {
                self.take(&event)?;
            }
            self.seq = until;
            let settled = plan.on_ask.settle(client, &self.state, &[self.run], &mut self.answered).await;
            if !settled && !self.retry(client, plan).await? {
                break;
            }
        }
        let (products, plan) = (self.products(client).await?, plan.clone());
        aside(move || plan.folder.save(&products).map_err(Failure::refused)).await?;
        Ok(Rested::Run(self))
    }

    fn take(&mut self, event: &Event) -> Outcome<()> {
        self.state.apply(event)?;
        self.repeats += usize::from(matches!(event.kind, EventKind::Retried { .. } | EventKind::Held { .. }));
        if let Some(text) = progress::line(&self.state, event) {
            let _ = writeln!(self.log, "{} {}", time(event.at), inert_line(&text));
        }
        Ok(())
    }

    /// True if the run must be looked at again.
    async fn retry(&mut self, client: &Client, plan: &Plan) -> Outcome<bool> {
        let failed = self.root().end.as_ref().filter(|end| end.state != TaskState::Completed);
        let ordered = plan.settings.retry_failed && failed.is_some_and(|end| end.at < plan.began);
        let tasks = if ordered { vec![self.culprit().id] } else { self.stumbled() };
        if tasks.is_empty() {
            return Ok(false);
        }
        // The wait and the fork take a look each, since the operator may step in between them.
        if !ordered && !std::mem::take(&mut self.waited) {
            if self.retries < plan.settings.retries {
                let wait = FIRST_WAIT.saturating_mul(2u32.saturating_pow(self.retries.into()));
                tokio::time::sleep(wait.min(LONGEST_WAIT)).await;
                (self.retries, self.waited) = (self.retries + 1, true);
            }
            return Ok(self.waited);
        }
        let (client, mut forked) = (client.acting_as("batch retry"), false);
        for task in tasks {
            // With no write confirmed, the engine refuses a fork that would make one again.
            let spec = ForkSpec { task, ..ForkSpec::default() };
            match client.submit(Command::Fork { spec, confirmed: Vec::new(), undo: false }).await {
                Ok(_) => forked = true,
                Err(Refusal::Gone) => return Err(Refusal::Gone.into()),
                Err(refusal) => self.obstacle = Some(refusal.to_string()),
            }
        }
        client.submit(Command::Resume { run: Some(self.run) }).await?;
        Ok(forked)
    }

    /// The tasks that have failed the run, or hold it up, because of a model's fault that may pass.
    fn stumbled(&self) -> Vec<TaskId> {
        let outages = self.state.outages.values().filter(|(outage, _)| may_pass(&outage.reason));
        let culprit = self.culprit();
        let end = culprit.end.as_ref().filter(|end| end.code == Some(FailureCode::Model));
        let failed = end.and_then(|end| end.error.as_deref()).is_some_and(may_pass).then_some(culprit.id);
        outages.flat_map(|(_, held)| held).copied().chain(failed).collect()
    }

    /// The root, or below a flow the task that failed it: forking that one keeps its steps, and so its writes.
    fn culprit(&self) -> &Task {
        let below = |flow: &&Task| {
            let failed_by_node = flow.end.as_ref()?.code == Some(FailureCode::Call);
            let children = flow.calls().rev().filter_map(|call| self.state.calls[&call].child);
            let mut children = children.map(|child| &self.state.tasks[&self.state.successor(child)]);
            children.find(|child| failed_by_node && child.state() == TaskState::Failed)
        };
        std::iter::successors(Some(self.root()), below).last().unwrap_or(self.root())
    }

    async fn products(&self, client: &Client) -> Outcome<Products> {
        let made = self.state.products(self.root().id);
        let files = Folder::artifact_names(&self.mark.id, &made);
        let mut artifacts = Vec::new();
        for (name, artifact) in files.iter().zip(made) {
            artifacts.push((name.clone(), client.bytes(&artifact.content, 0, artifact.content.bytes()).await?));
        }
        let record = TaskRecord::of(client, &self.state, self.root()).await?;
        let file = ResultFile { record, line: &self.mark, score: self.score(), files: &files };
        let result = inert_json(&serde_json::to_string_pretty(&file)?) + "\n";
        Ok(Products { id: self.mark.id.clone(), result, log: self.log.clone(), artifacts })
    }
}
