//! Takes writes back. An undo is a task of its own in the same run, so its calls pass the gate like any other.

use minijinja::{context, value::Serde};
use serde_json::Value;

use super::{Engine, Result, refuse};
use crate::{
    config::render,
    drivers::{flow::result_context, sequence::UndoCall},
    gate::restore_tool,
    protocol::{driver::NodeCall, *},
    state::{Call, Task},
};

impl Engine {
    pub(super) fn undo_plan(&mut self, id: TaskId) -> Result<Vec<WriteSummary>> {
        self.recall(id)?;
        Ok(self.writes_among(self.state.calls_under(self.state.attempts(id).flat_map(Task::calls))))
    }

    /// Newest first.
    pub(super) fn writes_among(&self, calls: impl IntoIterator<Item = CallId>) -> Vec<WriteSummary> {
        let calls = calls.into_iter().map(|id| &self.state.calls[&id]);
        let mut writes: Vec<&Call> = calls.filter(|call| call.has_effect() && call.undoes.is_none()).collect();
        writes.sort_by_key(|call| std::cmp::Reverse(call.started_seq));
        let describe = |call: &Call| WriteSummary {
            call: call.id,
            task: call.task,
            tool: call.tool.clone(),
            summary: summary_line(call.arguments.preview(), 100),
            blocker: self.compensation(call).err(),
        };
        writes.into_iter().map(describe).collect()
    }

    pub(super) fn undo(&mut self, id: TaskId) -> Result<CommandOutput> {
        if self.recall(id)?.undo.is_some() {
            return refuse(format!("{id} is itself an undo"));
        }
        self.refuse_during_undo(id)?;
        let writes = self.undo_plan(id)?;
        let obstacle = |write: &WriteSummary| {
            Some(format!("\n{} {} cannot be undone: {}", write.call, write.tool, write.blocker.as_ref()?))
        };
        let left: String = writes.iter().filter_map(obstacle).collect();
        match self.start_undo(id, &writes, false) {
            Some(task) => Ok(CommandOutput {
                task: Some(task),
                message: format!("{task} undoes the writes of {id}, newest first.{left}"),
            }),
            None if writes.is_empty() => {
                Ok(CommandOutput { task: None, message: format!("{id} has no writes left to undo.") })
            }
            None => refuse(format!("none of the writes of {id} can be undone.{left}")),
        }
    }

    /// Two at once could take the same write back twice.
    pub(super) fn refuse_during_undo(&self, id: TaskId) -> Result {
        match self.undos_in(self.state.tasks[&id].run).find(|undo| undo.is_live()) {
            Some(undo) => refuse(format!("the undo {} has not finished; let it, or cancel it", undo.id)),
            None => Ok(()),
        }
    }

    /// Starts the rollback of a failed task unless it has had one. True while one is under way.
    pub(super) fn roll_back(&mut self, id: TaskId) -> bool {
        match self.rollback_of(id) {
            Some(undo) => undo.is_live(),
            None => self.undo_plan(id).is_ok_and(|writes| self.start_undo(id, &writes, true).is_some()),
        }
    }

    pub(super) fn rollback_of(&self, id: TaskId) -> Option<&Task> {
        let failed = Some(&self.state.tasks[&id]).filter(|task| task.state() == TaskState::Failed)?;
        self.undos_in(failed.run).find(|task| task.undo.as_ref().is_some_and(|job| job.rollback && job.of == id))
    }

    fn undos_in(&self, run: RunId) -> impl DoubleEndedIterator<Item = &Task> {
        self.state.runs[&run].undos.iter().map(|id| &self.state.tasks[id])
    }

    /// `None` if no write can be undone.
    pub(super) fn start_undo(&mut self, of: TaskId, writes: &[WriteSummary], rollback: bool) -> Option<TaskId> {
        let calls: Vec<CallId> =
            writes.iter().filter(|write| write.blocker.is_none()).map(|write| write.call).collect();
        let left = writes.iter().filter_map(|write| {
            Some(format!("{} {} cannot be undone: {}", write.call, write.tool, write.blocker.as_ref()?))
        });
        left.collect::<Vec<_>>().iter().for_each(|line| self.notice(of, line));
        if calls.is_empty() {
            return None;
        }
        let (run, agent) = (self.state.tasks[&of].run, self.state.tasks[&of].agent.clone());
        let after = self.undos_in(run).rfind(|undo| undo.is_live()).map(|undo| undo.id);
        let (task, description) =
            (self.state.last_ids.task.advance(), self.take_in(&format!("Undo {} write(s) of {of}", calls.len())));
        let undo = Some(UndoJob { of, calls, rollback });
        self.create(run, NewTask { undo, after, ..NewTask::new(task, None, agent, DriverKind::Undo, description) });
        Some(task)
    }

    /// The calls that an undo task makes, each under the name of the write it takes back.
    pub(super) fn compensations(&self, undo: &Task) -> Vec<Result<UndoCall, String>> {
        let writes = undo.undo.iter().flat_map(|job| &job.calls).map(|id| &self.state.calls[id]);
        let still_to_do = writes.filter(|write| write.undone_by.is_none_or(|by| self.state.calls[&by].task == undo.id));
        still_to_do
            .map(|write| self.compensation(write).map_err(|obstacle| format!("{}: {obstacle}", write.id)))
            .collect()
    }

    fn compensation(&self, write: &Call) -> Result<UndoCall, String> {
        let call = |tool, arguments, context| UndoCall {
            node: NodeCall {
                name: write.id.to_string().into(),
                needs: Vec::new(),
                tool,
                arguments,
                undoes: Some(write.id),
            },
            context,
        };
        let Some(output) = write.output.as_ref().filter(|_| write.succeeded()) else {
            return Err("its outcome is not known".into());
        };
        let json = |payload| self.journal.json(payload).map_err(|error| error.to_string());
        if let Some(restore) = &output.restore {
            return Ok(call(restore_tool(), json(restore)?, None));
        }
        let Some(declared) = self.cluster.undo.get(&*write.tool) else {
            return Err(
                "nothing was kept of what it replaced, and the cluster file's `undo` names no call that takes it back"
                    .into(),
            );
        };
        let text = |payload| self.journal.text(payload).map_err(|error| error.to_string());
        let whole = text(self.state.whole_result(output))?;
        let own =
            whole.split_once('\n').filter(|_| write.proposed.is_some() && whole.starts_with(super::results::EDIT_NOTE));
        let structured = output.structured.as_ref().map(text).transpose()?;
        let result = result_context(true, &own.map_or(whole.clone(), |(_, own)| own.into()), structured.as_deref());
        let context = context! { arguments => Serde(json(&write.arguments)?), result };
        let template = Value::Object(declared.arguments.clone());
        match render(&template, &context) {
            Ok(arguments) => Ok(call(declared.tool.clone(), arguments, None)),
            // The undo's driver renders it, where it cannot hold up the engine.
            Err(error) if error.is_over_limit() => Ok(call(declared.tool.clone(), template, Some(context))),
            Err(error) => Err(format!("its `undo` template failed: {error}")),
        }
    }

    /// Lets those go on that waited for an undo, and tells a task that is still at work what was taken back.
    pub(super) fn after_undo(&mut self, id: TaskId) {
        let undo = &self.state.tasks[&id];
        let Some(job) = undo.undo.as_deref().cloned() else { return };
        self.awake
            .extend(self.state.runs[&undo.run].tasks.iter().filter(|task| self.state.tasks[task].after == Some(id)));
        let heir = &self.state.tasks[&self.state.latest_fork(job.of)];
        if job.rollback && heir.id == job.of {
            self.report(job.of);
        } else if heir.is_live() && heir.id == job.of {
            self.tell_of_undone(job.of);
        }
    }

    /// A model believes that the writes in its history stand, unless it is told.
    pub(super) fn tell_of_undone(&mut self, id: TaskId) {
        let task = &self.state.tasks[&id];
        let calls = self.state.calls_under(task.calls()).into_iter().map(|call| &self.state.calls[&call]);
        let undone: String = calls
            .filter(|call| call.undone_by.is_some())
            .map(|call| format!("\n- {} {}", call.tool, summary_line(call.arguments.preview(), 100)))
            .collect();
        if task.driver == DriverKind::Model && !undone.is_empty() {
            self.tell(id, Participant::Engine, &format!("These earlier writes have been undone:{undone}"));
        }
    }
}
