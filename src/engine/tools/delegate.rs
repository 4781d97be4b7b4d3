//! `task` and `subtask`: gives work to a sub-agent, and acts on work already given.

use serde::Deserialize;

use super::{Ran, done};
use crate::{
    a2a,
    engine::{Engine, Result, answer::shape_input, refuse},
    protocol::*,
};

#[derive(Deserialize)]
pub struct Delegation {
    agent: String,
    description: String,
    input: Option<serde_json::Value>,
    #[serde(default)]
    background: bool,
}

#[derive(Deserialize)]
pub struct Subtask {
    id: TaskId,
    action: Action,
    #[serde(default)]
    text: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Action {
    Check,
    Wait,
    Message,
    Cancel,
}

impl Engine {
    pub(super) fn delegate(&mut self, call: CallId, delegation: Delegation) -> Ran {
        if self.state.tasks[&self.state.calls[&call].task].driver == DriverKind::Remote {
            self.start_send(call, delegation.description);
            return Ok(None);
        }
        let child = self.start_child(call, &delegation.agent, &delegation.description, delegation.input)?;
        if delegation.background {
            done(format!("Started {child}. It is canceled if you finish first."))
        } else {
            Ok(None)
        }
    }

    pub(in crate::engine) fn start_child(
        &mut self,
        call: CallId,
        agent: &str,
        description: &str,
        input: Option<serde_json::Value>,
    ) -> Result<TaskId> {
        let parent = self.state.calls[&call].task;
        self.may_delegate(parent, agent)?;
        self.room_for_child(parent)?;
        let definition = self.cluster.agent(agent).map_err(EngineError::Invalid)?;
        let description =
            shape_input(definition, description, input).or_else(|fault| refuse(format!("Not run: {fault}")))?;
        let child = self.accept(agent, &a2a::request(&description), Some(parent))?;
        self.emit(parent, EventKind::Delegated { call, child });
        Ok(child)
    }

    /// A review may go one level deeper than other work, or the deepest tasks could never pass theirs.
    pub(super) fn review(&mut self, call: CallId, review: Delegation) -> Ran {
        let parent = self.state.calls[&call].task;
        let child = self.accept(&review.agent, &a2a::request(&review.description), Some(parent))?;
        self.emit(parent, EventKind::Delegated { call, child });
        Ok(None)
    }

    pub(in crate::engine) fn room_for_child(&self, parent: TaskId) -> Result {
        let (limits, run) = (self.cluster.limits, &self.state.runs[&self.state.tasks[&parent].run]);
        if self.state.ancestors(parent).count() > limits.max_depth {
            return refuse(format!(
                "Not run: tasks may go {} levels deep (limits.max_depth). Do this work yourself.",
                limits.max_depth
            ));
        }
        if run.tasks.len() >= limits.max_tasks {
            return refuse(format!(
                "Not run: the run has reached its {} tasks (limits.max_tasks). Finish with what you have.",
                limits.max_tasks
            ));
        }
        Ok(())
    }

    /// Makes a task of an A2A message: a new run, or a child of `parent`.
    pub(in crate::engine) fn accept(
        &mut self,
        agent: &str,
        message: &::a2a::Message,
        parent: Option<TaskId>,
    ) -> Result<TaskId, EngineError> {
        let agent = self.cluster.agent(agent).map_err(EngineError::Invalid)?.clone();
        let description = self.take_in(&a2a::text_of(&message.parts));
        let task = self.state.last_ids.task.advance();
        let run = parent.map_or(task, |parent| self.state.tasks[&parent].run);
        self.create(run, NewTask::new(task, parent, agent.name.clone(), agent.driver(), description));
        Ok(task)
    }

    pub(in crate::engine) fn create(&mut self, run: RunId, mut new: NewTask) {
        let id = new.task;
        new.called_from = self.arrivals.trace.filter(|_| id == run).map(|parent| parent.span);
        self.record(Some(run), EventKind::TaskCreated(Box::new(new)));
        self.wake(id);
        self.break_at_task(id);
    }

    pub(super) fn subtask(&mut self, call: CallId, Subtask { id, action, text }: Subtask) -> Ran {
        let parent = self.state.calls[&call].task;
        let child = self.state.latest_fork(id);
        let is_own = |task: &&crate::state::Task| task.parent.is_some_and(|own| self.state.latest_fork(own) == parent);
        let Some(task) = self.state.tasks.get(&child).filter(is_own) else {
            return refuse(format!("Not run: you did not start {id}."));
        };
        match action {
            Action::Check => done(self.status_line(child)),
            Action::Wait => self.wait_for(call, child),
            Action::Message if self.has_escalated(task) && self.call_awaiting(task).is_none() => {
                self.send_on(call, child, text)
            }
            Action::Message | Action::Cancel if !task.is_live() => {
                refuse(format!("Not run. {}", self.status_line(child)))
            }
            Action::Cancel => {
                self.cancel(child, "its parent canceled it");
                done(format!("Canceled {child}."))
            }
            Action::Message if text.trim().is_empty() => refuse("Not run: a message needs `text`."),
            Action::Message => match self.question_for_parent(child) {
                Some(question) => {
                    self.answer_question(question, Participant::Task(parent), &text);
                    self.wait_for(call, child)
                }
                None if task.driver != DriverKind::Model => {
                    refuse(format!("Not run: no model of ours drives {child}, and it has asked you nothing."))
                }
                None => {
                    self.tell(child, Participant::Task(parent), &text);
                    done(format!("{child} will see it before its next step."))
                }
            },
        }
    }

    /// Has a child that stopped at a limit go on, as a fork whose result this call takes.
    fn send_on(&mut self, call: CallId, child: TaskId, text: String) -> Ran {
        let parent = self.state.calls[&call].task;
        self.room_for_child(parent)?;
        self.emit(parent, EventKind::Delegated { call, child });
        let note =
            Some(text).filter(|text| !text.trim().is_empty() && self.state.tasks[&child].driver == DriverKind::Model);
        let fork = self.fork(&ForkSpec { task: child, ..ForkSpec::default() }, &[], false)?.task;
        fork.zip(note).into_iter().for_each(|(fork, note)| self.tell(fork, Participant::Task(parent), &note));
        Ok(None)
    }

    fn wait_for(&mut self, call: CallId, child: TaskId) -> Ran {
        if let Some(question) = self.question_for_parent(child) {
            return done(self.relay_of(question)?);
        }
        if let Some(other) = self.call_awaiting(&self.state.tasks[&child]) {
            return refuse(format!("Not run: your call {other} already waits for {child}."));
        }
        self.emit(self.state.calls[&call].task, EventKind::Delegated { call, child });
        if !self.state.tasks[&child].is_live() {
            self.report(child);
        }
        Ok(None)
    }
}
