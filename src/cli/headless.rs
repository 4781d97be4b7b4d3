//! Follows runs without the console until they end or park, settling approvals as `--on-ask` says.

use std::{cell::OnceCell, collections::HashSet, sync::Arc, time::Duration};

use itertools::Itertools;

use super::{CliExit, CliResult, EngineSession, GlobalArgs, SessionMode, ShutdownSignals, output};
use crate::{
    client::{Client, Follower, OnAsk},
    protocol::*,
    report::{progress, records},
    state::State,
};

/// Progress is read in batches this far apart, which keeps its cost small beside the run's.
const PROGRESS_INTERVAL: Duration = Duration::from_millis(50);

#[derive(clap::Args, Clone, Copy, Default)]
pub struct HeadlessOptions {
    /// What to do when a call needs approval
    #[arg(long, value_enum, default_value_t, value_name = "MODE")]
    pub on_ask: OnAsk,
    /// Print the task as JSON in place of its result
    #[arg(long)]
    pub json: bool,
    /// Exit with 1 if any task failed, even one whose parent completed without it
    #[arg(long)]
    pub strict: bool,
}

pub enum HeadlessWork {
    Start(Command),
    /// A message for the root task of the newest run.
    FollowUp(String),
    Unfinished,
    /// Tasks with no parent, each standing for whichever fork takes its place.
    Roots(Vec<TaskId>),
}

/// The exit code, and the record of each task whose outcome is reported.
type Conclusion = (CliExit, Vec<records::TaskRecord>);

pub async fn run_headless(global: &GlobalArgs, work: HeadlessWork, options: HeadlessOptions) -> CliResult<Conclusion> {
    let started = OnceCell::new();
    let current = || started.get().unwrap_or(&work);
    let follow = async |session: &EngineSession| {
        let mut watch = RunFollower::start(session, current(), options.on_ask).await?;
        started.get_or_init(|| HeadlessWork::Roots(watch.roots.clone()));
        watch.run_until_idle().await?;
        watch.finish(global, options.strict).await
    };
    let on_signal = format!("Stopping. Nothing is canceled; carry on with: {} resume", global.command_prefix());
    with_engine(global, &on_signal, || matches!(current(), HeadlessWork::Roots(_)), follow).await
}

/// Does `work` with an engine that runs tasks. A signal drops the work and prints `on_signal`.
pub async fn with_engine<T: Default>(
    global: &GlobalArgs,
    on_signal: &str,
    can_repeat: impl Fn() -> bool,
    mut work: impl AsyncFnMut(&EngineSession) -> CliResult<(CliExit, T)>,
) -> CliResult<(CliExit, T)> {
    let mut signals = ShutdownSignals::catch()?;
    loop {
        let outcome = EngineSession::with(global, SessionMode::Run, async |session| {
            let all_work = async {
                let outcome = work(session).await?;
                if session.owns_engine() {
                    // Other commands may have started runs in this engine.
                    session.client.wait_idle(None).await?;
                }
                Ok(outcome)
            };
            signals.run_until_signal(all_work).await.unwrap_or_else(|exit| {
                output::eprintln(on_signal);
                Ok((exit, T::default()))
            })
        });
        match outcome.await {
            // The engine was another command's. This one takes over.
            Err(EngineError::Stopped) if can_repeat() => {}
            outcome => return outcome,
        }
    }
}

struct RunFollower {
    client: Client,
    follower: Follower,
    state: State,
    roots: Vec<TaskId>,
    runs: Vec<RunId>,
    on_ask: OnAsk,
    /// The events that raised the items already answered or announced.
    handled: HashSet<Seq>,
}

impl RunFollower {
    async fn start(session: &EngineSession, work: &HeadlessWork, on_ask: OnAsk) -> CliResult<Self> {
        let client = session.client.clone();
        let (follower, overview, events) = Follower::start_without_runs(client.clone(), Seq::MAX).await?;
        let mut watch = Self {
            client,
            follower,
            state: State::default(),
            roots: Vec::new(),
            runs: Vec::new(),
            on_ask,
            handled: HashSet::new(),
        };
        watch.apply(&events)?;
        watch.roots = match work {
            HeadlessWork::Start(command) => Vec::from_iter(watch.client.submit(command.clone()).await?.task),
            HeadlessWork::FollowUp(text) => vec![follow_up(session, text.clone()).await?],
            HeadlessWork::Unfinished => {
                for run in overview.open_runs {
                    watch.load(run).await?;
                }
                unfinished_roots(&watch.state)
            }
            HeadlessWork::Roots(roots) => roots.clone(),
        };
        let is_new = matches!(work, HeadlessWork::Start(_));
        for root in watch.roots.clone() {
            let run = if is_new { root } else { watch.client.run_of(root).await? };
            watch.load(run).await?;
            if !is_new {
                watch.client.submit(Command::Resume { run: Some(run) }).await?;
            }
            watch.runs.push(run);
        }
        Ok(watch)
    }

    async fn load(&mut self, run: RunId) -> CliResult<()> {
        let events = self.follower.load(run).await?;
        self.apply(&events)
    }

    fn apply(&mut self, events: &[Arc<Event>]) -> CliResult<()> {
        let mut lines = Vec::new();
        for event in events {
            self.state.apply(event)?;
            if event.run.map_or(!self.runs.is_empty(), |run| self.runs.contains(&run)) {
                lines.extend(progress::event_line(&self.state, event, |item| self.on_ask.answers(item)));
            }
        }
        if !lines.is_empty() {
            output::eprintln(&lines.join("\n"));
        }
        Ok(())
    }

    async fn apply_next(&mut self) -> CliResult<()> {
        let batch = self.follower.next_in_loaded_runs().await?;
        self.apply(&batch.events)?;
        match batch.journal_error {
            Some(error) => Err(EngineError::refused(error)),
            None => Ok(()),
        }
    }

    async fn run_until_idle(&mut self) -> CliResult<()> {
        loop {
            let client = self.client.clone();
            let mut idle = std::pin::pin!(client.wait_idle(Some(self.runs.clone())));
            let mut answered = false;
            let idle_at = loop {
                let resolved = self.answer_approvals().await;
                answered |= resolved;
                let batch = async {
                    if !resolved {
                        tokio::time::sleep(PROGRESS_INTERVAL).await;
                    }
                    self.apply_next().await
                };
                tokio::select! {
                    seq = &mut idle => break seq?,
                    batch = batch => batch?,
                }
            };
            while self.follower.seq() < idle_at {
                self.apply_next().await?;
            }
            if self.answer_approvals().await || answered || self.follower.seq() > idle_at {
                continue;
            }
            if self.on_ask != OnAsk::Wait || !self.is_parked() {
                return Ok(());
            }
            self.apply_next().await?;
        }
    }

    async fn answer_approvals(&mut self) -> bool {
        self.on_ask.answer_approvals(&self.client, &self.state, &self.runs, &mut self.handled).await
    }

    fn is_parked(&self) -> bool {
        self.runs.iter().any(|run| self.state.runs[run].live_tasks > 0)
    }

    async fn finish(&mut self, global: &GlobalArgs, strict: bool) -> CliResult<Conclusion> {
        for run in self.client.runs_sharing_outages(&self.state).await? {
            self.load(run).await?;
        }
        let (mut exit, mut records) = (if self.is_parked() { CliExit::Parked } else { CliExit::Done }, Vec::new());
        for root_id in &self.roots {
            let task = &self.state.tasks[&self.state.latest_fork(*root_id)];
            if task.state() != TaskState::Completed {
                exit = exit.max(CliExit::Failed);
            } else if let Some(text) = progress::describe_failures_below(&self.state, task.id, &global.command_prefix())
            {
                output::eprintln(&text);
                if strict {
                    exit = exit.max(CliExit::Failed);
                }
            }
            records.push(records::TaskRecord::load(&self.client, &self.state, task).await?);
        }
        if let Some(text) = progress::next_steps(&self.state, &self.runs, &global.command_prefix(), self.is_parked()) {
            output::eprintln(&text);
        }
        Ok((exit, records))
    }
}

/// Sends a message to the newest run, and returns the task that will answer it.
async fn follow_up(session: &EngineSession, text: String) -> CliResult<TaskId> {
    if text.trim().is_empty() {
        return Err(EngineError::invalid("the prompt is empty"));
    }
    let (state, root) = super::commands::show::newest_root(session).await?;
    let task = &state.tasks[&root];
    if !task.driver.capabilities().takes_messages {
        let why = format!("the newest run is {} {root}, which does not read messages", task.agent);
        return Err(EngineError::refused(format!("{why}; leave out --continue to start a new run")));
    }
    let command = if task.is_live() {
        output::eprintln(&format!("{root} has not finished. It will read your message before its next step."));
        Command::Steer { task: root, text }
    } else {
        Command::Fork { spec: task.follow_up(text), confirmed: Vec::new(), undo: false }
    };
    Ok(session.client.submit(command).await?.task.unwrap_or(root))
}

/// For each unfinished run, the task whose outcome is reported: its root, or an undo that the operator asked for afterwards.
fn unfinished_roots(state: &State) -> Vec<TaskId> {
    let root_id = |task: &crate::state::Task| {
        let root = &state.tasks[&state.runs[&task.run].root];
        let has_work = task.is_live() || !task.open.ready.is_empty() || !task.open.running.is_empty();
        let is_own_work = task.undo.as_ref().is_some_and(|job| !job.rollback) && !root.is_live();
        has_work.then_some(if is_own_work { task.id } else { root.id })
    };
    state.tasks.values().filter_map(root_id).sorted().dedup().collect()
}
