//! Applies a command once, under its actor's name, and answers when its events are on disk.

use std::time::Duration;

use indexmap::IndexMap;
use tokio::time::Instant;

use super::{Engine, Result, commit::Effect, refuse};
use crate::{a2a, client::Responder, protocol::*};

const REMEMBERED_ANSWERS: usize = 512;
const LONGEST_NOTICE: usize = 2000;
/// How long a fork waits for the calls that its task has sent, before their outcomes count as unknown.
const SAFE_POINT_WAIT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Commands {
    answers: IndexMap<String, Result<CommandOutput>>,
    deferred: Vec<DeferredFork>,
}

struct DeferredFork {
    submission: Submission,
    responders: Vec<Responder>,
    halted: Vec<TaskId>,
    deadline: Instant,
}

impl Commands {
    pub fn next_deadline(&self) -> Option<Instant> {
        self.deferred.iter().map(|fork| fork.deadline).min()
    }
}

impl Engine {
    pub(super) fn on_command(&mut self, submission: Submission, responder: Responder) {
        if let Some(fork) = self.commands.deferred.iter_mut().find(|fork| fork.submission.id == submission.id) {
            return fork.responders.push(responder);
        }
        if let Command::Fork { spec, confirmed, .. } = &submission.command
            && !self.commands.answers.contains_key(&submission.id)
            && let Ok(halted) = self.tasks_ended_by_fork(spec, confirmed)
            && self.has_calls_running(&halted)
        {
            self.halted.extend(&halted);
            let deadline = Instant::now() + SAFE_POINT_WAIT;
            return self.commands.deferred.push(DeferredFork {
                submission,
                responders: vec![responder],
                halted,
                deadline,
            });
        }
        self.apply_once(submission, vec![responder]);
    }

    /// Applies a fork whose tasks have reached their safe point. False if there is none.
    pub(super) fn retry_deferred_fork(&mut self) -> bool {
        let is_due = |fork: &DeferredFork| !self.has_calls_running(&fork.halted) || fork.deadline <= Instant::now();
        let Some(index) = self.commands.deferred.iter().position(is_due) else { return false };
        let fork = self.commands.deferred.remove(index);
        for task in fork.halted {
            self.halted.remove(&task);
            self.wake(task);
        }
        self.apply_once(fork.submission, fork.responders);
        true
    }

    fn has_calls_running(&self, tasks: &[TaskId]) -> bool {
        tasks
            .iter()
            .filter_map(|id| self.state.tasks.get(id))
            .any(|task| task.remote.is_none() && !task.open.running.is_empty())
    }

    fn apply_once(&mut self, Submission { id, actor, command }: Submission, responders: Vec<Responder>) {
        let answer = self.commands.answers.get(&id).cloned().unwrap_or_else(|| {
            // A decision must outlast a power cut. Starting work decides nothing, and its first write syncs it.
            let starts = matches!(&command, Command::ReceiveA2aMessage(inbound) if inbound.run.is_none());
            let decides = !starts
                && !matches!(
                    command,
                    Command::Notice { .. }
                        | Command::Run { .. }
                        | Command::RunBatchLine { .. }
                        | Command::Resume { .. }
                        | Command::GatewayCall { .. }
                );
            let before = self.journal.last();
            self.actor = Some(truncate(&self.secrets.redact(&actor), 200).into());
            let answer = self.apply(command).map_err(|refusal| self.redacted(refusal));
            (self.actor, self.arrivals.trace) = (None, None);
            if decides && self.journal.last() > before {
                self.journal.require_sync();
            }
            if self.commands.answers.len() >= 2 * REMEMBERED_ANSWERS {
                self.commands.answers.drain(..REMEMBERED_ANSWERS);
            }
            self.commands.answers.insert(id, answer.clone());
            answer
        });
        for responder in responders {
            self.after_commit(Effect::Answer(responder, answer.clone().map(Answer::Done)));
        }
    }

    fn redacted(&self, refusal: EngineError) -> EngineError {
        match refusal {
            EngineError::Refused(text) => EngineError::Refused(self.secrets.redact_owned(text)),
            EngineError::Invalid(text) => EngineError::Invalid(self.secrets.redact_owned(text)),
            EngineError::Stopped => EngineError::Stopped,
        }
    }

    fn apply(&mut self, command: Command) -> Result<CommandOutput> {
        if let Some(fault) = self.journal.error() {
            return Err(fault.clone().into());
        }
        if sets_work_going(&command) {
            self.require_current_definitions()?;
        }
        let message = match command {
            Command::Run { prompt, agent } => return self.start_run(&prompt, agent),
            Command::RunBatchLine { line, prompt, agent } => return self.run_line(line, &prompt, agent),
            Command::ReceiveA2aMessage(inbound) => return self.receive(*inbound),
            Command::CancelA2aTask { run } => self.cancel_for_caller(run),
            Command::Fork { spec, confirmed, undo } => return self.fork(&spec, &confirmed, undo),
            Command::Undo { task } => return self.undo(task),
            Command::Resolve { item, raised, decision, by_person } => {
                return self.settle(item, raised, decision, by_person);
            }
            Command::CallTool { server, tool, arguments } => return self.call_by_hand(&server, &tool, arguments),
            Command::GatewayCall { session, tool, arguments, trace } => {
                self.arrivals.trace = trace;
                return self.call_for(session, &tool, arguments);
            }
            Command::EndSession(session) => Ok(self.end_session(&session)),
            Command::Withdraw { task } => self.withdraw(task),
            Command::RestartServer { server } => self.restart_server(server),
            Command::Prioritise { what, priority } => self.prioritise(what, priority),
            Command::Resume { run } => self.resume(run),
            Command::Pause { task } => self.pause(task),
            Command::Continue { task } => self.unpause(task),
            Command::Step { task } => self.single_step(task),
            Command::Steer { task, text } => self.steer(task, &text),
            Command::Cancel { task } => self.cancel_for_operator(task),
            Command::Stop { task } => self.stop(task),
            Command::AddRule { rule, run } => self.add_rule(rule, run),
            Command::RemoveRule { id } => self.remove_rule(id),
            Command::SetBreakpoint(breakpoint) => self.set_breakpoint(breakpoint),
            Command::ClearBreakpoint(breakpoint) => self.clear_breakpoint(breakpoint),
            Command::Reload => self.reload(),
            Command::Notice { text } => {
                let text = truncate(&self.secrets.redact(&text), LONGEST_NOTICE).into();
                self.record(None, EventKind::Warning { task: None, text });
                Ok("Noted.".into())
            }
        };
        Ok(CommandOutput { task: None, message: message? })
    }

    pub(super) fn start_run(&mut self, prompt: &str, agent: Option<String>) -> Result<CommandOutput> {
        if prompt.trim().is_empty() {
            return Err(EngineError::Invalid("the prompt is empty".into()));
        }
        let agent = agent.unwrap_or_else(|| self.cluster.entry.clone());
        let prompt = self
            .cluster
            .agent(&agent)
            .and_then(|agent| super::answer::shape_input(agent, prompt, None))
            .map_err(EngineError::Invalid)?;
        self.journal_definitions()?;
        let task = self.accept(&agent, &a2a::request(&prompt), None)?;
        self.activity.drive(task);
        Ok(CommandOutput { task: Some(task), message: format!("Started {task} on {agent}.") })
    }

    fn steer(&mut self, id: TaskId, text: &str) -> Result<String> {
        if self.recall_live(id)?.driver != DriverKind::Model {
            return refuse(format!("no model drives {id}, so nothing would read a message"));
        }
        if text.trim().is_empty() {
            return Err(EngineError::Invalid("the message is empty".into()));
        }
        self.tell(id, Participant::Operator, text);
        Ok(format!("{id} will see the message before its next step."))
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
        | Command::Continue { .. }
        | Command::Step { .. } => true,
        _ => false,
    }
}
