//! Never twice without a person: settles what was in flight when an engine stopped, cleanly or not, or a worker was lost.

use super::Engine;
use crate::{
    protocol::*,
    state::{Call, PendingMessage, Task},
};

pub const RESTARTED: &str =
    "Flightdeck was restarted, which ended your background commands. Start again any that you need.";
pub const MOVED: &str =
    "Your task has moved to another worker, without your background commands. Start again any that you need.";

impl Engine {
    /// Background commands end with their process. A model that started one since it was last told so is told.
    pub(super) fn tell_of_ended_jobs(&mut self, id: TaskId, text: &str) {
        let was_told =
            |heard: &[PendingMessage]| heard.iter().any(|heard| [RESTARTED, MOVED].contains(&heard.text.preview()));
        let starts_job = |call: &Call| {
            &*call.tool == "workspace__shell"
                && call.succeeded()
                && self.journal.json(&call.arguments).is_ok_and(|given| given["background"] == true)
        };
        let had_job = |task: &Task| {
            let untold = task.steps.iter().rposition(|step| was_told(&step.messages)).unwrap_or(0);
            !was_told(&task.pending_messages)
                && task.steps[untold..]
                    .iter()
                    .flat_map(|step| &step.calls)
                    .any(|call| starts_job(&self.state.calls[call]))
        };
        let task = &self.state.tasks[&id];
        if task.is_live() && task.driver == DriverKind::Model && had_job(task) {
            self.tell(id, Participant::Engine, text);
        }
    }

    pub(super) fn recover(&mut self) {
        Vec::from_iter(self.state.tasks.keys().copied())
            .into_iter()
            .for_each(|id| self.interrupt(id, "the engine stopped"));
        self.withdraw_all();
    }

    /// Gives up what a task has under way, because of `cause`. Its reads and its model's request are made again.
    pub(super) fn interrupt(&mut self, id: TaskId, cause: &str) {
        for call in self.state.tasks[&id].open.questions.clone() {
            self.ground(call);
            // A read can wait with its server's question, since it can be made again.
            if self.state.calls[&call].writes && self.state.inbox.get(&call).is_some_and(|item| item.ask.form.is_some())
            {
                self.raise_unknown(call, &format!("{cause} while its server waited for an answer"));
            }
        }
        let task = &self.state.tasks[&id];
        let at_work = task.is_live() && (!task.open.running.is_empty() || task.awaits_model());
        for call in task.open.running.clone() {
            self.ground(call);
            if self.state.calls[&call].writes || self.is_unanswered_send(call) {
                self.raise_unknown(call, &format!("{cause} while it was running"));
            }
        }
        if at_work {
            self.emit(id, EventKind::Interrupted { task: id });
        }
    }
}
