//! Applies a command once, under its actor's name, and answers when its events are on disk.

use std::time::Duration;

use indexmap::IndexMap;
use tokio::time::Instant;

use super::{Engine, servers::check_server};
use crate::{
    client::Responder,
    drivers::DirectCall,
    engine::{
        Context, Effect, Result,
        call::check_edit,
        history::{fork, fork_plan, undo},
        inbox::{Resolution, rules},
        ingress::{a2a, batch, schedules, webhooks},
        playback,
        scheduler::{pause, work_queue},
        task::{create, end, steer},
    },
    journal::EventStore,
    protocol::*,
};

const REMEMBERED_ANSWERS: usize = 512;
const MAX_NOTICE_BYTES: usize = 2000;
/// How long a fork waits for the calls that its task has sent, before their outcomes count as unknown.
const FORK_WAIT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Commands {
    answers: IndexMap<String, Result<CommandOutput>>,
    deferred_forks: Vec<DeferredFork>,
}

/// A fork that waits for calls in flight.
struct DeferredFork {
    submission: Submission,
    responders: Vec<Responder>,
    /// The tasks that it will end.
    tasks: Vec<TaskId>,
    deadline: Instant,
}

impl Commands {
    pub fn next_deadline(&self) -> Option<Instant> {
        self.deferred_forks.iter().map(|fork| fork.deadline).min()
    }
}

impl Engine {
    pub(super) fn on_command(&mut self, submission: Submission, responder: Responder) {
        if let Some(fork) = self.commands.deferred_forks.iter_mut().find(|fork| fork.submission.id == submission.id) {
            return fork.responders.push(responder);
        }
        if let Command::Fork { spec, confirmed, .. } = &submission.command
            && !self.commands.answers.contains_key(&submission.id)
            && let Ok(tasks) = fork_plan::tasks_to_end(&mut self.cx, spec, confirmed)
            && self.has_calls_running(&tasks)
        {
            self.scheduler.halt(&tasks);
            let deadline = Instant::now() + FORK_WAIT;
            let fork = DeferredFork { submission, responders: vec![responder], tasks, deadline };
            return self.commands.deferred_forks.push(fork);
        }
        self.apply_once(submission, vec![responder]);
    }

    /// Applies a fork whose calls have ended, or that has waited long enough. False if there is none.
    pub(super) fn retry_deferred_fork(&mut self) -> bool {
        let is_due = |fork: &DeferredFork| !self.has_calls_running(&fork.tasks) || fork.deadline <= Instant::now();
        let Some(index) = self.commands.deferred_forks.iter().position(is_due) else { return false };
        let fork = self.commands.deferred_forks.remove(index);
        self.scheduler.unhalt(&mut self.cx, &fork.tasks);
        self.apply_once(fork.submission, fork.responders);
        true
    }

    /// A remote agent that has taken a task can be asked to stop, so nothing waits for it.
    fn has_calls_running(&self, tasks: &[TaskId]) -> bool {
        let mut tasks = tasks.iter().filter_map(|id| self.cx.state.tasks.get(id));
        tasks.any(|task| task.remote.is_none() && !task.open.running.is_empty())
    }

    fn apply_once(&mut self, Submission { id, actor, command }: Submission, responders: Vec<Responder>) {
        if !self.commands.answers.contains_key(&id) {
            let (needs_sync, before) = (is_decision(&command), self.cx.journal.last());
            self.cx.actor = Some(truncate(&self.cx.secrets.redact(&actor), 200).into());
            let answer = self.apply(command).map_err(|error| self.redacted(error));
            self.propagate();
            self.cx.actor = None;
            if needs_sync && self.cx.journal.last() > before {
                self.cx.journal.require_sync();
            }
            if self.commands.answers.len() >= 2 * REMEMBERED_ANSWERS {
                self.commands.answers.drain(..REMEMBERED_ANSWERS);
            }
            self.commands.answers.insert(id.clone(), answer);
        }
        for responder in responders {
            self.cx.after_commit(Effect::Answer(responder, self.commands.answers[&id].clone().map(Answer::Done)));
        }
    }

    pub(super) fn redacted(&self, error: EngineError) -> EngineError {
        match error {
            EngineError::Refused(text) => EngineError::Refused(self.cx.secrets.redact_owned(text)),
            EngineError::Invalid(text) => EngineError::Invalid(self.cx.secrets.redact_owned(text)),
            EngineError::StaleClusterFile { advice, details, has_errors } => {
                let [advice, details] = [advice, details].map(|text| self.cx.secrets.redact_owned(text));
                EngineError::StaleClusterFile { advice, details, has_errors }
            }
            other @ (EngineError::TaskTakesNoMessage(_) | EngineError::Stopped) => other,
        }
    }

    fn apply(&mut self, command: Command) -> Result<CommandOutput> {
        if let Some(error) = self.cx.journal.error() {
            return Err(error.clone().into());
        }
        if sets_work_going(&command) {
            self.require_current_definitions()?;
        }
        if matches!(command, Command::Run { .. } | Command::RunBatchLine { .. } | Command::ReceiveA2aMessage(_)) {
            self.journal_definitions()?;
        }
        let cx: &mut Context = &mut self.cx;
        let runs = &mut self.scheduler.runs;
        let mut drive = |started: &CommandOutput| runs.drive(started.task.unwrap_or_default());
        let message = match command {
            Command::Run { prompt, agent } => return create::start_run(cx, &prompt, agent).inspect(drive),
            Command::RunTest { playback, prompt, agent } => {
                return playback::start_run(cx, playback, &prompt, agent).inspect(drive);
            }
            Command::RunBatchLine { line, prompt, agent } => match batch::earlier_run(&mut self.cx, &line)? {
                Some(run) => return Ok(CommandOutput { task: Some(run), message: self.resume(Some(run))? }),
                None => return batch::start_line(&mut self.cx, line, &prompt, agent).inspect(drive),
            },
            Command::ReceiveA2aMessage(message) => return a2a::receive(&mut self.cx, runs, *message),
            Command::ReceiveWebhook(delivery) => return webhooks::receive(&mut self.cx, *delivery),
            Command::PauseSchedule { name, paused } => schedules::set_paused(cx, &name, paused, Time::now())?,
            Command::RunSchedule { name } => return schedules::run_now(cx, &name, Time::now()),
            Command::Fork { spec, confirmed, undo } => return fork::fork(cx, &spec, &confirmed, undo),
            Command::Undo { task } => return undo::undo(cx, task),
            Command::Resolve { item, raised, decision, by_person } => {
                let is_in_flight = self.dispatcher.is_in_flight(item);
                let resolution = Resolution { item, raised, decision, by_person, is_in_flight };
                return self.inbox.resolve(cx, resolution, &mut |cx, call, edited| {
                    check_edit(cx, &mut self.backends, &self.runtimes, call, edited)
                });
            }
            Command::CallTool { server, tool, arguments } => {
                check_server(cx, &server)?;
                let call = DirectCall { server: Some(server), tool, arguments };
                return create::start_call(cx, OPERATOR, call, None).inspect(drive);
            }
            Command::GatewayCall { session, tool, arguments, trace } => {
                let server = self.gateway.find_server(cx, &self.backends, &session.caller, &tool)?;
                let output = create::start_call(cx, &session.caller, DirectCall { server, tool, arguments }, trace)?;
                drive(&output);
                self.gateway.add(&mut self.backends, session, output.task.unwrap_or_default());
                return Ok(output);
            }
            Command::EndSession(session) => self.gateway.end_session(&mut self.backends, &session),
            Command::Withdraw { task } => self.gateway.withdraw(cx, &mut self.backends, task)?,
            Command::CancelA2aTask { run } => a2a::cancel(cx, run)?,
            Command::RestartServer { server } => self.restart_server(server)?,
            Command::Prioritise { what, priority } => work_queue::prioritise(cx, what, priority)?,
            Command::Resume { run } => self.resume(run)?,
            Command::Pause { task } => pause::pause(cx, task)?,
            Command::Continue { task } => pause::unpause(cx, task)?,
            Command::Step { task } => pause::single_step(cx, task)?,
            Command::SetBreakpoint(breakpoint) => pause::set_breakpoint(cx, breakpoint)?,
            Command::ClearBreakpoint(breakpoint) => pause::clear_breakpoint(cx, breakpoint)?,
            Command::Steer { task, text } => steer(cx, task, &text)?,
            Command::Cancel { task } => end::cancel_for_operator(cx, task)?,
            Command::Stop { task } => end::stop(cx, task)?,
            Command::AddRule { rule, run } => rules::add_rule(cx, &mut self.backends, rule, run)?,
            Command::RemoveRule { id } => rules::remove_rule(cx, id)?,
            Command::Reload => self.reload()?,
            Command::Notice { text } => {
                let text = cx.secrets.redact_owned(text);
                cx.warn_cluster(truncate(&text, MAX_NOTICE_BYTES));
                "Noted.".into()
            }
        };
        Ok(CommandOutput { task: None, message })
    }

    /// Carries on one run, or every run from now on.
    fn resume(&mut self, run: Option<RunId>) -> Result<String> {
        if run.is_none() && !self.scheduler.runs.drives_all {
            self.scheduler.runs.drives_all = true;
            self.triggers.watch_files(&mut self.cx, self.folder.path());
            self.start_servers();
        }
        self.timers.wake_now();
        // Even if no task needs a worker, one may hold the late result of an unknown outcome.
        self.backends.remote.connect(&self.cx);
        let runs = self.scheduler.resume(&mut self.cx, run);
        // The cluster file may have changed while they were parked.
        self.journal_definitions()?;
        rules::apply_rules(&mut self.cx, &mut self.backends, |item| runs.contains(&item.run))?;
        Ok(format!("Carrying on {} unfinished run(s).", runs.len()))
    }
}

/// A decision must outlast a power cut. Starting work decides nothing, and its first write syncs it.
fn is_decision(command: &Command) -> bool {
    match command {
        Command::ReceiveA2aMessage(message) => message.run.is_some(),
        Command::Notice { .. }
        | Command::Run { .. }
        | Command::RunBatchLine { .. }
        | Command::Resume { .. }
        | Command::GatewayCall { .. } => false,
        _ => true,
    }
}

/// Whether an operator starts or continues work with this command. Stopping work is always possible.
///
/// `resume` and a batch send many commands, so they ask once, with [`Query::ClusterFile`], before they begin.
fn sets_work_going(command: &Command) -> bool {
    match command {
        Command::Resolve { decision, by_person, .. } => *by_person && !matches!(decision, InboxDecision::Deny { .. }),
        Command::AddRule { rule, .. } => rule.action == Action::Allow,
        Command::Run { .. }
        | Command::Fork { .. }
        | Command::Undo { .. }
        | Command::CallTool { .. }
        | Command::RunSchedule { .. }
        | Command::PauseSchedule { paused: false, .. }
        | Command::Continue { .. }
        | Command::Step { .. } => true,
        _ => false,
    }
}
