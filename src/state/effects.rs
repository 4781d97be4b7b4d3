//! What a task and those below it have left behind: writes and artifacts.

use std::collections::BTreeSet;

use super::{Call, CallPhase, State, Task};
use crate::protocol::*;

impl Call {
    /// It changed something, or may have, and that has not been undone. A write that reported failure does not count.
    pub fn has_effect(&self) -> bool {
        let came_to_nothing =
            !self.was_unknown && matches!(self.phase, CallPhase::Ended(CallState::Error | CallState::Canceled));
        self.writes && self.undone_by.is_none() && !came_to_nothing
    }
}

impl State {
    /// These calls, and those of every attempt at every task that they led to.
    pub fn calls_under(&self, calls: impl IntoIterator<Item = CallId>) -> BTreeSet<CallId> {
        let (mut found, mut next) = (BTreeSet::new(), Vec::from_iter(calls));
        while let Some(id) = next.pop() {
            if found.insert(id) {
                let led_to = self.calls[&id].child.iter().chain(&self.calls[&id].triggered);
                next.extend(led_to.flat_map(|task| self.attempts(self.latest_fork(*task))).flat_map(Task::calls));
            }
        }
        found
    }

    /// The live reactions that a task and those below it have set off, and that those have.
    pub fn triggered_by(&self, task: TaskId) -> BTreeSet<TaskId> {
        let calls = self.calls_under(self.tasks[&task].calls());
        let reactions =
            calls.iter().flat_map(|call| &self.calls[call].triggered).map(|reaction| self.latest_fork(*reaction));
        reactions.filter(|reaction| *reaction != task && self.tasks[reaction].is_live()).collect()
    }

    /// The artifacts that a task and those below it made, oldest first, without incidental ones and dropped steps'.
    pub fn outputs(&self, task: TaskId) -> Vec<&Artifact> {
        if self.runs[&self.tasks[&task].run].artifacts.is_empty() {
            return Vec::new();
        }
        let (mut found, mut seen, mut next) = (BTreeSet::new(), BTreeSet::new(), vec![task]);
        while let Some(id) = next.pop() {
            let task = &self.tasks[&id];
            found.extend(&task.artifacts);
            let children = task.calls().filter_map(|call| self.calls[&call].child);
            next.extend(children.map(|child| self.latest_fork(child)).filter(|child| seen.insert(*child)));
        }
        found.into_iter().map(|id| &self.artifacts[id]).filter(|artifact| !artifact.auxiliary).collect()
    }

    /// A result in full, whether or not it was offloaded.
    pub fn whole_result<'a>(&'a self, output: &'a CallOutput) -> &'a Payload {
        output.whole.map_or(&output.text, |artifact| &self.artifacts[&artifact].content)
    }
}
