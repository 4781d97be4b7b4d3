//! Follows runs without the console until they end or park, settling approvals as `--on-ask` says.

use std::{collections::HashSet, sync::Arc, time::Duration};

use super::{Exit, Failure, Outcome, Place, Purpose, Session, output, progress, records::TaskRecord, signals::Signals};
use crate::{
    protocol::*,
    state::{Follower, State},
};

/// Progress is read in batches this far apart, which keeps its cost small beside the run's.
const PROGRESS_EVERY: Duration = Duration::from_millis(50);

#[derive(clap::Args, Clone, Copy)]
pub struct Options {
    /// What to do when a call needs approval
    #[arg(long, value_enum, default_value_t, value_name = "MODE")]
    pub on_ask: OnAsk,
    /// Print the task as JSON in place of its result
    #[arg(long)]
    pub json: bool,
}

#[derive(clap::ValueEnum, Clone, Copy, Default, PartialEq)]
pub enum OnAsk {
    /// Save and exit with 3 once nothing else can go on
    #[default]
    Park,
    /// Stay up until someone answers from another terminal
    Wait,
    /// Refuse the call
    Deny,
    /// Approve the call, unless a rule denies it or it needs a person
    Allow,
}

impl OnAsk {
    /// Answers the approvals of `runs` that are not among `handled`. True if there were any.
    pub async fn settle(self, client: &Client, state: &State, runs: &[RunId], handled: &mut HashSet<Seq>) -> bool {
        let (decision, role) = match self {
            OnAsk::Allow => (Decision::Approve { arguments: None }, "--on-ask allow"),
            OnAsk::Deny => {
                (Decision::Deny { reason: Some("this run takes no calls that need approval".into()) }, "--on-ask deny")
            }
            OnAsk::Park | OnAsk::Wait => return false,
        };
        let client = client.acting_as(role);
        let open = state.inbox.values().filter(|item| item.ask.kind == ItemKind::Approval && runs.contains(&item.run));
        let ours = open.filter(|item| (self == OnAsk::Deny || !item.ask.needs_person) && handled.insert(item.raised));
        let settle = |item: &crate::state::Item| Command::Settle {
            item: item.id,
            raised: item.raised,
            decision: decision.clone(),
            by_person: false,
        };
        // A refusal means that someone else got there first.
        let answers = futures_util::future::join_all(ours.map(|item| client.submit(settle(item)))).await;
        !answers.is_empty()
    }
}

pub enum Work {
    Start(Command),
    Unfinished,
    /// Tasks with no parent, each standing for whichever fork takes its place.
    Tops(Vec<TaskId>),
}

pub async fn drive(place: &Place, mut work: Work, options: Options) -> Outcome<(Exit, Vec<TaskRecord>)> {
    let mut signals = Signals::catch()?;
    loop {
        let outcome = Session::with(place, Purpose::Drive, async |session| {
            let follow = async {
                let mut watch = Watch::begin(session, &mut work, options.on_ask).await?;
                watch.until_rest().await?;
                let conclusion = watch.conclude(place).await?;
                if session.owns_engine() {
                    // Other commands may have started runs in this engine.
                    session.client.rest(None).await?;
                }
                Ok(conclusion)
            };
            tokio::select! {
                outcome = follow => outcome,
                exit = signals.next() => {
                    output::note(&format!("Stopping. Nothing is canceled; carry on with: {} resume", place.command()));
                    Ok((exit, Vec::new()))
                }
            }
        });
        match outcome.await {
            // The engine was another command's. This one takes over.
            Err(Failure(Refusal::Gone)) if matches!(work, Work::Tops(_)) => {}
            outcome => return outcome,
        }
    }
}

struct Watch {
    client: Client,
    follower: Follower,
    state: State,
    tops: Vec<TaskId>,
    runs: Vec<RunId>,
    on_ask: OnAsk,
    /// The events that raised the items already answered or announced.
    handled: HashSet<Seq>,
}

impl Watch {
    async fn begin(session: &Session, work: &mut Work, on_ask: OnAsk) -> Outcome<Self> {
        let client = session.client.clone();
        let (follower, _, events) = Follower::start(client.clone()).await?;
        let mut watch = Self {
            client,
            follower,
            state: State::default(),
            tops: Vec::new(),
            runs: Vec::new(),
            on_ask,
            handled: HashSet::new(),
        };
        watch.take(&events)?;
        match work {
            Work::Start(command) => {
                watch.tops.extend(watch.client.submit(command.clone()).await?.task);
                watch.runs.clone_from(&watch.tops);
            }
            Work::Unfinished => watch.carry_on(unfinished(&watch.state)).await?,
            Work::Tops(tops) => watch.carry_on(tops.clone()).await?,
        }
        *work = Work::Tops(watch.tops.clone());
        Ok(watch)
    }

    async fn carry_on(&mut self, tops: Vec<TaskId>) -> Outcome<()> {
        for top in &tops {
            let run = self.client.run_of(*top).await?;
            let events = self.follower.load(run).await?;
            self.take(&events)?;
            self.client.submit(Command::Resume { run: Some(run) }).await?;
            self.runs.push(run);
        }
        self.tops = tops;
        Ok(())
    }

    fn take(&mut self, events: &[Arc<Event>]) -> Outcome<()> {
        let mut lines = Vec::new();
        for event in events {
            self.state.apply(event)?;
            if event.run.map_or(!self.runs.is_empty(), |run| self.runs.contains(&run)) {
                lines.extend(progress::line(&self.state, event));
            }
        }
        if !lines.is_empty() {
            output::note(&lines.join("\n"));
        }
        Ok(())
    }

    async fn take_news(&mut self) -> Outcome<()> {
        let news = self.follower.next().await?;
        self.take(&news.events)?;
        news.fault.map_or(Ok(()), |fault| Err(Failure::refused(fault)))
    }

    async fn until_rest(&mut self) -> Outcome<()> {
        loop {
            let client = self.client.clone();
            let mut rest = std::pin::pin!(client.rest(Some(self.runs.clone())));
            let mut answered = false;
            let at_rest = loop {
                let settled = self.settle_approvals().await?;
                answered |= settled;
                let news = async {
                    if !settled {
                        tokio::time::sleep(PROGRESS_EVERY).await;
                    }
                    self.take_news().await
                };
                tokio::select! {
                    seq = &mut rest => break seq?,
                    news = news => news?,
                }
            };
            while self.follower.seq() < at_rest {
                self.take_news().await?;
            }
            if self.settle_approvals().await? || answered || self.follower.seq() > at_rest {
                continue;
            }
            if self.on_ask != OnAsk::Wait || !self.is_parked() {
                return Ok(());
            }
            self.take_news().await?;
        }
    }

    async fn settle_approvals(&mut self) -> Outcome<bool> {
        Ok(self.on_ask.settle(&self.client, &self.state, &self.runs, &mut self.handled).await)
    }

    fn is_parked(&self) -> bool {
        self.runs.iter().any(|run| self.state.runs[run].live_tasks > 0)
    }

    async fn conclude(&self, place: &Place) -> Outcome<(Exit, Vec<TaskRecord>)> {
        let (mut exit, mut records) = (if self.is_parked() { Exit::Parked } else { Exit::Done }, Vec::new());
        for top in &self.tops {
            let task = &self.state.tasks[&self.state.successor(*top)];
            if task.state() != TaskState::Completed {
                exit = exit.max(Exit::Failed);
            }
            records.push(TaskRecord::of(&self.client, &self.state, task).await?);
        }
        progress::ways_on(&self.state, &self.runs, &place.command(), exit).iter().for_each(|text| output::note(text));
        Ok((exit, records))
    }
}

/// What each unfinished run is judged by: its root, or an undo that the operator asked for afterwards.
fn unfinished(state: &State) -> Vec<TaskId> {
    let top = |task: &crate::state::Task| {
        let root = &state.tasks[&state.runs[&task.run].root];
        let has_work = task.is_live() || !task.open.ready.is_empty() || !task.open.running.is_empty();
        let is_own_work = task.undo.as_ref().is_some_and(|job| !job.rollback) && !root.is_live();
        has_work.then_some(if is_own_work { task.id } else { root.id })
    };
    state.tasks.values().filter_map(top).collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}
